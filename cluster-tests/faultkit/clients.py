"""A publisher and a consumer that report to a ledger. Each is one connection, used only from its loop's thread."""

from __future__ import annotations

import functools
import itertools
import time
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import pika
from pika.adapters.utils.selector_ioloop_adapter import SelectorIOServicesAdapter

from cluster import Node

from .ledger import Fate, Ledger, MessageId, Witness

PERSISTENT = pika.BasicProperties(delivery_mode=2)
MOST_UNCONFIRMED = 5000
PREFETCH = 100
CONNECTION_FORCED = 320


def parameters(node: Node) -> Any:
    return pika.URLParameters(node.amqp_url + "?heartbeat=0&stack_timeout=600")


class ResetReportingLoop(SelectorIOServicesAdapter):  # type: ignore[misc]
    """Fails one client whose socket is reset as it connects. pika would end the whole loop with ValueError."""

    def create_streaming_connection(self, *, on_done: Callable[[Exception], None], **options: Any) -> Any:
        try:
            return super().create_streaming_connection(on_done=on_done, **options)
        except ValueError as error:
            return self.call_later(0, functools.partial(on_done, error))


class Client:
    """The subclasses of one branch add a role, and those of the other a protocol."""

    def __init__(self, node: Node, loop: Any, ledger: Ledger, queues: Sequence[str]) -> None:
        self.witness = Witness(ledger.health, node.name)
        self.born = time.monotonic()
        self.is_blocked = False
        """Only AMQP 0-9-1 tells."""
        self.ending: Exception | None = None
        """Why the connection is over."""
        self._ledger = ledger
        self._queues = queues
        self._is_leaving = False

    @property
    def is_usable(self) -> bool:
        raise NotImplementedError

    @property
    def was_sent_away(self) -> bool:
        """Whether the node closed the connection with the error that asks a client to connect again."""
        raise NotImplementedError

    def leave(self) -> None:
        raise NotImplementedError

    def _on_mishap(self, kind: str, detail: object) -> None:
        self._ledger.on_mishap(self.witness, kind, detail)
        self.leave()

    def _on_end(self, reason: Exception) -> None:
        self.ending = reason
        if not self._is_leaving:
            self._ledger.on_mishap(self.witness, "disconnected", reason)


class Publisher(Client):
    """Publishes to the queues in turn, with confirms."""

    _ids = itertools.count(1)

    def __init__(self, node: Node, loop: Any, ledger: Ledger, queues: Sequence[str]) -> None:
        super().__init__(node, loop, ledger, queues)
        self.unconfirmed: dict[int, MessageId] = {}
        self.last_confirmed: dict[str, Fate] = {}
        self._id = next(self._ids)
        self._sent = 0

    def publish(self) -> None:
        if not self.is_usable or len(self.unconfirmed) >= MOST_UNCONFIRMED:
            return
        self._sent += 1
        message = self.unconfirmed[self._sent] = MessageId(self._id, self._sent)
        queue = self._queues[self._sent % len(self._queues)]
        self._ledger.on_publish(self.witness, message, queue)
        self._send(queue, message)

    def _send(self, queue: str, message: MessageId) -> None:
        raise NotImplementedError

    def _on_answer(self, number: int, is_confirm: bool) -> None:
        if number not in self.unconfirmed:
            self._ledger.violations["confirmed twice"].append(f"{number} on {self.witness.name}")
        elif not is_confirm:
            self._ledger.on_mishap(self.witness, "nacked", self.unconfirmed.pop(number))
        else:
            message = self.unconfirmed.pop(number)
            self._ledger.on_confirm(message)
            fate = self._ledger.fates[message]
            self.last_confirmed[fate.queue] = fate


class Consumer(Client):
    """Acknowledges a queue's message only when the next arrives, so that it always holds some when a fault strikes."""

    def __init__(self, node: Node, loop: Any, ledger: Ledger, queues: Sequence[str]) -> None:
        super().__init__(node, loop, ledger, queues)
        self.held: dict[str, Fate] = {}
        self._acknowledgements: dict[str, Callable[[], None]] = {}

    def subscribe(self, queue: str) -> None:
        raise NotImplementedError

    def settle_and_leave(self) -> None:
        if self.is_usable:
            for acknowledge in self._acknowledgements.values():
                acknowledge()
        self.leave()

    def _on_delivery(self, queue: str, body: bytes, redelivered: bool, acknowledge: Callable[[], None]) -> None:
        if not self.is_usable:
            return
        if fate := self._ledger.on_delivery(self.witness, queue, body, redelivered, queue in self._queues):
            self.held[queue] = fate
        if queue in self._acknowledgements:
            self._acknowledgements[queue]()
        self._acknowledgements[queue] = acknowledge


class Protocol(NamedTuple):
    name: str
    publisher: type[Publisher]
    consumer: type[Consumer]


class PikaClient(Client):
    def __init__(self, node: Node, loop: Any, ledger: Ledger, queues: Sequence[str]) -> None:
        super().__init__(node, loop, ledger, queues)
        self._channel: Any = None
        self._connection = pika.SelectConnection(
            parameters(node), self._on_open, self._on_closed, self._on_closed, custom_ioloop=ResetReportingLoop(loop)
        )
        self._connection.add_on_connection_blocked_callback(lambda *_: setattr(self, "is_blocked", True))
        self._connection.add_on_connection_unblocked_callback(lambda *_: setattr(self, "is_blocked", False))

    @property
    def is_usable(self) -> bool:
        return bool(self._channel and self._channel.is_open and not self._is_leaving)

    @property
    def was_sent_away(self) -> bool:
        return getattr(self.ending, "reply_code", None) == CONNECTION_FORCED

    def leave(self) -> None:
        self._is_leaving = True
        if self._connection.is_open:
            self._connection.close()

    def _begin(self) -> None:
        raise NotImplementedError

    def _on_open(self, _: Any) -> None:
        if self._is_leaving:
            self.leave()
        else:
            self._connection.channel(on_open_callback=self._on_channel)

    def _on_channel(self, channel: Any) -> None:
        channel.add_on_close_callback(self._on_channel_closed)
        self._channel = channel
        self._begin()

    def _on_channel_closed(self, _: Any, reason: Exception) -> None:
        if self._connection.is_open:
            self._on_mishap("channel closed", reason)

    def _on_closed(self, _: Any, reason: Exception) -> None:
        self._on_end(reason)


class PikaPublisher(PikaClient, Publisher):
    def _begin(self) -> None:
        self._channel.confirm_delivery(self._on_confirm)

    def _send(self, queue: str, message: MessageId) -> None:
        self._channel.basic_publish("", queue, message.body(), PERSISTENT)

    def _on_confirm(self, frame: Any) -> None:
        last = frame.method.delivery_tag
        tags = list(itertools.takewhile(lambda tag: tag <= last, self.unconfirmed)) if frame.method.multiple else [last]
        for tag in tags:
            self._on_answer(tag, isinstance(frame.method, pika.spec.Basic.Ack))


class PikaConsumer(PikaClient, Consumer):
    def subscribe(self, queue: str) -> None:
        self._channel.basic_consume(queue, functools.partial(self._on_message, queue))

    def _begin(self) -> None:
        self._channel.add_on_cancel_callback(lambda frame: self._on_mishap("cancelled", frame.method))
        self._channel.basic_qos(prefetch_count=PREFETCH)
        for queue in self._queues:
            self.subscribe(queue)

    def _on_message(self, queue: str, channel: Any, method: Any, _: Any, body: bytes) -> None:
        self._on_delivery(queue, body, method.redelivered, functools.partial(channel.basic_ack, method.delivery_tag))


AMQP091 = Protocol("0-9-1", PikaPublisher, PikaConsumer)
