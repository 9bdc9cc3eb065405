"""Clients that send or receive more than fits in the broker's buffers."""

import pytest
from amqpkit import Reply
from pika import spec

pytestmark = pytest.mark.extensions

MEBIBYTE = 2**20


@pytest.fixture
def bounded(broker):
    if broker.is_rabbitmq:
        pytest.skip("RabbitMQ has no such bound")


@pytest.mark.parametrize("auto_ack", [False, True])
def test_consumer_without_a_prefetch_gets_a_large_backlog(queue, publisher, consumer, auto_ack):
    publisher.send(queue, *(bytes([number]) * (MEBIBYTE // 2) for number in range(40)))
    received = consumer.consume(queue, auto_ack=auto_ack).take(40)
    assert [message.body[0] for message in received] == list(range(40))


def test_consumer_that_does_not_read_leaves_the_backlog_to_others(bounded, queue, publisher, consumer, wire):
    wire.call(spec.Basic.Consume(queue=queue, no_ack=True))
    publisher.send(queue, *[bytes(MEBIBYTE)] * 40)
    assert consumer.inspect(queue).message_count >= 10


def test_many_consumers_that_do_not_read_share_one_allowance(bounded, queue, publisher, consumer, wire):
    for _ in range(60):
        wire.call(spec.Basic.Consume(queue=queue, no_ack=True))
    publisher.send(queue, *[bytes(MEBIBYTE // 8)] * 800)
    assert consumer.inspect(queue).message_count >= 100


def test_transaction_over_64_mebibytes_closes_the_channel_and_publishes_nothing(bounded, queue, consumer):
    consumer.tx_select()
    with consumer.channel_error(Reply.PRECONDITION_FAILED):
        consumer.send(queue, *[bytes(13 * MEBIBYTE)] * 5)
        consumer.tx_commit()
    assert consumer.contents(queue) == []


def test_transaction_may_be_larger_than_a_connections_budget_of_publishes(queue, declarer, consumer):
    consumer.tx_select()
    consumer.send(queue, *[bytes(MEBIBYTE)] * 20)
    consumer.tx_commit()
    assert declarer.inspect(queue).message_count == 20


def test_closing_many_consumers_at_once_counts_as_one_failed_delivery(bounded, broker, declarer, publisher, consumer):
    queue = declarer.new_queue("quorum")
    publisher.send(queue, "job")
    first = broker.connect(node=1)
    first.consume(queue).next()
    wire = broker.wire().handshake()
    for channel in range(2, 27):
        wire.call(spec.Channel.Open(), channel)
        wire.call(spec.Basic.Consume(queue=queue), channel)
    first.disconnect()
    wire.read_frame()
    wire.drop()
    declarer.wait_for_counts(queue, ready=1)
    assert consumer.get(queue).headers["x-delivery-count"] == 2
