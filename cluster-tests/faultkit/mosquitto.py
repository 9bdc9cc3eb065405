"""Debian's Mosquitto on loopback, the reference for what RabbitMQ's MQTT lacks. `./dev faults` unpacks it."""

from __future__ import annotations

import contextlib
import getpass
import socket
import subprocess
from pathlib import Path

import pytest
from gatewaykit import Link

from .directory import TOOLS
from .waiting import wait_until

# For a case where the standard leaves a choice and Mosquitto makes another, or that needs more than MQTT.
quorate_only = pytest.mark.parametrize("mqtt_broker", ["quorate"], indirect=True)


class Mosquitto:
    """mqttkit takes it for a virtual host. It has one node, and lets any user in."""

    name = user = password = "anyone"

    def __init__(self, home: Path, port: int) -> None:
        self._address = "127.0.0.1", port
        self._links: list[Link] = []
        settings = home / "mosquitto.conf"
        settings.write_text(
            f"listener {port} 127.0.0.1\nallow_anonymous true\nset_tcp_nodelay true\nuser {getpass.getuser()}\n"
        )
        command = ["setpriv", "--pdeathsig", "KILL", str(TOOLS / "usr/sbin/mosquitto"), "-c", str(settings)]
        self._process = subprocess.Popen(command)
        wait_until(self._listens, "Mosquitto")

    def close(self) -> None:
        for link in self._links:
            link.drop()
        self._process.kill()
        self._process.wait()

    def address(self, listener: str, node: int) -> tuple[str, int]:
        return self._address

    def dial(self, listener: str, node: int) -> Link:
        self._links.append(link := Link(self._address))
        return link

    def topology_changed(self) -> None:
        """There is no other node to wait for."""

    def catch_up(self, node: int) -> None:
        """Likewise."""

    def _listens(self) -> bool:
        assert self._process.poll() is None, "Mosquitto has ended; ./dev faults unpacks it"
        with contextlib.suppress(ConnectionRefusedError), socket.create_connection(self._address):
            return True
        return False
