"""What a scenario of compare.py works with: a running cluster, its load generator, and its CPU and memory."""

from __future__ import annotations

import argparse
import bisect
import contextlib
import hashlib
import json
import os
import subprocess
import threading
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from cluster import Cluster, Node

FAULTS = ("lost", "corrupt", "misrouted", "unconfirmed", "duplicated", "reordered", "nacked", "left_in_queues")
WARMUP_SECONDS = 2
MIB = 1 << 20
PIPELINED = "--window 2000 --in-flight 8000 --prefetch 2000 --ack-every 100"

Figures = dict[str, float]  # a figure whose name ends in "/s" is better high, any other is better low
Report = dict[str, Any]  # amqpload's output


class RunFailed(RuntimeError):
    pass


class Sample(NamedTuple):
    time: float
    cpu_seconds: float
    rss_mib: float


class Monitor:
    """Samples the broker processes' CPU time and memory from /proc in the background."""

    def __init__(self, nodes: Sequence[Node]) -> None:
        self._nodes = nodes
        self._samples: list[Sample] = []
        self._lock = threading.Lock()
        self._stop = threading.Event()
        self._thread = threading.Thread(target=self._watch)

    def __enter__(self) -> Monitor:
        self.sample()
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stop.set()
        self._thread.join()

    def sample(self) -> Sample:
        with self._lock:
            stats = []
            for process in filter(None, [node.process for node in self._nodes]):
                with contextlib.suppress(FileNotFoundError, ProcessLookupError):  # a scenario may kill a node
                    stats.append(Path(f"/proc/{process.pid}/stat").read_text().rpartition(")")[2].split())
            cpu = sum(int(ticks) for stat in stats for ticks in stat[11:15]) / os.sysconf("SC_CLK_TCK")
            rss = max((int(stat[21]) for stat in stats), default=0) * os.sysconf("SC_PAGE_SIZE") / MIB
            self._samples.append(Sample(time.monotonic(), cpu, rss))
            return self._samples[-1]

    def cpu_seconds(self, report: Report) -> float:
        self.sample()
        return self._cpu_at(report["measured_until"]) - self._cpu_at(report["measured_from"])

    def peak_rss_mib(self, since: float = 0) -> float:
        return max(sample.rss_mib for sample in self._samples if sample.time >= since)

    def _cpu_at(self, moment: float) -> float:
        index = bisect.bisect(self._samples, moment, key=lambda sample: sample.time)
        before, after = self._samples[index - 1], self._samples[index]
        fraction = (moment - before.time) / (after.time - before.time)
        return before.cpu_seconds + fraction * (after.cpu_seconds - before.cpu_seconds)

    def _watch(self) -> None:
        while not self._stop.wait(0.05):
            self.sample()


@dataclass
class Bench:
    """A running cluster, and the means to load and observe it."""

    options: argparse.Namespace
    amqpload: Path
    cluster: Cluster
    monitor: Monitor
    start_seconds: float

    @property
    def urls(self) -> list[str]:
        return [node.amqp_url for node in self.cluster.nodes]

    def load(self, arguments: str) -> Report:
        """Publisher i connects to node i and consumer i to the node after it."""
        command = [
            str(self.amqpload), "--keep",
            "--publish-urls", ",".join(self.urls),
            "--consume-urls", ",".join(self.urls[1:] + self.urls[:1]),
            "--seconds", str(self.options.seconds),
            "--warmup", str(WARMUP_SECONDS),
            *arguments.split(),
        ]  # fmt: skip
        done = subprocess.run(command, capture_output=True, text=True, check=False)
        report: Report = json.loads(done.stdout or "{}")
        faults = [f"{report[fault]} {fault}" for fault in FAULTS if report.get(fault)]
        if done.returncode or faults:
            raise RunFailed("; ".join(faults + done.stderr.splitlines()) or f"amqpload exited {done.returncode}")
        if not report["rate"]:
            raise RunFailed("no message completed in the measured interval")
        return report

    def costs(self, report: Report, per: str = "msg", copies: int = 1) -> Figures:
        return {
            f"CPU us per {per}": self.monitor.cpu_seconds(report) * 1e6 / (report["messages"] * copies),
            "peak RSS MiB": self.monitor.peak_rss_mib(),
        }

    def idle(self, seconds: float) -> tuple[float, float]:
        """Waits, then returns the RSS in MiB and the CPU used meanwhile in percent of one core."""
        before = self.monitor.sample()
        time.sleep(seconds)
        after = self.monitor.sample()
        return after.rss_mib, 100 * (after.cpu_seconds - before.cpu_seconds) / (after.time - before.time)


class Scenario(NamedTuple):
    nodes: int
    summary: str
    measure: Callable[[Bench], Figures]
    rabbitmq_plugins: tuple[str, ...] = ()
    with_streams: bool = False
    baseline: str | None = None  # a scenario to run as well, and to give this one's rate as a multiple of
    protocols: tuple[str, ...] = ()


def build_generator(name: str) -> Path:
    folder = Path(__file__).with_name(name)
    sources = b"".join(file.read_bytes() for file in sorted(folder.parent.glob("*load/*")))
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "amqpload"
    binary = cache / f"{name}-{hashlib.sha256(sources).hexdigest()[:16]}"
    if not binary.exists():
        cache.mkdir(parents=True, exist_ok=True)
        partial = binary.with_suffix(f".{os.getpid()}")
        subprocess.run(["c++", "-std=c++20", "-O3", "-o", partial, folder / "main.cc", "-lssl", "-lcrypto"], check=True)
        partial.replace(binary)
    return binary
