#!/usr/bin/env python3
"""A fanout exchange gives every listener a copy of every message."""

import os
import sys

import pika

url = os.environ.get("AMQP_URL", "amqp://guest:guest@localhost:5672/")
connection = pika.BlockingConnection(pika.URLParameters(url))
channel = connection.channel()
channel.confirm_delivery()
channel.exchange_declare("news", "fanout")

match sys.argv[1:]:
    case ["send", text]:
        channel.basic_publish("news", "", text.encode())
    case ["listen"]:
        queue = channel.queue_declare("", exclusive=True).method.queue  # goes when this connection does
        channel.queue_bind(queue, "news")
        print("waiting", flush=True)
        for _, _, body in channel.consume(queue, auto_ack=True):
            print(body.decode(), flush=True)
    case _:
        sys.exit("usage: publish_subscribe.py listen | send TEXT")

connection.close()
