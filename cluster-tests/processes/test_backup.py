"""`quorate backup`, and restoring what it copied."""

import itertools
import shutil
import threading

from faultkit.waiting import wait_until
from operating import api_of, complaint, output


def back_up(node, directory):
    return output("backup", directory, "--url", node.http_url)


def drain(channel, queue):
    count = channel.queue_declare(queue, passive=True).method.message_count
    return [body for _, _, body in itertools.islice(channel.consume(queue, auto_ack=True), count)]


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

    bed.kill(*bed.nodes)
    bed.wipe(source)
    shutil.copytree(tmp_path / "copy", source.data, dirs_exist_ok=True)
    output("recover", "--data-dir", source.data, "--yes")
    bed.start(source)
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
