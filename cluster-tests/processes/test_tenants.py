"""Limits on what a virtual host or a user stores and publishes."""

import time

import pika
import pytest
from operating import api_of

from faultkit.clients import parameters
from faultkit.waiting import wait_until

BODY = bytes(10_000)


@pytest.fixture
def bed(cluster):
    bed = cluster()
    api = api_of(bed.nodes[0])
    api.put("vhosts/noisy")
    api.put("users/noisy", {"password": "noisy", "tags": "management"})
    api.put("permissions/noisy/noisy", {"configure": ".*", "write": ".*", "read": ".*"})
    return bed


class Tenant:
    """A connection of the noisy user to the noisy virtual host."""

    def __init__(self, node):
        settings = parameters(node)
        settings.virtual_host, settings.credentials = "noisy", pika.PlainCredentials("noisy", "noisy")
        self.connection = pika.BlockingConnection(settings)
        self.channel = self.connection.channel()
        self.reason = None
        self.connection.add_on_connection_blocked_callback(lambda _, frame: self._note(frame.method.reason))
        self.connection.add_on_connection_unblocked_callback(lambda *_: self._note(None))

    def _note(self, reason):
        self.reason = reason

    def is_blocked(self):
        self.connection.process_data_events(0)
        return self.reason is not None

    def ready(self, queue):
        return self.channel.queue_declare(queue, passive=True).method.message_count


def publish_over_http(node):
    body = {"routing_key": "jobs", "payload": "", "payload_encoding": "string", "properties": {}}
    return api_of(node).login("noisy", "noisy").request("POST", "exchanges/noisy/amq.default/publish", body)


@pytest.mark.parametrize("kind", ["vhost", "user"])
def test_a_tenant_at_its_stored_bytes_is_the_only_one_blocked_until_it_makes_room(bed, connect, kind):
    first, second, third = bed.nodes
    api_of(first).put(f"{kind}-limits/noisy/max-stored-bytes", {"value": 10 * len(BODY)})
    publisher, reader = Tenant(first), Tenant(second)
    reader.channel.queue_declare("jobs", durable=True)
    for _ in range(14):
        publisher.channel.basic_publish("", "jobs", BODY)
    wait_until(publisher.is_blocked, "the block")
    assert publisher.reason == f"max-stored-bytes (100000) is reached for {kind} 'noisy'"
    assert reader.ready("jobs") == 10
    wait_until(lambda: "max-stored-bytes (100000)" in publish_over_http(third).text, "every node to know")

    other = connect(first)
    other.queue_declare("jobs", durable=True)
    other.basic_publish("", "jobs", BODY * 20)

    reader.channel.queue_purge("jobs")
    wait_until(lambda: not publisher.is_blocked() and reader.ready("jobs") == 4, "the rest")


def test_delayed_messages_count_as_stored(bed):
    api_of(bed.nodes[0]).put("vhost-limits/noisy/max-stored-bytes", {"value": 2 * len(BODY)})
    tenant = Tenant(bed.nodes[0])
    tenant.channel.exchange_declare("later", "x-delayed-message", arguments={"x-delayed-type": "fanout"})
    for _ in range(3):
        tenant.channel.basic_publish("later", "", BODY, pika.BasicProperties(headers={"x-delay": 3_600_000}))
    wait_until(tenant.is_blocked, "the block")
    assert api_of(bed.nodes[1]).delete("vhost-limits/noisy/max-stored-bytes") == 204
    wait_until(lambda: not tenant.is_blocked(), "the end of the block")


def test_dead_letters_that_multiply_stop_at_their_tenants_limit(bed):
    node = bed.nodes[0]
    api_of(node).put("vhost-limits/noisy/max-stored-bytes", {"value": 1 << 20})
    tenant = Tenant(node)
    for name in "abcdefghijkl":
        arguments = {"x-message-ttl": 100, "x-dead-letter-exchange": "amq.fanout"}
        tenant.channel.queue_declare(name, durable=True, arguments=arguments)
        tenant.channel.queue_bind(name, "amq.fanout")
    tenant.channel.basic_publish("", "a", BODY)
    wait_until(lambda: all("far beyond its max-stored-bytes" in each.log for each in bed.nodes), "the storm to be held")

    def published():
        return sum(queue["message_stats"]["publish"] for queue in api_of(node).get("queues/noisy"))

    counts = []
    wait_until(lambda: counts.append(published()) or counts[-20:] == [counts[-1]] * 20, "it to stand still")
    api_of(node).delete("vhosts/noisy")


@pytest.mark.parametrize("kind", ["vhost", "user"])
def test_the_publish_rate_is_that_of_the_whole_cluster_and_drops_nothing(bed, kind):
    rate, each = 200, 300
    api_of(bed.nodes[0]).put(f"{kind}-limits/noisy/max-publish-rate", {"value": rate})
    tenants, reader = [Tenant(node) for node in bed.nodes], Tenant(bed.nodes[0])
    reader.channel.queue_declare("jobs", durable=True)
    start = time.monotonic()
    for number in range(each):
        for tenant in tenants:
            tenant.channel.basic_publish("", "jobs", str(number))
    wait_until(lambda: reader.ready("jobs") == 3 * each, "every message")
    # Nodes that each kept to the rate by themselves would take half a second.
    assert time.monotonic() - start > 1
    assert not any(tenant.is_blocked() for tenant in tenants)


def test_a_rate_of_zero_blocks_and_http_is_refused_past_any(bed):
    node = bed.nodes[0]
    api_of(node).put("user-limits/noisy/max-publish-rate", {"value": 1})
    wait_until(lambda: "max-publish-rate (1) is reached for user 'noisy'" in publish_over_http(node).text, "a refusal")
    api_of(node).put("vhost-limits/noisy/max-publish-rate", {"value": 0})
    tenant = Tenant(node)
    tenant.channel.basic_publish("", "jobs", BODY)
    wait_until(tenant.is_blocked, "the block")
    assert tenant.reason == "vhost 'noisy' has a max-publish-rate of 0"
