"""A namespace of the tests' own in the current kubectl context, with Quorate and a client pod in it."""

from __future__ import annotations

import contextlib
import json
import os
import re
import secrets
import subprocess
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from faultkit.waiting import wait_for_none

HERE = Path(__file__).resolve().parent
DEPLOY = HERE.parents[2] / "deploy"
BROKERS = "--selector=app.kubernetes.io/name=quorate"
PATIENCE = 300
POLL_SECONDS = 1


def run(*command: str | Path, stdin: str = "") -> str:
    done = subprocess.run(command, input=stdin, capture_output=True, text=True, check=False)
    if done.returncode != 0:
        raise RuntimeError(f"{' '.join(map(str, command))}: {done.stderr}{done.stdout}")
    return done.stdout


def poll(missing: Callable[[], list[str]]) -> None:
    def after_a_rest() -> list[str]:
        time.sleep(POLL_SECONDS)
        return missing()

    wait_for_none(after_a_rest, PATIENCE)


def image(name: str) -> tuple[str, str]:
    """The repository and the tag under which `run` has given an image to the cluster."""
    return os.environ["IMAGE_PREFIX"] + name, os.environ["IMAGE_TAG"]


def with_test_images(manifest: Path) -> str:
    return re.sub(r"image: ([\w-]+).*", lambda line: "image: " + ":".join(image(line[1])), manifest.read_text())


class Namespace:
    def __init__(self, folder: Path) -> None:
        self.name = f"quorate-test-{secrets.token_hex(3)}"
        self.folder = folder
        self.command = ["kubectl", "--namespace", self.name]
        self.kubectl("create", "namespace", self.name)

    def close(self) -> None:
        self.kubectl("delete", "statefulset,pod", "--all")
        self.kubectl("delete", "namespace", self.name, "--wait=false")

    def kubectl(self, *arguments: str | Path, stdin: str = "") -> str:
        return run(*self.command, *arguments, stdin=stdin)

    def prepare(self) -> None:
        """Makes the Secret, and starts the client pod."""
        self.kubectl("label", "namespace", self.name, "pod-security.kubernetes.io/enforce=restricted")
        self.kubectl(
            "create", "secret", "generic", "quorate",
            f"--from-literal=cluster-secret={secrets.token_hex(32)}",
            f"--from-literal=admin-password={secrets.token_hex(16)}",
        )  # fmt: skip
        self.kubectl("wait", "--for=create", "serviceaccount/default")
        self.create_pod("client.yaml")

    def create_pod(self, file: str) -> None:
        pod = self.kubectl("create", "--filename=-", "--output=name", stdin=with_test_images(HERE / file))
        self.kubectl("wait", "--for=condition=Ready", pod.strip(), f"--timeout={PATIENCE}s")

    def apply(self, folder: str = ".") -> None:
        """Applies a folder of deploy/kubernetes, changing only the image."""
        repository, tag = image("quorate")
        kustomization = {
            "resources": [os.path.relpath(DEPLOY / "kubernetes" / folder, self.folder)],
            "images": [{"name": "quorate", "newName": repository, "newTag": tag}],
        }
        (self.folder / "kustomization.yaml").write_text(json.dumps(kustomization))
        self.kubectl("apply", "--kustomize", self.folder)

    def install_chart(self, *values: str) -> None:
        repository, tag = image("quorate")
        options = [f"--set-string={value}" for value in (f"image.repository={repository}", f"image.tag={tag}", *values)]
        run("helm", "install", "quorate", DEPLOY / "helm/quorate", "--namespace", self.name, *options)

    def pods(self) -> dict[str, Any]:
        listed = json.loads(self.kubectl("get", "pods", BROKERS, "--output=json"))["items"]
        return {pod["metadata"]["name"]: pod for pod in listed}

    def container(self, pod: str) -> Any:
        return self.pods()[pod]["status"]["containerStatuses"][0]

    def restarts(self) -> dict[str, int]:
        return {name: pod["status"]["containerStatuses"][0]["restartCount"] for name, pod in self.pods().items()}

    def quorate(self, pod: str, *arguments: str) -> str:
        return self.kubectl("exec", pod, "--", "quorate", *arguments)

    def await_cluster(self, size: int = 3) -> None:
        """Waits until just `size` pods are ready, and each sees just those as members, with every group at rest."""
        names = [f"quorate-{i}" for i in range(size)]

        def missing() -> list[str]:
            states = {name: _is_ready(pod) for name, pod in self.pods().items()}
            if states != dict.fromkeys(names, True):
                return [f"{size} ready pods, and not {states}"]
            for name in names:
                status = json.loads(self.quorate(name, "cluster", "status", "--json"))
                members = sorted((member["name"], member["ready"]) for member in status["members"])
                if members != [(each, True) for each in names] or any(group["moving"] for group in status["groups"]):
                    return [f"{name} to see a settled cluster, and not {status}"]
            return []

        poll(missing)

    def describe(self) -> str:
        text = self.kubectl("get", "pods,persistentvolumeclaims,events", "--output=wide")
        return text + self.kubectl("logs", BROKERS, "--prefix", "--tail=60", "--ignore-errors")


def _is_ready(pod: Any) -> bool:
    conditions = {each["type"]: each["status"] for each in pod["status"].get("conditions", [])}
    return conditions.get("Ready") == "True" and "deletionTimestamp" not in pod["metadata"]


class Traffic:
    """The near end of service_clients.py."""

    def __init__(self, namespace: Namespace, scheme: str = "amqp") -> None:
        self.confirmed = 0
        command = [*namespace.command, "exec", "--stdin", "client", "--", "python3", "service_clients.py", scheme]
        self._process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)

    def close(self) -> None:
        self._process.kill()
        self._process.communicate()

    def await_progress(self) -> None:
        self._ask("await_progress")

    @contextlib.contextmanager
    def exposed(self) -> Iterator[None]:
        """Only within this block may a client be disconnected. Afterwards all must be served again."""
        self._ask("expose")
        yield
        self._ask("restore")
        self.await_progress()

    def finish(self) -> Any:
        """Drains every queue, and returns the promises that were broken."""
        return self._ask("finish")

    def _ask(self, command: str) -> Any:
        assert self._process.stdin and self._process.stdout
        print(command, file=self._process.stdin, flush=True)
        line = self._process.stdout.readline()
        if not line:
            raise RuntimeError(f"the clients ended during {command}; their standard error says why")
        answer = json.loads(line)
        self.confirmed = answer["confirmed"]
        return answer["result"]
