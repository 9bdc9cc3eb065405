"""Black-box conformance suite for streams. Every test passes against RabbitMQ 4.2.5, on one node and on three.

    cluster-tests/cluster.py quorate --nodes 3 -- /usr/bin/python3 -m pytest cluster-tests/conformance/streams

AMQP_URLS, HTTP_URLS and STREAM_ADDRESSES list the nodes, comma-separated and in the same order. The files named
test_stream_amqp_* do without the stream protocol.

On a cluster the AMQP declarer, publisher and consumer each use a different node. The stream protocol's client asks the
first node for metadata, then publishes where the leader is and subscribes where a replica is, as client libraries do.
BROKER_KIND=rabbitmq steps around RabbitMQ's own races (search for is_rabbitmq); any other broker must not have them.

When adding a test: run it against RabbitMQ first, and never sleep to show that something did not happen; send a last
message down the same path and wait for it. How messages are grouped into chunks and segments is the broker's affair,
and no test insists on a limit that is merely RabbitMQ's.
"""

import os
import signal
from collections.abc import Iterator

import pytest

pytest.register_assert_rewrite("amqpkit", "streamkit")

from amqpkit import PATIENCE, Broker, Channel  # noqa: E402
from streamkit import Api, Connection, Streams  # noqa: E402
from streamkit.cluster import listed  # noqa: E402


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
def streams(broker: Broker) -> Iterator[Streams]:
    streams = Streams(broker, listed("AMQP_URLS"))
    yield streams
    streams.clean_up()


@pytest.fixture
def api(streams: Streams) -> Iterator[Api]:
    api = Api(streams)
    yield api
    api.clean_up()


@pytest.fixture
def declarer(broker: Broker) -> Channel:
    return broker.connect(node=0)


@pytest.fixture
def publisher(broker: Broker) -> Channel:
    """An AMQP channel in confirm mode: when a publish returns, the message is in its streams."""
    channel = broker.connect(node=1)
    channel.confirm_delivery()
    return channel


@pytest.fixture
def consumer(broker: Broker) -> Channel:
    return broker.connect(node=2)


@pytest.fixture
def locator(streams: Streams) -> Connection:
    return streams.locator


@pytest.fixture
def declared(streams: Streams, declarer: Channel) -> str:
    """An empty stream, declared through AMQP 0-9-1."""
    return streams.declare(declarer)


@pytest.fixture
def stream(streams: Streams) -> str:
    """An empty stream, created through the stream protocol."""
    return streams.create()
