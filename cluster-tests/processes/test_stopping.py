"""Readiness, which nodes are safe to stop, and stops that wait until they are."""

import contextlib
import signal

import pytest

from faultkit.slow_link import SlowLink
from faultkit.waiting import wait_until
from operating import api_of, leader_of

HOLD = "--stop-wait", "1h"
QUORUM_CHECK = "health/checks/node-is-quorum-critical"


def safety(node):
    return {each["name"]: each["safe_to_stop"] for each in api_of(node).get("health/cluster")["nodes"]}


def reason(node):
    nodes = api_of(node).get("health/cluster")["nodes"]
    return next(each["safe_to_stop_reason"] for each in nodes if each["name"] == node.name)


def await_all_safe(node):
    wait_until(lambda: all(safety(node).values()), "every node to be safe to stop")


def await_hold(node):
    wait_until(lambda: "holding the stop" in node.log, f"{node.name} to hold its stop")


def has_exited(node):
    return node.process.poll() is not None


def test_a_node_that_lacks_a_few_large_messages_is_not_ready_and_is_needed(cluster, cleanup, connect):
    bed = cluster(started=False)
    first, second, lagging = bed.nodes
    link = cleanup.enter_context(contextlib.closing(SlowLink(lagging, bed.nodes)))
    bed.start(*bed.nodes)
    await_all_safe(first)
    channel = connect(first)
    for queue in map(str, range(100)):
        channel.queue_declare(queue, durable=True)
        if leader_of(bed, queue) is not lagging:
            break

    def fall_behind():
        link.bytes_per_second = 200_000
        for _ in range(4):
            channel.basic_publish("", queue, bytes(4 << 20))

    def check_and_catch_up():
        assert safety(first) == {"n1": False, "n2": False, "n3": True}
        wait_until(lambda: reason(second).endswith("n3 is not up to date"), "the reason to name the lagging node")
        assert api_of(first).status("GET", QUORUM_CHECK) == 503
        assert [bed.is_ready(node) for node in bed.nodes] == [True, True, False]
        link.bytes_per_second = None
        bed.wait_ready(lagging)
        await_all_safe(first)

    fall_behind()
    # The others are needed at once, before the node has been behind for long enough to give up its clients.
    assert not safety(second)["n1"]
    wait_until(lambda: not bed.is_ready(lagging), "the lagging node to fail /readyz")
    check_and_catch_up()

    warnings = lagging.log.count("far behind")
    lagging.signal(signal.SIGSTOP)
    channel.queue_declare("answered once its lease has lapsed", durable=True)
    fall_behind()
    lagging.signal(signal.SIGCONT)

    def has_noticed_and_was_never_ready():
        assert not bed.is_ready(lagging)
        return lagging.log.count("far behind") > warnings

    wait_until(has_noticed_and_was_never_ready, "the lagging node to learn how much it lacks")
    check_and_catch_up()


def test_nodes_stay_ready_under_a_flood(cluster, flood):
    bed = cluster()
    load = flood(bed.nodes)
    for _ in range(2):
        load.await_round()
        assert all(map(bed.is_ready, bed.nodes))
    await_all_safe(bed.nodes[0])
    assert load.finish() == []
    assert [node.name for node in bed.nodes if "far behind" in node.log] == []


def test_a_node_is_ready_although_one_of_its_shards_has_lost_its_majority(cluster):
    bed = cluster(5)
    bed.await_members(bed.nodes)
    names = {replica["member"] for replica in bed.status(bed.nodes[0])["groups"][1]["replicas"]}
    survivor, *victims = (node for node in bed.nodes if node.name in names)
    bed.kill(survivor, *victims)
    bed.start(survivor)
    for node in bed.others(survivor):
        bed.wait_ready(node)
    assert not safety(survivor)[survivor.name]


def test_a_stop_is_held_while_a_peer_is_down_and_the_node_serves_on(cluster, connect):
    bed = cluster(3, *HOLD)
    first, held, down = bed.nodes
    bed.kill(down)
    held.signal(signal.SIGTERM)
    await_hold(held)
    channel = connect(held)
    channel.queue_declare("jobs", durable=True)
    channel.basic_publish("", "jobs", b"confirmed during the hold")
    assert bed.is_ready(first) and bed.is_ready(held)
    assert reason(held).endswith("n3 is down")

    bed.start(down)
    assert bed.await_exit(held) == 0
    assert connect(down).basic_get("jobs")[2] == b"confirmed during the hold"

    first.signal(signal.SIGTERM)
    await_hold(first)
    first.signal(signal.SIGINT)
    assert bed.await_exit(first) == 0


def test_two_that_stop_at_once_take_turns_and_all_that_stop_at_once_do_not(cluster, workload):
    bed = cluster(3, *HOLD)
    load = workload(bed)
    pair = bed.nodes[1:]
    with load.exposing(*pair):
        for node in pair:
            node.signal(signal.SIGTERM)
        wait_until(lambda: any(map(has_exited, pair)), "one of the two to stop")
        held, gone = sorted(pair, key=has_exited)
        assert bed.await_exit(gone) == 0
        await_hold(held)
        load.await_progress()
        bed.start(gone)
        assert bed.await_exit(held) == 0
        bed.start(held)
    assert load.finish() == {}

    for node in bed.nodes:
        node.signal(signal.SIGTERM)
    assert [bed.await_exit(node) for node in bed.nodes] == [0, 0, 0]


@pytest.mark.parametrize("size", [1, 2])
def test_a_stop_that_can_never_be_safe_is_not_held(cluster, size):
    bed = cluster(size, *HOLD)
    assert bed.terminate(bed.nodes[0]) == 0
    assert "holding the stop" not in bed.nodes[0].log


def test_a_hold_ends_at_its_limit_or_when_the_node_has_long_served_nobody(cluster):
    bed = cluster(started=False)
    patient, hasty, down = bed.nodes
    patient.argv += HOLD
    hasty.argv += ["--stop-wait", "1s"]
    bed.start(*bed.nodes)
    bed.kill(down)
    assert bed.terminate(hasty) == 0
    assert "--stop-wait has passed" in hasty.log
    # With no memory of others that wanted to stop, it cannot take this for the stop of all.
    bed.kill(patient)
    patient.start()
    wait_until(lambda: patient.log.count("running with") == 2, "the node to run")
    assert bed.terminate(patient) == 0
    assert "holding the stop" in patient.log
