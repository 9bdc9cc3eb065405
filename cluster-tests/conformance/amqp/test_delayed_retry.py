"""A requeued message waits before its next delivery, with RabbitMQ 4.3's arguments."""

import os
import time

import pytest
from amqpkit import Reply, bodies

pytestmark = [
    pytest.mark.extensions,
    pytest.mark.skipif(os.environ.get("BROKER_KIND") == "rabbitmq", reason="new in RabbitMQ 4.3"),
]

HOUR = 3_600_000
CLOCK_STEP = 0.005
"""Seconds by which the broker's rounded clock may differ from the test's."""


def retrying(retry_type, least, most=None):
    arguments = {"x-delayed-retry-type": retry_type, "x-delayed-retry-min": least}
    return arguments | ({"x-delayed-retry-max": most} if most else {})


def test_wait_grows_with_each_delivery(kind, declarer, publisher, consumer):
    queue = declarer.new_queue(kind, retrying("all", 100, HOUR))
    publisher.send(queue, "flaky")
    subscription = consumer.consume(queue)
    message = subscription.next()
    for count in 1, 2, 3:
        start = time.monotonic()
        consumer.basic_reject(message.tag, requeue=True)
        message = subscription.next()
        assert time.monotonic() - start >= 0.1 * count - CLOCK_STEP
        assert (message.text, message.method.redelivered) == ("flaky", True)


@pytest.mark.parametrize("most", [50, None], ids=["given", "the minimum by default"])
def test_wait_stops_growing_at_the_maximum(most, declarer, publisher, consumer):
    queue = declarer.new_queue(arguments=retrying("all", 50, most))
    publisher.send(queue, "veteran")
    for _ in range(4):
        consumer.basic_reject(consumer.get(queue).tag, requeue=True)
    consumer.get(queue)
    publisher.send(queue, "novice")
    last = consumer.get(queue)
    # Without the cap, the veteran would wait five times as long as the novice.
    consumer.basic_nack(last.tag, multiple=True, requeue=True)
    assert bodies(consumer.consume(queue).take(2)) == ["veteran", "novice"]


GIVE_BACK = {
    "reject": lambda channel, message: channel.basic_reject(message.tag, requeue=True),
    "nack": lambda channel, message: channel.basic_nack(message.tag, requeue=True),
    "close": lambda channel, message: None,
}


@pytest.mark.parametrize("way", GIVE_BACK)
@pytest.mark.parametrize(
    "retry_type, delayed",
    [("disabled", ""), ("all", "reject nack close"), ("returned", "nack"), ("failed", "reject close")],
    ids=["disabled", "all", "returned", "failed"],
)
def test_type_says_which_ways_of_giving_back_wait(retry_type, delayed, way, declarer, publisher, consumer, holder):
    queue = declarer.new_queue(arguments=retrying(retry_type, HOUR))
    publisher.send(queue, "first", "second")
    GIVE_BACK[way](holder, holder.get(queue))
    holder.close()
    assert consumer.contents(queue) == (["second"] if way in delayed.split() else ["first", "second"])


def test_waiting_message_takes_no_prefetch_and_is_not_ready(declarer, publisher, consumer):
    queue = declarer.new_queue(arguments=retrying("all", HOUR))
    publisher.send(queue, "poison", "innocent")
    consumer.basic_qos(prefetch_count=1)
    subscription = consumer.consume(queue)
    consumer.basic_reject(subscription.next().tag, requeue=True)
    assert subscription.next().text == "innocent"
    assert consumer.inspect(queue).message_count == 0


def test_delivery_limit_ends_the_retries(declarer, publisher, consumer):
    queue, dead = declarer.dead_lettering_queue("quorum", retrying("failed", 20, 100) | {"x-delivery-limit": 2})
    publisher.send(queue, "poison")
    subscription = consumer.consume(queue)
    for count in range(3):
        message = subscription.next()
        assert message.headers.get("x-delivery-count", 0) == count
        consumer.basic_reject(message.tag, requeue=True)
    assert consumer.get(dead).headers["x-first-death-reason"] == "delivery_limit"


def test_rejecting_without_requeue_does_not_wait(declarer, publisher, consumer):
    queue, dead = declarer.dead_lettering_queue(arguments=retrying("all", HOUR))
    publisher.send(queue, "bad")
    consumer.basic_reject(consumer.get(queue).tag, requeue=False)
    assert consumer.get(dead).text == "bad"


def test_purge_removes_waiting_messages_too(declarer, publisher, consumer):
    queue = declarer.new_queue(arguments=retrying("all", HOUR))
    publisher.send(queue, "waiting", "ready")
    consumer.basic_reject(consumer.get(queue).tag, requeue=True)
    assert consumer.queue_purge(queue).method.message_count == 2


def test_queue_with_a_waiting_message_is_not_empty(declarer, publisher, consumer):
    queue = declarer.new_queue(arguments=retrying("all", HOUR))
    publisher.send(queue, "waiting")
    consumer.basic_reject(consumer.get(queue).tag, requeue=True)
    with consumer.channel_error(Reply.PRECONDITION_FAILED):
        consumer.queue_delete(queue, if_empty=True)
