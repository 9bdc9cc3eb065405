"""One test's virtual host: the HTTP API, AMQP 0-9-1 channels and raw links to it, and their clean-up."""

from __future__ import annotations

import contextlib
import os
import signal
import time
import urllib.parse
import uuid
from collections.abc import Callable, Iterator
from typing import Any

import pika
import pytest
import requests
from amqpkit import PATIENCE, Broker, Channel

from .link import Link, WebSocket

SETTLE_SECONDS = 20  # RabbitMQ's statistics lag by several seconds
PASSWORD = "correct horse"


def listed(variable: str) -> list[str]:
    if not os.environ.get(variable):
        pytest.fail(f"{variable} is not set: run under cluster-tests/cluster.py with --protocols", pytrace=False)
    return os.environ[variable].split(",")


def quote(segment: str) -> str:
    return urllib.parse.quote(segment, safe="")


def unique(prefix: str) -> str:
    return f"{prefix}-{uuid.uuid4().hex[:12]}"


def pick(mapping: dict[str, Any], *keys: str) -> tuple[Any, ...]:
    return tuple(mapping.get(key) for key in keys)


def eventually(probe: Callable[[], Any], expected: Any = True) -> None:
    """Polls until the probe returns what is expected."""
    __tracebackhide__ = True
    deadline = time.monotonic() + SETTLE_SECONDS
    while (actual := probe()) != expected and time.monotonic() < deadline:
        time.sleep(0.05)
    assert actual == expected


class Vhost:
    """Node numbers wrap around on smaller clusters. The HTTP API is the first node's, used as the administrator."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.is_rabbitmq = os.environ.get("BROKER_KIND") == "rabbitmq"
        urls = listed("AMQP_URLS")
        credentials = pika.URLParameters(urls[0]).credentials
        self.user: str = credentials.username
        self.password: str = credentials.password
        self._size = len(urls)
        self._outside = Broker(urls, self.is_rabbitmq)
        self._inside = Broker([f"{url.rpartition('/')[0]}/{quote(name)}" for url in urls], self.is_rabbitmq)
        self._links: list[Link] = []
        self._made: list[tuple[str, ...]] = []

    def create(self) -> None:
        self._made.append(("vhosts", self.name))
        self.put("vhosts", self.name, body={})  # whoever creates a virtual host is granted all of it

    def drop_links(self) -> None:
        for link in self._links:
            link.drop()

    def clean_up(self) -> None:
        self.drop_links()
        self._inside.queues.clear()  # they go with the virtual host
        self._inside.exchanges.clear()
        self._inside.clean_up()
        self._outside.clean_up()
        for path in reversed(self._made):
            assert self.request("DELETE", *path).status_code in (204, 404), f"could not remove {path}"

    def topology_changed(self) -> None:
        """With catch_up, this steps around a race of RabbitMQ's, and does nothing on other brokers: see amqpkit."""
        if self._size > 1:
            self._inside.topology_changed(node=-1)

    def catch_up(self, node: int) -> None:
        self._inside.catch_up(node % self._size)

    def amqp(self, node: int = 0) -> Channel:
        """An AMQP 0-9-1 channel in confirm mode: when a publish returns, the message is in its queues."""
        channel = self._inside.connect(node)
        channel.confirm_delivery()
        return channel

    def address(self, listener: str, node: int) -> tuple[str, int]:
        self.catch_up(node)
        host, _, port = listed(f"{listener}_ADDRESSES")[node % self._size].rpartition(":")
        return host, int(port)

    def dial(self, listener: str, node: int) -> Link:
        self._links.append(link := Link(self.address(listener, node)))
        return link

    def upgrade(self, listener: str, node: int, offer: str | None, opcode: int, path: str = "/ws") -> WebSocket:
        self._links.append(link := WebSocket(self.address(listener, node), offer, opcode, path))
        return link

    def request(self, method: str, *path: str, body: Any = None) -> requests.Response:
        self.catch_up(0)
        url = "/".join([listed("HTTP_URLS")[0], "api", *map(quote, path)])
        with requests.Session() as session:
            session.trust_env = False  # no proxies, no .netrc
            return session.request(method, url, json=body, auth=(self.user, self.password), timeout=SETTLE_SECONDS)

    def get(self, *path: str) -> Any:
        reply = self.request("GET", *path)
        assert reply.status_code == 200, reply.text
        return reply.json()

    def put(self, *path: str, body: Any) -> None:
        reply = self.request("PUT", *path, body=body)
        assert reply.status_code in (201, 204), reply.text
        self._outside.topology_changed(node=0)
        for node in range(self._size):
            self._outside.catch_up(node)

    def new_user(self) -> str:
        """A user without permissions, whose password is PASSWORD."""
        user = unique("user")
        self._made.append(("users", user))
        self.put("users", user, body={"password": PASSWORD, "tags": ""})
        return user

    def permitted_user(self, configure: str = ".*", write: str = ".*", read: str = ".*") -> str:
        user = self.new_user()
        self.put("permissions", self.name, user, body={"configure": configure, "write": write, "read": read})
        return user

    def topic_user(self, write: str = ".*", read: str = ".*") -> str:
        """A user who may do everything, except as these patterns limit the routing keys of amq.topic."""
        user = self.permitted_user()
        self.put("topic-permissions", self.name, user, body={"exchange": "amq.topic", "write": write, "read": read})
        return user

    def policy(self, pattern: str, definition: dict[str, Any]) -> None:
        body = {"pattern": pattern, "definition": definition, "apply-to": "queues"}
        self.put("policies", self.name, unique("policy"), body=body)

    def queues(self) -> list[str]:
        return sorted(queue["name"] for queue in self.get("queues", self.name))

    def queue(self, name: str) -> dict[str, Any]:
        return dict(self.get("queues", self.name, name))

    def bindings(self, exchange: str = "amq.topic") -> list[tuple[str, str]]:
        """The key and the destination of each binding from the exchange."""
        listing = self.get("exchanges", self.name, exchange, "bindings", "source")
        return sorted((binding["routing_key"], binding["destination"]) for binding in listing)

    def listing(self, link: Link) -> dict[str, Any]:
        """How the HTTP API describes this connection; empty while it does not list it."""
        connections = self.get("vhosts", self.name, "connections")
        ports = (link.address[1], link.local_port)
        return next((each for each in connections if pick(each, "port", "peer_port") == ports), {})


@contextlib.contextmanager
def own_vhost(prefix: str = "vhost") -> Iterator[Vhost]:
    vhost = Vhost(unique(prefix))
    try:
        vhost.create()
        yield vhost
    finally:
        # pytest-timeout stops watching once a test has failed, which is when clean-up is most likely to hang.
        watcher = signal.signal(signal.SIGALRM, lambda *_: pytest.fail("the broker stopped answering during clean-up"))
        remaining = signal.alarm(2 * PATIENCE)
        try:
            vhost.clean_up()
        finally:
            signal.signal(signal.SIGALRM, watcher)
            signal.alarm(remaining)
