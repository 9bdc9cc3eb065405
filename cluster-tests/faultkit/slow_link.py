"""A relay on loopback through which the other nodes reach one node, at a speed that a test sets."""

from __future__ import annotations

import contextlib
import socket
import threading
import time

from cluster import Node

HOST = "127.0.0.1"
PORT_OFFSET = 60
CHUNK_BYTES = 16 << 10


class SlowLink:
    def __init__(self, node: Node, nodes: list[Node]) -> None:
        """Call it before the nodes start."""
        self.bytes_per_second: float | None = None
        """Towards the node, for each connection."""
        self._target = HOST, node.cluster_port
        self._listener = socket.create_server((HOST, node.amqp_port + PORT_OFFSET))
        direct, relayed = (f"{node.name}={HOST}:{port}" for port in (node.cluster_port, node.amqp_port + PORT_OFFSET))
        for each in nodes:
            peers = each.argv.index("--peers") + 1
            each.argv[peers] = each.argv[peers].replace(direct, relayed)
        threading.Thread(target=self._accept, daemon=True).start()

    def close(self) -> None:
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()

    def _accept(self) -> None:
        with contextlib.suppress(OSError):
            while True:
                threading.Thread(target=self._relay, args=(self._listener.accept()[0],), daemon=True).start()

    def _relay(self, near: socket.socket) -> None:
        with contextlib.suppress(OSError), near, socket.create_connection(self._target) as far:
            for end in near, far:
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            back = threading.Thread(target=self._copy, args=(far, near, False), daemon=True)
            back.start()
            self._copy(near, far, True)
            back.join()

    def _copy(self, source: socket.socket, sink: socket.socket, is_slowed: bool) -> None:
        with contextlib.suppress(OSError):
            while data := source.recv(CHUNK_BYTES):
                if is_slowed and (speed := self.bytes_per_second):
                    time.sleep(len(data) / speed)
                sink.sendall(data)
        with contextlib.suppress(OSError):
            sink.shutdown(socket.SHUT_RDWR)
