"""Black-box AMQP 0-9-1 conformance suite. Every test passes against RabbitMQ 4.2.5, on one node and on three.

    cluster-tests/cluster.py quorate --nodes 3 -- /usr/bin/python3 -m pytest cluster-tests/conformance -m core

AMQP_URLS lists the nodes, comma-separated. On a cluster the declarer, the publisher and the consumer each use a
different node. BROKER_KIND=rabbitmq steps around RabbitMQ's own races (search for is_rabbitmq); any other broker must
not have them.

When adding a test: run it against RabbitMQ first, and never sleep to show that something did not happen. Publishes
are confirmed, so drain the queue and compare everything, or send a last message down the same path and wait for it.
"""

import os
import signal
from collections.abc import Iterator

import pytest

pytest.register_assert_rewrite("amqpkit")

from amqpkit import KINDS, PATIENCE, Broker, Channel, Wire  # noqa: E402


@pytest.fixture(scope="session")
def amqp_urls() -> list[str]:
    if not os.environ.get("AMQP_URLS"):
        pytest.exit("set AMQP_URLS, or run under cluster-tests/cluster.py", returncode=pytest.ExitCode.USAGE_ERROR)
    return os.environ["AMQP_URLS"].split(",")


@pytest.fixture
def broker(amqp_urls: list[str]) -> Iterator[Broker]:
    broker = Broker(amqp_urls, is_rabbitmq=os.environ.get("BROKER_KIND") == "rabbitmq")
    yield broker
    # pytest-timeout stops watching once a test has failed, which is when clean-up is most likely to hang.
    signal.signal(signal.SIGALRM, lambda *_: pytest.fail("the broker stopped answering during clean-up"))
    signal.alarm(PATIENCE)
    try:
        broker.clean_up()
    finally:
        signal.alarm(0)


@pytest.fixture
def declarer(broker: Broker) -> Channel:
    return broker.connect(node=0)


@pytest.fixture
def publisher(broker: Broker) -> Channel:
    """A channel in confirm mode: when a publish returns, the message is in its queues."""
    channel = broker.connect(node=1)
    channel.confirm_delivery()
    return channel


@pytest.fixture
def consumer(broker: Broker) -> Channel:
    return broker.connect(node=2)


@pytest.fixture
def holder(broker: Broker) -> Channel:
    """A consumer for tests that settle deliveries and then close the channel.

    In RabbitMQ the close can overtake an acknowledgement on its way to a classic queue on another node.
    """
    return broker.connect(node=0 if broker.is_rabbitmq else 2)


@pytest.fixture
def wire(broker: Broker) -> Wire:
    """A raw connection with channel 1 open. Topology is visible at once: it is on the declarer's node."""
    return broker.wire(node=0).handshake()


@pytest.fixture(params=KINDS)
def kind(request: pytest.FixtureRequest) -> str:
    return str(request.param)


@pytest.fixture
def queue(declarer: Channel) -> str:
    """A durable queue with no arguments."""
    return declarer.new_queue()


@pytest.fixture
def each_queue(declarer: Channel, kind: str) -> str:
    """Runs the test once with each kind of queue."""
    return declarer.new_queue(kind)
