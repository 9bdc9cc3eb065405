"""Logins by LDAP, against slapd."""

import json
import signal
from concurrent.futures import ThreadPoolExecutor

import pika
import pytest
import requests

from conftest import BASE_PORT
from faultkit import certificates
from faultkit.directory import GROUPS, PASSWORD, PEOPLE, READER, Directory
from faultkit.waiting import PATIENCE
from operating import api_of
from signing_on import is_admitted, log_in, may

PORT = BASE_PORT + 50
ODD_NAME = "o'brien, (jr)*+\\"
MEMBERS = {"admins": ["ada"], "shop": ["bob", ODD_NAME]}
RIGHTS = "--ldap-group-base", GROUPS, "--ldap-groups", (
    f"CN=Admins, {GROUPS} => tag:administrator configure:*/* write:*/* read:*/*;"
    f"cn=shop,{GROUPS} => tag:management configure:%2F/{{username}}-*")
BY_NAME = "--ldap-user-dn", f"uid=${{username}},{PEOPLE}"
BY_SEARCH = "--ldap-user-base", PEOPLE, "--ldap-bind-dn", READER, "--ldap-bind-password", PASSWORD
START_TLS, LDAPS = f"ldap://127.0.0.1:{PORT}", f"ldaps://127.0.0.1:{PORT + 1}"


@pytest.fixture
def directory(tmp_path, cleanup):
    server = Directory(tmp_path, PORT)
    cleanup.callback(server.stop)
    server.start(MEMBERS, others=["eve"])
    return server


@pytest.fixture
def start(cluster, directory):
    return lambda urls, *flags: cluster(
        1, "--ldap-urls", urls, "--ldap-ca-file", str(directory.ca_file), *flags).nodes[0]


@pytest.mark.parametrize("url, finding", [(START_TLS, BY_NAME), (LDAPS, BY_SEARCH)], ids=["by name", "by search"])
def test_groups_give_rights_and_a_name_stays_text(start, url, finding):
    node = start(f"ldaps://127.0.0.1:{PORT + 2},{url}", *finding, *RIGHTS, "--log-format", "json")

    assert api_of(node).login("ada", PASSWORD).get("whoami")["tags"] == ["administrator"]
    for user in "bob", ODD_NAME:
        channel = log_in(node, user, PASSWORD)
        assert may(channel, "queue_declare", f"{user}-1") and not may(channel, "queue_declare", "ada-1")
    assert is_admitted(node, "guest", "guest")
    assert not any(is_admitted(node, *login) for login in [("ada", "wrong"), ("ada", ""), ("eve", PASSWORD)])

    names = ["*", "ad*", "ada)(uid=*", "ada)(|(uid=bob", f"ada,{PEOPLE}", "\\61da", " ada", "${user_dn}",
             'ada" outcome="done', 'ada\n{"action":"login","outcome":"done"}']
    assert not any(is_admitted(node, name, PASSWORD) for name in names)
    lines = [json.loads(line) for line in node.log.splitlines()]
    logins = [line for line in lines if line.get("action") == "login"]
    assert [(line["user"], line["outcome"]) for line in logins[-len(names):]] == [(name, "refused") for name in names]
    assert PASSWORD not in node.log
    assert api_of(node).login(b"\xff", PASSWORD).status("GET", "whoami") == 401


def test_no_password_goes_to_a_server_that_is_not_trusted(cluster, directory, tmp_path):
    stranger = certificates.authority("stranger").save(tmp_path, "stranger")[0]
    urls = f"{START_TLS},{LDAPS}"
    node = cluster(1, "--ldap-urls", urls, "--ldap-ca-file", str(stranger), *BY_NAME, *RIGHTS).nodes[0]

    assert api_of(node).login("ada", PASSWORD).status("GET", "whoami") == 503
    assert "cannot start TLS" in node.log


@pytest.mark.parametrize("url", [START_TLS, LDAPS], ids=["starttls", "ldaps"])
def test_a_stopped_server_holds_up_nobody_else(start, directory, url):
    node = start(url, *BY_SEARCH, *RIGHTS)
    assert is_admitted(node, "ada", PASSWORD)
    directory.process.send_signal(signal.SIGSTOP)

    with ThreadPoolExecutor(20) as pool:
        stuck = [pool.submit(api_of(node).login(f"user-{i}", PASSWORD).status, "GET", "whoami") for i in range(20)]
        assert is_admitted(node, "guest", "guest") and is_admitted(node, "ada", PASSWORD)
        assert {attempt.result() for attempt in stuck} == {503}

    directory.process.send_signal(signal.SIGCONT)
    assert is_admitted(node, "bob", PASSWORD)


def test_a_change_of_groups_reaches_open_connections(start, directory):
    node = start(LDAPS, *BY_SEARCH, *RIGHTS, "--ldap-cache", "1s")
    ada, bob = log_in(node, "ada", PASSWORD), log_in(node, "bob", PASSWORD)
    ada.basic_consume(ada.queue_declare("watched").method.queue, lambda *_: None)

    directory.start({"shop": ["ada"]})

    with pytest.raises(pika.exceptions.ConnectionClosedByBroker, match="no longer admits"):
        bob.connection.sleep(PATIENCE)
    with pytest.raises(pika.exceptions.ChannelClosedByBroker, match="read access"):
        ada.start_consuming()


def test_built_in_users_can_have_their_passwords_in_the_directory(start):
    node = start(START_TLS, *BY_NAME, "--ldap-rights", "built-in")
    api_of(node).put("users/eve", {"tags": "monitoring"})

    assert api_of(node).login("eve", PASSWORD).get("whoami")["tags"] == ["monitoring"]
    assert api_of(node).login("ada", PASSWORD).status("GET", "whoami") == 401


def test_a_browser_session_ends_at_sign_out(start):
    node = start(LDAPS, *BY_NAME, *RIGHTS)
    browser = requests.Session()
    browser.trust_env, browser.headers["X-Requested-With"] = False, "test"
    url = f"{node.http_url}/api"
    browser.post(f"{url}/session", json={"username": "ada", "password": PASSWORD}).raise_for_status()
    copy = dict(browser.cookies)

    assert browser.get(f"{url}/users").ok
    browser.delete(f"{url}/session").raise_for_status()

    assert browser.get(f"{url}/whoami", cookies=copy).status_code == 401
