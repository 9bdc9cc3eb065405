"""What older releases of RabbitMQ, and other tools, write in a definitions file."""

import base64
import hashlib

import pytest

from conformance.management.management_support import Api
from operating import api_of


def salted(digest):
    return base64.b64encode(b"salt" + hashlib.new(digest, b"salt" + b"secret").digest()).decode()


USERS = {
    "of-2.4": {"password_hash": salted("md5"), "administrator": True},
    "of-3.5": {"password_hash": salted("md5"), "tags": "administrator, monitoring"},
    "of-3.6.0": {"password_hash": salted("sha256"), "tags": "administrator"},
    "short-name": {"password_hash": salted("sha512"), "hashing_algorithm": "SHA512", "tags": ["administrator"]},
    "null-name": {"password_hash": salted("sha256"), "hashing_algorithm": None, "tags": ["administrator"]},
}


def test_users_keep_their_passwords(cluster):
    node = cluster(1).nodes[0]
    api_of(node).post("definitions", {"users": [{"name": name} | user for name, user in USERS.items()]})
    for name in USERS:
        assert "administrator" in Api(node.http_url, (name, "secret")).get("whoami")["tags"]
        assert Api(node.http_url, (name, "wrong")).status("GET", "whoami") == 401


@pytest.mark.parametrize("priority, status", [(1.0, 200), (1.5, 400)])
def test_a_priority_may_be_written_as_a_fraction_if_it_is_whole(cluster, priority, status):
    api = api_of(cluster(1).nodes[0])
    policy = {"vhost": "/", "name": "p", "pattern": "q", "priority": priority, "definition": {"max-length": 5}}
    assert api.request("POST", "definitions", {"policies": [policy]}).status_code == status
    assert [each["priority"] for each in api.get("policies")] == ([1] if status == 200 else [])


def test_a_user_for_certificate_login_needs_no_password(cluster):
    node = cluster(1).nodes[0]
    api = api_of(node)
    api.post("definitions", {"users": [{"name": "CN=imported", "tags": ["management"]}]})
    api.put("users/CN=put", {"tags": "management"})
    assert api.request("PUT", "users/nothing", {}).status_code == 400
    for name in ("CN=imported", "CN=put"):
        assert api.get(f"users/{name}")["password_hash"] == ""
        assert Api(node.http_url, (name, "")).status("GET", "whoami") == 401
