"""Streams over AMQP 1.0: where a receiver starts, and the filters in its source."""

import time
import uuid

import pytest
from amqp10kit import ACCEPTED, Receiver, at_queue, bodies, typed
from amqp10kit.client import Closed
from proton import Described, Endpoint, Link, Message, float32, int32, symbol, timestamp, ubyte, uint, ulong

pytestmark = pytest.mark.amqp10

OFFSET = "rabbitmq:stream-offset-spec"
VALUES = "rabbitmq:stream-filter"
UNFILTERED = "rabbitmq:stream-match-unfiltered"
PROPERTIES = "amqp:properties-filter"
APPLICATION = "amqp:application-properties-filter"
ID = uuid.UUID(int=7)


def named(name, value):
    """A filter whose key is its descriptor, as the official clients write all but SQL."""
    return {symbol(name): Described(symbol(name), value)}


def properties(**fields):
    return named(PROPERTIES, {symbol(key.replace("_", "-")): value for key, value in fields.items()})


def application(**fields):
    return named(APPLICATION, fields)


def sql(expression, descriptor=symbol("amqp:sql-filter")):
    return {symbol("sql-filter"): Described(descriptor, expression)}


FIRST = named(OFFSET, "first")


class Reader(Receiver):
    def __init__(self, session, queue, filters):
        self.session, self.proton = session, session.proton.receiver(uuid.uuid4().hex)
        self.proton.snd_settle_mode = Link.SND_UNSETTLED
        self.proton.source.address = at_queue(queue)
        if filters:
            self.proton.source.filter.put_dict(filters)
        session.connection.before_asking()
        self.proton.open()
        self.wait_until(lambda: self.proton.state & Endpoint.REMOTE_ACTIVE and self.node.type, "attach")

    @property
    def filters(self):
        """Those that the broker says are in force."""
        found = self.node.filter
        found.rewind()
        return (found.get_object() if found.next() else None) or {}


class Stream:
    def __init__(self, name, writer, reader):
        self.name, self.session = name, reader
        self.sender = writer.sender(at_queue(name))
        self.tail = self.reader(FIRST)

    def append(self, *messages):
        """One at a time, so that no two share a chunk."""
        for message in messages:
            assert self.sender.send(message).state == ACCEPTED
        self.await_more(len(messages))

    def await_more(self, count):
        """A drain gives only what has reached the reader's node."""
        self.tail.grant(count)
        self.tail.take(count)

    def reader(self, filters):
        return Reader(self.session, self.name, filters)

    def read(self, filters):
        """The bodies, joined, from the start unless the filters say otherwise. Java needs each filter repeated."""
        reader = self.reader(FIRST | filters)
        assert set(reader.filters) == set(FIRST | filters), filters
        found = "".join(bodies(reader.drain()))
        reader.detach()
        return found

    def ignores(self, filters):
        """The names of the filters that the broker leaves out of its answer: all, if it refuses the link."""
        try:
            reader = self.reader(filters)
        except Closed as closed:
            assert closed.scope == "link"
            return set(filters)
        missing = set(filters) - set(reader.filters)
        reader.detach()
        return missing


@pytest.fixture
def stream(declarer, writer, reader):
    return Stream(declarer.new_queue(arguments={"x-queue-type": "stream"}), writer, reader)


def message(body, **fields):
    return Message(body.encode(), inferred=True, **fields)


def samples():
    a = {"colour": "red", "size": int32(10), "weight": 1.5, "urgent": True, "note": "50%_off", "odd name": "it's"}
    b = {"colour": "blue", "size": ulong(3), "weight": float32(3), "urgent": False, "note": "&x", "raw": b"\x01\xff"}
    c = {"colour": "grün", "size": -7, "note": "a.c", "code": symbol("s"), "nothing": None}
    first = {"id": "id-1", "subject": "order.paid", "address": "/queues/t", "reply_to": "/queues/r", "priority": 9}
    first |= {"correlation_id": ID, "content_type": "text/plain", "content_encoding": "gzip", "user_id": b"guest"}
    first |= {"creation_time": 1000, "expiry_time": 4e9, "group_id": "g", "group_sequence": 5, "reply_to_group_id": "h"}
    second = {"id": ulong(2), "subject": "order.sent", "correlation_id": b"\x01", "priority": 1}
    return message("a", properties=a, **first), message("b", properties=b, **second), message("c", properties=c), "d"


def test_messages_stay_whatever_the_outcome_and_carry_their_offsets(stream):
    sent = [message(text, id=ID, subject="s", properties={"n": ubyte(1)}) for text in "abcd"]
    stream.append(*sent)
    for _ in range(2):
        reader = stream.reader(FIRST)
        a, b, c, d = found = reader.drain()
        for offset, (delivery, original) in enumerate(zip(found, sent)):
            assert typed(delivery.annotations)["x-stream-offset"] == (int, offset)
            assert delivery.annotations["x-routing-key"] == stream.name
            assert original.encode().endswith(delivery.bare) and delivery.message.subject == "s"
        a.accept()
        b.release()
        c.reject()
        d.modify(failed=True)
        assert reader.drain() == []
        reader.detach()


def test_offset_is_a_name_a_number_of_any_type_a_time_or_an_interval(stream):
    stream.append(*"abcd")
    hour_ago = timestamp(int(time.time() - 3600) * 1000)
    for spec, expected in [
        ("first", "abcd"), (symbol("first"), "abcd"), ("last", "d"), ("next", ""),
        (0, "abcd"), (2, "cd"), (ulong(1), "bcd"), (uint(3), "d"), (int32(3), "d"), (ulong(4), ""),
        (hour_ago, "abcd"), (timestamp(hour_ago + 7_200_000), ""), ("1h", "abcd"), ("7D", "abcd"),
    ]:  # fmt: skip
        assert (spec, stream.read(named(OFFSET, spec))) == (spec, expected)


def test_receiver_without_an_offset_starts_with_the_next_message(stream):
    stream.append("old")
    readers = stream.reader({}), stream.reader(named(OFFSET, "next"))
    assert [each.drain() for each in readers] == [[], []]
    stream.append("new")
    assert [bodies(each.drain()) for each in readers] == [["new"], ["new"]]


def test_credit_counts_only_what_passes_the_filter_and_reading_goes_on_after_a_drain(stream):
    def numbered(numbers):
        return [message(str(number), properties={"n": number}) for number in numbers]

    deliveries = [stream.sender.start(each) for each in numbered(range(300))]
    assert {stream.sender.outcome(each).state for each in deliveries} == {ACCEPTED}
    stream.await_more(300)
    reader = stream.reader(FIRST | sql("n % 100 = 50"))
    assert bodies(reader.drain(1)) == ["50"]
    assert bodies(reader.drain(10)) == ["150", "250"]
    reader.grant(1)
    stream.append(*numbered([349, 350]))
    delivery = reader.next()
    assert (delivery.body, delivery.annotations["x-stream-offset"]) == ("350", 301)


def test_filter_values_skip_chunks(stream, publisher):
    stream.append(*(message(it, annotations={symbol("x-stream-filter-value"): it * 3}) for it in "abc"), "n")
    publisher.send(stream.name, "A", headers={"x-stream-filter-value": "aaa"})
    stream.await_more(1)
    for filters, wanted in [
        (named(VALUES, "aaa"), "aA"),
        (named(VALUES, ["bbb", "ccc"]), "bc"),
        (named(VALUES, ["bbb"]) | named(UNFILTERED, False), "b"),
        (named(VALUES, ["bbb"]) | named(UNFILTERED, True), "bn"),
    ]:
        found = stream.read(filters)
        # A Bloom filter may let others through, but not all of them.
        assert set(wanted) <= set(found) < set("abcnA") and ("n" in found) == ("n" in wanted), filters


def test_property_filters_need_every_field_to_match(stream):
    stream.append(*samples())
    for filters, expected in [
        (properties(message_id="id-1"), "a"),
        (properties(message_id=ulong(2)), "b"),
        (properties(correlation_id=ID), "a"),
        (properties(correlation_id=b"\x01"), "b"),
        (properties(user_id=b"guest", to="/queues/t", reply_to="/queues/r"), "a"),
        (properties(content_type=symbol("text/plain"), content_encoding=symbol("gzip")), "a"),
        (properties(creation_time=timestamp(10**6), absolute_expiry_time=timestamp(4 * 10**12)), "a"),
        (properties(group_id="g", group_sequence=uint(5), reply_to_group_id="h"), "a"),
        (properties(subject="order"), ""),
        (properties(subject="&p:order."), "ab"),
        (properties(subject="&s:.sent"), "b"),
        (properties(subject="&p:order.", group_id="other"), ""),
        (application(colour="red"), "a"),
        (application(colour="RED"), ""),
        (application(colour="&s:ün"), "c"),
        (application(note="&&x"), "b"),
        (application(size=10, weight=1.5, urgent=True), "a"),
        (application(size=3.0, weight=ubyte(3), urgent=False), "b"),
        (application(size="10"), ""),
        (application(raw=b"\x01\xff"), "b"),
        (application(code=symbol("s")), "c"),
        (application(weight=None), "ab"),
        (properties(subject="&p:order") | application(colour="blue"), "b"),
        (properties(subject="&p:order") | named(OFFSET, 1), "b"),
        ({symbol("any name"): Described(ulong(0x173), {symbol("subject"): "order.paid"})}, "a"),
        ({symbol("any name"): Described(ulong(0x174), {"colour": "blue"})}, "b"),
    ]:
        assert (filters, stream.read(filters)) == (filters, expected)


EXPRESSIONS = {
    "comparisons": {
        "colour = 'red'": "a",
        'colour = "red"': "a",
        "colour = 'RED'": "",
        "colour <> 'red'": "bc",
        "colour != 'red'": "bc",
        "colour > 'blue' AND colour < 'red'": "c",
        "size >= 3": "ab",
        "size <= -7": "c",
        "size = weight": "b",
        "weight > 1.4 AND weight < 0.2E1": "a",
        "size = '10'": "",
        "urgent": "a",
        "urgent = FALSE": "b",
        "raw = 0x01FF": "b",
        "code = 's'": "c",
        "TRUE": "abcd",
        "size": "",
    },
    "three-valued logic": {
        "NOT urgent": "b",
        "urgent OR NOT urgent": "ab",
        "missing = missing": "",
        "NOT (missing = 1)": "",
        "missing = 1 OR size = 10": "a",
        "NOT (missing = 1 OR size = 10)": "",
        "NOT (missing = 1 AND size = 10)": "bc",
        "NOT (size = 10 AND missing = 1)": "bc",
        "weight IS NULL": "cd",
        "weight IS NOT NULL": "ab",
        "size = 10 OR size = 3 AND FALSE": "a",
        "(size = 10 OR size = 3) AND NOT urgent": "b",
        "NOT size = 10 AND size > 0": "b",
    },
    "like and in": {
        "colour LIKE 'red'": "a",
        "colour LIKE 're'": "",
        "colour LIKE '%'": "abc",
        "colour LIKE 'b%'": "b",
        "colour LIKE '%e%'": "ab",
        "colour LIKE 're%ed'": "",
        "colour LIKE 'gr_n'": "c",
        "colour LIKE '____'": "bc",
        "colour NOT LIKE '%d'": "bc",
        "note LIKE '_._'": "c",
        "colour LIKE '_.%'": "",
        "note LIKE '%!%!_o%' ESCAPE '!'": "a",
        "note LIKE 'a!_c' ESCAPE '!'": "",
        "size NOT LIKE '1%'": "",
        "colour IN ('red', 'blue')": "ab",
        "colour NOT IN ('red', 'blue')": "c",
        "size IN (3.0, -7, 'red')": "bc",
        "size IN (weight, 5 + 5)": "ab",
    },
    "arithmetic": {
        "size + 2 * 3 = 16": "a",
        "(size + 2) * 3 = 15": "b",
        "size - 2 - 1 = 0": "b",
        "size / 4 = 2.5": "a",
        "size % 4 = -3": "c",
        "-size = +7": "c",
        "size * weight = 15": "a",
        "size / 0 = 0 OR NOT (size / 0 = 0)": "",
        "size % 0 = 0 OR NOT (size % 0 = 0)": "",
        "weight % 2 = 1": "",
        "colour + 1 = 1 OR NOT (colour + 1 = 1)": "",
    },
    "identifiers": {
        "Colour = 'red'": "",
        "[odd name] = 'it''s'": "a",
        "a.size = 3 OR application_properties.size = 10": "ab",
        "h.priority > 4": "a",
        "header.priority = 4": "cd",
        "p.subject LIKE 'order.%'": "ab",
        "properties.message_id IN ('id-1', 2)": "ab",
        "p.correlation_id = 0x01": "b",
        "p.to = '/queues/t' AND p.reply_to = '/queues/r' AND p.user_id = 0x6775657374": "a",
        "p.content_type = 'text/plain' AND p.content_encoding = 'gzip'": "a",
        "p.group_id = 'g' AND p.group_sequence = 5 AND p.reply_to_group_id = 'h'": "a",
        "p.creation_time = 1000000": "a",
        "p.absolute_expiry_time > UTC() AND UTC() > 1700000000000": "a",
        "p.subject IS NULL": "cd",
    },
}


@pytest.mark.parametrize("topic", EXPRESSIONS)
def test_sql_filter_delivers_what_makes_it_true(stream, topic):
    stream.append(*samples())
    assert {expression: stream.read(sql(expression)) for expression in EXPRESSIONS[topic]} == EXPRESSIONS[topic]


def test_attach_repeats_the_filters_in_force_and_no_others(stream):
    good = FIRST | named(VALUES, ["a"]) | named(UNFILTERED, True) | sql("a = 1", ulong(0x120))  # Go's descriptor
    repeated = stream.reader(good).filters
    assert {key: (it.descriptor, it.value) for key, it in repeated.items()} == {
        key: (it.descriptor, it.value) for key, it in good.items()
    }
    malformed = ["", "a =", "(a = 1", "a = 'open", "a == 1", "a IN ()", "a LIKE b", "a LIKE 'x!' ESCAPE '!'", "a = 1 b"]
    malformed += ["a LIKE 'x' ESCAPE 'ab'", "p.nonsense = 1", "nonsense.a = 1", "a = NULL", "a < b < c"]
    for filters in [
        *map(sql, malformed),
        named("com.example:unknown", "x"),
        named(OFFSET, 1.5),
        named(UNFILTERED, "yes"),
        properties(nonsense="x"),
        properties(subject=1),
        properties(subject="&x:unknown modifier"),
        named(APPLICATION, {}),
    ]:
        assert stream.ignores(filters) == set(filters), filters


def test_sql_and_property_filters_are_both_applied_or_not_both_repeated(stream):
    stream.append(*samples())
    filters = sql("size > 0") | application(colour="blue")
    assert stream.ignores(filters) or stream.read(filters) == "b"


def test_filters_see_messages_from_0_9_1_as_they_are_delivered(stream, publisher, consumer):
    fields = {"message_id": "m", "correlation_id": "c", "content_type": "text/plain", "timestamp": 1000, "priority": 7}
    publisher.send(stream.name, "a", headers={"colour": "red", "size": 10}, reply_to="r", app_id="app", **fields)
    publisher.send(stream.name, "b", headers={"colour": "blue", "urgent": True})
    stream.await_more(2)
    for filters, expected in [
        (application(colour="red", size=10), "a"),
        (properties(message_id="m", correlation_id="c", content_type=symbol("text/plain")), "a"),
        (properties(reply_to="/queues/r", group_id="app", creation_time=timestamp(10**6)), "a"),
        (sql("urgent AND colour LIKE 'bl%'"), "b"),
        (sql("h.priority = 7 AND p.creation_time = 1000000 AND size > 9"), "a"),
    ]:
        assert (filters, stream.read(filters)) == (filters, expected)
    stream.append(message("c", properties={"colour": "green"}))
    consumer.basic_qos(prefetch_count=10)
    found = consumer.consume(stream.name, arguments={"x-stream-offset": 2}).next()
    assert (found.text, found.headers["colour"], found.headers["x-stream-offset"]) == ("c", "green", 2)


def test_queue_does_not_claim_a_filter_that_it_does_not_apply(broker, each_queue, writer, reader):
    writer.send(each_queue, *samples())
    for filters in application(colour="blue"), sql("colour = 'blue'"):
        try:
            receiver = Reader(reader.sibling(), each_queue, filters)
            if receiver.filters and not broker.is_rabbitmq:  # which repeats them, and delivers everything
                assert bodies(receiver.drain()) == ["b"]
            receiver.detach()
        except Closed as closed:
            assert closed.scope in ("link", "session") and closed.condition
