"""One test's streams: unique names, connections to the nodes that metadata names, and clean-up."""

from __future__ import annotations

import os
import time
import urllib.parse
import uuid
from collections.abc import Callable
from typing import Any

import pika
import pytest
import requests
from amqpkit import Broker, Channel, Message
from amqpkit.client import Subscription as AmqpSubscription

from .client import Address, Connection, Publisher, Subscription
from .codec import FIRST, Code

SETTLE_SECONDS = 20  # RabbitMQ refreshes a stream's statistics only every five seconds


def listed(variable: str) -> list[str]:
    if not os.environ.get(variable):
        pytest.fail(f"{variable} is not set: run under cluster-tests/cluster.py", pytrace=False)
    return os.environ[variable].split(",")


def unique(prefix: str) -> str:
    return f"conformance-{prefix}-{uuid.uuid4().hex[:12]}"


def eventually(probe: Callable[[], Any], expected: Any = True) -> None:
    """Polls until the probe returns what is expected."""
    __tracebackhide__ = True
    deadline = time.monotonic() + SETTLE_SECONDS
    while (actual := probe()) != expected and time.monotonic() < deadline:
        time.sleep(0.05)
    assert actual == expected


def read(
    channel: Channel, stream: str, offset: Any = None, prefetch: int = 1000, arguments: dict[str, Any] | None = None
) -> AmqpSubscription:
    """An AMQP 0-9-1 consumer that has taken up its position. It acknowledges nothing."""
    channel.basic_qos(prefetch_count=prefetch)
    position = {} if offset is None else {"x-stream-offset": offset}
    subscription = channel.consume(stream, arguments=position | (arguments or {}))
    channel.sync()  # RabbitMQ sends consume-ok before it looks up the position
    return subscription


def read_to(subscription: AmqpSubscription, text: str) -> list[Message]:
    """An AMQP 0-9-1 consumer's deliveries, up to and including the one with this body."""
    messages = [subscription.next()]
    while messages[-1].text != text:
        messages.append(subscription.next())
    return messages


class Streams:
    """Nothing here needs the stream protocol's listener until a test connects to it."""

    def __init__(self, broker: Broker, amqp_urls: list[str]) -> None:
        self._broker = broker
        self._connections: list[Connection] = []
        self._locator: Connection | None = None
        self.size = len(amqp_urls)
        parameters = pika.URLParameters(amqp_urls[0])
        self.user: str = parameters.credentials.username
        self.password: str = parameters.credentials.password
        self.vhost: str = parameters.virtual_host

    @property
    def addresses(self) -> list[Address]:
        return [(host, int(port)) for host, _, port in (text.rpartition(":") for text in listed("STREAM_ADDRESSES"))]

    @property
    def locator(self) -> Connection:
        """The connection to the first node on which clients create streams and ask for metadata."""
        self._locator = self._locator or self.connect()
        return self._locator

    def dial(self, address: Address | None = None) -> Connection:
        """A socket on which nothing has been sent yet."""
        self._connections.append(Connection(address or self.addresses[0]))
        return self._connections[-1]

    def connect(self, address: Address | None = None, **options: Any) -> Connection:
        login = {"user": self.user, "password": self.password, "vhost": self.vhost}
        return self.dial(address).handshake(**login | options)

    def leader(self, stream: str, **options: Any) -> Connection:
        """A new connection to the node that takes the stream's publishers."""
        location = self.locator.locate(stream)
        assert location.code == Code.OK and location.leader
        return self.connect(location.leader, **options)

    def replica(self, stream: str, index: int = 0, **options: Any) -> Connection:
        """A new connection for a consumer: to a replica, or to the leader if metadata names none."""
        location = self.locator.locate(stream)
        assert location.code == Code.OK
        candidates = location.replicas or [location.leader]
        return self.connect(candidates[index % len(candidates)], **options)

    def publisher(self, stream: str, name: str = "") -> Publisher:
        return self.leader(stream).publisher(stream, name)

    def subscribe(self, stream: str, start: bytes = FIRST, **options: Any) -> Subscription:
        return self.replica(stream).subscribe(stream, start, **options)

    def name(self) -> str:
        return self._broker.queue_name()

    def create(self, arguments: dict[str, str] | None = None, name: str = "") -> str:
        """A new stream, made through the stream protocol."""
        name = name or self.name()
        assert self.locator.create(name, arguments) == Code.OK
        self.settle(name)
        return name

    def declare(self, channel: Channel, arguments: dict[str, Any] | None = None, name: str = "") -> str:
        """A new stream, made through AMQP 0-9-1."""
        name = channel.new_queue(arguments={"x-queue-type": "stream"} | (arguments or {}), name=name)
        self.settle(name)
        return name

    def super_stream_names(self, keys: list[str]) -> tuple[str, list[str]]:
        name = self._broker.exchange_name()
        partitions = [f"{name}-{key}" for key in keys]
        self._broker.queues += partitions
        return name, partitions

    def create_super_stream(self, keys: list[str], arguments: dict[str, str] | None = None) -> tuple[str, list[str]]:
        name, partitions = self.super_stream_names(keys)
        assert self.locator.create_super_stream(name, partitions, keys, arguments) == Code.OK
        self.settle(*partitions)
        return name, partitions

    def settle(self, *created: str) -> None:
        """RabbitMQ answers before its other nodes know of a change, and before a new stream's replicas run."""
        if not self._broker.is_rabbitmq or self.size == 1:
            return
        self._broker.topology_changed(node=-1)
        for node in range(self.size):
            self._broker.catch_up(node)
        for stream in created:
            for address in self.addresses:
                probe = self.connect(address)
                eventually(lambda: len(probe.locate(stream).replicas), self.size - 1)  # noqa: B023
                eventually(lambda: probe.try_subscribe(0, stream, credit=0), Code.OK)  # noqa: B023
                probe.close()

    def clean_up(self) -> None:
        for connection in self._connections:
            connection.drop()


class Api:
    """The first node's HTTP API, as the administrator. What `put` makes is removed when the test ends."""

    PASSWORD = "correct horse"

    def __init__(self, streams: Streams) -> None:
        self._streams = streams
        self._url = listed("HTTP_URLS")[0]
        self._made: list[tuple[str, ...]] = []
        self.vhost = streams.vhost

    def request(self, method: str, *path: str, body: Any = None) -> requests.Response:
        url = "/".join([self._url, "api", *(urllib.parse.quote(segment, safe="") for segment in path)])
        with requests.Session() as session:
            session.trust_env = False  # no proxies, no .netrc
            auth = (self._streams.user, self._streams.password)
            return session.request(method, url, json=body, auth=auth, timeout=SETTLE_SECONDS)

    def get(self, *path: str) -> Any:
        reply = self.request("GET", *path)
        assert reply.status_code == 200, reply.text
        return reply.json()

    def queue(self, name: str) -> dict[str, Any]:
        return dict(self.get("queues", self.vhost, name))

    def put(self, *path: str, body: Any) -> None:
        self._made.append(path)
        reply = self.request("PUT", *path, body=body)
        assert reply.status_code in (201, 204), reply.text
        self._streams.settle()

    def policy(self, stream: str, definition: dict[str, Any], apply_to: str = "streams", priority: int = 0) -> str:
        name = unique("policy")
        body = {"pattern": f"^{stream}$", "definition": definition, "apply-to": apply_to, "priority": priority}
        self.put("policies", self.vhost, name, body=body)
        return name

    def login(self, configure: str = "^$", write: str = "^$", read: str = "^$") -> dict[str, str]:
        """A new user with these permissions, as options for Streams.connect."""
        user = unique("user")
        self.put("users", user, body={"password": self.PASSWORD, "tags": ""})
        self.put("permissions", self.vhost, user, body={"configure": configure, "write": write, "read": read})
        return {"user": user, "password": self.PASSWORD}

    def clean_up(self) -> None:
        for path in reversed(self._made):
            assert self.request("DELETE", *path).status_code in (204, 404), f"could not remove {path}"
