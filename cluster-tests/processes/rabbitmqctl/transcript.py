"""A conversation with RabbitMQ's command-line tools, which both brokers are put through.

`python3 -m rabbitmqctl.transcript`, with cluster-tests on the path, records RabbitMQ's answers anew.
"""

from __future__ import annotations

import os
import shlex
import subprocess
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

import pika
from cluster import Cluster, Node, rabbitmq_prefix
from faultkit.clients import parameters
from faultkit.waiting import PATIENCE

FILE = Path(__file__).with_name("transcript.txt")
CONNECT = "@ a client connects"


@dataclass
class Step:
    """A line that begins with `$`, `~` or `@`, and what it printed."""

    line: str
    stdout: list[str] = field(default_factory=list)
    stderr: list[str] = field(default_factory=list)
    status: int = 0

    def text(self) -> str:
        lines = [self.line, *(f"| {line}" for line in self.stdout), *(f"! {line}" for line in self.stderr)]
        return "\n".join([*lines, *([f"= {self.status}"] if self.status else [])]) + "\n"


def read() -> tuple[str, list[Step]]:
    """The comment at the top, and the steps."""
    comment, steps = "", []
    for line in FILE.read_text().splitlines():
        if line.startswith("#"):
            comment += line + "\n"
        elif line[0] in "$~@":
            steps.append(Step(line))
        elif line[0] == "=":
            steps[-1].status = int(line[2:])
        else:
            (steps[-1].stdout if line[0] == "|" else steps[-1].stderr).append(line[2:])
    return comment, steps


class Player:
    def __init__(self, node: Node, name: str, tools: Path, environment: Mapping[str, str]) -> None:
        self._node, self._name, self._tools = node, name, tools
        self._environment = {**os.environ, **environment}
        self._client: pika.BlockingConnection | None = None

    def play(self, line: str) -> Step:
        if line == CONNECT:
            self._connect()
            return Step(line)
        command, _, typed = line[2:].replace("NODE", self._name).partition(" <<< ")
        tool, *arguments = shlex.split(command.replace("PORT", str(self._node.amqp_port)))
        done = subprocess.run(
            [str(self._tools / tool), *arguments], input=typed + "\n" * bool(typed), env=self._environment,
            cwd=self._node.home, capture_output=True, text=True, timeout=PATIENCE, check=False,
        )

        def lines(text: str) -> list[str]:
            text = text.replace(self._name, "NODE").replace(str(self._node.amqp_port), "PORT")
            return text.replace(str(self._node.home), "HOME").splitlines()

        # The rest of a long answer is a list of commands, or is about Erlang.
        most = 1 if line[0] == "~" else None
        return Step(line, lines(done.stdout)[:most], lines(done.stderr)[:most], done.returncode)

    def _connect(self) -> None:
        settings = parameters(self._node)
        settings.heartbeat = 0
        self._client = pika.BlockingConnection(settings)
        channel = self._client.channel()
        channel.confirm_delivery()
        channel.exchange_declare("events", "topic", durable=True)
        channel.queue_declare("orders", durable=True, arguments={"x-queue-type": "quorum"})
        channel.queue_declare("work", durable=True, arguments={"x-queue-type": "classic", "x-max-length": 100})
        channel.queue_declare("full", durable=True, arguments={"x-queue-type": "classic"})
        channel.queue_bind("work", "events", "order.*", {"colour": "red"})
        for queue in ["work"] * 3 + ["full"] * 2:
            channel.basic_publish("", queue, b"hello")
        channel.basic_qos(prefetch_count=1)
        channel.basic_consume("work", lambda *_: None, consumer_tag="worker")


def record() -> None:
    comment, steps = read()
    with Cluster("rabbitmq", 1, int(os.environ.get("BASE_PORT", 7100)), with_streams=True) as broker:
        node = broker.nodes[0]
        environment = {name: value for name, value in node.env.items() if "ARGS" not in name}
        player = Player(node, f"{node.name}@localhost", rabbitmq_prefix() / "lib/rabbitmq/sbin", environment)
        FILE.write_text(comment + "".join(player.play(step.line).text() for step in steps))


if __name__ == "__main__":
    record()
