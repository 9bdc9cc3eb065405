"""Converting RabbitMQ's settings, and those that real files need."""

import os
import re
import socket
import ssl
import tomllib
import urllib.request
from pathlib import Path

import pika
import pytest

from conftest import BASE_PORT
from faultkit import certificates
from faultkit.clients import parameters
from faultkit.testbed import quorate
from operating import api_of, complaint

SAMPLE = Path(__file__).parents[1] / "samples/rabbitmq.conf"


def test_each_line_is_accounted_for_and_the_result_is_valid(tmp_path):
    done = quorate("convert", SAMPLE)

    assert tomllib.loads(done.stdout) == {
        "memory-limit": "60%", "disk-free-limit": "2GB", "log-level": "warning", "amqp-listen": "0.0.0.0:5672",
        "http-listen": "127.0.0.1:15672", "metrics-listen": "0.0.0.0:15692", "admin-user": "admin",
        "admin-password": 'p#ss "word"', "guest-from": "anywhere", "oauth-resource-server-id": "rabbitmq",
        "oauth-issuer": "https://provider.invalid/realms/shop", "ldap-urls": "ldaps://ldap.invalid:636",
        "oauth-scope-aliases": "admin => rabbitmq.tag:administrator rabbitmq.read:*/*", "ldap-rights": "built-in",
        "ldap-user-dn": "cn=${username},ou=People,dc=example,dc=com", "heartbeat": "30", "channel-max": "0",
        "consumer-timeout": "3600000ms",
    }
    assert re.findall(r"^# line (\d+),", done.stdout, re.M) == [str(number) for number in range(2, 31)]
    assert re.findall(r"line \d+, (\S+): NOT", done.stderr) == [
        "max_message_size", "cluster_formation.classic_config.nodes.1", "no_such_key"]
    (tmp_path / "quorate.toml").write_text(done.stdout)
    assert quorate("serve", "--check", "--config", tmp_path / "quorate.toml").returncode == 0


@pytest.mark.parametrize("encoding, newline", [("utf-8-sig", "\r\n"), ("utf-8", " \t\n")])
def test_it_does_not_matter_how_the_file_was_saved(tmp_path, encoding, newline):
    (tmp_path / "saved.conf").write_bytes(SAMPLE.read_text().replace("\n", newline).encode(encoding))
    assert quorate("convert", tmp_path / "saved.conf").stdout == quorate("convert", SAMPLE).stdout


@pytest.mark.parametrize("lines, unsafe, is_named", [
    ("loopback_users.guest = True", "anywhere", False),
    ("loopback_users.guest = yes", "anywhere", True),
    ("auth_ldap.servers.1 = ldap.invalid\nauth_ldap.use_ssl = True", 'ldap-tls = "off"', False),
    ("auth_ldap.servers.1 = ldap.invalid\nauth_ldap.use_ssl = on", 'ldap-tls = "off"', True),
    ("management.tcp.port = 127.0.0.1 15672", "0.0.0.0:15672", True),
    ("mqtt.listeners.tcp.1 = 127.0.0.1 1883", "0.0.0.0:1883", True),
    ("mqtt.listeners.tcp = none", "0.0.0.0:1883", False),
    ("mqtt.allow_anonymous = true", "anonymous-user =", True),
    ("anonymous_login_user = guest", "anonymous-user =", False),
    ("anonymous_login_user = none", "anonymous-user =", False),
    ("anonymous_login_user = visitor\nmqtt.allow_anonymous = false", "anonymous-user =", True),
    ("stomp.default_user = visitor", "anonymous-user =", True),
])
def test_an_odd_value_never_opens_more_than_the_file_did(tmp_path, lines, unsafe, is_named):
    (tmp_path / "odd.conf").write_text(lines)
    done = quorate("convert", tmp_path / "odd.conf")
    assert "amqp-listen" in done.stdout and unsafe not in done.stdout
    assert ("NOT CONVERTED" in done.stderr) == is_named


def test_the_settings_of_mqtt_and_stomp_carry_over(tmp_path):
    (tmp_path / "devices.conf").write_text("""
        mqtt.listeners.tcp.default = 127.0.0.1:1884
        mqtt.listeners.ssl.default = 8883
        mqtt.vhost = devices
        mqtt.prefetch = 10
        mqtt.max_session_expiry_interval_seconds = infinity
        mqtt.exchange = amq.topic
        mqtt.allow_anonymous = true
        mqtt.tcp_listen_options.backlog = 4096
        anonymous_login_user = visitor
        anonymous_login_pass = secret
        stomp.default_vhost = shop
        stomp.max_frame_size = 65536
        stomp.default_nack_requeue = false
        web_mqtt.tcp.ip = 127.0.0.1
        web_stomp.ssl.port = 15673
        web_stomp.ssl.certfile = node.crt
        web_stomp.ws_path = /stomp
        web_stomp.proxy_protocol = true
    """)
    done = quorate("convert", tmp_path / "devices.conf")

    assert tomllib.loads(done.stdout) == {
        "amqp-listen": "0.0.0.0:5672", "http-listen": "0.0.0.0:15672", "metrics-listen": "0.0.0.0:15692",
        "mqtt-listen": "127.0.0.1:1884", "mqtts-listen": "0.0.0.0:8883", "stomp-listen": "0.0.0.0:61613",
        "web-mqtt-listen": "127.0.0.1:15675", "web-stomp-listen": "0.0.0.0:15674", "web-stomps-listen": "0.0.0.0:15673",
        "tls-cert-file": "node.crt", "anonymous-user": "visitor", "mqtt-vhost": "devices", "mqtt-prefetch": "10",
        "mqtt-max-session-expiry": "infinity", "stomp-vhost": "shop", "stomp-max-frame-size": "65536",
    }
    assert re.findall(r"line \d+, (\S+): NOT", done.stderr) == [
        "stomp.default_nack_requeue", "web_stomp.ws_path", "web_stomp.proxy_protocol"]


def test_utf_16_is_named(tmp_path):
    (tmp_path / "saved.conf").write_text(SAMPLE.read_text(), encoding="utf-16")
    assert "UTF-16" in complaint("convert", tmp_path / "saved.conf")


@pytest.mark.parametrize("text", [SAMPLE.read_text(), "listeners.tcp.default = 5672", "default_pass = hunter2"])
def test_config_gives_advice_instead_of_a_syntax_error(tmp_path, text):
    (tmp_path / "any.conf").write_text(text)
    said = complaint("serve", "--config", tmp_path / "any.conf")
    assert "quorate convert" in said and "hunter2" not in said


def test_erlang_terms_are_named_as_such(tmp_path):
    (tmp_path / "advanced.config").write_text("[{rabbit, []}].")
    assert "line 1 is Erlang" in complaint("convert", tmp_path / "advanced.config")


def test_the_settings_that_real_files_have(cluster, tmp_path):
    signer = certificates.authority("test")
    certificate, key = certificates.issue(signer, "node").save(tmp_path, "node")
    port = BASE_PORT + 60
    tls = "--metrics-tls", "on", "--tls-cert-file", str(certificate), "--tls-key-file", str(key)
    node = cluster(1, "--channel-max", "0", "--memory-limit", "30%", "--guest-from", "anywhere",
                   "--metrics-listen", str(port), *tls).nodes[0]
    api = api_of(node)

    connection = pika.BlockingConnection(parameters(node))
    assert connection.channel(65535).queue_declare("").method.queue
    assert api.request("GET", "whoami", headers={"X-Forwarded-For": "192.0.2.1"}).ok
    assert "from anywhere" in api.post("definitions", api.get("definitions")).json()["notes"][0]
    machine = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    assert 0 < api.get("nodes/n1")["mem_limit"] <= 0.3 * machine
    socket.create_connection(("127.0.0.2", port)).close()
    secure = urllib.request.HTTPSHandler(context=ssl.create_default_context(cadata=signer.pem.decode()))
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}), secure)
    page = opener.open(f"https://127.0.0.1:{port}/metrics")
    assert b"rabbitmq_alarms_file_descriptor_limit 0" in page.read()
