import contextlib

import pytest
from namespace import Namespace, Traffic

open_namespaces = []


def pytest_addoption(parser):
    parser.addoption("--memory-mib", type=int, default=256, help="the pods' memory limit under the backlog")


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport():
    report = (yield).get_result()
    if report.failed:
        report.sections += [(f"namespace {each.name}", each.describe()) for each in open_namespaces]


@pytest.fixture(scope="class")
def namespace(tmp_path_factory):
    """The tests of one class share it."""
    with contextlib.closing(Namespace(tmp_path_factory.mktemp("kustomization"))) as made:
        open_namespaces.append(made)
        yield made
        open_namespaces.remove(made)


@pytest.fixture
def traffic(namespace):
    """Starts clients, which wait for the Service."""
    with contextlib.ExitStack() as stack:
        yield lambda *arguments: stack.enter_context(contextlib.closing(Traffic(namespace, *arguments)))
