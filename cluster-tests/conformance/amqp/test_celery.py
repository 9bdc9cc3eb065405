"""A real, unmodified Celery worker, on another node than the application that calls it."""

import contextlib
import os
import signal
import subprocess
import sys
import time

import celery_tasks
import pytest

pytestmark = [pytest.mark.extensions, pytest.mark.timeout(120)]

WORKER_PATIENCE = 60
"""Seconds to wait for a result, which may include the start of a worker."""


@pytest.fixture
def task_queue(broker):
    name = broker.queue_name()
    broker.exchanges += [name, f"{name}.pidbox", f"reply.{name}.pidbox"]
    return name


@pytest.fixture
def app(amqp_urls, task_queue):
    with celery_tasks.make_app(amqp_urls[0], task_queue) as app:
        yield app
        app.backend.result_consumer.stop()


@pytest.fixture
def worker(amqp_urls, task_queue):
    settings = {"WORKER_URL": amqp_urls[-1], "WORKER_QUEUE": task_queue, "C_FORCE_ROOT": "1"}
    command = [sys.executable, celery_tasks.__file__]
    process = subprocess.Popen(command, env=os.environ | settings, start_new_session=True)
    yield process
    with contextlib.suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGKILL)
    process.wait()


def test_worker_runs_tasks_countdowns_and_retries_and_answers_remote_control(app, worker):
    results = [app.send_task("add", (number, 1)) for number in range(20)]
    assert [result.get(WORKER_PATIENCE) for result in results] == list(range(1, 21))

    due = time.time() + 0.5
    assert app.send_task("clock", countdown=0.5).get(WORKER_PATIENCE) >= due
    assert app.send_task("stubborn").get(WORKER_PATIENCE) == 2

    (reply,) = app.control.ping(timeout=WORKER_PATIENCE, limit=1)
    assert list(reply.values()) == [{"ok": "pong"}]


def test_pending_countdowns_block_no_task_and_outlive_their_worker(app, worker, task_queue, declarer):
    """A worker holds countdown tasks unacknowledged, and raises its running consumer's prefetch for each."""
    for _ in range(10):
        app.send_task("clock", countdown=3600)
    assert app.send_task("add", (2, 3)).get(WORKER_PATIENCE) == 5
    declarer.wait_for_counts(task_queue, ready=0, consumers=1)

    worker.terminate()
    assert worker.wait(WORKER_PATIENCE) == 0
    declarer.wait_for_counts(task_queue, ready=10)
