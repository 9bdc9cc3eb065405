#!/usr/bin/python3
"""Set many greedy clients on three nodes at once, and measure what a bystander notices.

    cluster-tests/overload.py [--seed 1] [--count 3] [--seconds 30] [--clients 60]

The seed chooses each client's kind, node and sizes. Every node runs under a cap on its address space. A run fails if
a node's resident memory ever passes 1.1 times its limit, if the bystander waits more than 0.5 s for a confirm or a
delivery, or if a node crashes.
"""

from __future__ import annotations

import argparse
import contextlib
import json
import multiprocessing
import random
import re
import resource
import sys
import threading
import time
import urllib.request
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from itertools import count, repeat
from pathlib import Path
from typing import Any

from cluster import DIRECT, GUEST, Cluster, Node
from conformance.amqp.amqpkit import wire
from pika import spec
from timer_benchmark import QUEUES_PER_NODE, Client

MIB = 1 << 20
MEMORY_LIMIT_MIB = 512
MOST_MEMORY_MIB = 1.1 * MEMORY_LIMIT_MIB
ROOM_TO_GROW = 2 * MEMORY_LIMIT_MIB * MIB
"""Of address space, which the allocator reserves well ahead of what it uses."""
LONGEST_PAUSE_SECONDS = 0.5
FRAME_BODY = 131_000
WIDE_QUEUES = 48
PATIENCE_SECONDS = 600


class LimitedCluster(Cluster):
    def quorate_command(self, node: Node, peers: list[Node]) -> list[str]:
        return [*super().quorate_command(node, peers), "--memory-limit", f"{MEMORY_LIMIT_MIB}MiB"]


def status_bytes(node: Node, name: str) -> int:
    assert node.process
    return int(re.findall(rf"{name}:\s*(\d+)", Path(f"/proc/{node.process.pid}/status").read_text())[0]) * 1024


def cap_address_space(node: Node) -> None:
    assert node.process
    cap = status_bytes(node, "VmSize") + ROOM_TO_GROW
    resource.prlimit(node.process.pid, resource.RLIMIT_AS, (cap, cap))


class Greedy:
    """One client. Each kind is a method, which goes on until it is refused and counts its rounds."""

    def __init__(self, node: Node, seed: int, largest: int, count_round: Callable[[], None]) -> None:
        self._node = node
        self._random = random.Random(seed)
        self._name = f"greedy-{seed}"
        self._most_frames = largest // FRAME_BODY
        self._count_round = count_round
        self._wire = wire.Wire(node.amqp_url).handshake()
        self._wire.set_patience(PATIENCE_SECONDS)

    def drop(self) -> None:
        self._wire.drop()

    def large_messages(self) -> None:
        self._wire.call(spec.Confirm.Select())
        while True:
            self._publish("large", frames=self._random.randint(1, self._most_frames))
            self._wire.expect(spec.Basic.Ack)
            self._count_round()

    def wide_fanout(self) -> None:
        self._wire.call(spec.Confirm.Select())
        while True:
            self._publish("", frames=self._random.randint(1, self._most_frames // 4), exchange="wide")
            self._wire.expect(spec.Basic.Ack)
            self._count_round()

    def flood(self) -> None:
        burst = wire.publish_frames(1, "small", bytes(self._random.randint(0, 2000))) * 1000
        while True:
            self._wire.write(burst)
            self._count_round()

    def unfinished_messages(self) -> None:
        for channel in range(2, 2000):
            self._wire.call(spec.Channel.Open(), channel)
            self._publish("large", self._most_frames, self._random.randrange(self._most_frames), channel)
            self._count_round()

    def open_transaction(self) -> None:
        self._wire.call(spec.Tx.Select())
        while True:
            for _ in range(self._random.randint(1, 3 * self._most_frames)):
                self._publish("large", frames=1)
            self._count_round()
            time.sleep(self._random.uniform(0, 15))
            self._wire.call(spec.Tx.Commit())

    def deaf_consumer(self) -> None:
        self._wire.send(spec.Basic.Consume(queue=self._random.choice(["large", "small"])))
        self._count_round()
        threading.Event().wait()

    def hoarder(self) -> None:
        """Reads, and acknowledges nothing."""
        self._wire.send(spec.Basic.Consume(queue="small"))
        for _ in range(self._random.randint(1, 300)):
            self._wire.discard(MIB)
            self._count_round()

    def unread_gets(self) -> None:
        self._wire.write(wire.method_frame(1, spec.Basic.Get(queue="large")) * 100)
        self._count_round()
        threading.Event().wait()

    def leaking_consumers(self) -> None:
        for channel in range(2, 2000):
            self._wire.call(spec.Channel.Open(), channel)
            consume = spec.Basic.Consume(queue="empty", nowait=True, arguments={"note": "x" * 500})
            self._wire.write(wire.method_frame(channel, consume) * 100)
            self._count_round()

    def leaking_definitions(self) -> None:
        for number in count():
            name, arguments = f"{self._name}-{number}", {"note": "x" * self._random.randint(0, 100_000)}
            self._wire.call(spec.Queue.Declare(queue=name, durable=True, arguments=arguments))
            self._wire.call(spec.Queue.Bind(queue=name, exchange="amq.match", arguments=arguments))
            self._count_round()

    def changing_policies(self) -> None:
        while True:
            policy = {"pattern": "^(?!bystander).*greedy", "definition": {"max-length": self._random.randint(1, 99)}}
            self._request("PUT", f"policies/%2F/p{self._random.randrange(1000)}", policy)

    def listings(self) -> None:
        while True:
            self._request("GET", self._random.choice(["queues", "bindings", "consumers", "channels", "definitions"]))

    def gets_over_http(self) -> None:
        while True:
            terms = {"count": 100, "ackmode": "ack_requeue_true", "encoding": "base64"}
            self._request("POST", "queues/%2F/large/get", terms)

    def _publish(self, key: str, frames: int, sent: int | None = None, channel: int = 1, exchange: str = "") -> None:
        self._wire.send(spec.Basic.Publish(exchange=exchange, routing_key=key), channel)
        self._wire.write(wire.header_frame(channel, frames * FRAME_BODY))
        part = wire.frame(wire.BODY, channel, self._random.randbytes(FRAME_BODY))
        for _ in range(frames if sent is None else sent):
            self._wire.write(part)

    def _request(self, method: str, path: str, body: Any = None) -> None:
        data = None if body is None else json.dumps(body).encode()
        request = urllib.request.Request(f"{self._node.http_url}/api/{path}", data, {"Authorization": GUEST})
        request.method = method
        with DIRECT.open(request, timeout=PATIENCE_SECONDS) as reply:
            while reply.read(MIB):
                pass
        self._count_round()


KINDS = [
    Greedy.large_messages,
    Greedy.wide_fanout,
    Greedy.flood,
    Greedy.unfinished_messages,
    Greedy.open_transaction,
    Greedy.deaf_consumer,
    Greedy.hoarder,
    Greedy.unread_gets,
    Greedy.leaking_consumers,
    Greedy.leaking_definitions,
    Greedy.changing_policies,
    Greedy.listings,
    Greedy.gets_over_http,
]


def be_greedy(node: Node, kind: int, seed: int, largest: int, rounds: Any) -> None:
    """Comes back after each refusal, as a client with a bug does."""

    def count_round() -> None:
        with rounds.get_lock():
            rounds[kind] += 1

    for life in count():
        # The raw client asserts that it gets the answer that it expects.
        with contextlib.suppress(OSError, AssertionError):
            client = Greedy(node, seed * 1000 + life, largest, count_round)
            try:
                KINDS[kind](client)
            finally:
                client.drop()
        time.sleep(0.5)


def run_crowd(nodes: list[Node], kinds: list[int], seed: int, largest: int, rounds: Any) -> None:
    choices = random.Random(seed)
    with ThreadPoolExecutor(len(kinds)) as pool:
        for kind in kinds:
            pool.submit(be_greedy, choices.choice(nodes), kind, choices.getrandbits(32), largest, rounds)


def prepare(cluster: Cluster) -> None:
    client = Client(cluster.nodes[0].amqp_url)
    for name in "large", "small", "empty":
        client.declare(name, {"x-max-length-bytes": 512 * MIB})
    client.wire.call(spec.Exchange.Declare(exchange="wide", type="fanout"))
    for number in range(WIDE_QUEUES):
        client.declare(f"wide-{number}", {"x-max-length": 5}, "wide")


class Bystander:
    """Publishes one message at a time to a queue on every shard, and gets it from one of them."""

    def __init__(self, node: Node, node_count: int) -> None:
        self._client = Client(node.amqp_url)
        self._client.wire.set_patience(PATIENCE_SECONDS)
        self._queues = [f"bystander-{node.name}-{number}" for number in range(QUEUES_PER_NODE * node_count)]
        self._client.wire.call(spec.Exchange.Declare(exchange=node.name, type="fanout"))
        for queue in self._queues:
            self._client.declare(queue, {"x-max-length": 1}, node.name)
        self._frames = wire.publish_frames(1, "", bytes(100), exchange=node.name)

    def longest_pause(self, seconds: float) -> float:
        longest, end = 0.0, time.monotonic() + seconds
        for number in count():
            start = time.monotonic()
            if start > end:
                break
            if number % 2 == 0:
                self._client.publish(1, lambda: self._frames)
            else:
                self._client.wire.get(self._queues[number // 2 % len(self._queues)])
            longest = max(longest, time.monotonic() - start)
            time.sleep(0.01)
        return longest


def run(seed: int, options: argparse.Namespace) -> list[str]:
    """Prints the figures, and returns what is wrong with them."""
    choices = random.Random(seed)
    kinds = options.kinds + choices.choices(options.kinds, k=options.clients - len(options.kinds))
    rounds = multiprocessing.Array("q", len(KINDS))
    with LimitedCluster("quorate", options.nodes, options.base_port) as cluster:
        elections = cluster.election_counter()
        prepare(cluster)
        bystanders = [Bystander(node, len(cluster.nodes)) for node in cluster.nodes]
        for node in cluster.nodes:
            cap_address_space(node)
        # A process of its own, so that the bystanders do not wait for the interpreter.
        terms = (cluster.nodes, kinds, seed, options.largest * MIB, rounds)
        crowd = multiprocessing.Process(target=run_crowd, args=terms, daemon=True)
        crowd.start()
        try:
            with ThreadPoolExecutor(len(bystanders)) as pool:
                pause = max(pool.map(Bystander.longest_pause, bystanders, repeat(options.seconds)))
        except (OSError, AssertionError) as error:
            return [f"a bystander lost its connection: {error!r}", *cluster.crashes()]
        finally:
            crowd.kill()
            crowd.join()
        if crashes := cluster.crashes():
            return crashes
        peak = max(status_bytes(node, "VmHWM") for node in cluster.nodes) / MIB
        alarms = sum(node.log.count("so publishers are blocked") for node in cluster.nodes)
        print(f"seed {seed}: peak memory {peak:.0f} MiB, longest pause {pause * 1000:.0f} ms, ", end="")
        print(f"{alarms} alarms, {elections()} elections")
    done = {kind: rounds.get_obj()[kind] for kind in options.kinds}
    print("  rounds: " + ", ".join(f"{KINDS[kind].__name__} {done[kind]}" for kind in done), flush=True)
    faults = [f"no {KINDS[kind].__name__} client did anything" for kind in done if done[kind] == 0]
    if peak > MOST_MEMORY_MIB:
        faults.append(f"a node took more than {MOST_MEMORY_MIB:.0f} MiB")
    if pause > LONGEST_PAUSE_SECONDS:
        faults.append(f"a bystander paused for more than {LONGEST_PAUSE_SECONDS} s")
    return faults


def main() -> int:
    names = [kind.__name__ for kind in KINDS]
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--seed", type=int, default=1, help="the first one")
    parser.add_argument("--count", type=int, default=3, help="of seeds")
    parser.add_argument("--seconds", type=float, default=30)
    parser.add_argument("--clients", type=int, default=60, help="there is at least one of each kind")
    parser.add_argument("--nodes", type=int, default=3, choices=range(1, 10))
    parser.add_argument("--largest", type=int, default=16, help="MiB of a message; a transaction has three times that")
    parser.add_argument("--only", nargs="+", choices=names, default=names, metavar="KIND", help="default: %(default)s")
    parser.add_argument("--base-port", type=int, default=7100)
    options = parser.parse_args()
    options.kinds = [names.index(name) for name in options.only]
    status = 0
    for seed in range(options.seed, options.seed + options.count):
        for fault in run(seed, options):
            print(f"seed {seed} failed: {fault}", flush=True)
            status = 1
    return status


if __name__ == "__main__":
    sys.exit(main())
