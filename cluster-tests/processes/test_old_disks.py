"""Nodes that return on an older copy of their disk, as after restoring a volume snapshot."""

import shutil
import signal

import pytest

from faultkit.waiting import wait_until
from operating import output

BODIES = [b"%d" % number for number in range(100)]


def snapshot(bed, node, how):
    copy = node.home / "snapshot"
    if how == "stopped":
        bed.terminate(node)
        shutil.copytree(node.data, copy)
        bed.start(node)
    else:
        node.signal(signal.SIGSTOP)
        shutil.copytree(node.data, copy)
        node.signal(signal.SIGCONT)
    return copy


def restore(node, copy):
    shutil.rmtree(node.data)
    shutil.copytree(copy, node.data)


def publish(channel, bodies):
    for body in bodies:
        channel.basic_publish("", "orders", body)


def drain(channel):
    return [body for _, _, body in iter(lambda: channel.basic_get("orders", auto_ack=True), (None, None, None))]


def is_set_aside(node):
    return (node.data / "set-aside" / "quorate-store").exists()


@pytest.mark.parametrize("how", ["stopped", "running"])
def test_an_old_disk_counts_for_nothing_until_a_healthy_majority_has_rebuilt_it(cluster, connect, how):
    bed = cluster()
    first, restored, third = bed.nodes
    connect(first).queue_declare("orders", durable=True)
    copy = snapshot(bed, restored, how)
    publish(connect(restored), BODIES)
    bed.await_members(bed.nodes)
    bed.kill(*bed.nodes)
    restore(restored, copy)

    # With it, the third node would have a majority.
    third.start()
    restored.start()
    wait_until(lambda: is_set_aside(restored), "its data to be set aside")
    assert f"older than {third.name} remembers it" in restored.log
    restored.kill()
    restored.start()
    wait_until(lambda: "not in a cluster yet" in restored.log.rpartition("Quorate ")[2], "it to wait")
    assert is_set_aside(restored) and not bed.is_ready(restored) and not bed.is_ready(third)

    bed.start(first)
    bed.await_members(bed.nodes)
    wait_until(lambda: not (restored.data / "set-aside").exists(), "the old data to be deleted")
    first.kill()
    assert drain(connect(restored)) == BODIES


def test_a_witness_that_returns_too_late_stops_the_cluster_and_keeps_its_messages(cluster, connect):
    bed = cluster()
    witness, restored, absent = bed.nodes
    connect(witness).queue_declare("orders", durable=True)
    # It must know the queue, and nothing that came after the copy.
    assert bed.terminate(absent) == 0
    copy = snapshot(bed, restored, "stopped")
    publish(connect(witness), BODIES)
    bed.kill(witness, restored)
    restore(restored, copy)
    bed.start(restored, absent)
    publish(connect(absent), [b"later"])

    witness.start()
    for node in witness, absent:
        wait_until(lambda: f"{restored.name} took part on an older copy of its disk" in node.log, "it to say why")
        wait_until(lambda: not bed.is_ready(node), "it to stop serving")
    bed.kill(*bed.nodes)

    for node, bodies in (witness, BODIES), (absent, [b"later"]):
        output("recover", "--data-dir", node.data, "--yes")
        node.argv = bed.quorate_command(node, [node])
        bed.start(node)
        assert drain(connect(node)) == bodies
        node.kill()


def test_data_is_kept_when_the_cluster_that_it_came_from_cannot_rebuild_it(cluster, connect):
    bed = cluster()
    newest, *older = bed.nodes
    connect(newest).queue_declare("orders", durable=True)
    copies = [snapshot(bed, node, "stopped") for node in older]
    publish(connect(newest), BODIES)

    def lags():
        return [each["lag"] for group in bed.status(newest)["groups"] for each in group["replicas"]]

    wait_until(lambda: not any(lags()), "every replica to have it all")
    bed.terminate(newest)
    bed.kill(*older)
    newest.start()
    for node, copy in zip(older, copies):
        restore(node, copy)
        node.start()
        wait_until(lambda: is_set_aside(node), "its data to be set aside")

    newest.kill()
    output("recover", "--data-dir", newest.data, "--yes")
    bed.start(newest)
    for node in older:
        wait_until(lambda: list(node.data.glob("set-aside-*/quorate-store")), "its old data to be kept")
    assert drain(connect(older[0])) == BODIES


def test_a_node_that_dies_while_it_replaces_its_lost_self_stops_nobody(cluster, connect):
    bed = cluster()
    healthy, _, failing = bed.nodes
    channel = connect(healthy)
    queues = [f"q{number}" for number in range(48)]
    for queue in queues:
        channel.queue_declare(queue, durable=True)

    def newcomer_votes():
        groups = bed.status(healthy)["groups"]
        voters = [[replica for replica in group["replicas"] if replica["voter"]] for group in groups]
        assert max(map(len, voters)) <= 3
        return any(len(group["replicas"]) == len(each) == 3 for group, each in zip(groups, voters) if group["moving"])

    for _ in range(2):
        failing.kill()
        bed.wipe(failing)
        seen = len(failing.log)
        failing.start()
        wait_until(lambda: "joining" in failing.log[seen:], "it to join")
        wait_until(lambda: newcomer_votes() or bed.is_ready(failing), "it to be promoted")
        failing.kill()
        for queue in queues:
            channel.basic_publish("", queue, b"confirmed")
    bed.wipe(failing)
    bed.start(failing)
    bed.await_members(bed.nodes)
