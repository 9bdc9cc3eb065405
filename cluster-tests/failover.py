#!/usr/bin/python3
"""Measure how long clients wait when nodes of a three-node Quorate or RabbitMQ cluster fail.

    failover.py                                 every fault, on Quorate
    failover.py --brokers quorate,rabbitmq --only sigkill,sigterm

Each node has a publisher (confirms, 1 KiB, 15 replicated queues), a consumer, and a client that
binds and unbinds. Each row has a fresh cluster, strikes each node in turn, and shows the worst case:

  pause      the longest that a client of a healthy node waited from a publish to its confirm or
             first delivery. Where all nodes fail: from their start until every client is served.
  release    from the fault until other consumers had the victim's unacknowledged messages
  lost       confirmed messages that were never delivered
  errors     nacks, cancels, disconnections, duplicates and reorderings on healthy nodes
  misrouted  publishes that ignored a bind or unbind just answered on another node

Cutting links and power needs root. The exit status is 1 if a row for Quorate has anything but zeros.
"""

from __future__ import annotations

import argparse
import contextlib
import os
import signal
import sys
import time
from collections.abc import Callable, Iterator
from typing import NamedTuple

sys.dont_write_bytecode = True
from cluster import Node, rabbitmq_prefix  # noqa: E402
from faultkit import sandbox  # noqa: E402
from faultkit.testbed import Testbed  # noqa: E402
from faultkit.workload import Workload  # noqa: E402

BROKERS = ("quorate", "rabbitmq")
RATE = 300
PATIENCE = 180
# Lets a fault's late effects, such as leaders moving back, count towards its row.
SETTLE_SECONDS = 1
# Longer than Quorate takes to give up on a node, and than RabbitMQ takes to suspect one.
LINK_CUT_SECONDS = 15

Action = Callable[[], object]


class Sample(NamedTuple):
    pause: float
    release: float | None = None


def settle(load: Workload) -> float:
    """Returns the longest wait since the last call."""
    load.await_progress()
    time.sleep(SETTLE_SECONDS)
    load.await_progress()
    return load.take_longest_wait()


def outage(bed: Testbed, load: Workload, victim: Node, strike: Action, mend: Action) -> Sample:
    consumer = load.consumer_of(victim)
    with load.exposing(victim):
        struck = time.monotonic()
        strike()
        release = load.await_release(consumer) - struck
        pause = settle(load)
        mend()
        bed.wait_ready(victim, PATIENCE)
    return Sample(pause, release)


def sigkill(bed: Testbed, load: Workload, victim: Node) -> Sample:
    return outage(bed, load, victim, victim.kill, victim.start)


def sigterm(bed: Testbed, load: Workload, victim: Node) -> Sample:
    return outage(bed, load, victim, lambda: bed.terminate(victim), victim.start)


def sigstop(bed: Testbed, load: Workload, victim: Node) -> Sample:
    return outage(bed, load, victim, lambda: victim.signal(signal.SIGSTOP), lambda: victim.signal(signal.SIGCONT))


def cut_off(bed: Testbed, load: Workload, victim: Node) -> Sample:
    return outage(bed, load, victim, lambda: bed.firewall.cut(victim, bed.others(victim)), bed.firewall.heal)


def link_cut(bed: Testbed, load: Workload, victim: Node) -> Sample:
    bed.firewall.cut(victim, [bed.nodes[bed.nodes.index(victim) - 1]])
    time.sleep(LINK_CUT_SECONDS)
    bed.firewall.heal()
    return Sample(settle(load))


def comeback(wiped: bool) -> Callable[[Testbed, Workload, Node], Sample]:
    def measure(bed: Testbed, load: Workload, victim: Node) -> Sample:
        with load.exposing(victim):
            victim.kill()
            settle(load)
            if wiped:
                bed.wipe(victim)
            bed.start(victim)
        return Sample(settle(load))

    return measure


def blackout(strike: Callable[..., None]) -> Callable[[Testbed, Workload, Node], Sample]:
    def measure(bed: Testbed, load: Workload, _: Node) -> Sample:
        with load.exposing(*bed.nodes):
            strike(bed, *bed.nodes)
            started = time.monotonic()
            bed.start(*bed.nodes)
        return Sample(time.monotonic() - started)

    return measure


class Fault(NamedTuple):
    measure: Callable[[Testbed, Workload, Node], Sample]
    with_firewall: bool = False
    with_disks: bool = False


FAULTS = {
    "sigkill": Fault(sigkill),
    "sigstop": Fault(sigstop),
    "cut-off": Fault(cut_off, with_firewall=True),
    "link-cut": Fault(link_cut, with_firewall=True),
    "sigterm": Fault(sigterm),
    "return": Fault(comeback(wiped=False)),
    "return-wiped": Fault(comeback(wiped=True)),
    "all-killed": Fault(blackout(Testbed.kill)),
    "power-loss": Fault(blackout(Testbed.cut_power), with_disks=True),
}


@contextlib.contextmanager
def loaded_cluster(broker: str, fault: Fault, base_port: int) -> Iterator[tuple[Testbed, Workload]]:
    with Testbed(broker, 3, base_port, with_firewall=fault.with_firewall, with_disks=fault.with_disks) as bed:
        with contextlib.closing(Workload(bed.nodes, RATE, with_new_queues=False, patience=PATIENCE)) as load:
            if fault.with_disks:
                os.sync()  # RabbitMQ cannot start again if it loses power just after its first start
            yield bed, load


def measure_row(name: str, broker: str, options: argparse.Namespace) -> bool:
    """Prints one row, and returns whether every promise was kept."""
    samples = []
    with loaded_cluster(broker, FAULTS[name], options.base_port) as (bed, load):
        for victim in bed.nodes[: options.victims]:
            settle(load)
            samples.append(FAULTS[name].measure(bed, load, victim))
        verdict = load.finish()
    releases = [sample.release for sample in samples if sample.release is not None]
    violations = load.ledger.violations
    errors = sum(len(cases) for kind, cases in violations.items() if kind != "misrouted")
    print_row(
        name,
        broker,
        f"{max(sample.pause for sample in samples):.2f} s",
        f"{max(releases):.2f} s" if releases else "",
        f"{len(load.ledger.undelivered)} of {load.ledger.confirmed}",
        str(errors),
        f"{len(violations['misrouted'])} of {load.probes}",
    )
    if options.verbose:
        print(f"{name} on {broker}: {samples} {verdict}", file=sys.stderr)
    return not verdict


def print_row(*cells: str) -> None:
    print("| " + " | ".join(f"{cell:<12}" for cell in cells) + " |", flush=True)


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    add = parser.add_argument
    add("--only", default=",".join(FAULTS), help="comma-separated faults (default: %(default)s)")
    add("--brokers", default="quorate", help="quorate, rabbitmq or both, comma-separated (default: %(default)s)")
    add("--victims", type=int, choices=(1, 2, 3), default=3, help="nodes to strike in turn (default: %(default)s)")
    add("--base-port", type=int, default=7100, help="first of 31 ports (default: %(default)s)")
    add("--verbose", action="store_true", help="also print each victim's figures, and an example of each error")
    options = parser.parse_args()
    options.only, options.brokers = options.only.split(","), options.brokers.split(",")
    if unknown := (set(options.only) - set(FAULTS)) | (set(options.brokers) - set(BROKERS)):
        parser.error(f"unknown fault or broker: {', '.join(sorted(unknown))}")
    return options


def main() -> int:
    options = parse_options()
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(143))
    if "rabbitmq" in options.brokers:
        rabbitmq_prefix()  # installs it while the network can still be reached
    sandbox.enter()
    columns = "Fault", "Broker", "Pause", "Release", "Lost", "Errors", "Misrouted"
    print_row(*columns)
    print_row(*["-" * 12] * len(columns))
    failed = False
    for name in options.only:
        for broker in options.brokers:
            try:
                kept = measure_row(name, broker, options)
            except sandbox.Unsupported as reason:
                print_row(name, broker, f"skipped: {reason}")
                continue
            except RuntimeError as error:
                print_row(name, broker, "failed")
                print(error, file=sys.stderr)
                kept = False
            failed |= broker == "quorate" and not kept
    return int(failed)


if __name__ == "__main__":
    try:
        sys.exit(main())
    except KeyboardInterrupt:
        sys.exit(130)
