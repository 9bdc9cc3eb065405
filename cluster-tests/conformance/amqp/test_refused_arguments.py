"""What Quorate cannot do as asked, it refuses by name, and creates nothing."""

import os

import pytest
from amqpkit import Reply
from pika.exceptions import ChannelClosedByBroker

pytestmark = [
    pytest.mark.extensions,
    pytest.mark.skipif(os.environ.get("BROKER_KIND") == "rabbitmq", reason="RabbitMQ accepts or ignores these"),
]

QUEUE_ARGUMENTS = {
    "x-queue-type": {"x-queue-type": "heap"},
    "x-max-age": {"x-max-age": "7D"},
    "x-consumer-timeout": {"x-consumer-timeout": -1},
    "x-delayed-retry-type": {"x-delayed-retry-type": "sometimes", "x-delayed-retry-min": 1},
    "x-delayed-retry-min": {"x-delayed-retry-type": "all"},
    "x-delayed-retry-max": {"x-delayed-retry-type": "all", "x-delayed-retry-min": 2, "x-delayed-retry-max": 1},
    "x-message-deduplication": {"x-message-deduplication": "yes"},
    "x-cache-size": {"x-message-deduplication": True, "x-cache-size": 0},
    "x-cache-ttl": {"x-message-deduplication": True, "x-cache-ttl": "1000"},
}

EXCHANGES = {
    "x-delayed-type": ("x-delayed-message", {}),
    "x-local-random": ("x-local-random", {}),
    "x-message-deduplication": ("fanout", {"x-message-deduplication": True}),
    "hash-property": ("x-consistent-hash", {"hash-property": "app_id"}),
}


def assert_refused(culprit, declare):
    with pytest.raises(ChannelClosedByBroker, match=f"'{culprit}'") as closed:
        declare()
    Reply.PRECONDITION_FAILED.check(closed.value.reply_code, closed.value.reply_text)


@pytest.mark.parametrize("culprit", QUEUE_ARGUMENTS)
def test_queue(culprit, broker, declarer, consumer):
    name = broker.queue_name()
    assert_refused(culprit, lambda: declarer.new_queue(arguments=QUEUE_ARGUMENTS[culprit], name=name))
    assert not consumer.has_queue(name)


@pytest.mark.parametrize("culprit", EXCHANGES)
def test_exchange(culprit, broker, declarer, consumer):
    name = broker.exchange_name()
    exchange_type, arguments = EXCHANGES[culprit]
    assert_refused(culprit, lambda: declarer.exchange_declare(name, exchange_type, arguments=arguments))
    assert not consumer.has_exchange(name)


def test_longest_name_does_not_crowd_the_argument_out_of_the_reply(broker, declarer):
    name = broker.queue_name("x" * 200)
    assert_refused("x-expires", lambda: declarer.new_queue(arguments={"x-expires": 0}, name=name))
