"""Peers that go by host names, which resolve late, wrongly, or to a new address."""

import socket

import pytest

from faultkit import certificates, sandbox
from faultkit.waiting import wait_until

HOMES = {"n1": "127.0.0.11", "n2": "127.0.0.12", "n3": "127.0.0.13"}


@pytest.fixture
def resolve(tmp_path, cleanup):
    """Sets what the nodes' names resolve to. No name server answers."""
    files = {"hosts": "", "resolv.conf": "nameserver 127.0.0.1\n", "nsswitch.conf": "hosts: files dns\n"}
    for name, text in files.items():
        (tmp_path / name).write_text(text)
        with sandbox.first_use("changing host names"):
            sandbox.run("mount", "--bind", tmp_path / name, f"/etc/{name}")
        cleanup.callback(sandbox.run, "umount", f"/etc/{name}")

    def write(**addresses):
        (tmp_path / "hosts").write_text("".join(f"{address} {name}.test\n" for name, address in addresses.items()))

    return write


def place(bed, **addresses):
    """All nodes use one port, as in containers."""
    port = bed.nodes[0].cluster_port
    peers = ",".join(f"{node.name}={node.name}.test:{port}" for node in bed.nodes)
    for node in bed.nodes:
        node.argv[node.argv.index("--cluster-listen") + 1] = f"{addresses[node.name]}:{port}"
        node.argv[node.argv.index("--peers") + 1] = peers


def test_nodes_wait_until_their_peers_names_resolve(resolve, cluster):
    bed = cluster(started=False)
    place(bed, **HOMES)
    for node in bed.nodes:
        node.start()
    wait_until(lambda: "cannot resolve n2.test" in bed.nodes[0].log, "the first node to miss the others")
    resolve(**HOMES)
    for node in bed.nodes:
        bed.wait_ready(node)
    bed.await_members(bed.nodes)


def test_a_slow_name_server_only_delays_the_nodes(resolve, cluster, cleanup, tmp_path):
    # Each lookup outlasts a dial: it first waits for a server that stays silent, and then reads the file.
    cleanup.enter_context(socket.socket(type=socket.SOCK_DGRAM)).bind(("127.0.0.1", 53))
    (tmp_path / "resolv.conf").write_text("nameserver 127.0.0.1\noptions timeout:3 attempts:1\n")
    (tmp_path / "nsswitch.conf").write_text("hosts: dns files\n")
    bed = cluster(started=False)
    place(bed, **HOMES)
    resolve(**HOMES)
    bed.start(*bed.nodes)
    bed.await_members(bed.nodes)


def test_nodes_swap_addresses_before_their_names_follow(resolve, cluster, workload):
    bed = cluster(started=False)
    place(bed, **HOMES)
    resolve(**HOMES)
    bed.start(*bed.nodes)
    load = workload(bed)
    swapped = HOMES | {"n2": HOMES["n3"], "n3": HOMES["n2"]}
    with load.exposing(*bed.nodes):
        bed.kill(*bed.nodes)
        place(bed, **swapped)
        for node in bed.nodes:
            node.argv += ["--log-level", "debug"]
            node.start()
        wait_until(lambda: "leads to the node at n3.test" in bed.nodes[0].log, "a name to lead to the wrong node")
        resolve(**swapped)
        for node in bed.nodes:
            bed.wait_ready(node)
    assert load.finish() == {}


@pytest.mark.parametrize("with_tls", [False, True])
def test_a_node_whose_name_is_stale_is_found_where_it_calls_from(resolve, cluster, with_tls):
    bed = cluster(started=False)
    # Connections within loopback come from 127.0.0.1.
    place(bed, **HOMES | {"n3": "127.0.0.1"})
    resolve(**HOMES)
    authority = certificates.authority("authority")
    for node in bed.nodes if with_tls else []:
        certificate, key = certificates.issue(authority, node.name, f"{node.name}.test").save(node.home, "node")
        node.argv += ["--cluster-tls-cert-file", certificate, "--cluster-tls-key-file", key]
        node.argv += ["--cluster-tls-ca-file", authority.save(node.home, "authority")[0]]
    bed.start(*bed.nodes)
    bed.await_members(bed.nodes)
