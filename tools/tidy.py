#!/usr/bin/python3
"""Run clang-tidy on the C++ sources that have not passed it in their present form.

A pass is remembered outside the checkout, under a hash of all that could change the verdict: the source, the project
headers that it includes, its compile command, the checks, and the installed compilers and libraries.
"""

from __future__ import annotations

import argparse
import functools
import hashlib
import json
import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
CLANG_TIDY = "clang-tidy-22"
PASSED = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "quorate/tidy"
INCLUDE = re.compile(r'^#include "([^"]+)"', re.MULTILINE)
# The compile commands are GCC's, and so is the say on compiler warnings.
ARGUMENTS = ["--quiet", "--extra-arg=-w"]


def toolchain() -> str:
    packages = [CLANG_TIDY, "libstdc++-*-dev", "libabsl-dev", "libgrpc++-dev", "librocksdb-dev", "libboost1.*-dev"]
    versions = subprocess.run(["dpkg-query", "--show", *packages], capture_output=True, text=True, check=False)
    return versions.stdout + (ROOT / ".clang-tidy").read_text() + " ".join(ARGUMENTS)


class Linter:
    def __init__(self, build: Path) -> None:
        self._build = build
        self._toolchain = toolchain()
        database = json.loads((build / "compile_commands.json").read_text())
        self.commands: dict[Path, str] = {
            Path(entry["file"]): entry["command"] for entry in database if not Path(entry["file"]).is_relative_to(build)
        }

    def check(self, source: Path) -> bool:
        stamp = PASSED / self._fingerprint(source)
        if stamp.exists():
            return True
        done = subprocess.run(
            [CLANG_TIDY, "-p", str(self._build), *ARGUMENTS, str(source)], capture_output=True, text=True, check=False
        )
        if done.returncode:
            print(done.stdout or done.stderr, end="", flush=True)
            return False
        stamp.touch()
        return True

    def _fingerprint(self, source: Path) -> str:
        files = {source}
        waiting = [source]
        while waiting:
            found = self._includes(waiting.pop()) - files
            files |= found
            waiting += found
        digest = hashlib.sha256((self._toolchain + self.commands[source].replace(str(ROOT), "")).encode())
        for file in sorted(files):
            digest.update(file.read_bytes())
        return digest.hexdigest()

    @functools.cache
    def _includes(self, file: Path) -> frozenset[Path]:
        folders = ROOT, self._build / "generated"
        paths = (folder / name for name in INCLUDE.findall(file.read_text()) for folder in folders)
        return frozenset(path for path in paths if path.is_file())


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, required=True, help="a configured build folder")
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    parser.add_argument("files", nargs="*", type=Path, help="default: all; a header is checked through its users")
    options = parser.parse_args()
    linter = Linter(options.build.resolve())
    sources = [file.resolve() for file in options.files] or list(linter.commands)
    if unknown := [str(source) for source in sources if source not in linter.commands]:
        parser.error(f"not part of the build: {' '.join(unknown)}")
    PASSED.mkdir(parents=True, exist_ok=True)
    with ThreadPoolExecutor(options.jobs) as pool:
        failures = list(pool.map(linter.check, sources)).count(False)
    print(f"clang-tidy: {failures} of {len(sources)} files have findings")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
