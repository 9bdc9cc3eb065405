"""Disks that are wiped, lose power, hang, fill up or rot; and the memory alarm."""

import pytest
from pika.exceptions import AMQPConnectionError

from faultkit.flood import amqpload, complaints_of
from faultkit.waiting import wait_until

MIB = 1 << 20


def test_each_disk_is_wiped_in_turn_so_that_no_first_copy_is_left(cluster, workload):
    bed = cluster(protocols=["mqtt"])
    load = workload(bed)
    for victim in bed.nodes:
        with load.exposing(victim):
            victim.kill()
            bed.wipe(victim)
            load.await_progress()
            bed.start(victim)
    bed.await_members(bed.nodes)
    assert load.finish() == {}


def test_a_wiped_founder_waits_for_the_others_instead_of_founding_again(cluster, workload):
    bed = cluster()
    load = workload(bed)
    founder, *others = bed.nodes
    with load.exposing(*bed.nodes):
        bed.kill(*bed.nodes)
        bed.wipe(founder)
        founder.start()
        others[0].start()
        wait_until(lambda: "to admit this node" in founder.log, "the founder to wait for a majority")
        assert not bed.is_ready(founder) and not bed.is_ready(others[0])
        bed.start(others[1])
        bed.await_members(bed.nodes)
    assert load.finish() == {}


@pytest.mark.parametrize("size", [1, 3])
def test_power_loss_just_after_the_first_start_and_again_later(cluster, workload, size):
    bed = cluster(size, with_disks=True, protocols=["mqtt"])
    load = workload(bed)
    for victims in [bed.nodes, bed.nodes[:1], bed.nodes]:
        with load.exposing(*victims):
            bed.cut_power(*victims)
            bed.start(*victims)
    assert load.finish() == {}


@pytest.mark.parametrize("file", ["quorate-store.new", "quorate-store"])
def test_power_loss_during_the_first_start(cluster, workload, file):
    bed = cluster(started=False, with_disks=True)
    for node in bed.nodes:
        node.start()
    store = bed.nodes[0].data
    wait_until(lambda: (store / file).exists() or (store / "quorate-store").exists(), "the first write")
    bed.cut_power(*bed.nodes)
    bed.start(*bed.nodes)
    assert workload(bed).finish() == {}


def test_a_stalled_disk_fails_over_like_a_dead_node(cluster, workload):
    bed = cluster(with_disks=True)
    load = workload(bed)
    victim = bed.catalog_leader()
    consumers = load.consumers_of(victim)
    with load.exposing(victim):
        with bed.disks[victim.name].stalled():
            load.await_progress()
            load.await_release(*consumers)
            assert not bed.is_ready(victim)
        bed.wait_ready(victim)
    assert load.finish() == {}


def await_blocked(load, nodes, blocked):
    wait_until(lambda: all(load.publisher_of(node).is_blocked == blocked for node in nodes), f"blocked to be {blocked}")


def test_one_disk_that_runs_low_blocks_publishers_everywhere_until_there_is_room(cluster, workload):
    bed = cluster(with_disks=True)
    load = workload(bed)
    disk = bed.disks["n2"]
    disk.fill(leaving=30 * MIB)
    await_blocked(load, bed.nodes, True)
    assert all(map(bed.is_ready, bed.nodes))
    disk.make_room()
    await_blocked(load, bed.nodes, False)
    assert load.finish() == {}


@pytest.mark.parametrize("count", [1, 3])
def test_full_disks_lose_nothing_and_recover_once_there_is_room(cluster, workload, count):
    bed = cluster(3, "--disk-free-limit", "0", with_disks=True)
    load = workload(bed, rate=300)
    victims = bed.nodes[:count]
    with load.exposing(*victims):
        for node in victims:
            bed.disks[node.name].fill()
            wait_until(lambda: "is now free for purges" in node.log, "the node to give up its reserve")
            bed.disks[node.name].fill()
        wait_until(lambda: sum("disk is full" in node.log for node in victims) > count // 2, "writes to fail")
        wait_until(lambda: not any(map(bed.is_ready, victims)), "the victims to fail /readyz")
        load.await_progress()
        for node in victims:
            bed.disks[node.name].make_room()
        for node in victims:
            bed.wait_ready(node)
    assert load.finish() == {}


def test_a_node_started_on_a_full_disk_waits_for_room(cluster, workload):
    bed = cluster(with_disks=True)
    load = workload(bed)
    victim = bed.nodes[0]
    with load.exposing(victim):
        victim.kill()
        bed.disks[victim.name].fill()
        victim.start()
        wait_until(lambda: "disk is full" in victim.log, "the log to say why it waits")
        load.await_progress()
        bed.disks[victim.name].make_room()
        bed.wait_ready(victim)
    assert load.finish() == {}


def test_publishers_cannot_fill_small_disks_so_far_that_consumers_cannot_empty_them(cluster, cleanup):
    bed = cluster(with_disks=True, disk_size=128 * MIB)
    node = bed.nodes[0]
    arguments = "--count 150000 --in-flight 150000 --ack-every 100"
    publisher = cleanup.enter_context(amqpload([node], f"--mode publish {arguments}"))
    cleanup.callback(publisher.kill)

    def alarms():
        return [member["alarm"] for member in bed.status(node)["members"]]

    wait_until(lambda: "low on disk" in alarms(), "the alarm")
    consumer = cleanup.enter_context(amqpload([node], f"--mode consume {arguments}"))
    cleanup.callback(consumer.kill)
    assert complaints_of(publisher) == complaints_of(consumer) == []
    wait_until(lambda: not any(alarms()), "the alarm to end")
    assert [each.name for each in bed.nodes if "disk is full" in each.log] == []


def test_a_memory_alarm_blocks_publishers_everywhere_and_ends_with_its_node(cluster, workload):
    bed = cluster()
    load = workload(bed)
    victim, *others = bed.nodes
    with load.exposing(victim):
        victim.kill()
        victim.argv += ["--memory-limit", "1MiB"]
        bed.start(victim)
        await_blocked(load, others, True)
        assert "low on memory" in [member["alarm"] for member in bed.status(others[0])["members"]]
        victim.kill()
        await_blocked(load, others, False)
        del victim.argv[-2:]
        bed.start(victim)
    assert load.finish() == {}


def largest(node, pattern):
    return max(node.data.rglob(pattern), key=lambda file: file.stat().st_size)


def flip_a_byte(file, within=None):
    contents = bytearray(file.read_bytes())
    contents[contents.index(within) if within else len(contents) // 2] ^= 0xFF
    file.write_bytes(contents)


@pytest.mark.parametrize("damage", [flip_a_byte, lambda file: file.unlink()], ids=["corrupt", "missing"])
def test_a_damaged_log_stops_its_node_and_the_advice_heals_it(cluster, workload, damage):
    bed = cluster()
    load = workload(bed)
    victim = bed.nodes[0]
    with load.exposing(victim):
        victim.kill()
        damage(largest(victim, "*.log"))
        victim.start()
        assert bed.await_exit(victim) == 1
        last_line = victim.log.splitlines()[-1]
        assert "is damaged" in last_line and "empty the directory" in last_line
        bed.wipe(victim)
        bed.start(victim)
    assert load.finish() == {}


def test_a_corrupt_body_stops_the_node_instead_of_reaching_a_client(cluster, connect):
    bed = cluster(1)
    (node,) = bed.nodes
    bodies = [bytes([i]) * 100_000 for i in range(100, 120)]
    marker = node.data / "quorate-store" / "FORMAT"
    wait_until(lambda: marker.read_text() != "Quorate data format 1\n", "the format to rise")
    channel = connect(node)
    channel.queue_declare("backlog", durable=True)
    for body in bodies:
        channel.basic_publish("", "backlog", body)
    channel.connection.close()
    assert bed.terminate(node) == 0
    flip_a_byte(largest(node, "bulk/*"), within=bodies[-1])
    node.start()
    wait_until(lambda: bed.is_ready(node) or node.process.poll(), "the node to start or refuse")
    with pytest.raises(AMQPConnectionError):
        channel = connect(node)
        for body in bodies:
            assert channel.basic_get("backlog", auto_ack=True)[2] == body
    assert bed.await_exit(node) == 1
    assert "is damaged" in node.log.splitlines()[-1]
