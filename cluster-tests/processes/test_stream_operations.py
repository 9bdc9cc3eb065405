"""Streams under an operator's hands: browsing, backups, limits, health, metrics and TLS."""

import socket
import ssl

import pytest
from streamkit import Code, Connection, encode, offsets, sub_batch, texts

from cluster import DIRECT
from conformance.management.management_support import PASSWORD, Vhost, eventually
from faultkit.certificates import authority, issue
from faultkit.waiting import wait_until
from operating import api_of, complaint, output
from streaming import padded, read_stream, store_offset, stream_client, write_stream


@pytest.fixture
def node(cluster):
    return cluster(1, with_streams=True).nodes[0]


def test_a_stream_is_browsed_by_offset_and_by_time(node):
    api = api_of(node)
    write_stream(node, "log", bodies := padded(100))
    stream_client(node).publisher("log").send_entries(sub_batch("a", "b", compress=True))

    def browse(**query):
        return [(item["offset"], item["payload"]) for item in api.get("stream/%2F/log/messages", **query)["items"]]

    assert browse(count=3) == [(99, bodies[99]), (100, "a"), (101, "b")]
    assert browse(offset=49, count=2) == [(49, bodies[49]), (50, bodies[50])]
    assert browse(timestamp=0, count=1) == [(0, bodies[0])]
    assert browse(offset=102) == browse(timestamp=2**50) == []
    write_stream(node, "log", ["éé"])
    assert browse(count=1, truncate=3) == [(102, "é")]
    assert api.status("GET", "stream/%2F/log/messages?offset=1&timestamp=1") == 400
    assert api.status("DELETE", "queues/%2F/log/contents") == 400


def test_browsing_and_stored_offsets_need_the_right_to_read(node):
    api = api_of(node)
    write_stream(node, "log", ["secret"])
    api.put("users/clerk", {"password": PASSWORD, "tags": "management"})
    Vhost(api, "/").grant("clerk", read="^$")
    for method, path in ("GET", "messages"), ("GET", "tracking"), ("PUT", "tracking"):
        assert api.login("clerk").status(method, f"stream/%2F/log/{path}", {}) == 401


def test_a_consumers_lag_and_the_streams_metrics_are_shown(cluster, base_port):
    address = f"127.0.0.1:{base_port + 30}"
    [node] = cluster(1, "--metrics-listen", address, with_streams=True).nodes
    write_stream(node, "log", padded(100))
    subscription = stream_client(node).subscribe("log", credit=1)
    taken = len(subscription.next_chunk().records)
    eventually(lambda: api_of(node).get("stream/consumers"), [{"consumed": taken, "offset_lag": 100 - taken}])
    wait_until(lambda: b"\nquorate_streams 1\n" in DIRECT.open(f"http://{address}/metrics").read(), "the count")
    assert b'_confirmed_total{protocol="stream"} 100\n' in DIRECT.open(f"http://{address}/metrics").read()


def test_a_restored_stream_has_its_offsets_times_and_stored_numbers(node, tmp_path):
    client, bodies = stream_client(node), padded(400, 1000)
    assert client.create("log", {"max-length-bytes": "100000", "stream-max-segment-size-bytes": "1000"}) == Code.OK
    publisher = client.publisher("log", "writer")
    for start in range(0, len(bodies), 20):
        publisher.send(*bodies[start : start + 20])
    store_offset(node, "log", "reader", 333)
    before = api_of(node).get("stream/%2F/log/messages", offset=0, count=500)
    assert before["first_offset"] > 0
    output("backup", tmp_path / "copy", "--url", node.http_url)
    assert client.delete("log") == Code.OK

    output("restore", tmp_path / "copy", "--url", node.http_url, "--queue", "log")
    assert api_of(node).get("stream/%2F/log/messages", offset=0, count=500) == before
    assert api_of(node).get("stream/%2F/log/tracking") == {"offsets": {"reader": 333}, "writers": {"writer": 400}}


def test_a_stream_counts_toward_its_tenants_stored_bytes(node):
    api = api_of(node)
    api.put("vhosts/noisy")
    Vhost(api, "noisy").grant("guest")
    write_stream(node, "log", padded(20, 1000), "noisy")
    api.put("vhost-limits/noisy/max-stored-bytes", {"value": 10_000})
    body = {"routing_key": "log", "payload": "", "payload_encoding": "string", "properties": {}}
    path = "exchanges/noisy/amq.default/publish"
    wait_until(lambda: "max-stored-bytes" in api.request("POST", path, body).text, "the limit to bind")

    publisher = stream_client(node, "noisy").publisher("log")
    publisher.connection.write(publisher.frame({1: "held"}))
    write_stream(node, "other", ["free"])
    wait_until(lambda: "blocked" in [each["state"] for each in api.get("vhosts/noisy/connections")], "the block")
    api.delete("vhost-limits/noisy/max-stored-bytes")
    assert publisher.wait_for_confirms(1) == [1]


def test_health_tells_of_a_stream_that_will_fill_the_disk(cluster):
    [node] = cluster(1, with_disks=True, with_streams=True).nodes
    assert stream_client(node).create("bounded", {"max-age": "1h"}) == Code.OK

    def troubles():
        for name in "bounded", "endless":
            write_stream(node, name, padded(20, 10_000))
        return [(item["name"], item["problem"]) for item in api_of(node).get("health/queues")["items"]]

    wait_until(troubles, "a warning")
    assert troubles() == [("endless", "stream_filling_disk")]


def test_the_oldest_stored_offsets_make_way_for_new_ones(node):
    write_stream(node, "log", ["one"])
    client = stream_client(node)
    for number in range(20_010):
        client.store_offset("log", f"reader {number}", number)
    store_offset(node, "log", "last", 0)
    client.wait_until(lambda: client.query_offset("log", "reader 20009") == (Code.OK, 20_009), "the last offset")
    assert client.query_offset("log", "reader 0")[0] == Code.NO_OFFSET
    assert len(api_of(node).get("stream/%2F/log/tracking")["offsets"]) == 20_000


def test_no_entry_harms_a_reader_of_amqp(node, connect):
    write_stream(node, "log", [])
    publisher = stream_client(node).publisher("log")
    huge_headers = encode("body", {}, {f"header {number}": "x" * 200 for number in range(3000)}, {})
    broken_gzip = sub_batch("a", "b", compress=True)[:-4] + b"junk"
    publisher.send(b"", b"\xff" * 9, encode("body", {"message_id": "m" * 300}), huge_headers)
    publisher.send_entries(broken_gzip)
    publisher.send("last")
    channel = connect(node)
    channel.basic_qos(prefetch_count=100)
    deliveries = channel.consume("log", arguments={"x-stream-offset": "first"})
    got = [next(deliveries) for _ in range(6)]
    assert [properties.headers["x-stream-offset"] for _, properties, _ in got] == [0, 1, 2, 3, 4, 6]
    assert [body for _, _, body in got[:4] + got[5:]] == [b"", b"\xff" * 9, b"body", b"body", b"last"]


def test_the_stream_protocol_over_tls(cluster, monkeypatch):
    bed = cluster(1, started=False)
    [node], ca = bed.nodes, authority("servers")
    certificate, key = issue(ca, "server").save(node.home, "server")
    node.argv += ["--streams-listen", "%s:%d" % node.stream_address]
    node.argv += [f"--tls-cert-file={certificate}", f"--tls-key-file={key}"]
    bed.start(node)
    context, dial = ssl.create_default_context(cadata=ca.pem.decode()), socket.create_connection
    with monkeypatch.context() as patch:
        patch.setattr(socket, "create_connection", lambda *to: context.wrap_socket(dial(*to), server_hostname=to[0][0]))
        write_stream(node, "log", bodies := padded(500, 5000))
        records = read_stream(node, "log", bodies[-1])
        client = Connection(node.stream_address).handshake("guest", "guest", "/")
    assert (offsets(records), texts(records)) == (list(range(500)), bodies)
    assert client.locate("log").leader == node.stream_address
    eventually(lambda: api_of(node).get("stream/connections"), [{"ssl": True}])


def test_consumers_of_a_deleted_stream_hold_up_no_other_reader(cluster, connect):
    [node] = cluster(1, "--loops", "1", with_streams=True).nodes
    names, bodies = [f"log {number}" for number in range(12)], padded(300, 10_000)
    for name in names:
        write_stream(node, name, bodies)
    channels = [connect(node) for _ in names[1:]]
    for name, channel in zip(names[1:], channels):
        channel.basic_consume(name, lambda *_: None, arguments={"x-stream-offset": "first"})
        api_of(node).delete(f"queues/%2F/{name}")
    assert texts(read_stream(node, names[0], bodies[-1])) == bodies


def test_a_streams_messages_are_not_restored_into_a_queue(node, connect, tmp_path):
    write_stream(node, "log", ["one"])
    connect(node).queue_declare("jobs", durable=True)
    output("backup", tmp_path / "copy", "--url", node.http_url)
    restore = "restore", tmp_path / "copy", "--url", node.http_url, "--queue", "log", "--into", "jobs", "--append"
    assert "only go to a stream" in complaint(*restore)


def test_a_policy_is_known_to_shorten_a_stream_and_one_for_queues_passes_over_it(node):
    api = api_of(node)
    write_stream(node, "log", padded(10))

    def endangered(definition):
        preview = api.post("policies/%2F/short/preview", {"pattern": "", "definition": definition}).json()
        return [(each["name"], each["limits"]) for each in preview["endangered_queues"]]

    assert endangered({"max-age": "1s", "max-length-bytes": 1}) == [("log", {"max-age": 1000, "max-length-bytes": 1})]
    assert endangered({"message-ttl": 1, "max-length-bytes": 1}) == []
    assert endangered({"target-group-size": 5, "max-length-bytes": 1}) == []


def test_a_stream_gets_the_replicas_that_are_asked_for(node):
    api = api_of(node)
    assert stream_client(node).create("wide", {"initial-cluster-size": "4"}) == Code.OK
    write_stream(node, "log", ["kept"])
    Vhost(api, "/").policy("wider", "^log$", {"target-group-size": 7}, apply_to="streams")
    eventually(lambda: [api.get(f"queues/%2F/{name}")["target_group_size"] for name in ("wide", "log")], [5, 7])
    assert texts(read_stream(node, "log", "kept")) == ["kept"]
