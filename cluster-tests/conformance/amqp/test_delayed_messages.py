"""x-delayed-message exchanges, as clients of RabbitMQ's archived plugin use them."""

import os
import random
import time

import pytest
from amqpkit import Reply, bodies

pytestmark = [
    pytest.mark.extensions,
    pytest.mark.skipif(os.environ.get("BROKER_KIND") == "rabbitmq", reason="RabbitMQ needs a plugin for this"),
]

HOUR = 3_600_000
CLOCK_STEP = 0.005
"""Seconds by which the broker's rounded clock may differ from the test's."""


def delayed_exchange(channel, routing="direct", **arguments):
    return channel.new_exchange("x-delayed-message", durable=True, arguments={"x-delayed-type": routing} | arguments)


def delay(channel, exchange, body, milliseconds, key="key", headers=None, **properties):
    channel.publish(exchange, key, body, headers={"x-delay": milliseconds} | (headers or {}), **properties)


@pytest.fixture
def exchange(declarer):
    return delayed_exchange(declarer)


@pytest.fixture
def target(declarer, exchange):
    return declarer.bound_queue(exchange, "key")


def test_message_arrives_after_its_delay_as_it_was_published(kind, declarer, publisher, consumer, exchange):
    subscription = consumer.consume(declarer.bound_queue(exchange, "key", kind=kind))
    start = time.monotonic()
    delay(publisher, exchange, "later", 300, headers={"tenant": "a"}, message_id="m1", priority=3, delivery_mode=2)
    message = subscription.next()
    assert time.monotonic() - start >= 0.3 - CLOCK_STEP
    assert (message.text, message.method.exchange, message.method.routing_key) == ("later", exchange, "key")
    assert (message.properties.message_id, message.properties.priority) == ("m1", 3)
    assert not message.method.redelivered
    assert message.headers == {"tenant": "a", "x-delay": -300}


@pytest.mark.parametrize("long", [HOUR, 2**32 + 1, 2**63 - 1])
def test_short_delay_overtakes_a_long_one(long, publisher, consumer, exchange, target):
    delay(publisher, exchange, "long", long)
    delay(publisher, exchange, "short", 50)
    assert consumer.contents(target, at_least=1) == ["short"]


def test_equal_delays_keep_their_order(broker, consumer, exchange, target):
    texts = [str(number) for number in range(2000)]
    unconfirmed = broker.connect(node=1)
    for text in texts:
        delay(unconfirmed, exchange, text, 100)
    unconfirmed.sync()
    assert bodies(consumer.consume(target, auto_ack=True).take(len(texts))) == texts


def test_messages_published_together_arrive_in_the_order_of_their_due_times(broker, consumer, exchange, target):
    delays = random.Random(1).sample(range(1, 500), 200)
    transaction = broker.connect(node=1)
    transaction.tx_select()
    for milliseconds in delays:
        delay(transaction, exchange, str(milliseconds), milliseconds)
    transaction.tx_commit()
    arrived = consumer.consume(target, auto_ack=True).take(len(delays))
    assert [int(text) for text in bodies(arrived)] == sorted(delays)


@pytest.mark.parametrize("value", [0, -HOUR, "soon", None, True])
def test_anything_but_a_positive_number_means_no_delay(value, publisher, consumer, exchange, target):
    delay(publisher, exchange, "odd header", value)
    publisher.publish(exchange, "key", "no header")
    assert consumer.contents(target) == ["odd header", "no header"]


def test_delay_may_be_a_string(publisher, consumer, exchange, target):
    delay(publisher, exchange, "long", str(HOUR))
    delay(publisher, exchange, "short", "50")
    assert consumer.contents(target, at_least=1) == ["short"]


def test_other_exchanges_ignore_the_header(queue, publisher, consumer):
    delay(publisher, "", "now", HOUR, key=queue)
    assert [message.headers for message in consumer.drain(queue)] == [{"x-delay": HOUR}]


@pytest.mark.parametrize(
    "routing, key, arguments",
    [("fanout", "", None), ("topic", "a.*", None), ("headers", "", {"h": 1}), ("x-consistent-hash", "1", None)],
)
def test_due_message_is_routed_as_the_delayed_type_says(routing, key, arguments, declarer, publisher, consumer):
    exchange = delayed_exchange(declarer, routing)
    queue = declarer.bound_queue(exchange, key, arguments)
    delay(publisher, exchange, "match", 20, key="a.b", headers={"h": 1})
    assert consumer.get(queue).text == "match"


def test_bindings_count_as_they_are_at_the_due_time(declarer, publisher, consumer, exchange, target):
    # A try proves something only if the bindings changed before the message was due.
    for milliseconds in 300, 1500, 7500:
        key = str(milliseconds)
        declarer.queue_bind(target, exchange, key)
        due = time.monotonic() + milliseconds / 1000 - CLOCK_STEP
        delay(publisher, exchange, "moved", milliseconds, key=key)
        successor = declarer.bound_queue(exchange, key)
        declarer.queue_unbind(target, exchange, key)
        if time.monotonic() < due:
            assert consumer.get(successor).method.routing_key == key
            assert key not in [message.method.routing_key for message in consumer.drain(target)]
            return
    pytest.fail("changing two bindings took longer than the longest delay")


def test_mandatory_message_is_not_returned_and_an_unroutable_one_blocks_no_other(publisher, consumer, exchange, target):
    delay(publisher, exchange, "unroutable", 20, key="unbound", mandatory=True)
    delay(publisher, exchange, "routable", 20, mandatory=True)
    assert consumer.contents(target, at_least=1) == ["routable"]


def test_unroutable_due_message_goes_to_the_alternate_exchange(declarer, publisher, consumer):
    spare = declarer.new_exchange("fanout")
    queue = declarer.bound_queue(spare)
    delay(publisher, delayed_exchange(declarer, **{"alternate-exchange": spare}), "stray", 20)
    assert consumer.get(queue).text == "stray"


def test_exchange_bound_from_another_delays_only_its_own_copy(declarer, publisher, consumer, exchange, target):
    front = declarer.new_exchange("fanout")
    declarer.exchange_bind(exchange, front)
    prompt = declarer.bound_queue(front)
    delay(publisher, front, "long", HOUR)
    delay(publisher, front, "short", 20)
    assert consumer.contents(target, at_least=1) == ["short"]
    assert consumer.contents(prompt) == ["long", "short"]


def test_copies_follow_cc_and_bcc_when_due(declarer, publisher, consumer, exchange):
    seen, blind = declarer.bound_queue(exchange, "seen"), declarer.bound_queue(exchange, "blind")
    delay(publisher, exchange, "copy", 20, headers={"CC": ["seen"], "BCC": ["blind"]})
    assert consumer.get(seen).headers == consumer.get(blind).headers == {"CC": ["seen"], "x-delay": -20}


def test_time_to_live_starts_when_the_message_reaches_its_queue(publisher, consumer, exchange, target):
    subscription = consumer.consume(target)
    delay(publisher, exchange, "fresh", 200, expiration="100")
    message = subscription.next()
    assert (message.text, message.properties.expiration) == ("fresh", "100")


def test_due_message_waits_for_room_in_a_full_queue(declarer, publisher, consumer, exchange):
    full = declarer.new_queue(arguments={"x-max-length": 1, "x-overflow": "reject-publish"})
    declarer.queue_bind(full, exchange, "key")
    for text in "abc":
        delay(publisher, exchange, text, 20)
    assert [consumer.get(full, auto_ack=True).text for _ in range(3)] == list("abc")


def test_full_queue_holds_up_no_message_for_another_queue(declarer, publisher, consumer, exchange, target):
    full = declarer.new_queue(arguments={"x-max-length": 1, "x-overflow": "reject-publish"})
    declarer.queue_bind(full, exchange, "full")
    for text in "abc":
        delay(publisher, exchange, text, 20, key="full")
    delay(publisher, exchange, "free", 20)
    assert consumer.get(target).text == "free"


def test_large_body_survives_the_wait(publisher, consumer, exchange, target):
    body = random.Random(1).randbytes(3 << 20)
    delay(publisher, exchange, body, 20)
    assert consumer.get(target).body == body


def test_deleting_the_exchange_drops_what_waits_in_it(declarer, publisher, consumer, target, exchange):
    declarer.queue_unbind(target, exchange, "key")
    delay(publisher, exchange, "dropped", 500)
    declarer.exchange_delete(exchange)
    declarer.exchange_declare(exchange, "x-delayed-message", arguments={"x-delayed-type": "direct"})
    declarer.queue_bind(target, exchange, "key")
    delay(publisher, exchange, "kept", 700)
    assert consumer.contents(target, at_least=1) == ["kept"]


def test_redeclaring_keeps_what_waits_and_must_agree_on_the_type(declarer, publisher, consumer, exchange, target):
    delay(publisher, exchange, "kept", 200)
    declarer.exchange_declare(exchange, "x-delayed-message", durable=True, arguments={"x-delayed-type": "direct"})
    with declarer.channel_error(Reply.PRECONDITION_FAILED):
        declarer.exchange_declare(exchange, "x-delayed-message", durable=True, arguments={"x-delayed-type": "topic"})
    assert consumer.contents(target, at_least=1) == ["kept"]
