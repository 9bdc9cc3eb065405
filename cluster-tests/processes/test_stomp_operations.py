"""STOMP under a node's limits, rights and alarms, and when nodes stop."""

import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from gatewaykit import Closed, eventually
from stompkit import DURABLE, Stomp, frame, texts

from faultkit.waiting import wait_until
from operating import api_of
from test_tokens import KEY, SERVER, pem_of, token

MIB = 1 << 20


@pytest.fixture
def start(cluster, vhost_on):
    def make(size=1, *flags, **equipment):
        bed = cluster(size, *flags, protocols=["stomp"], **equipment)
        vhost = vhost_on(bed)
        return bed, vhost, Stomp(vhost)

    return make


def complaint(client, data):
    client.link.write(data)
    return client.expect("ERROR").headers["message"]


def test_a_frame_beyond_a_limit_is_refused_before_it_ends(start):
    _, vhost, stomp = start()
    head = b"SEND\ndestination:jobs\n"
    assert "limit of 32768 bytes" in complaint(stomp.dial(), b"CONNECT\nlogin:" + b"x" * 40_000)
    assert "limit of 4194304 bytes" in complaint(stomp.connect(), head + b"content-length:4194304\n\n")
    assert "limit of 4194304 bytes" in complaint(stomp.connect(), head + b"\n" + b"x" * 4 * MIB)
    assert "larger than 65536 bytes" in complaint(stomp.connect(), head + b"long:" + b"x" * 70_000)
    assert "more than 256 headers" in complaint(stomp.connect(), head + b"a:b\n" * 256 + b"\n\0")
    assert vhost.queues() == []


def test_the_largest_headers_and_body_reach_a_client_of_amqp(start):
    _, vhost, stomp = start()
    headers = {f"h{number}": "x" * 245 for number in range(254)}
    stomp.connect().send("jobs", body := "x" * (4 * MIB - (64 << 10)), **headers)
    message = vhost.amqp().get("jobs")
    assert message.text == body and message.headers.items() >= headers.items()


def test_the_size_of_a_message_and_the_open_transactions_are_limited(start):
    _, _, stomp = start(1, "--max-message-size", "1KiB")
    assert "max size 1024" in complaint(stomp.connect(), frame("SEND", "x" * 1025, destination="jobs"))
    client = stomp.connect()
    client.link.write(b"".join(frame("BEGIN", transaction=number) for number in range(1023)))
    client.call("BEGIN", transaction="last")
    assert "1024 open transactions" in complaint(client, frame("BEGIN", transaction="too many"))


def test_a_transaction_that_grows_too_large_publishes_nothing(start):
    _, vhost, stomp = start()
    client = stomp.connect()
    client.call("BEGIN", transaction="t")
    assert "transaction is larger" in complaint(
        client, frame("SEND", "x" * MIB, destination="jobs", transaction="t") * 64 + frame("COMMIT", transaction="t")
    )
    assert vhost.amqp().contents("jobs") == []


def test_a_client_that_never_connects_is_dropped_and_a_tenants_limits_hold(start):
    _, vhost, stomp = start(1, "--handshake-timeout", "1s")
    silent = stomp.dial()
    vhost.put("vhost-limits", vhost.name, "max-connections", body={"value": 1})
    vhost.put("vhost-limits", vhost.name, "max-queues", body={"value": 1})
    client = stomp.connect().subscribe("/topic/first")
    assert "connection limit (1)" in stomp.dial().try_connect().headers["message"]
    assert "limit" in client.refused("SUBSCRIBE", destination="/topic/second", id=2).headers["message"]
    with pytest.raises(Closed):
        silent.read()


def test_a_subscription_ends_with_its_right_or_its_acknowledgement_timeout(start):
    _, vhost, stomp = start(1, "--consumer-timeout", "1s")
    slow = stomp.connect().subscribe("slow", ack="client", x_queue_type="quorum")
    slow.send("slow", "job")
    user = vhost.permitted_user()
    revoked = stomp.connect(user=user).subscribe("jobs")
    vhost.put("permissions", vhost.name, user, body={"configure": ".*", "write": ".*", "read": ""})
    assert "refused" in revoked.expect("ERROR").headers["message"]
    assert "timed out" in slow.expect("ERROR").headers["message"]
    assert vhost.amqp().contents("slow") == ["job"]


def test_a_token_is_the_passcode_and_its_scope_and_expiry_hold(start, tmp_path):
    (tmp_path / "key.pem").write_bytes(pem_of(KEY))
    _, vhost, stomp = start(1, *SERVER, "--oauth-key-files", str(tmp_path / "key.pem"))
    expiring = stomp.connect(login="ignored", passcode=token(exp=time.time() + 3))
    writer = stomp.connect(login=None, passcode=token(scope="rabbitmq.write:*/*", padding="x" * 12_000))
    assert vhost.listing(writer.link)["user"] == "ada"
    writer.send("/topic/news", "allowed")
    writer.refused("SUBSCRIBE", destination="/topic/news", id=1)
    assert "token has expired" in expiring.expect("ERROR").headers["message"]


def test_a_nack_counts_toward_the_delivery_limit(start):
    _, vhost, stomp = start()
    queue, dead = vhost.amqp().dead_lettering_queue("quorum", {"x-delivery-limit": 2})
    client = stomp.connect().subscribe(f"/amq/queue/{queue}", ack="client")
    client.send(f"/amq/queue/{queue}", "poison")
    for count in None, "1", "2":
        message = client.next()
        assert message.headers.get("x-delivery-count") == count
        client.settle("NACK", message)
    assert vhost.amqp().get(dead).text == "poison"


def test_an_alarm_holds_a_sender_and_its_receipts_while_subscribers_go_on(start):
    bed, vhost, stomp = start(1, with_disks=True)
    sender, receiver = stomp.connect(heart_beat="0,1000"), stomp.connect()
    sender.send("jobs", "early")
    bed.disks["n1"].fill(leaving=30 * MIB)
    eventually(lambda: vhost.listing(sender.link).get("state"), "blocking")
    sender.write("SEND", "held", destination="jobs", receipt="held")
    eventually(lambda: vhost.listing(sender.link).get("state"), "blocked")
    receiver.settle("ACK", receiver.subscribe("jobs", ack="client").next())
    # The newline after the last receipt, and then only heart-beats.
    assert sender.link.read(3) == b"\n" * 3 and receiver.waiting == []
    bed.disks["n1"].make_room()
    assert sender.expect("RECEIPT").headers["receipt-id"] == "held"
    assert receiver.next().text == "held"


def test_a_subscriber_that_does_not_read_leaves_its_messages_in_the_queue(start):
    _, vhost, stomp = start()
    stalled, sender = stomp.connect().subscribe("jobs"), stomp.connect()
    body = "x" * MIB
    sender.send("jobs", *[body] * 48)
    assert vhost.amqp().inspect("jobs").message_count > 16
    assert texts(stalled.take(48)) == [body] * 48


def test_unfinished_frames_share_the_nodes_budget_and_all_get_through(start):
    _, vhost, stomp = start(1, "--memory-limit", "256MiB")
    data = frame("SEND", "x" * 3 * MIB, destination="/topic/unheard", receipt="r")
    clients = [stomp.connect() for _ in range(40)]
    may_finish = threading.Event()

    def send(client):
        client.link.write(data[:-1])
        may_finish.wait()
        client.link.write(data[-1:])
        return client.reply().command

    def listed():
        return vhost.get("vhosts", vhost.name, "connections")

    with ThreadPoolExecutor(len(clients)) as pool:
        answers = pool.map(send, clients)
        try:
            eventually(lambda: sum(each["state"] == "flow" for each in listed()) >= len(clients) / 2)
            stomp.connect().send("/topic/unheard", "small, and not held up")
            assert sum(each["recv_oct"] for each in listed()) < 64 * MIB
        finally:
            may_finish.set()
        assert set(answers) == {"RECEIPT"}


@pytest.mark.parametrize("command", ["SEND", "ACK", "COMMIT", "UNSUBSCRIBE", "DISCONNECT"])
def test_no_receipt_comes_while_a_majority_stands_still(start, command):
    bed, _, stomp = start(3)
    client = stomp.connect(node=0, heart_beat="0,1000")
    client.send("jobs", "job")
    ack = client.subscribe("jobs", id="worker", ack="client").next().headers["ack"]
    client.call("BEGIN", transaction="t")
    frames = {
        "SEND": frame("SEND", destination="jobs", receipt="r"),
        "ACK": frame("ACK", id=ack, receipt="r"),
        "COMMIT": frame("SEND", destination="jobs", transaction="t") + frame("COMMIT", transaction="t", receipt="r"),
        "UNSUBSCRIBE": frame("UNSUBSCRIBE", id="worker", receipt="r"),
        "DISCONNECT": frame("SEND", destination="jobs") + frame("DISCONNECT", receipt="r"),
    }
    for node in bed.nodes[1:]:
        node.signal(signal.SIGSTOP)
    client.link.write(frames[command])
    # The newline after the last receipt, and then only heart-beats.
    assert client.link.read(3) == b"\n" * 3
    for node in bed.nodes[1:]:
        node.signal(signal.SIGCONT)
    assert client.expect("RECEIPT").headers["receipt-id"] == "r"


def test_what_had_a_receipt_outlives_the_clients_node(start):
    bed, vhost, stomp = start(3)
    reader = stomp.connect(node=2).subscribe("/topic/news", id="reader", ack="client", **DURABLE)
    (queue,) = vhost.queues()
    sender = stomp.connect(node=2)
    sender.send("/topic/news", "acknowledged", "held")
    reader.settle("ACK", reader.next())
    frames = b"".join(frame("SEND", str(number), destination="/topic/news", receipt=number) for number in range(20_000))
    writer = threading.Thread(target=sender.link.write, args=[frames])
    writer.start()
    safe = [sender.expect("RECEIPT").headers["receipt-id"] for _ in range(1000)]
    bed.kill(bed.nodes[2])
    writer.join()
    with pytest.raises(Closed):
        while True:
            safe.append(sender.expect("RECEIPT").headers["receipt-id"])

    path = f"queues/{vhost.name}/{queue}"
    wait_until(lambda: api_of(bed.nodes[0]).get(path).get("consumers") == 0, "the dead node's consumer to go")
    again = stomp.connect(node=0).subscribe("/topic/news", id="reader", **DURABLE)
    assert texts(again.take(1 + len(safe))) == ["held", *safe]


def test_a_stopping_node_says_so_and_requeues(start):
    bed, vhost, stomp = start(3)
    client = stomp.connect(node=2).subscribe("jobs", ack="client")
    client.send("jobs", "job")
    client.next()
    assert bed.terminate(bed.nodes[2]) == 0
    assert "shutting down" in client.expect("ERROR").headers["message"]
    assert vhost.amqp().contents("jobs") == ["job"]
