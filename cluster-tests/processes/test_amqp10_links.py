"""Links of AMQP 1.0 at their limits, and where Quorate keeps to the specification and RabbitMQ does not."""

from pathlib import Path
from types import SimpleNamespace
from urllib.parse import unquote

import pytest
from amqp10kit import ACCEPTED, at_queue, bodies, data, refused, section
from amqp10kit.wire import COMPOSITES, RECEIVER, body_of, composite
from proton import Described, symbol, ulong

from faultkit.waiting import wait_until
from operating import api_of, declare_queues, leader_of, publish_all

MIB = 1 << 20


@pytest.fixture
def node(cluster):
    (only,) = cluster(1).nodes
    declare_queues(only, "jobs")
    return only


def counts(node):
    queue = api_of(node).get("queues/%2F/jobs")
    return queue["messages_ready"], queue["messages_unacknowledged"]


def test_a_drain_ends_only_after_a_backlog_far_larger_than_what_may_be_on_its_way(cluster, connect10):
    bed = cluster()
    declare_queues(bed.nodes[0], "jobs")
    texts = [f"{number:05}" * 10_000 for number in range(800)]
    publish_all(bed.nodes[0], "jobs", texts)
    receiver = connect10(bed.others(leader_of(bed, "jobs"))[0]).consume("jobs", credit=0)
    assert bodies(receiver.drain(500)) == texts[:500]
    assert bodies(receiver.drain(500)) == texts[500:]
    assert receiver.proton.credit == 0


@pytest.mark.parametrize("count, size", [(5, 1), (150, 100_000)])
def test_a_drain_waits_behind_a_shut_session_window(node, wire10, count, size):
    texts = [str(number).ljust(size) for number in range(count)]
    publish_all(node, "jobs", texts)
    wire = wire10(node)
    wire.incoming_window = 2
    link = wire.attach_receiver(at_queue("jobs"))
    wire.grant(link, 1000, drain=True)
    assert wire.read_bodies(2) == texts[:2]
    wait_until(lambda: counts(node)[1] > 2, "more deliveries than the window admits")
    wire.flow(incoming_window=0, echo=True)
    echo = wire.read_frame()
    assert (echo.name, echo.handle) == ("flow", None)

    wire.flow(incoming_window=1000)
    frames = [wire.read_frame() for _ in texts[2:]]
    assert [each.name for each in frames] == ["transfer"] * (count - 2)
    assert [body_of([each]) for each in frames] == texts[2:]
    end = wire.expect_link_flow()
    assert (end.drain, end.link_credit, end.delivery_count, end.available) == (True, 0, 1000, 0)


def test_an_aborted_transfer_is_not_published_and_its_link_goes_on(node, connect10, wire10, monkeypatch):
    code, fields = COMPOSITES["transfer"]
    monkeypatch.setitem(COMPOSITES, "transfer", (code, f"{fields} rcv_settle_mode state resume aborted"))
    wire = wire10(node)
    link = wire.attach_sender(at_queue("jobs"))
    wire.transfer(link, data("well formed so far"), 0, more=True)
    wire.transfer(link, b"", aborted=True)
    wire.transfer(link, data("aborted at once"), 1, aborted=True, more=True)
    wire.transfer(link, data("whole"), 2)
    assert wire.read_outcomes(1) == {2: "accepted"}
    assert connect10(node).contents("jobs") == ["whole"]
    wire.flow(handle=link.own, delivery_count=3, echo=True)
    assert wire.expect_link_flow().delivery_count == 3


def test_the_largest_link_credit_is_counted_like_any_other(node, connect10, wire10):
    most = 2**32 - 1
    connect10(node).send("jobs", "a", "b")
    wire = wire10(node)
    link = wire.attach_receiver(at_queue("jobs"))
    wire.grant(link, most)
    assert wire.read_bodies(2) == ["a", "b"]
    wire.grant(link, most, seen=2, echo=True)
    assert wire.expect_link_flow().link_credit == most

    wire.grant(link, most, seen=2, drain=True)
    end = wire.expect_link_flow()
    assert (end.link_credit, end.delivery_count) == (0, 1)
    connect10(node).send("jobs", "c", "d")
    wire.grant(link, 1, seen=2 + most, drain=True)
    assert wire.read_bodies(1) == ["c"]
    assert wire.expect_link_flow().available == 1


def test_a_flow_right_behind_a_refused_attach_leaves_the_session_alone(node, connect10, wire10):
    connect10(node).send("jobs", "job")
    wire = wire10(node)
    source = composite("source", address=at_queue("absent"))
    wire.send("attach", link_name="hasty", handle=7, role=RECEIVER, source=source)
    wire.flow(handle=7, delivery_count=0, link_credit=10)
    assert wire.expect("attach").source is None
    wire.expect_error("amqp:not-found", "detach")
    wire.flow(handle=7, delivery_count=0, link_credit=20)
    wire.send("detach", handle=7, closed=True)
    wire.grant(wire.attach_receiver(at_queue("jobs"), handle=7), 1)
    assert wire.read_bodies(1) == ["job"]


def test_a_handle_above_the_announced_maximum_ends_the_connection(node, wire10):
    wire = wire10(node)
    assert wire.begun.handle_max == 1023
    wire.attach_receiver(at_queue("jobs"), handle=1023)
    source = composite("source", address=at_queue("jobs"))
    wire.send("attach", link_name="beyond", handle=1024, role=RECEIVER, source=source)
    wire.expect_error("amqp:connection:framing-error", "close")


def nested(depth):
    """Annotations in which that many maps and lists, their own included, lie within each other."""
    value = 1
    for _ in range(depth - 1):
        value = [value]
    return section("message-annotations", {symbol("x-deep"): value})


def padded(size):
    """Application properties of just that many bytes."""
    overhead = len(section("application-properties", {"padding": bytes(1000)})) - 1000
    return section("application-properties", {"padding": bytes(size - overhead)})


def many(count):
    return section("message-annotations", {symbol(f"x-{number}"): 1 for number in range(count)})


@pytest.mark.parametrize("make, most", [(nested, 64), (padded, MIB), (many, 1024)])
def test_what_lies_beside_the_body_is_taken_up_to_its_limit_and_no_further(node, connect10, make, most):
    session = connect10(node)
    sender = session.sender(at_queue("jobs"))
    assert sender.send(make(most) + data("at the limit")).state == ACCEPTED
    with refused("amqp:decode-error"):
        sender.send(make(most + 1) + data("beyond it"))
    assert session.contents("jobs") == ["at the limit"]


def test_a_message_beyond_a_receivers_maximum_ends_its_link_and_stays_for_another(node, connect10, wire10):
    session = connect10(node)
    session.send("jobs", "small", "x" * 2000, "behind")
    wire = wire10(node)
    wire.grant(wire.attach_receiver(at_queue("jobs"), max_message_size=1000, snd_settle_mode=1), 10)
    assert wire.read_bodies(1) == ["small"]
    wire.expect_error("amqp:link:message-size-exceeded", "detach")
    large, behind = session.consume("jobs").take(2)
    assert (large.body, behind.body) == ("x" * 2000, "behind")
    assert large.message.delivery_count == 0
    wire.attach_sender(at_queue("jobs"))


def test_a_streams_message_beyond_a_receivers_maximum_ends_its_link(node, connect, connect10, wire10):
    connect(node).queue_declare("log", durable=True, arguments={"x-queue-type": "stream"})
    wire = wire10(node)
    wire.grant(wire.attach_receiver(at_queue("log"), max_message_size=1000), 10)
    connect10(node).send("log", "small", "x" * 2000, "behind")
    assert wire.read_bodies(1) == ["small"]
    wire.expect_error("amqp:link:message-size-exceeded", "detach")


def test_a_large_reply_passes_a_narrow_session_window(node, connect, wire10):
    wire = wire10(node)
    wire.flow(incoming_window=8)
    fields = [None, None, symbol("link-detach"), None, True, *[None] * 5, symbol("rabbitmq:volatile-queue")]
    source = Described(ulong(0x28), fields)
    wire.send("attach", link_name="replies", handle=0, role=RECEIVER, snd_settle_mode=1, source=source)
    address = wire.expect("attach").source.address
    wire.flow(incoming_window=8, handle=0, delivery_count=0, link_credit=1, echo=True)
    wire.expect_link_flow()
    connect(node).basic_publish("", unquote(address.removeprefix("/queues/")), bytes(12 * MIB))
    frames = [wire.expect("transfer")]
    while frames[-1].more:
        wire.flow(incoming_window=8)
        frames.append(wire.expect("transfer"))
    assert len(frames) > 12 * MIB // 131072


def attach_management(wire, handle):
    """The link for requests, whose responses come on `handle`."""
    for own, role in [(handle, RECEIVER), (handle + 1, not RECEIVER)]:
        termini = {end: composite(end, address="/management") for end in ["source", "target"]}
        pairing = {"snd_settle_mode": 1, "properties": {symbol("paired"): True}, "initial_delivery_count": 0}
        wire.send("attach", link_name=f"pair {handle}", handle=own, role=role, **termini, **pairing)
    return SimpleNamespace(own=handle + 1)


def request(path, message_id=b"id"):
    return section("properties", [message_id, None, path, "GET"]) + section("amqp-value", None)


def error_of_next_detach(wire):
    while (frame := wire.read_frame()).name != "detach":
        pass
    return frame.error.condition


def test_responses_that_wait_for_credit_are_bounded_for_the_connection(node, wire10):
    wire = wire10(node)
    for handle in range(0, 100, 2):
        wire.transfer(attach_management(wire, handle), request("/nowhere", bytes(120_000)), handle, settled=True)
    assert error_of_next_detach(wire) == "amqp:resource-limit-exceeded"


def test_a_request_has_a_largest_size(node, wire10):
    wire = wire10(node)
    link, large = attach_management(wire, 0), request("/nowhere", bytes(300_000))
    for start in range(0, len(large), 120_000):
        wire.transfer(link, large[start : start + 120_000], 0, settled=True, more=start + 120_000 < len(large))
    assert error_of_next_detach(wire) == "amqp:link:message-size-exceeded"


def test_a_client_that_leaves_its_responses_unread_and_goes_is_noticed(node, connect, wire10):
    connect(node).queue_declare("large", durable=True, arguments={"padding": "x" * 100_000})
    publish_all(node, "jobs", ["held"])
    wire = wire10(node)
    wire.grant(wire.attach_receiver(at_queue("jobs")), 1)
    wire.read_delivery()
    link = attach_management(wire, 1)
    wire.flow(incoming_window=0, handle=1, delivery_count=0, link_credit=1000)
    for number in range(400):
        wire.transfer(link, request("/queues/large"), number, settled=True)
    wire.flow(incoming_window=0, handle=0, echo=True)
    wait_until(lambda: counts(node) == (0, 1), "the delivery to be counted")
    wire.drop()
    wait_until(lambda: counts(node) == (1, 0), "the message to be requeued")


def bytes_written(node):
    return int(Path(f"/proc/{node.process.pid}/io").read_text().split("wchar:")[1].split()[0])


def test_one_disposition_cannot_multiply_its_annotations(node, connect10, wire10):
    publish_all(node, "jobs", [str(number) for number in range(3000)])
    wire = wire10(node)
    wire.grant(wire.attach_receiver(at_queue("jobs")), 3000)
    wire.read_bodies(3000)
    for number in range(0, 3000, 2):
        wire.send("disposition", role=RECEIVER, first=number, settled=True, state=composite("accepted"))
    modified = Described(ulong(0x27), [False, False, {symbol("x-note"): bytes(120_000)}])
    written = bytes_written(node)
    wire.send("disposition", role=RECEIVER, first=0, last=3000, settled=True, state=modified)
    wait_until(lambda: counts(node) == (1500, 0), "the messages to be requeued")
    # A copy for each would be 180 MB.
    assert bytes_written(node) - written < 90 * MIB
    assert len(connect10(node).consume("jobs").take(1)[0].annotations["x-note"]) == 120_000
