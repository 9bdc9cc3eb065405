"""Clients that together want more memory than the node has for them."""

from concurrent.futures import ThreadPoolExecutor

import pika
import pytest
from pika import spec

from cluster import DIRECT
from conformance.amqp.amqpkit.wire import Wire, header_frame, method_frame
from faultkit.clients import parameters
from faultkit.waiting import PATIENCE, wait_until

MIB = 1 << 20
# For a limit of 512 MiB.
PUBLISHING, DELIVERING = 64 * MIB, 128 * MIB


@pytest.fixture
def node(cluster, connect):
    bed = cluster(1, "--memory-limit", "512MiB", started=False)
    (only,) = bed.nodes
    only.argv += ["--metrics-listen", f"127.0.0.1:{only.amqp_port + 30}"]
    bed.start(only)
    for name in "jobs", "other":
        connect(only).queue_declare(name, durable=True)
    yield only
    assert "low on memory" not in only.log


def figure(node, name, use):
    with DIRECT.open(f"http://127.0.0.1:{node.amqp_port + 30}/metrics", timeout=PATIENCE) as reply:
        (line,) = [line for line in reply.read().decode().splitlines() if line.startswith(f'{name}{{use="{use}"}}')]
    return float(line.split()[1])


def waiting(node, use):
    return figure(node, "quorate_connections_waiting_for_memory", use)


def held(node, use):
    return figure(node, "quorate_client_memory_bytes", use)


def drain(channel, count):
    channel.basic_qos(prefetch_count=2)
    marks = []
    for method, _, body in channel.consume("jobs", inactivity_timeout=PATIENCE):
        assert method, f"only {len(marks)} messages came"
        channel.basic_ack(method.delivery_tag)
        marks.append(body[0])
        if len(marks) == count:
            return marks


def test_transactions_that_outgrow_the_budget_together_all_commit(node, connect):
    channels = [pika.BlockingConnection(parameters(node)).channel() for _ in range(6)]
    for mark, channel in enumerate(channels):
        channel.tx_select()
        for _ in range(10):
            channel.basic_publish("", "jobs", bytes([mark]) * MIB)
    wait_until(lambda: held(node, "publishing") == 60 * MIB, "the first halves")

    def finish(mark):
        for _ in range(10):
            channels[mark].basic_publish("", "jobs", bytes([mark]) * MIB)
        channels[mark].tx_commit()

    with ThreadPoolExecutor(6) as pool:
        list(pool.map(finish, range(6)))
    assert sorted(drain(connect(node), 120)) == sorted([*range(6)] * 20)
    wait_until(lambda: held(node, "publishing") == 0, "the budget to be given back")


def test_bodies_that_never_come_hold_up_only_large_messages_and_not_for_ever(node, connect):
    idlers = [Wire(node.amqp_url).handshake(heartbeat=0) for _ in range(6)]
    for idler in idlers:
        idler.write(method_frame(1, spec.Basic.Publish(routing_key="jobs")) + header_frame(1, 16 * MIB))
    wait_until(lambda: waiting(node, "publishing") == 1, "the last of them to wait")
    assert held(node, "publishing") == PUBLISHING + 16 * MIB

    channel = connect(node)
    channel.basic_publish("", "other", b"small")
    assert waiting(node, "publishing") == 1
    channel.basic_publish("", "other", bytes(8 * MIB))
    assert "while other publishers wait for that memory" in node.log


def test_consumers_that_do_not_read_leave_the_rest_in_the_queue(node, connect):
    channel = connect(node)
    for mark in range(16):
        channel.basic_publish("", "jobs", bytes([mark]) * 16 * MIB)
    stalled = []
    while not waiting(node, "delivering"):
        before = held(node, "delivering")
        stalled.append(Wire(node.amqp_url).handshake(heartbeat=0))
        stalled[-1].call(spec.Basic.Qos(prefetch_count=1))
        stalled[-1].send(spec.Basic.Consume(queue="jobs"))
        wait_until(lambda: waiting(node, "delivering") or held(node, "delivering") > before + 8 * MIB, "a delivery")
    assert held(node, "delivering") <= DELIVERING + 16 * MIB
    wait_until(
        lambda: channel.queue_declare("jobs", passive=True).method.message_count == 17 - len(stalled),
        "the last message to be back",
    )
    channel.basic_publish("", "other", b"small")

    for client in stalled[:-1]:
        client.drop()
    assert stalled[-1].expect(spec.Basic.ConsumeOk) and stalled[-1].expect(spec.Basic.Deliver).redelivered
    stalled[-1].drop()
    assert sorted(drain(channel, 16)) == [*range(16)]
