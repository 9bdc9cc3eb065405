"""Connections of AMQP 1.0 under a node's settings, rights and alarms, and as an operator sees them.

Their certificates and tokens are in test_client_tls.py and test_tokens.py, and the fault tests' workload speaks 1.0.
"""

import contextlib
import time

import pytest
from amqp10kit import ACCEPTED, Management, at_exchange, at_queue, bodies, escape, refused
from amqp10kit.wire import frame
from proton import Link, Message

from faultkit.waiting import wait_for_none, wait_until
from operating import api_of, declare_queues
from test_metrics import address, figures

MIB = 1 << 20
EVERYTHING = {"configure": ".*", "write": ".*", "read": ".*"}


@pytest.mark.parametrize("flags, product", [((), "Quorate"), (("--product-name", "RabbitMQ"), "RabbitMQ")])
def test_open_names_the_product(cluster, connect10, flags, product):
    (node,) = cluster(1, *flags).nodes
    properties = connect10(node).connection.proton.remote_properties
    assert (properties["product"], properties["node"]) == (product, node.name)


def test_a_silent_client_is_closed_and_one_that_sends_empty_frames_is_not(cluster, connect10, wire10):
    (node,) = cluster(1, "--heartbeat", "1").nodes
    declare_queues(node, "jobs")
    connect10(node).send("jobs", "job")
    lively, silent = wire10(node), wire10(node)
    assert silent.opened.idle_time_out == 500
    link = silent.attach_receiver(at_queue("jobs"))
    since = time.monotonic()
    silent.grant(link, 1)
    assert silent.read_bodies(1) == ["job"]

    wait_until(lambda: lively.write(frame(b"")) or api_of(node).get("queues/%2F/jobs")["messages_ready"], "a requeue")
    assert time.monotonic() - since > 1
    silent.expect_error("amqp:resource-limit-exceeded", "close")
    lively.grant(lively.attach_receiver(at_queue("jobs")), 1)
    assert lively.read_bodies(1) == ["job"]


def test_a_consumer_timeout_ends_only_the_link_that_holds_a_message(cluster, connect10):
    (node,) = cluster(1, "--consumer-timeout", "1s").nodes
    declare_queues(node, "jobs", "idle", arguments={"x-queue-type": "quorum"})
    session = connect10(node)
    idle = session.consume("idle")
    session.send("jobs", "slow")
    with refused("amqp:resource-limit-exceeded"):
        session.get("jobs").receiver.wait_for_error()
    again = session.get("jobs")
    assert (again.body, again.message.first_acquirer) == ("slow", False)
    session.send("idle", "unharmed")
    assert idle.next().body == "unharmed"


def test_rights_that_are_revoked_end_what_is_under_way(cluster, connect10):
    first, second, _ = cluster().nodes
    api = api_of(first)
    api.put("users/ada", {"password": "secret", "tags": ""})
    api.put("permissions/%2F/ada", EVERYTHING)
    declare_queues(first, "jobs")
    reading, writing, idle = (connect10(second, "ada", "secret") for _ in range(3))
    sender = writing.sender(at_queue("jobs"))
    assert sender.send("permitted").state == ACCEPTED
    held = reading.get("jobs")

    api.put("permissions/%2F/ada", EVERYTHING | {"read": ""})
    with refused("amqp:unauthorized-access", "link", "session"):
        held.receiver.wait_for_error()
    assert sender.send("still permitted").state == ACCEPTED

    api.put("permissions/%2F/ada", EVERYTHING | {"write": ""})
    with refused("amqp:unauthorized-access", "link", "session"):
        sender.send("forbidden")
    assert connect10(first).contents("jobs") == ["permitted", "still permitted"]

    api.delete("users/ada")
    # As when an operator closes it, here and in RabbitMQ.
    with refused("amqp:internal-error", "connection"):
        idle.wait_until(lambda: False, "the close")


@contextlib.contextmanager
def low_disk(bed):
    bed.disks["n1"].fill(leaving=30 * MIB)
    yield
    bed.disks["n1"].make_room()


@contextlib.contextmanager
def low_memory(bed):
    victim = bed.nodes[2]
    assert bed.terminate(victim) == 0
    victim.argv += ["--memory-limit", "1MiB"]
    bed.start(victim)
    yield
    assert bed.terminate(victim) == 0


@contextlib.contextmanager
def limit(bed, path, value):
    api_of(bed.nodes[0]).put(path, {"value": value})
    yield
    api_of(bed.nodes[0]).delete(path)


def no_rate(bed):
    return limit(bed, "user-limits/guest/max-publish-rate", 0)


def no_room(bed):
    return limit(bed, "vhost-limits/%2F/max-stored-bytes", 1)


def send_until_blocked(node, sender):
    """Returns the deliveries, of which any number may have got through before the node knew."""
    sent = []

    def is_blocked():
        sent.append(sender.start(f"early {len(sent)}"))
        return [each["state"] for each in api_of(node).get("connections")] == ["blocked"]

    wait_until(is_blocked, "the connection to be blocked")
    return sent


@pytest.mark.parametrize("hold, size", [(low_disk, 1), (low_memory, 3), (no_rate, 1), (no_room, 1)])
def test_a_blocked_senders_transfers_wait_while_the_rest_of_its_session_goes_on(cluster, connect10, hold, size):
    bed = cluster(size, with_disks=hold is low_disk)
    node = bed.nodes[0]
    declare_queues(node, "in", "out")
    session = connect10(node)
    session.send("out", "a", "b", "stays")
    sender, management = session.sender(at_queue("in")), Management(session)

    def ready(queue):
        return management.call("GET", at_queue(queue)).body["message_count"]

    with hold(bed):
        early = send_until_blocked(node, sender)
        waiting = [sender.start(body) for body in "xyz"]
        receiver = session.consume("out", credit=2)
        for body in "ab":
            received = receiver.next()
            assert received.body == body
            received.accept()
        receiver.detach()
        assert management.status("PUT", at_queue("made-meanwhile"), {}) == 201
        assert ready("out") == 1 and ready("in") < len(early)
        assert [delivery.settled for delivery in waiting] == [False] * 3
    assert {sender.outcome(delivery).state for delivery in early + waiting} == {ACCEPTED}
    assert session.contents("in") == [f"early {number}" for number in range(len(early))] + list("xyz")


# The larger takes two frames, so that one is always on its way. Small messages beforehand widen the window.
@pytest.mark.parametrize("size, beforehand", [(130_000, 0), (200_000, 0), (130_000, 1000)])
def test_a_blocked_sender_with_much_to_send_meets_a_shut_window_and_loses_nothing(cluster, connect10, size, beforehand):
    bed = cluster(1)
    (node,) = bed.nodes
    declare_queues(node, "in", "out", "spare")
    session = connect10(node)
    session.send("out", "a")
    sender, management = session.sender(at_queue("in")), Management(session.sibling())
    session.send("spare", *["small"] * beforehand)
    texts = [str(number).ljust(size) for number in range(120)]
    management.receiver.grant(len(texts))
    with no_rate(bed):
        early = send_until_blocked(node, sender)
        waiting = []
        for text in texts:
            waiting.append(sender.start(text))
            # The round trip lets the client hear of the window.
            assert management.call("GET", at_queue("in")).body["message_count"] < len(early)
        assert session.proton.outgoing_bytes > 8 * MIB
        assert session.contents("out") == ["a"]
    assert {sender.outcome(delivery).state for delivery in early + waiting} == {ACCEPTED}
    assert session.contents("in")[len(early) :] == texts


def test_a_publish_rate_slows_a_sender_and_drops_nothing(cluster, connect10):
    (node,) = cluster(1).nodes
    declare_queues(node, "jobs")
    api_of(node).put("vhost-limits/%2F/max-publish-rate", {"value": 200})
    session, texts = connect10(node), [str(number) for number in range(500)]
    sender, since = session.sender(at_queue("jobs")), time.monotonic()
    sent = [sender.start(text) for text in texts]
    assert {sender.outcome(delivery).state for delivery in sent} == {ACCEPTED}
    assert time.monotonic() - since > 1
    assert session.contents("jobs") == texts


def test_any_node_lists_a_connections_sessions_and_links(cluster, connect10):
    first, second = cluster(2).nodes
    declare_queues(first, "jobs")
    session, api = connect10(second), api_of(first)
    sender = session.sender(at_queue("jobs"), name="in")
    assert [sender.send(body).state for body in "abc"] == [ACCEPTED] * 3
    assert bodies(session.consume("jobs", credit=5, name="out").take(3)) == list("abc")
    other = session.sibling()
    other.sender(None, settle_mode=Link.SND_SETTLED)
    (listed,) = api.get("connections")
    path = f"connections/{escape(listed['name'])}/sessions"

    busy, quiet = api.get(path)
    (incoming,), (outgoing,), (anonymous,) = busy["incoming_links"], busy["outgoing_links"], quiet["incoming_links"]
    for shown, expected in [
        (busy, {"channel_number": 0, "handle_max": 1023, "next_incoming_id": 3, "outgoing_unsettled_deliveries": 3}),
        (incoming, {"link_name": "in", "target_address": "/queues/jobs", "snd_settle_mode": "unsettled"}),
        (incoming, {"delivery_count": 3, "unconfirmed_messages": 0}),
        (outgoing, {"link_name": "out", "source_address": "/queues/jobs", "queue_name": "jobs", "send_settled": False}),
        (outgoing, {"delivery_count": 3, "credit": 2, "unsettled_messages": 3}),
        (quiet, {"channel_number": 1, "outgoing_links": []}),
        (anonymous, {"target_address": None, "snd_settle_mode": "settled"}),
    ]:
        assert {key: shown[key] for key in expected} == expected

    session.end()
    wait_until(lambda: [each["channel_number"] for each in api.get(path)] == [1], "the session to go")
    assert api.status("GET", "connections/absent/sessions") == 404


def test_metrics_count_each_protocol_apart(cluster, connect, connect10):
    bed = cluster(1, started=False)
    (node,) = bed.nodes
    node.argv += ["--metrics-listen", address(node)]
    bed.start(node)
    declare_queues(node, "jobs")
    connect(node).basic_publish("", "jobs", b"of 0-9-1")
    assert [series for series in figures(node) if 'protocol="amqp10"' in series] == []

    def await_figures(sessions, links, **totals):
        expected = {"quorate_amqp10_sessions": sessions, "quorate_amqp10_links": links}
        expected |= {f'rabbitmq_global_{name}{{protocol="amqp10"}}': value for name, value in totals.items()}
        expected['rabbitmq_global_messages_received_total{protocol="amqp091"}'] = 1
        wait_for_none(lambda: [f"{name} to be {value}" for name, value in expected.items() - figures(node).items()])

    session = connect10(node)
    session.sibling()
    sender = session.sender(at_queue("jobs"))
    assert [sender.send(body).state for body in "ab"] == [ACCEPTED] * 2
    for received in session.consume("jobs").take(3):
        received.accept()
    counts = {"messages_received_total": 2, "messages_confirmed_total": 2}
    await_figures(sessions=2, links=2, publishers=1, consumers=1, **counts)
    delivered = [value for name, value in figures(node).items() if "_delivered_total" in name and "amqp10" in name]
    assert sum(delivered) == 3
    session.connection.close()
    await_figures(sessions=0, links=0, publishers=0, consumers=0, **counts)


def test_the_firehose_copies_what_is_sent_and_delivered(cluster, connect10):
    (node,) = cluster(1).nodes
    api = api_of(node)
    api.put("vhosts/%2F", {"tracing": True})
    declare_queues(node, "jobs", "traces")
    api.post("bindings/%2F/e/amq.direct/q/jobs", {"routing_key": "new"})
    api.post("bindings/%2F/e/amq.rabbitmq.trace/q/traces", {"routing_key": "#"})
    session = connect10(node)
    message = Message(b"traced", inferred=True, id="7", properties={"region": "north"})
    assert session.sender(at_exchange("amq.direct", "new")).send(message).state == ACCEPTED
    assert session.get("jobs").body == "traced"

    wait_until(lambda: api.get("queues/%2F/traces")["messages"] == 2, "both traces")
    traces = api.get("queues/%2F/traces/messages")["items"]
    assert [trace["routing_key"] for trace in traces] == ["publish.amq.direct", "deliver.jobs"]
    for trace in traces:
        headers = trace["properties"]["headers"]
        assert (trace["payload"], headers["routing_keys"], headers["user"]) == ("traced", ["new"], "guest")
        assert (headers["properties"]["message_id"], headers["properties"]["headers"]) == ("7", {"region": "north"})
