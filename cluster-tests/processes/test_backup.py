"""`quorate backup`, verifying what it copied, and restoring all of that."""

import contextlib
import http.server
import os
import shutil
import subprocess
import tarfile
import threading
from pathlib import Path

import pytest

from cluster import quorate_binary
from faultkit.disk import Disk
from faultkit.testbed import quorate
from faultkit.waiting import PATIENCE, wait_until
from operating import api_of, cells, complaint, drain, output, publish_all

ROOT = Path(__file__).parents[2]


def back_up(node, directory):
    return output("backup", directory, "--url", node.http_url)


def restore(bed, node, directory):
    bed.kill(*bed.nodes)
    bed.wipe(node)
    shutil.copytree(directory, node.data, dirs_exist_ok=True)
    output("recover", "--data-dir", node.data, "--yes")
    bed.start(node)


def test_backup_under_load_restores_all_that_was_confirmed_before_it(cluster, connect, tmp_path):
    bed = cluster()
    source = bed.nodes[1]
    channel = connect(bed.nodes[0])
    channel.queue_declare("orders", durable=True)
    channel.queue_declare("large", durable=True)
    several_pages = [bytes([number]) * 2**20 for number in range(10)]
    for body in several_pages:
        channel.basic_publish("", "large", body)
    api_of(source).put("vhosts/shop", {})

    confirmed, stopping = [], threading.Event()

    def publish():
        while not stopping.is_set():
            body = str(len(confirmed)).encode()
            channel.basic_publish("", "orders", body)
            confirmed.append(body)

    publisher = threading.Thread(target=publish)
    publisher.start()
    try:
        wait_until(lambda: len(confirmed) > 100, "some confirms")
        confirmed_before = len(confirmed)
        assert back_up(source, tmp_path / "copy").startswith("Copied ")
    finally:
        stopping.set()
        publisher.join()

    restore(bed, source, tmp_path / "copy")
    orders = drain(connect(source), "orders")
    assert len(orders) >= confirmed_before
    assert orders == confirmed[: len(orders)]
    assert drain(connect(source), "large") == several_pages
    assert "shop" in [vhost["name"] for vhost in api_of(source).get("vhosts")]


def test_backup_does_not_run_as_the_node_that_it_came_from(cluster, tmp_path):
    bed = cluster(1)
    [node] = bed.nodes
    back_up(node, tmp_path / "copy")
    bed.kill(node)
    bed.wipe(node)
    shutil.copytree(tmp_path / "copy", node.data, dirs_exist_ok=True)
    node.start()
    assert bed.await_exit(node) > 0
    assert "quorate recover" in node.log


def test_backup_leaves_a_directory_with_files_alone(cluster, tmp_path):
    [node] = cluster(1).nodes
    (tmp_path / "notes").write_text("mine")
    assert "empty" in complaint("backup", tmp_path, "--url", node.http_url)
    assert [path.name for path in tmp_path.iterdir()] == ["notes"]


def test_backup_of_five_nodes_has_every_queue_while_one_is_down(cluster, connect, tmp_path):
    bed = cluster(5)
    bed.await_members(bed.nodes)
    source, channel = bed.nodes[1], connect(bed.nodes[0])
    names = [f"q{number:02}" for number in range(80)]
    for name in names:
        channel.queue_declare(name, durable=True)
        channel.basic_publish("", name, name.encode())
    bed.kill(bed.nodes[4])

    assert back_up(source, tmp_path / "copy").startswith("Copied 80 messages (240B) and 80 queues")
    assert cells(output("verify-backup", tmp_path / "copy"))[1:81] == [["/", name, "1", "3"] for name in names]
    restore(bed, source, tmp_path / "copy")
    for node in bed.nodes[2:4]:
        bed.wipe(node)
        node.start()
    bed.await_members([source, *bed.nodes[2:4]])
    channel = connect(bed.nodes[2])
    assert [drain(channel, name) for name in names] == [[name.encode()] for name in names]


def test_messages_that_keep_moving_between_shards_are_restored_once(cluster, connect, tmp_path):
    bed = cluster()
    source, channel = bed.nodes[0], connect(bed.nodes[0])
    # Four queues in a row share a shard. A message expires from each into the next.
    ring = [f"q{number}" for number in range(40)]
    for name, following in zip(ring, [*ring[1:], "end"], strict=True):
        arguments = {"x-message-ttl": 0, "x-dead-letter-exchange": "", "x-dead-letter-routing-key": following}
        channel.queue_declare(name, durable=True, arguments=arguments)
    channel.queue_declare("end", durable=True)
    bodies = [str(number).encode() for number in range(5000)]
    publish_all(source, ring[0], range(len(bodies)))
    back_up(source, tmp_path / "copy")
    counts = {row[1]: int(row[2]) for row in cells(output("verify-backup", tmp_path / "copy"))[1:42]}
    assert sum(counts.values()) >= len(bodies)

    restore(bed, source, tmp_path / "copy")
    channel = connect(source)
    channel.basic_publish("", ring[0], b"last")
    arrived = []
    for _, _, body in channel.consume("end", auto_ack=True, inactivity_timeout=PATIENCE):
        if body in (b"last", None):
            break
        arrived.append(body)
    assert arrived == bodies


def test_backup_without_a_majority_fails_and_leaves_nothing(cluster, tmp_path):
    bed = cluster()
    bed.kill(*bed.nodes[1:])
    assert "majority" in complaint("backup", tmp_path / "copy", "--url", bed.nodes[0].http_url)
    assert not (tmp_path / "copy").exists()


def test_node_stops_cleanly_in_the_middle_of_a_backup(cluster):
    bed = cluster(1)
    api = api_of(bed.nodes[0])
    assert api.status("GET", f"backups/{api.post('backups', {}).json()['id']}/0") == 200
    assert bed.terminate(bed.nodes[0]) == 0


def test_large_backup_shows_progress_and_damage_to_it_is_found(cluster, connect, tmp_path):
    [node] = cluster(1).nodes
    channel = connect(node)
    channel.queue_declare("large", durable=True)
    for _ in range(80):
        channel.basic_publish("", "large", os.urandom(2**20))
    done = quorate("backup", tmp_path / "copy", "--url", node.http_url)
    assert done.returncode == 0
    assert [line.split()[1] for line in done.stderr.splitlines()] == ["copied", "verified"]
    assert "of about 80MiB" in done.stderr

    for file in (tmp_path / "copy").glob("*/bulk/*"):
        with file.open("r+b") as damaged:
            damaged.seek(file.stat().st_size // 4)
            damaged.write(b"damage")
    assert "checksum" in complaint("verify-backup", tmp_path / "copy")


def test_backup_onto_a_disk_that_is_too_small_fails_and_leaves_nothing(cluster, connect, cleanup, tmp_path):
    [node] = cluster(1).nodes
    channel = connect(node)
    channel.queue_declare("large", durable=True)
    for _ in range(50):
        channel.basic_publish("", "large", os.urandom(2**20))
    cleanup.callback(Disk(tmp_path / "small", 128 << 20).remove)
    assert "too full" in complaint("backup", tmp_path / "small/copy", "--url", node.http_url)
    assert not (tmp_path / "small/copy").exists()


@contextlib.contextmanager
def impostor(begun, page):
    """Answers a backup's first request with `begun`, and the others with what `page` returns."""

    class Handler(http.server.BaseHTTPRequestHandler):
        def answer(self, body):
            self.send_response(200)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def do_POST(self):
            self.answer(begun)

        def do_GET(self):
            self.answer(page(self.path))

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


BEGUN = b'{"id": "1", "bytes": 0}'
# Fields of a BackupPage
FORMAT, LAST, KEY_OF_NO_TABLE = b"\x08\x04", b"\x18\x01", b"\x12\x03\x12\x01\xff"


@pytest.mark.parametrize(
    "begun, page, cause",
    [
        (b'{"id": "1"}', FORMAT + LAST, "older release"),
        (BEGUN, FORMAT + KEY_OF_NO_TABLE, "malformed"),
        (BEGUN, FORMAT + LAST, "which node"),
    ],
)
def test_backup_of_bad_answers_fails_and_leaves_nothing(begun, page, cause, tmp_path):
    with impostor(begun, lambda _: page) as url:
        assert cause in complaint("backup", tmp_path, "--url", url)
    assert not list(tmp_path.iterdir())


def test_backup_that_was_killed_passes_for_none(tmp_path):
    asked = []
    with impostor(BEGUN, lambda path: asked.append(path) or FORMAT) as url:
        with subprocess.Popen([quorate_binary(), "backup", tmp_path, "--url", url]) as command:
            try:
                wait_until(lambda: len(asked) > 1, "a page to be written")
            finally:
                command.kill()
    assert "never finished" in complaint("verify-backup", tmp_path)
    assert "never finished" in complaint("recover", "--data-dir", tmp_path, "--yes")


def test_backup_by_an_earlier_release_is_verified_and_restored(cluster, connect, tmp_path):
    with tarfile.open(ROOT / "cluster-tests/samples/backup-format-4.tar.xz") as tar:
        tar.extractall(tmp_path)
    done = quorate("verify-backup", tmp_path)
    assert (done.returncode, cells(done.stdout)[1]) == (0, ["/", "orders", "20", "30"])
    assert "earlier release" in done.stderr
    bed = cluster(1)
    restore(bed, bed.nodes[0], tmp_path)
    assert drain(connect(bed.nodes[0]), "orders") == [str(number).encode() for number in range(20)]
