#!/usr/bin/python3
"""Measure what scraping /metrics of three nodes every second costs a saturated cluster.

Runs with and without scraping alternate on one cluster, in an order that cancels drift. The load is that of
compare.py's replicated-1k. Throughput varies more from run to run than scraping costs, so the CPU time of a
scrape is measured too, on the idle cluster.
"""

from __future__ import annotations

import argparse
import concurrent.futures
import contextlib
import os
import statistics
import threading
from collections.abc import Iterator, Sequence

from bench import PIPELINED, Bench, Monitor, build_generator
from cluster import DIRECT, Cluster, Node


def metrics_address(node: Node) -> str:
    return f"127.0.0.1:{node.amqp_port + 30}"


class ScrapedCluster(Cluster):
    def quorate_command(self, node: Node, peers: list[Node]) -> list[str]:
        return [*super().quorate_command(node, peers), "--metrics-listen", metrics_address(node)]


def scrape(urls: Sequence[str]) -> None:
    for url in urls:
        with DIRECT.open(url, timeout=30) as reply:
            reply.read()


@contextlib.contextmanager
def scraping(urls: Sequence[str]) -> Iterator[None]:
    stop = threading.Event()

    def repeat() -> None:
        while not stop.wait(1):
            scrape(urls)

    with concurrent.futures.ThreadPoolExecutor(1) as pool:
        scraper = pool.submit(repeat)
        try:
            yield
        finally:
            stop.set()
        scraper.result()


def measure(bench: Bench, urls: Sequence[str], options: argparse.Namespace) -> None:
    bench.load(f"--mode declare --name idle --queues {options.queues}")
    before = bench.monitor.sample()
    for _ in range(options.scrapes):
        scrape(urls)
    seconds = (bench.monitor.sample().cpu_seconds - before.cpu_seconds) / options.scrapes
    cores = len(os.sched_getaffinity(0))
    print(f"CPU to scrape all {len(urls)} nodes: {seconds * 1000:.2f} ms, {seconds / cores:.2%} of {cores} cores")

    ratios = []
    for pair in range(options.pairs):
        rates = {}
        for scraped in (pair % 2 == 0, pair % 2 == 1):
            with scraping(urls if scraped else []):
                rates[scraped] = bench.load(f"--name pair-{pair}-{scraped} {PIPELINED}")["rate"]
        ratios.append(rates[True] / rates[False])
        print(f"{rates[False]:,.0f} msg/s without, {rates[True]:,.0f} with", flush=True)
    median, least, most = (ratio - 1 for ratio in (statistics.median(ratios), min(ratios), max(ratios)))
    print(f"throughput with scraping: median {median:+.1%}, from {least:+.1%} to {most:+.1%}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--path", default="/metrics", help="or /metrics/per-object, or /metrics/detailed")
    parser.add_argument("--queues", type=int, default=1000, help="idle queues beside the busy one")
    parser.add_argument("--pairs", type=int, default=6, help="of runs")
    parser.add_argument("--seconds", type=float, default=5, help="of each run")
    parser.add_argument("--scrapes", type=int, default=300, help="to measure the CPU time of one")
    parser.add_argument("--base-port", type=int, default=7100)
    options = parser.parse_args()

    amqpload = build_generator("amqpload")
    with ScrapedCluster("quorate", 3, options.base_port) as cluster:
        urls = [f"http://{metrics_address(node)}{options.path}" for node in cluster.nodes]
        with Monitor(cluster.nodes) as monitor:
            measure(Bench(options, amqpload, cluster, monitor, 0), urls, options)


if __name__ == "__main__":
    main()
