"""What an operator sees when starting, asking and stopping a node."""

import json
import re
import signal
import socket
import subprocess
import sys
import urllib.error
from pathlib import Path

import pika
import pytest
from pika.exceptions import ChannelClosedByBroker, ConnectionClosedByBroker

from cluster import DIRECT, Node, quorate_binary
from faultkit import sandbox
from faultkit.testbed import quorate
from faultkit.waiting import PATIENCE, wait_until


def only_line(done):
    assert done.returncode > 0 and done.stdout == ""
    (line,) = done.stderr.splitlines()
    return line


def refusal(node, *changes):
    """Starts the node with some flags changed, and returns its complaint."""
    flags = dict(zip(node.argv[2::2], node.argv[3::2])) | dict(zip(changes[::2], changes[1::2]))
    return only_line(quorate("serve", *(word for flag in flags.items() for word in flag)))


def probe(node, path):
    try:
        return DIRECT.open(node.http_url + path, timeout=PATIENCE).status
    except urllib.error.HTTPError as error:
        return error.code
    except OSError:
        return None


def test_help_and_version():
    assert re.fullmatch(r"quorate \d+\.\d+\.\d+\n", quorate("--version").stdout)
    for command, words in {
        "": "serve cluster recover",
        "serve": "--data-dir --node-name --amqp-listen --http-listen --cluster-listen --peers --cluster-secret-file",
        "cluster": "status remove",
    }.items():
        done = quorate(*command.split(), "--help")
        assert done.returncode == 0
        assert [word for word in words.split() if word not in done.stdout] == []


@pytest.mark.parametrize(
    "arguments, complaint",
    [
        ("serf", "serf"),
        ("serve --data", "--data"),
        ("serve --amqp-listen localhost", "--amqp-listen"),
        ("serve --node-name a --peers a=127.0.0.1:1 --cluster-listen 0.0.0.0:1", "--cluster-secret-file"),
        ("serve --memory-limit lots", "--memory-limit"),
        ("serve --disk-free-limit=-1", "--disk-free-limit"),
        ("serve --loops 0", "--loops"),
        ("serve --log-level loud", "--log-level"),
        ("cluster remove", "NAME"),
        ("recover --data-dir absent", "holds no Quorate data"),
    ],
)
def test_a_mistake_is_named_and_creates_nothing(arguments, complaint, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert complaint in only_line(quorate(*arguments.split()))
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("port", ["amqp_port", "http_port", "cluster_port"])
def test_a_port_in_use(cluster, port):
    (node,) = cluster(1, started=False).nodes
    with socket.create_server(("127.0.0.1", getattr(node, port))):
        line = refusal(node)
    assert f"127.0.0.1:{getattr(node, port)}" in line and "in use" in line
    assert not node.data.exists()


def test_a_locked_data_directory(cluster):
    bed = cluster(1)
    (running,) = bed.nodes
    assert "locked by another process" in refusal(bed.add_node([running]), "--data-dir", running.data)
    assert "locked by another process" in only_line(quorate("recover", "--data-dir", running.data, "--yes"))
    assert bed.is_ready(running)


def test_a_directory_with_other_files_is_left_alone(cluster):
    (node,) = cluster(1, started=False).nodes
    node.data.mkdir()
    (node.data / "thesis.txt").touch()
    assert "not a Quorate data directory" in refusal(node)
    assert [file.name for file in node.data.iterdir()] == ["thesis.txt"]


def test_the_data_directory_of_another_node(cluster):
    bed = cluster()
    bed.kill(*bed.nodes)
    line = refusal(bed.nodes[0], "--data-dir", bed.nodes[1].data)
    assert "n1" in line and "n2" in line


def test_the_data_directory_of_another_cluster(cluster, connect):
    bed = cluster()
    bed.kill(*bed.nodes)
    stray, *others = bed.nodes
    old_data = stray.data.rename(stray.home / "old")
    for node in others:
        bed.wipe(node)
    bed.start(*bed.nodes)
    stray.kill()
    done = quorate(*(old_data if word == str(stray.data) else word for word in stray.argv[1:]))
    assert done.returncode == 1 and "another cluster" in done.stderr.splitlines()[-1]
    connect(others[0]).queue_declare("unharmed", durable=True)


def test_a_secret_that_the_others_refuse_stops_only_the_starting_node(cluster, connect):
    bed = cluster()
    starter, *others = bed.nodes
    starter.kill()
    (bed.root / "wrong").write_text("not the secret at all")
    done = quorate(*(bed.root / "wrong" if word == str(bed.secret_file) else word for word in starter.argv[1:]))
    assert done.returncode == 1 and "secret" in done.stderr.splitlines()[-1]
    assert "not the secret" not in done.stderr
    wait_until(lambda: any("secret" in node.log for node in others), "a running node to log it")
    connect(others[0]).queue_declare("unharmed", durable=True)


def test_a_secret_saved_by_another_editor_is_the_same_secret(cluster):
    bed = cluster(started=False)
    secret = "a sécret of some length"
    for node, contents in zip(bed.nodes, [secret, f"\n{secret} \t\n\n", f"\ufeff{secret}\r\n"]):
        (node.home / "secret").write_bytes(contents.encode())
        node.argv[node.argv.index(str(bed.secret_file))] = str(node.home / "secret")
    bed.start(*bed.nodes)
    bed.await_members(bed.nodes)


def test_a_node_is_alive_but_not_ready_until_every_founder_is_up(cluster):
    bed = cluster(started=False)
    *early, late = bed.nodes
    for node in early:
        node.start()
        wait_until(lambda: probe(node, "/livez") == 200, "/livez")
    wait_until(lambda: late.name in early[0].log, "the log to name the missing node")
    assert [probe(node, "/readyz") for node in early] == [503, 503]
    assert "no cluster yet" in only_line(quorate("cluster", "status", "--http", early[0].http_url))
    assert bed.terminate(early[0]) == 0
    bed.start(early[0], late)
    wait_until(lambda: [probe(node, "/readyz") for node in bed.nodes] == [200] * 3, "/readyz")


@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGINT])
def test_a_clean_stop_tells_clients_and_keeps_what_is_durable(cluster, connect, stop):
    bed = cluster(1)
    (node,) = bed.nodes
    channel = connect(node)
    channel.exchange_declare("orders", "topic", durable=True)
    channel.queue_declare("kept", durable=True)
    channel.queue_declare("transient")
    channel.queue_bind("kept", "orders", "eu.#")
    channel.basic_publish("orders", "eu.fr", b"before")
    node.signal(stop)
    with pytest.raises(ConnectionClosedByBroker) as closed:
        channel.connection.sleep(PATIENCE)
    assert closed.value.reply_code == 320
    assert bed.await_exit(node) == 0

    bed.start(node)
    channel = connect(node)
    channel.basic_publish("orders", "eu.de", b"after")
    assert [channel.basic_get("kept")[2] for _ in range(3)] == [b"before", b"after", None]
    with pytest.raises(ChannelClosedByBroker, match="NOT_FOUND"):
        channel.queue_declare("transient", passive=True)


def test_status_shows_members_leaders_and_lag(cluster):
    bed = cluster()
    asked, _, victim = bed.nodes
    victim.kill()

    def status(*flags):
        return quorate("cluster", "status", "--http", f"127.0.0.1:{asked.http_port}", *flags).stdout

    wait_until(lambda: re.search(r"^n3 .* unreachable$", status(), re.MULTILINE), "n3 to show as unreachable")
    wait_until(lambda: re.search(r"^catalog +n[12] .* n3 \(lag [1-9]", status(), re.MULTILINE), "n3 to lag")
    assert [member["name"] for member in json.loads(status("--json"))["members"]] == ["n1", "n2", "n3"]
    assert "no answer from" in only_line(quorate("cluster", "status", "--http", victim.http_url))


def test_with_no_flags_it_is_a_lone_node_on_the_usual_ports(cluster, connect, tmp_path, monkeypatch):
    sandbox.require("using the default ports")
    monkeypatch.chdir(tmp_path)
    bed = cluster(0)
    bed.nodes.append(Node("quorate", 5672, 15672, 0, tmp_path, [str(quorate_binary()), "serve"]))
    bed.start(*bed.nodes)
    assert connect(bed.nodes[0]).queue_declare("first", durable=True).method.message_count == 0
    assert "ready" in quorate("cluster", "status").stdout
    assert (tmp_path / "quorate-data").is_dir()


def test_the_development_cluster_keeps_its_data_between_runs(tmp_path, cleanup):
    sandbox.require("using the default ports")
    script = Path(__file__).parents[2] / "tools/local_cluster.py"
    for run in range(2):
        command = [sys.executable, script, "--binary", quorate_binary(), "--home", tmp_path]
        process = cleanup.enter_context(subprocess.Popen(command, stdout=subprocess.PIPE, text=True))
        cleanup.callback(process.terminate)
        urls = re.findall(r"amqp://\S+", "".join(process.stdout.readline() for _ in range(5)))
        assert len(urls) == 3
        with pika.BlockingConnection(pika.URLParameters(urls[run])) as connection:
            channel = connection.channel()
            assert channel.queue_declare("runs", durable=True).method.message_count == run
            channel.basic_publish("", "runs", b"")
        process.send_signal(signal.SIGINT)
        assert process.wait(PATIENCE) == 0
