"""Look-ahead shows only as speed. Each worker first gets through enough messages to have some reserved for it."""

import socket
import threading

import pika
import pytest

from faultkit.clients import parameters
from faultkit.waiting import PATIENCE, wait_until

QUEUE = "jobs"
COUNT = 1000
QUICK = 300


class Worker:
    """Has a prefetch of 1, and holds its last message until it takes the next."""

    def __init__(self, node):
        self.connection = pika.BlockingConnection(parameters(node))
        self.channel = self.connection.channel()
        self.channel.basic_qos(prefetch_count=1)
        self.channel.basic_consume(QUEUE, self._on_delivery)
        self.received = []
        self.redelivered = []
        self._tag = None

    def _on_delivery(self, _channel, method, _properties, body):
        assert self._tag is None, "it holds more than its prefetch"
        self._tag = method.delivery_tag
        self.received.append(int(body))
        if method.redelivered:
            self.redelivered.append(int(body))

    def acknowledge(self):
        if self._tag is not None:
            self.channel.basic_ack(self._tag)
            self._tag = None

    def requeue(self):
        self.channel.basic_nack(self._tag)
        self._tag = None

    def take(self, count):
        for _ in range(count):
            self.acknowledge()
            self.connection.process_data_events(time_limit=PATIENCE)
            assert self._tag is not None, f"no message came after {len(self.received)}"
        return self.received[-count:]

    def crash(self):
        self.connection._impl._transport._sock.shutdown(socket.SHUT_RDWR)


def span(begin, end):
    return list(range(begin, end))


def fill(node, arguments=None):
    channel = pika.BlockingConnection(parameters(node)).channel()
    channel.queue_declare(QUEUE, durable=True, arguments=arguments)
    channel.tx_select()
    for number in range(COUNT):
        channel.basic_publish("", QUEUE, str(number))
    channel.tx_commit()


def counts(channel):
    method = channel.queue_declare(QUEUE, passive=True).method
    return method.message_count, method.consumer_count


@pytest.fixture
def bed(cluster):
    return cluster()


def test_single_worker_sees_the_order_of_the_queue_through_requeues(bed):
    fill(bed.nodes[0])
    worker = Worker(bed.nodes[1])
    for begin in range(0, COUNT, 200):
        assert worker.take(200) == span(begin, begin + 200)
        worker.requeue()
        assert worker.take(1) == [begin + 199]
    assert worker.redelivered == list(range(199, COUNT, 200))


@pytest.mark.parametrize("other_node", [0, 1], ids=["same node", "another node"])
def test_stuck_worker_holds_back_nothing(bed, other_node):
    fill(bed.nodes[0])
    stuck = Worker(bed.nodes[0])
    stuck.take(QUICK)
    other = Worker(bed.nodes[other_node])
    assert sorted(other.take(COUNT - QUICK)) == span(QUICK, COUNT)
    assert other.redelivered == []


def test_crash_of_a_worker_marks_only_what_it_had_received(bed, connect):
    fill(bed.nodes[0])
    channel = connect(bed.nodes[2])
    worker = Worker(bed.nodes[0])
    worker.take(QUICK)
    worker.crash()
    wait_until(lambda: counts(channel)[1] == 0, "the consumer to go")
    heir = Worker(bed.nodes[1])
    assert heir.take(COUNT - QUICK + 1) == span(QUICK - 1, COUNT)
    assert heir.redelivered == [QUICK - 1]


def test_whatever_comes_again_after_the_death_of_a_node_is_marked(bed, connect):
    fill(bed.nodes[0])
    channel = connect(bed.nodes[1])
    worker = Worker(bed.nodes[0])
    worker.take(QUICK)
    bed.kill(bed.nodes[0])
    wait_until(lambda: counts(channel)[1] == 0, "the consumer to go")
    # Its last acknowledgements may have died with the node.
    left = counts(channel)[0]
    assert left > COUNT - QUICK
    heir = Worker(bed.nodes[2])
    assert heir.take(left) == span(COUNT - left, COUNT)
    assert set(heir.received) & set(worker.received) <= set(heir.redelivered)


def test_counts_gets_and_purges_take_reserved_messages_for_ready(bed, connect):
    fill(bed.nodes[0])
    channel = connect(bed.nodes[2])
    worker = Worker(bed.nodes[1])
    worker.take(QUICK)
    assert counts(worker.channel) == (COUNT - QUICK, 1)
    method, _, body = channel.basic_get(QUEUE, auto_ack=True)
    assert (int(body), method.redelivered, method.message_count) == (QUICK, False, COUNT - QUICK - 1)
    assert worker.take(1) == [QUICK + 1]

    channel.queue_delete(QUEUE)
    fill(bed.nodes[0])
    worker = Worker(bed.nodes[1])
    worker.take(QUICK)
    assert channel.queue_purge(QUEUE).method.message_count == COUNT - QUICK
    channel.basic_publish("", QUEUE, str(COUNT))
    assert worker.take(1) == [COUNT]


def test_higher_priority_overtakes(bed, connect):
    fill(bed.nodes[0], {"x-queue-type": "quorum"})
    channel = connect(bed.nodes[2])
    worker = Worker(bed.nodes[1])
    worker.take(QUICK)
    channel.basic_publish("", QUEUE, str(COUNT), pika.BasicProperties(priority=5))
    # The recall reaches the worker's node no later than this answer.
    assert counts(worker.channel) == (COUNT - QUICK + 1, 1)
    assert worker.take(2) == [COUNT, QUICK]


def test_messages_expire_behind_a_quick_worker(bed, connect):
    channel = connect(bed.nodes[2])
    channel.queue_declare("dead", durable=True)
    fill(bed.nodes[0], {"x-dead-letter-exchange": "", "x-dead-letter-routing-key": "dead"})
    worker = Worker(bed.nodes[1])
    worker.take(COUNT)
    channel.basic_publish("", QUEUE, str(COUNT), pika.BasicProperties(expiration="1"))
    wait_until(lambda: channel.queue_declare("dead", passive=True).method.message_count, "the message to expire")
    channel.basic_publish("", QUEUE, str(COUNT + 1))
    assert worker.take(1) == [COUNT + 1]


def test_length_limit_drops_the_head_behind_a_quick_worker(bed, connect):
    fill(bed.nodes[0], {"x-max-length": COUNT})
    channel = connect(bed.nodes[2])
    worker = Worker(bed.nodes[1])
    worker.take(20)
    for number in span(COUNT, COUNT + 25):
        channel.basic_publish("", QUEUE, str(number))
    assert worker.take(1) == [25]


def test_quick_workers_on_every_node_get_each_message_once(bed):
    fill(bed.nodes[0])
    workers = [Worker(node) for node in bed.nodes]

    def work(worker):
        while sum(len(each.received) for each in workers) < COUNT:
            worker.acknowledge()
            worker.connection.process_data_events(time_limit=0.1)

    threads = [threading.Thread(target=work, args=[worker], daemon=True) for worker in workers]
    for thread in threads:
        thread.start()
    wait_until(lambda: not any(thread.is_alive() for thread in threads), "the workers to finish")
    assert sorted(number for worker in workers for number in worker.received) == span(0, COUNT)
    assert [worker.redelivered for worker in workers] == [[], [], []]
