#!/usr/bin/env python3
"""A topic exchange matches keys with patterns, in which * is one word and # any number of words."""

import os
import sys

import pika

url = os.environ.get("AMQP_URL", "amqp://guest:guest@localhost:5672/")
connection = pika.BlockingConnection(pika.URLParameters(url))
channel = connection.channel()
channel.confirm_delivery()
channel.exchange_declare("events", "topic")

match sys.argv[1:]:
    case ["send", key, text]:
        channel.basic_publish("events", key, text.encode())
    case ["listen", *patterns] if patterns:
        queue = channel.queue_declare("", exclusive=True).method.queue
        for pattern in patterns:
            channel.queue_bind(queue, "events", pattern)
        print("waiting", flush=True)
        for delivery, _, body in channel.consume(queue, auto_ack=True):
            print(delivery.routing_key, body.decode(), flush=True)
    case _:
        sys.exit("usage: topics.py listen PATTERN... | send KEY TEXT")

connection.close()
