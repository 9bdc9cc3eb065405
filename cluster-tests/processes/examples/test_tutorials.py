"""Each tutorial, with its senders and receivers on different nodes."""

import itertools
import sys

import pytest


@pytest.fixture
def tutorial(cluster, examples, launch):
    nodes = itertools.cycle(cluster().nodes)

    class Tutorial:
        def __init__(self, name):
            self.script = examples / "tutorials" / f"{name}.py"

        def start(self, *arguments):
            return launch(sys.executable, self.script, *arguments, AMQP_URL=next(nodes).amqp_url)

        def receive(self, *arguments):
            receiver = self.start(*arguments)
            assert lines(receiver, 1) == ["waiting"]
            return receiver

        def send(self, *arguments):
            sender = self.start(*arguments)
            assert sender.wait() == 0
            return sender.stdout.read()

    return Tutorial


def lines(process, count):
    return [process.stdout.readline().rstrip("\n") for _ in range(count)]


def test_work_queue_keeps_tasks_until_a_worker_comes(tutorial):
    work_queue = tutorial("work_queue")
    work_queue.send("send", "resize")
    worker = work_queue.receive("work")
    work_queue.send("send", "upload")
    assert lines(worker, 2) == ["resize", "upload"]


def test_every_subscriber_gets_a_copy(tutorial):
    news = tutorial("publish_subscribe")
    listeners = [news.receive("listen"), news.receive("listen")]
    news.send("send", "hello")
    assert [lines(listener, 1) for listener in listeners] == [["hello"], ["hello"]]


def test_routing_gives_a_listener_only_its_keys(tutorial):
    routing = tutorial("routing")
    listener = routing.receive("listen", "error", "warning")
    for severity in "info", "error", "debug", "warning":
        routing.send("send", severity, "disk")
    assert lines(listener, 2) == ["error disk", "warning disk"]


def test_topics_give_a_listener_only_what_matches(tutorial):
    topics = tutorial("topics")
    listener = topics.receive("listen", "order.*.paid", "refund.#")
    for key in "order.paid", "order.eu.paid", "order.eu.sent", "refund":
        topics.send("send", key, "17")
    assert lines(listener, 2) == ["order.eu.paid 17", "refund 17"]


def test_rpc_answers(tutorial):
    rpc = tutorial("rpc")
    rpc.receive("serve")
    assert rpc.send("call", "12") == "144\n"
