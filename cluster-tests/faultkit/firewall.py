"""Cuts links between nodes that share one loopback interface."""

from __future__ import annotations

import re
from collections.abc import Iterable

from cluster import Node

from . import sandbox

FIRST_GROUP = 61000
DROP = "drop"
# The sender is told that the port is closed.
RESET = "reject with tcp reset"


class Firewall:
    """Each node runs under a group id of its own, which marks the connections that it dials.

    Packets are dropped on arrival, so that the sender sees silence rather than an error. Clients are never affected.
    """

    def __init__(self, nodes: list[Node]) -> None:
        """Call it before the nodes start."""
        groups = range(FIRST_GROUP, FIRST_GROUP + len(nodes))
        marks = "\n".join(f"ct state new meta skgid {group} ct mark set {group}" for group in groups)
        with sandbox.first_use("cutting links"):
            self._apply(
                f"""table inet faults
                delete table inet faults
                table inet faults {{
                    chain dial {{ type filter hook output priority 0; {marks}
                    }}
                    chain arrive {{ type filter hook input priority 0; }}
                }}"""
            )
        for node, group in zip(nodes, groups):
            node.group = group

    def cut(self, node: Node, others: Iterable[Node], verdict: str = DROP) -> None:
        self.block([pair for other in others for pair in ((node, other), (other, node))], verdict)

    def block(self, pairs: Iterable[tuple[Node, Node]], verdict: str = DROP) -> None:
        """Stops the connections that the first of each pair dials to the second."""
        spared = "tcp flags & rst == 0" if verdict == RESET else ""
        self._apply(
            "\n".join(
                f"add rule inet faults arrive ct mark {dialler.group} meta l4proto tcp "
                f"ct original proto-dst {listener.cluster_port} {spared} counter {verdict}"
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
