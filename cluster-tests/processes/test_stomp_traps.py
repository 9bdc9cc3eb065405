"""Where STOMP does as its standard says or as its users expect, and RabbitMQ does not."""

import pytest
from gatewaykit import BINARY, TEXT, Closed, eventually, pick
from stompkit import Stomp, frame, texts

FULL_AT_ONE = {"x-max-length": 1, "x-overflow": "reject-publish"}


@pytest.fixture
def vhost(cluster, vhost_on):
    return vhost_on(cluster(1, protocols=["web-stomp"]))


@pytest.fixture
def stomp(vhost):
    return Stomp(vhost)


@pytest.fixture
def amqp(vhost):
    return vhost.amqp()


def last_words(client):
    """The ERROR that must come next, and after which the connection must end."""
    error = client.expect("ERROR")
    with pytest.raises(Closed):
        client.read()
    return error.headers


def test_an_ack_in_client_mode_covers_only_its_own_subscription(stomp, amqp):
    client = stomp.connect()
    client.subscribe("/queue/a", ack="client").subscribe("/queue/b", ack="client")
    messages = {}
    for text in "a1", "b1", "a2", "b2", "a3":
        client.send(f"/queue/{text[0]}", text)
        messages[text] = client.next()
    client.settle("ACK", messages["a2"])
    client.disconnect()
    assert (amqp.contents("a"), amqp.contents("b")) == (["a3"], ["b1", "b2"])


def test_a_prefetch_count_is_not_carried_over_to_the_next_subscription(stomp):
    client = stomp.connect().subscribe("/queue/slow", ack="client", prefetch_count=1)
    client.send("/queue/fast", *"123")
    assert texts(client.subscribe("/queue/fast", ack="client").take(3)) == list("123")


def test_unsubscribe_requeues_what_is_unacknowledged(stomp, amqp):
    client = stomp.connect()
    client.send("/queue/jobs", *"123")
    first = client.subscribe("/queue/jobs", id="worker", ack="client-individual").take(3)
    client.settle("ACK", first[1])
    client.call("UNSUBSCRIBE", id="worker")
    assert amqp.inspect("jobs").message_count == 2
    again = client.subscribe("/queue/jobs", id="worker", ack="client").take(2)
    assert [(each.text, each.headers["redelivered"]) for each in again] == [("1", "true"), ("3", "true")]
    # A late ACK settles nothing, and so cannot have a receipt.
    client.write("ACK", id=first[2].headers["ack"])
    client.call("BEGIN", transaction="still connected")
    assert "went back to its queue" in client.refused("ACK", id=first[2].headers["ack"]).headers["message"]
    assert amqp.contents("jobs") == ["1", "3"]


def test_an_ack_from_an_earlier_connection_settles_nothing(stomp, amqp):
    stomp.connect().send("/queue/jobs", "job")
    first = stomp.connect().subscribe("/queue/jobs", id="worker", ack="client")
    stale = first.next().headers["ack"]
    first.disconnect()
    second = stomp.connect().subscribe("/queue/jobs", id="worker", ack="client")
    second.next()
    second.write("ACK", id=stale)
    second.disconnect()
    assert amqp.contents("jobs") == ["job"]


def test_every_error_names_its_receipt_and_cause_and_ends_the_connection(stomp, amqp):
    causes = {
        b"SHOUT\nreceipt:r\n\n\0": "unknown command 'SHOUT'",
        b"SEND\nno colon\nreceipt:r\n\n\0": "'no colon' is not a header",
        b"SEND\nreceipt:r\ndestination:jobs\ncontent-length:1\n\nlonger\0": "longer than its content-length",
        frame("SEND", receipt="r"): "SEND needs the header destination",
        frame("SEND", receipt="r", destination="/exchange/absent"): "no exchange 'absent'",
        frame("SEND", receipt="r", destination="jobs", priority=256): "priority: it must be from 0 to 255",
        frame("SUBSCRIBE", receipt="r", destination="jobs", id=1, ack="never"): "invalid header ack",
        frame("UNSUBSCRIBE", receipt="r", id=1): "there is no subscription '1'",
        frame("COMMIT", receipt="r", transaction="t"): "'t' is not open",
        frame("CONNECT", receipt="r"): "connected already",
    }
    clients = [stomp.connect() for _ in causes]
    for client, bad in zip(clients, causes):
        before = frame("SEND", "before", destination="jobs", receipt="earned")
        client.link.write(before + bad + frame("SEND", "after", destination="jobs"))
    for client, cause in zip(clients, causes.values()):
        assert client.expect("RECEIPT").headers["receipt-id"] == "earned"
        error = last_words(client)
        assert error["receipt-id"] == "r" and cause in error["message"]
    assert amqp.contents("jobs") == ["before"] * len(causes)


@pytest.mark.parametrize("receipt, blamed", [("second", "second"), (None, "goodbye")])
def test_a_send_that_a_queue_refuses_gets_an_error_and_no_later_frame_a_receipt(stomp, amqp, receipt, blamed):
    amqp.new_queue(name="short", arguments=FULL_AT_ONE)
    client = stomp.connect()
    client.link.write(
        frame("SEND", "fits", destination="/amq/queue/short", receipt="first")
        + frame("SEND", "overflows", destination="/amq/queue/short", receipt=receipt)
        + frame("BEGIN", transaction="t", receipt="later")
        + frame("DISCONNECT", receipt="goodbye")
    )
    assert client.expect("RECEIPT").headers["receipt-id"] == "first"
    error = last_words(client)
    assert error["receipt-id"] == blamed and "length limit" in error["message"]


def test_a_topic_may_have_slashes_and_arrives_as_it_was_subscribed_to(stomp):
    plain, encoded = (stomp.connect().subscribe(topic) for topic in ("/topic/a/b", "/topic/a%2Fb"))
    plain.send("/topic/a/b", "news")
    assert [each.next().headers["destination"] for each in (plain, encoded)] == ["/topic/a/b", "/topic/a%2Fb"]


def test_a_queue_is_declared_again_after_its_deletion(stomp, amqp):
    client = stomp.connect()
    client.send("/queue/jobs", "deleted")
    amqp.queue_delete("jobs")
    client.send("/queue/jobs", "kept")
    assert amqp.contents("jobs") == ["kept"]
    amqp.queue_delete("jobs")
    client.subscribe("/queue/jobs").send("/queue/jobs", "delivered")
    assert client.next().text == "delivered"


def test_persistent_false_is_about_the_message_and_arrives_as_such(vhost, stomp, amqp):
    client = stomp.connect()
    client.send("/queue/jobs", "of STOMP", persistent="false")
    assert pick(vhost.queue("jobs"), "durable", "exclusive", "auto_delete") == (True, False, False)
    amqp.send("jobs", "of AMQP", delivery_mode=1)
    assert [each.headers["persistent"] for each in client.subscribe("/queue/jobs").take(2)] == ["false"] * 2


def test_version_1_0_has_no_escapes_and_no_header_can_break_its_frames(stomp, amqp):
    old = stomp.connect(accept_version=None)
    old.link.write(b"SEND\ndestination:jobs\npath:C:\\new\\table\nreceipt:1\n\n\0")
    old.expect("RECEIPT")
    assert amqp.get("jobs", auto_ack=True).headers["path"] == "C:\\new\\table"
    old.subscribe("jobs")
    amqp.send("jobs", "job", headers={"path": "C:\\new", "lines": "1\nforged:2", "nul": "\0"})
    lines = b"".join(iter(lambda: old.link.read(1), b"\0")).split(b"\n")
    assert lines[lines.index(b"redelivered:false") + 1 :] == [b"path:C:\\new", b"content-length:3", b"", b"job"]


def test_a_websocket_gets_a_binary_message_for_a_body_that_is_not_text(stomp, amqp):
    client = stomp.connect(web=True).subscribe("jobs")
    amqp.send("jobs", b"\xff\0", b"text")
    for expected, body in (BINARY, b"\xff\0"), (TEXT, b"text"):
        opcode, payload = client.link.read_message()
        assert (opcode, payload.partition(b"\n\n")[2]) == (expected, body + b"\0\n")


def test_a_commit_that_a_queue_refuses_gives_it_nothing_and_acknowledges_nothing(stomp, amqp):
    amqp.new_queue(name="short", arguments=FULL_AT_ONE)
    client = stomp.connect()
    client.send("/queue/jobs", "job")
    client.call("BEGIN", transaction="t")
    client.settle("ACK", client.subscribe("/queue/jobs", ack="client").next(), transaction="t")
    for text in "123":
        client.write("SEND", text, destination="/amq/queue/short", transaction="t", receipt=text)
    client.write("COMMIT", transaction="t", receipt="commit")
    assert last_words(client)["receipt-id"] == "commit"
    assert (amqp.contents("short"), amqp.contents("jobs")) == ([], ["job"])


def test_a_commit_is_refused_whole_if_one_of_its_queues_has_been_deleted(stomp, amqp):
    client = stomp.connect()
    client.call("BEGIN", transaction="t")
    for name in "kept", "deleted":
        client.write("SEND", "never", destination=name, transaction="t")
    client.call("BEGIN", transaction="both have been handled")
    amqp.queue_delete("deleted")
    assert "nothing was committed" in client.refused("COMMIT", transaction="t").headers["message"]
    assert amqp.contents("kept") == []


def test_receipts_of_a_transactions_messages_come_with_its_commit(stomp, amqp):
    client = stomp.connect()
    client.call("BEGIN", transaction="t")
    for destination in "jobs", "/topic/unheard":
        client.write("SEND", "job", destination=destination, transaction="t", receipt=destination)
    client.send("jobs", "outside")
    client.write("COMMIT", transaction="t", receipt="commit")
    assert [client.expect("RECEIPT").headers["receipt-id"] for _ in range(3)] == ["jobs", "/topic/unheard", "commit"]
    client.send("jobs", "after")
    assert amqp.contents("jobs") == ["outside", "job", "after"]


def test_an_aborted_ack_can_be_repeated_and_one_in_a_transaction_outlasts_its_subscription(stomp, amqp):
    client = stomp.connect()
    client.send("jobs", "repeated", "committed", "aborted")
    repeated, *others = client.subscribe("jobs", id="worker", ack="client-individual").take(3)
    for message in repeated, *others:
        client.call("BEGIN", transaction=message.text)
        client.settle("ACK", message, transaction=message.text)
    client.call("ABORT", transaction="repeated")
    client.settle("ACK", repeated)
    client.call("UNSUBSCRIBE", id="worker")
    client.call("COMMIT", transaction="committed")
    client.call("ABORT", transaction="aborted")
    assert amqp.contents("jobs") == ["aborted"]
    client.disconnect()
    assert amqp.contents("jobs") == []


def test_a_subscription_that_is_refused_leaves_no_queue(vhost, stomp):
    durable = {"id": 1, "durable": "true", "auto_delete": "false", "exclusive": "false"}
    stomp.connect().refused("SUBSCRIBE", destination="/exchange/absent", **durable)
    stomp.connect().refused("SUBSCRIBE", destination="/topic/news", x_stream_offset="first", **durable)
    eventually(vhost.queues, [])
