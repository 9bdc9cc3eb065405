"""Topics, filters and retained messages as the standard has them. Each case runs against Mosquitto too."""

import contextlib

import pytest
from gatewaykit import Closed
from mqttkit import V3, V5, Kind, Reason

from faultkit.mosquitto import quorate_only

TOPICS = [
    "a", "a/", "/a", "/", "a/b", "a//b", "a/b/c", "a/c/c", "ab", "a.b", "a.b/c", "a/b.c", "a/*", "*", "a/.", ".",
    "a%2Eb", "a\\.b", "a b/ü", "$own", "$own/b", "a/$own",
]  # fmt: skip
MATCHES = {
    "#": [topic for topic in TOPICS if not topic.startswith("$")],
    "+": ["a", "ab", "a.b", "*", ".", "a%2Eb", "a\\.b"],
    "+/+": ["a/", "/a", "/", "a/b", "a.b/c", "a/b.c", "a/*", "a/.", "a b/ü", "a/$own"],
    "a/#": ["a", "a/", "a/b", "a//b", "a/b/c", "a/c/c", "a/b.c", "a/*", "a/.", "a/$own"],
    "a/+": ["a/", "a/b", "a/b.c", "a/*", "a/.", "a/$own"],
    "a/+/c": ["a/b/c", "a/c/c"],
    "a/+/b": ["a//b"],
    "+/b": ["a/b"],
    "/#": ["/a", "/"],
    "a/b": ["a/b"],
    "a.b": ["a.b"],
    "a.b/#": ["a.b", "a.b/c"],
    "a%2Eb": ["a%2Eb"],
    "a/*": ["a/*"],
    "*": ["*"],
    "$own/#": ["$own", "$own/b"],
    "$own/+": ["$own/b"],
}
END = "the/very/last/one"
BAD_FILTERS = ["", "a/#/b", "a#", "#a", "a+", "a/+b", "$share/gr+oup/a"]


def topics_of(messages):
    assert [each.topic for each in messages] == [each.text for each in messages]
    return [each.topic for each in messages]


def test_each_filter_gets_just_its_topics_as_they_were_sent(paho):
    subscribers = {each: paho().subscribe(each).subscribe(END) for each in MATCHES}
    publisher = paho(node=1)
    for topic in *TOPICS, END:
        publisher.publish(topic)
    got = {each: [(m.topic, m.payload.decode()) for m in client.until(END)] for each, client in subscribers.items()}
    assert got == {each: list(zip(topics, topics)) for each, topics in MATCHES.items()}


def test_each_filter_gets_just_its_retained_messages(mqtt):
    publisher = mqtt.connect(node=1)
    for topic in TOPICS:
        publisher.publish(topic, retain=True)
    subscribers = {each: mqtt.connect(node=node).subscribe(each) for node, each in enumerate(MATCHES)}
    for each, subscriber in subscribers.items():
        messages = subscriber.take(len(MATCHES[each]))
        assert sorted(topics_of(messages)) == sorted(MATCHES[each])
        assert all(message.retain for message in messages)
        subscriber.unsubscribe(each)
        subscriber.subscribe(END)
    publisher.publish(END)
    assert {each: subscriber.until(END) for each, subscriber in subscribers.items()} == {each: [] for each in MATCHES}


def test_a_wildcard_gets_the_latest_of_many_retained_messages_and_not_those_removed(paho, mqtt_version):
    publisher, rooms = paho(node=1), [f"house/{number}/heat" for number in range(200)]
    for room in rooms:
        publisher.publish(room, "old", "new", retain=True)
    publisher.publish(rooms.pop(), "", retain=True)
    subscriber = paho(version=mqtt_version).subscribe("house/+/heat")
    assert {(each := subscriber.next()).topic: each.payload for _ in rooms} == dict.fromkeys(rooms, b"new")
    publisher.publish("house/0/heat", "end")
    assert subscriber.until("end") == []


def test_overlapping_filters_deliver_once(mqtt, paho):
    subscriber = paho(version=V3).subscribe("a/#", qos=0).subscribe("a/+", qos=1).subscribe("a/b", qos=2)
    publisher = mqtt.connect(node=1)
    publisher.publish("a/b")
    subscriber.next()
    # Each of these follows any copy that has its QoS.
    publisher.publish("a/b/c", "end")
    assert subscriber.until("end") == []
    publisher.publish("a/c", "end")
    assert subscriber.until("end") == []


@quorate_only
def test_overlapping_filters_deliver_at_the_highest_qos_with_every_identifier(paho):
    subscriber, publisher = paho(), paho(node=1)
    for qos, each in enumerate(["a/#", "a/+", "a/b"]):
        subscriber.subscribe(each, qos=qos, identifier=10 + qos)
    for topic, qos, identifiers in ("a/b", 2, [10, 11, 12]), ("a/c", 1, [10, 11]), ("a/b/c", 0, [10]):
        publisher.publish(topic, qos=2)
        message = subscriber.next()
        assert (message.topic, message.qos) == (topic, qos)
        assert sorted(message.properties.SubscriptionIdentifier) == identifiers


@pytest.mark.parametrize("topic", ["", "a/+", "a/#", "a+b", "a\0b", b"a\xff", b"\xed\xa0\x80"])
def test_a_bad_topic_ends_the_connection_and_reaches_nobody(mqtt, mqtt_version, topic):
    subscriber, publisher = mqtt.connect().subscribe("#"), mqtt.connect(node=1, version=mqtt_version)
    publisher.link.write(publisher.publish_packet(topic, "bad"))
    assert publisher.wait_closed() != Reason.SUCCESS
    mqtt.connect(node=1).publish(END)
    assert subscriber.until(END) == []


@pytest.mark.parametrize("bad", BAD_FILTERS)
def test_a_bad_filter_is_refused(mqtt, mqtt_version, bad):
    subscriber = mqtt.connect(version=mqtt_version)
    subscriber.link.write(subscriber.subscribe_packet(bad))
    # The standard allows a failure in the SUBACK, and the end of the connection with or without a word.
    with contextlib.suppress(Closed):
        kind, body = subscriber.read()
        assert kind == Kind.DISCONNECT or (kind == Kind.SUBACK and body.getvalue()[-1] >= Reason.FAILURE)


@quorate_only
def test_a_shared_subscription_needs_a_group_and_a_filter(mqtt):
    bad = "$share/group", "$share/group/", "$share//a"
    assert mqtt.connect().try_subscribe(*bad) == [Reason.TOPIC_FILTER_INVALID] * len(bad)


@quorate_only
def test_topics_and_filters_have_255_bytes(mqtt):
    subscriber, publisher = mqtt.connect(), mqtt.connect(node=1)
    assert subscriber.try_subscribe("x" * 255, "x" * 256) == [1, Reason.TOPIC_FILTER_INVALID]
    publisher.publish("x" * 255)
    assert subscriber.next().topic == "x" * 255
    publisher.link.write(publisher.publish_packet("x" * 256, "long"))
    assert publisher.read_answer() == Reason.TOPIC_NAME_INVALID


def test_an_unknown_protocol_level_gets_a_connack(mqtt):
    client = mqtt.dial(version=V5 + 1)
    assert client.try_connect() in (1, Reason.UNSUPPORTED_PROTOCOL_VERSION)
    client.wait_closed()


def test_an_authentication_method_is_refused(mqtt):
    client = mqtt.dial()
    assert client.try_connect(authentication_method="SCRAM-SHA-1") == Reason.BAD_AUTHENTICATION_METHOD
    client.wait_closed()
