"""What the tests of the operator's tools share."""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterable
from typing import Any

import pika

from cluster import Node
from conformance.management.management_support import Api
from faultkit.clients import parameters
from faultkit.testbed import Testbed, quorate


def api_of(node: Node) -> Api:
    return Api(node.http_url, ("guest", "guest"))


def output(*arguments: object, stdin: str = "") -> str:
    done = quorate(*arguments, stdin=stdin)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


def complaint(*arguments: object, stdin: str = "") -> str:
    done = quorate(*arguments, stdin=stdin)
    assert done.returncode > 0 and done.stdout == ""
    return done.stderr


def cells(table: str) -> list[list[str]]:
    return [re.split(r"  +", line) for line in table.splitlines()]


def leader_of(bed: Testbed, queue: str) -> Node:
    name = api_of(next(node for node in bed.nodes if node.process)).get(f"queues/%2F/{queue}")["leader"]
    return next(node for node in bed.nodes if node.name == name)


def drain(channel: Any, queue: str) -> list[bytes]:
    """Takes the messages that are ready now."""
    count = channel.queue_declare(queue, passive=True).method.message_count
    bodies = [body for _, _, body in itertools.islice(channel.consume(queue, auto_ack=True), count)]
    channel.cancel()
    return bodies


def publish_all(node: Node, queue: str, bodies: Iterable[object], **properties: Any) -> None:
    """Returns once all are in the queue, without waiting for each."""
    with pika.BlockingConnection(parameters(node)) as connection:
        channel = connection.channel()
        for body in bodies:
            channel.basic_publish("", queue, str(body).encode(), pika.BasicProperties(**properties))
        channel.close()


def declare_queues(node: Node, *names: str, arguments: dict[str, Any] | None = None) -> None:
    for name in names:
        api_of(node).put(f"queues/%2F/{name}", {"durable": True, "arguments": arguments or {}})
