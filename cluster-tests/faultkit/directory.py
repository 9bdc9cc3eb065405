"""Debian's slapd on loopback, with a few people and groups. `./dev faults` unpacks it."""

from __future__ import annotations

import platform
import socket
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path

from . import certificates
from .waiting import wait_until

TOOLS = Path(__file__).resolve().parents[2] / "build/tools"
LIBRARIES = TOOLS / f"usr/lib/{platform.machine()}-linux-gnu"
BASE = "dc=example,dc=com"
PEOPLE = f"ou=people,{BASE}"
GROUPS = f"ou=groups,{BASE}"
READER = f"cn=reader,{BASE}"
PASSWORD = "of the directory"


def dn_of(person: str) -> str:
    escaped = "".join(letter if letter.isalnum() else f"\\{ord(letter):02x}" for letter in person)
    return f"uid={escaped},{PEOPLE}"


class Directory:
    """Everyone has PASSWORD. It takes that only over TLS: by StartTLS on `port`, or on the next port."""

    def __init__(self, home: Path, port: int) -> None:
        self.home, self.port = home, port
        self.process: subprocess.Popen[bytes] | None = None
        signer = certificates.authority("directory")
        self.ca_file = signer.save(home, "ca")[0]
        self._certificate, self._key = certificates.issue(signer, "slapd").save(home, "slapd")
        self._starts = 0

    def start(self, groups: Mapping[str, Sequence[str]], others: Sequence[str] = ()) -> None:
        """Replaces a server that runs, and its entries."""
        self.stop()
        self._starts += 1
        data = self.home / f"data-{self._starts}"
        data.mkdir()
        (data / "slapd.conf").write_text(
            "".join(f"include {TOOLS}/etc/ldap/schema/{name}.schema\n" for name in ("core", "cosine"))
            + f"TLSCertificateFile {self._certificate}\nTLSCertificateKeyFile {self._key}\nsecurity simple_bind=128\n"
            f"allow bind_anon_dn\nmodulepath {TOOLS}/usr/lib/ldap\nmoduleload back_mdb\n"
            f"database mdb\nsuffix {BASE}\ndirectory {data}\n"
        )
        account = f"objectClass: simpleSecurityObject\nuserPassword: {PASSWORD}"
        entries = [f"dn: {BASE}\nobjectClass: domain", f"dn: {READER}\nobjectClass: organizationalRole\n{account}"]
        entries += [f"dn: {unit}\nobjectClass: organizationalUnit" for unit in (PEOPLE, GROUPS)]
        people = {*others, *(person for members in groups.values() for person in members)}
        entries += [f"dn: {dn_of(person)}\nobjectClass: account\n{account}" for person in people]
        for group, members in groups.items():
            lines = "".join(f"\nmember: {dn_of(person)}" for person in members)
            entries.append(f"dn: cn={group},{GROUPS}\nobjectClass: groupOfNames{lines}")
        slapd = ["env", f"LD_LIBRARY_PATH={LIBRARIES}", str(TOOLS / "usr/sbin/slapd")]
        settings = ["-f", str(data / "slapd.conf")]
        subprocess.run([*slapd, "-T", "add", *settings], input="\n\n".join(entries) + "\n", text=True, check=True)
        urls = f"ldap://127.0.0.1:{self.port} ldaps://127.0.0.1:{self.port + 1}"
        self.process = subprocess.Popen(["setpriv", "--pdeathsig", "KILL", *slapd, *settings, "-h", urls, "-d", "0"])
        wait_until(self._listens, "slapd")

    def stop(self) -> None:
        if self.process:
            self.process.kill()
            self.process.wait()
            self.process = None

    def _listens(self) -> bool:
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port + 1)) == 0
