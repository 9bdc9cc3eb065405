"""Runs the fault tests' workload through the Service, from the client pod: service_clients.py SCHEME

It starts as soon as the Service answers. Each line of input is a command, and gets a line of JSON.
"""

from __future__ import annotations

import base64
import json
import os
import secrets
import sys
import time
from dataclasses import dataclass
from pathlib import Path
from urllib.request import Request

from cluster import DIRECT, Node
from faultkit.workload import Workload

STATIONS = 3
RATE = 40
PATIENCE = 180
# Without the queues that earlier tests left in the cluster
VHOST = secrets.token_hex(4)


@dataclass
class Service(Node):
    """Stands for whichever pods the Service picks."""

    scheme: str = "amqp"

    @property
    def amqp_url(self) -> str:
        return f"{self.scheme}://admin:{os.environ['PASSWORD']}@quorate/{VHOST}"


def make_vhost(api: str) -> None:
    login = base64.b64encode(f"admin:{os.environ['PASSWORD']}".encode()).decode()
    request = Request(f"{api}/vhosts/{VHOST}", headers={"Authorization": f"Basic {login}"}, method="PUT")
    while True:
        try:
            DIRECT.open(request, timeout=10).close()
            return
        except OSError as error:
            print(f"waiting for the Service: {error}", file=sys.stderr)
            time.sleep(1)


def main() -> None:
    scheme = sys.argv[1]
    make_vhost("https://quorate:15671/api" if scheme == "amqps" else "http://quorate:15672/api")
    services = [Service(f"station-{i}", 0, 0, 0, Path(), scheme=scheme) for i in range(STATIONS)]
    load = Workload(services, RATE, patience=PATIENCE)
    commands = {
        "expose": lambda: load.expose(*services),
        "restore": lambda: load.restore(*services),
        "await_progress": load.await_progress,
        "finish": load.finish,
    }
    for line in sys.stdin:
        result = commands[line.strip()]()
        print(json.dumps({"result": result, "confirmed": load.ledger.confirmed}), flush=True)


if __name__ == "__main__":
    main()
