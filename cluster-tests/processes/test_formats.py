"""Data of every released format opens whole, and data of a later one is left alone."""

import itertools
import pathlib
import tarfile
import time

import pika
import pytest
from mqttkit import Kind, Mqtt, Reason
from streamkit import Code, offsets, texts

from conformance.management.management_support import Api
from faultkit.waiting import wait_until
from operating import api_of, complaint
from stored_sample import BACKLOG, BARE, BULKY, MARKS, MOVED, PROPERTIES, QUEUES, SHARED, SHARING, STREAMED
from stored_sample import devices_on
from streaming import read_stream, stream_client

SAMPLES = pathlib.Path(__file__).parents[1] / "samples"


@pytest.fixture(params=[1, 2, 3, 4, 5, 6, 7, 8, 9, 10], ids="format-{}".format)
def bed(request, cluster):
    bed = cluster(1, started=False, with_streams=True, protocols=["mqtt"])
    with tarfile.open(SAMPLES / f"format-{request.param}.tar.xz") as tar:
        tar.extractall(bed.nodes[0].data)
    return bed


@pytest.mark.parametrize("bed", [1, 2, 3, 4, 5, 6, 7, 8, 9], indirect=True)
def test_an_older_format_becomes_the_newest_when_the_version_rises(bed):
    [node] = bed.nodes
    bed.start(node)
    marker = node.data / "quorate-store" / "FORMAT"
    wait_until(lambda: marker.read_text() == "Quorate data format 10\n", "the format to rise")
    assert bed.status(node)["version"] == 10
    assert api_of(node).get("exchanges/%2F/amq.rabbitmq.event")["type"] == "topic"


@pytest.mark.parametrize("bed", [2, 3, 4, 5, 6, 7, 8, 9, 10], indirect=True)
def test_format_2_has_what_it_added(bed, connect):
    [node] = bed.nodes
    bed.start(node)
    channel = connect(node)
    assert channel.basic_get("idle", auto_ack=True)[2] == b"outlasts an outage"
    assert api_of(node).get("vhosts/vault")["protected_from_deletion"] is True
    channel.queue_declare("found", durable=True)
    channel.queue_bind("found", "amq.direct", "keeping")
    assert next(channel.consume("found"))[2] == b"without a route"


@pytest.mark.parametrize("bed", [3, 4, 5, 6, 7, 8, 9, 10], indirect=True)
def test_format_3_has_what_it_added(bed, connect):
    [node] = bed.nodes
    bed.start(node)
    channel, api = connect(node), api_of(node)
    for name in SHARING:
        assert [channel.basic_get(name, auto_ack=True)[2] for _ in range(len(SHARED) + 1)] == [*SHARED, None]
        assert api.get(f"queues/%2F/{name}")["policy"] == "sharing"
    assert api.get("exchanges/%2F/amq.match")["policy"] == "sharing"
    assert [each["value"] for each in api.get("vhost-limits/vault")] == [{"max-stored-bytes": 1000}]


@pytest.mark.parametrize("bed", [4, 5, 6, 7, 8, 9, 10], indirect=True)
def test_format_4_has_what_it_added(bed, connect):
    [node] = bed.nodes
    assert any((node.data / "quorate-store" / "bulk").iterdir())
    bed.start(node)
    channel = connect(node)
    assert [channel.basic_get("bulky", auto_ack=True)[2] for _ in range(len(BULKY) + 1)] == [*BULKY, None]


@pytest.mark.parametrize("bed", [5, 6, 7, 8, 9, 10], indirect=True)
def test_format_5_has_what_it_added(bed, connect):
    [node] = bed.nodes
    bed.start(node)
    assert api_of(node).get("queues/%2F/moved")["target_group_size"] == 5
    channel = connect(node)
    assert [channel.basic_get("moved", auto_ack=True)[2] for _ in range(len(MOVED) + 1)] == [*MOVED, None]


@pytest.mark.parametrize("bed", [6, 7, 8, 9, 10], indirect=True)
def test_format_6_has_what_it_added(bed, connect):
    [node] = bed.nodes
    bed.start(node)
    api, channel = api_of(node), connect(node)
    assert api.get("vhosts/traced")["tracing"] is True
    assert ("vhost.put", "vault") in [(act["action"], act["name"]) for act in api.get("audit")]
    api.put("users/newcomer", {"tags": ""})
    assert next(channel.consume("events", auto_ack=True))[0].routing_key == "user.created"
    arrivals = connect(node).consume("narrow", auto_ack=True)
    assert [next(arrivals)[2] for _ in MOVED] == MOVED


@pytest.mark.parametrize("bed", [7, 8, 9, 10], indirect=True)
def test_format_7_has_what_it_added(bed, connect):
    [node] = bed.nodes
    bed.start(node)
    api, channel = api_of(node), connect(node)
    assert api.get("parameters/federation-upstream/%2F/origin")["paused"] is True
    assert api.get("exchanges/%2F/outlet")["type"] == "x-federation-upstream"
    channel.basic_publish("", "shovelling", b"later")
    arrivals = connect(node).consume("shovelled", auto_ack=True)
    assert [next(arrivals)[2] for _ in range(len(MOVED) + 1)] == [*MOVED, b"later"]


@pytest.mark.parametrize("bed", [8, 9, 10], indirect=True)
def test_format_8_has_what_it_added(bed):
    [node] = bed.nodes
    bed.start(node)
    bodies = [*STREAMED, "through AMQP", "only in the log"]
    records = read_stream(node, "journal", bodies[-1])
    assert (offsets(records), texts(records)) == (list(range(len(bodies))), bodies)
    client = stream_client(node)
    assert client.query_offset("journal", "reader") == (Code.OK, 17)
    assert client.query_sequence("journal", "writer") == (Code.OK, len(STREAMED))
    assert time.gmtime(client.subscribe("journal").next_chunk().timestamp / 1000).tm_year == 2020


@pytest.mark.parametrize("bed", [9, 10], indirect=True)
def test_format_9_has_what_it_added(bed, connect10):
    [node] = bed.nodes
    bed.start(node)
    marked, plain = connect10(node).consume("annotated").take(2)
    assert marked.bare == plain.bare == BARE
    assert MARKS.items() <= marked.annotations.items() and not MARKS.keys() & plain.annotations.keys()
    assert (marked.message.delivery_count, plain.message.delivery_count) == (1, 0)


@pytest.mark.parametrize("bed", [10], indirect=True)
def test_format_10_has_what_it_added(bed, monkeypatch):
    bed.start(*bed.nodes)
    with devices_on(bed, monkeypatch.setenv) as vhost:
        mqtt = Mqtt(vhost)
        display = mqtt.resume("display")
        assert display.session_present and display.read_step(Kind.PUBREL) == (1, Reason.SUCCESS)
        display.write_step(Kind.PUBCOMP, 1)
        meter = mqtt.resume("meter")
        meter.link.write(meter.publish_packet("v1.2/exact", "unreleased", qos=2, packet_id=7, dup=True))
        assert meter.session_present and meter.read_step(Kind.PUBREC) == (7, Reason.SUCCESS)
        meter.send("v1.2/last", "last")
        sent, *rest = display.take(4, ack=False)
        assert (sent.topic, sent.text, sent.dup, sent.packet_id) == ("v1.2/exact", "unreleased", True, 2)
        assert sent.properties == {"subscription_ids": [5], "user_properties": [("unit", "lux"), ("unit", "again")]}
        assert [each.text for each in rest] == ["only in the log", "will", "last"]

        assert mqtt.resume("worker").next().text == "job"
        kept = mqtt.connect().subscribe("+/state").next()
        assert (kept.topic, kept.text, kept.retain) == ("lamp.1/state", "on", True)


def test_a_sample_has_its_settings(bed):
    [node] = bed.nodes
    bed.start(node)
    api = api_of(node)
    assert api.get("cluster-name") == {"name": "sample"}
    shop = api.get("vhosts/shop")
    assert (shop["description"], shop["tags"], shop["default_queue_type"]) == ("a shop", ["sample"], "quorum")
    assert Api(node.http_url, ("clerk", "clerk-sample")).get("whoami")["tags"] == ["management"]
    assert api.get("permissions/shop/clerk")["write"] == "^orders$"
    assert [each["write"] for each in api.get("topic-permissions/shop/clerk")] == ["^order"]
    assert api.get("policies/shop/short")["definition"] == {"max-length": 5}
    assert api.get("operator-policies/shop/cap")["definition"] == {"max-length": 1000}
    assert [each["value"] for each in api.get("vhost-limits/shop")] == [{"max-queues": 7}]
    assert [each["value"] for each in api.get("user-limits/clerk")] == [{"max-connections": 3}]
    assert api.get("exchanges/%2F/events")["arguments"] == {"alternate-exchange": "amq.fanout"}
    for name, arguments in QUEUES.items():
        assert arguments.items() <= api.get(f"queues/%2F/{name}")["arguments"].items()


def test_a_sample_has_its_messages(bed, connect):
    [node] = bed.nodes
    bed.start(node)

    def take_all(queue, count):
        channel = connect(node)
        taken = list(itertools.islice(channel.consume(queue, auto_ack=True), count))
        assert channel.get_waiting_message_count() == 0
        channel.cancel()
        assert channel.basic_get(queue)[0] is None
        return taken

    def bodies(queue, count):
        return [body for _, _, body in take_all(queue, count)]

    backlog = take_all("backlog", len(BACKLOG))
    assert [body for _, _, body in backlog] == BACKLOG
    assert all(properties == pika.BasicProperties(**PROPERTIES) for _, properties, _ in backlog)
    assert bodies("ranked", 3) == [b"rank 9", b"rank 5", b"rank 1"]
    # The first comes back once the node knows that its holder is gone.
    held = {body: delivery.redelivered for delivery, _, body in take_all("held", 2)}
    assert held.keys() == {b"unacknowledged", b"untouched"} and held[b"unacknowledged"]
    deaths = [(body, properties.headers["x-death"][0]["reason"]) for _, properties, body in take_all("dead", 2)]
    assert deaths == [(b"rejected", "rejected"), (b"expired", "expired")]
    assert bodies("retrying", 1) == [b"retried"]
    assert bodies("reminders", 1) == [b"due"]
    waiting = api_of(node).get("exchanges/%2F/later/messages")["items"]
    assert [each["payload"] for each in waiting] == ["not due"]

    channel = connect(node)
    channel.basic_publish("", "unique", b"again", pika.BasicProperties(headers={"x-deduplication-header": "order-42"}))
    assert bodies("unique", 1) == [b"first"]
    channel.basic_publish("events", "order.paid", b"routed", pika.BasicProperties(headers={"region": "eu"}))
    assert bodies("recent", 2) == [b"only in the log", b"routed"]


@pytest.mark.parametrize("command", [["serve"], ["recover", "--yes"]])
def test_newer_format_is_refused_and_untouched(bed, command):
    data = bed.nodes[0].data
    (data / "quorate-store" / "FORMAT").write_text("Quorate data format 11\n")

    def contents():
        return {path: path.is_file() and path.read_bytes() for path in data.rglob("*")}

    before = contents()
    assert "has format 11, and this version reads only formats 1 to 10" in complaint(*command, "--data-dir", data)
    assert contents() == before
