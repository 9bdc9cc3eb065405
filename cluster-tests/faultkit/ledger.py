"""Judges a broker by what its clients saw, and by nothing else."""

from __future__ import annotations

import struct
import time
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from typing import NamedTuple

BODY_SIZE = 1024
STAMP = struct.Struct(">II")


class MessageId(NamedTuple):
    publisher: int
    number: int

    def body(self) -> bytes:
        return STAMP.pack(*self) * (BODY_SIZE // STAMP.size)


class Health:
    """Which nodes are exposed to a fault. A node's epoch is odd while it is."""

    def __init__(self) -> None:
        self.epochs: Counter[str] = Counter()

    def is_exposed(self, node: str) -> bool:
        return self.epochs[node] % 2 == 1

    def set_exposed(self, node: str, exposed: bool) -> None:
        self.epochs[node] += exposed != self.is_exposed(node)


class Witness:
    """The standing of a client that uses some nodes from now on."""

    def __init__(self, health: Health, *nodes: str) -> None:
        self.name = " and ".join(nodes)
        self._health = health
        self._epochs = {node: health.epochs[node] for node in nodes}

    @property
    def is_sheltered(self) -> bool:
        """Whether none of its nodes has been exposed since. Such a client may see nothing worse than a pause."""
        return all(epoch % 2 == 0 and epoch == self._health.epochs[node] for node, epoch in self._epochs.items())

    @property
    def is_outdated(self) -> bool:
        """Whether a client that connected now would be sheltered, while this one is not."""
        return not self.is_sheltered and not any(map(self._health.is_exposed, self._epochs))


@dataclass
class Fate:
    queue: str
    publisher: Witness
    published_at: float
    delivered_at: float = 0
    delivered_as_new: bool = False
    receivers: list[Witness] = field(default_factory=list)


class Ledger:
    def __init__(self) -> None:
        self.health = Health()
        self.fates: dict[MessageId, Fate] = {}
        self.confirmed = 0
        self.undelivered: set[MessageId] = set()
        """Confirmed, and not delivered yet."""
        self.violations: defaultdict[str, list[str]] = defaultdict(list)
        self.longest_wait = 0.0
        """Of a sheltered client, from a publish to its confirm or its first delivery."""
        self._newest: dict[tuple[Witness, str, int], int] = {}

    def on_publish(self, witness: Witness, message: MessageId, queue: str) -> None:
        self.fates[message] = Fate(queue, witness, time.monotonic())

    def on_confirm(self, message: MessageId) -> None:
        fate = self.fates[message]
        self.confirmed += 1
        if not fate.receivers:
            self.undelivered.add(message)
        self._note_wait(fate)

    def on_delivery(self, witness: Witness, queue: str, body: bytes, redelivered: bool, timed: bool) -> Fate | None:
        message = MessageId(*STAMP.unpack_from(body.ljust(STAMP.size)))
        fate = self.fates.get(message)
        if not fate or body != message.body() or queue != fate.queue:
            self.violations["corrupt"].append(f"{body[:32]!r} from {queue} on {witness.name}")
            return None
        where = f"{message} from {queue} on {witness.name}"
        if witness.is_sheltered and any(earlier.is_sheltered for earlier in fate.receivers):
            self.violations["duplicated"].append(where)
        if redelivered and not any(self.health.epochs.values()):
            self.violations["redelivered for no reason"].append(where)
        if not redelivered:
            if fate.delivered_as_new:
                self.violations["repeated without the flag"].append(where)
            fate.delivered_as_new = True
            stream = witness, queue, message.publisher
            if message.number < self._newest.get(stream, 0):
                self.violations["reordered"].append(where)
            self._newest[stream] = message.number
            if timed and witness.is_sheltered:
                self._note_wait(fate)
        # A slow client may read the first delivery after another has read the repeat.
        fate.receivers.insert(len(fate.receivers) if redelivered else 0, witness)
        fate.delivered_at = time.monotonic()
        self.undelivered.discard(message)
        return fate

    def on_mishap(self, witness: Witness, kind: str, detail: object) -> None:
        """A nack, a cancel or a disconnection, which only a client of an exposed node has to accept."""
        if witness.is_sheltered:
            self.violations[kind].append(f"on {witness.name}: {detail!r}")

    def verdict(self) -> dict[str, str]:
        """Empty if every promise was kept. Ask once the queues have been drained."""
        lost = [f"{message} of {self.fates[message].queue}" for message in sorted(self.undelivered)]
        found = {"lost": lost} | self.violations
        return {kind: f"{len(cases)}, first {cases[0]}" for kind, cases in found.items() if cases}

    def _note_wait(self, fate: Fate) -> None:
        if fate.publisher.is_sheltered:
            self.longest_wait = max(self.longest_wait, time.monotonic() - fate.published_at)
