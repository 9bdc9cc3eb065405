"""Steady publishing, consuming and topology changes on every node of a cluster."""

from __future__ import annotations

import contextlib
import itertools
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from dataclasses import dataclass
from typing import TYPE_CHECKING, TypeVar

import pika
from pika.adapters.select_connection import IOLoop

from cluster import Node

from .clients import AMQP091, Client, Consumer, Protocol, Publisher, parameters
from .ledger import Ledger, Witness
from .prober import Prober, declare
from .waiting import PATIENCE, GaveUp, wait_for_none

if TYPE_CHECKING:
    from .mqtt_clients import Devices

# As many as three nodes have shards, so that each node leads some.
QUEUES = [f"live-{i}" for i in range(12)]
# Nobody consumes from these until the end, so their messages must last through every fault.
BACKLOGS = [f"backlog-{i}" for i in range(3)]
RECONNECT_SECONDS = 0.05

T = TypeVar("T")


@dataclass
class Station:
    """The clients of one node and protocol. They reconnect to that node only."""

    node: Node
    protocol: Protocol
    publisher: Publisher
    consumer: Consumer

    def __str__(self) -> str:
        return f"{self.node.name} over {self.protocol.name}"


class Workload:
    def __init__(
        self,
        nodes: Sequence[Node],
        rate: int = 150,
        with_new_queues: bool = True,
        with_backlogs: bool = True,
        patience: float = PATIENCE,
        protocols: Sequence[Protocol] = (AMQP091,),
        devices: type[Devices] | None = None,
    ) -> None:
        """`rate` is in messages per second and node. The protocols share it, and the queues.

        `devices` adds MQTT clients, which have queues of their own and move between nodes.
        """
        self.ledger = Ledger()
        self._interval = len(protocols) / rate
        self._protocols = protocols
        self._with_new_queues = with_new_queues
        self._published_to = QUEUES + BACKLOGS if with_backlogs else QUEUES
        self._patience = patience
        self._stations: dict[tuple[str, Protocol], Station] = {}
        self._probers: list[Prober] = []
        self._is_publishing = True
        self._failure: BaseException | None = None
        with pika.BlockingConnection(parameters(nodes[0])) as connection:
            channel = connection.channel()
            for queue in QUEUES + BACKLOGS:
                declare(channel, queue)
        self._loop = IOLoop()
        self._loop.call_later(0, self._tick)
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()
        for node, following in zip(nodes, [*nodes[1:], nodes[0]]):
            self.add(node, following)
        self.devices = self._call(lambda: devices(nodes, self._loop, self.ledger) if devices else None)

    def close(self) -> None:
        for prober in self._probers:
            prober.stopping.set()
        self._loop.add_callback_threadsafe(self._loop.stop)
        self._thread.join()

    def add(self, node: Node, partner: Node) -> None:
        """Puts clients on `node`. Its changes of topology are checked on `partner`."""
        for each in self._protocols:
            station = self._call(lambda: Station(node, each, self._publisher(node, each), self._consumer(node, each)))
            self._call(lambda: self._stations.update({(node.name, each): station}))
        self._probers.append(Prober(node, partner, self.ledger, self._with_new_queues))
        self._probers[-1].start()

    def expose(self, *nodes: Node) -> None:
        """Says that a fault is about to strike these nodes, so that their clients may see errors."""
        for node in nodes:
            self._call(lambda: self.ledger.health.set_exposed(node.name, True))

    def restore(self, *nodes: Node) -> None:
        """Says that these nodes are well again. Their clients reconnect, and may see no further error."""
        for node in nodes:
            self._call(lambda: self.ledger.health.set_exposed(node.name, False))

    @contextlib.contextmanager
    def exposing(self, *nodes: Node) -> Iterator[None]:
        """The block must leave the nodes ready. Afterwards they must serve again."""
        self.expose(*nodes)
        yield
        self.restore(*nodes)
        self.await_progress()

    def await_progress(self) -> None:
        """Waits until every client of a node that is not exposed has got new work done on every queue."""
        since = time.monotonic()
        mark = self._call(self.devices.mark) if self.devices else {}

        def missing() -> Iterator[str]:
            if self.devices:
                yield from self.devices.idle_since(mark)
            for station in self._healthy():
                for what, client, fates, queues in (
                    ("confirms", station.publisher, station.publisher.last_confirmed, self._published_to),
                    ("deliveries", station.consumer, station.consumer.held, QUEUES),
                ):
                    idle = [queue for queue in queues if queue not in fates or fates[queue].published_at < since]
                    if idle or not client.witness.is_sheltered:
                        yield f"{what} on {station} for {idle}"
            for prober in self._probers:
                names = [node.name for node in prober.nodes]
                if prober.last_round_began < since and not any(map(self.ledger.health.is_exposed, names)):
                    yield f"topology changes on {names}"

        self._await(missing)

    def consumer_of(self, node: Node) -> Consumer:
        return self._call(lambda: self._stations[node.name, AMQP091].consumer)

    def consumers_of(self, node: Node) -> list[Consumer]:
        """One for each protocol."""
        return self._call(lambda: [self._stations[node.name, each].consumer for each in self._protocols])

    def publisher_of(self, node: Node) -> Publisher:
        return self._call(lambda: self._stations[node.name, AMQP091].publisher)

    def await_release(self, *consumers: Consumer) -> float:
        """Waits until others have all that `consumers` left unacknowledged. Returns when the last arrived."""

        def missing() -> Iterator[str]:
            for consumer in consumers:
                for queue, fate in consumer.held.items():
                    if fate.receivers[-1] is consumer.witness:
                        yield f"the message of {queue} held on {consumer.witness.name} to be delivered again"

        self._await(missing)
        return self._call(lambda: max(fate.delivered_at for each in consumers for fate in each.held.values()))

    def take_longest_wait(self) -> float:
        """The longest that a client of a healthy node has waited since the last call."""

        def take() -> float:
            longest, self.ledger.longest_wait = self.ledger.longest_wait, 0
            return longest

        return self._call(take)

    @property
    def probes(self) -> int:
        return sum(prober.probes for prober in self._probers)

    def finish(self) -> dict[str, str]:
        """Stops publishing, drains every queue, and returns the ledger's verdict."""
        self.await_progress()
        for prober in self._probers:
            prober.stopping.set()
        self._is_publishing = False
        if self.devices:
            self._drain(self.devices)
        stations = self._call(self._healthy)
        self._await(lambda: (f"confirms on {each}" for each in stations if each.publisher.unconfirmed))
        for queue, station in zip(BACKLOGS, itertools.cycle(reversed(stations))):
            self._call(lambda: station.consumer.subscribe(queue))
        with contextlib.suppress(GaveUp):  # the verdict names what is missing
            self._await(lambda: iter(["deliveries"] if self.ledger.undelivered else []))
        self._call(self._stations.clear)
        for station in stations:
            self._call(station.consumer.settle_and_leave)
        self._await(lambda: (f"close-ok on {each}" for each in stations if not each.consumer.ending))
        self.close()
        self._collect_leftovers(stations[0].node)
        return self.ledger.verdict()

    def _drain(self, devices: Devices) -> None:
        devices.is_publishing = False
        self._await(devices.unfinished)
        # Once a subscriber has each publisher's last message, whatever it lacks is lost.
        last = {publisher: sent - 1 for publisher, sent in self._call(devices.mark).items()}
        with contextlib.suppress(GaveUp):  # the verdict names what is missing
            self._await(lambda: devices.idle_since(last))
        self._call(devices.book.close)

    def _collect_leftovers(self, node: Node) -> None:
        """Anything acknowledged that is still there counts as a duplicate."""
        witness = Witness(self.ledger.health, node.name)
        with pika.BlockingConnection(parameters(node)) as connection:
            channel = connection.channel()
            for queue in QUEUES + BACKLOGS:
                while (got := channel.basic_get(queue, auto_ack=True))[0]:
                    self.ledger.on_delivery(witness, queue, got[2], got[0].redelivered, timed=False)

    def _healthy(self) -> list[Station]:
        return [each for each in self._stations.values() if not self.ledger.health.is_exposed(each.node.name)]

    def _publisher(self, node: Node, protocol: Protocol) -> Publisher:
        return protocol.publisher(node, self._loop, self.ledger, self._published_to)

    def _consumer(self, node: Node, protocol: Protocol) -> Consumer:
        return protocol.consumer(node, self._loop, self.ledger, QUEUES)

    def _tick(self) -> None:
        self._loop.call_later(self._interval, self._tick)
        for station in self._stations.values():
            if self._is_spent(station.publisher):
                station.publisher.leave()
                station.publisher = self._publisher(station.node, station.protocol)
            if self._is_spent(station.consumer):
                station.consumer.leave()
                station.consumer = self._consumer(station.node, station.protocol)
            if self._is_publishing:
                station.publisher.publish()

    def _is_spent(self, client: Client) -> bool:
        return client.witness.is_outdated or bool(client.ending and time.monotonic() > client.born + RECONNECT_SECONDS)

    def _run(self) -> None:
        try:
            self._loop.start()
        except BaseException as failure:
            self._failure = failure

    def _call(self, function: Callable[[], T]) -> T:
        """Runs `function` on the loop's thread."""
        result: Future[T] = Future()
        self._loop.add_callback_threadsafe(lambda: result.set_result(function()))
        while self._thread.is_alive():
            with contextlib.suppress(TimeoutError):
                return result.result(timeout=1)
        raise RuntimeError("the clients have stopped") from self._failure

    def _await(self, missing: Callable[[], Iterator[str]]) -> None:
        try:
            wait_for_none(lambda: self._call(lambda: list(missing())), self._patience)
        except GaveUp as error:
            seen = {kind: cases[0] for kind, cases in list(self.ledger.violations.items())}
            raise GaveUp(f"{error}. Violations so far: {seen}") from None
