"""Links that drop or refuse every packet, while clients work on every node."""

import time

import pytest

from faultkit.firewall import DROP, RESET
from faultkit.waiting import wait_until

# A cluster gives up on a node after 6 s, and a node on its cluster after 10 s.
LONGER_THAN_EVERY_TIMEOUT = 11


@pytest.mark.parametrize("role", ["leader", "follower"])
def test_a_node_that_is_cut_off_sends_its_clients_away_and_rejoins(cluster, workload, role):
    bed = cluster(with_firewall=True, protocols=["mqtt"])
    load = workload(bed)
    victim = bed.catalog_leader() if role == "leader" else bed.others(bed.catalog_leader())[0]
    consumers = load.consumers_of(victim)
    with load.exposing(victim):
        bed.firewall.cut(victim, bed.others(victim))
        load.await_progress()
        wait_until(lambda: not bed.is_ready(victim), "the victim to fail /readyz")
        load.await_release(*consumers)
        # The leader waits out its own limit. The follower learns from the others that they gave up on it.
        if role == "follower":
            bed.firewall.heal()
        wait_until(lambda: all(each.ending for each in consumers), "the consumers to be disconnected")
        assert [each.ending for each in consumers if not each.was_sent_away] == []
        bed.firewall.heal()
        bed.wait_ready(victim)
    assert load.finish() == {}


def test_one_cut_link_evicts_nobody(cluster, workload):
    bed = cluster(with_firewall=True, protocols=["mqtt"])
    load = workload(bed)
    leader = bed.catalog_leader()
    for one, other, seconds in (leader, bed.others(leader)[0], LONGER_THAN_EVERY_TIMEOUT), (*bed.others(leader), 0):
        bed.firewall.cut(one, [other])
        end = time.monotonic() + seconds
        load.await_progress()
        while time.monotonic() < end:
            load.await_progress()
        assert bed.firewall.dropped() > 0
        bed.firewall.heal()
        load.await_progress()
    assert load.finish() == {}


def test_a_link_that_works_one_way_or_looks_like_a_closed_port_evicts_nobody(cluster, workload):
    bed = cluster(with_firewall=True)
    load = workload(bed)
    leader = bed.catalog_leader()
    follower = bed.others(leader)[0]
    outward, inward = (leader, follower), (follower, leader)
    for pairs, verdict in ([outward], DROP), ([inward], DROP), ([outward, inward], RESET):
        bed.firewall.block(pairs, verdict)
        load.await_progress()
        assert bed.firewall.dropped() > 0
        bed.firewall.heal()
        load.await_progress()
    assert load.finish() == {}


def test_five_nodes_split_into_two_and_three(cluster, workload):
    bed = cluster(5, with_firewall=True, protocols=["mqtt"])
    load = workload(bed, rate=100)
    minority, majority = bed.nodes[:2], bed.nodes[2:]
    with load.exposing(*minority):
        for node in minority:
            bed.firewall.cut(node, majority)
        wait_until(lambda: not any(map(bed.is_ready, minority)), "the minority to fail /readyz")
        # A queue with two replicas in the minority waits, and that costs the majority's clients no error.
        for node in minority:
            verdict = f"taking {node.name} for dead"
            wait_until(lambda: any(verdict in each.log for each in majority), f"the majority to give up on {node.name}")
        bed.firewall.heal()
        for node in minority:
            wait_until(lambda: "closing all connections" in node.log, f"{node.name} to learn of it")
            bed.wait_ready(node)
    assert load.finish() == {}
