"""Changes over HTTP that hold only if nothing has changed since their sender looked."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from conformance.management.management_support import PASSWORD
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
def apis(cluster):
    return [api_of(node) for node in cluster(3, "--password-hashing", "sha256").nodes]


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
