"""The cluster's health, the queues that need attention, and the last ten minutes."""

import json

from pika import spec

from conformance.amqp.amqpkit.wire import Wire
from conformance.management.management_support import PASSWORD, Vhost, assert_has, eventually, fill
from faultkit.waiting import wait_until
from operating import api_of, cells, leader_of, output

TEN_MINUTES = {"lengths_age": 600, "lengths_incr": 5, "msg_rates_age": 600, "msg_rates_incr": 5}


def troubles(api, path="health/queues", **query):
    return [(item["name"], item["problem"]) for item in api.get(path, unacknowledged_age=1, **query)["items"]]


def samples(details):
    return {sample["timestamp"]: sample["sample"] for sample in details["samples"]}


def past(api, path="overview"):
    """The depths, and the totals published, by time."""
    overview = api.get(path, **TEN_MINUTES)
    depths = overview.get("queue_totals", overview)["messages_details"]
    return samples(depths), samples(overview["message_stats"]["publish_details"])


def newest(api, path="overview"):
    return [next(iter(series.values()), None) for series in past(api, path)]


def test_health_follows_nodes_that_fail_and_return(cluster):
    bed = cluster(3)
    first, second, third = bed.nodes
    api = api_of(first)
    healthy = {"status": "ok", "problems": [], "nodes": [{"running": True, "safe_to_stop": True}] * 3}
    report = eventually(lambda: api.get("health/cluster"), healthy)
    assert sum(node["leads"] for node in report["nodes"]) == len(report["groups"])

    bed.kill(third)
    api.put("vhosts/unseen-by-the-third")
    nodes = [{"safe_to_stop": False}, {"safe_to_stop": False}, {"running": False, "leads": 0}]
    groups = [{"status": "degraded"}] * len(report["groups"])
    report = eventually(lambda: api.get("health/cluster"), {"status": "warning", "nodes": nodes, "groups": groups})
    assert report["problems"] == [{"severity": "warning", "text": "n3 is down, or cannot be reached"}]
    assert "no majority for" in report["nodes"][1]["safe_to_stop_reason"] and report["groups"][0]["lag"] > 0
    rows = cells(output("health", "--url", second.http_url))
    assert rows[0] == ["Cluster: warning"] and [row[5] for row in rows[3:7]] == ["SAFE TO STOP", "no", "no", "yes"]

    bed.kill(second)
    leaderless = [{"status": "unavailable", "leader": None}] * len(groups)
    report = eventually(lambda: api.get("health/cluster"), {"status": "critical", "groups": leaderless})
    # For all that it knows, the other two are the majority.
    assert [node["safe_to_stop"] for node in report["nodes"]] == [False] * 3
    bed.start(second, third)
    eventually(lambda: api.get("health/cluster"), healthy)


def test_an_alarm_is_critical_and_a_lone_node_is_never_safe_to_stop(cluster):
    (node,) = cluster(1, "--memory-limit", "1").nodes
    report = eventually(lambda: api_of(node).get("health/cluster"), {"status": "critical"})
    assert "memory" in report["problems"][0]["text"] and not report["nodes"][0]["safe_to_stop"]


def test_a_memory_alarm_names_the_connection_that_holds_most(cluster, connect):
    bed = cluster(1)
    (node,) = bed.nodes
    channel = connect(node)
    channel.queue_declare("large", durable=True)
    channel.basic_publish("", "large", bytes(16 << 20))
    bed.terminate(node)
    node.argv += ["--memory-limit", "1"]
    bed.start(node)

    idle, stalled = [Wire(node.amqp_url).handshake(heartbeat=0) for _ in range(2)]
    stalled.send(spec.Basic.Consume(queue="large"))
    api = api_of(node)
    eventually(lambda: len(api.get("health/cluster")["problems"]), 2)
    most, least = api.get("connections", sort="held_bytes", sort_reverse="true")
    assert most["held_bytes"] > 1 << 20 and least["held_bytes"] == 0
    holder = api.get("health/cluster")["problems"][1]["text"]
    assert holder.startswith(f"connection {most['name']} of user 'guest' holds ") and holder.endswith(" MiB on n1")
    idle.drop()


def test_queues_that_need_attention_are_found_and_cleared(cluster, connect):
    bed = cluster(3, "--password-hashing", "sha256")
    channel, api = connect(bed.nodes[0]), api_of(bed.nodes[1])
    waiting_room = {"x-message-ttl": 3_600_000, "x-dead-letter-exchange": ""}
    for queue, count in ("small", 1), ("large", 3), ("stuck", 2), ("empty", 0), ("waiting room", 5):
        channel.queue_declare(queue, durable=True, arguments=waiting_room if queue == "waiting room" else {})
        fill(channel, queue, count)
    channel.basic_qos(prefetch_count=1)
    held = next(channel.consume("stuck"))[0]

    growing = [("large", "growing_without_consumers"), ("small", "growing_without_consumers")]
    eventually(lambda: troubles(api), [("stuck", "stuck_unacknowledged"), *growing])
    assert_has(api.get("health/queues", count=1), {"total": 2, "items": [{"name": "large", "messages_ready": 3}]})
    shown = cells(output("health", "--unacknowledged-age", "1s", "--url", api.url))
    assert [row[1] for row in shown[-4:]] == ["QUEUE", "stuck", "large", "small"]

    api.put("vhosts/other")
    api.put("users/outsider", {"password": PASSWORD, "tags": "management"})
    Vhost(api, "other").grant("outsider")
    assert troubles(api, "health/queues/other") == troubles(api.login("outsider")) == []
    report = json.loads(output("health", "--json", "--url", api.url, "-u", "outsider", "-p", PASSWORD))
    assert report == {"cluster": None, "queues": {"total": 0, "items": []}}

    channel.basic_ack(held.delivery_tag)
    channel.basic_ack(next(channel.consume("stuck"))[0].delivery_tag)
    eventually(lambda: troubles(api), growing)
    leader = leader_of(bed, "large")
    bed.kill(leader)
    survivor = bed.others(leader)[0]
    api_of(survivor).delete("queues/%2F/small/contents")
    eventually(lambda: troubles(api_of(survivor)), growing[:1])


def test_history_is_there_before_anyone_asks_and_its_depths_outlive_a_node(cluster, connect):
    bed = cluster(3, "--password-hashing", "sha256")
    first, second, third = bed.nodes
    api = api_of(third)
    api.put("vhosts/other")
    api.put("users/outsider", {"password": PASSWORD, "tags": "management"})
    other = Vhost(api, "other")
    other.grant("outsider")
    other.queue("jobs")
    other.publish("jobs", "")
    for node, count in (first, 10), (second, 5):
        channel = connect(node)
        channel.queue_declare(node.name, durable=True)
        fill(channel, node.name, count)
    wait_until(lambda: newest(api) == [16, 16], "a sample")
    channel.queue_purge("n1")
    wait_until(lambda: newest(api) == [6, 16], "the next sample")

    depths, published = past(api_of(first))
    times = list(depths)
    assert {later - earlier for later, earlier in zip(times, times[1:])} == {5000} and 16 in depths.values()
    assert list(published.values()) == sorted(published.values(), reverse=True)
    assert newest(api.login("outsider")) == newest(api, "overview/other") == newest(api, "vhosts/other") == [1, 1]
    sparse = api.get("overview", lengths_age=10, lengths_incr=6)
    assert len(sparse["queue_totals"]["messages_details"]["samples"]) <= 2
    assert "samples" not in sparse["message_stats"]["publish_details"]
    assert api.status("GET", "overview?lengths_age=soon") == 400

    bed.kill(first)
    assert times[0] in past(api)[0] and dict(list(depths.items())[:2]).items() <= past(api)[0].items()
    bed.start(first)
    assert dict(list(depths.items())[:2]).items() <= past(api_of(first))[0].items()
