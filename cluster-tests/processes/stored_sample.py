"""Makes a data directory that uses every stored feature. See ../samples/README.md."""

from __future__ import annotations

import contextlib
import os
import sys
import tarfile
from collections.abc import Callable, Iterator
from typing import Any

import pika
from amqp10kit import Session, data, section
from amqp10kit.client import Connection
from gatewaykit import Vhost
from mqttkit import Kind, Mqtt, Will
from proton import symbol, ubyte

from cluster import Node
from faultkit.clients import parameters
from faultkit.testbed import Testbed
from faultkit.waiting import wait_until
from operating import api_of
from streaming import padded, store_offset, write_stream

LONG_AGO = {
    "LD_PRELOAD": "/usr/$LIB/faketime/libfaketimeMT.so.1",
    "FAKETIME": "@2020-01-01 00:00:00",
    "FAKETIME_DONT_FAKE_MONOTONIC": "1",
    "FAKETIME_FORCE_MONOTONIC_FIX": "0",
}
HOUR = 3_600_000
CENTURY = 100 * 365 * 24 * HOUR
BACKLOG = [b"%04d" % number * 50 for number in range(500)]
PROPERTIES = {
    "content_type": "text/plain",
    "headers": {"nested": {"list": [1, "two"]}},
    "delivery_mode": 2,
    "correlation_id": "17",
    "timestamp": 1_500_000_000,
}
TO_DEAD = {"x-dead-letter-exchange": "", "x-dead-letter-routing-key": "dead"}
QUEUES: dict[str, dict[str, Any]] = {
    "backlog": {},
    "ranked": {"x-max-priority": 9},
    "held": {"x-queue-type": "quorum", "x-single-active-consumer": True},
    "expiring": {"x-message-ttl": HOUR, **TO_DEAD},
    "rejecting": TO_DEAD,
    "dead": {},
    "retrying": {"x-delayed-retry-type": "all", "x-delayed-retry-min": HOUR},
    "unique": {"x-message-deduplication": True},
    "reminders": {},
    "recent": {},
}
# Format 2 has these as well.
LATER_QUEUES: dict[str, dict[str, Any]] = {
    "keeping": {"x-dead-letter-strategy": "at-least-once", "x-dead-letter-exchange": "amq.direct"},
    "idle": {"x-expires": HOUR},
}
# In format 3, these queues share the records of these bodies.
SHARING = [f"sharing-{number}" for number in range(8)]
SHARED = [b"%04d" % number * 2000 for number in range(10)]
# In format 4, these lie in the bulk files, and the last is only in the log.
BULKY = [b"%04d" % number * 20_000 for number in range(5)]
# In format 5, these have moved to a shard for five replicas.
MOVED = [b"moved %d" % number for number in range(3)]
# In format 8, a stream has these.
STREAMED = padded(200, 500)
# In format 9, a queue has this message of AMQP 1.0 with these annotations, and once more in the log alone.
BARE = section("application-properties", {"small": ubyte(7)}) + data("in two") + data(" parts")
MARKS = {"x-opt-reason": "timeout"}
SETTINGS: dict[str, dict[str, Any]] = {
    "vhosts/shop": {"description": "a shop", "tags": ["sample"], "default_queue_type": "quorum"},
    "users/clerk": {"password": "clerk-sample", "tags": "management"},
    "permissions/shop/clerk": {"configure": "^$", "write": "^orders$", "read": ".*"},
    "topic-permissions/shop/clerk": {"exchange": "amq.topic", "write": "^order", "read": ".*"},
    "policies/shop/short": {"pattern": "^carts", "definition": {"max-length": 5}},
    "operator-policies/shop/cap": {"pattern": ".*", "definition": {"max-length": 1000}},
    "vhost-limits/shop/max-queues": {"value": 7},
    "user-limits/clerk/max-connections": {"value": 3},
    "cluster-name": {"name": "sample"},
}


def store_everything(node: Node) -> None:
    for path, setting in SETTINGS.items():
        api_of(node).put(path, setting)
    channel = pika.BlockingConnection(parameters(node)).channel()
    channel.confirm_delivery()

    def publish(exchange: str, key: str, body: bytes, **properties: Any) -> None:
        channel.basic_publish(exchange, key, body, pika.BasicProperties(**properties))

    for name, arguments in (QUEUES | LATER_QUEUES).items():
        channel.queue_declare(name, durable=True, arguments=arguments)
    channel.exchange_declare("events", "topic", durable=True, arguments={"alternate-exchange": "amq.fanout"})
    channel.exchange_bind("amq.headers", "events", "order.#")
    channel.queue_bind("recent", "amq.headers", arguments={"x-match": "any", "region": "eu"})
    channel.exchange_declare("later", "x-delayed-message", durable=True, arguments={"x-delayed-type": "direct"})
    channel.queue_bind("reminders", "later", "email")

    for body in BACKLOG:
        publish("", "backlog", body, **PROPERTIES)
    for rank in 1, 9, 5:
        publish("", "ranked", b"rank %d" % rank, priority=rank)
    for body in b"unacknowledged", b"acknowledged", b"untouched":
        publish("", "held", body)
    channel.basic_get("held")
    channel.basic_ack(channel.basic_get("held")[0].delivery_tag)
    publish("", "expiring", b"expired")
    publish("", "rejecting", b"rejected")
    channel.basic_reject(channel.basic_get("rejecting")[0].delivery_tag, requeue=False)
    publish("", "retrying", b"retried")
    channel.basic_reject(channel.basic_get("retrying")[0].delivery_tag, requeue=True)
    publish("", "unique", b"first", headers={"x-deduplication-header": "order-42"})
    publish("later", "email", b"due", headers={"x-delay": HOUR})
    publish("later", "email", b"not due", headers={"x-delay": CENTURY})
    publish("", "idle", b"outlasts an outage")
    publish("", "keeping", b"without a route")
    channel.basic_reject(channel.basic_get("keeping")[0].delivery_tag, requeue=False)
    api_of(node).put("vhosts/vault", {"protected_from_deletion": True})

    for name in SHARING:
        channel.queue_declare(name, durable=True)
        channel.queue_bind(name, "amq.match")
    for body in SHARED:
        publish("amq.match", "", body)
    api_of(node).put("policies/%2F/sharing", {"pattern": "^sharing|match$", "definition": {"max-length": 50}})
    api_of(node).put("vhost-limits/vault/max-stored-bytes", {"value": 1000})

    channel.queue_declare("bulky", durable=True)
    for body in BULKY[:-1]:
        publish("", "bulky", body)

    channel.queue_declare("moved", durable=True)
    for body in MOVED:
        publish("", "moved", body)
    shard = api_of(node).get("queues/%2F/moved")["shard"]
    api_of(node).put("policies/%2F/wide", {"pattern": "^moved$", "definition": {"target-group-size": 5}})
    wait_until(lambda: api_of(node).get("queues/%2F/moved").get("shard", shard) != shard, "the queue to move")

    api_of(node).put("vhosts/traced", {"tracing": True})
    channel.queue_declare("events", durable=True)
    channel.queue_bind("events", "amq.rabbitmq.event", "user.created")
    # All but the first stay on their way.
    channel.queue_declare("narrow", durable=True, arguments={"x-max-length": 1, "x-overflow": "reject-publish"})
    channel.queue_declare("leaving", durable=True)
    for body in MOVED:
        publish("", "leaving", body)
    api_of(node).post("queues/%2F/leaving/messages/move", {"to": "narrow"})

    # In format 7, a shovel has left receipts.
    channel.queue_declare("shovelling", durable=True)
    channel.queue_declare("shovelled", durable=True)
    shovel = {"src-uri": "amqp://", "src-queue": "shovelling", "dest-uri": "amqp://", "dest-queue": "shovelled"}
    api_of(node).put("parameters/shovel/%2F/mover", {"value": shovel})
    for body in MOVED:
        publish("", "shovelling", body)
    wait_until(lambda: api_of(node).get("links")[0]["moved"] == len(MOVED), "the shovel to move them")
    upstream = {"component": "federation-upstream", "name": "origin", "value": {"uri": "amqp://origin.invalid"}}
    api_of(node).post("definitions/%2F", {"parameters": [upstream]})
    channel.exchange_declare("outlet", "x-federation-upstream", durable=True, arguments={"x-max-hops": 1})

    write_stream(node, "journal", STREAMED, writer="writer")
    publish("", "journal", b"through AMQP")
    store_offset(node, "journal", "reader", 17)


def session_with(node: Node) -> Session:
    connection = Connection(("127.0.0.1", node.amqp_port), lambda: None, lambda: None)
    connection.open("guest", "guest")
    return Session(connection)


def store_annotated(node: Node) -> None:
    api_of(node).put("queues/%2F/annotated", {"durable": True})
    session = session_with(node)
    session.send("annotated", BARE)
    received = session.get("annotated")
    received.modify(failed=True, annotations={symbol(key): value for key, value in MARKS.items()})
    wait_until(lambda: api_of(node).get("queues/%2F/annotated")["messages_ready"] == 1, "the message to return")


@contextlib.contextmanager
def devices_on(bed: Testbed, set_variable: Callable[[str, str], None]) -> Iterator[Vhost]:
    for name, value in bed.environment().items():
        set_variable(name, value)
    vhost = Vhost("devices")
    try:
        yield vhost
    finally:
        vhost.drop_links()


def store_sessions(mqtt: Mqtt) -> None:
    """In format 10, sessions have stopped at each step of QoS 2."""
    mqtt.resume("worker").subscribe("$share/pool/jobs").disconnect()
    display = mqtt.resume("display").subscribe("v1.2/+", qos=2, subscription_ids=[5])
    meter = mqtt.resume("meter")
    meter.publish("lamp.1/state", "on", retain=True)
    meter.publish("jobs", "job")
    for number, text in (6, "received"), (7, "unreleased"):
        units = [("unit", "lux"), ("unit", "again")]
        meter.link.write(meter.publish_packet("v1.2/exact", text, qos=2, packet_id=number, user_properties=units))
        meter.read_step(Kind.PUBREC)
    display.write_step(Kind.PUBREC, display.take(2, ack=False)[0].packet_id)
    display.read_step(Kind.PUBREL)


def use_another_boot_id(node: Node) -> None:
    """Otherwise the machine that made the sample would measure its age by the boot clock."""
    boot_id = node.home / "boot-id"
    boot_id.write_text("long ago")
    script = 'mount --bind "$0" /proc/sys/kernel/random/boot_id && exec "$@"'
    node.argv = ["unshare", "--mount", "sh", "-c", script, str(boot_id), *node.argv]


def main(archive: str) -> None:
    bed = Testbed("quorate", 1, 7100, with_streams=True, protocols=["mqtt"])
    with contextlib.ExitStack() as cleanup:
        cleanup.push(bed)
        bed.configure()
        [node] = bed.nodes
        node.env |= LONG_AGO
        use_another_boot_id(node)
        bed.start(node)
        store_everything(node)
        store_annotated(node)
        vhost = cleanup.enter_context(devices_on(bed, os.environ.__setitem__))
        vhost.create()
        store_sessions(Mqtt(vhost))
        # A clean stop checkpoints, and a kill leaves the last messages in the log alone.
        bed.terminate(node)
        bed.start(node)
        channel = pika.BlockingConnection(parameters(node)).channel()
        channel.confirm_delivery()
        channel.basic_publish("", "recent", b"only in the log")
        channel.basic_publish("", "bulky", BULKY[-1])
        write_stream(node, "journal", ["only in the log"])
        session_with(node).send("annotated", BARE)
        dying = Mqtt(vhost).resume("meter", will=Will("v1.2/gone", "will"))
        dying.send("v1.2/late", "only in the log")
        bed.kill(node)
        with tarfile.open(archive, "w:xz") as tar:
            tar.add(node.data, ".", filter=lambda entry: None if "/LOG" in entry.name else entry)


if __name__ == "__main__":
    main(*sys.argv[1:])
