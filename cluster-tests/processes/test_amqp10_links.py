"""Links of AMQP 1.0 at their limits, and where Quorate keeps to the specification and RabbitMQ does not."""

import pytest
from amqp10kit import ACCEPTED, at_queue, bodies, data, refused, section
from amqp10kit.wire import COMPOSITES, RECEIVER, body_of, composite
from proton import symbol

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


@pytest.mark.parametrize("make, most", [(nested, 64), (padded, MIB)])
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
