"""An MQTT client with a lasting session that fails over between nodes, on the loop that runs the workload."""

from __future__ import annotations

import contextlib
import functools
import socket
import time
from collections.abc import Callable, Sequence
from typing import Any

from mqttkit.codec import V5, Kind, Reader, encode_properties, packet, short, sized

from cluster import Node

from .ledger import Ledger, Witness

# How long a client bears with an exposed node that does nothing for it.
SILENCE_SECONDS = 1


class Link:
    """One connection. It calls `on_packet` with each packet's first byte and body."""

    def __init__(
        self, node: Node, loop: Any, on_packet: Callable[[int, Any], None], on_end: Callable[[OSError], None]
    ) -> None:
        self._loop = loop
        self._on_packet, self._on_end = on_packet, on_end
        self._input = self._output = b""
        self._socket = socket.socket()
        self._socket.setblocking(False)
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._socket.connect_ex(node.address("mqtt"))
        loop.add_handler(self._socket.fileno(), self._on_ready, loop.READ | loop.WRITE)

    def write(self, data: bytes) -> None:
        self._output += data
        self._loop.update_handler(self._socket.fileno(), self._loop.READ | self._loop.WRITE)

    def abandon(self) -> None:
        """Leaves it open, as when a network fails, so that the broker has to take the session from it."""
        self._on_packet = lambda *_: None
        self._on_end = lambda _: None

    def _on_ready(self, descriptor: int, _: int) -> None:
        try:
            self._read()
            # What the node said before it hung up is still to be read.
            with contextlib.suppress(BlockingIOError, BrokenPipeError, ConnectionResetError):
                self._output = self._output[self._socket.send(self._output) :]
        except OSError as error:
            self._loop.remove_handler(descriptor)
            self._socket.close()
            self._on_end(error)
        else:
            self._loop.update_handler(descriptor, self._loop.READ | (self._loop.WRITE if self._output else 0))

    def _read(self) -> None:
        with contextlib.suppress(BlockingIOError):
            if not (chunk := self._socket.recv(1 << 16)):
                raise ConnectionError("MQTT: closed by the node")
            self._input += chunk
        while any(byte < 0x80 for byte in self._input[1:5]):
            reader = Reader(self._input)
            first, size = reader.number(1), reader.varint()
            if len(body := reader.read(size)) < size:
                break
            self._input = reader.read()
            self._on_packet(first, Reader(body))


class Session:
    """Uses its home node while that is well, and else the next that is.

    It answers a tick late, so that a fault finds it at every step of a handshake.
    """

    def __init__(self, name: str, qos: int, version: int, nodes: Sequence[Node], loop: Any, ledger: Ledger) -> None:
        self.name = name
        self.qos = qos
        self.witness = Witness(ledger.health)
        self.is_connected = False
        self.resumptions = 0
        self._version = version
        self._nodes = nodes
        self._node = nodes[0]
        self._loop = loop
        self._ledger = ledger
        self._link: Link | None = None
        self._answers = b""
        self._heard_at = 0.0
        self._has_begun = False
        self._stray_connects = 0

    @property
    def is_settled(self) -> bool:
        """Whether it is where it will stay until the next fault."""
        return self.is_connected and self.witness.is_sheltered and self._node is self._best_node()

    def tick(self) -> None:
        best = self._best_node()
        if self._link and best:
            if self._ledger.health.is_exposed(self._node.name):
                if time.monotonic() > self._heard_at + SILENCE_SECONDS:
                    self._leave()
            elif self.witness.is_outdated or (self.is_connected and self._node is not best):
                self._leave()
        if not self._link and best:
            self._connect(best)
        if self._answers:
            self._write(self._answers)
            self._answers = b""

    def _begin(self, granted: dict[str, Any]) -> None:
        """Called for each CONNACK."""
        raise NotImplementedError

    def _on_packet(self, kind: int, flags: int, body: Any) -> None:
        raise NotImplementedError

    def _write(self, data: bytes) -> None:
        assert self._link
        self._link.write(data)

    def _answer(self, kind: int, packet_id: int) -> None:
        self._answers += packet(kind, short(packet_id), 2 if kind == Kind.PUBREL else 0)

    def _properties(self, **properties: Any) -> bytes:
        return bytes(encode_properties(properties)) if self._version == V5 else b""

    def _accuse(self, kind: str, detail: object) -> None:
        self._ledger.violations[kind].append(f"{self.name} on {self.witness.name}: {detail}")

    def _best_node(self) -> Node | None:
        return next((node for node in self._nodes if not self._ledger.health.is_exposed(node.name)), None)

    def _connect(self, node: Node) -> None:
        self._node, self._heard_at = node, time.monotonic()
        self.witness = Witness(self._ledger.health, node.name)
        self._link = Link(node, self._loop, self._on_any_packet, functools.partial(self._on_mishap, "disconnected"))
        head = sized("MQTT") + bytes([self._version, 0xC0]) + short(0) + self._properties(session_expiry=3600)
        self._write(packet(Kind.CONNECT, head + sized(self.name) + sized("guest") + sized("guest")))

    def _leave(self) -> None:
        assert self._link
        self._stray_connects += not self.is_connected
        self._forget_link()

    def _forget_link(self) -> None:
        assert self._link
        self._link.abandon()
        self._link, self._answers, self.is_connected = None, b"", False

    def _on_mishap(self, kind: str, detail: object) -> None:
        # A node that wakes up may yet act on a CONNECT that was given up on, and take the session.
        if self._stray_connects and self.witness.is_sheltered:
            self._stray_connects -= 1
        else:
            self._ledger.on_mishap(self.witness, f"{kind} over MQTT", f"{self.name}: {detail}")
        self._forget_link()

    def _on_any_packet(self, first: int, body: Any) -> None:
        self._heard_at = time.monotonic()
        if first >> 4 == Kind.DISCONNECT:
            self._on_mishap("disconnected", body.read())
        elif first >> 4 != Kind.CONNACK:
            self._on_packet(first >> 4, first & 0x0F, body)
        else:
            is_present, code = body.number(1), body.number(1)
            if code:
                return self._on_mishap("refused", code)
            if self._has_begun and not is_present:
                self._accuse("session forgotten", "CONNACK says so")
            self.resumptions += self._has_begun
            self._has_begun = self.is_connected = True
            self._begin(body.properties() if self._version == V5 else {})
