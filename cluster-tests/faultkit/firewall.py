"""Cuts links between nodes that share one loopback interface."""

from __future__ import annotations

import re
from collections.abc import Iterable

from cluster import Node

from . import sandbox

FIRST_GROUP = 61000


class Firewall:
    """Each node runs under a group id of its own, which marks the connections that it dials.

    Packets are dropped on arrival, so that the sender sees silence rather than an error. Clients are never affected.
    """

    def __init__(self, nodes: list[Node]) -> None:
        """Call it before the nodes start."""
        sandbox.require("cutting links")
        for index, node in enumerate(nodes):
            node.group = FIRST_GROUP + index
        marks = "\n".join(f"ct state new meta skgid {node.group} ct mark set {node.group}" for node in nodes)
        self._apply(
            f"""table inet faults
            delete table inet faults
            table inet faults {{
                chain dial {{ type filter hook output priority 0; {marks}
                }}
                chain arrive {{ type filter hook input priority 0; }}
            }}"""
        )

    def cut(self, node: Node, others: Iterable[Node]) -> None:
        pairs = [pair for other in others for pair in ((node, other), (other, node))]
        self._apply(
            "\n".join(
                f"add rule inet faults arrive ct mark {dialler.group} "
                f"meta l4proto tcp ct original proto-dst {listener.cluster_port} counter drop"
                for dialler, listener in pairs
            )
        )

    def dropped(self) -> int:
        """Packets, since the cut."""
        rules = sandbox.run("nft", "list", "chain", "inet", "faults", "arrive")
        return sum(map(int, re.findall(r"packets (\d+)", rules)))

    def heal(self) -> None:
        self._apply("flush chain inet faults arrive")

    def _apply(self, script: str) -> None:
        sandbox.run("nft", "--file", "-", stdin=script + "\n")
