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
