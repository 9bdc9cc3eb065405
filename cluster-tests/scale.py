"""The scenarios of compare.py that look at size: deep backlogs, many queues, many connections."""

from __future__ import annotations

import contextlib
import shutil
import statistics
import threading
import time
from collections import Counter
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from pathlib import Path

from bench import MIB, PIPELINED, Bench, Figures, RunFailed, Scenario
from cluster import Node
from conformance.amqp.amqpkit.wire import Wire, method_frame, publish_frames
from conformance.management.management_support import Api
from faultkit import certificates
from faultkit.waiting import wait_until
from pika import spec

QUORUM = {"x-queue-type": "quorum"}
PATIENCE_SECONDS = 600
LOOPS_OF_A_LARGE_NODE = 8
MOVE_BURST = 10


def scaled(bench: Bench, size: int) -> int:
    return max(1, round(size * float(bench.options.scale)))


def disk_mib(bench: Bench) -> float:
    """Of the node that uses most."""

    def used(node: Node) -> int:
        total = 0
        for file in node.data.rglob("*"):
            with contextlib.suppress(FileNotFoundError):
                total += file.stat().st_blocks * 512
        return total

    return max(map(used, bench.cluster.nodes)) / MIB


def seconds_to_ready(bench: Bench, node: Node) -> float:
    started = time.monotonic()
    node.start()
    bench.cluster.wait_ready(node, PATIENCE_SECONDS)
    return time.monotonic() - started


def restart_with(bench: Bench, *options: str) -> None:
    for node in bench.cluster.nodes:
        node.kill()
        node.argv += options
    for node in bench.cluster.nodes:
        node.start()
    for node in bench.cluster.nodes:
        bench.cluster.wait_ready(node)


def deep_backlog(bench: Bench) -> Figures:
    count = scaled(bench, 3_000_000)
    fill = bench.load(f"--mode publish --count {count} {PIPELINED}")
    full = disk_mib(bench)
    node = bench.cluster.nodes[-1]
    node.kill()
    restart = seconds_to_ready(bench, node)
    drain = bench.load(f"--mode consume --count {count} {PIPELINED}")
    time.sleep(60)
    return {
        "fill msg/s": fill["rate"],
        "drain msg/s": drain["rate"],
        "peak RSS MiB": bench.monitor.peak_rss_mib(),
        "seconds to restart": restart,
        "% of disk kept after 60 s": 100 * disk_mib(bench) / full,
    }


def catch_up(bench: Bench) -> Figures:
    bench.load(f"--mode publish --count {scaled(bench, 3_000_000)} {PIPELINED}")
    first, second, _ = bench.urls
    traffic = f"--name traffic --publish-urls {first} --consume-urls {second} {PIPELINED}"
    usual = bench.load(traffic)["rate"]
    node = bench.cluster.nodes[-1]
    node.kill()
    shutil.rmtree(node.data)
    rates: list[float] = []
    with ThreadPoolExecutor() as pool:
        recovery = pool.submit(seconds_to_ready, bench, node)
        while not rates or not recovery.done():
            rates.append(bench.load(f"{traffic} --warmup 0")["rate"])
    return {"usual msg/s": usual, "meanwhile msg/s": statistics.mean(rates), "seconds to catch up": recovery.result()}


def move(bench: Bench) -> Figures:
    """Each client waits for one answer at a time, so its longest wait is the pause."""
    queue = "amqpload-0"
    bench.load(f"--mode publish --count {scaled(bench, 1_000_000)} {PIPELINED}")
    api = Api(bench.cluster.nodes[0].http_url, ("guest", "guest"))
    leader = api.get(f"queues/%2F/{queue}")["leader"]
    target = next(node for node in bench.cluster.nodes if node.name != leader)
    has_moved = threading.Event()

    def longest_round(url: str) -> tuple[float, int]:
        wire = Wire(url).handshake()
        wire.call(spec.Confirm.Select())
        frames = publish_frames(1, queue, bytes(1024)) * MOVE_BURST
        longest, sent = 0.0, 0
        while not has_moved.is_set():
            started = time.monotonic()
            wire.write(frames)
            sent += MOVE_BURST
            while wire.expect(spec.Basic.Ack).delivery_tag < sent:
                pass
            confirmed = time.monotonic()
            wire.get(queue)
            longest = max(longest, confirmed - started, time.monotonic() - confirmed)
        return longest, sent

    with ThreadPoolExecutor() as pool:
        clients = [pool.submit(longest_round, url) for url in bench.urls]
        started = time.monotonic()
        try:
            shard = api.request("POST", f"queues/%2F/{queue}/move", {"node": target.name}).json()["shard"]
            wait_until(lambda: api.get(f"queues/%2F/{queue}").get("shard") == shard, "the move", PATIENCE_SECONDS)
            seconds = time.monotonic() - started
            # The old shard frees the backlog meanwhile.
            time.sleep(2)
        finally:
            has_moved.set()
    pauses, sent = zip(*(client.result() for client in clients))
    return {"longest pause ms": 1000 * max(pauses), "seconds to move": seconds, "msg/s": sum(sent) / (seconds + 2)}


def held_message(bench: Bench) -> Figures:
    holder = Wire(bench.urls[0]).handshake()
    holder.call(spec.Queue.Declare(queue="amqpload-0", durable=True, arguments=QUORUM))
    holder.publish_confirmed(publish_frames(1, "amqpload-0", b"held"))
    holder.call(spec.Basic.Get(queue="amqpload-0"))
    peak = 0.0
    with ThreadPoolExecutor() as pool:
        passing = pool.submit(bench.load, f"--existing --count {scaled(bench, 5 << 20)} {PIPELINED}")
        while not passing.done():
            peak = max(peak, disk_mib(bench))
            time.sleep(0.2)
    return {"msg/s": passing.result()["rate"], "peak disk MiB": peak}


def failover_pause(bench: Bench, queues: range) -> float:
    """Kills the last node, and times a confirmed publish to each of the queues."""
    wire = Wire(bench.urls[0]).handshake()
    wire.call(spec.Confirm.Select())
    node = bench.cluster.nodes[-1]
    started = time.monotonic()
    node.kill()
    wire.write(b"".join(publish_frames(1, f"idle-{queue}", b"") for queue in queues))
    while wire.expect(spec.Basic.Ack).delivery_tag < len(queues):
        pass
    pause = time.monotonic() - started
    seconds_to_ready(bench, node)
    return pause


def declare_and_use(wire: Wire, channels: range, queues: range) -> float:
    """Declares and binds each queue, and passes one message through it. Returns queues per second."""

    def on_every_channel(requests: list[bytes], frames_per_reply: int = 1) -> None:
        wire.write(b"".join(requests))
        for _ in range(len(requests) * frames_per_reply):
            if (reply := wire.read_frame()).payload.startswith(spec.Channel.Close.INDEX.to_bytes(4, "big")):
                raise RunFailed(f"the broker closed a channel: {reply.payload!r}")

    started = time.monotonic()
    for first in queues[:: len(channels)]:
        names = list(zip(channels, (f"idle-{queue}" for queue in range(first, queues.stop))))
        declares = [method_frame(c, spec.Queue.Declare(queue=q, durable=True, arguments=QUORUM)) for c, q in names]
        on_every_channel(declares)
        on_every_channel([method_frame(c, spec.Queue.Bind(0, q, "amq.direct", q)) for c, q in names])
        on_every_channel([publish_frames(c, q, b"x", exchange="amq.direct") for c, q in names])
        on_every_channel([method_frame(c, spec.Basic.Get(queue=q, no_ack=True)) for c, q in names], 3)
    return len(queues) / (time.monotonic() - started)


def idle_queues(bench: Bench) -> Figures:
    count = scaled(bench, 100_000)
    step = count // 100
    wire = Wire(bench.urls[0]).handshake()
    channels = range(2, 102)
    for channel in channels:
        wire.call(spec.Channel.Open(), channel)
        wire.call(spec.Confirm.Select(), channel)
    declare_and_use(wire, channels, range(10))
    pause_with_ten = failover_pause(bench, range(10))
    rates = [declare_and_use(wire, channels, range(first, first + step)) for first in range(10, count + 10, step)]
    bench.idle(10)
    rss, cpu = bench.idle(10)
    return {
        "first 1% queues/s": rates[0],
        "last 1% queues/s": rates[-1],
        "idle RSS MiB": rss,
        "idle CPU % per node": cpu / len(bench.urls),
        "failover ms, 10 queues": 1000 * pause_with_ten,
        "failover ms, all queues": 1000 * failover_pause(bench, range(100)),
    }


def connections(bench: Bench) -> Figures:
    count = scaled(bench, 10_000)
    Wire(bench.urls[0]).handshake().call(spec.Queue.Declare(queue="shared", durable=True, arguments=QUORUM))
    before, _ = bench.idle(2)

    def connect(_: int) -> Wire:
        wire = Wire(bench.urls[0]).handshake()
        wire.call(spec.Basic.Consume(queue="shared"))
        return wire

    with ThreadPoolExecutor(16) as pool:
        wires = list(pool.map(connect, range(count)))
    after, cpu = bench.idle(5)
    return {"KiB per connection": (after - before) * 1024 / len(wires), "idle CPU %": cpu}


def serve_calls(url: str) -> None:
    """Echoes requests to their reply queues, until an empty one."""
    wire = Wire(url).handshake()
    wire.call(spec.Basic.Consume(queue="requests", no_ack=True))
    while wire.expect(spec.Basic.Deliver) and (body := wire.read_content()[1]):
        wire.write(publish_frames(1, body[0].decode(), body[0]))


def make_calls(url: str, seconds: float) -> int:
    calls = 0
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        wire = Wire(url).handshake()
        queue = wire.call(spec.Queue.Declare(exclusive=True)).queue
        wire.call(spec.Basic.Consume(queue=queue, no_ack=True))
        wire.write(publish_frames(1, "requests", queue.encode()))
        wire.expect(spec.Basic.Deliver)
        if wire.read_content()[1] != [queue.encode()]:
            raise RunFailed("a reply went to the wrong client")
        wire.call(spec.Connection.Close(200, "", 0, 0), channel=0)
        wire.drop()
        calls += 1
    return calls


def rpc(bench: Bench) -> Figures:
    callers = bench.urls * 2
    seconds = bench.options.seconds
    wire = Wire(bench.urls[0]).handshake()
    wire.call(spec.Queue.Declare(queue="requests", durable=True, arguments=QUORUM))
    with ProcessPoolExecutor(len(callers) + 1) as pool:
        server = pool.submit(serve_calls, bench.urls[0])
        calls = sum(pool.map(make_calls, callers, [seconds] * len(callers)))
        wire.write(publish_frames(1, "requests", b""))
        server.result()
    return {"calls/s": calls / seconds}


def busy_neighbour(bench: Bench) -> Figures:
    quiet = "--name quiet --rate 200 --warmup 0"
    bench.load(f"{quiet} --count 1")

    def p99_beside(busy: str, seconds: float) -> float:
        with ThreadPoolExecutor() as pool:
            load = pool.submit(bench.load, f"{busy} {PIPELINED}")
            p99 = bench.load(f"{quiet} --seconds {seconds}")["end_to_end_ms"]["p99"]
            if load.done():
                raise RunFailed("the busy queue finished first: raise --scale or lower --seconds")
            load.result()
        return float(p99)

    count = scaled(bench, 1_500_000)
    seconds = bench.options.seconds
    return {
        "p99 ms beside a flood": p99_beside("", seconds),
        "p99 ms beside a fill": p99_beside(f"--mode publish --count {count}", seconds),
        "p99 ms beside a drain": p99_beside(f"--mode consume --count {count}", seconds / 3),
    }


def ticks_by_thread(bench: Bench) -> Counter[str]:
    """Summed over the nodes."""
    ticks: Counter[str] = Counter()
    for node in bench.cluster.nodes:
        assert node.process
        for path in Path(f"/proc/{node.process.pid}/task").glob("*/stat"):
            with contextlib.suppress(OSError):  # the thread has ended
                head, _, rest = path.read_text().rpartition(")")
                ticks[head.partition("(")[2]] += sum(map(int, rest.split()[11:13]))
    return ticks


def threads(bench: Bench) -> Figures:
    """A thread that does a tenth of the work keeps a node from using more than ten cores."""
    if bench.cluster.kind != "quorate":
        raise RunFailed("this scenario knows only Quorate's threads")
    restart_with(bench, f"--loops={LOOPS_OF_A_LARGE_NODE}")
    figures: Figures = {}
    for name, size, window in ("16b", 16, 2000), ("1k", 1024, 500), ("64k", 65536, 20):
        before = ticks_by_thread(bench)
        bench.load(
            f"--name {name} --size {size} --queues 24 --publishers 24 --consumers 24 "
            f"--window {window} --in-flight {2 * window} --prefetch {window} --ack-every 10"
        )
        used = ticks_by_thread(bench) - before
        for kind in "disk", "network", "loop":
            most = max(ticks for thread, ticks in used.items() if thread.startswith(kind))
            figures[f"{name}: % in the busiest {kind}"] = 100 * most / used.total()
    return figures


def tls(bench: Bench) -> Figures:
    if bench.cluster.kind != "quorate":
        raise RunFailed("this scenario sets up only Quorate")

    def measure(name: str, urls: list[str]) -> Figures:
        report = bench.load(f"--publish-urls {urls[0]} --consume-urls {urls[1]} {PIPELINED}")
        return {f"{name} msg/s": report["rate"], f"{name} CPU us per msg": bench.costs(report)["CPU us per msg"]}

    plain = measure("plain", bench.urls)
    authority = certificates.authority("bench")
    trusted, _ = authority.save(bench.cluster.root, "authority")
    certificate, key = certificates.issue(authority, "node").save(bench.cluster.root, "node")
    for node in bench.cluster.nodes:
        node.argv[node.argv.index("--amqp-listen")] = "--amqps-listen"
        for prefix in ("--tls", "--cluster-tls"):
            node.argv += [f"{prefix}-cert-file={certificate}", f"{prefix}-key-file={key}"]
    restart_with(bench, "--amqp-listen=off", f"--cluster-tls-ca-file={trusted}")
    return plain | measure("TLS", [url.replace("amqp:", "amqps:") for url in bench.urls])


SCENARIOS = {
    "deep-backlog": Scenario(3, "3,000,000 messages of 1 KiB: fill, restart a node, drain", deep_backlog),
    "catch-up": Scenario(3, "a wiped node copies that backlog while another queue is flooded", catch_up),
    "move": Scenario(3, "a queue with 1,000,000 messages moves to another shard while every node uses it", move),
    "held-message": Scenario(3, "5 GiB passes behind one unacknowledged message", held_message),
    "idle-queues": Scenario(3, "100,000 queues, each bound and used once", idle_queues),
    "connections": Scenario(3, "10,000 connections to one node, each with a consumer", connections),
    "rpc": Scenario(3, "six clients connect, declare an exclusive queue, call once and leave", rpc),
    "busy-neighbour": Scenario(3, "200 msg/s beside a queue that is flooded, filled or drained", busy_neighbour),
    "threads": Scenario(3, "the share of the work that falls to single threads, with those of a 16-core node", threads),
    "tls": Scenario(3, "replicated-1k, and then with TLS for clients and between nodes", tls),
}
