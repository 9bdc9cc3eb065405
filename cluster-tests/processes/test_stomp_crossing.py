"""STOMP with streams, with AMQP 1.0, MQTT and the stream protocol, with direct replies, and as in its manual."""

import re
import time
from pathlib import Path

import pytest
from gatewaykit import pick
from mqttkit import Mqtt
from proton import Message
from stompkit import Stomp, texts
from streamkit import texts as texts_of_records

from streaming import read_stream, write_stream


@pytest.fixture
def bed(cluster):
    return cluster(1, with_streams=True, protocols=["mqtt", "stomp"])


@pytest.fixture
def vhost(bed, vhost_on):
    return vhost_on(bed)


@pytest.fixture
def stomp(vhost):
    return Stomp(vhost)


def test_a_stream_is_declared_by_headers_and_read_from_any_place(vhost, stomp):
    sender = stomp.connect()
    sender.send("/queue/log", *"012", x_queue_type="stream", x_max_age="7D")
    assert vhost.queue("log")["arguments"] == {"x-queue-type": "stream", "x-max-age": "7D"}
    places = {"first": "012", "last": "2", "next": "", "offset=1": "12", "timestamp=0": "012"}
    places[f"timestamp={int(time.time()) + 3600}"] = ""
    readers = {place: stomp.connect().subscribe("/amq/queue/log", x_stream_offset=place) for place in places}
    sender.send("/queue/log", "end")
    assert {place: "".join(reader.until("end")) for place, reader in readers.items()} == places
    stomp.connect().refused("SUBSCRIBE", destination="/amq/queue/log", id=1, x_stream_offset="offset=soon")


def test_a_streams_reader_acknowledges_to_get_more_and_filters(stomp):
    client = stomp.connect()
    for colour in "red", "green", None, "blue":
        client.send("/queue/log", str(colour), x_queue_type="stream", x_stream_filter_value=colour)
    options = {"x_stream_offset": "first", "ack": "client", "prefetch_count": 1}
    client.subscribe("/queue/log", x_stream_filter="red,blue", x_stream_match_unfiltered="true", **options)
    for expected in ("red", "0"), ("None", "2"), ("blue", "3"):
        message = client.next()
        assert (message.text, message.headers["x-stream-offset"]) == expected
        client.settle("ACK", message)


def test_messages_cross_with_the_stream_protocol(bed, vhost, stomp):
    write_stream(bed.nodes[0], "log", ["of the stream protocol"], vhost.name)
    client = stomp.connect()
    client.send("/amq/queue/log", "of STOMP")
    both = ["of the stream protocol", "of STOMP"]
    assert texts(client.subscribe("/amq/queue/log", x_stream_offset="first").take(2)) == both
    assert texts_of_records(read_stream(bed.nodes[0], "log", "of STOMP", vhost=vhost.name)) == both


def test_messages_cross_with_amqp_1_0(bed, stomp, connect10):
    client, session = stomp.connect(host="/"), connect10(bed.nodes[0])
    headers = {"content_type": "text/csv", "correlation_id": "7", "persistent": "true", "priority": 3, "colour": "red"}
    client.send("/queue/jobs", "question", reply_to="/temp-queue/answers", **headers)
    received = session.get("jobs")
    question = received.message
    assert (received.body, question.content_type, question.correlation_id) == ("question", "text/csv", "7")
    assert (question.durable, question.priority, question.properties["colour"]) == (True, 3, "red")

    properties = {"colour": "blue", "count": 3, "done": True}
    fields = {"id": "m", "correlation_id": "7", "reply_to": "/queues/jobs"}
    answer = Message(b"answer", inferred=True, properties=properties, **fields)
    session.sender(question.reply_to).send(answer)
    arrived = client.next()
    assert (arrived.text, *pick(arrived.headers, "amqp-message-id", "correlation-id")) == ("answer", "m", "7")
    assert pick(arrived.headers, "reply-to", "colour", "count", "done") == ("/reply-queue/jobs", "blue", "3", "true")


def test_messages_cross_with_mqtt(vhost, stomp):
    client, device = stomp.connect().subscribe("/topic/up.#"), Mqtt(vhost).connect()
    device.subscribe("down/+")
    device.publish("up/7", "reading", qos=1, content_type="text/csv", user_properties=[("unit", "°C")])
    arrived = client.next()
    assert (arrived.text, *pick(arrived.headers, "destination", "persistent")) == ("reading", "/topic/up.7", "true")
    assert pick(arrived.headers, "content-type", "unit") == ("text/csv", "°C")

    client.send("/topic/down.7", "order", persistent="true", correlation_id="c", colour="red")
    order = device.next()
    assert (order.text, order.topic, order.qos, order.properties["correlation_data"]) == ("order", "down/7", 1, b"c")
    assert ("colour", "red") in order.properties["user_properties"]


def test_a_service_answers_a_direct_reply_to(vhost, stomp):
    service, caller = stomp.connect().subscribe("/queue/jobs"), vhost.amqp()
    answers = caller.consume("amq.rabbitmq.reply-to", auto_ack=True)
    caller.send("jobs", "question", reply_to="amq.rabbitmq.reply-to")
    service.send(service.next().headers["reply-to"], "answer")
    assert answers.next().text == "answer"


def test_the_manuals_example_runs(bed, capsys):
    page = (Path(__file__).parents[2] / "docs/stomp.md").read_text()
    (example,) = re.findall(r"^```python\n(.*?)^```", page, re.MULTILINE | re.DOTALL)
    exec(example.replace('("localhost", 61613)', repr(bed.nodes[0].address("stomp"))), {})
    assert capsys.readouterr().out == "order 1\n"
