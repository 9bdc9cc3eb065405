"""What the broker multiplies by itself must not fill its disks."""

import os
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest
from operating import api_of

from faultkit import sandbox
from faultkit.waiting import wait_until

MIB = 1 << 20


@pytest.fixture
def small_node(cluster, cleanup):
    """A lone node on a disk of 256 MiB."""
    sandbox.require("a small disk")
    bed = cluster(1, started=False)
    [node] = bed.nodes
    node.data.mkdir()
    subprocess.run(["mount", "-t", "tmpfs", "-osize=256m", "tmpfs", node.data], check=True)
    cleanup.callback(subprocess.run, ["umount", "--lazy", node.data], check=True)
    bed.start(node)
    return node


def fan_out(channel, count, arguments=None):
    names = [f"q{number}" for number in range(count)]
    for name in names:
        channel.queue_declare(name, durable=True, arguments=arguments)
        channel.queue_bind(name, "amq.fanout")
    return names


def has_alarm(node):
    return api_of(node).get("nodes")[0]["disk_free_alarm"]


def test_a_body_for_many_queues_is_stored_and_copied_to_a_new_node_once_per_shard(cluster, connect):
    bed = cluster(3, "--retained-log", "64KiB")
    first, second, rebuilt = bed.nodes
    channel = connect(first)
    names = fan_out(channel, 192)
    bodies = [os.urandom(MIB), os.urandom(3000)]
    bed.kill(rebuilt)
    for body in bodies:
        channel.basic_publish("amq.fanout", "", body)
    for name in names[::2]:
        assert channel.basic_get(name, auto_ack=True)[2] == bodies[0]
    for node in first, second:
        bed.terminate(node)
    bed.wipe(rebuilt)
    bed.start(*bed.nodes)
    bed.await_members(bed.nodes)
    assert "installed a snapshot" in rebuilt.log
    assert all(bed.stored_bytes(node) < 60 * MIB for node in bed.nodes)

    channel = connect(rebuilt)
    for number, name in enumerate(names):
        expected = bodies[1:] if number % 2 == 0 else bodies
        assert [channel.basic_get(name, auto_ack=True)[2] for _ in expected] == expected
    wait_until(lambda: bed.stored_bytes(rebuilt) < 8 * MIB, "the shared bodies to be freed")


def test_dead_letters_that_multiply_stop_short_of_a_full_disk(small_node, connect):
    channel = connect(small_node)
    names = fan_out(channel, 10, {"x-message-ttl": 50, "x-dead-letter-exchange": "amq.fanout"})
    channel.basic_publish("", names[0], os.urandom(100_000))
    wait_until(lambda: "dead letters and delayed messages wait" in small_node.log, "the storm to be held")

    for name in names:
        channel.queue_delete(name)
    wait_until(lambda: not has_alarm(small_node), "the alarm to end")
    assert "the disk is full" not in small_node.log


def test_many_large_messages_at_once_stop_short_of_a_full_disk(small_node, connect):
    channel = connect(small_node)
    names = fan_out(channel, 16)
    with ThreadPoolExecutor(20) as pool:
        publishers = [connect(small_node) for _ in range(20)]
        confirms = [pool.submit(each.basic_publish, "amq.fanout", "", bytes(4 * MIB)) for each in publishers]
        wait_until(lambda: has_alarm(small_node), "the alarm")

        def purge_until_all_are_confirmed():
            for name in names:
                channel.queue_purge(name)
            return all(confirm.done() for confirm in confirms)

        wait_until(purge_until_all_are_confirmed, "every confirm")
        assert [confirm.exception() for confirm in confirms] == [None] * 20
    assert "the disk is full" not in small_node.log


def test_a_purge_is_written_after_something_else_has_filled_the_disk(small_node, connect):
    channel = connect(small_node)
    channel.queue_declare("jobs", durable=True)
    for _ in range(110):
        channel.basic_publish("", "jobs", os.urandom(MIB))
    wait_until(lambda: shutil.disk_usage(small_node.data).used < 150 * MIB, "the log to be freed")
    ballast = small_node.data / "ballast"
    with ballast.open("wb") as file:
        os.posix_fallocate(file.fileno(), 0, shutil.disk_usage(small_node.data).free)

    assert channel.queue_purge("jobs").method.message_count == 110
    channel.basic_publish("", "jobs", b"confirmed once the alarm has ended")
    assert "its reserve of" in small_node.log
