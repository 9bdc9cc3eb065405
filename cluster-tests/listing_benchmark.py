#!/usr/bin/python3
"""Time the HTTP API's listings over many queues. Fails if the median for a page is 100 ms or more."""

from __future__ import annotations

import argparse
import json
import statistics
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pika

from cluster import Cluster, Node

GOAL_MS = 100
DECLARERS = 16
PAGES = {
    "a page by name": "/api/queues?page=1&page_size=100",
    "a page of 500": "/api/queues?page=1&page_size=500",
    "a page by depth": "/api/queues?page=1&page_size=100&sort=messages&sort_reverse=true",
    "a page by search": "/api/queues?page=1&page_size=100&name=77",
    "a page by pattern": "/api/queues?page=1&page_size=100&use_regex=true&name=7$",
}
OTHERS = {
    "one queue": "/api/queues/%2F/queue-0",
    "the overview": "/api/overview",
    "with ten minutes": "/api/overview?lengths_age=600&msg_rates_age=600",
    "the cluster's health": "/api/health/cluster",
    "queues in trouble": "/api/health/queues",
    "all names and depths": "/api/queues?columns=name,messages",
    "all queues in full": "/api/queues",
}


def fill(node: Node, numbers: range) -> None:
    with pika.BlockingConnection(pika.URLParameters(node.amqp_url)) as connection:
        channel = connection.channel()
        for number in numbers:
            channel.queue_declare(f"queue-{number}", durable=True)
            for _ in range(1 + number % 3):
                channel.basic_publish("", f"queue-{number}", b"message")


def milliseconds(node: Node, path: str) -> float:
    started = time.perf_counter()
    node.get(path)
    return (time.perf_counter() - started) * 1000


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--queues", type=int, default=10_000)
    parser.add_argument("--nodes", type=int, default=3)
    parser.add_argument("--requests", type=int, default=30, help="of each kind")
    parser.add_argument("--base-port", type=int, default=7100)
    options = parser.parse_args()

    with Cluster("quorate", options.nodes, options.base_port) as cluster:
        nodes = cluster.nodes
        with ThreadPoolExecutor(DECLARERS) as pool:
            shares = [range(first, options.queues, DECLARERS) for first in range(DECLARERS)]
            list(pool.map(fill, nodes * DECLARERS, shares))
        listed = json.loads(nodes[0].get(OTHERS["all names and depths"]))
        if sum(queue.get("messages", 0) > 0 for queue in listed) != options.queues:
            sys.exit("the listing does not show every queue with its messages")

        print(f"{options.queues} queues on {options.nodes} nodes\n{'':22}{'median ms':>10}{'max ms':>10}")
        medians = {}
        for name, path in (PAGES | OTHERS).items():
            times = [milliseconds(nodes[i % len(nodes)], path) for i in range(options.requests)]
            medians[name] = statistics.median(times)
            print(f"{name:22}{medians[name]:10.1f}{max(times):10.1f}")
    return int(any(medians[name] >= GOAL_MS for name in PAGES))


if __name__ == "__main__":
    sys.exit(main())
