"""Sending dead letters back to the queues that they died in."""

import json
import threading

import pika
import pytest
import requests

from conformance.management.management_support import assert_has, eventually
from faultkit.testbed import quorate
from faultkit.waiting import wait_until
from operating import api_of, cells, complaint, leader_of, output, publish_all

TO_FAILED = {"x-dead-letter-exchange": "", "x-dead-letter-routing-key": "failed"}
REPLAY = "queues/%2F/failed/replay"


def items(api, queue):
    found = []
    while page := api.get(f"queues/%2F/{queue}/messages", offset=len(found), count=500)["items"]:
        found += page
    return found


def bodies(api, queue):
    return [item["payload"] for item in items(api, queue)]


def await_counts(api, queue, ready, under_way=0):
    expected = {"messages_ready": ready, "messages_dlx": under_way}
    wait_until(lambda: expected.items() <= api.get(f"queues/%2F/{queue}").items(), f"{expected} in {queue}")


def reject_next(channel, queue):
    channel.basic_reject(channel.basic_get(queue)[0].delivery_tag, requeue=False)


def kill_many(node, count, **afterwards):
    """Leaves that many dead letters of `jobs` in `failed`."""
    api = api_of(node)
    api.put("queues/%2F/jobs", {"durable": True, "arguments": TO_FAILED})
    # So that the two are in different shards.
    for number in range(4):
        api.put(f"queues/%2F/spacer-{number}", {"durable": True})
    api.put("queues/%2F/failed", {"durable": True})
    publish_all(node, "jobs", range(count), expiration="0")
    await_counts(api, "failed", count)
    if afterwards:
        api.put("policies/%2F/afterwards", {"pattern": "^jobs$", "definition": afterwards})


def test_chosen_dead_letters_go_back_as_they_were_published_and_the_rest_stay(cluster, connect):
    first, second, third = cluster(3).nodes
    channel, api = connect(first), api_of(second)
    channel.queue_declare("failed", durable=True)
    for queue in "jobs", "bystander":
        channel.queue_declare(queue, durable=True, arguments=TO_FAILED | {"x-message-deduplication": True})
        channel.queue_bind(queue, "amq.topic", "eu.#")
    for body in "abcd":
        unique = pika.BasicProperties(headers={"x-deduplication-header": body})
        channel.basic_publish("amq.topic", "eu.fr", body, unique)
        reject_next(channel, "jobs")
    await_counts(api, "failed", 4)
    _, b, _, d = [item["id"] for item in items(api, "failed")]

    step = api.post(REPLAY, {"ids": [d, b, b]}).json()
    targets = [{"queue": "jobs", "replayed": 2}]
    assert step == {"replayed": 2, "skipped": 0, "remaining": 0, "cursor": None, "targets": targets, "problems": []}
    assert_has(api_of(third).post(REPLAY, {"ids": [b]}).json(), {"replayed": 0, "skipped": 1})
    await_counts(api, "jobs", 2)
    restored = {"exchange": "amq.topic", "routing_key": "eu.fr", "redelivered": False}
    assert_has(items(api, "jobs"), [restored | {"payload": "b"}, restored | {"payload": "d"}])
    assert bodies(api, "bystander") == list("abcd")

    reject_next(channel, "jobs")
    await_counts(api, "failed", 3)
    taken = [channel.basic_get("failed", auto_ack=True) for _ in range(3)]
    assert [(body, method.redelivered, headers.headers["x-death"][0]["count"]) for method, headers, body in taken] == [
        (b"a", False, 1),
        (b"c", False, 1),
        (b"b", False, 2),
    ]


def test_what_cannot_go_back_stays_and_is_explained(cluster, connect, monkeypatch):
    (node,) = cluster(1).nodes
    monkeypatch.setenv("QUORATE_URL", node.http_url)
    channel, api = connect(node), api_of(node)
    channel.queue_declare("failed", durable=True)
    forged = {"x-death": [{"queue": "jobs", "exchange": "", "routing-keys": ["jobs"]}]}
    channel.basic_publish("", "failed", "forged", pika.BasicProperties(headers=forged))
    for ready, queue in enumerate(["gone", "jobs"], 2):
        channel.queue_declare(queue, durable=True, arguments=TO_FAILED)
        channel.basic_publish("", queue, queue)
        reject_next(channel, queue)
        await_counts(api, "failed", ready)
    channel.queue_delete("gone")

    done = quorate("replay", "failed")
    assert (done.returncode, done.stderr) == (1, "quorate: 2 of the messages could not be replayed\n")
    assert cells(done.stdout)[1:] == [
        ["1", "replayed to jobs"],
        ["1", "skipped: not dead-lettered by this cluster; trust its x-death header if RabbitMQ wrote that"],
        ["1", "skipped: queue 'gone' no longer exists"],
    ]
    assert bodies(api, "failed") == ["forged", "gone"]
    channel.queue_declare("gone", durable=True)
    assert json.loads(output("replay", "failed", "0-2", "--json"))["targets"] == [{"queue": "gone", "replayed": 1}]

    assert "no queue 'absent'" in complaint("replay", "absent")
    for body in {"ids": []}, {"ids": [7]}, {"ids": ["x"]}, {"ids": ["0-1"] * 501}, {"cursor": ""}, {"cursor": "AAAA"}:
        reply = api.request("POST", REPLAY, body)
        assert reply.status_code == 400 and f"'{next(iter(body))}'" in reply.json()["reason"]


def test_messages_that_die_again_are_not_replayed_again(cluster):
    nodes = cluster(3).nodes
    kill_many(nodes[0], 2500, **{"message-ttl": 0})
    steps = [api_of(nodes[0]).post(REPLAY, {}).json()]
    assert api_of(nodes[0]).status("POST", "queues/%2F/jobs/replay", {"cursor": steps[0]["cursor"]}) == 400
    for node in nodes[1:]:
        steps.append(api_of(node).post(REPLAY, {"cursor": steps[-1]["cursor"]}).json())
    assert [(step["replayed"], step["remaining"]) for step in steps] == [(1000, 1500), (1000, 500), (500, 0)]
    assert steps[-1]["cursor"] is None
    await_counts(api_of(nodes[0]), "failed", 2500)


def test_a_full_queue_holds_a_replay_up_and_its_deletion_sends_the_messages_back(cluster):
    (node,) = cluster(1).nodes
    api = api_of(node)
    kill_many(node, 4000, **{"max-length": 10, "overflow": "reject-publish"})
    assert "still on their way" in complaint("replay", "failed", "--url", node.http_url)
    await_counts(api, "failed", 1000, under_way=2990)
    blocked = {"name": "failed", "problem": "dead_letters_blocked"}
    wait_until(lambda: blocked.items() <= next(iter(api.get("health/queues")["items"]), {}).items(), "the blockage")

    api.delete("queues/%2F/jobs")
    eventually(lambda: api.get("queues/%2F/failed"), {"messages_dlx": 0})
    assert sorted(map(int, bodies(api, "failed"))) == list(range(10, 4000))


@pytest.mark.parametrize("role", ["the leader of failed", "the leader of jobs", "the node asked", "every node"])
def test_each_message_arrives_once_and_in_order_though_a_node_is_killed(cluster, role):
    bed, count = cluster(3), 20_000
    kill_many(bed.nodes[0], count)
    victims = bed.nodes if role == "every node" else [leader_of(bed, "jobs" if "jobs" in role else "failed")]
    asked = victims[0] if "leader" not in role else bed.others(victims[0])[0]

    request = {}
    for _ in range(5):
        request = {"cursor": api_of(asked).post(REPLAY, request).json()["cursor"]}
    # It strikes while messages are under way and the next steps are being taken.
    killer = threading.Thread(target=bed.kill, args=victims)
    killer.start()

    def finished():
        nonlocal request
        try:
            reply = api_of(asked).request("POST", REPLAY, request)
        except requests.ConnectionError:
            killer.join()
            bed.start(*victims)
            return False
        if reply.status_code not in (409, 503):
            request = {"cursor": reply.json()["cursor"]}
        return request["cursor"] is None

    wait_until(finished, "the replay")
    killer.join()
    api = api_of(next(node for node in bed.nodes if node.process))
    await_counts(api, "failed", 0)
    eventually(lambda: api.get("queues/%2F/jobs"), {"messages": count})
    assert bodies(api, "jobs") == [str(number) for number in range(count)]
