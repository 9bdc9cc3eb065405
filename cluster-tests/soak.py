#!/usr/bin/python3
"""Runs mixed load on three nodes with a kill each minute, and checks that memory, disk and descriptors stay flat.

The first node is never killed: its client holds one message unacknowledged throughout, and its leaks would add up.
"""

from __future__ import annotations

import argparse
import contextlib
import itertools
import json
import statistics
import sys
import time
from collections import defaultdict

import pika

from cluster import Node
from faultkit import sandbox
from faultkit.clients import parameters
from faultkit.testbed import Testbed
from faultkit.workload import Workload

MIB = 2**20
# How far the last third's median may lie above the middle third's. The first third warms the caches.
ALLOWED_GROWTH = 1.2
BURST = 50


def churn(node: Node, number: int) -> None:
    """One short-lived client, which leaves consumers, unacknowledged messages and a queue for the broker to clear."""
    with pika.BlockingConnection(parameters(node)) as connection:
        channel = connection.channel()
        queue = f"churn-{number}"
        if number % 2:
            channel.queue_declare(queue, exclusive=True)
        else:
            channel.queue_declare(queue, durable=True, arguments={"x-expires": 5000, "x-max-priority": 3})
        channel.queue_bind(queue, "amq.topic", f"{queue}.#")
        for index in range(BURST):
            properties = pika.BasicProperties(priority=index % 4)
            channel.basic_publish("amq.topic", f"{queue}.{index}", bytes(4096), properties)
        for delivery, _, _ in itertools.islice(channel.consume(queue), BURST):
            if delivery.delivery_tag % 2:
                channel.basic_ack(delivery.delivery_tag)


def measure(bed: Testbed, node: Node) -> dict[str, float]:
    report = json.loads(node.get(f"/api/nodes/{node.name}"))
    return {"memory MiB": report["mem_used"] / MIB, "disk MiB": bed.stored_bytes(node) / MIB, "fds": report["fd_used"]}


def soak(bed: Testbed, minutes: int) -> list[str]:
    """Returns what went wrong."""
    holder = pika.BlockingConnection(parameters(bed.nodes[0])).channel()
    holder.confirm_delivery()
    holder.queue_declare("held", durable=True, arguments={"x-consumer-timeout": (minutes + 10) * 60_000})
    holder.basic_publish("", "held", b"held throughout")
    held, _, _ = next(holder.consume("held"))

    samples: defaultdict[str, list[float]] = defaultdict(list)
    clients = itertools.count()
    with contextlib.closing(Workload(bed.nodes, with_backlogs=False)) as load:
        for minute in range(minutes):
            end = time.monotonic() + 60
            victim = bed.nodes[1 + minute % 2]
            with load.exposing(victim):
                bed.kill(victim)
                load.await_progress()
                bed.start(victim)
            while time.monotonic() < end:
                number = next(clients)
                churn(bed.nodes[number % 3], number)
                holder.connection.sleep(0.05)
                if number % 50 == 0:
                    for node in bed.nodes:
                        for what, amount in measure(bed, node).items():
                            samples[f"{node.name} {what}"].append(amount)
            print(f"minute {minute + 1}:", *(f"{series[-1]:.0f}" for series in samples.values()), flush=True)
        faults = [f"{kind}: {case}" for kind, case in load.finish().items()]
    print(f"{load.ledger.confirmed} messages confirmed and judged, {next(clients)} short-lived clients")

    if holder.queue_declare("held", passive=True).method.message_count or holder.get_waiting_message_count():
        faults.append("the held message was taken from its consumer")
    holder.basic_ack(held.delivery_tag)
    holder.connection.close()
    for name, series in samples.items():
        third = len(series) // 3
        first, middle, last = (statistics.median(series[part * third : (part + 1) * third]) for part in range(3))
        print(f"{name}: {first:.0f}, {middle:.0f}, {last:.0f}")
        if last > middle * ALLOWED_GROWTH:
            faults.append(f"{name} grew")
    return faults + bed.crashes()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=int, default=30)
    parser.add_argument("--base-port", type=int, default=7100)
    options = parser.parse_args()
    sandbox.enter()
    with Testbed("quorate", 3, options.base_port) as bed:
        faults = soak(bed, options.minutes)
    sys.exit("\n".join(faults) or None)


if __name__ == "__main__":
    main()
