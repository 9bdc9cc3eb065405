#!/usr/bin/env python3
"""Publishes or consumes orders, and moves to the next node when one fails."""

import itertools
import sys
import time
from collections.abc import Callable

import pika
from pika.adapters.blocking_connection import BlockingChannel
from pika.adapters.utils.connection_workflow import AMQPConnectorException


class Publisher:
    def __init__(self) -> None:
        self.unconfirmed = ""

    def __call__(self, channel: BlockingChannel) -> None:
        channel.confirm_delivery()
        while line := self.unconfirmed or sys.stdin.readline():
            self.unconfirmed = line
            order = line.rstrip("\n")
            channel.basic_publish("", "orders", order.encode(), pika.BasicProperties(delivery_mode=2))
            self.unconfirmed = ""
            print(order, flush=True)


def consume(channel: BlockingChannel) -> None:
    channel.basic_qos(prefetch_count=100)
    for delivery, _, body in channel.consume("orders"):
        print(body.decode(), flush=True)
        channel.basic_ack(delivery.delivery_tag)


def connect(url: str) -> pika.BlockingConnection:
    parameters = pika.URLParameters(url)
    try:
        return pika.BlockingConnection(parameters)
    # pika raises these for a node that stays silent, has no address yet, or dies just as it accepts.
    except (AMQPConnectorException, OSError, ValueError) as error:
        raise pika.exceptions.AMQPConnectionError(error) from error


def work_on_any(urls: list[str], work: Callable[[BlockingChannel], None]) -> None:
    for url in itertools.cycle(urls):
        try:
            with connect(url) as connection:
                channel = connection.channel()
                channel.queue_declare("orders", durable=True)
                return work(channel)
        except pika.exceptions.AMQPError as error:
            print(f"trying the next node after: {error!r}", file=sys.stderr)
            time.sleep(0.2)


match sys.argv[1:]:
    case ["publish", *urls] if urls:
        work_on_any(urls, Publisher())
    case ["consume", *urls] if urls:
        work_on_any(urls, consume)
    case _:
        sys.exit("usage: orders.py publish|consume URL...")
