"""The scenarios of compare.py that use MQTT 3.1.1. Clients are spread evenly over the nodes, and payloads have 100 B.

Unless a scenario says otherwise, subscribers have clean sessions and QoS 0, which cost RabbitMQ least.
"""

from __future__ import annotations

import contextlib
import functools
import json
import os
import resource
import subprocess
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor

from bench import FAULTS, MIB, WARMUP_SECONDS, Bench, Figures, Report, RunFailed, Scenario, build_generator
from conformance.amqp.amqpkit.wire import Wire, publish_frames
from pika import spec
from scale import PATIENCE_SECONDS, QUORUM, scaled

STALL_SECONDS = 60
# Quorate keeps an eighth of its files for storage and peers, and a few for telling clients that it is full.
CONNECTIONS_PER_PROCESS = resource.getrlimit(resource.RLIMIT_NOFILE)[1] * 80 // 100
# Long enough for RabbitMQ's processes to hibernate, and give their heaps back.
SETTLE_SECONDS = 10
BYSTANDER_REST_SECONDS = 0.01


@contextlib.contextmanager
def mqttload(bench: Bench, arguments: str) -> Iterator[subprocess.Popen[str]]:
    command = [
        str(build_generator("mqttload")), *arguments.split(),
        "--seconds", str(bench.options.seconds),
        "--warmup", str(WARMUP_SECONDS),
        "--timeout", str(STALL_SECONDS),
    ]  # fmt: skip
    environment, pipe = os.environ | bench.cluster.environment(), subprocess.PIPE
    with subprocess.Popen(command, env=environment, stdin=pipe, stdout=pipe, stderr=pipe, text=True) as process:
        try:
            yield process
        finally:
            process.kill()


def report_of(process: subprocess.Popen[str]) -> Report:
    """Ends the input of mqttload, and waits for its verdict."""
    output, errors = process.communicate()
    report: Report = json.loads(output or "{}")
    if process.returncode:
        faults = [f"{report[fault]} {fault}" for fault in FAULTS if report.get(fault)]
        raise RunFailed("; ".join(faults + errors.splitlines()) or f"mqttload exited {process.returncode}")
    if not report["rate"]:
        raise RunFailed("no message completed in the measured interval")
    return report


def run(bench: Bench, arguments: str) -> Report:
    with mqttload(bench, arguments) as process:
        return report_of(process)


def total_rss_mib(bench: Bench) -> float:
    pages = 0
    for node in bench.cluster.nodes:
        assert node.process
        with open(f"/proc/{node.process.pid}/statm") as figures:
            pages += int(figures.read().split()[1])
    return pages * os.sysconf("SC_PAGE_SIZE") / MIB


def idle(bench: Bench) -> Figures:
    nodes = bench.cluster.nodes
    share = min(scaled(bench, 100_000) // len(nodes), CONNECTIONS_PER_PROCESS)
    build_generator("mqttload")  # not on the clock
    bench.idle(2)
    empty = total_rss_mib(bench)
    with contextlib.ExitStack() as stack:
        started = time.monotonic()
        generators = [
            stack.enter_context(mqttload(bench, f"idle --clients {share} --name {node.name} --addresses {address}"))
            for node, address in zip(nodes, bench.cluster.environment()["MQTT_ADDRESSES"].split(","))
        ]
        for each in generators:
            if each.stdout and not each.stdout.readline():
                report_of(each)  # says why it has ended
        seconds = time.monotonic() - started
        bench.idle(SETTLE_SECONDS)
        _, cpu = bench.idle(5)
        full = total_rss_mib(bench)
        with ThreadPoolExecutor(len(generators)) as pool:
            list(pool.map(report_of, generators))
    count = share * len(nodes)
    return {
        f"RSS MiB in all, {count:,}": full,
        "KiB per connection": (full - empty) * 1024 / count,
        "connect+subscribe/s": count / seconds,
        "idle CPU %": cpu,
    }


def fanout(bench: Bench) -> Figures:
    report = run(bench, f"fanout --clients {scaled(bench, 10_000)} --window 20")
    return {
        "deliveries/s": report["rate"],
        "ms for a lone message": report["lone_message_ms"]["p50"],
    } | bench.costs(report, "delivery")


def qos1(bench: Bench) -> Figures:
    """Each publisher has as many messages in flight as Paho allows by default."""
    wire = Wire(bench.urls[0]).handshake()
    wire.call(spec.Queue.Declare(queue="mqttload-0", durable=True, arguments=QUORUM))
    wire.call(spec.Queue.Bind(0, "mqttload-0", "amq.topic", "mqttload.*"))
    bench.idle(1)  # RabbitMQ's other nodes learn of the binding a little later
    report = run(bench, f"ingest --clients {scaled(bench, 1000)} --window 20")
    return {"msg/s": report["rate"]} | bench.costs(report)


def confirm_times(url: str, is_over: threading.Event) -> list[tuple[float, float]]:
    """Publishes one message at a time. Returns when each was sent and confirmed."""
    wire = Wire(url).handshake()
    wire.set_patience(PATIENCE_SECONDS)
    wire.call(spec.Queue.Declare(queue="bystander", durable=True, arguments=QUORUM))
    wire.call(spec.Confirm.Select())
    frames = publish_frames(1, "bystander", bytes(1024))
    times = []
    while not is_over.wait(BYSTANDER_REST_SECONDS):
        sent = time.monotonic()
        wire.write(frames)
        wire.expect(spec.Basic.Ack)
        times.append((sent, time.monotonic()))
    return times


def reconnect(bench: Bench, sessions: str = "") -> Figures:
    Wire(bench.urls[0]).handshake().call(spec.Queue.Declare(queue="bystander", durable=True, arguments=QUORUM))
    is_over = threading.Event()
    with ThreadPoolExecutor() as pool:
        bystanders = [pool.submit(confirm_times, url, is_over) for url in bench.urls]
        try:
            report = run(bench, f"reconnect --clients {scaled(bench, 10_000)} {sessions}")
        finally:
            is_over.set()
    began, ended = report["measured_from"], report["measured_until"]
    pauses = [done - sent for each in bystanders for sent, done in each.result() if done > began and sent < ended]
    return {
        "seconds to serve all": ended - began,
        "longest AMQP pause ms": 1000 * max(pauses, default=0),
        "attempts that failed": report["retries"],
        "peak RSS MiB": bench.monitor.peak_rss_mib(),
    }


def scenario(nodes: int, summary: str, measure: Callable[[Bench], Figures]) -> Scenario:
    return Scenario(nodes, summary, measure, protocols=("mqtt",))


SPEED = {
    "mqtt-qos1": scenario(3, "1,000 MQTT publishers at QoS 1 into a quorum queue that AMQP consumes", qos1),
}
SCALE = {
    "mqtt-fanout": scenario(3, "one MQTT publisher to 10,000 subscribers, with 20 messages under way", fanout),
    "mqtt-idle": scenario(3, "100,000 idle MQTT subscribers, or as many as the limit on open files allows", idle),
    "mqtt-idle-6": scenario(6, "the same on twice the nodes, for a lower limit", idle),
    "mqtt-reconnect": scenario(3, "10,000 MQTT subscribers reconnect at once, beside AMQP publishers", reconnect),
    "mqtt-resume": scenario(
        3, "the same with lasting sessions and QoS 1", functools.partial(reconnect, sessions="--lasting --qos 1")
    ),
}
