"""A node whose wall clock can be made wrong while it runs. Its monotonic clock is left alone."""

from __future__ import annotations

from cluster import Node

DAY = 86_400


class WallClock:
    """It takes effect from the node's next start."""

    def __init__(self, node: Node) -> None:
        self._file = node.home / "clock"
        self.set_error(0)
        node.env |= {
            "LD_PRELOAD": "/usr/$LIB/faketime/libfaketimeMT.so.1",
            "FAKETIME_TIMESTAMP_FILE": str(self._file),
            "FAKETIME_CACHE_DURATION": "1",
            "FAKETIME_DONT_FAKE_MONOTONIC": "1",
            "FAKETIME_FORCE_MONOTONIC_FIX": "0",
        }

    def set_error(self, seconds: int) -> None:
        """The node notices within two seconds."""
        draft = self._file.with_suffix(".new")
        draft.write_text(f"{seconds:+d}\n")
        draft.replace(self._file)
