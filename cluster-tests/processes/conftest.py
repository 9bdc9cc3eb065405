"""Fixtures for tests that start their own brokers. As root they run in a private network, so ports never clash."""

import contextlib
import os
import signal
import urllib.parse

import pika
import pytest
from amqp10kit import Session, Wire
from amqp10kit.client import Connection
from gatewaykit import Vhost, unique
from mqttkit import V3, V5, Mqtt

from cluster import quorate_binary
from faultkit import sandbox
from faultkit.clients import AMQP091, parameters
from faultkit.flood import Flood
from faultkit.mosquitto import Mosquitto
from faultkit.mqtt_clients import Devices
from faultkit.paho_client import Paho
from faultkit.proton_clients import AMQP10
from faultkit.testbed import Testbed
from faultkit.workload import Workload

WORKER = int(os.environ.get("PYTEST_XDIST_WORKER", "gw0").removeprefix("gw"))
BASE_PORT = int(os.environ.get("BASE_PORT", 7100)) + 100 * WORKER
LOG_LINES_SHOWN = 60


def pytest_sessionstart():
    sandbox.enter()
    # Nodes run in sessions of their own, so only the fixtures can stop them.
    for number in signal.SIGTERM, signal.SIGHUP:
        signal.signal(number, signal.default_int_handler)


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(item, call):
    report = (yield).get_result()
    if call.excinfo and call.excinfo.errisinstance(sandbox.Unsupported):
        report.outcome = "skipped"
        report.longrepr = (str(item.path), item.location[1] + 1, str(call.excinfo.value))
    elif report.failed:
        for node in (node for bed in getattr(item, "testbeds", []) for node in bed.nodes if node.home.exists()):
            report.sections.append((f"log of {node.name}", "\n".join(node.log.splitlines()[-LOG_LINES_SHOWN:])))


@pytest.fixture(scope="session")
def base_port():
    return BASE_PORT


@pytest.fixture
def cleanup():
    with contextlib.ExitStack() as stack:
        yield stack


@pytest.fixture
def cluster(request, cleanup):
    """Makes a testbed. Unless `started` is false, its nodes are ready. None may end unless the test awaits that."""
    request.node.testbeds = []

    def make(size=3, *flags, started=True, port_offset=0, **equipment):
        bed = Testbed("quorate", size, BASE_PORT + port_offset, flags, **equipment)
        request.node.testbeds.append(bed)
        cleanup.callback(bed.__exit__)
        bed.configure()
        if started:
            bed.start(*bed.nodes)
        return bed

    yield make
    if crashes := [crash for bed in request.node.testbeds for crash in bed.crashes()]:
        pytest.fail("\n".join(crashes), pytrace=False)


@pytest.fixture
def workload(cleanup):
    """Puts clients on every node of a testbed, and waits until all are at work. MQTT's too, if it listens for them."""

    def make(bed, **options):
        # AMQP 1.0 is refused until every node runs a release that has it.
        is_current = all(str(quorate_binary()) in node.argv for node in bed.nodes)
        options.setdefault("protocols", [AMQP091, AMQP10] if is_current else [AMQP091])
        options.setdefault("devices", Devices if "mqtt" in bed.protocols else None)
        load = cleanup.enter_context(contextlib.closing(Workload(bed.nodes, **options)))
        load.await_progress()
        return load

    return make


@pytest.fixture
def vhost_on(cleanup, monkeypatch):
    """Makes a virtual host for mqttkit and stompkit, on a testbed that was given `protocols`.

    The kits know one testbed at a time. Nothing is cleaned up on the broker, which may be down by then.
    """

    def make(bed):
        for name, value in bed.environment().items():
            monkeypatch.setenv(name, value)
        vhost = Vhost(unique("vhost"))
        cleanup.callback(vhost.drop_links)
        vhost.create()
        return vhost

    return make


@pytest.fixture(scope="module")
def mqtt_bed():
    with Testbed("quorate", 3, BASE_PORT, protocols=["mqtt"]) as bed:
        yield bed


@pytest.fixture(params=["quorate", "mosquitto"])
def mqtt_broker(request, cleanup, tmp_path):
    """A virtual host on three nodes, and then Mosquitto in its place."""
    if request.param == "mosquitto":
        yield cleanup.enter_context(contextlib.closing(Mosquitto(tmp_path, BASE_PORT + 90)))
    else:
        bed = request.getfixturevalue("mqtt_bed")
        request.node.testbeds = [bed]
        yield request.getfixturevalue("vhost_on")(bed)
        assert bed.crashes() == []


@pytest.fixture(params=[V3, V5], ids=["3.1.1", "5"])
def mqtt_version(request):
    return request.param


@pytest.fixture
def mqtt(mqtt_broker):
    return Mqtt(mqtt_broker)


@pytest.fixture
def paho(mqtt_broker):
    with contextlib.ExitStack() as stack:
        yield lambda *given, **options: stack.enter_context(contextlib.closing(Paho(mqtt_broker, *given, **options)))


@pytest.fixture
def flood(cleanup):
    return lambda nodes: cleanup.enter_context(contextlib.closing(Flood(nodes)))


@pytest.fixture
def connect():
    """Opens a channel to a node, with confirms."""

    def make(node):
        channel = pika.BlockingConnection(parameters(node)).channel()
        channel.confirm_delivery()
        return channel

    return make


@pytest.fixture
def connect10(cleanup):
    """Begins a session of AMQP 1.0 with a node, on a connection of its own."""

    def make(node, user="guest", password="guest", **options):
        connection = Connection(("127.0.0.1", node.amqp_port), lambda: None, lambda: None)
        cleanup.callback(connection.drop)
        connection.open(user, password, **options)
        return Session(connection)

    return make


@pytest.fixture
def wire10(cleanup):
    """The same on a raw socket, for what Proton hides or refuses to send."""

    def make(node, **fields):
        wire = Wire(urllib.parse.urlsplit(node.amqp_url), lambda: None)
        cleanup.callback(wire.drop)
        return wire.handshake(**fields)

    return make
