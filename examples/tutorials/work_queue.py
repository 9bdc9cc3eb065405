#!/usr/bin/env python3
"""Workers share the tasks of one durable queue. The task of a worker that dies goes to another."""

import os
import sys

import pika

url = os.environ.get("AMQP_URL", "amqp://guest:guest@localhost:5672/")
connection = pika.BlockingConnection(pika.URLParameters(url))
channel = connection.channel()
channel.confirm_delivery()
channel.queue_declare("tasks", durable=True)

match sys.argv[1:]:
    case ["send", task]:
        channel.basic_publish("", "tasks", task.encode(), pika.BasicProperties(delivery_mode=2))
    case ["work"]:
        channel.basic_qos(prefetch_count=1)  # a busy worker leaves the next task to others
        print("waiting", flush=True)
        for delivery, _, body in channel.consume("tasks"):
            print(body.decode(), flush=True)
            channel.basic_ack(delivery.delivery_tag)
    case _:
        sys.exit("usage: work_queue.py work | send TASK")

connection.close()
