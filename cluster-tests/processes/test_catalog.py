"""Users, virtual hosts and policies outlive failures, and the queues in the shards follow them."""

import json
import os
import re
import subprocess
from pathlib import Path

import pika
import pytest
import requests

from faultkit.waiting import PATIENCE, wait_until

SAMPLE = Path(__file__).parents[1] / "samples/definitions-rabbitmq-4.2.json"
DOCS = Path(__file__).parents[2] / "docs"


def ask(node, method, path, body=None):
    with requests.Session() as session:
        session.trust_env = False
        url = f"{node.http_url}/api/{path}"
        reply = session.request(method, url, json=body, auth=("guest", "guest"), timeout=PATIENCE)
    assert reply.ok, reply.text
    return reply.json() if reply.content else None


def open_channel(node, vhost, user="guest", password="guest"):
    parameters = pika.ConnectionParameters("127.0.0.1", node.amqp_port, vhost, pika.PlainCredentials(user, password))
    channel = pika.BlockingConnection(parameters).channel()
    channel.confirm_delivery()
    return channel


def ready(channel, queue):
    return channel.queue_declare(queue, passive=True).method.message_count


def stored_queues(bed):
    return sum(group["queues"] for group in bed.status(bed.nodes[0])["groups"])


def test_imported_definitions_survive_a_crash_a_restart_and_a_lost_disk(cluster):
    bed = cluster()
    report = ask(bed.nodes[0], "POST", "definitions", json.loads(SAMPLE.read_text()))
    assert (report["skipped"], report["warnings"]) == ([], [])
    ask(bed.nodes[0], "DELETE", "vhosts/%2F")
    exported = ask(bed.nodes[0], "GET", "definitions")

    bed.kill(*bed.nodes)
    bed.start(*bed.nodes)
    for node in bed.nodes:
        assert bed.terminate(node) == 0
    bed.wipe(bed.nodes[2])
    bed.start(*bed.nodes)

    for node in bed.nodes:
        assert ask(node, "GET", "definitions") == exported
    front = open_channel(bed.nodes[2], "shop", "shop-api", "shop-api-sample")
    front.basic_publish("events", "order.created", b"order")
    with pytest.raises(pika.exceptions.ChannelClosedByBroker, match="403"):
        front.basic_publish("events", "refund.issued", b"")
    worker = open_channel(bed.nodes[2], "shop", "shop-worker", "shop-worker-sample")
    worker.basic_reject(worker.basic_get("orders.fulfil")[0].delivery_tag, requeue=False)
    assert next(worker.consume("orders.dead", inactivity_timeout=PATIENCE))[2] == b"order"


def test_policy_and_deletion_reach_every_shard_though_all_nodes_die_at_once(cluster):
    bed = cluster()
    queues = [f"jobs-{number}" for number in range(24)]
    ask(bed.nodes[0], "PUT", "vhosts/doomed")
    for vhost in "/", "doomed":
        channel = open_channel(bed.nodes[0], vhost)
        for queue in queues:
            channel.queue_declare(queue, durable=True)
            for _ in range(3):
                channel.basic_publish("", queue, b"")
    assert stored_queues(bed) == 2 * len(queues)

    ask(bed.nodes[0], "PUT", "policies/%2F/cap", {"pattern": "", "definition": {"max-length": 1}})
    ask(bed.nodes[0], "DELETE", "vhosts/doomed")
    bed.kill(*bed.nodes)
    bed.start(*bed.nodes)

    channel = open_channel(bed.nodes[1], "/")
    assert {ready(channel, queue) for queue in queues} == {1}
    wait_until(lambda: stored_queues(bed) == len(queues), "the deleted queues to leave their shards")
    ask(bed.nodes[1], "PUT", "vhosts/doomed")
    assert open_channel(bed.nodes[2], "doomed").queue_declare(queues[0], durable=True).method.message_count == 0


def test_examples_of_the_page_on_policies(cluster):
    [node] = cluster(1).nodes
    examples = re.findall(r"^```sh\n(.*?)^```", (DOCS / "policies.md").read_text(), re.MULTILINE | re.DOTALL)
    script = "".join(examples).replace("http://localhost:15672", node.http_url)
    subprocess.run(["sh", "-ec", script], env=os.environ | {"no_proxy": "*"}, check=True)
    ask(node, "PUT", "queues/%2F/jobs.urgent", {"durable": True})
    effective = ask(node, "GET", "queues/%2F/jobs.urgent")["effective_policy_definition"]
    assert effective == {"max-length": 10000, "max-length-bytes": 1073741824}
