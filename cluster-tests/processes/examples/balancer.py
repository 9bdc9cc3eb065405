"""A round-robin TCP load balancer on loopback, which knows nothing of what it carries."""

from __future__ import annotations

import contextlib
import itertools
import socket
import threading
from collections import Counter

Address = tuple[str, int]


class Balancer:
    def __init__(self, address: Address, targets: list[Address]) -> None:
        self.address = address
        self.targets = targets
        self.connections: Counter[Address] = Counter()
        self._listener = socket.create_server(address)
        threading.Thread(target=self._accept, daemon=True).start()

    def close(self) -> None:
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()

    def _accept(self) -> None:
        with contextlib.suppress(OSError):
            for turn in itertools.count():
                near, _ = self._listener.accept()
                target = self.targets[turn % len(self.targets)]
                self.connections[target] += 1
                threading.Thread(target=_relay, args=(near, target), daemon=True).start()


def _relay(near: socket.socket, target: Address) -> None:
    with contextlib.suppress(OSError), near, socket.create_connection(target) as far:
        back = threading.Thread(target=_copy, args=(far, near), daemon=True)
        back.start()
        _copy(near, far)
        back.join()


def _copy(source: socket.socket, sink: socket.socket) -> None:
    with contextlib.suppress(OSError):
        sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        while data := source.recv(1 << 16):
            sink.sendall(data)
    with contextlib.suppress(OSError):
        sink.shutdown(socket.SHUT_WR)
