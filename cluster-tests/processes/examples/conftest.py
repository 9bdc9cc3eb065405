import os
import pathlib
import subprocess

import pytest


@pytest.fixture(scope="session")
def examples():
    return pathlib.Path(__file__).parents[3] / "examples"


@pytest.fixture
def launch(cleanup):
    """Starts a program whose input and output are the test's. It is killed when the test ends."""

    def make(*command, **environment):
        process = cleanup.enter_context(
            subprocess.Popen(
                command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, env=os.environ | environment
            )
        )
        cleanup.callback(process.kill)
        return process

    return make
