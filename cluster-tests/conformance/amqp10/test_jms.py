"""What Qpid JMS sends. It trusts any attach that has a terminus, so what a broker cannot do it must refuse."""

import itertools
import urllib.parse
import uuid

import pytest
from amqp10kit import at_exchange, at_queue, data, decode, encode, section, sections, typed
from amqp10kit.wire import RECEIVER, SENDER, SETTLED, UNSETTLED, composite, frame
from proton import UNDESCRIBED, Array, Data, Described, Message, byte, int32, symbol, timestamp, uint, ulong

pytestmark = pytest.mark.amqp10

OPEN, MODIFIED, SOURCE, TARGET, DELETE_ON_CLOSE, COORDINATOR = map(ulong, (0x10, 0x27, 0x28, 0x29, 0x2B, 0x30))
SELECTOR = ulong(0x0000468C00000004)
FAILED = Described(MODIFIED, [True])
FAILED_HERE = Described(MODIFIED, [True, True])
WINDOW = 2047
"""What proton-j makes of the client's buffer of 2^31 - 1 bytes and its frames of 1 MiB."""


def symbols(*names):
    return Array(UNDESCRIBED, Data.SYMBOL, *map(symbol, names))


OUTCOMES = symbols(*(f"amqp:{name}:list" for name in ("accepted", "rejected", "released", "modified")))


def source(address, capability="queue", mode=None, filters=None):
    lifetime = [uint(0), symbol("link-detach"), uint(0), False, None]
    return Described(SOURCE, [address, *lifetime, mode, filters, FAILED, OUTCOMES, symbols(capability)])


def target(address, capability="queue"):
    return Described(TARGET, [address, None, None, None, None, None, symbols(capability) if address else None])


def temporary(capability):
    policy = {symbol("lifetime-policy"): Described(DELETE_ON_CLOSE, [])}
    return Described(TARGET, [None, uint(0), symbol("link-detach"), uint(0), True, policy, symbols(capability)])


class Jms:
    """A connection with the application's session on channel 0, and the client's own on channel 1."""

    def __init__(self, wire):
        self.wire = wire.log_in()
        self.id = f"ID:{uuid.uuid4()}:1"
        wishes = symbols("sole-connection-for-container", "DELAYED_DELIVERY", "ANONYMOUS-RELAY", "SHARED-SUBS")
        fields = [self.id, "localhost", uint(2**20), None, uint(30_000), None, None, None, wishes]
        wire.write(frame(encode(Described(OPEN, [*fields, {symbol("product"): "QpidJMS"}]))))
        wire.expect("open")
        wire.send("begin", channel=1, next_outgoing_id=1, incoming_window=WINDOW, outgoing_window=2**31 - 1)
        assert wire.expect("begin").remote_channel == 1
        wire.begin(WINDOW, next_outgoing_id=1)
        self.handles, self.delivery_ids = itertools.count(), itertools.count()

    def attach(self, role, settled=False, **fields):
        own = next(self.handles)
        self.wire.before_asking()
        mode = SETTLED if settled else UNSETTLED
        name = f"qpid-jms:link:{self.id}:{own}"
        self.wire.send("attach", link_name=name, handle=own, role=role, snd_settle_mode=mode, **fields)
        link = self.wire.expect("attach")
        link.own = own
        return link

    def producer(self, node):
        own = Described(SOURCE, [self.id, *[None] * 8, OUTCOMES])
        wish = symbols("DELAYED_DELIVERY")
        return self.attach(SENDER, source=own, target=node, initial_delivery_count=0, desired_capabilities=wish)

    def consumer(self, node, settled=False):
        return self.attach(RECEIVER, settled, source=node, target=composite("target"))

    def ready_producer(self, node):
        link = self.producer(node)
        assert link.target is not None and self.wire.expect_link_flow().link_credit > 0
        return link

    def send(self, link, payload):
        delivery_id = next(self.delivery_ids)
        self.wire.transfer(link, payload, delivery_id, settled=False)
        return self.wire.read_outcomes(1)[delivery_id]

    def pull(self, link, credit, seen=0):
        """Drains. The client's call returns only once messages and the closing flow have used up the credit."""
        self.wire.grant(link, credit, seen, drain=True)
        transfers = []
        while (received := self.wire.expect("transfer", "flow")).name == "transfer" or received.handle is None:
            transfers += [received] if received.name == "transfer" else []
        assert (received.delivery_count - link.initial_delivery_count, received.link_credit) == (seen + credit, 0)
        return transfers

    def settle(self, transfer, outcome):
        number = transfer.delivery_id
        self.wire.send("disposition", role=RECEIVER, first=number, last=number, settled=True, state=outcome)

    def close(self, link):
        self.wire.send("detach", handle=link.own, closed=True)
        assert self.wire.expect("detach").error is None

    def refusal(self, link):
        """Returns the condition, having checked that the session still works."""
        detach = self.wire.expect("detach")
        assert detach.handle == link.handle
        self.wire.send("detach", handle=link.own, closed=True)
        self.close(self.ready_producer(target(None)))
        return detach.error.condition


def message_of(transfer):
    message = Message()
    message.decode(transfer.payload)
    return message


@pytest.fixture
def jms(cluster):
    return Jms(cluster.wire(node=2))


def test_nothing_is_offered_that_the_client_would_wrongly_rely_on(cluster, queue, jms):
    offered = cluster.connect(node=0).connection.proton.remote_offered_capabilities
    assert "ANONYMOUS-RELAY" in offered
    assert not {"DELAYED_DELIVERY", "SHARED-SUBS"} & set(offered)
    assert "DELAYED_DELIVERY" not in repr(jms.ready_producer(target(at_queue(queue))).offered_capabilities)


def test_each_type_of_message_keeps_the_annotations_that_say_what_it_is(each_queue, jms):
    bodies = {
        0: section("amqp-value", None),
        1: data(b"\xac\xed\x00\x05p"),
        2: section("amqp-value", {"count": int32(1), "blob": b"\0"}),
        3: data(b""),
        4: section("amqp-sequence", ["a", 1.5]),
        5: section("amqp-value", "text"),
    }
    head = [f"{jms.id}:1:1-1", None, at_queue(each_queue), "JMSType", "/queues/r", None, None, None, None, timestamp(1)]
    bare = section("properties", head) + section("application-properties", {"n": byte(-1)})
    notes = {symbol("x-opt-jms-dest"): byte(0), symbol("x-opt-jms-reply-to"): byte(2)}
    sent = [(notes | {symbol("x-opt-jms-msg-type"): byte(code)}, bare + body) for code, body in bodies.items()]
    producer = jms.ready_producer(target(at_queue(each_queue)))
    for annotations, rest in sent:
        payload = section("header", [True]) + section("message-annotations", annotations) + rest
        assert jms.send(producer, payload) == "accepted"
    jms.wire.grant(jms.consumer(source(at_queue(each_queue))), 1000)
    for annotations, rest in sent:
        payload = jms.wire.expect("transfer").payload
        found = decode(dict(sections(payload))["message-annotations"])[0].value
        assert typed({key: found[key] for key in annotations}) == typed(annotations)
        assert payload.endswith(rest)


def test_topic_capability_and_anonymous_producer_reach_an_exchange(declarer, jms):
    exchange = declarer.new_exchange("topic")
    queue, address = declarer.bound_queue(exchange, "news.*"), at_exchange(exchange, "news.eu")
    assert jms.send(jms.ready_producer(target(address, "topic")), data("named")) == "accepted"
    anonymous = Message(b"anonymous", inferred=True, address=address).encode()
    assert jms.send(jms.ready_producer(target(None)), anonymous) == "accepted"
    assert declarer.contents(queue) == ["named", "anonymous"]


def test_consumer_without_prefetch_pulls_one_message_at_a_time(each_queue, publisher, jms):
    link = jms.consumer(source(at_queue(each_queue)))
    assert jms.pull(link, 1) == []
    publisher.send(each_queue, "a", "b")
    for seen, body in enumerate([b"a", b"b"], start=1):
        (transfer,) = jms.pull(link, 1, seen)
        assert message_of(transfer).body == body
        jms.settle(transfer, composite("accepted"))
    assert jms.pull(link, 1, seen=3) == []


def test_stopping_drains_credit_that_was_given_before(queue, publisher, jms):
    link = jms.consumer(source(at_queue(queue)))
    jms.wire.grant(link, 1000)
    publisher.send(queue, "a")
    jms.wire.expect("transfer")
    assert jms.pull(link, 999, seen=1) == []
    publisher.send(queue, "b")
    assert publisher.contents(queue) == ["b"]


def test_failed_delivery_is_counted_and_an_expired_one_is_dead_lettered(declarer, publisher, jms):
    """JMSRedelivered and JMSXDeliveryCount come from the header's count alone."""
    queue, dead = declarer.dead_lettering_queue("quorum")
    publisher.send(queue, "a")
    jms.wire.grant(jms.consumer(source(at_queue(queue))), 1000)
    for count, outcome in [(0, composite("released")), (0, FAILED), (1, FAILED_HERE)]:
        transfer = jms.wire.expect("transfer")
        assert message_of(transfer).delivery_count == count
        jms.settle(transfer, outcome)
    assert publisher.get(dead).text == "a"


def test_temporary_queue_outlives_its_consumers_and_goes_with_the_link_that_made_it(publisher, jms):
    creator = jms.attach(
        SENDER, source=composite("source"), target=temporary("temporary-queue"), initial_delivery_count=0
    )
    jms.wire.expect_link_flow()
    address = creator.target.address
    producer = jms.ready_producer(target(address, "temporary-queue"))
    for text in "first", "second":
        assert jms.send(producer, data(text)) == "accepted"
        consumer = jms.consumer(source(address, "temporary-queue"))
        (transfer,) = jms.pull(consumer, 1)
        assert message_of(transfer).body == text.encode()
        jms.settle(transfer, composite("accepted"))
        jms.close(consumer)
    jms.close(producer)
    jms.close(creator)
    name = urllib.parse.unquote(address.removeprefix("/queues/"))
    publisher.wait_until(lambda: not publisher.has_queue(name), "the queue to go")


@pytest.mark.parametrize(
    "node",
    [temporary("temporary-topic"), Described(COORDINATOR, [symbols("amqp:local-transactions")])],
    ids=["temporary topic", "transaction"],
)
def test_what_is_not_implemented_is_refused_at_attach(jms, node):
    link = jms.producer(node)
    assert link.target is None
    assert jms.refusal(link) == "amqp:not-implemented"


def test_missing_destination_and_unknown_subscription_are_refused(broker, jms):
    link = jms.consumer(source(at_queue(broker.queue_name())))
    assert link.source is None and jms.refusal(link) == "amqp:not-found"
    link = jms.consumer(None)  # how the client looks up a durable subscription to remove it
    assert link.source is None and jms.refusal(link)


def test_selector_is_applied_or_refused(broker, queue, publisher, jms):
    for colour in "red", "blue":
        publisher.send(queue, colour, headers={"colour": colour})
    filters = {symbol("jms-selector"): Described(SELECTOR, "colour = 'blue'")}
    link = jms.consumer(source(at_queue(queue), filters=filters))
    if link.source is None:
        assert jms.refusal(link)
        assert publisher.contents(queue) == ["red", "blue"]
    elif not broker.is_rabbitmq:  # which leaves the filter out of its answer, where the client does not look
        assert [message_of(each).body for each in jms.pull(link, 10)] == [b"blue"]


def test_browser_leaves_the_messages_or_is_refused(broker, queue, publisher, jms):
    publisher.send(queue, "a", "b")
    link = jms.consumer(source(at_queue(queue), mode=symbol("copy")), settled=True)
    if link.source is None:
        assert jms.refusal(link)
    elif not broker.is_rabbitmq:  # which removes what is browsed
        assert [message_of(each).body for each in jms.pull(link, 10)] == [b"a", b"b"]
    assert publisher.contents(queue) == ["a", "b"]
