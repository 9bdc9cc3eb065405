"""Settings from flags, variables and files, the log, and what a cluster is given when it starts."""

import json
import re
from pathlib import Path

import pika
import pytest
from pika.exceptions import AMQPConnectionError, ChannelClosedByBroker

from faultkit.testbed import quorate
from faultkit.waiting import wait_until

ROOT = Path(__file__).parents[2]
SAMPLE = ROOT / "cluster-tests/samples/definitions-rabbitmq-4.2.json"
PASSWORD = "a s3cret pässword"


def login(node, user, password, vhost="/"):
    credentials = pika.PlainCredentials(user, password)
    return pika.BlockingConnection(pika.ConnectionParameters("127.0.0.1", node.amqp_port, vhost, credentials))


def as_windows_saves(text):
    return ("\ufeff" + text).replace("\n", " \t\r\n").encode()


def test_the_manual_lists_every_setting_and_its_example_is_valid(tmp_path):
    manual = (ROOT / "docs/configuration.md").read_text()
    flags = set(re.findall(r"^  --([\w-]+)", quorate("serve", "--help").stdout, re.MULTILINE)) - {"config", "check"}
    assert set(re.findall(r"^\| `([a-z-]+)` \|", manual, re.MULTILINE)) == flags

    (tmp_path / "quorate.toml").write_text(re.search(r"```toml\n(.*?)```", manual, re.DOTALL)[1])
    for name in "cluster-secret", "admin-password":
        (tmp_path / name).write_text(PASSWORD)
    done = quorate("serve", "--config", tmp_path / "quorate.toml", "--check")
    assert done.returncode == 0, done.stderr


def test_a_node_runs_from_a_file_a_variable_and_a_flag(cluster, connect):
    bed = cluster(1, started=False)
    (node,) = bed.nodes
    (node.home / "quorate.toml").write_bytes(
        as_windows_saves(
            f"""data-dir = "data"
            amqp_listen = "127.0.0.1:{node.amqp_port}"
            http-listen = "127.0.0.1:{node.http_port}"
            max-message-size = "1KiB"
            channel-max = 10
            heartbeat = 10
            """
        )
    )
    node.argv[2:] = ["--heartbeat", "30"]
    node.env = {
        "QUORATE_CONFIG": str(node.home / "quorate.toml"),
        "QUORATE_CHANNEL_MAX": "20",
        "QUORATE_HEARTBEAT": "20",
        "QUORATE_FRAMEMAX": "8192",
    }
    bed.start(node)
    assert (node.home / "data").is_dir()
    assert "ignoring QUORATE_FRAMEMAX. Did you mean QUORATE_FRAME_MAX?" in node.log
    connection = login(node, "guest", "guest")
    (shown,) = json.loads(node.get("/api/connections"))
    assert (shown["channel_max"], shown["timeout"]) == (20, 30)
    connection.close()
    with pytest.raises(ChannelClosedByBroker, match="PRECONDITION_FAILED"):
        connect(node).basic_publish("", "anywhere", bytes(1025))


def test_a_mistake_names_its_source_and_shows_no_password(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("QUORATE_LOOPS", "many")
    assert quorate("serve").stderr.startswith("quorate: QUORATE_LOOPS: 'many' is not a number")
    assert "QUORATE_LOOPS" in json.loads(quorate("serve", "--log-format", "json").stderr)["message"]
    monkeypatch.delenv("QUORATE_LOOPS")

    Path("q.toml").write_text("admin-user = 'ada'\nadmin-password = 'true s3cret\n")
    for arguments, complaint in [
        (["serve", "--config", "q.toml"], "q.toml, line 2"),
        (["serve", "--admin-pasword", "s3cret"], "Did you mean --admin-password?"),
        (["serve", "--admin-pasword=s3cret"], "Did you mean --admin-password?"),
        (["serve", "--admin-password", "two", "s3cret"], "more words"),
        (["queues", "--url", "ftp://ada:s3cret@127.0.0.1"], "--url is not like"),
    ]:
        done = quorate(*arguments)
        assert done.returncode == 2 and complaint in done.stderr and "s3cret" not in done.stderr
    done = quorate("serve", "--check", "--admin-user", "ada", "--admin-password", "s3cret")
    assert re.search(r"^admin-password +\(hidden\) +--admin-password$", done.stdout, re.MULTILINE)
    assert [path.name for path in tmp_path.iterdir()] == ["q.toml"]


def test_every_line_of_a_json_log_parses_and_none_holds_a_secret(cluster):
    flags = ["--log-format=json", "--log-level=debug", "--admin-user=ada", f"--admin-password={PASSWORD}"]
    bed = cluster(1, *flags)
    (node,) = bed.nodes
    login(node, "ada", PASSWORD).close()
    forger = 'eve"}\n{"level":"error'
    for user in "ada", forger:
        with pytest.raises(AMQPConnectionError):
            login(node, user, "wrong s3cret")
    assert quorate("status", "--url", node.http_url, "-u", "ada", "-p", "wrong s3cret").returncode == 1
    assert bed.terminate(node) == 0

    lines = [json.loads(line) for line in node.log.splitlines()]
    assert {tuple(line)[:3] for line in lines} == {("time", "level", "message")}
    assert {line["message"] for line in lines if len(line) > 3} == {"audit"}
    assert any(line.get("user") == forger for line in lines)
    assert "s3cret" not in node.log and "argon2id$" not in node.log and bed.secret_file.read_text() not in node.log


def test_the_first_administrator_replaces_guest_once(cluster):
    bed = cluster(started=False)
    for node in bed.nodes:
        node.env = {"RABBITMQ_DEFAULT_USER": "ada", "RABBITMQ_DEFAULT_PASS": PASSWORD, "RABBITMQ_DEFAULT_VHOST": "shop"}
    bed.start(*bed.nodes)
    for node in bed.nodes:
        login(node, "ada", PASSWORD, "shop").channel().queue_declare(node.name, durable=True)
        with pytest.raises(AMQPConnectionError):
            login(node, "guest", "guest")
    assert sum("made the administrator ada" in node.log for node in bed.nodes) == 1

    node = bed.nodes[0]
    assert bed.terminate(node) == 0
    node.env["RABBITMQ_DEFAULT_PASS"] = "another"
    bed.start(node)
    assert "change nothing" in node.log
    assert login(node, "ada", PASSWORD, "shop").is_open


def test_a_node_that_still_waits_to_make_its_administrator_stops_cleanly(cluster):
    bed = cluster(3, "--admin-user=ada", f"--admin-password={PASSWORD}", started=False)
    node = bed.nodes[0]
    node.start()
    wait_until(lambda: "accepting" in node.log, "the node to start")
    assert bed.terminate(node) == 0


def test_definitions_are_in_place_when_a_node_is_ready(cluster, tmp_path):
    (tmp_path / "definitions.json").write_bytes(as_windows_saves(SAMPLE.read_text()))
    (tmp_path / "password").write_bytes(as_windows_saves(PASSWORD + "\n"))
    files = [f"--definitions={tmp_path}/definitions.json", f"--admin-password-file={tmp_path}/password"]
    bed = cluster(3, "--admin-user=ada", *files)
    expected = sorted((queue["vhost"], queue["name"]) for queue in json.loads(SAMPLE.read_text())["queues"])
    for node in bed.nodes:
        done = quorate("definitions", "export", "--url", node.http_url, "-u", "ada", "-p", PASSWORD)
        assert sorted((queue["vhost"], queue["name"]) for queue in json.loads(done.stdout)["queues"]) == expected


@pytest.mark.parametrize("contents, complaint", [('{"queues": [\n{"name": }]}', "line 2"), (None, "No such file")])
def test_bad_definitions_stop_the_start_before_anything_is_made(cluster, tmp_path, contents, complaint):
    (node,) = cluster(1, started=False).nodes
    if contents:
        (tmp_path / "bad.json").write_text(contents)
    done = quorate(*node.argv[1:], "--definitions", tmp_path / "bad.json")
    assert done.returncode == 2 and "bad.json" in done.stderr and complaint in done.stderr
    assert not node.data.exists()


def test_definitions_that_the_cluster_refuses_stop_the_node(cluster, tmp_path):
    (node,) = cluster(1, started=False).nodes
    (tmp_path / "bad.json").write_text('{"queues": [{"vhost": "absent", "name": "q", "durable": true}]}')
    done = quorate(*node.argv[1:], "--definitions", tmp_path / "bad.json")
    assert done.returncode == 1 and re.search("bad.json.*absent", done.stderr.splitlines()[-1])
