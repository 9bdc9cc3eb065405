"""Processes that are killed, frozen or stopped, while clients work on every node."""

import signal
import socket

from faultkit.flood import amqpload, complaints_of
from faultkit.waiting import wait_until


def test_sigkill_of_each_node_and_then_of_all(cluster, workload):
    bed = cluster(protocols=["mqtt"])
    load = workload(bed)
    for victim in bed.nodes:
        consumers = load.consumers_of(victim)
        with load.exposing(victim):
            victim.kill()
            load.await_release(*consumers)
            load.await_progress()
            bed.start(victim)
    with load.exposing(*bed.nodes):
        bed.kill(*bed.nodes)
        bed.start(*bed.nodes)
    assert load.finish() == {}


def test_nodes_with_the_threads_of_a_large_machine_keep_a_backlog_through_kills(cluster, workload, cleanup):
    bed = cluster(3, "--loops", "8")
    load = workload(bed)
    backlog = "--queues 12 --publishers 12 --consumers 12 --size 60000 --count 2400 --window 20"
    publisher = cleanup.enter_context(amqpload(bed.nodes[:2], f"--mode publish {backlog}"))
    cleanup.callback(publisher.kill)
    with load.exposing(bed.nodes[2]):
        bed.kill(bed.nodes[2])
        bed.start(bed.nodes[2])
    assert complaints_of(publisher) == []
    with load.exposing(*bed.nodes):
        bed.kill(*bed.nodes)
        bed.start(*bed.nodes)
    assert complaints_of(amqpload(bed.nodes, f"--mode consume {backlog}")) == []
    assert load.finish() == {}


def test_a_node_that_restarts_at_once_again_and_again(cluster, workload):
    bed = cluster(protocols=["mqtt"])
    load = workload(bed)
    for victim in bed.nodes * 2:
        with load.exposing(victim):
            victim.kill()
            bed.start(victim)
    assert load.finish() == {}


def test_sigkill_of_a_lone_node(cluster, workload):
    bed = cluster(1, protocols=["mqtt"])
    load = workload(bed)
    for _ in range(2):
        with load.exposing(*bed.nodes):
            bed.kill(*bed.nodes)
            bed.start(*bed.nodes)
    assert load.finish() == {}


def test_five_nodes_lose_one_and_then_another(cluster, workload):
    bed = cluster(5)
    bed.await_members(bed.nodes)
    load = workload(bed, rate=100)
    for victim in bed.nodes[0], bed.nodes[3]:
        with load.exposing(victim):
            victim.kill()
            load.await_progress()
            bed.start(victim)
    assert load.finish() == {}


def test_a_minority_confirms_nothing_and_carries_on_with_the_majority(cluster, workload):
    bed = cluster(protocols=["mqtt"])
    load = workload(bed)
    survivor, *victims = bed.nodes
    publisher = load.publisher_of(survivor)
    with load.exposing(*bed.nodes):
        bed.kill(*victims)
        wait_until(lambda: not bed.is_ready(survivor), "the survivor to lose its lease")
        confirmed, waiting = load.ledger.confirmed, len(publisher.unconfirmed)
        wait_until(lambda: len(publisher.unconfirmed) > waiting + 50 or publisher.ending, "more publishes")
        assert load.ledger.confirmed == confirmed
        bed.start(*victims)
        bed.wait_ready(survivor)
    assert load.finish() == {}


def test_a_frozen_leader_is_replaced_and_drops_its_clients_when_it_wakes(cluster, workload):
    bed = cluster(protocols=["mqtt"])
    load = workload(bed)
    victim = bed.catalog_leader()
    consumers = load.consumers_of(victim)
    with load.exposing(victim):
        victim.signal(signal.SIGSTOP)
        load.await_progress()
        load.await_release(*consumers)
        victim.signal(signal.SIGCONT)
        wait_until(lambda: all(each.ending for each in consumers), "the consumers to be disconnected")
        assert [each.ending for each in consumers if not each.was_sent_away] == []
        bed.wait_ready(victim)
    assert load.finish() == {}


def test_each_node_is_frozen_just_until_the_others_carry_on(cluster, workload):
    bed = cluster()
    load = workload(bed)
    for victim in bed.nodes:
        with load.exposing(victim):
            victim.signal(signal.SIGSTOP)
            load.await_progress()
            victim.signal(signal.SIGCONT)
            bed.wait_ready(victim)
    assert load.finish() == {}


def test_rolling_restart(cluster, workload):
    bed = cluster(protocols=["mqtt"])
    load = workload(bed)
    for victim in bed.nodes:
        consumers = load.consumers_of(victim)
        with load.exposing(victim):
            assert bed.terminate(victim) == 0
            load.await_release(*consumers)
            assert [each.ending for each in consumers if not each.was_sent_away] == []
            bed.start(victim)
    assert load.finish() == {}


def test_sigterm_of_all_at_once(cluster, workload):
    bed = cluster()
    load = workload(bed)
    with load.exposing(*bed.nodes):
        for node in bed.nodes:
            node.signal(signal.SIGTERM)
        assert [bed.await_exit(node) for node in bed.nodes] == [0, 0, 0]
        bed.start(*bed.nodes)
    assert load.finish() == {}


def test_a_node_that_wakes_without_a_majority_is_not_ready_even_for_a_moment(cluster, connect):
    bed = cluster()
    victim, *others = bed.nodes
    victim.signal(signal.SIGSTOP)
    # This is answered once the victim's lease has lapsed.
    connect(others[0]).exchange_declare("changed", durable=True)
    bed.kill(*others)
    with socket.create_connection(("127.0.0.1", victim.http_port)) as probe:
        probe.sendall(b"GET /readyz HTTP/1.1\r\nHost: node\r\n\r\n")
        victim.signal(signal.SIGCONT)
        assert probe.makefile().readline().split()[1] == "503"


def test_a_node_is_killed_wiped_and_stopped_while_the_others_work_flat_out(cluster, flood):
    bed = cluster(3, "--retained-log", "64KiB")
    victim, *others = bed.nodes
    load = flood(others)
    load.await_round()
    wait_until(lambda: any(group["queues"] for group in bed.status(victim)["groups"]), "the next round")
    victim.kill()
    load.await_round()
    bed.start(victim)
    assert "installed a snapshot" in victim.log
    victim.kill()
    bed.wipe(victim)
    bed.start(victim)
    assert bed.terminate(victim) == 0
    assert load.finish() == []
