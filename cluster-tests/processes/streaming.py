"""What the tests of streams share."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from streamkit import FIRST, Code, Connection

from cluster import Node


def stream_client(node: Node, vhost: str = "/") -> Connection:
    return Connection(node.stream_address).handshake("guest", "guest", vhost)


def write_stream(node: Node, name: str, bodies: Iterable[str], vhost: str = "/", writer: str = "") -> None:
    """Makes the stream if need be, and returns when all are confirmed."""
    client, listed = stream_client(node, vhost), list(bodies)
    if client.locate(name).code == Code.NO_STREAM:
        assert client.create(name) == Code.OK
    publisher = client.publisher(name, writer)
    for start in range(0, len(listed), 50):
        publisher.send(*listed[start : start + 50])
    client.close()


def read_stream(node: Node, name: str, last: str, start: bytes = FIRST, vhost: str = "/") -> list[Any]:
    """The records up to the one with the body `last`."""
    client = stream_client(node, vhost)
    records: list[Any] = client.subscribe(name, start).read_to(last)
    client.drop()
    return records


def store_offset(node: Node, name: str, reader: str, offset: int, vhost: str = "/") -> None:
    client = stream_client(node, vhost)
    client.store_offset(name, reader, offset)
    client.wait_until(lambda: client.query_offset(name, reader) == (Code.OK, offset), "the offset to be stored")
    client.close()


def padded(count: int, size: int = 10, first: int = 0) -> list[str]:
    return [str(number).ljust(size, ".") for number in range(first, first + count)]
