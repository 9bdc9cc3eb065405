"""Black-box conformance suite for MQTT 3.1.1 and 5, over TCP and WebSockets.

    cluster-tests/cluster.py quorate --nodes 3 --protocols mqtt,web-mqtt -- \\
        /usr/bin/python3 -m pytest cluster-tests/conformance/mqtt

Every test passes against RabbitMQ 4.2.5 on one node. On three nodes RabbitMQ fails one, because it keeps retained
messages per node: test_retained_message_is_the_same_on_every_node.

AMQP_URLS, HTTP_URLS, MQTT_ADDRESSES and WEB_MQTT_ADDRESSES list the nodes, comma-separated and in the same order. Only
test_mqtt_websocket.py needs the WebSocket listener. Each test has a virtual host of its own, made through the HTTP API,
and logs in as VHOST:USER. On a cluster AMQP uses the first node, the publisher the second and subscribers the third.
BROKER_KIND=rabbitmq steps around RabbitMQ's own races (search for is_rabbitmq); any other broker must not have them.

When adding a test: run it against RabbitMQ first, and never sleep to show that something did not happen; send a last
message down the same path and wait for it. Depend on no error's wording, and on nothing that RabbitMQ merely lacks.
What goes beyond RabbitMQ is in cluster-tests/processes/test_mqtt_beyond*.py.
"""

from collections.abc import Iterator

import pytest

pytest.register_assert_rewrite("amqpkit", "gatewaykit", "mqttkit")

from amqpkit import Channel  # noqa: E402
from gatewaykit import Vhost, own_vhost  # noqa: E402
from mqttkit import V3, V5, Client, Mqtt  # noqa: E402


@pytest.fixture
def vhost() -> Iterator[Vhost]:
    with own_vhost() as vhost:
        yield vhost


@pytest.fixture
def other_vhost() -> Iterator[Vhost]:
    """Its name contains a colon."""
    with own_vhost("tenant:vhost") as vhost:
        yield vhost


@pytest.fixture
def mqtt(vhost: Vhost) -> Mqtt:
    return Mqtt(vhost)


@pytest.fixture
def amqp(vhost: Vhost) -> Channel:
    return vhost.amqp(node=0)


@pytest.fixture
def publisher(mqtt: Mqtt) -> Client:
    return mqtt.connect(node=1)


@pytest.fixture
def subscriber(mqtt: Mqtt) -> Client:
    """A client with a clean session and no subscription yet."""
    return mqtt.connect(node=2)


@pytest.fixture(params=[V3, V5], ids=["3.1.1", "5"])
def version(request: pytest.FixtureRequest) -> int:
    return int(request.param)
