"""Clients on different nodes change the same name at the same time."""

import os
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from amqpkit import PATIENCE, Reply
from pika import spec
from pika.exceptions import ChannelClosedByBroker

pytestmark = [
    pytest.mark.extensions,
    pytest.mark.skipif(os.environ.get("BROKER_KIND") == "rabbitmq", reason="RabbitMQ has races here"),
]

RACERS = 4
ROUNDS = 8


@pytest.fixture
def race(broker):
    """Runs `action(channel, number)` on several connections at once, and returns each one's reply code or None."""
    connections = [broker.connect(node) for node in range(RACERS)]
    start = threading.Barrier(RACERS, timeout=PATIENCE)

    def run(action, number):
        channel = connections[number].sibling()
        channel.confirm_delivery()
        start.wait()
        try:
            action(channel, number)
        except ChannelClosedByBroker as closed:
            return closed.reply_code
        channel.close()

    with ThreadPoolExecutor(RACERS) as pool:
        yield lambda action: list(pool.map(run, [action] * RACERS, range(RACERS)))


def test_equal_declarations_make_one_queue(kind, broker, race, consumer):
    def declare_and_send(channel, number):
        channel.send(channel.new_queue(kind, name=name), str(number), mandatory=True)

    for _ in range(ROUNDS):
        name = broker.queue_name()
        assert race(declare_and_send) == [None] * RACERS
        assert sorted(consumer.contents(name)) == [str(number) for number in range(RACERS)]


def test_one_of_several_unequal_declarations_wins_with_its_own_arguments(broker, race, publisher, consumer):
    for _ in range(ROUNDS):
        name = broker.queue_name()
        codes = race(lambda channel, number: channel.new_queue(name=name, arguments={"x-max-length": number}))
        assert codes.count(Reply.PRECONDITION_FAILED) == RACERS - 1
        publisher.send(name, *"x" * RACERS)
        assert len(consumer.contents(name)) == codes.index(None)


def test_one_connection_gets_an_exclusive_queue(broker, race):
    for _ in range(ROUNDS):
        name = broker.queue_name()
        codes = race(lambda channel, _: channel.new_queue("transient", name=name, exclusive=True))
        assert (codes.count(None), codes.count(Reply.RESOURCE_LOCKED)) == (1, RACERS - 1)


def test_equal_declarations_make_one_delayed_exchange(broker, queue, race, consumer):
    def declare_and_delay(channel, number):
        channel.exchange_declare(name, "x-delayed-message", arguments={"x-delayed-type": "fanout"})
        channel.queue_bind(queue, name)
        channel.publish(name, "", str(number), headers={"x-delay": 10})

    for _ in range(ROUNDS):
        name = broker.exchange_name()
        assert race(declare_and_delay) == [None] * RACERS
        assert sorted(consumer.contents(queue, at_least=RACERS)) == [str(number) for number in range(RACERS)]


def test_declarations_and_deletions_never_fail_and_leave_a_working_queue(kind, broker, race, publisher, consumer):
    name = broker.queue_name()

    def churn(channel, _):
        for _ in range(ROUNDS):
            channel.queue_delete(name)
            channel.new_queue(kind, name=name)

    assert race(churn) == [None] * RACERS
    publisher.send(name, "works", mandatory=True)
    assert consumer.contents(name) == ["works"]


def test_queue_that_expires_while_it_is_being_declared_leaves_no_trace(broker, declarer, publisher):
    returned = set()
    probe = publisher.sibling()
    probe.add_on_return_callback(lambda _, method, *content: returned.add(method.routing_key))
    names = {declarer.new_queue(arguments={"x-expires": 1}) for _ in range(ROUNDS)}

    def all_unroutable():
        for name in names - returned:
            probe.send(name, "anyone?", mandatory=True)
        return returned == names

    probe.wait_until(all_unroutable, "the names to be unroutable")


def test_exclusive_queue_goes_with_a_client_that_crashed_while_declaring_it(broker, consumer):
    names = [broker.queue_name() for _ in range(ROUNDS)]
    for name in names:
        wire = broker.wire(node=0).handshake()
        wire.send(spec.Queue.Declare(queue=name, exclusive=True))
        wire.drop()
    # This follows the others through their node.
    broker.connect(node=0).new_queue()
    consumer.wait_until(lambda: not any(consumer.has_queue(name) for name in names), "the queues to go")
