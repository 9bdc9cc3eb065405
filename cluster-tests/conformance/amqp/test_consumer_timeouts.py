"""x-consumer-timeout, and which kinds of requeue count as a failed delivery. Both follow RabbitMQ 4.3."""

import pytest
from amqpkit import Reply, bodies
from pika import spec

pytestmark = pytest.mark.extensions

BRIEF = {"x-consumer-timeout": 100}


@pytest.fixture(autouse=True)
def needs_the_rules_of_4_3(broker):
    if broker.is_rabbitmq:
        pytest.skip("RabbitMQ 4.2 closes the channel on a timeout, and counts every requeue")


def receive(wire):
    delivery = wire.expect(spec.Basic.Deliver)
    wire.read_content()
    return delivery


@pytest.mark.parametrize(
    "of_queue, of_consumer",
    [(BRIEF, {}), ({}, BRIEF), ({"x-consumer-timeout": 600_000}, BRIEF)],
    ids=["queue", "consumer", "consumer overrides queue"],
)
def test_late_consumer_is_cancelled_and_its_messages_go_to_another(
    kind, declarer, publisher, consumer, wire, of_queue, of_consumer
):
    queue = declarer.new_queue(kind, of_queue)
    publisher.send(queue, "a", "b")
    wire.call(spec.Basic.Consume(queue=queue, consumer_tag="slow", arguments=of_consumer))
    receive(wire), receive(wire)
    assert wire.expect(spec.Basic.Cancel).consumer_tag == "slow"
    again = consumer.consume(queue, auto_ack=True).take(2)
    assert [(message.text, message.method.redelivered) for message in again] == [("a", True), ("b", True)]


def test_other_consumers_of_the_channel_keep_running_and_keep_their_messages(declarer, publisher, consumer, wire):
    patient, strict = declarer.new_queue(), declarer.new_queue("durable", BRIEF)
    for queue in patient, strict:
        publisher.send(queue, "held")
        wire.call(spec.Basic.Consume(queue=queue, consumer_tag=queue))
        receive(wire)
    assert wire.expect(spec.Basic.Cancel).consumer_tag == strict
    assert consumer.contents(patient) == []
    publisher.send(patient, "next")
    assert receive(wire).consumer_tag == patient


def test_late_ack_is_harmless_and_settles_nothing(declarer, publisher, consumer, wire):
    queue = declarer.new_queue("durable", BRIEF)
    publisher.send(queue, "job")
    wire.call(spec.Basic.Consume(queue=queue))
    tag = receive(wire).delivery_tag
    wire.expect(spec.Basic.Cancel)
    wire.send(spec.Basic.Ack(tag))
    wire.call(spec.Channel.Close(200, "", 0, 0))
    assert consumer.contents(queue) == ["job"]


def test_message_from_a_get_times_out_too(declarer, publisher, consumer):
    queue = declarer.new_queue("durable", BRIEF)
    publisher.send(queue, "job")
    declarer.get(queue)
    assert consumer.get(queue, auto_ack=True).method.redelivered
    declarer.sync()


def test_client_that_cannot_handle_a_cancel_loses_its_channel(broker, queue, publisher, consumer):
    publisher.send(queue, "job")
    wire = broker.wire()
    wire.log_in(consumer_cancel_notify=False)
    wire.tune()
    wire.open().call(spec.Basic.Consume(queue=queue, arguments=BRIEF))
    receive(wire)
    wire.expect_channel_error(Reply.PRECONDITION_FAILED)
    assert consumer.contents(queue) == ["job"]


@pytest.mark.parametrize("value", [0, -1, "100"])
def test_timeout_must_be_a_positive_integer(queue, consumer, value):
    with consumer.channel_error(Reply.PRECONDITION_FAILED):
        consumer.consume(queue, arguments={"x-consumer-timeout": value})


def test_timeout_does_not_count_toward_the_delivery_limit(declarer, publisher, consumer, wire):
    queue = declarer.new_queue("quorum", {"x-delivery-limit": 0})
    publisher.send(queue, "job")
    wire.call(spec.Basic.Consume(queue=queue, arguments=BRIEF))
    receive(wire)
    wire.expect(spec.Basic.Cancel)
    assert consumer.contents(queue, at_least=1) == ["job"]


def test_reject_counts_toward_the_delivery_limit_and_nack_does_not(declarer, publisher, consumer):
    queue, dead = declarer.dead_lettering_queue("quorum", {"x-delivery-limit": 0})
    publisher.send(queue, "job")
    subscription = consumer.consume(queue)
    for _ in range(3):
        consumer.basic_nack(subscription.next().tag, requeue=True)
    consumer.basic_reject(subscription.next().tag, requeue=True)
    assert bodies(consumer.drain(dead, at_least=1)) == ["job"]
