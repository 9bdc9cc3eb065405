"""What nodes demand of each other: the cluster secret, and certificates."""

import pytest

from faultkit import sandbox
from faultkit.certificates import BOTH_ENDS, authority, issue
from faultkit.testbed import quorate
from faultkit.waiting import wait_until

CA = authority("cluster")
OTHER_CA = authority("another cluster")


def equip(node, identity, *authorities):
    """Writes the node's files, and returns the flags that name them."""
    certificate, key = identity.save(node.home, "peer")
    (node.home / "ca.crt").write_bytes(b"".join(signer.pem for signer in authorities))
    files = {"cert": certificate, "key": key, "ca": node.home / "ca.crt"}
    return [f"--cluster-tls-{kind}-file={file}" for kind, file in files.items()]


def await_logged(nodes, text, times=1):
    wait_until(lambda: all(node.log.count(text) >= times for node in nodes), f"'{text}' in the log")


def without(argv, flag):
    position = argv.index(flag)
    return argv[:position] + argv[position + 2 :]


@pytest.fixture
def secured(cluster):
    def make(size):
        bed = cluster(size, started=False)
        for node in bed.nodes:
            node.argv += equip(node, issue(CA, node.name), CA)
        bed.start(*bed.nodes)
        return bed

    return make


def test_the_authority_is_replaced_while_clients_work(secured, workload):
    bed = secured(3)
    load = workload(bed)
    steps = [(CA, [CA, OTHER_CA]), (OTHER_CA, [CA, OTHER_CA]), (OTHER_CA, [OTHER_CA])]
    for count, (signer, trusted) in enumerate(steps, 1):
        for node in bed.nodes:
            equip(node, issue(signer, node.name), *trusted)
        await_logged(bed.nodes, "reloaded the certificates for other nodes", count)
    # It knows only the new authority, so the others must show and trust it at both ends of a connection.
    with load.exposing(bed.nodes[0]):
        bed.kill(bed.nodes[0])
        bed.start(bed.nodes[0])
    assert load.finish() == {}
    assert [node.name for node in bed.nodes if "TLS" in node.log] == []


def test_the_secret_is_replaced_while_clients_work(cluster, workload):
    bed = cluster(started=False)
    old, new = bed.secret_file.read_text(), "the secret that comes next"
    for node in bed.nodes:
        (node.home / "secret").write_text(old)
        node.argv[node.argv.index(str(bed.secret_file))] = str(node.home / "secret")
    bed.start(*bed.nodes)
    load = workload(bed)
    for count, contents in enumerate([f"{old}\n{new}\n", f"{new}\n"], 1):
        for node in bed.nodes:
            (node.home / "secret").write_text(contents)
            await_logged([node], "reloaded the cluster secret", count)
            load.await_progress()
    assert load.finish() == {}
    assert [node.name for node in bed.nodes if "another cluster secret" in node.log or new in node.log] == []

    with_old_secret = quorate(*bed.add_node(bed.nodes[:]).argv[1:])
    assert with_old_secret.returncode == 1 and "another cluster secret" in with_old_secret.stderr


@pytest.mark.parametrize(
    "identity, own_warning, refusal",
    [
        (issue(OTHER_CA, "stranger"), "unable to get local issuer certificate", "certificate verify failed"),
        (issue(CA, "expired", days=-1), "certificate has expired", "certificate verify failed"),
        (issue(CA, "server", usages=BOTH_ENDS[:1]), "both serverAuth and clientAuth", "certificate verify failed"),
        (issue(CA, "elsewhere", host="127.0.0.2"), "it does not name 127.0.0.1", "is not in peer certificate"),
    ],
    ids=["wrong-ca", "expired", "servers-only", "another-host"],
)
def test_a_node_is_refused_until_it_has_a_good_certificate(cluster, identity, own_warning, refusal):
    bed = cluster(2, started=False)
    good, bad = bed.nodes
    good.argv += equip(good, issue(CA, good.name), CA)
    bad.argv += equip(bad, identity, CA)
    for node in bed.nodes:
        node.start()
    await_logged([bad], own_warning)
    await_logged([good], refusal)
    assert not bed.is_ready(good)
    equip(bad, issue(CA, bad.name), CA)
    wait_until(lambda: all(map(bed.is_ready, bed.nodes)), "the cluster to form")


def test_an_intermediate_authority_is_trusted_without_its_root_or_its_siblings(cluster):
    ours, sibling = authority("ours", CA), authority("sibling", CA)
    bed = cluster(2, started=False)
    good, bad = bed.nodes
    good.argv += equip(good, issue(ours, good.name), ours)
    identity = issue(sibling, bad.name)
    identity.intermediates += CA.pem
    bad.argv += equip(bad, identity, CA)
    for node in bed.nodes:
        node.start()
    await_logged([good], "no TLS connection to the node")
    await_logged([good], "not in a cluster yet")
    assert not bed.is_ready(good) and "other nodes will refuse" not in good.log
    equip(bad, issue(ours, bad.name), ours)
    wait_until(lambda: all(map(bed.is_ready, bed.nodes)), "the cluster to form")


def test_a_node_without_certificates_is_refused(secured):
    bed = secured(1)
    bed.add_node(bed.nodes[:]).start()
    await_logged(bed.nodes[:1], "TLS failed on a cluster connection")
    await_logged(bed.nodes[:1], "refused a cluster connection in clear text")


def test_a_good_certificate_does_not_stand_in_for_the_secret(secured):
    bed = secured(1)
    (member,) = bed.nodes
    joiner = bed.add_node([member])
    done = quorate(*without(joiner.argv[1:], "--cluster-secret-file"), *equip(joiner, issue(CA, joiner.name), CA))
    assert done.returncode == 1 and "another cluster secret" in done.stderr


def test_nodes_on_loopback_need_no_secret(cluster):
    bed = cluster(started=False)
    for node in bed.nodes:
        node.argv = without(node.argv, "--cluster-secret-file")
    bed.start(*bed.nodes)
    bed.await_members(bed.nodes)
    assert "has no TLS" not in bed.nodes[0].log


def test_a_cluster_listener_beyond_loopback_needs_a_secret_and_nothing_else(cluster):
    sandbox.require("listening on every interface")
    bed = cluster(1, started=False)
    (node,) = bed.nodes
    node.argv[node.argv.index("--cluster-listen") + 1] = f"0.0.0.0:{node.cluster_port}"
    done = quorate(*without(node.argv[1:], "--cluster-secret-file"))
    assert done.returncode == 2 and "needs --cluster-secret-file" in done.stderr
    assert not node.data.exists()

    certificates = equip(node, issue(CA, node.name), CA)
    assert quorate(*node.argv[1:], "--check").stderr == ""
    assert quorate(*node.argv[1:], *certificates, "--check").stderr == ""
    unprotected = [*node.argv[1:], "--cluster-encryption=off", "--check"]
    assert f"warning the cluster listener on 0.0.0.0:{node.cluster_port} has no TLS" in quorate(*unprotected).stderr
    assert "would not be used" in quorate(*unprotected, *certificates).stderr
