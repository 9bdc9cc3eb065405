"""Every route of the HTTP API refuses a user without the right. The tables in docs/http-api.md say which that is."""

import contextlib
import re
from pathlib import Path

import pytest
from pika import BasicProperties, BlockingConnection
from pika.exceptions import ChannelClosedByBroker

from conformance.management.management_support import PASSWORD, Api, Vhost, eventually, quote
from faultkit.clients import parameters
from signing_on import log_in

ROOT = Path(__file__).resolve().parents[2]
TAGS_WITH_ROLE = {
    "management": {"management", "policymaker", "monitoring", "administrator"},
    "policymaker": {"policymaker", "administrator"},
    "monitoring": {"monitoring", "administrator"},
    "administrator": {"administrator"},
}
TAGS = ["impersonator", *TAGS_WITH_ROLE]
MESSAGE = {"routing_key": "jobs", "payload": "x", "payload_encoding": "string"}
TAKE = {"count": 1, "encoding": "auto", "ackmode": "ack_requeue_false"}


def documented_routes(for_anyone=False):
    rows = re.findall(r"^\| ([A-Z, ]+) \| (`.*?) \| (\w+) \|", (ROOT / "docs/http-api.md").read_text(), re.MULTILINE)
    return [
        (method, path, role)
        for methods, paths, role in rows
        if (role == "none") == for_anyone
        for method in methods.split(", ")
        for path in re.findall(r"`(.*?)`", paths)
    ]


def fill_in(path, **names):
    return re.sub(r"\{(\w+)\}", lambda variable: quote(names.get(variable[1], "absent")), path)


@pytest.fixture
def bed(cluster):
    return cluster(1, "--password-hashing", "sha256")


@pytest.fixture
def api(bed):
    """The virtual host `own` has a user named after each tag, with every permission."""
    admin = Api(bed.nodes[0].http_url, ("guest", "guest"))
    admin.put("vhosts/own")
    for tag in TAGS:
        admin.put(f"users/{tag}", {"password": PASSWORD, "tags": tag})
        Vhost(admin, "own").grant(tag)
    return admin


def test_every_route_is_documented():
    source = "".join(file.read_text() for file in ROOT.glob("broker/management/routes/*_routes.cc"))
    served = re.findall(r'\{"(GET|PUT|POST|DELETE)",\s+"(.*?)"', source)
    served += [("GET", path) for path in re.findall(r'\bCheck\(\s*"(.*?)"', source)]
    served += [("POST", path) for path in re.findall(r'\bImportRoute\("(.*?)"', source)]
    assert len(served) > 100
    assert sorted((method, fill_in(path)) for method, path in served) == sorted(
        (method, fill_in(path)) for method, path, _ in documented_routes()
    )


def test_only_the_documented_routes_are_for_anyone(api):
    source = "".join(file.read_text() for file in ROOT.glob("broker/management/routes/*_routes.cc"))
    served = re.findall(r'ForAnyone\("(\w+)", "(.*?)"', source)
    assert sorted(served) == sorted((method, path) for method, path, _ in documented_routes(for_anyone=True))
    for method, path in served:
        assert Api(api.url, None).status(method, path, {}) in (200, 400), path


def test_only_an_impersonator_publishes_under_another_name(api, bed):
    claim = BasicProperties(user_id="somebody")
    for tag in TAGS:
        channel = log_in(bed.nodes[0], tag, PASSWORD, "own")
        with contextlib.nullcontext() if tag == "impersonator" else pytest.raises(ChannelClosedByBroker, match="406"):
            channel.basic_publish("amq.direct", "", b"", claim)


def test_each_route_needs_a_password_and_its_tag(api):
    before = api.get("definitions")
    for method, template, role in documented_routes():
        path = fill_in(template, vhost="own", user="management")
        for stranger in Api(api.url, None), api.login("administrator", "wrong"), api.login("nobody"):
            reply = stranger.request(method, path, {})
            assert (reply.status_code, "WWW-Authenticate" in reply.headers) == (401, True), (method, path)
        for tag in set(TAGS) - TAGS_WITH_ROLE[role]:
            reply = api.login(tag).request(method, path, {})
            assert (reply.status_code, reply.json()["error"]) == (401, "not_authorised"), (method, path, tag)
    assert api.get("definitions") == before


def test_each_route_admits_its_tag(api):
    for method, template, role in documented_routes():
        for tag in TAGS_WITH_ROLE[role]:
            vhost = "absent" if (method, template) == ("DELETE", "vhosts/{vhost}") else "own"
            user = tag if method == "GET" or template.startswith("connections") else "absent"
            status = api.login(tag).status(method, fill_in(template, vhost=vhost, user=user), {})
            assert status not in (401, 405), (method, template, tag)


def test_each_route_of_a_virtual_host_refuses_outsiders(api):
    before = api.get("definitions")
    for method, template, _ in documented_routes():
        for tag in ["management", "policymaker", "monitoring"] if "{vhost}" in template else []:
            assert api.login(tag).status(method, fill_in(template, vhost="/"), {}) == 401, (method, template, tag)
    assert api.get("definitions") == before


def test_lists_show_nothing_of_other_virtual_hosts(api, bed):
    secret = Vhost(api, "/")
    secret.queue("secret")
    secret.exchange("secret", "direct")
    secret.bind("secret", "secret")
    secret.policy("secret", "secret", {"max-length": 1})
    api.put("operator-policies/%2F/secret", {"pattern": "secret", "definition": {"max-length": 1}})
    api.put("vhost-limits/%2F/max-queues", {"value": 10})
    with BlockingConnection(parameters(bed.nodes[0])) as connection:
        connection.channel().basic_consume("secret", print)
        kinds = "vhosts queues queues/detailed exchanges bindings policies operator-policies vhost-limits"
        for kind in [*kinds.split(), "connections", "channels", "consumers"]:
            assert '"/"' in api.login("monitoring").request("GET", kind).text, kind
            assert '"/"' not in api.login("policymaker").request("GET", kind).text, kind


def test_limits_of_other_users_are_hidden(api):
    for user in "management", "monitoring":
        api.put(f"user-limits/{user}/max-channels", {"value": 1})
    assert [each["user"] for each in api.login("monitoring").get("user-limits")] == ["monitoring"]
    assert api.login("monitoring").status("GET", "user-limits/management") == 401


def test_connections_belong_to_their_user(api, bed):
    with BlockingConnection(parameters(bed.nodes[0])) as connection:
        channel = connection.channel()
        (name,) = [each["name"] for each in eventually(lambda: api.get("connections"), [{"user": "guest"}])]
        closable = [f"connections/{quote(name)}", "connections/username/guest"]
        for path in [*closable, f"connections/{quote(name)}/channels", f"channels/{quote(name + ' (1)')}"]:
            assert [api.login(tag).status("GET", path) for tag in ("policymaker", "monitoring")] == [401, 200], path
        for path in closable:
            assert [api.login(tag).status("DELETE", path) for tag in ("policymaker", "monitoring")] == [401, 401], path
        assert channel.queue_declare("", exclusive=True)


def test_changes_need_the_permissions_that_amqp_needs(api):
    own = Vhost(api, "own")
    own.queue("jobs")
    own.exchange("events", "topic")
    api.put("exchanges/own/later", {"type": "x-delayed-message", "arguments": {"x-delayed-type": "direct"}})
    dead_letters = {"arguments": {"x-dead-letter-exchange": "events"}}
    alternate = {"type": "direct", "arguments": {"alternate-exchange": "events"}}
    for method, path, body, needs in [
        ("PUT", "queues/own/new", {}, ["configure"]),
        ("PUT", "queues/own/dying", dead_letters, ["configure", "write", "read"]),
        ("PUT", "exchanges/own/new", {"type": "direct"}, ["configure"]),
        ("PUT", "exchanges/own/picky", alternate, ["configure", "write", "read"]),
        ("POST", "bindings/own/e/events/q/jobs", {}, ["write", "read"]),
        ("POST", "bindings/own/e/events/e/new", {}, ["write", "read"]),
        ("DELETE", "bindings/own/e/events/q/jobs/~", None, ["write", "read"]),
        ("DELETE", "bindings/own/e/events/e/new/~", None, ["write", "read"]),
        ("POST", "exchanges/own/amq.default/publish", MESSAGE, ["write"]),
        ("POST", "queues/own/jobs/get", TAKE, ["read"]),
        ("GET", "queues/own/jobs/messages", None, ["read"]),
        ("GET", "exchanges/own/later/messages", None, ["read"]),
        ("POST", "queues/own/jobs/replay", {}, ["read", "write"]),
        ("DELETE", "queues/own/jobs/contents", None, ["read"]),
        ("DELETE", "queues/own/jobs", None, ["configure"]),
        ("DELETE", "exchanges/own/new", None, ["configure"]),
    ]:
        user = api.login("administrator")
        for withheld in needs:
            own.grant("administrator", **{withheld: ""})
            assert user.status(method, path, body) == 401, (method, path, withheld)
        own.grant("administrator", **{right: "" for right in ("configure", "write", "read") if right not in needs})
        assert user.request(method, path, body).ok, (method, path)


def test_topic_permissions_and_user_ids_hold(api):
    api.put("topic-permissions/own/management", {"exchange": "amq.topic", "write": "^mine$", "read": "^mine$"})
    Vhost(api, "own").queue("jobs")
    user = api.login("management")
    for path in "exchanges/own/amq.topic/publish", "bindings/own/e/amq.topic/q/jobs":
        assert user.status("POST", path, MESSAGE | {"routing_key": "theirs"}) == 401
        assert user.request("POST", path, MESSAGE | {"routing_key": "mine"}).ok
    forged = MESSAGE | {"properties": {"user_id": "guest"}}
    assert user.status("POST", "exchanges/own/amq.default/publish", forged) == 400


def test_a_page_of_another_site_changes_nothing(api):
    for headers in {"Origin": "http://127.0.0.1:1"}, {"Origin": "null"}, {"Sec-Fetch-Site": "same-site"}:
        assert api.request("PUT", "vhosts/new", headers=headers).status_code == 403
    assert api.request("PUT", "vhosts/new", headers={"Origin": api.url}).status_code == 201
