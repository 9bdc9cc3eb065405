"""Who did what: the log, the audit trail, and RabbitMQ's three exchanges for watching a broker."""

import json

import pika
import pytest

from faultkit.waiting import PATIENCE, wait_until
from operating import api_of, publish_all
from signing_on import is_admitted, log_in, may


def audit_lines(node):
    return [line for line in map(json.loads, node.log.splitlines()) if line["message"] == "audit"]


def listen(channel, exchange, *keys):
    queue = channel.queue_declare("", exclusive=True).method.queue
    for key in keys:
        channel.queue_bind(queue, exchange, key)
    messages = channel.consume(queue, auto_ack=True, inactivity_timeout=PATIENCE)
    return ((method.routing_key, properties.headers, body) for method, properties, body in messages)


def test_each_act_has_one_line_without_secrets(cluster, connect):
    node = cluster(1, "--log-format", "json").nodes[0]
    api, channel = api_of(node), connect(node)
    api.put("users/ada", {"password": "hunter2", "tags": "management"})
    api.put("global-parameters/uri", {"value": "amqp://a:hunter2@b"})
    assert api.status("POST", "definitions", {"users": [{"name": "x", "password_hash": "hunter2!"}]}) == 400
    api.get("auth/hash_password/hunter2")
    assert api.login("ada", "hunter2").status("DELETE", "users/guest") == 401
    channel.queue_declare("orders", durable=True)
    channel.queue_declare("orders", durable=True)
    channel.queue_declare("", exclusive=True)
    publish_all(node, "orders", range(3))
    channel.queue_purge("orders")
    assert not is_admitted(node, "ada", "hunter2?")

    wait_until(lambda: len(audit_lines(node)) >= 7, "the lines")
    assert [(line["action"], line["user"], line["via"], line.get("name"), line["outcome"])
            for line in audit_lines(node)] == [
        ("user.put", "guest", "http", "ada", "done"),
        ("global-parameter.put", "guest", "http", "uri", "done"),
        ("definitions.import", "guest", "http", None, "refused"),
        ("user.delete", "ada", "http", "guest", "refused"),
        ("queue.declare", "guest", "amqp", "orders", "done"),
        ("queue.purge", "guest", "amqp", "orders", "done"),
        ("login", "ada", "amqp", None, "refused"),
    ]
    assert all(line["from"].startswith("127.0.0.1") for line in audit_lines(node))
    assert audit_lines(node)[5]["detail"] == "3 messages"
    assert "hunter2" not in node.log + json.dumps(api.get("audit"))


def test_a_dry_run_is_refused_where_there_is_none(cluster):
    node = cluster(1, "--log-format", "json").nodes[0]
    api = api_of(node)
    api.put("queues/%2F/jobs", {})
    assert api.status("DELETE", "queues/%2F/jobs?dry_run=true") == 400
    assert api.status("POST", "queues/%2F/jobs/messages/load?dry_run=1", {"messages": [{"payload": "x"}]}) == 400
    assert api.get("queues/%2F/jobs")["messages"] == 0
    wait_until(lambda: [line["outcome"] for line in audit_lines(node)] == ["done", "refused", "refused"], "the lines")


def test_a_name_cannot_forge_a_line_of_text(cluster):
    node = cluster(1).nodes[0]
    assert not is_admitted(node, 'x" outcome="done"\n\x1b[2Jinfo audit', "wrong")
    assert r'user="x\" outcome=\"done\"\n\u001b[2Jinfo audit" from=' in node.log


def test_the_trail_outlives_restarts_and_floods(cluster, connect):
    bed = cluster(3)
    api, channel = api_of(bed.nodes[0]), connect(bed.nodes[1])
    for _ in range(2):
        api.put("vhosts/shop")
    for number in range(700):
        channel.exchange_declare(f"busy-{number}")
    wait_until(lambda: api.get("audit")[0]["name"] == "busy-699", "the last declaration")

    bed.kill(*bed.nodes)
    bed.start(*bed.nodes)

    trail = api_of(bed.nodes[2]).get("audit")
    assert len(trail) <= 501 and trail[0]["node"] == "n2"
    assert [(act["name"], act["user"], act["node"]) for act in trail if act["action"] == "vhost.put"] == [
        ("shop", "guest", "n1")]


def test_events_come_once_whichever_node_acts(cluster, connect):
    bed = cluster(3)
    events = listen(connect(bed.nodes[0]), "amq.rabbitmq.event", "user.*", "queue.*", "permission.*", "connection.*")
    api = api_of(bed.nodes[1])

    def expect(key, **headers):
        event = next(events)
        assert (event[0], {name: event[1][name] for name in headers}) == (key, headers)
        assert event[1]["timestamp_in_ms"] > 0

    api.put("users/ada", {"password": "secret"})
    expect("user.created", name="ada", user_who_performed_action="guest")
    api.put("permissions/%2F/ada", {"configure": ".*", "write": ".*", "read": ".*"})
    expect("permission.created", user="ada", vhost="/", read=".*")
    channel = log_in(bed.nodes[2], "ada", "secret")
    expect("connection.created", user="ada", node="n3")
    channel.queue_declare("mine", exclusive=True)
    expect("queue.created", name="mine", exclusive=True, user_who_performed_action="ada")
    for exchange in "amq.rabbitmq.event", "amq.rabbitmq.log", "amq.rabbitmq.event\n":
        assert not may(channel, "queue_bind", "mine", exchange, "#")
    channel.connection.close()
    expect("connection.closed", user="ada")
    expect("queue.deleted", name="mine")
    api.delete("users/ada")
    expect("user.deleted", name="ada")


def test_the_log_of_every_node_can_be_consumed(cluster, connect):
    bed = cluster(2)
    lines = listen(connect(bed.nodes[0]), "amq.rabbitmq.log", "warning")
    assert not is_admitted(bed.nodes[1], "mallory", "wrong")
    assert next(headers for _, headers, body in lines if b"mallory" in body) == {"node": "n2"}


def test_the_firehose_copies_what_is_published_and_delivered(cluster, connect):
    bed = cluster(2)
    traces, channel = listen(connect(bed.nodes[0]), "amq.rabbitmq.trace", "#"), connect(bed.nodes[1])
    channel.queue_declare("orders", durable=True)
    channel.queue_bind("orders", "amq.direct", "new")
    channel.basic_publish("amq.direct", "new", b"before")
    api_of(bed.nodes[0]).put("vhosts/%2F", {"tracing": True})

    channel.basic_publish("amq.direct", "new", b"traced", pika.BasicProperties(message_id="7"))
    key, headers, body = next(traces)
    assert (key, body, headers["routed_queues"], headers["routing_keys"]) == (
        "publish.amq.direct", b"traced", ["orders"], ["new"])
    assert (headers["properties"], headers["user"], headers["node"]) == ({"message_id": "7"}, "guest", "n2")
    channel.basic_get("orders", auto_ack=True)
    key, headers, body = next(traces)
    assert (key, body, headers["redelivered"]) == ("deliver.orders", b"before", 0)

    for tracing, body in (False, b"unseen"), (True, b"seen"):
        api_of(bed.nodes[0]).put("vhosts/%2F", {"tracing": tracing})
        channel.basic_publish("", "orders", body)
    assert next(traces)[::2] == ("publish.", b"seen")
    with pytest.raises(pika.exceptions.ChannelClosedByBroker, match="internal"):
        channel.basic_publish("amq.rabbitmq.trace", "forged", b"")
