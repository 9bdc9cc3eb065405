#!/usr/bin/python3
"""Run a three-node cluster on loopback until interrupted, keeping its data between runs."""

from __future__ import annotations

import argparse
import contextlib
import secrets
import signal
import subprocess
import sys
import time
import urllib.request
from pathlib import Path

NODES = ("n1", "n2", "n3")
# How far each listener is above the port of AMQP.
FURTHER_PROTOCOLS = {"stomp": 20, "web-mqtt": 30, "web-stomp": 40}
DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


class NodeExited(Exception):
    pass


class LocalCluster:
    def __init__(self, binary: Path, home: Path, base_port: int, protocols: dict[str, int]) -> None:
        self._binary = binary
        self._home = home
        self._amqp = {name: f"127.0.0.1:{base_port + i}" for i, name in enumerate(NODES)}
        self._stream = {name: f"127.0.0.1:{base_port - 120 + i}" for i, name in enumerate(NODES)}
        self._mqtt = {name: f"127.0.0.1:{base_port - 3789 + i}" for i, name in enumerate(NODES)}
        self._http = {name: f"127.0.0.1:{base_port + 10000 + i}" for i, name in enumerate(NODES)}
        self._peers = {name: f"127.0.0.1:{base_port + 20000 + i}" for i, name in enumerate(NODES)}
        self._others = {
            name: {protocol: f"127.0.0.1:{base_port + offset + i}" for protocol, offset in protocols.items()}
            for i, name in enumerate(NODES)
        }
        self._processes: dict[str, subprocess.Popen[bytes]] = {}

    def start(self) -> None:
        self._home.mkdir(parents=True, exist_ok=True)
        secret = self._home / "cluster-secret"
        if not secret.exists():
            secret.touch(mode=0o600)
            secret.write_text(secrets.token_hex(32))
        for name in NODES:
            command = [
                str(self._binary), "serve",
                "--data-dir", str(self._home / name),
                "--node-name", name,
                "--amqp-listen", self._amqp[name],
                "--stream-listen", self._stream[name],
                "--mqtt-listen", self._mqtt[name],
                "--http-listen", self._http[name],
                "--cluster-listen", self._peers[name],
                "--cluster-secret-file", str(secret),
                "--peers", ",".join(f"{peer}={address}" for peer, address in self._peers.items()),
                *(f"--{protocol}-listen={address}" for protocol, address in self._others[name].items()),
            ]  # fmt: skip
            with self._log(name).open("wb") as log:
                # In a session of its own, so that Ctrl-C reaches only this script.
                self._processes[name] = subprocess.Popen(
                    command, stdin=subprocess.DEVNULL, stdout=log, stderr=log, start_new_session=True
                )

    def wait_until_ready(self) -> None:
        while not all(self._is_ready(name) for name in NODES):
            time.sleep(0.05)
            for name, process in self._processes.items():
                if process.poll() is not None:
                    raise NodeExited(self._last_words(name))

    def describe(self) -> None:
        print("Quorate is running. Connect to any node:\n")
        for name, process in self._processes.items():
            print(
                f"  {name}  amqp://guest:guest@{self._amqp[name]}/  rabbitmq-stream://{self._stream[name]}"
                f"  mqtt://{self._mqtt[name]}  http://{self._http[name]}  pid {process.pid}"
            )
            for protocol, address in self._others[name].items():
                print(f"      {protocol}", f"ws://{address}/ws" if protocol.startswith("web-") else address)
        print(f"\nData and logs are in {self._home}. Press Ctrl-C to stop.", flush=True)

    def watch(self) -> None:
        """Returns once every node has exited. Killing one to see the others carry on is allowed."""
        while self._processes:
            time.sleep(0.2)
            for name in [name for name, process in self._processes.items() if process.poll() is not None]:
                print(self._last_words(name), file=sys.stderr)
                del self._processes[name]

    def stop(self) -> None:
        for process in self._processes.values():
            process.terminate()
        for process in self._processes.values():
            process.wait()

    def _log(self, name: str) -> Path:
        return self._home / f"{name}.log"

    def _last_words(self, name: str) -> str:
        last_line = "".join(self._log(name).read_text(errors="replace").splitlines()[-1:])
        return f"{name} exited with status {self._processes[name].returncode}; its log ends: {last_line}"

    def _is_ready(self, name: str) -> bool:
        with contextlib.suppress(OSError), DIRECT.open(f"http://{self._http[name]}/readyz", timeout=1):
            # Another cluster on the same ports answers too.
            return "accepting AMQP" in self._log(name).read_text(errors="replace")
        return False


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--binary", type=Path, required=True)
    parser.add_argument("--home", type=Path, default=Path(".dev-cluster"), help="for data and logs")
    parser.add_argument(
        "--base-port",
        type=int,
        default=5672,
        help="AMQP; streams are 120 below, MQTT 3789 below, HTTP 10000 above, peers 20000 above",
    )
    parser.add_argument("--all-protocols", action="store_true", help="listen for STOMP and WebSockets too")
    options = parser.parse_args()
    stop_signals = signal.SIGINT, signal.SIGTERM, signal.SIGHUP
    for number in stop_signals:
        signal.signal(number, signal.default_int_handler)
    protocols = FURTHER_PROTOCOLS if options.all_protocols else {}
    cluster = LocalCluster(options.binary, options.home, options.base_port, protocols)
    try:
        cluster.start()
        cluster.wait_until_ready()
        cluster.describe()
        cluster.watch()
    except KeyboardInterrupt:
        return 0
    except NodeExited as error:
        print(error, file=sys.stderr)
    finally:
        for number in stop_signals:
            signal.signal(number, signal.SIG_IGN)
        cluster.stop()
    return 1


if __name__ == "__main__":
    sys.exit(main())
