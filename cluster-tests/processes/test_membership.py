"""Growing, shrinking, replacing and recovering."""

from collections import Counter

import pytest

from faultkit.testbed import quorate
from faultkit.waiting import wait_until


def remove(member, through):
    return quorate("cluster", "remove", member, "--http", through.http_url)


def drain(channel, queue):
    return [body for _, _, body in iter(lambda: channel.basic_get(queue, auto_ack=True), (None, None, None))]


def add_two_to_a_single_node(bed):
    """Nothing is started: the first node learns of the others when it restarts."""
    newcomers = [bed.add_node([]) for _ in range(2)]
    for node in bed.nodes:
        node.argv = bed.quorate_command(node, bed.nodes)
    return newcomers


def test_one_node_grows_to_three_and_its_queues_outlive_it(cluster, workload):
    bed = cluster(1)
    load = workload(bed)
    (first,) = bed.nodes
    newcomers = add_two_to_a_single_node(bed)
    with load.exposing(first):
        assert bed.terminate(first) == 0
        bed.start(first)
    bed.start(*newcomers)
    load.add(newcomers[0], newcomers[1])
    load.add(newcomers[1], first)
    bed.await_members(bed.nodes)
    load.await_progress()
    load.expose(first)
    first.kill()
    assert load.finish() == {}


def test_two_nodes_killed_just_after_joining_carry_on_without_the_founder(cluster, connect):
    bed = cluster(1)
    (first,) = bed.nodes
    channel = connect(first)
    channel.queue_declare("kept", durable=True)
    channel.basic_publish("", "kept", b"before")
    newcomers = add_two_to_a_single_node(bed)
    first.kill()
    bed.start(first)
    bed.start(*newcomers)
    bed.await_members(bed.nodes)
    # Until their first checkpoint, only their logs tell the newcomers of each other.
    bed.kill(*bed.nodes)
    bed.start(*newcomers)
    assert drain(connect(newcomers[0]), "kept") == [b"before"]


def test_three_nodes_grow_to_five_and_shrink_to_another_three(cluster, workload):
    bed = cluster()
    load = workload(bed, rate=100)
    founders = list(bed.nodes)
    newcomers = [bed.add_node(founders) for _ in range(2)]
    bed.start(*newcomers)
    load.add(newcomers[0], newcomers[1])
    load.add(newcomers[1], founders[2])
    bed.await_members(bed.nodes)

    def shards():
        return bed.status(founders[2])["groups"][1:]

    wait_until(lambda: len({shard["leader"] for shard in shards()} - {""}) == 5, "every node to lead a shard")
    shares = Counter(replica["member"] for shard in shards() for replica in shard["replicas"])
    assert 2 * min(shares[node.name] for node in bed.nodes) > max(shares.values())

    for leaver in founders[:2]:
        load.expose(leaver)
        done = remove(leaver.name, through=founders[2])
        assert (done.returncode, done.stderr) == (0, "")
        assert bed.await_exit(leaver) == 0
        load.await_progress()
    bed.await_members(bed.nodes[2:])
    assert load.finish() == {}


def test_a_dead_node_is_replaced_by_one_of_another_name(cluster, workload):
    bed = cluster()
    load = workload(bed)
    dead, second, third = bed.nodes
    load.expose(dead)
    dead.kill()
    spare = bed.add_node([dead, second, third])
    spare.start()
    assert remove(dead.name, through=second).returncode == 0
    bed.await_members([second, third, spare])
    load.add(spare, third)
    load.expose(second)
    second.kill()
    load.await_progress()

    # It must neither rejoin nor disturb the others.
    dead.start()
    bed.await_exit(dead)
    assert "removed" in dead.log
    assert load.finish() == {}


def test_a_removed_node_is_told_so_by_peers_that_it_never_met(cluster):
    bed = cluster()
    first, second, dead = bed.nodes
    dead.kill()
    heir = bed.add_node([first, second])
    heir.start()
    assert remove(dead.name, through=first).returncode == 0
    bed.await_members([first, second, heir])
    for leaver in first, second:
        assert remove(leaver.name, through=heir).returncode == 0
        assert bed.await_exit(leaver) == 0
    bed.await_members([heir])

    dead.argv = bed.quorate_command(dead, [dead, heir])
    dead.start()
    bed.await_exit(dead)
    assert "removed" in dead.log


def test_nodes_move_to_other_addresses_one_by_one(cluster, workload):
    bed = cluster()
    load = workload(bed)
    for mover in bed.nodes:
        with load.exposing(mover):
            mover.kill()
            mover.cluster_port += len(bed.nodes)
            mover.argv = bed.quorate_command(mover, bed.nodes)
            bed.start(mover)
    assert load.finish() == {}


def test_after_two_disks_are_lost_the_third_is_recovered_and_the_cluster_grows_back(cluster, connect):
    bed = cluster()
    *lost, survivor = bed.nodes
    channel = connect(survivor)
    channel.queue_declare("kept", durable=True)
    # With one node down, whatever is confirmed has reached the survivor.
    lost[0].kill()
    channel.basic_publish("", "kept", b"before")
    lost[1].kill()
    for node in lost:
        bed.wipe(node)
        node.start()
    wait_until(lambda: all("to admit this node" in node.log for node in lost), "the wiped nodes to wait")
    assert bed.terminate(survivor) == 0
    assert quorate("recover", "--data-dir", survivor.data, "--yes").returncode == 0
    bed.start(survivor)
    bed.await_members([survivor, *lost])
    survivor.kill()
    assert drain(connect(lost[0]), "kept") == [b"before"]


def test_replicas_are_spread_over_zones(cluster):
    bed = cluster(started=False)
    zones = {"n1": "east", "n2": "east", "n3": "west", "n4": "north"}
    for node in bed.nodes:
        node.argv += ["--zone", zones[node.name]]
    bed.start(*bed.nodes)
    bed.start(bed.add_node(list(bed.nodes), "--zone", "north"))

    def is_spread(shard):
        return sorted(zones[replica["member"]] for replica in shard["replicas"]) == ["east", "north", "west"]

    wait_until(lambda: all(map(is_spread, bed.status(bed.nodes[0])["groups"][1:])), "a replica in each zone")
    assert {member["name"]: member["zone"] for member in bed.status(bed.nodes[0])["members"]} == zones


def test_a_removal_that_would_lose_the_quorum_is_refused(cluster):
    bed = cluster()
    first, second, dead = bed.nodes
    dead.kill()
    wait_until(lambda: not all(member["reachable"] for member in bed.status(first)["members"]), "the loss to show")
    wait_until(lambda: all(group["leader"] for group in bed.status(first)["groups"]), "new leaders")
    for name, complaint in (second.name, "quorum"), ("stranger", "stranger"):
        done = remove(name, through=first)
        assert done.returncode == 1 and complaint in done.stderr
    assert [member["leaving"] for member in bed.status(first)["members"]] == [False] * 3


@pytest.mark.parametrize("interrupted", [False, True], ids=["undisturbed", "killed while copying"])
def test_a_node_too_far_behind_gets_a_snapshot_from_which_all_can_be_recovered(cluster, connect, interrupted):
    bed = cluster(3, "--retained-log", "64KiB")
    source, _, laggard = bed.nodes
    channel = connect(source)
    channel.queue_declare("backlog", durable=True)
    laggard.kill()
    bodies = [b"%06d" % i * 50_000 for i in range(200)]
    for body in bodies:
        channel.basic_publish("", "backlog", body)
    channel.queue_bind("backlog", "amq.fanout")
    if interrupted:
        laggard.start()
        wait_until(lambda: bed.stored_bytes(laggard) > 10 << 20, "a part of the snapshot")
        bed.kill(laggard, source)
        bed.start(source, laggard)
    else:
        bed.start(laggard)
    assert "snapshot" in laggard.log
    bed.await_members(bed.nodes)
    bed.kill(*bed.nodes)

    refused = quorate("recover", "--data-dir", laggard.data, stdin="no\n")
    assert refused.returncode == 1 and "nothing was changed" in refused.stderr
    assert "n1, n2" in refused.stdout and "may be missing" in refused.stdout
    assert quorate("recover", "--data-dir", laggard.data, stdin="yes\n").returncode == 0
    laggard.argv = bed.quorate_command(laggard, [laggard])
    bed.start(laggard)
    channel = connect(laggard)
    channel.basic_publish("amq.fanout", "", b"after")
    assert drain(channel, "backlog") == [*bodies, b"after"]
