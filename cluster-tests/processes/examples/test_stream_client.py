"""RabbitMQ's stream client for Node.js against three nodes, directly and through a load balancer."""

import contextlib
import json

import pika
import pytest
from balancer import Balancer

from faultkit.waiting import wait_until
from streamkit.client import Connection

FEATURES = ["confirms", "deduplication", "batches", "filters", "offsets", "singleActiveConsumer", "superStreams"]
ROUTES = ["direct", "advertised balancer", "advertised balancer and resolver", "resolver"]


@pytest.fixture
def site(cluster, cleanup, base_port, examples, launch):
    class Site:
        def __init__(self, route):
            self.bed = cluster(started=False, with_streams=True)
            addresses = [node.stream_address for node in self.bed.nodes]
            balancer = Balancer(("127.0.0.1", base_port + 50), addresses)
            self.balancer = cleanup.enter_context(contextlib.closing(balancer))
            for number, node in enumerate(self.bed.nodes):
                if "advertised balancer" in route:
                    node.argv += ["--stream-advertise", "%s:%d" % self.balancer.address]
                elif route == "resolver":
                    # Nothing listens there, so only the balancer leads to a node.
                    node.argv += ["--stream-advertise", f"127.0.0.1:{base_port + 51 + number}"]
            self.bed.start(*self.bed.nodes)
            entrance = addresses[-1] if route == "direct" else self.balancer.address
            self.url = "rabbitmq-stream://%s:%d" % entrance + "?resolver" * ("resolver" in route)

        def run(self, script, *arguments):
            return launch("node", examples / "streams" / script, *arguments, STREAM_URL=self.url)

        def await_stored_offset(self, stream, name, offset):
            connection = Connection(self.balancer.targets[0]).handshake("guest", "guest", "/")
            cleanup.callback(connection.drop)
            wait_until(lambda: connection.query_offset(stream, name)[1] == offset, "the offset to be stored")

    return Site


def lines(process, count):
    return [process.stdout.readline().rstrip("\n") for _ in range(count)]


def publish(publisher, *texts):
    publisher.stdin.writelines(f"{text}\n" for text in texts)
    publisher.stdin.flush()
    assert lines(publisher, len(texts)) == list(texts)


@pytest.mark.parametrize("route", ROUTES)
def test_every_feature_works(site, route):
    here = site(route)
    program = here.run("features.js")
    assert (program.communicate()[0].split(), program.returncode) == (FEATURES, 0)
    assert len(here.balancer.connections) == (0 if route == "direct" else 3)


@pytest.mark.parametrize("route", ROUTES)
def test_a_reader_goes_on_where_the_last_of_its_name_died(site, route):
    here = site(route)
    publisher, first = here.run("events.js", "publish"), here.run("events.js", "read", "billing")
    publish(publisher, "one", "two")
    assert lines(first, 2) == ["one", "two"]
    here.await_stored_offset("events", "billing", 1)
    second = here.run("events.js", "read", "billing")
    first.kill()
    first.wait()
    publish(publisher, "three")
    assert lines(second, 1) == ["three"]
    assert lines(here.run("events.js", "read", "audit"), 3) == ["one", "two", "three"]
    publisher.stdin.close()
    assert publisher.wait() == 0


def test_clients_of_other_nodes_do_not_notice_that_the_leader_dies(site, connect):
    here = site("advertised balancer")
    arguments = {"x-queue-type": "stream", "x-max-age": "7D"}
    connect(here.bed.nodes[0]).queue_declare("events", durable=True, arguments=arguments)
    leader = json.loads(here.bed.nodes[0].get("/api/queues/%2F/events"))["leader"]
    (victim,) = (node for node in here.bed.nodes if node.name == leader.rpartition("@")[2])
    here.balancer.targets = [node.stream_address for node in here.bed.others(victim)]
    publisher, reader = here.run("events.js", "publish"), here.run("events.js", "read", "billing")
    publish(publisher, "before")
    assert lines(reader, 1) == ["before"]
    here.bed.kill(victim)
    publish(publisher, "after", "later")
    assert lines(reader, 2) == ["after", "later"]


# The client's decoder throws on floats, timestamps, bytes, x- tables and arrays, and on a plain header that is 0, false
# or empty. It does so with RabbitMQ too.
@pytest.mark.parametrize("route", ["direct", "advertised balancer"])
def test_it_reads_what_amqp_published(site, route, connect):
    here = site(route)
    channel = connect(here.bed.nodes[0])
    channel.queue_declare("mixed", durable=True, arguments={"x-queue-type": "stream"})
    simple = {"string": "żółw", "long": "x" * 300, "integer": 7, "negative": -70_000, "wide": 2**40, "boolean": True}
    annotations = {"x-string": "", "x-integer": 0, "x-boolean": False}
    headers = simple | annotations | {"table": {"a": 1}, "array": [1, "b"]}
    properties = pika.BasicProperties(
        headers=headers, content_type="text/plain", message_id="m", timestamp=1_700_000_000, delivery_mode=2, priority=3
    )
    channel.basic_publish("", "mixed", b"dressed", properties)
    channel.basic_publish("", "mixed", b"bare")

    dressed, bare = map(json.loads, lines(here.run("show.js", "mixed"), 2))
    assert [(each["offset"], each["content"]) for each in (dressed, bare)] == [(0, "dressed"), (1, "bare")]
    # AMQP 1.0 allows no table or array among these.
    assert dressed["applicationProperties"] == simple
    assert dressed["messageAnnotations"] == annotations | {"x-exchange": "", "x-routing-key": "mixed"}
    assert dressed["messageHeader"].items() >= {"durable": True, "priority": 3}.items()
    assert dressed["messageProperties"] == {
        "messageId": "m",
        "contentType": "text/plain",
        "creationTime": "2023-11-14T22:13:20.000Z",
    }
