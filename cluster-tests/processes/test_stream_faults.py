"""Streams whose nodes die, lose power or lose their disks, and streams that move."""

import json
import subprocess

import pytest
from streamkit import Code, at_offset, at_time, offsets, texts

from cluster import quorate_binary
from faultkit.waiting import PATIENCE, wait_until
from operating import api_of, leader_of, output
from streaming import padded, read_stream, store_offset, stream_client, write_stream


class Flow:
    """A publisher that never waits for its confirms, and a reader, on one node."""

    def __init__(self, node, stream):
        self.writing, self.reading = stream_client(node), stream_client(node)
        self.publisher = self.writing.publisher(stream)
        self.subscription = self.reading.subscribe(stream)
        self.sent = []

    def send(self, count=300):
        bodies = padded(count, 1000, len(self.sent))
        self.writing.write(self.publisher.frame(dict(enumerate(bodies, len(self.sent)))))
        self.sent += bodies

    def assert_undisturbed(self):
        assert self.publisher.wait_for_confirms(len(self.sent)) == list(range(len(self.sent)))
        records = self.subscription.take(len(self.sent))
        assert (offsets(records), texts(records)) == (list(range(len(self.sent))), self.sent)
        assert self.writing.metadata_updates == self.reading.metadata_updates == []


def test_the_death_of_a_leader_is_only_a_pause(cluster):
    bed = cluster(with_streams=True)
    write_stream(bed.nodes[0], "log", [])
    leader = leader_of(bed, "log")
    flow = Flow(bed.others(leader)[0], "log")
    flow.send()
    flow.publisher.wait_for_confirms(1)
    flow.send()
    bed.kill(leader)
    flow.send()
    flow.assert_undisturbed()


def test_a_stream_in_use_moves_round_the_cluster_unnoticed(cluster):
    bed = cluster(with_streams=True)
    write_stream(bed.nodes[0], "log", [])
    store_offset(bed.nodes[0], "log", "reader", 7)
    flow = Flow(bed.nodes[0], "log")
    for node in bed.others(leader_of(bed, "log")):
        flow.send()
        assert output("cluster", "move", "log", node.name, "--http", node.http_url) == "The queue has moved.\n"
    flow.send()
    flow.assert_undisturbed()
    assert flow.reading.query_offset("log", "reader") == (Code.OK, 7)
    assert texts(read_stream(bed.nodes[1], "log", flow.sent[-1])) == flow.sent


def test_a_node_without_a_replica_serves_a_stream(cluster):
    bed = cluster(4, with_streams=True)
    bed.await_members(bed.nodes)
    write_stream(bed.nodes[0], "log", [])
    members = api_of(bed.nodes[0]).get("queues/%2F/log")["members"]
    [outsider] = [node for node in bed.nodes if node.name not in members]
    flow = Flow(outsider, "log")
    flow.send()
    bed.kill(leader_of(bed, "log"))
    flow.send()
    flow.assert_undisturbed()


@pytest.mark.parametrize("size", [1, 3])
def test_power_loss_takes_nothing_confirmed_and_changes_no_offset(cluster, size):
    bed = cluster(size, with_disks=True, with_streams=True)
    node = bed.nodes[-1]
    bodies, seen, confirmed = padded(15_000, 1000), [], 0
    write_stream(node, "log", [])
    for end in 5000, 10_000, 15_000:
        client = stream_client(node)
        assert client.query_sequence("log", "writer")[1] >= confirmed
        publisher = client.publisher("log", "writer")
        for first in range(confirmed, end, 250):
            client.write(publisher.frame(dict(enumerate(bodies[first : min(end, first + 250)], first + 1))))
        confirmed = publisher.wait_for_confirms(1 if end < len(bodies) else end - confirmed)[-1]
        seen.append(read_stream(node, "log", bodies[confirmed - 1]))
        store_offset(node, "log", "reader", confirmed)
        bed.cut_power(*bed.nodes)
        bed.start(*bed.nodes)
        assert stream_client(node).query_offset("log", "reader") == (Code.OK, confirmed)
    records = read_stream(bed.nodes[0], "log", bodies[-1])
    assert (offsets(records), texts(records)) == (list(range(len(bodies))), bodies)
    assert all(earlier == records[: len(earlier)] for earlier in seen)


def test_each_disk_is_wiped_in_turn_and_offsets_and_times_are_still_found(cluster):
    bed = cluster(with_streams=True)
    bodies = padded(3000, 10_000)
    write_stream(bed.nodes[0], "log", bodies, writer="writer")
    chunk = stream_client(bed.nodes[0]).subscribe("log", at_offset(1500)).next_chunk()
    for victim in bed.nodes:
        victim.kill()
        bed.wipe(victim)
        bed.start(victim)
        bed.await_members(bed.nodes)
    client = stream_client(bed.nodes[0])
    assert client.subscribe("log", at_offset(1500)).next_chunk() == chunk
    found = client.subscribe("log", at_time(chunk.timestamp)).next_chunk()
    assert found.timestamp == chunk.timestamp and found.first_offset <= chunk.first_offset
    assert client.query_sequence("log", "writer") == (Code.OK, len(bodies))
    assert texts(read_stream(bed.nodes[2], "log", bodies[-1])) == bodies


def test_the_turn_passes_on_when_the_active_readers_node_dies(cluster):
    bed = cluster(with_streams=True)
    write_stream(bed.nodes[0], "log", ["first"])
    group = {"single-active-consumer": "true", "name": "billing"}
    active = stream_client(bed.nodes[0]).subscribe("log", properties=group)
    active.activate()
    waiting = stream_client(bed.nodes[1]).subscribe("log", properties=group)
    assert texts(active.take(1)) == ["first"]
    bed.kill(bed.nodes[0])
    write_stream(bed.nodes[2], "log", ["second"])
    waiting.activate(at_offset(1))
    assert texts(waiting.take(1)) == ["second"]


def test_many_readers_far_apart_get_their_parts_and_retention_frees_the_disk(cluster):
    bed = cluster(1, with_streams=True)
    [node] = bed.nodes
    command = [quorate_binary().with_name("streamload"), "--addresses", "%s:%d" % node.stream_address]
    arguments = "--name log --keep --size 1000 --count 300000 --readers 50 --timeout 60".split()
    done = subprocess.run([*command, *arguments], capture_output=True, timeout=PATIENCE * 4, check=True)
    assert json.loads(done.stdout)["delivered"] == 300_000
    full = bed.stored_bytes(node)
    definition = {"max-length-bytes": 1_000_000, "stream-max-segment-size-bytes": 100_000}
    api_of(node).put("policies/%2F/short", {"pattern": "log", "definition": definition, "apply-to": "streams"})
    write_stream(node, "log", padded(2000, 1000))
    wait_until(lambda: api_of(node).get("queues/%2F/log")["first_offset"] >= 300_000, "retention")
    wait_until(lambda: bed.stored_bytes(node) < full - 200_000_000, "the disk to be freed")
