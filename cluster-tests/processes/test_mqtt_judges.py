"""The workload's MQTT clients and mqttload find nothing wrong elsewhere. These show that they would."""

import json
import os
import subprocess

import pytest
from mqttkit import Kind, Mqtt, queue_of

from cluster import quorate_binary
from faultkit.flood import complaints_of
from faultkit.ledger import Ledger, MessageId, Witness
from faultkit.mqtt_clients import MOST_IN_FLIGHT
from faultkit.session_ledger import SessionLedger
from faultkit.waiting import wait_until
from operating import api_of

FIRST, SECOND = MessageId(1, 1), MessageId(1, 2)
QUEUE = "mqttload-0"


@pytest.mark.parametrize(
    "qos, deliveries, violations",
    [
        (1, [("a", FIRST), ("a", SECOND)], set()),
        (1, [("a", FIRST), ("b", FIRST), ("b", SECOND)], set()),
        (1, [("a", FIRST), ("a", FIRST), ("a", SECOND)], {"doubled at QoS 1 for no reason"}),
        (2, [("a", FIRST), ("b", FIRST), ("b", SECOND)], {"doubled at QoS 2"}),
        (1, [("a", SECOND)], {"lost at QoS 1"}),
        (2, [("a", FIRST)], {"lost at QoS 2"}),
        (1, [("a", SECOND), ("b", FIRST)], {"reordered over MQTT"}),
        (1, [("a", FIRST), ("a", SECOND), ("a", MessageId(9, 9))], {"corrupt over MQTT"}),
    ],
)
def test_the_ledger_of_sessions_names_each_broken_promise(qos, deliveries, violations):
    ledger = Ledger()
    book, witnesses = SessionLedger(ledger), {node: Witness(ledger.health, node) for node in "ab"}
    for message in FIRST, SECOND:
        book.on_publish(message, qos, ["display"])
        book.on_acknowledged(message)
    for node, message in deliveries:
        book.on_delivery("display", witnesses[node], message.body(), qos)
    book.close()
    assert set(ledger.verdict()) == violations


@pytest.fixture
def bed(cluster):
    return cluster(1, protocols=["mqtt"])


def test_the_workload_notices_a_message_that_comes_twice(bed, workload, vhost_on):
    load, vhost = workload(bed), vhost_on(bed)
    vhost.name = "/"
    intruder = Mqtt(vhost).connect()
    intruder.link.write(intruder.publish_packet("qos2/x", MessageId(load.devices.publishers[1].id, 1).body(), qos=2))
    intruder.read_step(Kind.PUBREC)
    assert set(load.finish()) == {"doubled at QoS 2"}


def test_the_workload_notices_a_session_that_is_wiped(bed, workload, vhost_on):
    load, vhost = workload(bed), vhost_on(bed)
    vhost.name = "/"
    Mqtt(vhost).dial().try_connect(load.devices.publishers[0].name)
    wait_until(lambda: "session forgotten" in load.ledger.violations, "the publisher to come back")
    assert {"disconnected over MQTT", "session forgotten"} <= set(load.finish())


def test_the_workload_notices_messages_that_do_not_come(bed, workload, connect):
    load, channel = workload(bed), connect(bed.nodes[0])
    queue, api = queue_of(load.devices.subscribers[0].name), api_of(bed.nodes[0])
    [binding] = api.get(f"bindings/%2F/e/amq.topic/q/{queue}")
    channel.queue_unbind(queue, "amq.topic", binding["routing_key"], binding["arguments"])
    # Messages with a higher number are published after the unbinding.
    sent = load.devices.publishers[0].sent
    wait_until(lambda: load.devices.publishers[0].sent > sent + MOST_IN_FLIGHT, "a message to be acknowledged")
    channel.queue_bind(queue, "amq.topic", binding["routing_key"], binding["arguments"])
    assert set(load.finish()) == {"lost at QoS 1"}


@pytest.fixture
def mqttload(bed):
    def start(arguments):
        command = [quorate_binary().with_name("mqttload"), *arguments.split(), "--warmup", "0", "--seconds", "0.2"]
        pipe = subprocess.PIPE
        return subprocess.Popen(
            command, env=os.environ | bed.environment(), stdin=pipe, stdout=pipe, stderr=pipe, text=True
        )

    return start


@pytest.mark.parametrize("arguments", ["fanout", "fanout --qos 1 --size 5000", "reconnect --lasting --qos 1"])
def test_a_sound_broker_draws_no_complaint_from_mqttload(mqttload, arguments):
    assert complaints_of(mqttload(f"{arguments} --clients 300")) == []


def test_mqttload_notices_a_client_that_is_not_subscribed(bed, mqttload, connect):
    load = mqttload("idle --clients 3 --lasting --qos 1 --timeout 3")
    assert json.loads(load.stdout.readline())["rate"] > 0
    queue = queue_of("mqttload-1")
    [binding] = api_of(bed.nodes[0]).get(f"bindings/%2F/e/amq.topic/q/{queue}")
    connect(bed.nodes[0]).queue_unbind(queue, "amq.topic", binding["routing_key"], binding["arguments"])
    assert complaints_of(load) == ["1 lost"]


@pytest.mark.parametrize("fault", [None, "lost", "corrupt", "duplicated"])
def test_mqttload_notices_what_is_wrong_with_its_queue(bed, mqttload, connect, fault):
    channel = connect(bed.nodes[0])
    channel.queue_declare(QUEUE, durable=True)
    if fault != "lost":
        channel.queue_bind(QUEUE, "amq.topic", "mqttload.*")
    if fault == "corrupt":
        channel.basic_publish("", QUEUE, bytes(range(100)))
    if fault == "duplicated":
        echo = {"x-message-ttl": 0, "x-dead-letter-exchange": "", "x-dead-letter-routing-key": QUEUE}
        channel.queue_declare("echo", durable=True, arguments=echo)
        channel.queue_bind("echo", "amq.topic", "mqttload.*")
    patience = "--timeout 3" if fault == "lost" else ""
    complaints = complaints_of(mqttload(f"ingest --clients 20 {patience}"))
    assert [each.split()[1] for each in complaints] == ([fault] if fault else [])
