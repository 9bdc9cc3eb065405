#!/usr/bin/env python3
"""A direct exchange gives each listener the messages with the keys that it names."""

import os
import sys

import pika

url = os.environ.get("AMQP_URL", "amqp://guest:guest@localhost:5672/")
connection = pika.BlockingConnection(pika.URLParameters(url))
channel = connection.channel()
channel.confirm_delivery()
channel.exchange_declare("logs", "direct")

match sys.argv[1:]:
    case ["send", severity, text]:
        channel.basic_publish("logs", severity, text.encode())
    case ["listen", *severities] if severities:
        queue = channel.queue_declare("", exclusive=True).method.queue
        for severity in severities:
            channel.queue_bind(queue, "logs", severity)
        print("waiting", flush=True)
        for delivery, _, body in channel.consume(queue, auto_ack=True):
            print(delivery.routing_key, body.decode(), flush=True)
    case _:
        sys.exit("usage: routing.py listen SEVERITY... | send SEVERITY TEXT")

connection.close()
