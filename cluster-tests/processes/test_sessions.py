"""Signing in to the HTTP API as a browser does."""

import pytest

from conformance.management.management_support import PASSWORD, Api, eventually
from operating import api_of

SCRIPT = {"X-Requested-With": "test"}


def try_sign_in(node, user="anna", password=PASSWORD):
    return Api(node.http_url, None).request("POST", "session", {"username": user, "password": password}, headers=SCRIPT)


def sign_in(node, **credentials):
    reply = try_sign_in(node, **credentials)
    assert reply.status_code == 200, reply.text
    return reply.headers["Set-Cookie"].split(";")[0]


def ask(node, cookie, method="GET", path="whoami", headers=SCRIPT):
    return Api(node.http_url, None).request(method, path, headers=headers | {"Cookie": cookie})


def statuses(nodes, cookie):
    return {ask(node, cookie).status_code for node in nodes}


@pytest.fixture
def bed(cluster):
    bed = cluster(3, "--password-hashing", "sha256")
    api_of(bed.nodes[0]).put("users/anna", {"password": PASSWORD, "tags": "monitoring"})
    return bed


def test_a_session_holds_on_every_node_until_it_is_ended_on_any(bed):
    first, second, _ = bed.nodes
    reply = try_sign_in(first)
    assert (reply.json()["name"], reply.json()["tags"]) == ("anna", ["monitoring"])
    assert reply.headers["Set-Cookie"].endswith("; Max-Age=43200; HttpOnly; SameSite=Strict")
    ended, kept = sign_in(first), sign_in(first)
    assert statuses(bed.nodes, ended) == {200}

    farewell = ask(second, ended, "DELETE", "session")
    assert farewell.status_code == 204 and "=; Max-Age=0" in farewell.headers["Set-Cookie"]
    assert (statuses(bed.nodes, ended), statuses(bed.nodes, kept)) == ({401}, {200})

    api_of(first).put("users/anna", {"tags": "management"})
    bed.kill(*bed.nodes)
    bed.start(*bed.nodes)
    assert (statuses(bed.nodes, ended), statuses(bed.nodes, kept)) == ({401}, {200})
    assert ask(first, kept, path="nodes").json()["error"] == "not_authorised"


def test_a_session_ends_with_its_password_or_its_user(bed):
    node, admin = bed.nodes[0], api_of(bed.nodes[1])
    cookie = sign_in(node)
    admin.put("users/anna", {"password": "another", "tags": "monitoring"})
    assert statuses(bed.nodes, cookie) == {401}

    cookie, saved = sign_in(node, password="another"), admin.get("users/anna")
    admin.delete("users/anna")
    admin.put("users/anna", saved)
    assert statuses(bed.nodes, cookie) == {401}
    assert sign_in(node, password="another")


def test_an_operator_can_sign_in_and_look_without_a_majority(bed):
    survivor, *others = bed.nodes
    bed.kill(*others)
    eventually(lambda: api_of(survivor).status("GET", "health/checks/virtual-hosts"), 503)
    cookie = sign_in(survivor)
    assert ask(survivor, cookie, path="health/cluster").json()["status"] == "critical"
    farewell = ask(survivor, cookie, "DELETE", "session")
    assert farewell.status_code == 503 and "Max-Age=0" in farewell.headers["Set-Cookie"]


def test_refusals_never_make_a_browser_ask_for_a_password(cluster):
    (node,) = cluster(1).nodes
    api_of(node).put("users/untagged", {"password": PASSWORD, "tags": ""})
    cookie = sign_in(node, user="guest", password="guest")
    for reply, error in [
        (try_sign_in(node, "guest", "wrong"), "not_authorized"),
        (try_sign_in(node, "untagged"), "not_authorised"),
        (ask(node, "other=1"), "not_authorized"),
        (ask(node, cookie[:-4]), "not_authorized"),
        (ask(node, cookie, "POST", "session"), "not_authorized"),
    ]:
        assert (reply.status_code, reply.json()["error"]) == (401, error)
        assert not {"WWW-Authenticate", "Set-Cookie"} & set(reply.headers)
    assert [try_sign_in(node, user).status_code for user in ([], "x" * 20_000)] == [400, 400]


def test_the_cookie_is_useless_to_a_page_of_another_origin(cluster):
    (node,) = cluster(1).nodes
    cookie = sign_in(node, user="guest", password="guest")
    # All that a link or a form can send.
    assert [ask(node, cookie, method, "vhosts/%2F", {}).status_code for method in ("GET", "DELETE")] == [401, 401]
    elsewhere = {"Origin": "http://127.0.0.1:1"}
    preflight = ask(node, "", "OPTIONS", "vhosts/new", elsewhere | {"Access-Control-Request-Method": "PUT"})
    assert not preflight.ok and "Access-Control-Allow-Origin" not in preflight.headers
    for method, path in ("PUT", "vhosts/new"), ("POST", "session"), ("DELETE", "session"):
        assert ask(node, cookie, method, path, SCRIPT | elsewhere).status_code == 403
    assert ask(node, cookie, "PUT", "vhosts/new", SCRIPT | {"Origin": node.http_url}).status_code == 201
