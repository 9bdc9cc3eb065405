"""Black-box conformance suite for STOMP 1.0 to 1.2, over TCP and WebSockets.

    cluster-tests/cluster.py quorate --nodes 3 --protocols stomp,web-stomp -- \\
        /usr/bin/python3 -m pytest cluster-tests/conformance/stomp

Every test passes against RabbitMQ 4.2.5, on one node and on three.

AMQP_URLS, HTTP_URLS, STOMP_ADDRESSES and WEB_STOMP_ADDRESSES list the nodes, comma-separated and in the same order.
Only test_stomp_websocket.py needs the WebSocket listener. Each test has a virtual host of its own, made through the
HTTP API by ../mqtt/gatewaykit. On a cluster AMQP uses the first node, the sender the second and receivers the third.
BROKER_KIND=rabbitmq steps around RabbitMQ's own races (search for is_rabbitmq); any other broker must not have them.

When adding a test: run it against RabbitMQ first, and never sleep to show that something did not happen; send a last
message down the same path and wait for it. Depend on no error's wording, and do not use a connection after an ERROR:
the standard closes it, though RabbitMQ often does not.
What goes beyond RabbitMQ is in cluster-tests/processes/test_stomp_*.py.
"""

import sys
from collections.abc import Iterator
from pathlib import Path

import pytest

sys.path.append(str(Path(__file__).parent))  # pytest's importlib mode does not
pytest.register_assert_rewrite("amqpkit", "gatewaykit", "stompkit")

from amqpkit import Channel  # noqa: E402
from gatewaykit import Vhost, own_vhost  # noqa: E402
from stompkit import Client, Stomp  # noqa: E402


@pytest.fixture
def vhost() -> Iterator[Vhost]:
    with own_vhost() as vhost:
        yield vhost


@pytest.fixture
def stomp(vhost: Vhost) -> Stomp:
    return Stomp(vhost)


@pytest.fixture
def amqp(vhost: Vhost) -> Channel:
    return vhost.amqp(node=0)


@pytest.fixture
def sender(stomp: Stomp) -> Client:
    return stomp.connect(node=1)


@pytest.fixture
def receiver(stomp: Stomp) -> Client:
    """A client with no subscription yet."""
    return stomp.connect(node=2)


@pytest.fixture
def jobs(vhost: Vhost, amqp: Channel) -> str:
    """The destination of a durable queue named jobs, which exists already.

    It is on the receiver's node in RabbitMQ, where a disconnection can overtake an acknowledgement to another node.
    """
    (vhost.amqp(node=2) if vhost.is_rabbitmq else amqp).new_queue(name="jobs")
    return "/queue/jobs"
