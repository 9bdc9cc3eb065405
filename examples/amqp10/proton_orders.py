#!/usr/bin/env python3
"""Sends or receives orders over AMQP 1.0 with Qpid Proton, and moves to the next node when one fails."""

import itertools
import sys
import time

from proton import Connection, Event, Link, Message, symbol
from proton.handlers import MessagingHandler
from proton.reactor import Container, LinkOption

QUEUE = "/queues/orders"


class Paired(LinkOption):  # type: ignore[misc]
    """Makes a sender and a receiver of the same name a channel for requests and their responses."""

    def apply(self, link: Link) -> None:
        link.snd_settle_mode = Link.SND_SETTLED
        link.properties = {symbol("paired"): True}


class Client(MessagingHandler):  # type: ignore[misc]
    """Declares the queue on each new connection, and then calls `begin`."""

    def __init__(self) -> None:
        super().__init__(prefetch=100, auto_accept=False)
        self.done = False

    def work_on_any(self, urls: list[str]) -> None:
        # Proton can reconnect by itself, but would attach to the queue again without declaring it.
        for self.url in itertools.cycle(urls):
            Container(self).run()
            if self.done:
                return
            print("trying the next node", file=sys.stderr)
            time.sleep(0.2)

    def on_start(self, event: Event) -> None:
        connection = event.container.connect(self.url, reconnect=False, heartbeat=10)
        self.responses = event.container.create_receiver(connection, "/management", name="pair", options=Paired())
        self.requests = event.container.create_sender(connection, "/management", name="pair", options=Paired())

    def on_link_opened(self, event: Event) -> None:
        if event.link == self.requests:
            queue = {"durable": True, "arguments": {"x-queue-type": "quorum"}}
            self.requests.send(Message(queue, id="declare", subject="PUT", address=QUEUE, reply_to="$me"))

    def on_message(self, event: Event) -> None:
        if event.link != self.responses:
            self.on_order(event)
        elif event.message.subject in ("200", "201"):
            self.begin(event.container, event.connection)
        else:
            print(f"cannot declare the queue: {event.message.body}", file=sys.stderr)
            event.connection.close()

    def on_disconnected(self, event: Event) -> None:
        event.container.stop()

    def begin(self, container: Container, connection: Connection) -> None:
        raise NotImplementedError

    def on_order(self, event: Event) -> None:
        raise NotImplementedError


class Publisher(Client):
    unconfirmed = ""

    def begin(self, container: Container, connection: Connection) -> None:
        self.orders = container.create_sender(connection, QUEUE)
        self.send_next()

    def send_next(self) -> None:
        self.unconfirmed = self.unconfirmed or sys.stdin.readline()
        if self.unconfirmed:
            # With `inferred`, bytes travel as a data section, which consumers of 0-9-1 get unchanged.
            self.orders.send(Message(self.unconfirmed.rstrip("\n").encode(), inferred=True, durable=True))
        else:
            self.done = True
            self.orders.connection.close()

    def on_accepted(self, event: Event) -> None:
        print(self.unconfirmed.rstrip("\n"), flush=True)
        self.unconfirmed = ""
        self.send_next()

    def on_rejected(self, event: Event) -> None:
        """The queue refused the order. It is sent again on the next connection."""
        event.connection.close()

    def on_released(self, event: Event) -> None:
        """The queue has gone. The next connection declares it again."""
        event.connection.close()


class Consumer(Client):
    def begin(self, container: Container, connection: Connection) -> None:
        container.create_receiver(connection, QUEUE)

    def on_order(self, event: Event) -> None:
        print(bytes(event.message.body).decode(), flush=True)
        self.accept(event.delivery)


match sys.argv[1:]:
    case ["publish", *urls] if urls:
        Publisher().work_on_any(urls)
    case ["consume", *urls] if urls:
        Consumer().work_on_any(urls)
    case _:
        sys.exit("usage: proton_orders.py publish|consume URL...")
