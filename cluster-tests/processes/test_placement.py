"""How many replicas a queue has, where they are, and what is left when too many are gone."""

import itertools
from collections import Counter

import pika
import pytest
from mqttkit import Mqtt

from faultkit.testbed import quorate
from faultkit.waiting import wait_for_none, wait_until
from faultkit.workload import BACKLOGS, QUEUES
from operating import api_of, complaint, leader_of, output, publish_all

NAMES = [f"q{number}" for number in range(24)]


def fill(channel, names=NAMES, **arguments):
    for name in names:
        channel.queue_declare(name, durable=True, arguments=arguments)
        channel.basic_publish("", name, name.encode())


def assert_each_has_its_message(channel, names=NAMES):
    for name in names:
        assert [channel.basic_get(name, auto_ack=True)[2] for _ in range(2)] == [name.encode(), None]


def queues_of(node):
    return {queue["name"]: queue for queue in api_of(node).get("queues")}


def await_replicas(node, count):
    wait_for_none(
        lambda: [
            f"{name} to have {count} replicas"
            for name, queue in queues_of(node).items()
            if "moving_to_shard" in queue or len(queue.get("online", ())) != count
        ]
    )


def spread(bed, channel):
    """Makes queues on every shard of five nodes. Returns those that need one of the last two, and the others."""
    definitions = [{"vhost": "/", "name": f"q{number}", "durable": True} for number in range(80)]
    api_of(bed.nodes[0]).post("definitions", {"queues": definitions})
    bed.await_members(bed.nodes)
    doomed = {node.name for node in bed.nodes[3:]}
    queues = queues_of(bed.nodes[0])
    for name in queues:
        channel.basic_publish("", name, name.encode())
    stranded = sorted(name for name, queue in queues.items() if doomed <= set(queue["members"]))
    assert stranded
    return stranded, sorted(queues.keys() - stranded)


def test_five_replicas_outlive_two_nodes(cluster, connect):
    bed = cluster(5)
    channel = connect(bed.nodes[0])
    fill(channel, **{"x-quorum-initial-group-size": 5})
    bed.kill(*bed.nodes[3:])
    assert_each_has_its_message(channel)


@pytest.mark.parametrize(
    "path, setting",
    [
        ("policies/%2F/five", {"pattern": ".", "definition": {"target-group-size": 4}}),
        ("global-parameters/default_queue_replicas", {"value": 5}),
    ],
)
def test_existing_queues_follow_a_setting_up_and_down(cluster, connect, path, setting):
    bed = cluster(5)
    first = bed.nodes[0]
    channel = connect(first)
    fill(channel)
    api_of(first).put(path, setting)
    await_replicas(first, 5)
    api_of(first).delete(path)
    await_replicas(first, 3)
    assert_each_has_its_message(channel)


def test_a_number_of_replicas_must_be_one(cluster):
    reply = api_of(cluster(1).nodes[0]).request("PUT", "global-parameters/default_queue_replicas", {"value": "five"})
    assert reply.status_code == 400 and "must be a positive whole number" in reply.text


def test_a_queue_shows_that_it_lacks_replicas_and_grows_when_it_can(cluster, connect):
    bed = cluster()
    first = bed.nodes[0]
    fill(connect(first), ["wide"], **{"x-quorum-initial-group-size": 5})
    await_replicas(first, 3)
    assert queues_of(first)["wide"]["target_group_size"] == 5
    founders = list(bed.nodes)
    bed.start(*[bed.add_node(founders) for _ in range(2)])
    await_replicas(first, 5)


def test_queues_in_use_move_round_the_cluster_unnoticed(cluster, workload):
    bed = cluster()
    load = workload(bed)
    for queue, node in itertools.product(QUEUES[:3] + BACKLOGS[:1], bed.nodes):
        assert output("cluster", "move", queue, node.name, "--http", node.http_url) == "The queue has moved.\n"
        wait_until(lambda: leader_of(bed, queue) is node, f"{node.name} to lead {queue}")
    assert load.finish() == {}


def test_a_move_outlives_the_node_that_began_it(cluster, connect):
    bed = cluster()
    channel = connect(bed.nodes[0])
    channel.queue_declare("deep", durable=True)
    bodies = [b"%05d" % number * 1000 for number in range(5000)]
    publish_all(bed.nodes[0], "deep", (body.decode() for body in bodies))
    source = leader_of(bed, "deep")
    target = bed.others(source)[0]
    shard = api_of(target).request("POST", "queues/%2F/deep/move", {"node": target.name}).json()["shard"]
    bed.kill(source)
    wait_until(lambda: queues_of(target)["deep"].get("shard") == shard, "the queue to arrive")
    arrived = itertools.islice(connect(target).consume("deep", auto_ack=True), len(bodies))
    assert [body for _, _, body in arrived] == bodies


def test_a_move_that_cannot_be_is_refused_with_its_cause(cluster, connect):
    [node] = cluster(1).nodes
    channel = connect(node)
    channel.queue_declare("durable", durable=True)
    channel.queue_declare("transient")
    for queue, member, cause in [
        ("absent", node.name, "absent"),
        ("transient", node.name, "only a durable queue can move"),
        ("durable", "nobody", "no member named 'nobody'"),
    ]:
        assert cause in complaint("cluster", "move", queue, member, "--http", node.http_url)


def test_a_replay_goes_on_after_its_queue_has_moved(cluster, connect):
    bed = cluster()
    api, channel = api_of(bed.nodes[0]), connect(bed.nodes[0])
    channel.queue_declare("dead", durable=True)
    fill(channel, ["work"], **{"x-dead-letter-exchange": "", "x-dead-letter-routing-key": "dead"})
    channel.basic_reject(channel.basic_get("work")[0].delivery_tag, requeue=False)
    wait_until(lambda: api.get("queues/%2F/dead")["messages"], "the dead letter")
    plan = api.get("queues/%2F/dead/replay")
    output("cluster", "move", "dead", bed.others(leader_of(bed, "dead"))[0].name, "--http", bed.nodes[0].http_url)
    assert api.get("queues/%2F/dead/messages")["queue_id"] == plan["queue_id"]
    api.post("queues/%2F/dead/replay", {"cursor": plan["cursor"]})
    assert next(channel.consume("work"))[2] == b"work"


def test_a_rebalance_gives_new_nodes_their_share(cluster, workload):
    bed = cluster()
    load = workload(bed, rate=50, with_new_queues=False)
    founders = list(bed.nodes)
    bed.start(*[bed.add_node(founders) for _ in range(2)])
    bed.await_members(bed.nodes)
    assert api_of(founders[0]).status("POST", "rebalance/queues") == 204

    def uneven():
        led = Counter(queue.get("leader") for queue in queues_of(founders[0]).values())
        counts = [led[node.name] for node in bed.nodes]
        return [] if max(counts) - min(counts) <= 1 else [f"{led} to be even"]

    wait_for_none(uneven)
    assert load.finish() == {}


def test_a_shard_without_a_majority_holds_up_only_those_who_need_it(cluster, connect):
    bed = cluster(5)
    first = bed.nodes[0]
    channel = connect(first)
    stranded, others = spread(bed, channel)
    bed.kill(*bed.nodes[3:])
    waiting = channel.connection.channel()
    waiting.basic_publish("", stranded[0], b"waits", pika.BasicProperties(delivery_mode=2))
    assert_each_has_its_message(channel, others)
    fresh = [f"new-{number}" for number in range(40)]
    fill(channel, fresh)
    assert_each_has_its_message(channel, fresh)
    wait_until(lambda: f"'{stranded[0]}'" in api_of(first).request("GET", "health/cluster").text, "health to name it")
    bed.start(*bed.nodes[3:])
    assert [waiting.basic_get(stranded[0], auto_ack=True)[2] for _ in range(2)] == [stranded[0].encode(), b"waits"]


def await_level_replicas(bed):
    wait_until(
        lambda: all(each["lag"] == 0 for group in bed.status(bed.nodes[0])["groups"] for each in group["replicas"]),
        "every replica to have every message",
    )


def lost_shards(node):
    reply = api_of(node).request("GET", "cluster/lost-shards")
    return reply.json() if reply.ok else []


def test_a_rebuild_waits_for_room_and_outlasts_a_recovery(cluster, connect):
    bed = cluster(5)
    spread(bed, connect(bed.nodes[0]))
    await_level_replicas(bed)
    bed.kill(*bed.nodes[3:])
    wait_until(lambda: lost_shards(bed.nodes[0]), "the loss to be known")
    shard = lost_shards(bed.nodes[0])[0]
    survivor = next(node for node in bed.nodes if node.name == shard["survivor"])
    usual = list(survivor.argv)
    bed.kill(survivor)
    survivor.argv += ["--disk-free-limit", "1000000GiB"]
    survivor.start()
    asked = bed.others(survivor)[0]
    wait_until(lambda: shard in lost_shards(asked), "the survivor to be back")
    path = f"cluster/lost-shards/{shard['shard']}/rebuild"
    assert api_of(asked).status("POST", path, {"survivor": survivor.name}) == 202
    wait_until(lambda: "waits for more free disk" in survivor.log, "the rebuild to wait")
    bed.kill(*bed.nodes[:3])
    assert quorate("recover", "--data-dir", survivor.data, "--yes").returncode == 0
    survivor.argv = usual
    bed.start(survivor)
    assert_each_has_its_message(connect(survivor), [queue["name"] for queue in shard["queues"]])


def test_the_loss_of_mqtt_sessions_is_named(cluster, connect, vhost_on):
    bed = cluster(5, protocols=["mqtt"])
    first = bed.nodes[0]
    spread(bed, connect(first))
    for _ in range(80):  # as many as reach every shard
        Mqtt(vhost_on(bed)).resume("meter", node=0).disconnect()
    bed.kill(*bed.nodes[3:])

    def lost():
        return [each for shard in lost_shards(first) for each in shard["queues"] if each["vhost"] != "/"]

    wait_until(lost, "the loss to be known")
    assert {(each["kind"], each["name"]) for each in lost()} == {("MQTT sessions and retained messages", "")}
    vhost = lost()[0]["vhost"]
    told = quorate("cluster", "rebuild", "--http", first.http_url, stdin="no\n").stdout
    assert f"  MQTT sessions and retained messages in vhost '{vhost}'\n" in told
    check = f"health/checks/quorum-queues-without-elected-leaders/vhost/{vhost}"
    wait_until(lambda: "MQTT sessions" in api_of(first).request("GET", check).text, "the health check to name them")


def test_lost_shards_are_rebuilt_while_the_others_serve(cluster, connect):
    bed = cluster(5)
    first = bed.nodes[0]
    channel = connect(first)
    stranded, others = spread(bed, channel)
    rebuild = "cluster", "rebuild", "--http", first.http_url
    assert output(*rebuild) == "No shard has lost its majority. Nothing was changed.\n"
    await_level_replicas(bed)
    bed.kill(*bed.nodes[3:])

    def listed():
        return sorted(queue["name"] for shard in lost_shards(first) for queue in shard["queues"])

    wait_until(lambda: listed() == stranded, "the loss to be known")
    told = output(*rebuild, stdin="yes\n")
    assert "with n4 and n5." in told or "with n5 and n4." in told
    assert [name for name in stranded + others if f"queue '{name}'" in told] == stranded
    output("cluster", "remove", *(node.name for node in bed.nodes[3:]), "--http", first.http_url)
    bed.await_members(bed.nodes[:3])
    assert_each_has_its_message(channel, stranded + others)
