"""Logs in over each of the eight listeners of MQTT and STOMP, with TLS and with any headers in the upgrade."""

from __future__ import annotations

import http.client
import socket
import ssl

from gatewaykit import BINARY, Link, WebSocket
from mqttkit.codec import Kind, packet, short, sized
from stompkit import frame

from faultkit.waiting import PATIENCE

PROTOCOLS = "mqtt", "stomp", "web-mqtt", "web-stomp"
UPGRADE = {
    "Host": "broker",
    "Connection": "Upgrade",
    "Upgrade": "websocket",
    "Sec-WebSocket-Version": "13",
    "Sec-WebSocket-Key": "AAAAAAAAAAAAAAAAAAAAAA==",
    "Sec-WebSocket-Protocol": "mqtt, v12.stomp",
    "Sec-WebSocket-Extensions": "permessage-deflate",
}


def upgrade_request(headers: dict[str, str] | None = None) -> bytes:
    lines = [f"{name}: {value}" for name, value in (UPGRADE | (headers or {})).items()]
    return "\r\n".join(["GET /ws HTTP/1.1", *lines, "", ""]).encode()


class Plain(Link):  # type: ignore[misc]
    def __init__(self, address: tuple[str, int], tls: ssl.SSLContext | None = None) -> None:
        self._socket = socket.create_connection(address, timeout=PATIENCE)
        if tls:
            self._socket = tls.wrap_socket(self._socket, server_hostname=address[0])
        self._input = self._socket.makefile("rb")
        self.local_port = self._socket.getsockname()[1]


class Web(Plain, WebSocket):  # type: ignore[misc]
    def __init__(self, address: tuple[str, int], request: bytes, tls: ssl.SSLContext | None = None) -> None:
        super().__init__(address, tls)
        self._opcode = BINARY
        self._unread = b""
        self._socket.sendall(request)
        self.status = int(self._input.readline().split()[1])
        self.headers = {name.lower(): value for name, value in http.client.parse_headers(self._input).items()}

    def body(self) -> str:
        """Of a refusal. It returns once the broker has closed the socket."""
        return self._input.read().decode()


def dial(
    protocol: str, address: tuple[str, int], tls: ssl.SSLContext | None = None, headers: dict[str, str] | None = None
) -> Link:
    if not protocol.startswith("web-"):
        return Plain(address, tls)
    link = Web(address, upgrade_request(headers), tls)
    assert link.status == 101
    return link


def log_in(protocol: str, link: Link, user: str | None = None, password: str | None = None) -> bool:
    if protocol.endswith("mqtt"):
        login = sized(user) + sized(password) if user and password else b""
        flags = 0xC2 if login else 0x02
        client_id = sized(f"client-{link.local_port}")
        link.write(packet(Kind.CONNECT, sized("MQTT") + bytes([4, flags]) + short(0) + client_id + login))
        answer = link.read(4)
        assert answer[0] >> 4 == Kind.CONNACK
        return not answer[3]
    link.write(frame("CONNECT", accept_version="1.2", login=user, passcode=password))
    command = b""
    while not command.endswith(b"\n"):
        command += link.read_message()[1].splitlines(True)[0] if isinstance(link, Web) else link.read(1)
    assert command in (b"CONNECTED\n", b"ERROR\n")
    return command == b"CONNECTED\n"
