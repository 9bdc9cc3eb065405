"""Black-box tests of the management HTTP API; every expectation holds on RabbitMQ 4.2 with one and three nodes.

HTTP_URLS and AMQP_URLS name the nodes, in the same order; the first AMQP URL's user must be an administrator.
Tests talk to the first node, except where they say otherwise, and remove what they create.
RABBITMQADMIN names the Python rabbitmqadmin (v1); unset, it is unpacked from Debian's package into the user's cache.
"""

from __future__ import annotations

import contextlib
import os
import shutil
import subprocess
import sys
import tempfile
import uuid
from collections.abc import Callable, Iterator
from pathlib import Path

import pika
import pytest
from pika.adapters.blocking_connection import BlockingChannel, BlockingConnection

sys.path.append(str(Path(__file__).parent))  # pytest's importlib mode does not
pytest.register_assert_rewrite("management_support")

from management_support import PASSWORD, Api, Vhost, quote  # noqa: E402


def urls(variable: str) -> list[str]:
    if not os.environ.get(variable):
        pytest.fail(f"{variable} is not set: run the suite through cluster-tests/cluster.py", pytrace=False)
    return os.environ[variable].split(",")


def unique(prefix: str) -> str:
    return f"{prefix}-{uuid.uuid4().hex[:12]}"


@pytest.fixture(scope="session")
def amqp_nodes() -> list[pika.URLParameters]:
    return [pika.URLParameters(url) for url in urls("AMQP_URLS")]


@pytest.fixture(scope="session")
def apis(amqp_nodes: list[pika.URLParameters]) -> list[Api]:
    """Every node's API, as the administrator."""
    admin = amqp_nodes[0].credentials
    return [Api(url, (admin.username, admin.password)) for url in urls("HTTP_URLS")]


@pytest.fixture(scope="session")
def api(apis: list[Api]) -> Api:
    return apis[0]


@pytest.fixture
def remove_later(api: Api) -> Iterator[Callable[[str], None]]:
    """Takes API paths to delete when the test ends."""
    paths: list[str] = []
    yield paths.append
    for path in reversed(paths):
        assert api.status("DELETE", path) in (204, 404), f"could not remove {path}"


@pytest.fixture
def new_vhost(api: Api, remove_later: Callable[[str], None]) -> Callable[..., Vhost]:
    def create(prefix: str = "vhost", **settings: object) -> Vhost:
        vhost = Vhost(api, unique(prefix))
        remove_later(f"vhosts/{vhost}")
        assert api.put(f"vhosts/{vhost}", settings) == 201
        return vhost  # whoever creates a virtual host is granted all of it

    return create


@pytest.fixture
def vhost(new_vhost: Callable[..., Vhost]) -> Vhost:
    return new_vhost()


@pytest.fixture
def new_user(api: Api, remove_later: Callable[[str], None]) -> Callable[..., str]:
    """Creates a user without permissions, whose password is PASSWORD unless `secret` says otherwise."""

    def create(tags: str | list[str] = "", prefix: str = "user", **secret: str) -> str:
        name = unique(prefix)
        remove_later(f"users/{quote(name)}")
        assert api.put(f"users/{quote(name)}", {"tags": tags} | (secret or {"password": PASSWORD})) == 201
        return name

    return create


@pytest.fixture
def connect(
    amqp_nodes: list[pika.URLParameters], remove_later: Callable[[str], None]
) -> Iterator[Callable[..., BlockingConnection]]:
    """Opens AMQP connections. Depends on `remove_later` so that they close before their virtual host goes."""
    connections: list[BlockingConnection] = []

    def open_connection(
        vhost: Vhost, user: str | None = None, password: str = PASSWORD, node: int = 0, name: str = "conformance"
    ) -> BlockingConnection:
        target = amqp_nodes[node]
        parameters = pika.ConnectionParameters(
            target.host,
            target.port,
            vhost.name,
            pika.PlainCredentials(user, password) if user else target.credentials,
            client_properties={"connection_name": name},
        )
        connections.append(BlockingConnection(parameters))
        return connections[-1]

    yield open_connection
    for connection in connections:
        with contextlib.suppress(pika.exceptions.AMQPError):
            connection.close()


@pytest.fixture
def channel(vhost: Vhost, connect: Callable[..., BlockingConnection]) -> BlockingChannel:
    """The administrator's channel on `vhost`, in confirm mode."""
    opened = connect(vhost).channel()
    opened.confirm_delivery()
    return opened


@pytest.fixture(scope="session")
def rabbitmqadmin_script() -> Path:
    if "RABBITMQADMIN" in os.environ:
        return Path(os.environ["RABBITMQADMIN"]).resolve()
    script = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "rabbitmqadmin-v1/rabbitmqadmin"
    if not script.exists():
        script.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=script.parent) as scratch:
            subprocess.run(["apt-get", "download", "rabbitmq-server"], cwd=scratch, check=True)
            subprocess.run(["dpkg-deb", "-x", next(Path(scratch).glob("*.deb")), scratch], check=True)
            shutil.move(Path(scratch, "usr/bin/rabbitmqadmin"), script)
    return script
