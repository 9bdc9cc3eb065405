"""A queue declared with x-message-deduplication confirms and drops a message whose id it has seen."""

import os
import time

import pytest
from amqpkit import Reply
from pika.exceptions import NackError

pytestmark = [
    pytest.mark.extensions,
    pytest.mark.skipif(os.environ.get("BROKER_KIND") == "rabbitmq", reason="RabbitMQ needs a plugin for this"),
]

DEDUPLICATING = {"x-message-deduplication": True}
CLOCK_STEP = 0.005
"""Seconds by which the broker's rounded clock may differ from the test's."""


def with_id(identifier):
    return {"headers": {"x-deduplication-header": identifier}}


@pytest.fixture
def unique(declarer):
    return declarer.new_queue(arguments=DEDUPLICATING)


def test_repeat_is_confirmed_and_dropped(kind, declarer, publisher, consumer):
    queue = declarer.new_queue(kind, DEDUPLICATING)
    publisher.send(queue, "first", "repeat", mandatory=True, **with_id("a"))
    publisher.send(queue, "other", **with_id("b"))
    assert consumer.contents(queue) == ["first", "other"]


def test_id_is_remembered_after_its_message_is_consumed_or_purged(unique, publisher, consumer):
    publisher.send(unique, "consumed", **with_id("a"))
    assert consumer.contents(unique) == ["consumed"]
    publisher.send(unique, "purged", **with_id("b"))
    assert consumer.queue_purge(unique).method.message_count == 1
    for identifier in "abc":
        publisher.send(unique, identifier, **with_id(identifier))
    assert consumer.contents(unique) == ["c"]


def test_publishers_on_every_node_enqueue_each_id_once(broker, unique, consumer):
    texts = [str(number) for number in range(300)]
    publishers = [broker.connect(node) for node in range(3)]
    for text in texts:
        for publisher in publishers:
            publisher.send(unique, text, **with_id(text))
    for publisher in publishers:
        publisher.close()
    assert consumer.contents(unique) == texts


def test_messages_without_an_id_all_pass(unique, publisher, consumer):
    publisher.send(unique, "same", "same", message_id="same")
    publisher.send(unique, "void", "void", **with_id(None))
    assert consumer.contents(unique) == ["same", "same", "void", "void"]


def test_number_is_the_same_id_as_its_digits_and_long_ids_count_whole(unique, publisher, consumer):
    long = "x" * 10_000
    for text, identifier in ("number", 7), ("digits", "7"), ("long a", long + "a"), ("long b", long + "b"):
        publisher.send(unique, text, **with_id(identifier))
    assert consumer.contents(unique) == ["number", "long a", "long b"]


def test_each_queue_decides_for_itself(unique, declarer, publisher, consumer):
    exchange = declarer.new_exchange("fanout")
    second = declarer.new_queue(arguments=DEDUPLICATING)
    disabled = declarer.new_queue(arguments={"x-message-deduplication": False, "x-cache-size": 10})
    for queue in unique, second, disabled:
        declarer.queue_bind(queue, exchange)
    publisher.send(unique, "direct", **with_id("a"))
    for text in "one", "two":
        publisher.publish(exchange, "", text, **with_id("a"))
    assert [consumer.contents(queue) for queue in (unique, second, disabled)] == [["direct"], ["one"], ["one", "two"]]


def test_only_the_last_cache_size_ids_are_remembered(declarer, publisher, consumer):
    queue = declarer.new_queue(arguments=DEDUPLICATING | {"x-cache-size": 2})
    for identifier in "ababcbac":
        publisher.send(queue, identifier, **with_id(identifier))
    assert consumer.contents(queue) == list("abca")


def test_id_is_forgotten_after_the_cache_ttl_however_often_it_is_repeated(declarer, publisher, consumer):
    queue = declarer.new_queue(arguments=DEDUPLICATING | {"x-cache-ttl": 300})
    start = time.monotonic()

    def accepted_again():
        publisher.send(queue, "again", **with_id("a"))
        return publisher.inspect(queue).message_count == 2

    publisher.wait_until(accepted_again, "the id to be forgotten")
    assert time.monotonic() - start >= 0.3 - CLOCK_STEP


def test_refused_message_may_be_retried_and_a_repeat_needs_no_room(declarer, publisher, consumer):
    queue = declarer.new_queue(arguments=DEDUPLICATING | {"x-max-length": 1, "x-overflow": "reject-publish"})
    publisher.send(queue, "first", "repeat", **with_id("a"))
    with pytest.raises(NackError):
        publisher.send(queue, "refused", **with_id("b"))
    assert consumer.contents(queue) == ["first"]
    publisher.send(queue, "retried", **with_id("b"))
    assert consumer.contents(queue) == ["retried"]


def test_requeued_message_is_no_repeat(unique, publisher, consumer):
    publisher.send(unique, "again", **with_id("a"))
    consumer.basic_reject(consumer.get(unique).tag, requeue=True)
    assert consumer.contents(unique) == ["again"]


def test_rolled_back_id_is_not_remembered(unique, holder):
    holder.tx_select()
    holder.send(unique, "rolled back", **with_id("a"))
    holder.tx_rollback()
    holder.send(unique, "committed", "repeat", **with_id("a"))
    holder.tx_commit()
    assert holder.contents(unique) == ["committed"]


def test_delayed_messages_are_deduplicated_when_due(unique, declarer, publisher, consumer):
    exchange = declarer.new_exchange("x-delayed-message", arguments={"x-delayed-type": "fanout"})
    declarer.queue_bind(unique, exchange)
    for identifier in "aab":
        publisher.publish(exchange, "", identifier, headers={"x-delay": 20, "x-deduplication-header": identifier})
    assert consumer.contents(unique, at_least=2) == ["a", "b"]


def test_message_that_returns_through_dead_lettering_is_no_repeat(broker, declarer, publisher, consumer):
    """The usual retry loop: rejected into a queue with a TTL, which dead-letters it back."""
    work, waiting = broker.queue_name(), broker.queue_name()
    to_default = {"x-dead-letter-exchange": ""}
    declarer.new_queue(name=work, arguments=to_default | DEDUPLICATING | {"x-dead-letter-routing-key": waiting})
    declarer.new_queue(name=waiting, arguments=to_default | {"x-dead-letter-routing-key": work, "x-message-ttl": 10})
    publisher.send(work, "job", **with_id("a"))
    consumer.basic_reject(consumer.get(work).tag, requeue=False)
    assert consumer.get(work).text == "job"


def test_redeclaring_keeps_the_ids_and_deleting_forgets_them(unique, declarer, publisher, consumer):
    publisher.send(unique, "first", **with_id("a"))
    declarer.new_queue(name=unique, arguments=DEDUPLICATING)
    with declarer.channel_error(Reply.PRECONDITION_FAILED):
        declarer.new_queue(name=unique)
    publisher.send(unique, "repeat", **with_id("a"))
    assert declarer.queue_delete(unique).method.message_count == 1
    declarer.new_queue(name=unique, arguments=DEDUPLICATING)
    publisher.send(unique, "new life", **with_id("a"))
    assert consumer.contents(unique) == ["new life"]
