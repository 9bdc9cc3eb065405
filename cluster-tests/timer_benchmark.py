#!/usr/bin/python3
"""Measure what timers cost: memory while messages wait, CPU while idle, and pauses when many fall due at once.

    cluster-tests/timer_benchmark.py [--nodes 3] [--messages 1000000] [--only delayed,expire]

Each scenario gets a new cluster on loopback. Memory and CPU are those of the node that uses most. A pause is the
longest wait for a confirm of a probe that publishes, one message at a time, to a queue on every shard.
"""

from __future__ import annotations

import argparse
import random
import re
import struct
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from cluster import Cluster
from conformance.amqp.amqpkit.wire import Wire, field, headers_property, publish_frames
from pika import spec

BODY = bytes(100)
HOUR_MS = 3_600_000
CHUNK = 5_000
"""Messages that are published before waiting for their confirms."""
QUEUES_PER_NODE = 16
"""New queues go to the emptiest shard, four at a time, so this many in a row cover every shard."""
SLOWEST_RATE = 25_000
"""Messages per second that publishing is expected to exceed."""
IDLE_QUEUES = 1_000
SETTLE_SECONDS = 3
RELEASE_SECONDS = 20
"""By then an idle node has given back the buffers that it wrote through."""
WATCH_SECONDS = 5
PATIENCE_SECONDS = 300

Figures = dict[str, float]


class Client:
    """A raw connection in confirm mode: pika alone would take minutes for a million messages."""

    def __init__(self, url: str) -> None:
        self.wire = Wire(url).handshake()
        self.wire.call(spec.Confirm.Select())
        self._published = 0

    def declare(self, queue: str, arguments: dict[str, Any] | None = None, exchange: str = "") -> None:
        self.wire.call(spec.Queue.Declare(queue=queue, durable=True, arguments=arguments))
        if exchange:
            self.wire.call(spec.Queue.Bind(queue=queue, exchange=exchange))

    def declare_delayed(self, exchange: str) -> None:
        arguments = {"x-delayed-type": "fanout"}
        self.wire.call(spec.Exchange.Declare(exchange=exchange, type="x-delayed-message", arguments=arguments))

    def ready(self, queue: str) -> int:
        return int(self.wire.call(spec.Queue.Declare(queue=queue, passive=True)).message_count)

    def wait_for(self, queue: str, ready: int) -> None:
        deadline = time.monotonic() + PATIENCE_SECONDS
        while (found := self.ready(queue)) != ready:
            if time.monotonic() > deadline:
                raise RuntimeError(f"queue {queue} has {found} messages instead of {ready}")
            time.sleep(0.05)

    def publish(self, count: int, make_frames: Callable[[], bytes]) -> None:
        for done in range(0, count, CHUNK):
            size = min(CHUNK, count - done)
            self.wire.write(b"".join(make_frames() for _ in range(size)))
            unconfirmed = set(range(self._published + 1, self._published + size + 1))
            self._published += size
            while unconfirmed:
                ack = self.wire.expect(spec.Basic.Ack)
                unconfirmed.discard(ack.delivery_tag)
                if ack.multiple:
                    unconfirmed = {tag for tag in unconfirmed if tag > ack.delivery_tag}

    def fill(self, queue: str, count: int, expiration_ms: int | None = None) -> None:
        properties = spec.BasicProperties(expiration=None if expiration_ms is None else str(expiration_ms))
        frames = publish_frames(1, queue, BODY, b"".join(properties.encode()))
        self.publish(count, lambda: frames)

    def delay(self, exchange: str, count: int, delay_ms: Callable[[], int]) -> None:
        placeholder = b"\xff" * 8
        properties = headers_property(field("x-delay", b"l" + placeholder))
        head, tail = publish_frames(1, "", BODY, properties, exchange=exchange).split(placeholder)
        self.publish(count, lambda: head + struct.pack(">q", delay_ms()) + tail)


def process_folders(cluster: Cluster) -> list[Path]:
    return [Path(f"/proc/{node.process.pid}") for node in cluster.nodes if node.process]


def memory_mib(cluster: Cluster) -> float:
    statuses = "".join((folder / "status").read_text() for folder in process_folders(cluster))
    return max(int(kib) for kib in re.findall(r"VmRSS:\s*(\d+)", statuses)) / 1024


def settled_memory_mib(cluster: Cluster) -> float:
    time.sleep(RELEASE_SECONDS)
    return memory_mib(cluster)


def idle_cpu_percent(cluster: Cluster) -> float:
    def used_ns() -> list[int]:
        return [
            sum(int(thread.read_text().split()[0]) for thread in folder.glob("task/*/schedstat"))
            for folder in process_folders(cluster)
        ]

    time.sleep(SETTLE_SECONDS)
    before = used_ns()
    time.sleep(WATCH_SECONDS)
    return max(end - start for start, end in zip(before, used_ns())) / (WATCH_SECONDS * 1e7)


def longest_confirm_ms(probe: Client, stop: threading.Event) -> float:
    frames = publish_frames(1, "", BODY, exchange="amq.fanout")
    longest = 0.0
    while not stop.wait(0.002):
        start = time.monotonic()
        probe.publish(1, lambda: frames)
        longest = max(longest, time.monotonic() - start)
    return longest * 1000


def pauses(cluster: Cluster, work: Callable[[], object]) -> Figures:
    """Probes the quiet cluster, and then during `work` and the clean-up that follows it."""
    probe = Client(cluster.nodes[-1].amqp_url)
    for number in range(QUEUES_PER_NODE * len(cluster.nodes)):
        probe.declare(f"probe-{number}", {"x-max-length": 1}, "amq.fanout")

    def watch(action: Callable[[], object]) -> tuple[float, float]:
        stop = threading.Event()
        with ThreadPoolExecutor() as pool:
            longest = pool.submit(longest_confirm_ms, probe, stop)
            start = time.monotonic()
            try:
                action()
                seconds = time.monotonic() - start
                time.sleep(SETTLE_SECONDS)
            finally:
                stop.set()
            return longest.result(), seconds

    time.sleep(SETTLE_SECONDS)
    quiet, _ = watch(lambda: None)
    busy, seconds = watch(work)
    return {"longest confirm before, ms": quiet, "longest confirm during, ms": busy, "duration, s": seconds}


def delayed(cluster: Cluster, client: Client, messages: int) -> Figures:
    """Messages wait for one to two hours, in random order."""
    client.declare_delayed("later")
    empty = memory_mib(cluster)
    delays = random.Random(1)
    client.delay("later", messages, lambda: HOUR_MS + int(delays.random() * HOUR_MS))
    busy = memory_mib(cluster)
    loaded = settled_memory_mib(cluster)
    for node in cluster.nodes:
        node.kill()
        node.start()
    for node in cluster.nodes:
        cluster.wait_ready(node)
    return {
        "memory when empty, MiB": empty,
        "added while publishing, MiB": busy - empty,
        "added once idle, MiB": loaded - empty,
        "added after a restart, MiB": settled_memory_mib(cluster) - empty,
    }


def backlog(cluster: Cluster, client: Client, messages: int) -> Figures:
    """The same messages in a plain queue, to tell the cost of a delay from that of storage's buffers."""
    client.declare("plain")
    empty = memory_mib(cluster)
    client.fill("plain", messages)
    return {
        "added while publishing, MiB": memory_mib(cluster) - empty,
        "added once idle, MiB": settled_memory_mib(cluster) - empty,
    }


def idle(cluster: Cluster, client: Client, messages: int) -> Figures:
    """Nothing happens, first without timers, and then with delayed messages and queues that expire."""
    without = idle_cpu_percent(cluster)
    client.declare_delayed("later")
    client.delay("later", messages // 10, lambda: HOUR_MS)
    for number in range(IDLE_QUEUES):
        client.declare(f"timed-{number}", {"x-message-ttl": HOUR_MS, "x-expires": 2 * HOUR_MS})
        client.fill(f"timed-{number}", 1)
    return {"without timers, % of a core": without, "with timers, % of a core": idle_cpu_percent(cluster)}


def purge(cluster: Cluster, client: Client, messages: int) -> Figures:
    client.declare("doomed")
    client.fill("doomed", messages)
    client.wait_for("doomed", messages)
    return pauses(cluster, lambda: client.wire.call(spec.Queue.Purge(queue="doomed")))


def expire(cluster: Cluster, client: Client, messages: int, dead_letters: bool = False) -> Figures:
    """Messages expire only at the head, so they all go at once when the one in front of them is taken."""
    client.declare("dead")
    route = {"x-dead-letter-exchange": "", "x-dead-letter-routing-key": "dead"}
    client.declare("doomed", route if dead_letters else None)
    client.fill("doomed", 1)
    client.fill("doomed", messages, expiration_ms=1)
    client.wait_for("doomed", messages + 1)

    def release() -> None:
        client.wire.get("doomed")
        client.wait_for("doomed", 0)
        client.wait_for("dead", messages if dead_letters else 0)

    return pauses(cluster, release)


def due(cluster: Cluster, client: Client, messages: int) -> Figures:
    """Delayed messages all fall due within one second, in random order."""
    client.declare_delayed("later")
    client.declare("arrived", exchange="later")
    delays = random.Random(1)
    first_due = time.monotonic() + 3 * SETTLE_SECONDS + messages / SLOWEST_RATE
    client.delay("later", messages, lambda: max(1, int((first_due + delays.random() - time.monotonic()) * 1000)))
    time.sleep(max(0, first_due - time.monotonic() - 3 * SETTLE_SECONDS))
    return pauses(cluster, lambda: client.wait_for("arrived", messages))


SCENARIOS: dict[str, Callable[[Cluster, Client, int], Figures]] = {
    "delayed": delayed,
    "backlog": backlog,
    "idle": idle,
    "purge": purge,
    "expire": expire,
    "dead-letter": lambda cluster, client, messages: expire(cluster, client, messages, dead_letters=True),
    "due": due,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--nodes", type=int, default=3, choices=range(1, 10))
    parser.add_argument("--messages", type=int, default=1_000_000)
    parser.add_argument("--only", default=",".join(SCENARIOS), help="default: %(default)s")
    parser.add_argument("--base-port", type=int, default=7100)
    options = parser.parse_args()
    names = options.only.split(",")
    if unknown := set(names) - set(SCENARIOS):
        parser.error(f"no such scenario: {', '.join(sorted(unknown))}")
    for name in names:
        with Cluster("quorate", options.nodes, options.base_port) as cluster:
            figures = SCENARIOS[name](cluster, Client(cluster.nodes[0].amqp_url), options.messages)
        for label, value in figures.items():
            print(f"{name:12} {label:30} {value:8.1f}", flush=True)


if __name__ == "__main__":
    main()
