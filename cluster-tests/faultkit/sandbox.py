"""Private namespaces, so that firewall rules and mounts touch nothing else on the machine."""

from __future__ import annotations

import ctypes
import functools
import os
import subprocess
from pathlib import Path

CLONE_NEWNS = 0x20000
CLONE_NEWNET = 0x40000000


class Unsupported(RuntimeError):
    """This machine or user cannot inflict the fault."""


def run(*command: str | Path, stdin: str = "") -> str:
    """Runs a system tool, which may well be missing or forbidden."""
    environment = os.environ | {"PATH": os.environ["PATH"] + ":/usr/sbin:/sbin"}
    try:
        return subprocess.run(command, input=stdin, env=environment, capture_output=True, text=True, check=True).stdout
    except FileNotFoundError:
        raise Unsupported(f"{command[0]} is not installed") from None
    except subprocess.CalledProcessError as error:
        raise Unsupported(f"{command[0]} failed: {error.stderr.strip()}") from None


@functools.cache
def enter() -> bool:
    """Gives this process its own loopback and mounts, if it may. Call it before starting a thread."""
    if ctypes.CDLL(None).unshare(CLONE_NEWNS | CLONE_NEWNET) != 0:
        return False
    run("mount", "--make-rprivate", "/")
    run("ip", "link", "set", "lo", "up")
    return True


def require(purpose: str) -> None:
    if not enter():
        raise Unsupported(f"{purpose} needs private network and mount namespaces, which need root")
