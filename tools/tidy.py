#!/usr/bin/python3
"""Run clang-tidy on the C++ sources that have not passed it in their present form.

The sources of a folder are checked as one file, as they are compiled. A pass is remembered outside the checkout, under
a hash of all that could change the verdict: those sources, the project headers that they include, the compile command,
the checks, and the installed compilers and libraries.
"""

from __future__ import annotations

import argparse
import functools
import hashlib
import json
import os
import re
import shlex
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
CLANG_TIDY = "clang-tidy-22"
CONFIGURATION = ROOT / ".clang-tidy"
PASSED = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "quorate/tidy"
INCLUDE = re.compile(r'^#include "([^"]+)"', re.MULTILINE)


@dataclass(frozen=True)
class Unit:
    """The sources that one command compiles."""

    sources: tuple[Path, ...]
    flags: tuple[str, ...]


def read_units(build: Path) -> list[Unit]:
    units = []
    for entry in json.loads((build / "compile_commands.json").read_text()):
        file = Path(entry["file"])
        if not file.is_relative_to(build):
            sources = [file]
        elif file.parent.name == "Unity":
            sources = [Path(name) for name in INCLUDE.findall(file.read_text())]
        else:
            continue
        words = shlex.split(entry["command"])
        # The flags are GCC's, and so is the say on compiler warnings.
        flags = *words[1 : words.index("-o")], "-w", f"-iquote{sources[0].parent}"
        units.append(Unit(tuple(sources), flags))
    return units


def join(sources: tuple[Path, ...]) -> tuple[str, list[str]]:
    """Returns their text, and where each of its lines is from. Some checks would pass over an included source."""
    lines: list[str] = []
    places: list[str] = []
    for source in sources:
        included = {line for line in lines if line.startswith("#include")}
        for number, line in enumerate(source.read_text().split("\n"), 1):
            lines.append("" if line in included else line)
            places.append(f"{source}:{number}")
    return "\n".join(lines), places


def toolchain() -> str:
    packages = [CLANG_TIDY, "libstdc++-*-dev", "libabsl-dev", "libgrpc++-dev", "librocksdb-dev", "libboost1.*-dev"]
    versions = subprocess.run(["dpkg-query", "--show", *packages], capture_output=True, text=True, check=False)
    return versions.stdout + CONFIGURATION.read_text()


class Linter:
    def __init__(self, build: Path) -> None:
        self._build = build
        self._toolchain = toolchain()

    def check(self, unit: Unit) -> bool:
        stamp = PASSED / self._fingerprint(unit)
        if stamp.exists():
            return True
        text, places = join(unit.sources)
        with tempfile.NamedTemporaryFile("w", suffix=".cc") as joined:
            joined.write(text)
            joined.flush()
            command = [CLANG_TIDY, "--quiet", f"--config-file={CONFIGURATION}", joined.name, "--", *unit.flags]
            done = subprocess.run(command, capture_output=True, text=True, check=False)
        if done.returncode:
            place = re.compile(re.escape(joined.name) + r":(\d+)")
            print(place.sub(lambda found: places[int(found[1]) - 1], done.stdout or done.stderr), end="", flush=True)
            return False
        stamp.touch()
        return True

    def _fingerprint(self, unit: Unit) -> str:
        files = set(unit.sources)
        waiting = list(files)
        while waiting:
            found = self._includes(waiting.pop()) - files
            files |= found
            waiting += found
        digest = hashlib.sha256((self._toolchain + " ".join(unit.flags).replace(str(ROOT), "")).encode())
        for file in sorted(files):
            digest.update(file.read_bytes())
        return digest.hexdigest()

    @functools.cache
    def _includes(self, file: Path) -> frozenset[Path]:
        folders = file.parent, ROOT, self._build / "generated"
        paths = (folder / name for name in INCLUDE.findall(file.read_text()) for folder in folders)
        return frozenset(path for path in paths if path.is_file())


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, required=True, help="a configured build folder")
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    parser.add_argument("files", nargs="*", type=Path, help="default: all; a header is checked through its users")
    options = parser.parse_args()
    build = options.build.resolve()
    units = read_units(build)
    if wanted := {file.resolve() for file in options.files}:
        if unknown := wanted.difference(*(unit.sources for unit in units)):
            parser.error(f"not part of the build: {' '.join(map(str, sorted(unknown)))}")
        units = [unit for unit in units if not wanted.isdisjoint(unit.sources)]
    PASSED.mkdir(parents=True, exist_ok=True)
    with ThreadPoolExecutor(options.jobs) as pool:
        failures = list(pool.map(Linter(build).check, units)).count(False)
    print(f"clang-tidy: {failures} of {len(units)} units have findings")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
