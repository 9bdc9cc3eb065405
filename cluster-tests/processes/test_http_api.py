"""What the HTTP API does beyond RabbitMQ's conformance suite: with nodes down, at its limits, and on odd input."""

import base64
import signal

import pika
import pytest

from conformance.management.management_support import Api, Vhost, assert_has, eventually, fill, names, quote
from operating import api_of

QUEUES = [f"queue-{number:02}" for number in range(40)]
ODD_VALUES = [None, True, -1, 2**62, 1.5, "", "x" * 300, "\0", [], [1], {}, {"": {}}]


@pytest.fixture
def node(cluster):
    return cluster(1, "--password-hashing", "sha256", "--max-message-size", "1000").nodes[0]


@pytest.fixture
def api(node):
    return api_of(node)


@pytest.fixture
def vhost(api):
    return Vhost(api, "/")


def test_views_stay_whole_with_one_node_down_and_honest_with_two(cluster, connect):
    bed = cluster(3)
    first, second, third = bed.nodes
    api, vhost, channel = api_of(first), Vhost(api_of(first), "/"), connect(first)
    for name in QUEUES:
        vhost.queue(name)
        fill(channel, name, 2)
    assert api.get("health/checks/node-is-quorum-critical") == {"status": "ok"}
    counts = {"messages": 2, "message_stats": {"publish": 2}}

    third.signal(signal.SIGSTOP)
    reply = api.request("GET", "queues")
    assert reply.headers["X-Quorate-Missing-Nodes"] == "n3"
    assert_has(reply.json(), [counts] * len(QUEUES))
    assert [each["running"] for each in api.get("nodes")] == [True, True, False]
    bed.kill(third)
    eventually(lambda: api.get("queues"), [counts | {"state": "running"}] * len(QUEUES))
    assert {tuple(sorted(queue["online"])) for queue in api.get("queues")} == {("n1", "n2")}
    assert api.get("overview")["queue_totals"]["messages"] == 2 * len(QUEUES)
    assert api.status("GET", "health/checks/node-is-quorum-critical") == 503
    assert vhost.publish(QUEUES[0], "third")

    bed.kill(second)
    eventually(lambda: api.request("GET", "queues").headers.get("X-Quorate-Stale"), "true")
    eventually(lambda: api.get(f"queues/%2F/{QUEUES[1]}"), counts | {"state": "minority", "leader": None})
    assert api.status("GET", "queues/%2F/absent") == 503
    assert api.status("GET", "health/checks/virtual-hosts") == 503
    assert api.status("PUT", "vhosts/refused") == 503

    bed.start(second, third)
    eventually(lambda: api.status("GET", "vhosts/refused"), 404)
    assert vhost.drain(QUEUES[0]) == ["0", "1", "third"]


def test_implicit_bindings_can_be_left_out(api, vhost):
    vhost.queue("jobs")
    vhost.bind("amq.topic", "jobs")
    assert [binding["source"] for binding in api.get("bindings")] == ["", "amq.topic"]
    assert [binding["source"] for binding in api.get("bindings", implicit="false")] == ["amq.topic"]


def test_sorting_by_a_count_pages_the_sorted_list(api, vhost):
    for depth, name in [(10, "a"), (0, "b"), (9, "c"), (2, "d")]:
        vhost.queue(name)
        for _ in range(depth):
            vhost.publish(name, "x")
    query = {"sort": "message_stats.publish", "sort_reverse": "true", "page_size": 3}
    assert [names(api.get("queues", page=page, **query)["items"]) for page in (1, 2)] == [["a", "c", "d"], ["b"]]
    assert api.get("overview")["message_stats"]["publish"] == 21
    assert api.get("vhosts", columns="name,messages") == [{"name": "/", "messages": 21}]
    assert api.get("vhosts", columns="name") == [{"name": "/"}]


def test_looking_at_a_message_never_drops_it(vhost):
    vhost.queue("jobs", {"x-queue-type": "quorum", "x-delivery-limit": 1})
    for payload in "ab":
        vhost.publish("jobs", payload)
    for _ in range(5):
        assert_has(vhost.messages("jobs", "ack_requeue_true", count=1), [{"payload": "a"}])
    assert vhost.drain("jobs") == ["a", "b"]


def test_a_refused_publish_is_an_error(api, vhost):
    vhost.queue("jobs", {"x-max-length": 1, "x-overflow": "reject-publish"})
    message = {"routing_key": "jobs", "payload": "x" * 1000, "payload_encoding": "string"}
    for flaw in {"payload": "x" * 1001}, {"properties": {"headers": {"large": "x" * 131072}}}:
        assert api.status("POST", "exchanges/%2F/amq.default/publish", message | flaw) == 400
    assert [api.status("POST", "exchanges/%2F/amq.default/publish", message) for _ in range(2)] == [200, 400]


def test_a_plus_in_a_properties_key_is_refused_where_it_could_be_a_space(api, vhost):
    vhost.queue("jobs")
    pair = "bindings/%2F/e/amq.topic/q/jobs"
    for key in "a+b", "a b":
        vhost.bind("amq.topic", "jobs", key)
        assert api.get(f"{pair}/a%2Bb" if key == "a+b" else f"{pair}/a%20b")["routing_key"] == key
    assert api.status("DELETE", f"{pair}/a%2Bb") == 400
    assert api.delete(f"{pair}/a%252Bb") == 204
    assert api.get(f"{pair}/a+b")["routing_key"] == "a b"


def test_bytes_that_are_not_text_reach_the_json_whole(api, vhost, node, connect):
    vhost.queue("jobs")
    vhost.bind("amq.fanout", "jobs")
    headers = {'"\n': b"\xff", b"\xfe": 1, b"\xfd": 2, "tag": "</script>"}
    properties = pika.BasicProperties(headers=headers, correlation_id=b"\xfc")
    connect(node).basic_publish("amq.fanout", b"\xfb", b"\xff", properties)
    marked = "Not UTF-8, base64 is: {}".format
    shown = {'"\n': marked("/w=="), marked("/g=="): 1, marked("/Q=="): 2, "tag": "</script>"}
    expected = {
        "payload": "/w==",
        "routing_key": marked("+w=="),
        "properties": {"headers": shown, "correlation_id": marked("/A==")},
    }
    assert_has(api.get("queues/%2F/jobs/messages")["items"], [expected])
    assert_has(vhost.messages("jobs"), [expected])


def test_updating_tags_keeps_the_password_and_the_reverse(api):
    api.put("users/ann", {"password": "pä:ss", "tags": "management"})
    api.put("users/ann", {"tags": "monitoring"})
    header = {"Authorization": "Basic " + base64.b64encode("ann:pä:ss".encode()).decode()}
    assert Api(api.url, None).request("GET", "nodes", headers=header).ok
    api.put("users/ann", {"password": "other"})
    assert api.login("ann", "other").get("whoami")["tags"] == ["monitoring"]


def test_a_body_saved_by_an_editor_is_read(api):
    assert api.request("PUT", "queues/%2F/jobs", data=b'\xef\xbb\xbf {\r\n\t"durable": true}\r\n').status_code == 201
    assert api.get("queues/%2F/jobs")["durable"] is True


def test_bad_requests_name_their_cause_and_change_nothing(api):
    before = api.get("definitions")
    for method, path, options, status, cause in [
        ("PUT", "queues/%2F/jobs", {"data": "[]"}, 400, "object"),
        ("PUT", "queues/%2F/jobs", {"data": '{"durable": "maybe"}'}, 400, "durable"),
        ("PUT", "queues/%2F/jobs", {"data": '{"arguments": ' + "[" * 1_000_000}, 400, "nested"),
        ("PUT", "queues/%2F/jobs", {"data": b" " * (65 << 20)}, 413, "larger"),
        ("PUT", "queues/%2F/" + "x" * 256, {}, 400, "255"),
        ("PUT", "queues/%2F/%FF", {}, 400, "UTF-8"),
        ("PUT", "queues/%2F/%0A", {}, 400, "name"),
        ("PUT", "users/ann", {"data": "{}"}, 400, "password"),
        ("PUT", "vhost-limits/%2F/max-quues", {"data": '{"value": 1}'}, 400, "max-quues"),
        ("PUT", "parameters/shovel/%2F/move", {"data": '{"value": {}}'}, 400, "src-uri"),
        ("PUT", "parameters/spade/%2F/move", {"data": "{}"}, 400, "spade"),
        ("POST", "definitions", {"files": {"wrong": "{}"}}, 400, "file"),
        ("GET", "overview", {"headers": {"X-Long": "x" * 40_000}}, 431, "headers"),
        ("GET", "queues?use_regex=true&name=" + quote("("), {}, 400, "name"),
        ("GET", "queues?page=many", {}, 400, "page"),
    ]:
        reply = api.request(method, path, **options)
        assert reply.status_code == status and cause in reply.json()["reason"], (path, reply.text)
    assert api.get("definitions") == before


def test_no_value_in_any_member_upsets_the_node(api, vhost):
    vhost.queue("jobs")
    api.put("users/ann", {"password": "x"})
    message = {"routing_key": "jobs", "payload": "eA==", "payload_encoding": "base64", "properties": {}}
    take = {"count": 1, "encoding": "auto", "ackmode": "ack_requeue_true", "truncate": 1}
    for method, path, valid in [
        ("PUT", "vhosts/new", {"description": "", "tags": "", "default_queue_type": "quorum", "metadata": {}}),
        ("PUT", "users/new", {"password_hash": "", "hashing_algorithm": None, "password": None, "tags": ""}),
        ("PUT", "permissions/%2F/ann", {"configure": "", "write": "", "read": ""}),
        ("PUT", "topic-permissions/%2F/ann", {"exchange": "amq.topic", "write": "", "read": ""}),
        ("PUT", "user-limits/ann/max-channels", {"value": 1}),
        ("PUT", "policies/%2F/new", {"pattern": "x", "definition": {"max-length": 9}, "priority": 0, "apply-to": ""}),
        ("PUT", "global-parameters/cluster_name", {"value": "name"}),
        ("PUT", "queues/%2F/new", {"durable": True, "auto_delete": False, "arguments": {}}),
        ("PUT", "exchanges/%2F/new", {"type": "direct", "internal": False, "arguments": {}}),
        ("POST", "bindings/%2F/e/amq.match/q/jobs", {"routing_key": "", "arguments": {}}),
        ("POST", "exchanges/%2F/amq.default/publish", message),
        ("POST", "queues/%2F/jobs/get", take),
    ]:
        assert api.request(method, path, valid).ok, path
        for body in (valid | {member: value} for member in valid for value in ODD_VALUES):
            reply = api.request(method, path, body)
            assert reply.ok or (reply.status_code == 400 and reply.json()["reason"]), (path, body, reply.text)
    for kind in "overview vhosts users queues exchanges bindings policies global-parameters definitions".split():
        assert api.get(kind)
