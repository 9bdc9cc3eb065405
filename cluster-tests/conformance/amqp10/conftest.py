"""Black-box AMQP 1.0 conformance suite. Every test passes against RabbitMQ 4.2.5, on one node and on three.

    cluster-tests/cluster.py quorate --nodes 3 -- /usr/bin/python3 -m pytest cluster-tests/conformance/amqp10

AMQP_URLS and HTTP_URLS list the nodes, comma-separated and in the same order. AMQP 1.0 is spoken on the port of 0-9-1.
The clients are Qpid Proton (Debian's python3-qpid-proton) and, for what Proton hides or refuses, a raw socket.
PN_TRACE_FRM=1 prints Proton's frames. docs/amqp10.md lists what RabbitMQ adds to the specification.

The fixtures declarer, publisher and consumer speak 0-9-1; writer, reader, management and wire speak 1.0. On a cluster
the declaring, the sending and the receiving are each done on a different node. BROKER_KIND=rabbitmq steps around
RabbitMQ's own races (search for is_rabbitmq); any other broker must not have them.

When adding a test: run it against RabbitMQ first, and never sleep to show that something did not happen. Drain the
link and compare everything, ask for an echo, or send a last message down the same path and wait for it.
"""

import os
import signal
from collections.abc import Iterator

import pytest

pytest.register_assert_rewrite("amqpkit", "amqp10kit")

from amqp10kit import Api, Cluster, Management, Session, Wire  # noqa: E402
from amqp10kit.cluster import listed  # noqa: E402
from amqpkit import PATIENCE, Broker, Channel  # noqa: E402


@pytest.fixture
def broker() -> Iterator[Broker]:
    broker = Broker(listed("AMQP_URLS"), is_rabbitmq=os.environ.get("BROKER_KIND") == "rabbitmq")
    yield broker
    # pytest-timeout stops watching once a test has failed, which is when clean-up is most likely to hang.
    signal.signal(signal.SIGALRM, lambda *_: pytest.fail("the broker stopped answering during clean-up"))
    signal.alarm(PATIENCE)
    try:
        broker.clean_up()
    finally:
        signal.alarm(0)


@pytest.fixture
def cluster(broker: Broker) -> Iterator[Cluster]:
    cluster = Cluster(broker, listed("AMQP_URLS"))
    yield cluster
    cluster.clean_up()


@pytest.fixture
def api(broker: Broker) -> Iterator[Api]:
    api = Api(broker, listed("HTTP_URLS")[0], listed("AMQP_URLS")[0])
    yield api
    api.clean_up()


@pytest.fixture
def declarer(broker: Broker) -> Channel:
    return broker.connect(node=0)


@pytest.fixture
def publisher(broker: Broker) -> Channel:
    """A 0-9-1 channel in confirm mode: when a publish returns, the message is in its queues."""
    channel = broker.connect(node=1)
    channel.confirm_delivery()
    return channel


@pytest.fixture
def consumer(broker: Broker) -> Channel:
    return broker.connect(node=2)


@pytest.fixture
def management(cluster: Cluster) -> Management:
    return Management(cluster.connect(node=0))


@pytest.fixture
def writer(cluster: Cluster) -> Session:
    """A 1.0 session to send from."""
    return cluster.connect(node=1)


@pytest.fixture
def reader(cluster: Cluster) -> Session:
    """A 1.0 session to receive on."""
    return cluster.connect(node=2)


@pytest.fixture
def wire(cluster: Cluster) -> Wire:
    """A raw connection with a session on channel 0."""
    return cluster.wire(node=2).handshake()


@pytest.fixture(params=["durable", "quorum"])
def kind(request: pytest.FixtureRequest) -> str:
    return str(request.param)


@pytest.fixture
def queue(declarer: Channel) -> str:
    """A durable queue with no arguments."""
    return declarer.new_queue()


@pytest.fixture
def quorum_queue(declarer: Channel) -> str:
    """For what RabbitMQ does only in quorum queues, such as counting failed deliveries."""
    return declarer.new_queue("quorum")


@pytest.fixture
def each_queue(declarer: Channel, kind: str) -> str:
    """Runs the test once with each kind of durable queue."""
    return declarer.new_queue(kind)
