"""Opens a stream as a node of the first release does, with the digest of the secret."""

from __future__ import annotations

import base64
import contextlib
import hashlib
import socket
import ssl

from .waiting import PATIENCE
from .wiretap import CLEAR_HANDSHAKE, Address

DATA, HEADERS, RESET, SETTINGS = 0, 1, 3, 4
END_STREAM, END_HEADERS = 1, 4


def digest_of(secret: str) -> bytes:
    return hashlib.sha256(f"quorate cluster secret\n{secret}".encode()).digest()


def is_admitted(address: Address, secret: str, tls: ssl.SSLContext | None = None) -> bool:
    """A node accepts a stream by sending a message, and refuses it by ending it."""
    headers = {
        ":method": "POST",
        ":scheme": "http",
        ":path": "/quorate.Cluster/Stream",
        ":authority": "node",
        "content-type": "application/grpc",
        "te": "trailers",
        "quorate-protocols": "1-1",
        "quorate-secret-bin": base64.b64encode(digest_of(secret)).decode(),
    }
    block = b"".join(b"\0" + _literal(name) + _literal(value) for name, value in headers.items())
    with contextlib.ExitStack() as stack:
        connection = stack.enter_context(socket.create_connection(address, PATIENCE))
        if tls:
            connection = stack.enter_context(tls.wrap_socket(connection))
        with contextlib.suppress(ConnectionError), connection.makefile("rb") as answer:
            connection.sendall(CLEAR_HANDSHAKE + _frame(SETTINGS, 0, 0, b"") + _frame(HEADERS, END_HEADERS, 1, block))
            while header := answer.read(9):
                answer.read(int.from_bytes(header[:3], "big"))
                kind, flags = header[3:5]
                if kind in (DATA, RESET) or (kind == HEADERS and flags & END_STREAM):
                    return kind == DATA
    return False


def _literal(text: str) -> bytes:
    return bytes([len(text)]) + text.encode()


def _frame(kind: int, flags: int, stream: int, payload: bytes) -> bytes:
    return len(payload).to_bytes(3, "big") + bytes([kind, flags]) + stream.to_bytes(4, "big") + payload
