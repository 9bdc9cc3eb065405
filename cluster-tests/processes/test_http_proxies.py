"""Requests that reach the HTTP API through a proxy on the node's own machine."""

import base64
import contextlib
import http.client
import itertools

import pytest

from conformance.management.management_support import PASSWORD, Api
from operating import api_of

REMOTE = [
    {"X-Forwarded-For": "192.0.2.1"},
    {"X-Forwarded-For": "127.0.0.1, 192.0.2.1"},
    {"X-Forwarded-For": "192.0.2.1:4711,127.0.0.1"},
    {"X-Forwarded-For": "unknown"},
    {"X-Forwarded-For": "127.0.0.1.example.com"},
    {"X-Forwarded-For": "127.0.0.1", "X-Real-IP": "2001:db8::1"},
    {"Forwarded": 'proto=https;For="[2001:db8::1]:4711"'},
    {"Forwarded": 'for=127.0.0.1;by="open, for=192.0.2.1'},
    {"Forwarded": "for=_hidden"},
    {"CF-Connecting-IP": "::ffff:192.0.2.1"},
]
LOCAL = [
    {},
    {"X-Forwarded-For": "127.0.0.1, ::1, ::ffff:127.0.0.1", "X-Real-IP": "127.0.0.2:80"},
    {"Forwarded": 'for="[::1]:4711";by=192.0.2.9;proto=https'},
]


@pytest.fixture
def node(cluster):
    return cluster(1, "--password-hashing", "sha256").nodes[0]


def status(api, headers):
    return api.request("GET", "whoami", headers=headers).status_code


def test_guest_is_refused_if_a_forwarding_header_names_another_host(node):
    guest, browser = api_of(node), Api(node.http_url, None)
    guest.put("users/anna", {"password": PASSWORD, "tags": "management"})
    session = {"Cookie": guest.post("session", {}).headers["Set-Cookie"].split(";")[0], "X-Requested-With": "test"}
    for headers in REMOTE + LOCAL:
        expected = 401 if headers in REMOTE else 200
        sign_in = browser.request("POST", "session", {"username": "guest", "password": "guest"}, headers=headers)
        assert {status(guest, headers), status(browser, session | headers), sign_in.status_code} == {expected}, headers
        assert status(guest.login("anna"), headers) == 200


def test_every_line_of_a_repeated_header_counts(node):
    for hosts in itertools.permutations(["127.0.0.1", "192.0.2.1"]):
        with contextlib.closing(http.client.HTTPConnection(node.http_url.removeprefix("http://"))) as connection:
            connection.putrequest("GET", "/api/whoami")
            connection.putheader("Authorization", b"Basic " + base64.b64encode(b"guest:guest"))
            for host in hosts:
                connection.putheader("X-Forwarded-For", host)
            connection.endheaders()
            assert connection.getresponse().status == 401


def test_guessing_through_a_proxy_is_stopped_whatever_the_client_adds(node):
    api = api_of(node)
    api.put("users/anna", {"password": PASSWORD, "tags": "management"})
    for forge in (
        lambda number: {"X-Forwarded-For": f"198.51.100.{number}, 192.0.2.1"},
        lambda number: {"X-Forwarded-For": f"198.51.100.{number}", "X-Real-IP": "192.0.2.1"},
    ):
        # A new minute may begin on the way.
        assert 429 in (status(api.login("anna", f"guess-{number}"), forge(number)) for number in range(42))
    assert status(api.login("anna"), {"X-Forwarded-For": "192.0.2.2"}) == status(api.login("anna"), {}) == 200
