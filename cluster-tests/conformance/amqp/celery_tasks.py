"""The application that test_celery.py runs in a worker. It sets nothing that is special to a broker."""

import os
import time

from celery import Celery


def make_app(url, queue):
    app = Celery(broker=url, backend="rpc://")
    app.conf.update(task_default_queue=queue, control_exchange=queue, worker_prefetch_multiplier=1)

    @app.task(name="add")
    def add(left, right):
        return left + right

    @app.task(name="clock")
    def clock():
        return time.time()

    @app.task(name="stubborn", bind=True)
    def stubborn(task):
        if task.request.retries < 2:
            raise task.retry(countdown=0.1)
        return task.request.retries

    return app


if __name__ == "__main__":
    make_app(os.environ["WORKER_URL"], os.environ["WORKER_QUEUE"]).worker_main(["worker", "--concurrency=1"])
