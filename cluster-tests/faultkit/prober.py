"""Checks that a change of topology on one node is in force on another as soon as it is answered."""

from __future__ import annotations

import contextlib
import itertools
import threading
import time
from typing import Any

import pika
from pika.exceptions import AMQPError, UnroutableError

from cluster import Node

from .clients import parameters
from .ledger import Ledger, Witness

EXCHANGE = "amq.direct"
REST_SECONDS = 0.05


def declare(channel: Any, queue: str) -> None:
    channel.queue_declare(queue, durable=True, arguments={"x-queue-type": "quorum"})


class Prober(threading.Thread):
    """Binds and unbinds on `changer`, and publishes on `sender` right after each answer."""

    _ids = itertools.count(1)

    def __init__(self, changer: Node, sender: Node, ledger: Ledger, with_new_queues: bool) -> None:
        super().__init__(daemon=True)
        self.nodes = changer, sender
        self.last_round_began = 0.0
        self.probes = 0
        self.stopping = threading.Event()
        self._ledger = ledger
        self._with_new_queues = with_new_queues

    def run(self) -> None:
        while not self.stopping.wait(REST_SECONDS):
            witness = Witness(self._ledger.health, *(node.name for node in self.nodes))
            try:
                with contextlib.ExitStack() as stack:
                    ends = [stack.enter_context(pika.BlockingConnection(parameters(node))) for node in self.nodes]
                    self._probe(witness, *(end.channel() for end in ends))
            except (AMQPError, OSError, ValueError) as error:  # the last if a socket is reset as it connects
                self._ledger.on_mishap(witness, "topology error", error)

    def _probe(self, witness: Witness, changer: Any, sender: Any) -> None:
        sender.confirm_delivery()
        queue = f"probe-{self.nodes[0].name}"
        while not witness.is_outdated and not self.stopping.wait(REST_SECONDS):
            began = time.monotonic()
            key = f"probe-{next(self._ids)}"
            if self._with_new_queues:
                queue = key
            declare(changer, queue)
            changer.queue_bind(queue, EXCHANGE, key)
            self._expect(witness, self._is_routed(sender, key), f"{key} was returned after bind-ok")
            changer.queue_unbind(queue, EXCHANGE, key)
            self._expect(witness, not self._is_routed(sender, key), f"{key} was routed after unbind-ok")
            if self._with_new_queues:
                count = changer.queue_delete(queue).method.message_count
                self._expect(witness, count == 1, f"{queue} held {count} messages")
            self.last_round_began = began

    def _is_routed(self, sender: Any, key: str) -> bool:
        self.probes += 1
        try:
            sender.basic_publish(EXCHANGE, key, b"", mandatory=True)
        except UnroutableError:
            return False
        return True

    def _expect(self, witness: Witness, as_promised: bool, otherwise: str) -> None:
        # Even an exposed node may only stay silent; it may not answer wrongly.
        if not as_promised:
            self._ledger.violations["misrouted"].append(f"on {witness.name}: {otherwise}")
