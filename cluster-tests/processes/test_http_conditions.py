"""What the console builds on: looking before a change over HTTP, and changing only what was seen."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from conformance.management.management_support import PASSWORD, Vhost, assert_has, depth, eventually, fill
from operating import api_of

GRANT = {"configure": "", "write": "", "read": "", "exchange": "events"}
POLICY = {"pattern": "^jobs$", "definition": {"max-length": 5}}
# Where it is put, what follows that to read and delete it, its body, and a change to that.
OBJECTS = [
    ("users/ben", "", {"password_hash": ""}, {"tags": "monitoring"}),
    ("vhosts/shop", "", {}, {"description": "Shop"}),
    ("permissions/%2F/anna", "", GRANT, {"read": ".*"}),
    ("topic-permissions/%2F/anna", "/events", GRANT, {"read": ".*"}),
    ("policies/%2F/short", "", POLICY, {"priority": 1}),
    ("operator-policies/%2F/short", "", POLICY, {"priority": 1}),
]


@pytest.fixture
def bed(cluster):
    return cluster(3, "--password-hashing", "sha256")


@pytest.fixture
def apis(bed):
    return [api_of(node) for node in bed.nodes]


def revision(api, path):
    return api.request("GET", path).headers["X-Quorate-Revision"]


def race(requests):
    with ThreadPoolExecutor(len(requests)) as pool:
        return sorted(pool.map(lambda request: request[0].status(*request[1:]), requests))


def test_a_change_replaces_only_the_revision_that_it_names(apis):
    first, second, third = apis
    first.put("users/anna", {"password": PASSWORD})
    for path, rest, body, change in OBJECTS:
        assert race([(api, "PUT", f"{path}?if-revision=none", body) for api in apis]) == [201, 412, 412], path
        old = revision(first, path + rest)
        assert race([(api, "PUT", f"{path}?if-revision={old}", body | change) for api in apis]) == [204, 412, 412], path
        assert second.status("DELETE", f"{path}{rest}?if-revision={old}") == 412
        assert second.status("DELETE", f"{path}{rest}?if-revision=") == 400
        new = revision(second, path + rest)
        assert third.delete(f"{path}{rest}?if-revision={new}") == 204
        refusal = first.request("PUT", f"{path}?if-revision={new}", change if "users" in path else body)
        assert (refusal.status_code, refusal.json()["reason"]) == (412, "it has been deleted meanwhile")
        assert first.status("GET", path + rest) == 404


def test_the_last_administrator_stays_one(apis):
    api = apis[0]
    api.put("users/certified", {"password_hash": "", "tags": "administrator"})
    for request in [
        ("PUT", "users/guest", {"tags": "monitoring"}),
        ("PUT", "users/guest", {"tags": "", "password": PASSWORD}),
        ("PUT", "users/guest", {"password_hash": ""}),
        ("DELETE", "users/guest"),
        ("POST", "users/bulk-delete", {"users": ["certified", "guest"]}),
    ]:
        refusal = api.request(*request)
        assert (refusal.status_code, "administrator with a password" in refusal.json()["reason"]) == (400, True)
    assert len(api.get("users")) == 2

    names = ["anna", "ben", "cleo"]
    for name in names:
        api.put(f"users/{name}", {"password": PASSWORD, "tags": "administrator"})
    assert api.delete("users/guest") == 204
    resignations = [(api.login(name), "PUT", f"users/{name}", {"tags": ""}) for api, name in zip(apis, names)]
    assert race(resignations) == [204, 204, 400]


@pytest.mark.parametrize("durable", [True, False])
def test_a_purge_or_a_delete_takes_only_the_messages_that_were_seen(apis, bed, connect, durable):
    first, second, _ = apis
    path, channel = "queues/%2F/jobs", connect(bed.nodes[2])
    channel.queue_declare("jobs", durable=durable)
    fill(channel, "jobs", 3)
    seen = revision(first, path)
    # The count is the same, but one message is another.
    channel.basic_get("jobs", auto_ack=True)
    fill(channel, "jobs", 1)
    for target in f"{path}/contents", path:
        assert [second.status("DELETE", f"{target}?if-revision={each}") for each in (seen, "3")] == [412, 400]

    held = channel.basic_get("jobs")[0]
    seen = revision(first, path)
    channel.basic_reject(held.delivery_tag, requeue=True)
    assert depth(channel, "jobs") == 3
    assert second.status("DELETE", f"{path}/contents?if-revision={seen}") == 412

    seen = revision(first, path)
    assert second.delete(f"{path}/contents?if-revision={seen}") == 204
    assert depth(channel, "jobs") == 0
    assert second.delete(f"{path}?if-revision={seen}") == 204
    channel.queue_declare("jobs", durable=durable)
    fill(channel, "jobs", 4)
    assert [second.status("DELETE", f"{path}{rest}?if-revision={seen}") for rest in ("", "/contents")] == [412, 412]
    assert depth(channel, "jobs") == 4


def test_a_planned_replay_moves_just_its_messages_once_through_any_node(apis, bed, connect):
    first, channel, replay = apis[0], connect(bed.nodes[0]), "queues/%2F/failed/replay"
    vhost = Vhost(first, "/")
    vhost.queue("failed")
    vhost.queue("jobs", {"x-message-ttl": 0, "x-dead-letter-exchange": "", "x-dead-letter-routing-key": "failed"})
    assert_has(first.get(replay), {"remaining": 0, "cursor": None})
    fill(channel, "jobs", 6)
    eventually(lambda: depth(channel, "failed"), 6)
    tags = [channel.basic_get("failed")[0].delivery_tag for _ in range(4)]
    channel.basic_reject(tags[1], requeue=True)
    assert depth(channel, "failed") == 3
    assert first.get(replay, ids="0-1,0-2,0-6")["remaining"] == 2
    assert first.status("GET", f"{replay}?ids=first") == 400

    plan = first.get(replay)
    channel.basic_nack(0, multiple=True, requeue=True)
    fill(channel, "jobs", 5)
    eventually(lambda: depth(channel, "failed"), 11)
    replayed = []
    for api in apis:
        replayed.append(api.post(replay, {"cursor": plan["cursor"]}).json()["replayed"])
        # They die again.
        eventually(lambda: depth(channel, "failed"), 11)
    assert (plan["remaining"], replayed) == (3, [3, 0, 0])
    assert "".join(vhost.drain("failed")) == "023" "01234" "145"


def test_a_preview_names_the_queues_whose_limits_a_policy_would_tighten(cluster, connect):
    (node,) = cluster(1).nodes
    api, vhost = api_of(node), Vhost(api_of(node), "/")
    vhost.queue("jobs")
    vhost.queue("jobs.bounded", {"x-max-length": 2})
    fill(connect(node), "jobs", 10)

    def preview(path, **body):
        queues = api.post(f"{path}/preview", body).json()["endangered_queues"]
        return [(queue["name"], queue["limits"], queue["dropped"]) for queue in queues]

    short = {"pattern": "^jobs", "definition": {"max-length": 3}}
    for kind in "policies", "operator-policies":
        assert preview(f"{kind}/%2F/short", **short) == [("jobs", {"max-length": 3}, 7)]
    assert api.status("POST", "policies/%2F/short/preview", short | {"pattern": "("}) == 400
    vhost.policy("long", "^jobs$", {"max-length": 20, "message-ttl": 600000}, priority=1)
    assert preview("policies/%2F/short", **short) == []
    api.put("policies/%2F/short", short)
    assert preview("policies/%2F/long", deleted=True) == [("jobs", {"max-length": 3}, 7)]
    edit = {"pattern": "^jobs$", "priority": 1, "definition": {"max-length": 30, "message-ttl": 5}}
    assert preview("policies/%2F/long", **edit) == [("jobs", {"message-ttl": 5}, 0)]
    assert len(vhost.drain("jobs")) == 10


def test_a_publish_report_says_whether_a_queue_took_the_message(apis):
    api, vhost = apis[0], Vhost(apis[0], "/")
    vhost.queue("plain")
    vhost.queue("unique", {"x-message-deduplication": True})
    vhost.queue("tiny", {"x-max-length-bytes": 2})
    api.put("exchanges/%2F/later", {"type": "x-delayed-message", "arguments": {"x-delayed-type": "direct"}})
    properties = {"headers": {"x-deduplication-header": "same", "x-delay": 60000}}
    for exchange, key, queued, reason in [
        ("amq.default", "plain", True, "a queue took it"),
        ("amq.default", "unique", True, "a queue took it"),
        ("amq.default", "unique", False, "it was dropped as a duplicate"),
        ("amq.default", "tiny", False, "length limit"),
        ("amq.default", "absent", False, "no queue took it"),
        ("later", "plain", False, "delayed exchange"),
    ]:
        message = {"routing_key": key, "payload": "abc", "payload_encoding": "string", "properties": properties}
        report = api.post(f"exchanges/%2F/{exchange}/publish?report=true", message).json()
        assert (report["queued"], reason in report["reason"]) == (queued, True), (key, report)
