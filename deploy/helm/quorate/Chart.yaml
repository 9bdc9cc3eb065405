apiVersion: v2
name: quorate
description: A clustered AMQP 0-9-1 message broker for RabbitMQ's clients
version: 0.1.0
appVersion: 0.1.0
