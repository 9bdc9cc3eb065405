"""Links that silently drop every packet, while clients work on every node."""

import time

import pytest

from faultkit.waiting import wait_until

CONNECTION_FORCED = 320
# A cluster gives up on a node after 6 s, and a node on its cluster after 10 s.
LONGER_THAN_EVERY_TIMEOUT = 11


@pytest.mark.parametrize("role", ["leader", "follower"])
def test_a_node_that_is_cut_off_sends_its_clients_away_and_rejoins(cluster, workload, role):
    bed = cluster(with_firewall=True)
    load = workload(bed)
    victim = bed.catalog_leader() if role == "leader" else bed.others(bed.catalog_leader())[0]
    consumer = load.consumer_of(victim)
    with load.exposing(victim):
        bed.firewall.cut(victim, bed.others(victim))
        load.await_progress()
        wait_until(lambda: not bed.is_ready(victim), "the victim to fail /readyz")
        load.await_release(consumer)
        # The leader waits out its own limit. The follower learns from the others that they gave up on it.
        if role == "follower":
            bed.firewall.heal()
        wait_until(lambda: consumer.ending, "the consumer to be disconnected")
        assert consumer.ending.reply_code == CONNECTION_FORCED
        bed.firewall.heal()
        bed.wait_ready(victim)
    assert load.finish() == {}


def test_one_cut_link_evicts_nobody(cluster, workload):
    bed = cluster(with_firewall=True)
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
