"""Upgrades clusters of the last release, whose binary QUORATE_OLD_BIN names. `./dev test-upgrade` runs these."""

import contextlib
import os
import re
import time

import pika
import pytest
from amqp10kit import refused
from gatewaykit import Vhost
from mqttkit import Mqtt

from cluster import quorate_binary
from faultkit import old_peer, sandbox
from faultkit.certificates import authority, issue
from faultkit.testbed import quorate
from faultkit.waiting import wait_until
from faultkit.wiretap import HOST, Wiretap

OLD = os.environ.get("QUORATE_OLD_BIN", "")
HOUR = 3_600_000
# Replicas hash their state every ten seconds, and compare the hashes ten seconds later.
TWO_HASHES = 22_000
EACH = 20
SERVER_UNAVAILABLE = 0x88

pytestmark = [
    pytest.mark.skipif(not OLD, reason="./dev test-upgrade provides the last release"),
    pytest.mark.timeout(900),
]


@pytest.fixture
def old_cluster(cluster, cleanup):
    """Three nodes beyond loopback, not started yet."""
    if not sandbox.enter():
        pytest.fail("the upgrade test needs root, for a private network")
    bed = cluster(started=False)
    for node in bed.nodes:
        node.argv[0] = OLD
    return bed, cleanup.enter_context(contextlib.closing(Wiretap(bed.nodes)))


def restart(bed, load, node, binary=None, wiped=False):
    with load.exposing(node):
        assert bed.terminate(node) == 0
        if wiped:
            bed.wipe(node)
        node.argv[0] = binary or str(quorate_binary())
        bed.start(node)
        bed.await_members(bed.nodes)


def versions(bed):
    return {bed.status(node)["version"] for node in bed.nodes}


def await_changeover(bed):
    wait_until(lambda: versions(bed) == {10}, "the version to rise")
    wait_until(lambda: all("refused from now on" in node.log for node in bed.nodes), "the nodes to act on it")


def admitting_the_digest(bed):
    secret = bed.secret_file.read_text()
    return [node for node in bed.nodes if node.process and old_peer.is_admitted((HOST, node.cluster_port), secret)]


def bodies(kind):
    return [f"{kind} {number}".encode() for number in range(EACH)]


class Waiting:
    """Messages that wait in the broker: for their TTL, for their delay, and for room in a dead-letter queue."""

    def __init__(self, open_channel):
        self._open = open_channel
        with self._channel() as channel:
            for queue, arguments in {
                "lasting": {},
                "due": {},
                "never-due": {},
                "expiring": {"x-dead-letter-exchange": "", "x-dead-letter-routing-key": "expired"},
                "expired": {},
                "full": {"x-max-length": 1, "x-overflow": "reject-publish"},
                "overflowing": {"x-message-ttl": 0, "x-dead-letter-exchange": "", "x-dead-letter-routing-key": "full"},
            }.items():
                channel.queue_declare(queue, durable=True, arguments=arguments)
            channel.exchange_declare("later", "x-delayed-message", durable=True, arguments={"x-delayed-type": "direct"})
            for queue in "due", "never-due":
                channel.queue_bind(queue, "later", queue)
        self._publish("", "lasting", expiration=str(HOUR))
        self._publish("later", "never-due", headers={"x-delay": HOUR})
        self._publish("", "overflowing")

    def start_timers(self):
        self._publish("", "expiring", expiration=str(TWO_HASHES))
        self._publish("later", "due", headers={"x-delay": TWO_HASHES})

    def await_timers(self):
        assert self._take("expired") == bodies("expiring")
        assert sorted(self._take("due")) == sorted(bodies("due"))

    def check(self):
        assert self._take("lasting") == bodies("lasting")
        assert self._take("full") == bodies("overflowing")
        with self._channel() as channel:
            for queue in "lasting", "due", "never-due", "expiring", "expired", "full", "overflowing":
                assert channel.basic_get(queue)[0] is None, queue

    @contextlib.contextmanager
    def _channel(self):
        channel = self._open()
        with channel.connection:
            yield channel

    def _publish(self, exchange, key, **properties):
        with self._channel() as channel:
            for body in bodies(key):
                channel.basic_publish(exchange, key, body, pika.BasicProperties(delivery_mode=2, **properties))

    def _take(self, queue):
        taken = []
        with self._channel() as channel:

            def has_all():
                if (got := channel.basic_get(queue, auto_ack=True))[0]:
                    taken.append(got[2])
                return len(taken) == EACH

            wait_until(has_all, f"the messages of {queue}")
        return taken


def test_a_cluster_is_upgraded_under_load_and_ends_up_encrypted(old_cluster, workload, connect):
    bed, tap = old_cluster
    first, second, third = bed.nodes
    bed.start(*bed.nodes)
    load = workload(bed, rate=30)
    waiting = Waiting(lambda: connect(first))
    assert any(b"lasting 0" in record for record in tap.since())
    assert admitting_the_digest(bed) == bed.nodes

    waiting.start_timers()
    restart(bed, load, first)
    restart(bed, load, first, OLD)
    restart(bed, load, first)
    waiting.await_timers()

    restart(bed, load, second)
    restart(bed, load, second, wiped=True)
    waiting.start_timers()
    waiting.await_timers()
    assert versions(bed) == {1}

    waiting.start_timers()
    restart(bed, load, third)
    await_changeover(bed)
    mark = tap.mark()
    assert admitting_the_digest(bed) == []
    waiting.await_timers()
    waiting.start_timers()
    waiting.await_timers()

    # Its founding roster is at version 1.
    restart(bed, load, third, wiped=True)
    with load.exposing(*bed.nodes):
        bed.kill(*bed.nodes)
        for node in bed.nodes:
            starts = node.log.count("running with")
            node.start()
            wait_until(lambda: node.log.count("running with") > starts, "the node to run")
            assert admitting_the_digest(bed) == []
            bed.kill(node)
        bed.start(*bed.nodes)

    assert load.finish() == {}
    waiting.check()
    assert tap.is_encrypted(mark)
    assert [line for node in bed.nodes for line in re.findall(r".* differ(?:ed|s) from .*", node.log)] == []


@pytest.mark.parametrize("size", [1, 3])
def test_an_upgrade_that_stops_every_node_costs_no_idle_queue(cluster, connect, size):
    idle_seconds = 6
    bed = cluster(size, started=False)
    for node in bed.nodes:
        node.argv[0] = OLD
    bed.start(*bed.nodes)
    channel = connect(bed.nodes[0])
    channel.queue_declare("jobs", durable=True, arguments={"x-expires": idle_seconds * 1000})
    channel.basic_publish("", "jobs", b"kept")
    bed.kill(*bed.nodes)
    # The outage is the fault.
    time.sleep(idle_seconds + 1)
    for node in bed.nodes:
        node.argv[0] = str(quorate_binary())
    # A majority comes first, so that the shards run at version 1.
    bed.start(*bed.nodes[:2])
    assert connect(bed.nodes[0]).basic_get("jobs")[2] == b"kept"


def test_newer_protocols_wait_until_every_node_can_store_their_messages(old_cluster, connect, connect10, monkeypatch):
    bed, _ = old_cluster
    for name, value in (bed.environment() | {"MQTT_ADDRESSES": ",".join(["127.0.0.1:1883"] * 3)}).items():
        monkeypatch.setenv(name, value)
    mqtt = Mqtt(Vhost("/"))
    *upgraded, last = bed.nodes
    bed.start(*bed.nodes)
    connect(last).queue_declare("jobs", durable=True)

    def upgrade(node):
        bed.terminate(node)
        node.argv[0] = str(quorate_binary())
        bed.start(node)
        bed.await_members(bed.nodes)

    upgraded[0].argv += ["--mqtt-listen", "127.0.0.1:1883"]
    for node in upgraded:
        upgrade(node)
    with refused("amqp:connection:forced", "connection"):
        connect10(upgraded[0])
    assert mqtt.dial().try_connect() == SERVER_UNAVAILABLE
    upgrade(last)
    await_changeover(bed)
    connect10(upgraded[0]).send("jobs", "stored")
    assert connect10(last).contents("jobs") == ["stored"]
    device = mqtt.resume("meter")
    device.publish("state", "kept", retain=True)
    assert device.subscribe("state").next().text == "kept"


def test_a_short_secret_is_rotated_first(old_cluster, workload):
    bed, _ = old_cluster
    first = bed.nodes[0]
    bed.secret_file.write_text("short\n")
    bed.start(*bed.nodes)
    load = workload(bed, rate=30)
    with load.exposing(first):
        bed.terminate(first)
        files = {file: file.stat().st_mtime_ns for file in first.data.rglob("*")}
        refusal = quorate(*first.argv[1:])
        assert refusal.returncode == 2 and "rotate it before upgrading" in refusal.stderr
        assert files == {file: file.stat().st_mtime_ns for file in first.data.rglob("*")}
        bed.start(first)
    for count, contents in enumerate(["short\nthe secret that comes next\n", "the secret that comes next\n"], 1):
        bed.secret_file.write_text(contents)
        wait_until(lambda: all(node.log.count("reloaded the cluster secret") == count for node in bed.nodes), "reloads")
    for node in bed.nodes:
        restart(bed, load, node)
    await_changeover(bed)
    assert load.finish() == {}
    assert [node.name for node in bed.nodes if "TLS failed" in node.log] == []


def test_an_empty_node_joins_old_ones_only_when_told_to(old_cluster):
    bed, tap = old_cluster
    first = bed.nodes[0]
    bed.start(*bed.nodes)
    bed.kill(first)
    bed.wipe(first)
    first.argv[0] = str(quorate_binary())
    first.start()
    wait_until(lambda: "needs --cluster-encryption upgrading" in first.log, "the node to say what it needs")
    assert not bed.is_ready(first) and first not in admitting_the_digest(bed)
    bed.kill(first)
    first.argv.append("--cluster-encryption=upgrading")
    bed.start(first)
    bed.await_members(bed.nodes)
    for node in bed.others(first):
        bed.terminate(node)
        node.argv[0] = first.argv[0]
        bed.start(node)
    await_changeover(bed)
    assert admitting_the_digest(bed) == []


def test_a_cluster_with_certificates_keeps_its_tls_throughout(old_cluster, workload):
    bed, tap = old_cluster
    signer = authority("cluster")
    for node in bed.nodes:
        certificate, key = issue(signer, node.name, HOST).save(node.home, "peer")
        files = {"cert": certificate, "key": key, "ca": signer.save(node.home, "ca")[0]}
        node.argv += [f"--cluster-tls-{kind}-file={file}" for kind, file in files.items()]
    bed.start(*bed.nodes)
    load = workload(bed, rate=30)
    first, *others = bed.nodes
    with load.exposing(first):
        bed.kill(first)
        bed.wipe(first)
        first.argv[0] = str(quorate_binary())
        first.start()
        wait_until(lambda: "needs --cluster-encryption upgrading" in first.log, "it to withhold the digest")
        bed.kill(first)
        first.argv.append("--cluster-encryption=upgrading")
        bed.start(first)
        bed.await_members(bed.nodes)
    for node in others:
        restart(bed, load, node)
    await_changeover(bed)
    assert load.finish() == {}
    assert tap.is_encrypted()
