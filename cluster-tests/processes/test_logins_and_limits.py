"""Logins, rights and limits where Quorate promises more than RabbitMQ, and the bounds on sockets."""

import contextlib
import resource
import socket
import ssl
from urllib.parse import quote

import pika
import pytest
import requests
from pika.exceptions import (
    ChannelClosedByBroker,
    ConnectionClosedByBroker,
    ProbableAccessDeniedError,
    ProbableAuthenticationError,
)

from faultkit import certificates, wiretap
from faultkit.waiting import PATIENCE, wait_until

PASSWORD = "pässword"
BEYOND_LOOPBACK = wiretap.HOST


def api(node, method, path, **body):
    with requests.Session() as session:
        session.trust_env = False
        url = f"{node.http_url}/api/{path}"
        session.request(method, url, json=body, auth=("guest", "guest"), timeout=PATIENCE).raise_for_status()


def grant(node, user, read=".*"):
    api(node, "PUT", f"permissions/%2F/{quote(user)}", configure=".*", write=".*", read=read)


def add_user(node, user):
    api(node, "PUT", f"users/{quote(user)}", password=PASSWORD, tags="")
    grant(node, user)


def log_in(node, user="guest", password=None, host="127.0.0.1"):
    credentials = pika.PlainCredentials(user, password or ("guest" if user == "guest" else PASSWORD))
    return pika.BlockingConnection(pika.ConnectionParameters(host, node.amqp_port, "/", credentials, stack_timeout=60))


def run_until(connection, condition, what):
    wait_until(lambda: connection.process_data_events() or condition(), what)


def test_rights_and_limits_hold_across_nodes_and_restarts(cluster):
    bed = cluster(3)
    first, second, third = bed.nodes
    add_user(first, "app")
    connection = log_in(second, "app")
    channel = connection.channel()
    channel.queue_declare("jobs", durable=True)
    channel.basic_publish("", "jobs", b"held")
    deliveries = channel.consume("jobs", inactivity_timeout=PATIENCE)
    assert next(deliveries)[2] == b"held"

    grant(first, "app", read="^other$")
    with pytest.raises(ChannelClosedByBroker, match="403.*read access to queue 'jobs'"):
        next(deliveries)
    method, _, body = log_in(third).channel().basic_get("jobs")
    assert (body, method.redelivered) == (b"held", True)

    api(first, "PUT", "user-limits/app/max-channels", value=1)
    connection.channel()
    with pytest.raises(ConnectionClosedByBroker, match=r"530.*limit of \(1\)"):
        log_in(third, "app").channel()
    api(first, "PUT", "user-limits/app/max-connections", value=1)
    with pytest.raises(ProbableAccessDeniedError, match=r"530.*limit \(1\)"):
        log_in(third, "app")
    bed.kill(second)
    log_in(third, "app").close()

    bed.kill(first, third)
    bed.start(*bed.nodes)
    connection = log_in(first, "app")
    with pytest.raises(ChannelClosedByBroker, match="403"):
        connection.channel().basic_get("jobs")
    api(third, "DELETE", "users/app")
    with pytest.raises(ConnectionClosedByBroker, match="320.*user 'app' is deleted"):
        run_until(connection, lambda: False, "the connection to be closed")


def test_beyond_loopback_guest_is_refused_and_guessing_is_stopped(cluster):
    wiretap.add_host()
    bed = cluster(1, started=False)
    (node,) = bed.nodes
    node.argv[node.argv.index("--amqp-listen") + 1] = f"0.0.0.0:{node.amqp_port}"
    bed.start(node)
    add_user(node, "app")

    with pytest.raises(ProbableAuthenticationError, match="only connect via localhost"):
        log_in(node, host=BEYOND_LOOPBACK)
    log_in(node, "app", host=BEYOND_LOOPBACK).close()
    refusals = []
    # A new minute may begin on the way.
    while len(refusals) <= 40 and not any("20 wrong passwords" in each for each in refusals):
        with pytest.raises(ProbableAuthenticationError, match="403") as refusal:
            log_in(node, "app", f"guess-{len(refusals)}", BEYOND_LOOPBACK)
        refusals.append(str(refusal.value))
    assert len(refusals) > 20 and "20 wrong passwords" in refusals[-1]
    assert log_in(node, "app", host=BEYOND_LOOPBACK).is_open
    assert "guess-" not in node.log and PASSWORD not in node.log


def test_flood_of_sockets_harms_no_open_connection(cluster, connect):
    (node,) = cluster(1, "--handshake-timeout", "10m").nodes
    channel = connect(node)
    channel.queue_declare("jobs", durable=True)
    resource.prlimit(node.process.pid, resource.RLIMIT_NOFILE, (256, 256))

    with contextlib.ExitStack() as flood:
        for _ in range(300):
            last = flood.enter_context(socket.create_connection(("127.0.0.1", node.amqp_port), PATIENCE))
        assert last.recv(1) == b""
        # Enough that the node must open new files.
        for _ in range(10):
            channel.basic_publish("", "jobs", bytes(8 << 20))
        assert channel.queue_declare("jobs", passive=True).method.message_count == 10
    assert "limit on open files" in node.log

    def connects():
        with contextlib.suppress(pika.exceptions.AMQPConnectionError):
            return log_in(node).is_open

    wait_until(connects, "room for a connection")


def test_settings_bound_clients(cluster, connect):
    (node,) = cluster(1, "--max-connections", "1", "--max-message-size", "1KiB", "--handshake-timeout", "3s").nodes
    silent = socket.create_connection(("127.0.0.1", node.amqp_port), PATIENCE)
    channel = connect(node)
    with pytest.raises(ProbableAccessDeniedError, match=r"node connection limit \(1\)"):
        log_in(node)
    channel.basic_publish("", "nowhere", bytes(1024))
    with pytest.raises(ChannelClosedByBroker, match="406.*max size 1024"):
        channel.basic_publish("", "nowhere", bytes(1025))
    assert silent.recv(1) == b""


def test_tls_carries_more_than_the_sockets_hold(cluster, tmp_path):
    authority = certificates.authority("authority")
    certificate, key = certificates.issue(authority, "node").save(tmp_path, "node")
    bed = cluster(1, "--tls-cert-file", str(certificate), "--tls-key-file", str(key), started=False)
    (node,) = bed.nodes
    node.argv += ["--amqps-listen", f"127.0.0.1:{node.amqp_port + 5}"]
    bed.start(node)
    tls = pika.SSLOptions(ssl.create_default_context(cadata=authority.pem.decode()), "127.0.0.1")
    channel = pika.BlockingConnection(
        pika.ConnectionParameters("127.0.0.1", node.amqp_port + 5, ssl_options=tls, stack_timeout=60)
    ).channel()
    channel.queue_declare("jobs", durable=True)
    bodies = [bytes(range(n + 1)) * (size // (n + 1)) for n, size in enumerate([0, 1, 16384, 12 << 20, 100_000] * 3)]
    for body in bodies:
        channel.basic_publish("", "jobs", body)
    deliveries = channel.consume("jobs", auto_ack=True, inactivity_timeout=PATIENCE)
    assert [next(deliveries)[2] == body for body in bodies] == [True] * len(bodies)
    channel.connection.close()
    assert "TLS failed" not in node.log
