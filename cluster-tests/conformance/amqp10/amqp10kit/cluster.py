"""One test's AMQP 1.0 connections, and the little of the HTTP API that the tests need."""

from __future__ import annotations

import os
import time
import urllib.parse
import uuid
from collections.abc import Callable
from typing import Any

import pytest
import requests
from amqpkit import PATIENCE, Broker

from .client import Connection, Session
from .codec import escape
from .wire import Wire

PASSWORD = "correct horse"


def listed(variable: str) -> list[str]:
    if not os.environ.get(variable):
        pytest.exit(f"set {variable}, or run under cluster-tests/cluster.py", returncode=pytest.ExitCode.USAGE_ERROR)
    return os.environ[variable].split(",")


def eventually(condition: Callable[[], Any], what: str) -> Any:
    """Polls, and returns the first true result."""
    deadline = time.monotonic() + PATIENCE
    while not (result := condition()):
        if time.monotonic() > deadline:
            pytest.fail(f"gave up waiting for {what}")
        time.sleep(0.05)
    return result


class Cluster:
    """Node numbers wrap around on smaller clusters."""

    def __init__(self, broker: Broker, urls: list[str]) -> None:
        self._broker = broker
        self._urls = [urllib.parse.urlsplit(url) for url in urls]
        self._opened: list[Connection | Wire] = []
        self.size = len(urls)

    def connect(self, node: int, **options: Any) -> Session:
        """A session on a new connection: the administrator's, unless `user` and `password` say otherwise."""
        node %= self.size
        url, broker = self._urls[node], self._broker
        connection = Connection(
            (url.hostname, url.port), lambda: broker.catch_up(node), lambda: broker.topology_changed(node)
        )
        self._opened.append(connection)
        connection.open(**{"user": url.username, "password": url.password} | options)
        return Session(connection)

    def wire(self, node: int = 0) -> Wire:
        """A raw socket on which nothing has been sent yet."""
        node %= self.size
        wire = Wire(self._urls[node], lambda: self._broker.catch_up(node))
        self._opened.append(wire)
        return wire

    def clean_up(self) -> None:
        for opened in self._opened:
            opened.drop()


class Api:
    """The first node's /api/, as the administrator. It removes the users and virtual hosts that it made."""

    def __init__(self, broker: Broker, http_url: str, amqp_url: str) -> None:
        self._broker = broker
        self._url = http_url
        self._http = requests.Session()
        self._http.trust_env = False  # no proxies, no .netrc
        self._http.auth = (urllib.parse.urlsplit(amqp_url).username, urllib.parse.urlsplit(amqp_url).password)
        self._made: list[str] = []

    def call(self, method: str, path: str, body: Any = None) -> Any:
        reply = self._http.request(method, f"{self._url}/api/{path}", json=body, timeout=PATIENCE)
        assert reply.ok, f"{method} {path}: {reply.status_code} {reply.text}"
        if method != "GET":
            self._broker.topology_changed(0)
        return reply.json() if reply.content else None

    def get(self, path: str) -> Any:
        return self.call("GET", path)

    def new_vhost(self, suffix: str = "") -> str:
        name = f"conformance-v-{uuid.uuid4().hex[:12]}{suffix}"
        self._make(f"vhosts/{escape(name)}", {})
        return name

    def new_user(self, configure: str = ".*", write: str = ".*", read: str = ".*") -> str:
        """A user whose password is PASSWORD, with these permissions in the default virtual host."""
        name = f"conformance-u-{uuid.uuid4().hex[:12]}"
        self._make(f"users/{name}", {"password": PASSWORD, "tags": ""})
        self.call("PUT", f"permissions/%2F/{name}", {"configure": configure, "write": write, "read": read})
        return name

    def clean_up(self) -> None:
        for path in reversed(self._made):
            self._http.delete(f"{self._url}/api/{path}", timeout=PATIENCE)
        self._http.close()

    def _make(self, path: str, body: Any) -> None:
        self._made.append(path)
        self.call("PUT", path, body)
