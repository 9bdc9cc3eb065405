"""The commands that ask a running node: status, queues, publish, peek and definitions."""

import base64
import json
import re
import subprocess
from pathlib import Path

import pika
import pytest

from cluster import quorate_binary
from faultkit.testbed import quorate
from faultkit.waiting import wait_until
from operating import cells, complaint, output

SAMPLE = Path(__file__).parents[1] / "samples/definitions-rabbitmq-4.2.json"
ODD_NAME = "注文/?a=%2F #\x1b[2J"


@pytest.fixture
def node(cluster, monkeypatch):
    (only,) = cluster(1).nodes
    monkeypatch.setenv("QUORATE_URL", only.http_url)
    return only


def test_status_shows_totals_and_a_node_that_is_down(cluster, connect):
    bed = cluster()
    asked, _, victim = bed.nodes
    channel = connect(asked)
    channel.queue_declare("jobs", durable=True)
    channel.basic_publish("", "jobs", b"")
    victim.kill()

    def shows_all():
        rows = cells(output("status", "--url", asked.http_url))
        states = [row[:2] for row in rows[6:]]
        return rows[3][:4] == ["1", "1", "0", "1"] and states == [["n1", "running"], ["n2", "running"], ["n3", "down"]]

    wait_until(shows_all, "the status")
    report = json.loads(output("status", "--json", "--url", f"127.0.0.1:{asked.http_port}"))
    assert report["overview"]["object_totals"]["queues"] == 1 and len(report["nodes"]) == 3
    assert "no answer from" in complaint("status", "--url", victim.http_url)


def test_queues_are_listed_in_aligned_columns_that_names_cannot_disturb(node, connect):
    channel = connect(node)
    for name in "jobs", ODD_NAME:
        channel.queue_declare(name, durable=True)
    for _ in range(3):
        channel.basic_publish("", "jobs", b"")
    channel.basic_get("jobs")
    heading, jobs, odd = output("queues").splitlines()
    assert heading.startswith("VHOST  NAME                  READY  UNACKED  CONSUMERS")
    assert jobs.startswith("/      jobs                  2      1        0")
    assert odd.startswith(r"/      注文/?a=%2F #\x1b[2J  0      0        0")
    assert [queue["name"] for queue in json.loads(output("queues", "--json", "--vhost", "/", "^注"))] == [ODD_NAME]
    assert "no virtual host 'absent'" in complaint("queues", "--vhost", "absent")
    assert "PATTERN" in complaint("queues", "(")


def test_publish_delivers_bytes_and_properties_or_says_why_not(node, connect):
    channel = connect(node)
    channel.queue_declare(ODD_NAME, durable=True)
    channel.queue_bind(ODD_NAME, "amq.topic", "eu.#")
    output("publish", "-H", "a=1", ODD_NAME, "żółw", "-H", "b=x=y", "--properties", '{"priority": 3}')
    binary = bytes(range(256)) * 4096
    subprocess.run([quorate_binary(), "publish", "-e", "amq.topic", "eu.fr"], input=binary, check=True)
    assert json.loads(output("publish", "--json", ODD_NAME, "", stdin="unread")) == {"routed": True}

    (_, properties, text), *others = [channel.basic_get(ODD_NAME) for _ in range(3)]
    assert (text.decode(), properties.headers) == ("żółw", {"a": "1", "b": "x=y"})
    assert (properties.priority, properties.delivery_mode) == (3, 2)
    assert [body for _, _, body in others] == [binary, b""]

    assert "no queue 'absent'" in complaint("publish", "absent", "body")
    assert "no exchange 'absent'" in complaint("publish", "-e", "absent", "key", "body")
    assert "no queue is bound" in complaint("publish", "-e", "amq.topic", "us.ny", "body")
    assert "--properties" in complaint("publish", "--properties", "[1]", ODD_NAME, "body")
    assert "NAME=VALUE" in complaint("publish", "-H", "a", ODD_NAME, "body")
    assert channel.queue_declare(ODD_NAME, passive=True).method.message_count == 0


def test_a_name_or_a_body_may_look_like_a_command_or_a_flag(node, connect):
    connect(node).queue_declare("status", durable=True)
    output("publish", "status", "serve")
    output("publish", "--", "status", "--json")
    assert [message["payload"] for message in json.loads(output("peek", "status", "--json"))] == ["serve", "--json"]


def test_peek_leaves_messages_in_place_even_past_the_delivery_limit(node, connect):
    channel = connect(node)
    channel.queue_declare("jobs", durable=True, arguments={"x-queue-type": "quorum", "x-delivery-limit": 1})
    bodies = [b"two\nlines", b"\xff\x00", ("x" + "é" * 100).encode()]
    for body in bodies:
        channel.basic_publish("", "jobs", body, pika.BasicProperties(message_id="m"))
    assert cells(output("peek", "jobs")) == [
        ["ID", "EXCHANGE", "ROUTING KEY", "REDELIVERED", "BYTES", "BODY"],
        ["0-1", "-", "jobs", "no", "9", r"two\nlines"],
        ["0-2", "-", "jobs", "no", "2", r"\xff\x00"],
        ["0-3", "-", "jobs", "no", "201", "x" + "é" * 39 + "..."],
    ]
    for _ in range(3):
        text, binary = json.loads(output("peek", "jobs", "-n", "2", "--json"))
    assert (text["payload"], text["properties"]["message_id"]) == ("two\nlines", "m")
    assert base64.b64decode(binary["payload"]) == bodies[1]
    assert [channel.basic_get("jobs")[2] for _ in bodies] == bodies
    assert "no queue 'absent'" in complaint("peek", "absent")
    assert "--count" in complaint("peek", "jobs", "-n", "0")


def test_definitions_go_in_and_out(node, tmp_path):
    definitions = json.loads(SAMPLE.read_text())
    definitions["users"] = [user for user in definitions["users"] if user["name"] != "guest"]
    definitions["parameters"].append({"component": "shovel", "vhost": "/", "name": "mover", "value": {}})
    (tmp_path / "in.json").write_text("\ufeff" + json.dumps(definitions, indent=1), newline="\r\n")
    done = quorate("definitions", "import", tmp_path / "in.json")
    assert done.returncode == 0 and re.search(r"^quorate: skipped: .*mover", done.stderr, re.MULTILINE)

    assert quorate("definitions", "export", tmp_path / "out.json").returncode == 0
    assert (tmp_path / "out.json").stat().st_mode & 0o077 == 0
    exported = (tmp_path / "out.json").read_text()
    assert {queue["name"] for queue in json.loads(exported)["queues"]} == {q["name"] for q in definitions["queues"]}
    assert json.loads(output("definitions", "import", "--json", "-", stdin=exported))["skipped"] == []
    assert "JSON" in complaint("definitions", "import", "-", stdin=exported[:-10])
    assert quorate("definitions", "export").stdout == exported

    assert "no virtual host" in complaint("definitions", "export", "--vhost", "absent", tmp_path / "out.json")
    assert (tmp_path / "out.json").read_text() == exported
    with open("/dev/full", "w") as full:
        assert subprocess.run([quorate_binary(), "definitions", "export"], stdout=full).returncode == 1


def test_credentials_come_from_flags_variables_a_file_or_the_url(node, tmp_path, monkeypatch):
    user = {"name": "ada", "password": "p@ss:wörd", "tags": ["management"]}
    assert quorate("definitions", "import", "-", stdin=json.dumps({"users": [user]})).returncode == 0
    assert "the user ada was refused" in complaint("queues", "-u", "ada", "-p", "wrong")
    assert "the user ada was refused" in complaint("definitions", "export", "-u", "ada", "-p", user["password"])
    assert "argon2" in quorate("definitions", "export").stderr.lower()

    output("queues", "--url", f"http://ada:p%40ss:w%C3%B6rd@127.0.0.1:{node.http_port}/")
    (tmp_path / "password").write_text(user["password"] + "\n")
    monkeypatch.setenv("QUORATE_USER", "ada")
    output("queues", "--password-file", tmp_path / "password")
    monkeypatch.setenv("QUORATE_PASSWORD", user["password"])
    assert "NODE" not in output("status")
