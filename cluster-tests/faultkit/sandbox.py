"""Private namespaces, so that firewall rules and mounts touch nothing else on the machine."""

from __future__ import annotations

import contextlib
import ctypes
import functools
import os
import shutil
import subprocess
from collections.abc import Iterator
from pathlib import Path

CLONE_NEWNS = 0x20000
CLONE_NEWNET = 0x40000000
TOOL_PATH = os.environ["PATH"] + ":/usr/sbin:/sbin"


class Unsupported(RuntimeError):
    """This machine or user cannot inflict the fault."""


class ToolFailed(RuntimeError):
    pass


def run(*command: str | Path, stdin: str = "") -> str:
    environment = os.environ | {"PATH": TOOL_PATH}
    try:
        return subprocess.run(command, input=stdin, env=environment, capture_output=True, text=True, check=True).stdout
    except FileNotFoundError:
        raise ToolFailed(f"{command[0]} is not installed") from None
    except subprocess.CalledProcessError as error:
        raise ToolFailed(f"{command[0]} failed: {error.stderr.strip()}") from None


@functools.cache
def enter() -> bool:
    """Gives this thread, and all that it starts later, its own loopback and mounts, if it may."""
    if not shutil.which("ip", path=TOOL_PATH) or ctypes.CDLL(None).unshare(CLONE_NEWNS | CLONE_NEWNET) != 0:
        return False
    run("ip", "link", "set", "lo", "up")
    try:
        run("mount", "--make-rprivate", "/")
    except ToolFailed:
        return False
    return True


def require(purpose: str) -> None:
    if not enter():
        raise Unsupported(f"{purpose} needs private network and mount namespaces, which need root and iproute2")


@contextlib.contextmanager
def first_use(purpose: str) -> Iterator[None]:
    """A tool that fails here is missing or forbidden. One that fails later is an error."""
    require(purpose)
    try:
        yield
    except ToolFailed as failure:
        raise Unsupported(f"{purpose} is not possible here: {failure}") from None
