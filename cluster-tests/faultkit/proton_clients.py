"""The workload's clients of AMQP 1.0: Qpid Proton's protocol engine, on the loop that runs those of 0-9-1."""

from __future__ import annotations

import contextlib
import socket
import uuid
from collections.abc import Sequence
from typing import Any

import proton
from proton import Delivery, Endpoint, Event, Message

from cluster import Node

from .clients import PREFETCH, Client, Consumer, Protocol, Publisher
from .ledger import Ledger, MessageId


class ProtonClient(Client):
    """It has one session, with a link for each queue."""

    def __init__(self, node: Node, loop: Any, ledger: Ledger, queues: Sequence[str]) -> None:
        super().__init__(node, loop, ledger, queues)
        self._loop = loop
        self._events = proton.Collector()
        self._connection = proton.Connection()
        self._connection.collect(self._events)
        self._connection.container = uuid.uuid4().hex
        self._connection.user = self._connection.password = "guest"
        self._transport = proton.Transport()
        self._transport.sasl().allow_insecure_mechs = True
        self._transport.sasl().allowed_mechs("PLAIN")
        self._transport.bind(self._connection)
        self._connection.open()
        self._session = self._connection.session()
        self._session.open()
        self._socket = socket.socket()
        self._socket.setblocking(False)
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._socket.connect_ex(("127.0.0.1", node.amqp_port))
        loop.add_handler(self._socket.fileno(), self._on_ready, loop.READ | loop.WRITE)

    @property
    def is_usable(self) -> bool:
        return bool(self._session.state & Endpoint.REMOTE_ACTIVE and not self._is_leaving and not self.ending)

    @property
    def was_sent_away(self) -> bool:
        return getattr(self._connection.remote_condition, "name", None) == "amqp:connection:forced"

    def leave(self) -> None:
        self._is_leaving = True
        self._connection.close()
        self._ask_to_write()

    def _begin(self) -> None:
        raise NotImplementedError

    def _on_news(self, delivery: Any) -> None:
        raise NotImplementedError

    def _ask_to_write(self) -> None:
        if not self.ending:
            self._loop.update_handler(self._socket.fileno(), self._loop.READ | self._loop.WRITE)

    def _on_ready(self, descriptor: int, _: int) -> None:
        try:
            self._read()
            self._write()
            if self._connection.state & Endpoint.REMOTE_CLOSED or self._transport.capacity() < 0:
                raise ConnectionError(f"1.0: {self._connection.remote_condition or self._transport.condition}")
        except OSError as error:
            self._loop.remove_handler(descriptor)
            self._socket.close()
            self._on_end(error)
        else:
            writing = self._loop.WRITE if self._transport.pending() > 0 else 0
            self._loop.update_handler(descriptor, self._loop.READ | writing)

    def _read(self) -> None:
        with contextlib.suppress(BlockingIOError):
            chunk = self._socket.recv(self._transport.capacity())
            self._transport.push(chunk) if chunk else self._transport.close_tail()
        while event := self._events.peek():
            self._on_event(event)
            self._events.pop()

    def _write(self) -> None:
        # What the node said before it hung up is still to be read.
        with contextlib.suppress(BlockingIOError, BrokenPipeError, ConnectionResetError):
            while (pending := self._transport.pending()) > 0:
                self._transport.pop(self._socket.send(self._transport.peek(pending)))

    def _on_event(self, event: Any) -> None:
        if event.type == Event.DELIVERY:
            self._on_news(event.delivery)
        elif event.type == Event.SESSION_REMOTE_OPEN and self.is_usable:
            self._begin()
        elif event.type == Event.CONNECTION_REMOTE_CLOSE:
            self._connection.close()
        elif event.type == Event.SESSION_REMOTE_CLOSE:
            self._on_mishap("session ended", event.session.remote_condition)
        elif event.type in (Event.LINK_REMOTE_CLOSE, Event.LINK_REMOTE_DETACH):
            self._on_mishap("detached", event.link.remote_condition)


class ProtonPublisher(ProtonClient, Publisher):
    def _begin(self) -> None:
        self._links = {queue: self._session.sender(queue) for queue in self._queues}
        for queue, link in self._links.items():
            link.target.address = f"/queues/{queue}"
            link.snd_settle_mode = proton.Link.SND_UNSETTLED
            link.open()

    def _send(self, queue: str, message: MessageId) -> None:
        # Proton keeps it until the link has credit.
        self._links[queue].send(Message(message.body(), inferred=True, durable=True), tag=str(message.number))
        self._ask_to_write()

    def _on_news(self, delivery: Any) -> None:
        if delivery.settled:
            self._on_answer(int(delivery.tag), delivery.remote_state == Delivery.ACCEPTED)
            delivery.settle()


class ProtonConsumer(ProtonClient, Consumer):
    def subscribe(self, queue: str) -> None:
        link = self._session.receiver(queue)
        link.source.address = f"/queues/{queue}"
        link.open()
        link.flow(PREFETCH)
        self._ask_to_write()

    def _begin(self) -> None:
        for queue in self._queues:
            self.subscribe(queue)

    def _on_news(self, delivery: Any) -> None:
        if not delivery.readable or delivery.partial:
            return
        link, message = delivery.link, Message()
        message.decode(link.recv(delivery.pending))
        link.advance()
        if link.credit <= PREFETCH // 2:
            link.flow(PREFETCH - link.credit)

        def accept() -> None:
            delivery.update(Delivery.ACCEPTED)
            delivery.settle()

        self._on_delivery(link.name, message.body, not message.first_acquirer, accept)


AMQP10 = Protocol("1.0", ProtonPublisher, ProtonConsumer)
