"""Puts nodes on addresses beyond loopback, behind relays that record their traffic and can slow it down."""

from __future__ import annotations

import contextlib
import socket
import threading
import time

from cluster import Node

from . import sandbox

# Set aside for documentation, and here known only inside the private network.
HOST = "192.0.2.1"
RELAY_PORT_OFFSET = 40
TLS_HANDSHAKE = b"\x16\x03"
CLEAR_HANDSHAKE = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"

Address = tuple[str, int]


def add_host() -> None:
    with sandbox.first_use("an address beyond loopback"):
        sandbox.run("ip", "address", "replace", f"{HOST}/32", "dev", "lo")


class Relay:
    """Passes each connection on to `target`."""

    def __init__(self, address: Address, target: Address) -> None:
        self.address = address
        self.bytes_per_second: float | None = None
        """For each connection."""
        self.dialled: list[bytearray] = []
        """What the dialling end of each connection has sent."""
        self._target = target
        self._listener = socket.create_server(address)
        threading.Thread(target=self._accept, daemon=True).start()

    def close(self) -> None:
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()

    def _accept(self) -> None:
        with contextlib.suppress(OSError):
            while True:
                threading.Thread(target=self._serve, args=self._listener.accept()[:1], daemon=True).start()

    def _serve(self, near: socket.socket) -> None:
        with near, contextlib.suppress(OSError), socket.create_connection(self._target) as far:
            self.dialled.append(record := bytearray())
            back = threading.Thread(target=self._pump, args=(far, near, bytearray()), daemon=True)
            back.start()
            self._pump(near, far, record)
            back.join()

    def _pump(self, source: socket.socket, sink: socket.socket, record: bytearray) -> None:
        with contextlib.suppress(OSError):
            sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while chunk := source.recv(16 << 10):
                record += chunk
                if rate := self.bytes_per_second:
                    time.sleep(len(chunk) / rate)
                sink.sendall(chunk)
        for end in source, sink:
            with contextlib.suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)


class Wiretap:
    """Changes the command lines of nodes that have not started, so that each is dialled through a relay."""

    def __init__(self, nodes: list[Node]) -> None:
        add_host()
        self.relays = {
            node.name: Relay((HOST, node.cluster_port + RELAY_PORT_OFFSET), (HOST, node.cluster_port)) for node in nodes
        }
        peers = ",".join(f"{name}={HOST}:{relay.address[1]}" for name, relay in self.relays.items())
        for node in nodes:
            node.argv[node.argv.index("--cluster-listen") + 1] = f"{HOST}:{node.cluster_port}"
            node.argv[node.argv.index("--peers") + 1] = peers

    def close(self) -> None:
        for relay in self.relays.values():
            relay.close()

    def mark(self) -> dict[int, int]:
        """How much each connection has carried so far."""
        return {id(record): len(record) for record in self._records()}

    def since(self, mark: dict[int, int] | None = None) -> list[bytes]:
        """All that was sent on each connection that has carried anything after `mark`."""
        return [bytes(record) for record in self._records() if len(record) > (mark or {}).get(id(record), 0)]

    def is_encrypted(self, mark: dict[int, int] | None = None) -> bool:
        records = self.since(mark)
        return bool(records) and all(record.startswith(TLS_HANDSHAKE) for record in records)

    def _records(self) -> list[bytearray]:
        return [record for relay in self.relays.values() for record in relay.dialled]
