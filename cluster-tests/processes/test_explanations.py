"""Explaining a route, checked against where messages really go."""

import json
import random

import pika
import pytest

from conformance.management.management_support import PASSWORD, Vhost, assert_has, depth
from operating import api_of, cells, complaint, output


@pytest.fixture
def node(cluster):
    return cluster(1, "--password-hashing", "sha256").nodes[0]


def explain(api, exchange, key, **headers):
    body = {"routing_key": key, "properties": {"headers": headers}}
    return api.post(f"exchanges/%2F/{exchange}/explain", body).json()


def edges(explanation):
    return {(edge["source"], edge["destination"], edge["kind"], edge["matched"]) for edge in explanation["bindings"]}


def test_the_marked_path_leads_to_just_the_queues_that_a_publish_reaches(cluster, connect):
    nodes, chance = cluster(3).nodes, random.Random(8)
    channel = connect(nodes[0])
    kinds = ["direct", "topic", "headers", "x-consistent-hash", "direct", "topic", "fanout"]
    exchanges, queues, keys = [f"e{n}" for n in range(len(kinds))], list("pqrstu"), ["a", "b", "a.b", "c"]
    for queue in queues:
        channel.queue_declare(queue)
    for exchange, kind in zip(exchanges, kinds):
        channel.exchange_declare(exchange, kind, arguments={"alternate-exchange": chance.choice([*exchanges, "no"])})
    for source, kind in list(zip(exchanges, kinds)) * 2:
        key = "1" if kind == "x-consistent-hash" else chance.choice([*keys, "a.*"])
        bind, ends = chance.choice([(channel.queue_bind, queues), (channel.exchange_bind, exchanges)])
        bind(chance.choice(ends), source, key, {"colour": chance.choice(keys)})

    outcomes = set()
    for number in range(150):
        exchange, key = chance.choice(exchanges), chance.choice(keys)
        headers = {"colour": chance.choice(keys), chance.choice(["CC", "BCC", "other"]): [chance.choice(keys)]}
        explanation = explain(api_of(nodes[number % 3]), exchange, key, **headers)
        assert not any(depth(channel, queue) for queue in queues)
        channel.basic_publish(exchange, key, b"", pika.BasicProperties(headers=headers))
        reached = [queue for queue in queues if channel.queue_purge(queue).method.message_count]
        marked = {end for _, end, _, matched in edges(explanation) if matched}
        assert explanation["queues"] == reached == sorted(marked & set(queues))
        visited = {each["name"] for each in explanation["exchanges"] if each["reached"]}
        assert visited == marked - set(queues) | {exchange}
        outcomes.add((explanation["outcome"], bool(reached)))
    assert outcomes == {("routed", True), ("dropped", False)}


def test_a_drop_or_a_refusal_has_its_reason(node, connect):
    channel, api = connect(node), api_of(node)
    channel.exchange_declare("orders", "direct", arguments={"alternate-exchange": "strays"})
    channel.queue_declare("jobs")
    channel.queue_bind("jobs", "orders", "new")
    lost = explain(api, "orders", "old")
    assert lost["reason"].endswith("no binding that matches, and its alternate exchange 'strays' does not exist")
    assert_has(lost["exchanges"], [{"name": "orders", "reached": True}, {"name": "strays", "missing": True}])

    channel.exchange_declare("strays", "fanout", internal=True)
    assert explain(api, "orders", "old")["reason"] == "exchange 'strays' has no bindings"
    assert edges(explain(api, "orders", "old")) == {
        ("orders", "jobs", "binding", False),
        ("orders", "strays", "alternate", True),
    }
    channel.exchange_bind("orders", "strays")
    assert "only to each other" in explain(api, "orders", "old")["reason"]
    assert explain(api, "amq.default", "jbos")["reason"] == "there is no queue named 'jbos'"
    assert edges(explain(api, "amq.default", "jbos", CC=["jobs"])) == {("", "jobs", "default", True)}

    api.put("users/reader", {"password": PASSWORD, "tags": "management"})
    Vhost(api, "/").grant("reader", write="")
    for refused, cause in [
        (explain(api, "strays", ""), "internal"),
        (explain(api, "orders", "new", CC="jobs"), "must be an array"),
        (explain(api.login("reader"), "orders", "new"), "refused for user 'reader'"),
    ]:
        assert (refused["outcome"], refused["queues"]) == ("refused", []) and cause in refused["reason"]
    assert [api.status("POST", f"exchanges/%2F/{name}/explain", {}) for name in ("orders", "absent")] == [400, 404]


def test_a_delayed_message_is_followed_past_its_wait(node, connect):
    channel, api = connect(node), api_of(node)
    channel.exchange_declare("later", "x-delayed-message", arguments={"x-delayed-type": "direct"})
    channel.queue_declare("jobs")
    channel.queue_bind("jobs", "later", "new")
    waiting = {"outcome": "delayed", "queues": ["jobs"], "exchanges": [{"delay_ms": 500}]}
    assert_has(explain(api, "later", "new", **{"x-delay": 500}), waiting)
    assert "is dropped: exchange 'later' has no binding" in explain(api, "later", "old", **{"x-delay": 500})["reason"]
    assert explain(api, "later", "new")["outcome"] == "routed"
    assert api.get("exchanges/%2F/later/messages")["total"] == 0


def test_the_command_shows_the_path_and_only_so_many_other_bindings(node, connect, monkeypatch):
    monkeypatch.setenv("QUORATE_URL", node.http_url)
    channel = connect(node)
    channel.queue_declare("jobs")
    for number in range(150):
        channel.queue_bind("jobs", "amq.topic", f"{number:03}.#")
    rows = cells(output("explain", "-e", "amq.topic", "149.x"))
    assert rows[0] == ["routed: reaches 1 queue"] and len(rows) == 105
    assert rows[-2:] == [["amq.topic", "149.#", "-", "queue jobs", "yes"], ["and 49 more bindings"]]
    assert json.loads(output("explain", "absent", "--json"))["outcome"] == "dropped"
    assert "no exchange 'absent'" in complaint("explain", "-e", "absent", "key")
