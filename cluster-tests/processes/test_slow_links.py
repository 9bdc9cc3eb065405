"""Links between nodes on which one message takes longer than any timeout."""

import contextlib
import os
from concurrent.futures import ThreadPoolExecutor

import pytest

from faultkit.waiting import wait_until
from faultkit.wiretap import Wiretap

SIZE = 3 << 20
# So that much takes longer than a silent stream lasts, and than a snapshot's receiver waits for a silent sender.
BYTES_PER_SECOND = 450_000


@pytest.fixture
def tapped(cluster, cleanup):
    bed = cluster(3, "--retained-log", "64KiB", started=False)
    tap = cleanup.enter_context(contextlib.closing(Wiretap(bed.nodes)))
    bed.start(*bed.nodes)
    bed.await_members(bed.nodes)
    return bed, tap


def carried(relay):
    return sum(map(len, relay.dialled))


def test_a_large_message_crosses_once_and_holds_up_no_declaration(tapped, connect):
    bed, tap = tapped
    channel = connect(bed.catalog_leader())
    channel.queue_declare("large", durable=True)
    bystanders = [connect(node) for node in bed.nodes]
    for relay in tap.relays.values():
        relay.bytes_per_second = BYTES_PER_SECOND
    body = os.urandom(SIZE)
    before = {relay: carried(relay) for relay in tap.relays.values()}

    def progress():
        return max(carried(relay) - count for relay, count in before.items())

    with ThreadPoolExecutor() as pool:
        confirmed = pool.submit(channel.basic_publish, "", "large", body)
        wait_until(lambda: progress() > SIZE / 20, "the message to be under way")
        bystanders[0].exchange_declare("meanwhile")
        for bystander in bystanders:
            bystander.exchange_declare("meanwhile", passive=True)
        assert progress() < SIZE
        confirmed.result()
    assert connect(bed.nodes[1]).basic_get("large")[2] == body
    # To the leader, to two followers and to the consumer's node, and then the heartbeats.
    assert sum(map(carried, tap.relays.values())) < 5 * SIZE


def test_a_snapshot_crosses_once(tapped, connect):
    bed, tap = tapped
    source, _, laggard = bed.nodes
    channel = connect(source)
    channel.queue_declare("backlog", durable=True)
    bed.kill(laggard)
    channel.basic_publish("", "backlog", bytes(SIZE))
    # A clean stop checkpoints, which drops the message from the log.
    for node in bed.others(laggard):
        bed.terminate(node)
        bed.start(node)
    relay = tap.relays[laggard.name]
    relay.bytes_per_second, before = BYTES_PER_SECOND, carried(relay)
    bed.start(laggard)
    wait_until(lambda: "installed a snapshot" in laggard.log and carried(relay) - before > SIZE, "the snapshot")
    assert "abandoned" not in laggard.log
    assert carried(relay) - before < 2 * SIZE
