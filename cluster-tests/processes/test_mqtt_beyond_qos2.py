"""Exactly once, in both directions. Each case runs against Mosquitto too. A client resumes on another node."""

import pytest
from mqttkit import Kind, Reason

from faultkit.mosquitto import quorate_only


def offer(client, text, packet_id=7, dup=False):
    client.link.write(client.publish_packet("meter", text, qos=2, packet_id=packet_id, dup=dup))
    answered, reason = client.read_step(Kind.PUBREC)
    assert answered == packet_id and reason < Reason.FAILURE


def release(client, packet_id=7):
    client.write_step(Kind.PUBREL, packet_id)
    answered, reason = client.read_step(Kind.PUBCOMP)
    assert answered == packet_id
    return reason


def all_that_came(publisher, subscriber):
    offer(publisher, "end", 99)
    release(publisher, 99)
    return subscriber.until("end")


def test_paho_gets_each_message_once_and_in_order(paho, mqtt_version):
    subscriber = paho(version=mqtt_version).subscribe("meter", qos=2)
    sent = [str(number) for number in range(300)]
    paho(node=1, version=mqtt_version).publish("meter", *sent, "end", qos=2)
    assert [(each.payload.decode(), each.qos) for each in subscriber.until("end")] == [(each, 2) for each in sent]


@pytest.mark.parametrize("subscribed", [0, 1, 2])
def test_a_delivery_has_the_lower_qos_of_message_and_subscription(paho, subscribed):
    subscriber, publisher = paho().subscribe("meter", qos=subscribed), paho(node=1)
    for published in 0, 1, 2:
        publisher.publish("meter", qos=published)
        assert subscriber.next().qos == min(published, subscribed)


def test_qos_1_and_2_keep_their_order(mqtt, paho):
    subscriber, publisher = mqtt.connect().subscribe("meter", qos=2), paho(node=1)
    sent = [(str(number), 1 + number % 2) for number in range(10)]
    for text, qos in sent:
        publisher.publish("meter", text, qos=qos)
    assert [(each.text, each.qos) for each in subscriber.take(10)] == sent


def test_a_repeated_publish_is_one_message_until_it_is_released(mqtt, mqtt_version):
    subscriber, publisher = mqtt.connect().subscribe("meter", qos=2), mqtt.connect(node=1, version=mqtt_version)
    offer(publisher, "first")
    offer(publisher, "first", dup=True)
    assert release(publisher) == Reason.SUCCESS
    offer(publisher, "second")
    assert release(publisher) == Reason.SUCCESS
    assert all_that_came(publisher, subscriber) == ["first", "second"]


@pytest.mark.parametrize("missed", ["PUBREC", "the release", "PUBCOMP"])
def test_a_publisher_resumes_at_each_step(mqtt, mqtt_version, missed):
    subscribers = [mqtt.connect(node=node).subscribe("meter", qos=2) for node in range(3)]
    publisher = mqtt.resume("meter", node=0, version=mqtt_version)
    offer(publisher, "first")
    if missed == "PUBCOMP":
        release(publisher)
    publisher.link.drop()
    publisher = mqtt.resume("meter", node=1, version=mqtt_version)
    assert publisher.session_present
    if missed == "PUBREC":
        offer(publisher, "first", dup=True)
    assert release(publisher) == Reason.SUCCESS or missed == "PUBCOMP"
    offer(publisher, "second")
    release(publisher)
    assert all_that_came(publisher, subscribers[0]) == ["first", "second"]
    assert [each.until("end") for each in subscribers[1:]] == [["first", "second"]] * 2


def test_a_publisher_that_left_without_reading_anything_sends_everything_again(mqtt, mqtt_version):
    subscriber, numbers = mqtt.connect().subscribe("meter", qos=2), range(1, 11)
    publisher = mqtt.resume("meter", node=0, version=mqtt_version)
    publisher.link.write(b"".join(publisher.publish_packet("meter", str(n), qos=2, packet_id=n) for n in numbers))
    publisher = mqtt.resume("meter", node=1, version=mqtt_version)
    for number in numbers:
        offer(publisher, str(number), number, dup=True)
    for number in numbers:
        assert release(publisher, number) == Reason.SUCCESS
    assert all_that_came(publisher, subscriber) == [str(number) for number in numbers]


def test_a_clean_start_forgets_packet_ids_and_clients_do_not_share_them(mqtt):
    subscriber = mqtt.connect().subscribe("meter", qos=2)
    offer(mqtt.resume("meter", node=0), "never released")
    for client_id, text in ("other", "of another client"), ("meter", "of a new session"):
        offer(publisher := mqtt.connect(client_id, node=1), text)
        release(publisher)
    # A broker may pass a message on before its release, or after.
    assert all_that_came(publisher, subscriber)[-2:] == ["of another client", "of a new session"]


def test_the_release_of_an_unknown_packet_id_is_answered(mqtt, mqtt_version):
    assert release(mqtt.connect(version=mqtt_version)) in (Reason.SUCCESS, Reason.PACKET_IDENTIFIER_NOT_FOUND)


def test_a_subscriber_that_sent_no_pubrec_gets_the_same_packets_again(mqtt, paho, mqtt_version):
    subscriber, publisher = mqtt.resume("display", version=mqtt_version).subscribe("meter", qos=2), paho(node=1)
    publisher.publish("meter", "done", "a", "b", qos=2)
    assert subscriber.next().text == "done"
    before = subscriber.take(2, ack=False)
    subscriber.ping()
    subscriber.link.drop()
    publisher.publish("meter", "end", qos=2)
    subscriber = mqtt.resume("display", node=0, version=mqtt_version)
    assert take_resent(subscriber, 2) == [each._replace(dup=True) for each in before]
    assert subscriber.next(ack=False).text == "end"


def take_resent(subscriber, count):
    """A PUBCOMP has no answer, so the broker may not have stored the last, and may send its PUBREL again."""
    while len(subscriber.waiting) < count:
        kind, body = subscriber.read()
        if kind != Kind.PUBLISH:
            assert kind == Kind.PUBREL
            subscriber.write_step(Kind.PUBCOMP, body.number(2))
    return subscriber.take(count, ack=False)


def test_a_subscriber_that_sent_no_pubcomp_gets_the_pubrel_again_and_not_the_message(mqtt, paho, mqtt_version):
    subscriber, publisher = mqtt.resume("display", version=mqtt_version).subscribe("meter", qos=2), paho(node=1)
    publisher.publish("meter", "a", "b", qos=2)
    packet_ids = [each.packet_id for each in subscriber.take(2, ack=False)]
    for packet_id in packet_ids:
        subscriber.write_step(Kind.PUBREC, packet_id)
        assert subscriber.read_step(Kind.PUBREL)[0] == packet_id
    for node in 0, 1:
        subscriber.link.drop()
        subscriber = mqtt.resume("display", node=node, version=mqtt_version)
        assert [subscriber.read_step(Kind.PUBREL)[0] for _ in packet_ids] == packet_ids
    publisher.publish("meter", "new", qos=2)
    new = subscriber.next(ack=False)
    assert new.text == "new" and new.packet_id not in packet_ids


def test_messages_wait_for_an_absent_subscriber(paho, mqtt_version):
    paho("display", version=mqtt_version, lasting=True).subscribe("meter", qos=2).close()
    paho(node=1).publish("meter", "a", "b", "end", qos=2)
    waited = paho("display", node=0, version=mqtt_version, lasting=True).until("end")
    assert [(each.payload, each.qos) for each in waited] == [(b"a", 2), (b"b", 2)]


def test_a_delivery_counts_against_receive_maximum_until_its_pubcomp(mqtt, paho):
    subscriber = mqtt.connect(receive_maximum=1).subscribe("meter", qos=2)
    paho(node=1).publish("meter", "a", "b", qos=2)
    first = subscriber.next(ack=False)
    subscriber.write_step(Kind.PUBREC, first.packet_id)
    subscriber.read_step(Kind.PUBREL)
    subscriber.ping()
    assert subscriber.waiting == []
    subscriber.write_step(Kind.PUBCOMP, first.packet_id)
    assert subscriber.next().text == "b"


@quorate_only
def test_a_pubrec_that_refuses_ends_the_handshake(mqtt, paho):
    subscriber = mqtt.connect(receive_maximum=1).subscribe("meter", qos=2)
    paho(node=1).publish("meter", "a", "b", qos=2)
    subscriber.ack(subscriber.next(ack=False), Reason.FAILURE)
    assert subscriber.next().text == "b"


def test_retained_messages_keep_qos_2(mqtt, paho, mqtt_version):
    paho(node=1).publish("meter", "last", qos=2, retain=True)
    message = mqtt.connect(version=mqtt_version).subscribe("meter", qos=2).next()
    assert (message.text, message.qos, message.retain) == ("last", 2, True)


@quorate_only
def test_an_amqp_queue_gets_a_repeated_publish_once(mqtt, mqtt_broker):
    amqp = mqtt_broker.amqp()
    amqp.queue_declare("readings", durable=True)
    amqp.queue_bind("readings", "amq.topic", "meter")
    offer(mqtt.resume("meter", node=1), "first")
    offer(publisher := mqtt.resume("meter", node=2), "first", dup=True)
    release(publisher)
    assert [amqp.basic_get("readings", auto_ack=True)[2] for _ in range(2)] == [b"first", None]
