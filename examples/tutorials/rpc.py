#!/usr/bin/env python3
"""A server squares numbers. Each request says where its answer should go."""

import os
import sys
import uuid

import pika

url = os.environ.get("AMQP_URL", "amqp://guest:guest@localhost:5672/")
connection = pika.BlockingConnection(pika.URLParameters(url))
channel = connection.channel()
channel.confirm_delivery()
channel.queue_declare("squares", durable=True)

match sys.argv[1:]:
    case ["call", number] if number.isdecimal():
        answers = channel.queue_declare("", exclusive=True).method.queue
        request = pika.BasicProperties(reply_to=answers, correlation_id=str(uuid.uuid4()))
        channel.basic_publish("", "squares", number.encode(), request)
        for _, answer, body in channel.consume(answers, auto_ack=True):
            if answer.correlation_id == request.correlation_id:
                print(body.decode())
                break
    case ["serve"]:
        print("waiting", flush=True)
        for delivery, request, body in channel.consume("squares"):
            answer = pika.BasicProperties(correlation_id=request.correlation_id)
            channel.basic_publish("", request.reply_to, str(int(body) ** 2).encode(), answer)
            channel.basic_ack(delivery.delivery_tag)
    case _:
        sys.exit("usage: rpc.py serve | call NUMBER")

connection.close()
