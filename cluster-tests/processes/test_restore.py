"""`quorate restore`, which puts a queue or a virtual host of a backup into a running cluster."""

import pika
import pytest

from conformance.management.management_support import PASSWORD, Vhost
from faultkit.testbed import quorate
from faultkit.waiting import wait_until
from operating import api_of, complaint, drain, output, publish_all


@pytest.fixture
def node(cluster):
    return cluster(1).nodes[0]


@pytest.fixture
def backup(node, tmp_path):
    """Takes one, and returns the start of the command that restores from it."""

    def take():
        output("backup", tmp_path / "copy", "--url", node.http_url)
        return "restore", tmp_path / "copy", "--url", node.http_url

    return take


def test_a_deleted_queue_returns_with_its_bindings_and_its_messages_as_they_were(node, backup, connect):
    api, channel = api_of(node), connect(node)
    channel.exchange_declare("gone", "fanout", durable=True)
    for name in "orders", "audit":
        channel.queue_declare(name, durable=True, arguments={"x-max-priority": 3})
        channel.queue_bind(name, "amq.topic", "order.*")
    channel.queue_bind("orders", "gone")
    properties = pika.BasicProperties(priority=2, message_id="first", headers={"bytes": b"\xff", "n": 1})
    channel.basic_publish("amq.topic", "order.new", b"\xff" * 3 * 2**20, properties)
    publish_all(node, "orders", range(10_000))
    restore = backup()
    channel.queue_delete("orders")
    channel.exchange_delete("gone")

    done = quorate(*restore, "--queue", "orders")
    assert (done.returncode, done.stdout) == (0, "Restored 10001 messages\n")
    assert "'gone'" in done.stderr
    assert api.get("queues/%2F/orders")["arguments"]["x-max-priority"] == 3
    assert [each["source"] for each in api.get("queues/%2F/orders/bindings")] == ["", "amq.topic"]
    method, restored, body = channel.basic_get("orders", auto_ack=True)
    assert (method.exchange, method.routing_key, body) == ("amq.topic", "order.new", b"\xff" * 3 * 2**20)
    assert vars(restored) == vars(properties)
    assert drain(channel, "orders") == [str(number).encode() for number in range(10_000)]
    assert len(drain(channel, "audit")) == 1


def test_a_queue_that_exists_gets_messages_only_when_asked(node, backup, connect):
    channel = connect(node)
    channel.queue_declare("orders", durable=True, arguments={"x-message-deduplication": True})
    channel.queue_bind("orders", "amq.fanout")
    channel.basic_publish("", "orders", b"old", pika.BasicProperties(headers={"x-deduplication-header": "1"}))
    restore = backup()
    channel.queue_purge("orders")

    assert "--append" in complaint(*restore, "--queue", "orders")
    output(*restore, "--queue", "orders", "--into", "copy")
    channel.basic_publish("amq.fanout", "", b"new")
    output(*restore, "--queue", "orders", "--append")
    assert drain(channel, "orders") == [b"new", b"old"]
    assert drain(channel, "copy") == [b"old"]


def test_a_queue_that_refuses_messages_fails_the_restore(node, backup, connect):
    channel = connect(node)
    channel.queue_declare("full", durable=True, arguments={"x-max-length": 1, "x-overflow": "reject-publish"})
    channel.basic_publish("", "full", b"only")
    assert "length limit" in complaint(*backup(), "--queue", "full", "--append")


@pytest.mark.parametrize("name", ["shop", "other"])
def test_a_virtual_host_returns_whole_and_changes_no_other(node, backup, name):
    api = api_of(node)
    api.put("vhosts/shop", {})
    shop = Vhost(api, "shop")
    for user in "ada", "bob":
        api.put(f"users/{user}", {"password": PASSWORD, "tags": ""})
        shop.grant(user)
    shop.policy("cap", "^orders$", {"max-length": 5})
    shop.queue("orders")
    delayed = {"type": "x-delayed-message", "durable": True, "arguments": {"x-delayed-type": "fanout"}}
    api.put("exchanges/shop/later", delayed)
    shop.bind("later", "orders")
    shop.publish("orders", "now")
    shop.publish("", "in an hour", "later", properties={"headers": {"x-delay": 3_600_000}})
    Vhost(api, "/").queue("elsewhere")
    restore = backup()

    assert "exists" in complaint(*restore, "--vhost", "shop")
    for path in "vhosts/shop", "users/bob", "queues/%2F/elsewhere":
        api.delete(path)
    assert output(*restore, "--vhost", "shop", "--into", name) == "Restored 2 messages\n"
    assert [(each["vhost"], each["name"], each["policy"]) for each in api.get("queues")] == [(name, "orders", "cap")]
    assert [each["user"] for each in api.get(f"vhosts/{name}/permissions")] == ["ada", "guest"]
    assert api.status("GET", "users/bob") == 404
    assert Vhost(api, name).drain("orders") == ["now"]
    assert [each["destination"] for each in api.get(f"exchanges/{name}/later/bindings/source")] == ["orders"]
    wait_until(lambda: api.get(f"overview/{name}")["queue_totals"]["messages_delayed"] == 1, "the delayed message")


def test_mistakes_are_named(node, backup, connect):
    connect(node).queue_declare("orders", durable=True)
    restore = backup()
    assert "--queue or a --vhost" in complaint(*restore)
    assert "no durable queue 'absent'" in complaint(*restore, "--queue", "absent")
    assert "no virtual host 'absent'" in complaint(*restore, "--vhost", "absent")
    reply = api_of(node).request("POST", "queues/%2F/orders/restore", data=b"\xff no record")
    assert (reply.status_code, reply.json()["reason"]) == (400, "message 1 is malformed")
