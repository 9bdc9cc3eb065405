"""Finding the queue and the client at fault, and dealing with single messages."""

import datetime
import decimal
import json
import subprocess

import pika
import pytest

from cluster import quorate_binary
from faultkit.clients import parameters
from faultkit.waiting import PATIENCE, wait_until
from operating import api_of, cells, complaint, drain, leader_of, output, publish_all


def named_channel(node, name):
    settings = parameters(node)
    settings.client_properties = {"connection_name": name}
    return pika.BlockingConnection(settings).channel()


def declare(channel, *queues, **arguments):
    for queue in queues:
        channel.queue_declare(queue, durable=True, arguments=arguments)


def test_health_names_a_poison_message_and_its_connection(cluster, connect):
    bed = cluster(3)
    declare(connect(bed.nodes[0]), "orders")
    publish_all(bed.nodes[0], "orders", ["poison"])
    worker = named_channel(bed.nodes[1], "billing")
    for count, (delivery, _, _) in enumerate(worker.consume("orders")):
        if count == 910:
            break
        worker.basic_nack(delivery.delivery_tag)
    api = api_of(bed.nodes[2])

    wait_until(lambda: api.get("health/queues")["items"], "a finding")

    [finding] = api.get("health/queues")["items"]
    assert (finding["problem"], finding["message_id"], finding["user_provided_name"]) == (
        "poison_message", "0-1", "billing")
    assert api.get(f"connections/{finding['connection']}")["node"] == "n2"
    assert "given back 910 times" in output("health", "--url", bed.nodes[0].http_url)
    worker.basic_ack(delivery.delivery_tag)
    wait_until(lambda: not api.get("health/queues")["items"], "the end of it")


def test_health_names_consumers_that_are_behind_and_the_age_follows_the_oldest(cluster, connect):
    node = cluster(1).nodes[0]
    api, channel = api_of(node), connect(node)
    declare(channel, "orders", **{"x-single-active-consumer": True})
    publish_all(node, "orders", range(3))
    worker = named_channel(node, "slow")
    worker.basic_qos(prefetch_count=1)
    worker.basic_consume("orders", lambda *_: None, consumer_tag="sole")

    wait_until(lambda: api.get("health/queues", waiting_age=2)["items"], "a finding")

    [finding] = api.get("health/queues", waiting_age=2)["items"]
    assert (finding["problem"], finding["user_provided_name"]) == ("consumers_behind", "slow")
    [queue] = api.get("queues")
    assert queue["oldest_message_age"] >= 2 and queue["memory"] > 0 and queue["consumer_capacity"] == 0
    assert queue["single_active_consumer_tag"] == "sole"
    wait_until(lambda: "idle_since" in api.get("queues/%2F/orders"), "idleness")
    assert api.get("queues/%2F/orders", lengths_age=60)["messages_ready_details"]["samples"][0]["sample"] in (2, 3)
    channel.queue_purge("orders")
    assert api.get("queues/%2F/orders")["oldest_message_age"] == 0


def test_exchanges_connections_and_channels_have_rates(cluster, connect):
    bed = cluster(2)
    api, channel = api_of(bed.nodes[0]), connect(bed.nodes[1])
    for queue in "a", "b":
        declare(channel, queue)
        channel.queue_bind(queue, "amq.fanout")
    published = 0

    def have_rates():
        nonlocal published
        channel.basic_publish("amq.fanout", "", b"x")
        published += 1
        return all(details["rate"] > 0 for details in (
            api.get("exchanges/%2F/amq.fanout")["message_stats"]["publish_out_details"],
            api.get("connections")[0]["recv_oct_details"],
            api.get("channels")[0]["message_stats"]["publish_details"]))

    wait_until(have_rates, "rates")
    [counts] = [exchange["message_stats"] for exchange in api.get("exchanges") if "message_stats" in exchange]
    assert (counts["publish_in"], counts["publish_out"]) == (published, 2 * published)


def test_a_deleted_virtual_host_leaves_no_rate_behind(cluster):
    node = cluster(1).nodes[0]
    api = api_of(node)
    api.put("vhosts/gone")
    for _ in range(20):
        api.post("exchanges/gone/amq.direct/publish", {
            "routing_key": "", "payload": "", "payload_encoding": "string", "properties": {}})

    def rate():
        return api.get("overview")["message_stats"]["publish_details"]["rate"]

    wait_until(lambda: rate() == 0, "quiet")
    api.delete("vhosts/gone")
    assert rate() == 0 and api.get("overview")["message_stats"]["publish"] == 20


def test_a_move_loses_and_doubles_nothing_though_its_leader_dies(cluster, connect):
    bed = cluster(3)
    declare(connect(bed.nodes[0]), "from", "to")
    publish_all(bed.nodes[0], "from", range(30_000))
    victim = leader_of(bed, "from")
    node = bed.others(victim)[0]
    command = [quorate_binary(), "messages", "move", "--url", node.http_url, "from", "to"]
    api = api_of(node)

    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL):
        wait_until(lambda: api.get("queues/%2F/to").get("messages"), "the first to arrive")
        bed.kill(victim)
    subprocess.run(command, check=True, capture_output=True, timeout=PATIENCE)

    wait_until(lambda: api.get("queues/%2F/from").get("messages_dlx") == 0, "the last to arrive")
    assert drain(connect(node), "to") == [str(number).encode() for number in range(30_000)]
    assert api.get("queues/%2F/from")["messages"] == 0


def test_what_a_queue_has_no_room_for_is_not_lost(cluster, connect):
    bed = cluster(1)
    node = bed.nodes[0]
    channel, url = connect(node), ("--url", node.http_url)
    declare(channel, "from")
    declare(channel, "small", **{"x-max-length": 2, "x-overflow": "reject-publish"})
    publish_all(node, "from", range(5))

    assert "no room for 5" in complaint("messages", "copy", *url, "from", "small")
    step = api_of(node).post("queues/%2F/from/messages/move", {"to": "small"}).json()
    assert (step["moved"], step["under_way"]) == (5, 3)
    assert bed.terminate(node) == 0
    bed.start(node)
    channel = connect(node)
    wait_until(lambda: "dead_letters_blocked" in api_of(node).request("GET", "health/queues").text, "them to be old")
    channel.queue_purge("from")
    channel.queue_delete("small")

    wait_until(lambda: api_of(node).get("queues/%2F/from")["messages"] == 3, "the rest to come back")
    assert drain(channel, "from") == [b"2", b"3", b"4"]


def test_single_messages_are_deleted_moved_and_copied(cluster, connect):
    node = cluster(1).nodes[0]
    channel, url = connect(node), ("--url", node.http_url)
    declare(channel, "from", "moved", "copied")
    publish_all(node, "from", "abcde")

    assert cells(output("messages", "delete", *url, "from", "0-2"))[1] == ["1", "deleted"]
    output("messages", "move", *url, "from", "moved", "0-4", "0-1")
    output("messages", "copy", *url, "from", "copied")

    assert "must be another queue" in complaint("messages", "move", *url, "from", "from")
    assert "no queue 'typo'" in complaint("messages", "move", *url, "from", "typo")
    assert api_of(node).status("POST", "queues/%2F/from/messages/delete", {}) == 400
    assert channel.basic_get("moved", auto_ack=True)[0].routing_key == "from"
    assert [drain(channel, queue) for queue in ("from", "moved", "copied")] == [[b"c", b"e"], [b"d"], [b"c", b"e"]]


@pytest.mark.parametrize("route", ["move", "copy", "delete", "save", "load"])
def test_each_needs_its_rights(cluster, connect, route):
    node = cluster(1).nodes[0]
    declare(connect(node), "from", "to")
    publish_all(node, "from", "a")
    api = api_of(node)
    api.put("users/ada", {"password": "secret", "tags": "management"})
    body = {"to": "to", "ids": ["0-1"], "messages": [{"payload": "b"}]}
    needs = {"read": route != "load", "write": route in ("move", "copy", "load")}

    for lacking in (right for right, is_needed in needs.items() if is_needed):
        api.put("permissions/%2F/ada", {"configure": "", "write": ".*", "read": ".*", lacking: ""})
        assert api.login("ada", "secret").status("POST", f"queues/%2F/from/messages/{route}", body) in (400, 401)
    assert [queue["messages"] for queue in api.get("queues")] == [1, 0]
    api.put("permissions/%2F/ada", {"configure": ""} | {right: ".*" * needed for right, needed in needs.items()})
    api.login("ada", "secret").post(f"queues/%2F/from/messages/{route}", body)


def test_a_saved_file_loads_as_it_was_sent(cluster, connect, tmp_path):
    node = cluster(1, "--max-message-size", "20MiB").nodes[0]
    channel, url, file = connect(node), ("--url", node.http_url), tmp_path / "saved.jsonl"
    declare(channel, "from", "to")
    headers = {"when": datetime.datetime(2020, 1, 2), "price": decimal.Decimal("1.5"), "raw": b"\xff", "id": 2**62 + 1}
    sent = [(pika.BasicProperties(headers=headers, priority=3), b"\0\xff"), (pika.BasicProperties(), b"x" * 17_000_000)]
    sent += [(pika.BasicProperties(message_id=str(number)), "é".encode()) for number in range(1200)]
    for properties, body in sent:
        channel.basic_publish("", "from", body, properties)

    output("messages", "save", *url, "from", file)
    assert "File exists" in complaint("messages", "save", *url, "from", file)
    assert output("messages", "load", *url, "to", file) == "Loaded 1202 messages.\n"

    for queue in "from", "to":
        assert [channel.basic_get(queue, auto_ack=True)[1:] for _ in sent] == sent


def test_a_file_is_checked_whole_and_may_be_edited(cluster, connect, tmp_path):
    node = cluster(1).nodes[0]
    channel, url, file = connect(node), ("--url", node.http_url), tmp_path / "saved.jsonl"
    declare(channel, "q")
    publish_all(node, "q", ["old"], type="wrong")
    output("messages", "save", *url, "q", file)
    channel.queue_purge("q")
    edited = json.loads(file.read_text()) | {"properties": {"type": "right"}, "payload": "new"}
    lines = [json.dumps(edited), "", '{"payload": "typed"}']

    for last, cause in ('{"payload"', "line 4"), ("{}", "message 4: 'payload' is missing"), (
            '{"payload": "", "properties": {"user_id": "ada"}}', "message 4: user_id"):
        file.write_text("\n".join([*lines, last]))
        assert cause in complaint("messages", "load", *url, "q", file)
    assert drain(channel, "q") == []
    file.write_text("\r\n".join(lines), encoding="utf-8-sig")
    output("messages", "load", *url, "q", file)

    assert channel.basic_get("q", auto_ack=True)[1:] == (pika.BasicProperties(type="right"), b"new")
    assert drain(channel, "q") == [b"typed"]


def test_dead_letters_from_rabbitmq_are_replayed_only_on_request(cluster, connect):
    node = cluster(1).nodes[0]
    channel = connect(node)
    declare(channel, "jobs", "failed")
    death = {"queue": "jobs", "reason": "rejected", "count": 1, "exchange": "amq.topic", "routing-keys": ["job.new"]}
    publish_all(node, "failed", ["carried over"], headers={"x-death": [death]})

    [problem] = api_of(node).post("queues/%2F/failed/replay", {}).json()["problems"]
    assert "trust its x-death header" in problem["reason"]
    output("replay", "--url", node.http_url, "failed", "--trust-headers")
    publish_all(node, "failed", ["forged"], headers={"x-death": [death | {"exchange": "x" * 256}]})
    assert api_of(node).post("queues/%2F/failed/replay", {"trust_headers": True}).json()["skipped"] == 1

    method, _, body = channel.basic_get("jobs")
    assert (method.exchange, method.routing_key, body) == ("amq.topic", "job.new", b"carried over")
