from __future__ import annotations

import time
from collections.abc import Callable

PATIENCE = 60.0
"""Seconds. Far more than anything takes, so that only a hang exceeds it on a busy machine."""


class GaveUp(RuntimeError):
    pass


def wait_until(condition: Callable[[], object], what: str, patience: float = PATIENCE) -> None:
    wait_for_none(lambda: [] if condition() else [what], patience)


def wait_for_none(missing: Callable[[], list[str]], patience: float = PATIENCE) -> None:
    """Polls until `missing` names nothing."""
    deadline = time.monotonic() + patience
    while names := missing():
        if time.monotonic() > deadline:
            raise GaveUp(f"gave up waiting for {'; '.join(names)}")
        time.sleep(0.01)
