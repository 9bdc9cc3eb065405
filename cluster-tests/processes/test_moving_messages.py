"""Messages that have nowhere to go, do not fit, or meet a queue that is going away."""

import signal
import threading

import pika
import pytest

from conformance.amqp.amqpkit.wire import Wire, publish_frames
from faultkit.clients import parameters
from faultkit.waiting import wait_until
from operating import api_of, leader_of, publish_all

AT_LEAST_ONCE = {"dead-letter-strategy": "at-least-once", "overflow": "reject-publish", "dead-letter-exchange": "dead"}
KEEPING = {f"x-{key}": value for key, value in AT_LEAST_ONCE.items()}
TO_FAILED = {"x-dead-letter-exchange": "", "x-dead-letter-routing-key": "failed"}
REPLY_TO = "amq.rabbitmq.reply-to"


def depth(channel, queue):
    return channel.queue_declare(queue, passive=True).method.message_count


def take(channel, queue, count):
    wait_until(lambda: depth(channel, queue) >= count, f"{count} messages in {queue}")
    assert depth(channel, queue) == count
    return [channel.basic_get(queue, auto_ack=True)[1:] for _ in range(count)]


def bodies(channel, queue, count):
    return [body.decode() for _, body in take(channel, queue, count)]


def await_undelivered(node, queue, count):
    api = api_of(node)
    wait_until(lambda: api.get(f"queues/%2F/{queue}").get("messages_dlx") == count, f"{count} dead letters in {queue}")


def reject(channel, queue, body, exchange="", key=None):
    channel.basic_publish(exchange, key or queue, body)
    channel.basic_reject(channel.basic_get(queue)[0].delivery_tag, requeue=False)


def test_dead_letters_wait_for_a_route_through_a_crash_and_hold_up_no_others(cluster, connect):
    bed = cluster(3)
    channel = connect(bed.nodes[0])
    channel.queue_declare("work", durable=True, arguments=KEEPING | {"x-queue-type": "quorum"})
    channel.queue_declare("failed", durable=True)
    channel.queue_bind("work", "amq.topic", "#")
    publish_all(bed.nodes[0], "work", range(300), expiration="0")
    await_undelivered(bed.nodes[0], "work", 300)

    channel.exchange_declare("dead", "direct", durable=True)
    channel.queue_bind("failed", "dead", "routed")
    reject(channel, "work", "stray", "amq.topic", "stray")
    reject(channel, "work", "passes", "amq.topic", "routed")
    assert bodies(channel, "failed", 1) == ["passes"]
    await_undelivered(bed.nodes[0], "work", 301)
    assert channel.queue_purge("work").method.message_count == 0
    with pytest.raises(pika.exceptions.ChannelClosedByBroker, match="not empty"):
        channel.queue_delete("work", if_empty=True)

    bed.kill(*bed.nodes)
    bed.start(*bed.nodes)
    channel = connect(bed.nodes[1])
    channel.queue_bind("failed", "dead", "stray")
    assert bodies(channel, "failed", 1) == ["stray"]
    await_undelivered(bed.nodes[1], "work", 300)

    leader = leader_of(bed, "work")
    channel = connect(bed.others(leader)[0])
    bed.kill(leader)
    channel.queue_bind("failed", "dead", "work")
    letters = take(channel, "failed", 300)
    assert [int(body) for _, body in letters] == list(range(300))
    assert {(death["reason"], death["count"]) for sent, _ in letters for death in sent.headers["x-death"]} == {
        ("expired", 1)
    }
    await_undelivered(bed.others(leader)[0], "work", 0)


def test_a_policy_keeps_dead_letters_within_the_length_limit_and_can_give_them_a_route(cluster, connect):
    (node,) = cluster(1).nodes
    channel, api = connect(node), api_of(node)
    for queue in "work", "failed":
        channel.queue_declare(queue, durable=True)
    api.put("policies/%2F/safe", {"pattern": "^work$", "definition": AT_LEAST_ONCE | {"max-length": 3}})
    for body in "abc":
        reject(channel, "work", body)
    with pytest.raises(pika.exceptions.NackError):
        channel.basic_publish("", "work", "d")
    await_undelivered(node, "work", 3)

    mended = AT_LEAST_ONCE | {"max-length": 3, "dead-letter-exchange": "", "dead-letter-routing-key": "failed"}
    api.put("policies/%2F/safe", {"pattern": "^work$", "definition": mended})
    assert bodies(channel, "failed", 3) == list("abc")
    await_undelivered(node, "work", 0)
    channel.basic_publish("", "work", "e")


def test_a_replay_that_races_the_deletion_of_its_target_loses_nothing(cluster, connect):
    first, second, _ = cluster(3).nodes
    channel, other, api = connect(first), connect(second), api_of(first)
    channel.queue_declare("failed", durable=True)
    for number in range(3):
        channel.queue_declare(f"spacer-{number}", durable=True)
    # What arrives dies again at once, so the queue is always empty and every message ends in `failed`.
    dying = TO_FAILED | {"x-message-ttl": 0}
    channel.queue_declare("work", durable=True, arguments=dying)
    publish_all(first, "work", range(30))
    for _ in range(8):
        wait_until(lambda: depth(channel, "failed") == 30, "every message")
        replay = threading.Thread(target=api.post, args=("queues/%2F/failed/replay", {}))
        replay.start()
        while replay.is_alive():
            other.queue_delete("work", if_empty=True)
            other.queue_declare("work", durable=True, arguments=dying)
    assert sorted(map(int, bodies(channel, "failed", 30))) == list(range(30))


def test_each_queue_takes_all_of_a_commit_or_none(cluster, connect):
    (node,) = cluster(1).nodes
    channel = connect(node)
    limits = {
        "roomy": {},
        "short": {"x-max-length": 2, "x-overflow": "reject-publish"},
        "small": {"x-max-length-bytes": 2 << 20, "x-overflow": "reject-publish-dlx"} | TO_FAILED,
    }
    channel.queue_declare("failed", durable=True)
    for queue, arguments in limits.items():
        channel.queue_declare(queue, durable=True, arguments=arguments)
        channel.queue_bind(queue, "amq.fanout")
    transaction = channel.connection.channel()
    transaction.tx_select()
    # Each is more than a batch.
    for _ in range(3):
        transaction.basic_publish("amq.fanout", "", bytes(1 << 20))
    with pytest.raises(pika.exceptions.ChannelClosedByBroker, match="partial tx completion"):
        transaction.tx_commit()
    assert [depth(channel, queue) for queue in limits] == [3, 0, 0]
    take(channel, "failed", 3)


def test_a_queue_that_died_with_its_node_confirms_nothing(cluster, connect):
    bed = cluster(3)
    node, _, doomed = bed.nodes
    owner = connect(doomed)
    owner.queue_declare("replies", exclusive=True)
    transaction = pika.BlockingConnection(parameters(node)).channel()
    transaction.tx_select()
    transaction.basic_publish("", "replies", "routed while it lived")
    transaction.exchange_declare("amq.direct", passive=True)
    wire = Wire(node.amqp_url).handshake()
    wire.call(pika.spec.Confirm.Select())

    doomed.signal(signal.SIGSTOP)
    wire.write(publish_frames(1, "replies", b"on its way"))
    wire.send(pika.spec.Basic.Qos())
    wire.expect(pika.spec.Basic.QosOk)
    bed.kill(doomed)
    wire.expect(pika.spec.Basic.Nack)
    with pytest.raises(pika.exceptions.ChannelClosedByBroker, match="ended with its node"):
        transaction.tx_commit()


def test_every_way_into_the_default_exchange_reaches_a_direct_reply_address(cluster, connect):
    (node,) = cluster(1).nodes
    caller, server, replies = connect(node), connect(node), []
    server.queue_declare("calls", durable=True)
    caller.basic_consume(REPLY_TO, lambda *delivery: replies.append(delivery[-1]), auto_ack=True)
    caller.basic_publish("", "calls", "call", pika.BasicProperties(reply_to=REPLY_TO))
    address = server.basic_get("calls", auto_ack=True)[1].reply_to

    request = {"routing_key": "", "payload": "http", "payload_encoding": "string"}
    request["properties"] = {"headers": {"BCC": [address]}}
    assert api_of(node).post("exchanges/%2F/amq.default/publish", request).json() == {"routed": True}
    transaction = server.connection.channel()
    transaction.tx_select()
    transaction.basic_publish("", "", "commit", pika.BasicProperties(headers={"CC": [address]}))
    transaction.tx_commit()
    delaying = {"x-delayed-type": "direct", "alternate-exchange": ""}
    server.exchange_declare("later", "x-delayed-message", arguments=delaying)
    server.basic_publish("later", address, "delayed", pika.BasicProperties(headers={"x-delay": 1}))
    wait_until(lambda: caller.connection.process_data_events() or len(replies) == 3, "three replies")
    assert replies == [b"http", b"commit", b"delayed"]

    crowd = pika.BasicProperties(headers={"CC": [f"{address}{number}" for number in range(17)]})
    with pytest.raises(pika.exceptions.ChannelClosedByBroker, match="more than 16 direct reply addresses"):
        server.basic_publish("", "", "", crowd)


def test_no_header_frame_is_too_large_and_no_message_is_lost_for_it(cluster, connect):
    (node,) = cluster(1).nodes
    channel = connect(node)
    channel.queue_declare("failed", durable=True)
    channel.queue_declare("work", durable=True, arguments=TO_FAILED | {"x-message-ttl": 0})
    copies = [f"{number:0250}" for number in range(400)]
    channel.basic_publish("", "work", "letter", pika.BasicProperties(headers={"CC": copies}))
    wait_until(lambda: depth(channel, "failed"), "the dead letter")
    encoded, body = Wire(node.amqp_url).handshake().get("failed")
    assert len(encoded) + 20 <= 131_072 and body == [b"letter"]
    headers = pika.BasicProperties().decode(encoded).headers
    assert headers["CC"] == copies and headers["x-death"][0]["routing-keys"] == ["work"]

    # One failure would drop them.
    channel.queue_declare("wide", durable=True, arguments={"x-delivery-limit": 0})
    wide = pika.BasicProperties(headers={"large": "x" * 5000, "small": 1})
    channel.basic_publish("", "wide", "first", wide)
    channel.basic_publish("", "wide", "second")
    for method in pika.spec.Basic.Get(queue="wide", no_ack=True), pika.spec.Basic.Consume(queue="wide"):
        narrow = Wire(node.amqp_url).handshake(frame_max=4096)
        narrow.send(method) if isinstance(method, pika.spec.Basic.Get) else narrow.call(method)
        assert "frame_max of 4096" in narrow.expect(pika.spec.Channel.Close).reply_text
    (sent, first), (_, second) = take(channel, "wide", 2)
    assert (sent.headers, first, second) == (wide.headers, b"first", b"second")

    narrow = Wire(node.amqp_url).handshake(frame_max=4096)
    narrow.call(pika.spec.Queue.Declare(queue="own", exclusive=True))
    channel.basic_publish("", "own", "only chance", wide)
    assert pika.BasicProperties().decode(narrow.get("own")[0]).headers == {"small": 1, "x-omitted-headers": 1}
