"""The other tests assert that nothing went wrong. These show that it would have been noticed."""

import errno
import os
import socket
import urllib.parse

import pytest

from faultkit.disk import Disk
from faultkit.ledger import Ledger, MessageId, Witness
from faultkit.waiting import wait_until
from operating import api_of

FIRST, SECOND = MessageId(1, 1), MessageId(1, 2)


@pytest.mark.parametrize(
    "deliveries, exposed, violations",
    [
        ([("a", FIRST, False), ("a", SECOND, False)], None, set()),
        ([("a", FIRST, False)], None, {"lost"}),
        ([("a", SECOND, False), ("a", FIRST, False)], None, {"reordered"}),
        ([("a", FIRST, False), ("a", SECOND, True)], None, {"redelivered for no reason"}),
        ([("a", FIRST, False), ("b", SECOND, False), ("b", FIRST, True)], "a", set()),
        ([("a", FIRST, False), ("b", SECOND, False), ("b", FIRST, True)], "c", {"duplicated"}),
        ([("a", FIRST, False), ("b", FIRST, False), ("b", SECOND, False)], "a", {"repeated without the flag"}),
        ([("a", FIRST, False), ("a", SECOND, False), ("a", MessageId(9, 9), False)], None, {"corrupt"}),
    ],
)
def test_the_ledger_names_each_broken_promise(deliveries, exposed, violations):
    ledger = Ledger()
    witnesses = {node: Witness(ledger.health, node) for node in "ab"}
    for message in FIRST, SECOND:
        ledger.on_publish(witnesses["b"], message, "queue")
        ledger.on_confirm(message)
    if exposed:
        ledger.health.set_exposed(exposed, True)
    for node, message, redelivered in deliveries:
        ledger.on_delivery(witnesses[node], "queue", message.body(), redelivered, timed=True)
    assert set(ledger.verdict()) == violations


def test_only_clients_of_an_exposed_node_may_see_errors():
    ledger = Ledger()
    before = Witness(ledger.health, "a")
    ledger.health.set_exposed("a", True)
    ledger.health.set_exposed("a", False)
    ledger.on_mishap(before, "disconnected", None)
    ledger.on_mishap(Witness(ledger.health, "a"), "nacked", None)
    assert set(ledger.verdict()) == {"nacked"}


def test_a_socket_reset_as_it_connects_is_judged_like_any_error(cluster, workload, monkeypatch):
    def reset(_):
        raise OSError(errno.ENOTCONN, "not connected")

    bed = cluster(1)
    load = workload(bed)
    with monkeypatch.context() as patch:
        patch.setattr(socket.socket, "getpeername", reset)
        load.expose(*bed.nodes)
        load.restore(*bed.nodes)
        wait_until(lambda: len(load.ledger.violations) == 2, "the clients and the prober to fail")
    assert set(load.finish()) == {"disconnected", "topology error"}


def test_the_workload_has_clients_of_amqp10_and_judges_them_too(cluster, workload):
    bed = cluster(1)
    load, api = workload(bed), api_of(bed.nodes[0])
    names = [each["name"] for each in api.get("connections") if each["protocol"] == "AMQP 1-0"]
    assert len(names) == 2
    for name in names:
        api.delete(f"connections/{urllib.parse.quote(name)}")
    wait_until(lambda: len(load.ledger.violations["disconnected"]) == 2, "the publisher and the consumer to fail")
    assert set(load.finish()) == {"disconnected", "duplicated", "redelivered for no reason"}


def test_a_power_cut_forgets_what_was_not_synced(tmp_path, cleanup):
    disk = Disk(tmp_path / "disk")
    cleanup.callback(disk.remove)
    file = tmp_path / "disk/file"
    with file.open("wb", buffering=0) as output:
        output.write(b"synced")
        os.fsync(output.fileno())
        output.write(b", and not")
    disk.lose_power()
    assert file.read_bytes() == b"synced"


@pytest.mark.parametrize(
    "report",
    [
        "==7==ERROR: AddressSanitizer: heap-use-after-free on address 0x6020",
        "==7==ERROR: LeakSanitizer: detected memory leaks",
        "WARNING: ThreadSanitizer: data race (pid=7)",
        "queue.cc:1:2: runtime error: signed integer overflow",
        "2026-03-01T09:30:00.120Z error bug: queue.cc:1: check failed: ready",
    ],
)
def test_a_bug_is_noticed_even_if_its_node_was_started_again(cluster, report):
    bed = cluster(1, started=False)
    log = bed.nodes[0].home / "output.log"
    log.write_text(report + "\n")
    bed.start(*bed.nodes)
    assert "reported a bug" in "".join(bed.crashes())
    log.write_text("")
    assert bed.crashes() == []
