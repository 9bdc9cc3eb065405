"""A cluster, and the things that an operator or bad luck can do to it."""

from __future__ import annotations

import contextlib
import shutil
import signal
import subprocess
from collections.abc import Sequence

from cluster import Cluster, Node, quorate_binary

from .disk import SIZE, Disk
from .firewall import Firewall
from .waiting import PATIENCE, wait_for_none


def quorate(*arguments: object, stdin: str = "") -> subprocess.CompletedProcess[str]:
    """Runs the binary to its end."""
    command = [str(quorate_binary()), *map(str, arguments)]
    return subprocess.run(command, input=stdin, capture_output=True, text=True, timeout=PATIENCE, check=False)


class Testbed(Cluster):
    __test__ = False
    firewall: Firewall

    def __init__(
        self,
        kind: str,
        size: int,
        base_port: int,
        flags: Sequence[str] = (),
        with_firewall: bool = False,
        with_disks: bool = False,
        disk_size: int = SIZE,
        with_streams: bool = False,
        protocols: Sequence[str] = (),
    ) -> None:
        super().__init__(kind, size, base_port, with_streams, protocols)
        self.disks: dict[str, Disk] = {}
        self._flags = list(flags)
        self._with_firewall = with_firewall
        self._with_disks = with_disks
        self._disk_size = disk_size

    def __exit__(self, *_: object) -> None:
        self.kill(*self.nodes)
        while self.disks:
            self.disks.popitem()[1].remove()
        super().__exit__()

    def configure(self) -> None:
        super().configure()
        if self._with_firewall:
            self.firewall = Firewall(self.nodes)
        for node in self.nodes:
            node.argv += self._flags
            if self._with_disks:
                self.disks[node.name] = Disk(node.data, self._disk_size)

    def others(self, node: Node) -> list[Node]:
        return [other for other in self.nodes if other is not node and other.process]

    def add_node(self, peers: list[Node], *flags: str) -> Node:
        """A Quorate node that is not started yet."""
        node = self.make_node(len(self.nodes))
        node.argv = [*self.quorate_command(node, peers), *self._flags, *flags]
        self.nodes.append(node)
        return node

    def start(self, *nodes: Node) -> None:
        for node in nodes:
            node.start()
        for node in nodes:
            self.wait_ready(node, PATIENCE * 2)

    def kill(self, *nodes: Node) -> None:
        for node in nodes:
            node.signal(signal.SIGKILL)
        for node in nodes:
            node.kill()

    def terminate(self, node: Node) -> int:
        node.signal(signal.SIGTERM)
        return self.await_exit(node)

    def await_exit(self, node: Node) -> int:
        assert node.process
        status = node.process.wait(PATIENCE)
        node.process = None
        return status

    def cut_power(self, *nodes: Node) -> None:
        self.kill(*nodes)
        for node in nodes:
            self.disks[node.name].lose_power()

    def wipe(self, node: Node) -> None:
        assert not node.process
        for entry in node.data.iterdir():
            shutil.rmtree(entry) if entry.is_dir() else entry.unlink()

    def is_ready(self, node: Node) -> bool:
        try:
            node.get("/readyz")
        except OSError:
            return False
        return True

    def catalog_leader(self) -> Node:
        leaders: list[str] = []

        def missing() -> list[str]:
            leaders.append(self.status(self.nodes[0])["groups"][0]["leader"])
            return [] if leaders[-1] else ["the catalog to have a leader"]

        wait_for_none(missing)
        return next(node for node in self.nodes if node.name == leaders[-1])

    def stored_bytes(self, node: Node) -> int:
        total = 0
        for file in node.data.rglob("*"):
            with contextlib.suppress(FileNotFoundError):
                total += file.stat().st_size
        return total

    def await_members(self, members: Sequence[Node]) -> None:
        """Waits until just these are the members, and every group has as many voters among them as it can."""
        names = sorted(node.name for node in members)

        def missing() -> list[str]:
            status = self.status(members[0])
            if sorted(member["name"] for member in status["members"] if member["ready"]) != names:
                return [f"{names} to be ready in {status['members']}"]
            if len(status["members"]) != len(names):
                return [f"the others to leave {status['members']}"]
            return [
                f"{group} to settle"
                for group in status["groups"]
                if group["moving"]
                or not group["leader"]
                or len(group["replicas"]) < min(3, len(names))
                or not all(replica["voter"] and replica["member"] in names for replica in group["replicas"])
            ]

        wait_for_none(missing)
