"""Messages of AMQP 1.0 in queue features and the operator's tools, and odd ones between the two protocols."""

import decimal
import time
import uuid

import pika
import pytest
from amqp10kit import ACCEPTED, at_exchange, at_queue, bodies, data, section, sections, typed
from proton import Described, Message, decimal32, decimal64, decimal128, symbol, ubyte, ulong

from faultkit.clients import parameters
from faultkit.waiting import PATIENCE, wait_until
from operating import api_of, declare_queues, leader_of, output
from test_backup import back_up, restore

HOUR = 3_600_000
TO_FAILED = {"x-dead-letter-exchange": "", "x-dead-letter-routing-key": "failed"}
ID = uuid.UUID(int=0x1234)
MARKS = {"x-opt-reason": "timeout", "x-opt-tries": ubyte(2)}


@pytest.fixture
def node(cluster):
    return cluster(1).nodes[0]


def annotated(body, annotations, **fields):
    return Message(body.encode(), inferred=True, annotations={symbol(k): v for k, v in annotations.items()}, **fields)


def browse(node, queue, **query):
    return api_of(node).get(f"queues/%2F/{queue}/messages", **query)["items"]


def await_ready(node, queue, count):
    wait_until(lambda: api_of(node).get(f"queues/%2F/{queue}")["messages_ready"] == count, f"{count} in {queue}")


def assert_marked(received, marks=MARKS):
    assert typed({key: received.annotations.get(key) for key in marks}) == typed(marks)


def test_an_annotation_delays_a_message(node, connect10):
    api, session = api_of(node), connect10(node)
    declare_queues(node, "jobs")
    api.put("exchanges/%2F/later", {"type": "x-delayed-message", "arguments": {"x-delayed-type": "fanout"}})
    api.post("bindings/%2F/e/later/q/jobs", {})
    sender, receiver = session.sender(at_exchange("later")), session.consume("jobs")
    assert sender.send(annotated("not yet", {"x-delay": HOUR})).state == ACCEPTED
    since = time.monotonic()
    assert sender.send(annotated("soon", {"x-delay": 300})).state == ACCEPTED
    assert receiver.next().body == "soon"
    assert time.monotonic() - since > 0.25
    assert receiver.drain() == []
    assert [item["payload"] for item in api.get("exchanges/%2F/later/messages")["items"]] == ["not yet"]


def test_an_annotation_deduplicates_across_both_protocols(node, connect, connect10):
    declare_queues(node, "jobs", arguments={"x-message-deduplication": True})
    session, channel = connect10(node), connect(node)
    channel.basic_publish("", "jobs", b"a", pika.BasicProperties(headers={"x-deduplication-header": "a"}))
    for body in "a again", "b", "b again":
        session.send("jobs", annotated(body, {"x-deduplication-header": body[0]}))
    channel.basic_publish("", "jobs", b"b once more", pika.BasicProperties(headers={"x-deduplication-header": "b"}))
    assert session.contents("jobs") == ["a", "b"]


def test_a_failed_delivery_waits_for_its_retry_and_a_released_one_does_not(node, connect10):
    for queue, wait in ("slow", HOUR), ("quick", 200):
        declare_queues(node, queue, arguments={"x-delayed-retry-type": "failed", "x-delayed-retry-min": wait})
    session = connect10(node)
    session.send("slow", "job")
    receiver = session.consume("slow")
    receiver.next().release()
    receiver.next().modify(failed=True, annotations=MARKS)
    assert receiver.drain() == []
    (waiting,) = browse(node, "slow", state="delayed")
    assert waiting["payload"] == "job" and MARKS.items() <= waiting["properties"]["headers"].items()

    session.send("quick", "job")
    receiver = session.consume("quick")
    receiver.next().modify(failed=True, annotations=MARKS)
    retried = receiver.next()
    assert_marked(retried)
    assert retried.message.delivery_count == 1


@pytest.mark.parametrize("arguments", [{}, {"hash-header": "tenant"}, {"hash-property": "message_id"}], ids=str)
def test_a_consistent_hash_picks_the_same_queue_for_both_protocols(node, connect, connect10, arguments):
    session, channel, queues = connect10(node), connect(node), ["left", "middle", "right"]
    declare_queues(node, *queues)
    channel.exchange_declare("hash", "x-consistent-hash", arguments=arguments)
    for queue in queues:
        channel.queue_bind(queue, "hash", "1")
    sender = session.sender(None)
    for name in map(str, range(40)):
        key = "same" if arguments else name
        channel.basic_publish("hash", key, name, pika.BasicProperties(message_id=name, headers={"tenant": name}))
        twin = annotated(name, {}, address=at_exchange("hash", key), id=name, properties={"tenant": name})
        assert sender.send(twin).state == ACCEPTED
    shares = [session.contents(queue) for queue in queues]
    assert sum(map(len, shares)) == 80
    for share in shares:
        assert share and share[::2] == share[1::2]


def test_a_queue_moves_with_its_receivers_credit_and_its_annotations(cluster, connect10):
    bed = cluster()
    node = bed.nodes[0]
    declare_queues(node, "jobs", "marked")
    session = connect10(node)
    sender, receiver = session.sender(at_queue("jobs")), session.consume("jobs", credit=3)
    session.send("marked", "waits")
    first = session.get("marked")
    first.modify(failed=True, annotations=MARKS)
    await_ready(node, "marked", 1)
    assert sender.send("before").state == ACCEPTED
    held = receiver.next()

    for queue in "jobs", "marked":
        target = bed.others(leader_of(bed, queue))[0]
        assert output("cluster", "move", queue, target.name, "--http", node.http_url) == "The queue has moved.\n"

    held.modify(failed=False, annotations=MARKS)
    assert_marked(receiver.next())
    assert [sender.send(body).state for body in ("last credit", "beyond")] == [ACCEPTED] * 2
    assert bodies(receiver.drain(0)) == ["last credit"]
    assert session.contents("jobs") == ["beyond"]
    first.receiver.grant(1)
    again = first.receiver.next()
    assert_marked(again)
    assert (again.body, again.message.delivery_count, again.message.first_acquirer) == ("waits", 1, False)


@pytest.mark.parametrize("is_clean", [False, True], ids=["killed", "stopped"])
def test_annotations_outlive_every_node_show_in_browsing_and_reach_the_dead_letter(cluster, connect10, is_clean):
    bed = cluster()
    first, second, third = bed.nodes
    declare_queues(first, "failed")
    declare_queues(first, "jobs", arguments=TO_FAILED)
    session = connect10(first)
    session.send("jobs", annotated("job", {"x-opt-reason": "none yet", "x-opt-own": "kept"}))
    session.get("jobs").modify(failed=True, annotations=MARKS)
    session.send("jobs", "plain")
    await_ready(first, "jobs", 2)
    if is_clean:
        assert [bed.terminate(node) for node in bed.nodes] == [0, 0, 0]
    bed.kill(*bed.nodes)
    bed.start(*bed.nodes)

    marks = MARKS | {"x-opt-own": "kept"}
    job, plain = browse(second, "jobs")
    assert marks.items() <= job["properties"]["headers"].items()
    assert not plain["properties"].get("headers")
    session = connect10(third)
    again = session.get("jobs")
    assert_marked(again, marks)
    assert again.message.delivery_count == 1

    again.modify(failed=True, undeliverable=True, annotations={"x-opt-reason": "gave up"})
    letter = session.get("failed")
    assert_marked(letter, marks | {"x-opt-reason": "gave up", "x-first-death-reason": "rejected"})
    assert letter.bare == again.bare


# A conversion to 0-9-1 would lose these types, and encoding them anew would shorten the properties.
OWN = {"x-opt-id": ID}
START = section("message-annotations", {symbol(key): value for key, value in OWN.items()})
BARE = (
    b"\x00\x53\x73\xd0\x00\x00\x00\x16\x00\x00\x00\x04\x80" + (7).to_bytes(8, "big") + b"\x40\x40\xa1\x05topic"
) + section("application-properties", {"id": ID, "kind": symbol("order"), "count": ulong(3)})
ADDED = ["header", "message-annotations"]
FOOTER = section("footer", {symbol("x-opt-digest"): b"\xff\x00"})
ORIGINALS = [
    BARE + data(b"\xff" * 300) + data("second part") + FOOTER,
    BARE + section("amqp-value", {"total": decimal64(5)}),
    BARE + data(bytes(range(256)) * 5000) + FOOTER,
]


def test_the_operators_tools_keep_a_message_byte_for_byte(cluster, connect10, tmp_path):
    bed = cluster(1)
    (node,) = bed.nodes
    url = "--url", node.http_url
    declare_queues(node, "copied", "loaded", "moved", "failed")
    declare_queues(node, "jobs", arguments=TO_FAILED)
    session = connect10(node)
    session.send("jobs", *(START + original for original in ORIGINALS))
    for received in session.consume("jobs", credit=3).take(3):
        received.modify(failed=False, annotations=MARKS)
    await_ready(node, "jobs", 3)

    def check(queue):
        """Leaves the messages where they are."""
        await_ready(node, queue, 3)
        session = connect10(node)
        found = session.consume(queue, credit=0).drain()
        for received, original in zip(found, ORIGINALS, strict=True):
            assert received.payload.endswith(original), queue
            assert [name for name, _ in sections(received.payload[: -len(original)])] == ADDED
            assert_marked(received, OWN | MARKS)
        session.connection.close()

    output("messages", "copy", *url, "jobs", "copied")
    check("copied")
    output("messages", "save", *url, "jobs", tmp_path / "saved")
    output("messages", "load", *url, "loaded", tmp_path / "saved")
    check("loaded")
    output("messages", "move", *url, "loaded", "moved")
    check("moved")

    for received in session.consume("jobs", credit=3).take(3):
        received.reject()
    check("failed")
    assert api_of(node).post("queues/%2F/failed/replay", {}).json()["replayed"] == 3
    check("jobs")

    back_up(node, tmp_path / "backup")
    api_of(node).delete("queues/%2F/jobs")
    assert output("restore", tmp_path / "backup", *url, "--queue", "jobs") == "Restored 3 messages\n"
    check("jobs")
    restore(bed, node, tmp_path / "backup")
    check("jobs")


def consume(channel, queue, count):
    deliveries = channel.consume(queue, auto_ack=True, inactivity_timeout=PATIENCE)
    return [next(deliveries)[1:] for _ in range(count)]


def test_odd_application_properties_reach_a_consumer_of_091(node, connect, connect10):
    odd = {
        "uuid": ID,
        "decimal32": decimal32(1),
        "decimal64": decimal64(2),
        "decimal128": decimal128(bytes(range(16))),
        "described": Described(symbol("com.example:money"), "12 zł"),
        "żółw": "not ASCII",
        "n" * 256: "too long a name",
        "ulong": ulong(2**64 - 1),
    }
    declare_queues(node, "jobs")
    messages = [section("application-properties", {name: odd[name], "plain": 1}) + data(name) for name in odd]
    connect10(node).send("jobs", *messages)
    received = consume(connect(node), "jobs", len(odd))
    assert [(body.decode(), properties.headers["plain"]) for properties, body in received] == [(it, 1) for it in odd]
    headers = {name: value for properties, _ in received for name, value in properties.headers.items()}
    assert (headers["uuid"], headers["żółw"], headers["ulong"]) == (ID.urn, "not ASCII", str(2**64 - 1))


def test_odd_properties_of_091_reach_a_receiver(node, connect, connect10):
    declare_queues(node, "jobs")
    channel, garbage = connect(node), [b"", b"\xff garbage", data("cut short")[:-2], section("header", [True])]
    for body in garbage:
        channel.basic_publish("", "jobs", body, pika.BasicProperties(type="amqp-1.0"))
    headers = {"price": decimal.Decimal("12.5"), "żółw": 1, "x-żółw": 2, b"\xff": 3, "x-table": {"żółw": 4}}
    channel.basic_publish("", "jobs", b"odd", pika.BasicProperties(headers=headers, content_type="żółw"))

    *unparsed, odd = connect10(node).consume("jobs").take(len(garbage) + 1)
    assert [received.bare for received in unparsed] == [data(body) for body in garbage]
    assert {received.annotations["x-basic-type"] for received in unparsed} == {"amqp-1.0"}
    assert (odd.body, odd.message.properties) == ("odd", {"price": "12.5", "żółw": 1})
    # A symbol holds only ASCII.
    assert odd.annotations == {"x-exchange": "", "x-routing-key": "jobs", "x-table": {"żółw": 4}}


def test_properties_that_do_not_fit_one_consumers_frames_stay_for_another(node, connect, connect10):
    declare_queues(node, "jobs")
    properties = {"large": "x" * 10_000}
    connect10(node).send("jobs", annotated("large", {}, properties=properties))
    settings = parameters(node)
    settings.frame_max = 4096
    narrow = pika.BlockingConnection(settings)
    with pytest.raises(pika.exceptions.ChannelClosedByBroker, match="a message stays"):
        narrow.channel().basic_get("jobs", auto_ack=True)
    ((received, _),) = consume(connect(node), "jobs", 1)
    assert received.headers["large"] == properties["large"]


@pytest.mark.parametrize("frame_max", [131072, 4096])
def test_properties_beyond_any_frame_stop_no_consumer_of_091(node, connect10, frame_max):
    declare_queues(node, "jobs")
    connect10(node).send("jobs", annotated("huge", {}, properties={"small": 1, "large": "x" * 500_000}), "behind")
    settings = parameters(node)
    settings.frame_max = frame_max
    (properties, huge), (_, behind) = consume(pika.BlockingConnection(settings).channel(), "jobs", 2)
    assert (huge, behind) == (b"huge", b"behind")
    assert properties.headers["small"] == properties.headers["x-omitted-headers"] == 1
    assert "large" not in properties.headers
