"""What crosses the network between nodes that have a secret and no certificates."""

import contextlib
import socket
import ssl
import threading

import pytest

from faultkit import old_peer, sandbox
from faultkit.certificates import authority, issue
from faultkit.testbed import quorate
from faultkit.waiting import wait_until
from faultkit.wiretap import CLEAR_HANDSHAKE, HOST, TLS_HANDSHAKE, Wiretap

BODY = b"for the consumer's eyes only"
EMPTY_SETTINGS_FRAME = b"\0\0\0\4\0\0\0\0\0"


@pytest.fixture
def tapped(cluster, cleanup):
    def make(size=3, *flags):
        bed = cluster(size, *flags, started=False)
        return bed, cleanup.enter_context(contextlib.closing(Wiretap(bed.nodes)))

    return make


def stranger_context(folder):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    context.set_alpn_protocols(["h2"])
    context.load_cert_chain(*issue(authority("stranger"), "stranger").save(folder, "stranger"))
    return context


def test_a_new_cluster_is_encrypted_and_the_old_digest_opens_nothing(tapped, connect, tmp_path):
    bed, tap = tapped()
    bed.start(*bed.nodes)
    channel = connect(bed.nodes[0])
    channel.queue_declare("private", durable=True)
    channel.basic_publish("", "private", BODY)

    def admits_the_digest(node):
        dial = (HOST, node.cluster_port), bed.secret_file.read_text()
        return old_peer.is_admitted(*dial) or old_peer.is_admitted(*dial, stranger_context(tmp_path))

    assert not any(map(admits_the_digest, bed.nodes))

    # Nor at a node that has lost its disk, and has nobody to tell it of the cluster.
    wiped, *others = bed.nodes
    bed.kill(*bed.nodes)
    bed.wipe(wiped)
    wiped.start()
    wait_until(lambda: "not in a cluster yet" in wiped.log, "the node to wait for the others")
    assert not admits_the_digest(wiped)
    bed.start(*others)
    bed.wait_ready(wiped)
    assert connect(wiped).basic_get("private")[2] == BODY
    assert tap.is_encrypted() and not any(BODY in record for record in tap.since())


@pytest.mark.parametrize("answer", [EMPTY_SETTINGS_FRAME, b""], ids=["in clear text", "by hanging up"])
def test_whatever_answers_cannot_talk_a_new_node_out_of_tls(tapped, cleanup, answer):
    bed, tap = tapped(2)
    node, absent = bed.nodes
    listener = cleanup.enter_context(socket.create_server((HOST, absent.cluster_port)))
    cleanup.callback(listener.shutdown, socket.SHUT_RDWR)

    def pose():
        with contextlib.suppress(OSError):
            while True:
                with listener.accept()[0] as caller:
                    caller.recv(1 << 16)
                    caller.sendall(answer)

    threading.Thread(target=pose, daemon=True).start()
    node.start()
    wait_until(lambda: len(tap.since()) >= 10, "ten dials")
    assert tap.is_encrypted()


def test_the_secret_is_rotated_and_encryption_turned_on_while_clients_work(tapped, workload):
    bed, tap = tapped(3, "--cluster-encryption=off")
    bed.start(*bed.nodes)
    load = workload(bed, rate=30)
    assert all(record.startswith(CLEAR_HANDSHAKE) for record in tap.since())
    assert all("has no TLS" in node.log for node in bed.nodes)
    assert not old_peer.is_admitted((HOST, bed.nodes[0].cluster_port), bed.secret_file.read_text())
    for node in bed.nodes:
        with load.exposing(node):
            bed.terminate(node)
            node.argv.remove("--cluster-encryption=off")
            bed.start(node)

    mark = tap.mark()
    old, new = bed.secret_file.read_text(), "the secret that comes next"
    for count, contents in enumerate([f"{old}\r\n{new}\r\n", new], 1):
        bed.secret_file.write_text(contents)
        wait_until(lambda: all(node.log.count("reloaded the cluster secret") == count for node in bed.nodes), "reloads")
        load.await_progress()
    assert load.finish() == {}
    assert tap.is_encrypted(mark)

    stale = bed.nodes[0]
    bed.kill(stale)
    (stale.home / "secret").write_text(old)
    done = quorate(*(stale.home / "secret" if word == str(bed.secret_file) else word for word in stale.argv[1:]))
    assert done.returncode == 1 and "another cluster secret" in done.stderr


def test_callers_who_say_nothing_keep_no_peer_out(tapped, cleanup):
    bed, tap = tapped(2)
    first, second = bed.nodes
    first.start()
    wait_until(lambda: "accepting" in first.log, "the port to open")
    for _ in range(400):
        cleanup.enter_context(socket.create_connection((HOST, first.cluster_port)))
    bed.start(second)
    assert all(record.startswith(TLS_HANDSHAKE) for record in tap.since())


def test_a_short_secret_is_refused_before_any_data_is_touched(cluster):
    bed = cluster(1, started=False)
    (node,) = bed.nodes
    bed.secret_file.write_text("fifteen letters\n")
    done = quorate(*node.argv[1:])
    assert done.returncode == 2 and "at least 16 characters" in done.stderr and "second line" in done.stderr
    assert "fifteen" not in done.stderr and not node.data.exists()


@pytest.mark.parametrize(
    "given, reached", [("0.0.0.0", ["127.0.0.1"]), ("[::1]", ["::1"]), ("[::]", ["127.0.0.1", "::1"])]
)
def test_each_listener_opens_only_what_it_was_given(cluster, given, reached):
    sandbox.require("listening on every interface")
    if "lo" not in sandbox.run("ip", "-6", "address"):
        raise sandbox.Unsupported("this machine has no IPv6")
    bed = cluster(1, started=False)
    (node,) = bed.nodes
    ports = {"amqp": node.amqp_port, "http": node.http_port, "cluster": node.cluster_port}
    for name, port in ports.items():
        node.argv[node.argv.index(f"--{name}-listen") + 1] = f"{given}:{port}"
    ports["metrics"] = node.http_port + 20
    node.argv += ["--metrics-listen", f"{given}:{ports['metrics']}"]
    node.start()
    wait_until(lambda: "accepting" in node.log, "the ports to open")

    def is_open(host, port):
        with contextlib.suppress(ConnectionRefusedError), socket.create_connection((host, port)):
            return True
        return False

    found = {name: [host for host in ("127.0.0.1", "::1") if is_open(host, port)] for name, port in ports.items()}
    assert found == dict.fromkeys(ports, reached)
