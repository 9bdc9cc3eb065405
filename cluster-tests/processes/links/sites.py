"""One end of a link: a virtual host in a cluster of either broker."""

from __future__ import annotations

import itertools
from collections.abc import Iterable
from typing import Any

import pika

from cluster import DIRECT, Node
from conformance.management.management_support import Api, Vhost, quote
from faultkit.testbed import Testbed
from faultkit.waiting import PATIENCE, wait_for_none, wait_until
from operating import api_of

METRICS_OFFSET = 30
PASSWORD = "s3cr3t/@word"
QUORUM = {"x-queue-type": "quorum"}


class Site:
    def __init__(self, bed: Testbed, name: str) -> None:
        self.bed = bed
        self.name = name
        self.api.put(f"vhosts/{self.vhost}")
        self.api.put("users/linker", {"password": PASSWORD, "tags": "policymaker"})
        for user in "guest", "linker":
            self.vhost.grant(user)

    @property
    def node(self) -> Node:
        return next(node for node in self.bed.nodes if node.process)

    @property
    def api(self) -> Api:
        return api_of(self.node)

    @property
    def vhost(self) -> Vhost:
        return Vhost(self.api, self.name)

    def uris(self, seen_from: Site | None = None) -> list[str]:
        if seen_from is self:
            return [f"amqp:///{quote(self.name)}"]
        return [f"amqp://linker:{quote(PASSWORD)}@127.0.0.1:{n.amqp_port}/{quote(self.name)}" for n in self.bed.nodes]

    def connect(self) -> Any:
        return pika.BlockingConnection(pika.ConnectionParameters("127.0.0.1", self.node.amqp_port, self.name))

    def channel(self) -> Any:
        channel = self.connect().channel()
        channel.confirm_delivery()
        return channel

    def depth(self, queue: str) -> int:
        with self.connect() as connection:
            return int(connection.channel().queue_declare(queue, passive=True).method.message_count)

    def await_depth(self, queue: str, count: int) -> None:
        wait_for_none(lambda: [] if (now := self.depth(queue)) == count else [f"{count} in {queue}, not {now}"])

    def fill(self, queue: str, bodies: Iterable[bytes]) -> None:
        with self.connect() as connection:
            channel = connection.channel()
            channel.tx_select()
            for number, body in enumerate(bodies, 1):
                channel.basic_publish("", queue, body, pika.BasicProperties(delivery_mode=2))
                if number % 1000 == 0:
                    channel.tx_commit()
            channel.tx_commit()

    def take(self, queue: str, count: int) -> list[Any]:
        """Waits for that many deliveries, each a method, properties and a body."""
        with self.connect() as connection:
            channel = connection.channel()
            channel.basic_qos(prefetch_count=min(count, 1000))
            taken: list[Any] = []
            for delivery in itertools.islice(channel.consume(queue, inactivity_timeout=PATIENCE), count):
                assert delivery[0], f"only {len(taken)} of {count} have reached {queue}"
                taken.append(delivery)
                if len(taken) % 500 == 0 or len(taken) == count:
                    channel.basic_ack(delivery[0].delivery_tag, multiple=True)
            return taken

    def bodies(self, queue: str, count: int) -> list[bytes]:
        return [body for _, _, body in self.take(queue, count)]

    def shovel(self, source: Site, destination: Site, name: str = "mover", **settings: Any) -> None:
        value = {"src-uri": source.uris(self), "dest-uri": destination.uris(self), "reconnect-delay": 1}
        self._put("shovel", name, value, settings)

    def federate(self, upstream: Site, pattern: str, **settings: Any) -> None:
        self._put("federation-upstream", "origin", {"uri": upstream.uris(), "reconnect-delay": 1}, settings)
        self.vhost.policy("federate", pattern, {"federation-upstream-set": "all"}, apply_to="all")

    def links(self) -> list[dict[str, Any]]:
        return list(self.api.get(f"links/{self.vhost}"))

    def await_link(self, state: str, error: str = "") -> dict[str, Any]:
        """For the one link of a Quorate site."""
        seen: list[dict[str, Any]] = []

        def missing() -> list[str]:
            seen[:] = self.links()
            is_so = len(seen) == 1 and seen[0]["state"] == state and error in (seen[0]["error"] or "")
            return [] if is_so else [f"a link that is {state} {error} in {seen}"]

        wait_for_none(missing)
        return seen[0]

    def await_binding_from(self, exchange: str, count: int = 1) -> None:
        path = f"exchanges/{self.vhost}/{quote(exchange)}/bindings/source"

        def count_those_of_links() -> int:
            reply = self.api.request("GET", path)
            found = reply.json() if reply.ok else []
            return sum(each["destination"].startswith(("federation: ", "shovel: ", "amq.gen")) for each in found)

        wait_until(lambda: count_those_of_links() == count, f"{count} bindings of a link from {exchange}")

    def metrics(self) -> str:
        with DIRECT.open(f"http://127.0.0.1:{self.node.amqp_port + METRICS_OFFSET}/metrics") as reply:
            return str(reply.read().decode())

    def names(self, kind: str) -> set[str]:
        return {each["name"] for each in self.api.get(f"{kind}/{self.vhost}")}

    def _put(self, component: str, name: str, value: dict[str, Any], settings: dict[str, Any]) -> None:
        value |= {key.replace("_", "-"): setting for key, setting in settings.items()}
        self.api.put(f"parameters/{component}/{self.vhost}/{name}", {"value": value})


def numbered(count: int, size: int = 0) -> list[bytes]:
    return [b"%d" % number + b"." * size for number in range(count)]
