"""HTTP requests that together want more than the node has for them."""

import base64
import json
import select
import socket
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPConnection

import pytest

from conformance.management.management_support import PASSWORD, Api, Vhost, names
from faultkit.waiting import PATIENCE, wait_until

MIB = 1 << 20
SHARE_OF_USER = 128
PEEK = {"count": 1, "encoding": "base64", "ackmode": "ack_requeue_true"}
TAKE = PEEK | {"ackmode": "ack_requeue_false"}


@pytest.fixture
def node(cluster):
    return cluster(1, "--memory-limit", "512MiB", "--loops", "2", "--password-hashing", "sha256").nodes[0]


@pytest.fixture
def api(node):
    return Api(node.http_url, ("guest", "guest"))


@pytest.fixture
def vhost(api):
    return Vhost(api, "/")


@pytest.fixture
def begin_get(node, cleanup):
    """Sends a get as `guest`, and reads nothing."""

    def send(queue, terms):
        client = HTTPConnection("127.0.0.1", node.http_port, timeout=PATIENCE)
        cleanup.callback(client.close)
        login = {"Authorization": "Basic " + base64.b64encode(b"guest:guest").decode()}
        client.request("POST", f"/api/queues/%2F/{queue}/get", json.dumps(terms), login)
        return client

    return send


def answered(clients):
    poll = select.poll()
    for client in clients:
        poll.register(client.sock, select.POLLIN)
    ready = {descriptor for descriptor, _ in poll.poll(0)}
    return [client for client in clients if client.sock.fileno() in ready]


def in_parallel(count, work):
    with ThreadPoolExecutor(count) as pool:
        return list(pool.map(work, range(count)))


def test_a_user_who_fills_the_line_keeps_nobody_from_freeing_memory(node, api, vhost, connect, begin_get, cleanup):
    channel = connect(node)
    for name in "large", "jobs":
        vhost.queue(name)
    for _ in range(4):
        channel.basic_publish("", "large", bytes(16 * MIB))
    for number in range(SHARE_OF_USER):
        channel.basic_publish("", "jobs", bytes([number]))
    api.put("users/ann", {"password": PASSWORD, "tags": "administrator"})

    unread = [begin_get("large", PEEK) for _ in range(4)]
    wait_until(lambda: len(answered(unread)) == 4, "unread answers to fill the room")
    waiting = [begin_get("jobs", TAKE) for _ in range(SHARE_OF_USER + 1)]
    wait_until(lambda: answered(waiting), "the one that is too many")
    (refused,) = answered(waiting)
    waiting.remove(refused)
    reply = refused.getresponse()
    assert reply.status == 429 and f"has {SHARE_OF_USER} changes" in json.load(reply)["reason"]

    for _ in range(600):
        cleanup.enter_context(socket.create_connection(("127.0.0.1", node.http_port)))
    assert api.status("POST", "session") == 200
    assert api.status("GET", "health/checks/alarms") == 200
    assert names(api.get("queues")) == ["jobs", "large"]
    assert api.delete("queues/%2F/large/contents") == 204
    assert api.login("ann").put("vhosts/other") == 201
    assert not answered(waiting)

    for client in unread:
        client.close()
    taken = [base64.b64decode(json.load(client.getresponse())[0]["payload"])[0] for client in waiting]
    assert sorted(taken) == [*range(SHARE_OF_USER)]


def test_large_publishes_and_gets_in_parallel_wait_and_lose_nothing(node, vhost):
    vhost.queue("jobs")
    assert all(in_parallel(8, lambda mark: vhost.publish("jobs", str(mark) * 8 * MIB)))
    taken = in_parallel(8, lambda _: vhost.messages("jobs"))
    assert sorted(message["payload"][0] for (message,) in taken) == [str(mark) for mark in range(8)]
    assert "low on memory" not in node.log


def test_a_large_body_is_text_unless_that_would_swell_it(node, vhost, connect):
    vhost.queue("jobs")
    text = 'żó"łw\n' * 100_000
    for body in bytes(100), bytes(MIB), text.encode():
        connect(node).basic_publish("", "jobs", body)
    shown = [(message["payload_encoding"], message["payload"]) for message in vhost.messages("jobs")]
    assert shown == [("string", "\0" * 100), ("base64", base64.b64encode(bytes(MIB)).decode()), ("string", text)]


def test_long_lists_and_exports_are_whole_and_in_order(api):
    queues = [f"q{number:03}" for number in range(200)]
    routes = [(source, queue, f"k{key:02}") for source in "ab" for queue in queues for key in range(25)]
    api.post(
        "definitions/%2F",
        {
            "exchanges": [{"name": name, "type": "direct"} for name in "ab"],
            "queues": [{"name": name} for name in queues],
            "bindings": [
                {"source": source, "destination": queue, "destination_type": "queue", "routing_key": key}
                for source, queue, key in routes
            ],
        },
    )

    def routes_in(bindings):
        return [(binding["source"], binding["destination"], binding["routing_key"]) for binding in bindings]

    everything = [("", queue, queue) for queue in queues] + routes
    assert in_parallel(6, lambda _: routes_in(api.get("bindings"))) == [everything] * 6
    for export in in_parallel(3, lambda _: api.get("definitions")):
        assert (names(export["queues"]), routes_in(export["bindings"])) == (queues, routes)
    page = api.get("bindings", paged="true", page=3, page_size=40, name="Q01")
    matching = [route for route in everything if "q01" in route[1]]
    assert routes_in(page["items"]) == matching[80:120]
    assert (page["total_count"], page["filtered_count"]) == (len(everything), len(matching))
    assert api.status("GET", "bindings?paged=true&page=1000") == 400


def test_an_import_past_a_limit_is_refused_whole(api):
    def policy(**members):
        return {"policies": [{"name": "p", "pattern": "", "definition": {"max-length": 1}} | members]}

    heavy = {"source": "amq.headers", "destination": "first", "destination_type": "queue"}
    before = api.get("definitions")
    for sections, cause in [
        ({"bindings": [heavy | {"arguments": {f"h{n}": "x" * 100_000}} for n in range(40)]}, "reached their limit"),
        ({"exchanges": [{"name": "e", "type": "topic"}] * 262_144}, "262144 entries"),
        (policy(definition={f"k{n}": 1 for n in range(60_000)}), "16384 bytes"),
        (policy(definition={f"k{n}": 1 for n in range(70_000)}), "65536 members"),
        (policy(pattern="|".join(f"a{n}b" for n in range(2000))), "pattern is too large"),
    ]:
        reply = api.request("POST", "definitions/%2F", {"queues": [{"name": "first"}]} | sections)
        assert reply.status_code == 400 and cause in reply.json()["reason"], reply.text
    assert api.get("definitions") == before


def test_an_explanation_shows_only_so_many_arguments(api, vhost):
    vhost.queue("jobs")
    for number in range(12):
        api.post("bindings/%2F/e/amq.fanout/q/jobs", {"arguments": {f"h{number}": "x" * 100_000}})
    shown = api.post("exchanges/%2F/amq.fanout/explain", {"routing_key": ""}).json()
    assert (shown["queues"], len(shown["bindings"]), shown["bindings_omitted"]) == (["jobs"], 10, 2)
