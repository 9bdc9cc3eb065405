"""As many messages as a cluster can take, from amqpload."""

from __future__ import annotations

import json
import subprocess
import threading
from collections.abc import Sequence

from cluster import Node, quorate_binary

from .waiting import PATIENCE, wait_until

FAULTS = ("lost", "corrupt", "misrouted", "unconfirmed", "duplicated", "reordered", "nacked")


def amqpload(nodes: Sequence[Node], arguments: str) -> subprocess.Popen[str]:
    """Starts the copy that was built with the broker. Each consumer is on the node after its publisher's."""
    urls = [node.amqp_url for node in nodes]
    command = [
        str(quorate_binary().with_name("amqpload")),
        "--publish-urls", ",".join(urls),
        "--consume-urls", ",".join(urls[1:] + urls[:1]),
        "--timeout", str(PATIENCE),
        *arguments.split(),
    ]  # fmt: skip
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)


def complaints_of(process: subprocess.Popen[str]) -> list[str]:
    """Waits for amqpload to end."""
    output, errors = process.communicate()
    report = json.loads(output or "{}")
    found = [f"{report[fault]} {fault}" for fault in FAULTS if report.get(fault)] + errors.splitlines()
    return found or ([f"amqpload exited with {process.returncode}"] if process.returncode else [])


class Flood:
    """One round after another, each on new queues, until it is closed. Its nodes must stay healthy."""

    def __init__(self, nodes: Sequence[Node]) -> None:
        self._nodes = nodes
        self._rounds = 0
        self._complaints: list[str] = []
        self._is_stopping = False
        self._process = self._begin_round()
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()

    def await_round(self) -> None:
        """Waits for the end of the round under way."""
        rounds = self._rounds
        wait_until(lambda: self._rounds > rounds or self._complaints, "a round of the flood")

    def finish(self) -> list[str]:
        """Returns the promises that were broken."""
        self._is_stopping = True
        self._thread.join()
        return self._complaints

    def close(self) -> None:
        self._is_stopping = True
        while self._thread.is_alive():
            self._process.kill()
            self._thread.join(0.1)

    def _begin_round(self) -> subprocess.Popen[str]:
        return amqpload(
            self._nodes,
            f"--name flood-{self._rounds} --queues 12 --publishers {len(self._nodes)} --consumers {len(self._nodes)} "
            "--in-flight 4000 --ack-every 50 --warmup 0 --seconds 2",
        )

    def _run(self) -> None:
        while True:
            self._complaints += complaints_of(self._process)
            self._rounds += 1
            if self._is_stopping or self._complaints:
                return
            self._process = self._begin_round()
