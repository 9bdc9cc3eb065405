"""The scenarios of compare.py that use the stream protocol."""

from __future__ import annotations

import json
import os
import subprocess
import time
from collections.abc import Callable

from bench import Bench, Figures, RunFailed, Scenario, build_generator
from scale import scaled

USUAL_COUNT = 1_000_000


def write_and_read(bench: Bench, arguments: str) -> Figures:
    started = time.monotonic()
    command = [str(build_generator("streamload")), *arguments.split()]
    environment = os.environ | bench.cluster.environment()
    done = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
    if done.returncode:
        raise RunFailed(done.stderr.strip() or done.stdout)
    report = json.loads(done.stdout)
    return {
        "publish msg/s": report["publish_rate"],
        "consume msg/s": report["consume_rate"],
        "peak RSS MiB": bench.monitor.peak_rss_mib(since=started),
    }


def speed(size: int, count: int) -> Callable[[Bench], Figures]:
    return lambda bench: write_and_read(bench, f"--size {size} --count {count}")


def long_stream(bench: Bench) -> Figures:
    return write_and_read(bench, f"--size 1024 --count {scaled(bench, 10 << 20)}")


def many_readers(bench: Bench) -> Figures:
    arguments = f"--size 1024 --count {USUAL_COUNT} --readers {scaled(bench, 1000)} --credit 2"
    return write_and_read(bench, arguments)


SPEED = {
    "stream-100b": Scenario(
        3, "write a stream and read it back, 100 B (RabbitMQ does not fsync)", speed(100, 5_000_000), with_streams=True
    ),
    "stream-1k": Scenario(3, "the same with 1 KiB", speed(1024, USUAL_COUNT), with_streams=True),
}
SCALE = {
    "stream-10g": Scenario(3, "stream-1k with 10 GiB", long_stream, with_streams=True),
    "stream-readers": Scenario(
        3, "stream-1k, read by 1,000 connections at once that each take a part", many_readers, with_streams=True
    ),
}
