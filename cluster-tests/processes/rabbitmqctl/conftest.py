import os
import subprocess

import pytest

from cluster import quorate_binary
from faultkit.waiting import PATIENCE

NAMES = "rabbitmqctl", *(f"rabbitmq-{name}" for name in ["diagnostics", "plugins", "queues", "streams", "upgrade"])


@pytest.fixture(scope="session")
def tools(tmp_path_factory):
    """A folder with the links that the package has."""
    folder = tmp_path_factory.mktemp("tools")
    for name in NAMES:
        (folder / name).symlink_to(quorate_binary())
    return folder


@pytest.fixture
def tool(tools):
    """Runs a command line against a node, with no login unless the variables give one."""

    def run(node, *words, status=0, **variables):
        environment = os.environ | ({"QUORATE_URL": node.http_url} if node else {}) | variables
        done = subprocess.run(
            [tools / words[0], *words[1:]], env=environment, capture_output=True, text=True, timeout=PATIENCE
        )
        assert done.returncode == status, done.stderr
        return done.stderr if status else done.stdout

    return run
