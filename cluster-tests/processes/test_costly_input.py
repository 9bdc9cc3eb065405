"""Requests that would cost the cluster far more than they cost their sender."""

import itertools
import json

import pika
import pytest
import requests
from operating import api_of
from pika.exceptions import ChannelClosedByBroker

from faultkit.clients import parameters
from faultkit.waiting import PATIENCE, wait_until

PATTERNS = [".".join(words) + ".#.a" * 55 for words in itertools.islice(itertools.product("a*", repeat=12), 100)]
KEY = ".".join("a" * 128)
COPIES = {"CC": [KEY] * 490}


@pytest.fixture
def node(cluster):
    return cluster(1).nodes[0]


@pytest.fixture
def channel(node, cleanup):
    opened = cleanup.enter_context(pika.BlockingConnection(parameters(node))).channel()
    opened.confirm_delivery()
    opened.queue_declare("sink", durable=True)
    return opened


def bind_dearly(channel, exchange):
    channel.queue_bind("sink", exchange, "#")
    for pattern in PATTERNS:
        channel.queue_bind("sink", exchange, pattern)


def ready(channel):
    return channel.queue_declare("sink", passive=True).method.message_count


def send(node, method, path, body):
    with requests.Session() as session:
        session.trust_env = False
        url = f"{node.http_url}/api/{path}"
        return session.request(method, url, data=body, auth=("guest", "guest"), timeout=PATIENCE)


def test_a_publish_that_is_too_dear_to_route_is_refused(channel):
    bind_dearly(channel, "amq.topic")
    channel.basic_publish("amq.topic", KEY, b"one key")
    with pytest.raises(ChannelClosedByBroker, match="406.*more than 1000000 steps"):
        channel.basic_publish("amq.topic", KEY, b"many", pika.BasicProperties(headers=COPIES))
    assert ready(channel.connection.channel()) == 1


@pytest.mark.parametrize("holder", ["exchange", "queue"])
def test_a_message_that_becomes_too_dear_is_kept_until_the_bindings_change(node, channel, holder):
    if holder == "exchange":
        channel.exchange_declare("dear", "x-delayed-message", durable=True, arguments={"x-delayed-type": "topic"})
    else:
        channel.exchange_declare("dear", "topic", durable=True)
        channel.exchange_declare("in", "fanout")
        channel.queue_declare("dear", durable=True, arguments={"x-message-ttl": 0, "x-dead-letter-exchange": "dear"})
        channel.queue_bind("dear", "in")
    bind_dearly(channel, "dear")
    entrance = "dear" if holder == "exchange" else "in"
    channel.basic_publish(entrance, KEY, b"dear", pika.BasicProperties(headers={"x-delay": 1} | COPIES))
    channel.basic_publish(entrance, "other", b"cheap", pika.BasicProperties(headers={"x-delay": 2}))

    wait_until(lambda: ready(channel) == 1, "the message behind it")
    assert channel.basic_get("sink", auto_ack=True)[2] == b"cheap"
    assert f"{holder} 'dear' in vhost '/' keeps a message that takes more than 1000000 steps" in node.log

    for pattern in PATTERNS:
        channel.queue_unbind("sink", "dear", pattern)
    wait_until(lambda: ready(channel) == 1, "the message that was kept")
    assert channel.basic_get("sink", auto_ack=True)[2] == b"dear"


@pytest.mark.parametrize(("queues", "arrivals", "kept"), [(5, 1 + 4 + 12 + 24 + 24, 0), (50, 1 + 49, 49 * 48)])
def test_a_message_stops_multiplying_in_queues_that_dead_letter_to_each_other(node, channel, queues, arrivals, kept):
    channel.queue_bind("sink", "amq.fanout")
    for number in range(queues):
        arguments = {"x-message-ttl": 0, "x-dead-letter-exchange": "amq.fanout"}
        channel.queue_declare(f"q{number}", durable=True, arguments=arguments)
        channel.queue_bind(f"q{number}", "amq.fanout")
    channel.basic_publish("", "q0", b"m")

    def count_kept():
        return sum(queue["messages_dlx"] for queue in api_of(node).get("queues"))

    wait_until(lambda: (ready(channel), count_kept()) == (arrivals, kept), "the last generation")
    assert ("more than 100000 copies" in node.log) == (kept > 0)


@pytest.mark.parametrize(
    ("method", "path"),
    [("PUT", "queues/%2F/big"), ("PUT", "exchanges/%2F/big"), ("POST", "bindings/%2F/e/amq.match/e/amq.direct")],
)
def test_arguments_have_a_size(node, method, path):
    def answer(size):
        return send(node, method, path, json.dumps({"type": "direct", "arguments": {"note": "x" * size}}))

    for size, status, reason in (200_000, 400, "larger than the limit of 131072"), (2_000_000, 413, "1048576 bytes"):
        refused = answer(size)
        assert (refused.status_code, reason in refused.json()["reason"]) == (status, True)
    assert answer(100_000).status_code == 201


def test_an_import_with_huge_arguments_changes_nothing(node):
    def queues(arguments):
        named = [{"name": "small"}, {"name": "big", "arguments": arguments}]
        return json.dumps({"queues": [queue | {"vhost": "/", "durable": True} for queue in named]}, separators=",:")

    for arguments, reason in ({"note": "x" * 200_000}, "limit of 131072"), ({"a": [0] * 2_000_000}, "small values"):
        refused = send(node, "POST", "definitions", queues(arguments))
        assert (refused.status_code, reason in refused.json()["reason"]) == (400, True)
    assert api_of(node).get("queues") == []


def test_a_queue_has_a_limited_number_of_arguments(channel):
    channel.queue_declare("many", arguments={f"note-{number}": 1 for number in range(256)})
    with pytest.raises(ChannelClosedByBroker, match="406.*257 arguments are more than the limit of 256"):
        channel.queue_declare("more", arguments={f"note-{number}": 1 for number in range(257)})


def test_a_transaction_counts_each_message_once_for_every_queue(node, channel):
    queues = [{"name": f"q{number}", "vhost": "/", "durable": True} for number in range(1000)]
    to_queue = {"source": "amq.fanout", "vhost": "/", "destination_type": "queue", "routing_key": ""}
    bindings = [to_queue | {"destination": queue["name"]} for queue in queues]
    api_of(node).post("definitions", {"queues": queues, "bindings": bindings})
    transactional = channel.connection.channel()
    transactional.tx_select()

    def commit(count):
        for _ in range(count):
            transactional.basic_publish("amq.fanout", "", b"")
        transactional.tx_commit()

    commit(250)
    with pytest.raises(ChannelClosedByBroker, match="406.*more than 250000 messages"):
        commit(251)
    assert channel.queue_declare("q999", passive=True).method.message_count == 250


def test_a_slow_pattern_is_given_up_and_a_lookahead_works(node, channel):
    api, long_name = api_of(node), "a" * 250
    channel.queue_declare(long_name, durable=True)
    slow = {"pattern": r"(?:(?=\w*+)|x){500}[#$]", "definition": {"max-length": 0}, "priority": 9}
    api.put("policies/%2F/slow", slow)
    api.put("policies/%2F/usual", {"pattern": r"^(?!amq\.)", "definition": {"max-length": 5}})
    channel.queue_declare(long_name + "b", durable=True)
    assert {queue["policy"] for queue in api.get("queues")} == {"usual"}
    assert "policy" not in api.get("exchanges/%2F/amq.direct")

    refused = api.request("PUT", "policies/%2F/slower", slow | {"pattern": r"(?:(?=\w*+)|x){2300}[#$]"})
    assert (refused.status_code, "begin it with ^" in refused.json()["reason"]) == (400, True)


def test_definitions_have_a_limit_that_leaves_room_for_other_tenants(cluster, connect):
    [node] = cluster(1, "--memory-limit", "512MiB").nodes
    channel = connect(node)
    channel.queue_declare("sink", durable=True)
    with pytest.raises(ChannelClosedByBroker, match="406.*definitions have reached their limit of"):
        for number in range(1000):
            channel.queue_bind("sink", "amq.direct", str(number), {"note": "x" * 100_000})
    api_of(node).put("vhosts/small")
    api_of(node).put("queues/small/jobs", {"durable": True})

    channel = connect(node)
    channel.queue_delete("sink")
    channel.queue_declare("sink", durable=True, arguments={"note": "x" * 100_000})
