"""A shop's applications, which keep running while each is pointed at another broker."""

from __future__ import annotations

import contextlib
import itertools
import threading
import time
from collections import Counter
from collections.abc import Sequence
from typing import Any

import pika
from pika.exceptions import AMQPError

from faultkit.waiting import wait_for_none, wait_until

from .sites import QUORUM, Site

PERSISTENT = pika.BasicProperties(delivery_mode=2)
PREFETCH = 10
REPLY_SECONDS = 10


class Application:
    """A thread that takes steps on its site, and connects again after a failure."""

    def __init__(self, name: str, site: Site) -> None:
        self.name = name
        self.site: Site | None = site
        self.progress = 0
        self.failures: list[str] = []
        self._connected_to: Site | None = None
        self._thread = threading.Thread(target=self._run, daemon=True)

    def start(self) -> None:
        self._thread.start()

    def move(self, site: Site) -> None:
        self.site = site
        wait_until(lambda: self._connected_to is site, f"{self.name} to move")

    def stop(self) -> None:
        self.site = None
        self._thread.join()

    def _begin(self, channel: Any) -> None:
        """Once for each connection."""

    def _step(self, channel: Any) -> None:
        channel.connection.process_data_events(0.05)

    def _run(self) -> None:
        while site := self.site:
            try:
                with site.connect() as connection:
                    channel = connection.channel()
                    channel.confirm_delivery()
                    self._begin(channel)
                    self._connected_to = site
                    while self.site is site:
                        self._step(channel)
            except (AMQPError, StopIteration) as error:
                self.failures.append(repr(error))
                time.sleep(0.1)


class Publisher(Application):
    def __init__(self, name: str, site: Site, exchange: str, key: str) -> None:
        super().__init__(name, site)
        self.confirmed: set[bytes] = set()
        self._route = exchange, key
        self._numbers = itertools.count()

    def _step(self, channel: Any) -> None:
        body = f"{self.name} {next(self._numbers)}".encode()
        channel.basic_publish(*self._route, body, PERSISTENT)
        self.confirmed.add(body)
        self.progress += 1
        channel.connection.sleep(0.01)


class Consumer(Application):
    """It answers the messages that ask for that."""

    def __init__(self, name: str, site: Site, queue: str) -> None:
        super().__init__(name, site)
        self.received: list[bytes] = []
        self._queue = queue

    def _begin(self, channel: Any) -> None:
        channel.queue_declare(self._queue, passive=True)
        channel.basic_qos(prefetch_count=PREFETCH)
        channel.basic_consume(self._queue, self._on_message)

    def _on_message(self, channel: Any, method: Any, properties: Any, body: bytes) -> None:
        if properties.reply_to:
            channel.basic_publish("", properties.reply_to, body)
        self.received.append(body)
        channel.basic_ack(method.delivery_tag)
        self.progress += 1


class Caller(Application):
    def __init__(self, name: str, site: Site, is_direct: bool) -> None:
        super().__init__(name, site)
        self._is_direct = is_direct
        self._numbers = itertools.count()
        self._replies: set[bytes] = set()

    def _begin(self, channel: Any) -> None:
        self._address = "amq.rabbitmq.reply-to"
        if not self._is_direct:
            self._address = channel.queue_declare("", exclusive=True).method.queue
        channel.basic_consume(self._address, lambda *delivery: self._replies.add(delivery[3]), auto_ack=True)

    def _step(self, channel: Any) -> None:
        body = f"{self.name} {next(self._numbers)}".encode()
        channel.basic_publish("", "calls", body, pika.BasicProperties(reply_to=self._address))
        deadline = time.monotonic() + REPLY_SECONDS
        while body not in self._replies and time.monotonic() < deadline:
            channel.connection.process_data_events(0.05)
        if body in self._replies:
            self.progress += 1
        else:
            self.failures.append(f"no reply to {body!r}")
        channel.connection.sleep(0.02)


class Shop:
    def __init__(self, site: Site, cleanup: contextlib.ExitStack) -> None:
        for name in "work", "orders", "everything", "calls":
            site.vhost.queue(name, QUORUM if name in ("work", "orders") or len(site.bed.nodes) > 1 else {})
        site.vhost.exchange("events", "topic")
        site.vhost.bind("events", "orders", "order.*")
        site.vhost.bind("events", "everything", "#")
        self._tasks = [Publisher(f"tasks-{number}", site, "", "work") for number in (1, 2)]
        self._events = Publisher("events", site, "events", "order.paid")
        self._workers = [Consumer(f"worker-{number}", site, "work") for number in (1, 2)]
        self._readers = [Consumer(queue, site, queue) for queue in ("orders", "everything")]
        self.applications: list[Application] = [
            *self._tasks, self._events, *self._workers, *self._readers, Consumer("server", site, "calls"),
            Caller("caller", site, is_direct=False), Caller("direct-caller", site, is_direct=True),
        ]
        for application in self.applications:
            application.start()
            cleanup.callback(application.stop)

    def await_progress(self) -> None:
        """Either worker may get all the work."""
        groups: list[Sequence[Application]] = [self._workers]
        groups += [[each] for each in self.applications if each not in self._workers]

        def progress() -> dict[str, int]:
            return {group[0].name: sum(each.progress for each in group) for group in groups}

        before = progress()
        wait_for_none(lambda: [name for name, now in progress().items() if now < before[name] + 3])

    def close(self) -> int:
        """Waits for every confirmed message, and returns how many came twice."""
        for publisher in *self._tasks, self._events:
            publisher.stop()
        expected = [(self._workers, self._tasks), *(([reader], [self._events]) for reader in self._readers)]

        def received(consumers: list[Consumer]) -> Counter[bytes]:
            return Counter(body for consumer in consumers for body in consumer.received.copy())

        wait_for_none(lambda: [
            f"{consumers[0].name} to get {len(missing)}, such as {min(missing)!r}"
            for consumers, publishers in expected
            for publisher in publishers
            if (missing := publisher.confirmed - received(consumers).keys())
        ])
        return sum(count - 1 for consumers, _ in expected for count in received(consumers).values())

    def failures(self) -> dict[str, list[str]]:
        return {each.name: each.failures for each in self.applications if each.failures}
