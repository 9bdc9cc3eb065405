"""A file system of a node's own, which can lose power, fill up or hang."""

from __future__ import annotations

import contextlib
import errno
import fcntl
import os
import struct
from collections.abc import Iterator
from pathlib import Path

from . import sandbox

SIZE = 512 << 20
LOOP_MAJOR = 7
# From <linux/fs.h> and <linux/ext4.h>.
FIFREEZE = 0xC0045877
FITHAW = 0xC0045878
EXT4_IOC_SHUTDOWN = 0x8004587D
EXT4_GOING_FLAGS_NOLOGFLUSH = 2


class Disk:
    """ext4 on a loop device, mounted at `path`."""

    def __init__(self, path: Path, size: int = SIZE) -> None:
        self._path = path
        self._image = path.with_suffix(".ext4")
        self._ballast = path / "ballast"
        path.mkdir()
        with self._image.open("wb") as image:
            image.truncate(size)
        with sandbox.first_use("a disk on a loop device"):
            sandbox.run("mkfs.ext4", "-q", "-m", "0", "-b", "4096", "-E", "lazy_journal_init=1", self._image)
            self._mount()

    def remove(self) -> None:
        sandbox.run("umount", self._path)

    def lose_power(self) -> None:
        """Forgets all that was not synced. Kill the node first."""
        self._control(EXT4_IOC_SHUTDOWN, EXT4_GOING_FLAGS_NOLOGFLUSH)
        self.remove()
        self._mount()

    @contextlib.contextmanager
    def stalled(self) -> Iterator[None]:
        self._control(FIFREEZE)
        try:
            yield
        finally:
            self._control(FITHAW)

    def fill(self, leaving: int = 0) -> None:
        with self._ballast.open("ab") as ballast:
            usage = os.statvfs(self._path)
            size = usage.f_bavail * usage.f_frsize - leaving if leaving else SIZE
            try:
                os.posix_fallocate(ballast.fileno(), ballast.tell(), size)
            except OSError as error:
                if error.errno != errno.ENOSPC:  # ext4 keeps what it could allocate
                    raise

    def make_room(self) -> None:
        self._ballast.unlink()

    def _mount(self) -> None:
        # The options keep ext4 from writing anything that the node did not sync.
        sandbox.run("mount", "-o", "loop,noauto_da_alloc,commit=600,noinit_itable", self._image, self._path)

    def _control(self, request: int, argument: int = 0) -> None:
        descriptor = os.open(self._path, os.O_RDONLY | os.O_DIRECTORY)
        try:
            # On any other file system, the request would stop the whole machine.
            if not self._path.is_mount() or os.major(os.fstat(descriptor).st_dev) != LOOP_MAJOR:
                raise RuntimeError(f"{self._path} is not a mounted loop device")
            fcntl.ioctl(descriptor, request, struct.pack("I", argument))
        finally:
            os.close(descriptor)
