"""The workload's MQTT clients. Each node is home to a publisher and a subscriber of QoS 1, and to a pair of QoS 2."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from typing import Any

from mqttkit.codec import V3, V5, Kind, Reason, packet, short, sized

from cluster import Node

from .ledger import Ledger, MessageId
from .mqtt_session import Session
from .session_ledger import SessionLedger

TICK_SECONDS = 0.05
MOST_IN_FLIGHT = 20


class Subscriber(Session):
    """Gets the messages of every publisher of its QoS."""

    def __init__(self, book: SessionLedger, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.is_subscribed = False
        self.unreleased: dict[int, bytes] = {}
        self._book = book

    def _begin(self, granted: dict[str, Any]) -> None:
        if not self.is_subscribed:
            entry = sized(f"qos{self.qos}/+") + bytes([self.qos])
            self._write(packet(Kind.SUBSCRIBE, short(1) + self._properties() + entry, 2))

    def _on_packet(self, kind: int, flags: int, body: Any) -> None:
        if kind == Kind.PUBLISH:
            self._on_publish(flags >> 1 & 3, body)
        elif kind == Kind.PUBREL:
            self.unreleased.pop(packet_id := body.number(2), None)
            self._answer(Kind.PUBCOMP, packet_id)
        elif kind == Kind.SUBACK and body.getvalue()[-1] == self.qos:
            self.is_subscribed = True
        else:
            self._accuse("unexpected packet", (kind, body.getvalue()))

    def _on_publish(self, qos: int, body: Any) -> None:
        body.text()
        packet_id = body.number(2)
        if self._version == V5:
            body.properties()
        payload = body.read()
        if packet_id not in self.unreleased:
            self._book.on_delivery(self.name, self.witness, payload, qos)
        elif payload != self.unreleased[packet_id]:
            self._accuse("packet id reused before its PUBREL", packet_id)
        if qos == 2:
            self.unreleased[packet_id] = payload
        self._answer(Kind.PUBREC if qos == 2 else Kind.PUBACK, packet_id)


class Publisher(Session):
    """Always takes the lowest free packet id, so that a broker that remembers one for too long loses a message."""

    _ids = itertools.count(1)

    def __init__(self, book: SessionLedger, subscribers: Sequence[str], *arguments: Any) -> None:
        super().__init__(*arguments)
        self.id = next(self._ids)
        self.sent = 0
        self.in_flight: dict[int, MessageId] = {}
        self.subscribers = subscribers
        self._received: set[int] = set()
        self._window = MOST_IN_FLIGHT
        self._book = book

    def publish(self) -> None:
        if self.is_connected and len(self.in_flight) < self._window:
            self.sent += 1
            packet_id = next(each for each in itertools.count(1) if each not in self.in_flight)
            self.in_flight[packet_id] = MessageId(self.id, self.sent)
            self._send(packet_id, is_repeat=False)

    def _send(self, packet_id: int, is_repeat: bool) -> None:
        message = self.in_flight[packet_id]
        self._book.on_publish(message, self.qos, self.subscribers)
        body = sized(f"qos{self.qos}/{self.name}") + short(packet_id) + self._properties() + message.body()
        self._write(packet(Kind.PUBLISH, body, is_repeat << 3 | self.qos << 1))

    def _begin(self, granted: dict[str, Any]) -> None:
        self._window = min(MOST_IN_FLIGHT, granted.get("receive_maximum", MOST_IN_FLIGHT))
        for packet_id in self.in_flight:
            if packet_id in self._received:
                self._write(packet(Kind.PUBREL, short(packet_id), 2))
            else:
                self._send(packet_id, is_repeat=True)

    def _on_packet(self, kind: int, flags: int, body: Any) -> None:
        packet_id, code = body.number(2), body.number(1) if body.more() else Reason.SUCCESS
        due = Kind.PUBACK if self.qos == 1 else Kind.PUBCOMP if packet_id in self._received else Kind.PUBREC
        if kind != due or packet_id not in self.in_flight:
            return self._accuse("unexpected packet", (kind, body.getvalue()))
        if kind == Kind.PUBCOMP:
            self._received.remove(packet_id)
        elif code >= Reason.FAILURE:
            self._ledger.on_mishap(self.witness, "nacked over MQTT", (self.in_flight[packet_id], code))
        else:
            self._book.on_acknowledged(self.in_flight[packet_id])
            if kind == Kind.PUBREC:
                self._received.add(packet_id)
                return self._answer(Kind.PUBREL, packet_id)
        del self.in_flight[packet_id]


class Devices:
    """To be made and used on the loop's thread. Half of the clients speak MQTT 3.1.1, and half MQTT 5."""

    def __init__(self, nodes: Sequence[Node], loop: Any, ledger: Ledger) -> None:
        self.book = SessionLedger(ledger)
        self.is_publishing = True
        self.subscribers: list[Subscriber] = []
        self.publishers: list[Publisher] = []
        self._loop = loop
        for qos in 1, 2:
            names = [f"subscriber-{qos}-{node.name}" for node in nodes]
            for home, name in enumerate(names):
                turn = [*nodes[home:], *nodes[:home]]
                one, other = (V3, V5) if (home + qos) % 2 else (V5, V3)
                self.subscribers.append(Subscriber(self.book, name, qos, one, turn, loop, ledger))
                sender = f"publisher-{qos}-{turn[0].name}"
                self.publishers.append(Publisher(self.book, names, sender, qos, other, turn, loop, ledger))
        self.sessions = [*self.subscribers, *self.publishers]
        self._tick()

    def mark(self) -> dict[int, int]:
        return {each.id: each.sent for each in self.publishers}

    def idle_since(self, mark: dict[int, int]) -> Iterator[str]:
        """Names what is missing until every subscriber has a newer message from each of its publishers."""
        for each in self.sessions:
            if not each.is_settled:
                yield f"{each.name} to connect"
        for each in self.publishers:
            if behind := [name for name in each.subscribers if self.book.newest[name, each.id] <= mark[each.id]]:
                yield f"messages from {each.name} to {behind}"

    def unfinished(self) -> Iterator[str]:
        yield from (f"answers to {each.name}" for each in self.publishers if each.in_flight)
        yield from (f"PUBRELs to {each.name}" for each in self.subscribers if each.unreleased)

    def _tick(self) -> None:
        self._loop.call_later(TICK_SECONDS, self._tick)
        for session in self.sessions:
            session.tick()
        if self.is_publishing and all(each.is_subscribed for each in self.subscribers):
            for publisher in self.publishers:
                publisher.publish()
