"""Looking into queues without touching them."""

import base64
import json
import time
from concurrent.futures import ThreadPoolExecutor

import pika

from conformance.management.management_support import assert_has, eventually
from operating import api_of, cells, complaint, leader_of, output, publish_all

HOUR = 3_600_000


def browse(node, queue, **query):
    return api_of(node).get(f"queues/%2F/{queue}/messages", **query)


def bodies(page):
    return [item["payload"] for item in page["items"]]


def test_any_page_of_a_backlog_on_disk_is_shown_by_any_node_and_stays_untouched(cluster, connect):
    bed, depth = cluster(3), 30_000
    connect(bed.nodes[0]).queue_declare("jobs", durable=True, arguments={"x-delivery-limit": 0})
    publish_all(bed.nodes[0], "jobs", range(depth))
    # After a clean stop, every message is only on disk.
    for node in bed.nodes:
        assert bed.terminate(node) == 0
        bed.start(node)
    publish_all(bed.nodes[0], "jobs", [depth])

    for node, offset in zip(bed.nodes * 2, [0, 4090, 17_777, depth - 3, depth + 1, 2**62]):
        page = browse(node, "jobs", offset=offset, count=500)
        assert bodies(page) == [str(number) for number in range(offset, min(offset + 500, depth + 1))]
        assert [item["position"] for item in page["items"]] == [int(body) for body in bodies(page)]
        assert page["total"] == depth + 1
    shown = json.loads(output("peek", "jobs", "--offset", 100, "-n", 1200, "--json", "--url", bed.nodes[1].http_url))
    assert [int(message["payload"]) for message in shown] == list(range(100, 1300))

    leader = leader_of(bed, "jobs")
    bed.kill(leader)
    survivor, other = bed.others(leader)
    assert bodies(browse(survivor, "jobs", offset=20_000, count=1)) == ["20000"]
    assert api_of(survivor).get("queues/%2F/jobs")["message_stats"]["deliver_get"] == 0
    method, _, body = connect(survivor).basic_get("jobs", auto_ack=True)
    assert (body, method.redelivered) == (b"0", False)

    bed.kill(other)
    eventually(lambda: api_of(survivor).request("GET", "queues").headers.get("X-Quorate-Stale"), "true")
    assert bodies(browse(survivor, "jobs", offset=999, count=1))[0] in ("999", "1000")


def test_ready_held_and_retrying_messages_are_told_apart(cluster, connect):
    first, second, third = cluster(3).nodes
    channel = connect(first)
    retry = {"x-delayed-retry-type": "failed", "x-delayed-retry-min": HOUR, "x-max-priority": 5}
    channel.queue_declare("jobs", durable=True, arguments=retry)
    for body in "retrying", "held", "returned", "fresh":
        channel.basic_publish("", "jobs", body, pika.BasicProperties(expiration=str(HOUR), headers={"n": 1}))
    retrying, _, returned = [channel.basic_get("jobs")[0].delivery_tag for _ in range(3)]
    channel.basic_reject(retrying)
    channel.basic_nack(returned)
    channel.basic_publish("", "jobs", "urgent", pika.BasicProperties(priority=5))

    counts = {"ready": 3, "delayed": 1, "unacknowledged": 1}
    ready = eventually(lambda: browse(second, "jobs"), {"counts": counts})["items"]
    assert_has(
        ready,
        [
            {"payload": "urgent", "properties": {"priority": 5}},
            {"payload": "returned", "redelivered": True, "delivery_count": 1},
            {"payload": "fresh", "redelivered": False, "routing_key": "jobs", "properties": {"headers": {"n": 1}}},
        ],
    )
    assert bodies(browse(third, "jobs", state="unacknowledged")) == ["held"]
    (waiting,) = browse(third, "jobs", state="delayed")["items"]
    assert waiting["payload"] == "retrying"
    assert "expires_at" not in ready[0] and ready[2]["expires_at"] <= waiting["due_at"] <= time.time() * 1000 + HOUR
    heading, row = cells(output("peek", "jobs", "--state", "delayed", "--url", first.http_url))
    assert (heading[3], row[-1]) == ("DUE", "retrying")


def test_a_delayed_exchange_and_a_queue_of_another_node_can_be_browsed(cluster, connect):
    first, second, _ = cluster(3).nodes
    channel, api = connect(first), api_of(second)
    channel.exchange_declare("later", "x-delayed-message", durable=True, arguments={"x-delayed-type": "direct"})
    for hours in 3, 1, 2:
        channel.basic_publish("later", "key", str(hours), pika.BasicProperties(headers={"x-delay": hours * HOUR}))
    eventually(lambda: bodies(api.get("exchanges/%2F/later/messages")), ["1", "2", "3"])
    rows = cells(output("peek", "later", "--delayed-exchange", "--offset", 1, "--url", second.http_url))
    assert [row[-1] for row in rows[1:]] == ["2", "3"]
    assert api.status("GET", "exchanges/%2F/amq.topic/messages") == 400

    channel.queue_declare("transient")
    channel.queue_declare("private", exclusive=True)
    channel.basic_publish("", "transient", "here")
    assert bodies(browse(second, "transient")) == ["here"]
    assert "exclusive" in complaint("peek", "private", "--url", second.http_url)


def test_answers_are_bounded_and_bad_questions_are_named(cluster, connect):
    (node,) = cluster(1).nodes
    channel, api = connect(node), api_of(node)
    channel.queue_declare("jobs", durable=True)
    for body in ["żółw".encode(), b"\xff\x00", *[b"x" * (7 << 20)] * 3]:
        channel.basic_publish("", "jobs", body)
    text, binary, large, *_ = browse(node, "jobs", truncate=3)["items"]
    assert_has(text, {"payload": "ż", "payload_encoding": "string", "payload_bytes": 7, "truncated": True})
    assert (base64.b64decode(binary["payload"]), binary["truncated"]) == (b"\xff\x00", False)
    assert (large["payload"], large["payload_bytes"]) == ("xxx", 7 << 20)
    assert len(browse(node, "jobs", truncate=2**40)["items"]) == 4
    assert len(json.loads(output("peek", "jobs", "--json", "--url", node.http_url))) == 5

    with ThreadPoolExecutor(24) as crowd:
        assert set(crowd.map(lambda _: len(browse(node, "jobs")["items"]), range(48))) == {5}

    for name, value in ("state", "gone"), ("offset", -1), ("count", 0), ("count", 501), ("truncate", "x"):
        reply = api.request("GET", "queues/%2F/jobs/messages", params={name: value})
        assert reply.status_code == 400 and f"'{name}'" in reply.json()["reason"]
    assert api.status("GET", "queues/%2F/absent/messages") == 404
