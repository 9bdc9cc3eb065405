"""Judges MQTT's lasting sessions, whose promises hold across connections and nodes."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

from .ledger import STAMP, Ledger, MessageId, Witness


@dataclass
class Journey:
    qos: int
    subscribers: Sequence[str]
    was_sent_again: bool = False
    receivers: dict[str, Witness] = field(default_factory=dict)


class SessionLedger:
    """Enters what it finds among the violations of `ledger`."""

    def __init__(self, ledger: Ledger) -> None:
        self.journeys: dict[MessageId, Journey] = {}
        self.undelivered: set[tuple[MessageId, str]] = set()
        """Acknowledged to the publisher, and not delivered to this subscriber yet."""
        self.newest: defaultdict[tuple[str, int], int] = defaultdict(int)
        """The highest number that a subscriber has from a publisher."""
        self._violations = ledger.violations

    def on_publish(self, message: MessageId, qos: int, subscribers: Sequence[str]) -> None:
        if message in self.journeys:
            self.journeys[message].was_sent_again = True
        else:
            self.journeys[message] = Journey(qos, subscribers)

    def on_acknowledged(self, message: MessageId) -> None:
        """By PUBACK or PUBREC."""
        journey = self.journeys[message]
        self.undelivered |= {(message, each) for each in journey.subscribers if each not in journey.receivers}

    def on_delivery(self, subscriber: str, witness: Witness, body: bytes, qos: int) -> None:
        """What the subscriber's application gets, so not a repeat that its packet id gives away."""
        message = MessageId(*STAMP.unpack_from(body.ljust(STAMP.size)))
        journey = self.journeys.get(message)
        where = f"{message} to {subscriber} on {witness.name}"
        if not journey or body != message.body() or qos != journey.qos or subscriber not in journey.subscribers:
            self._violations["corrupt over MQTT"].append(where)
            return
        if earlier := journey.receivers.get(subscriber):
            if qos == 2:
                self._violations["doubled at QoS 2"].append(where)
            elif earlier is witness and witness.is_sheltered and not journey.was_sent_again:
                self._violations["doubled at QoS 1 for no reason"].append(where)
        elif message.number < self.newest[subscriber, message.publisher]:
            self._violations["reordered over MQTT"].append(where)
        else:
            self.newest[subscriber, message.publisher] = message.number
        journey.receivers[subscriber] = witness
        self.undelivered.discard((message, subscriber))

    def close(self) -> None:
        """Call it once the sessions have been drained."""
        for message, subscriber in sorted(self.undelivered):
            self._violations[f"lost at QoS {self.journeys[message].qos}"].append(f"{message} to {subscriber}")
