"""Seeded mixes of every method that moves a message, checked against what the client was told."""

import itertools
import random

import pytest
from amqpkit.wire import METHOD, publish_frames
from pika import spec

pytestmark = pytest.mark.extensions

STEPS = 300


class Books:
    """What must be in the queues once every channel has closed."""

    def __init__(self):
        self.numbers = itertools.count()
        self.outstanding = set()
        self.delivered = set()


class Actor:
    """One channel. It takes a random step at a time, and notes what that must do to the queues."""

    def __init__(self, client, number, queues, books, chance):
        self.client, self.number, self.queues, self.books, self.chance = client, number, queues, books, chance
        self.open()

    def open(self):
        self.unsettled, self.consumers = {}, []
        self.uncommitted_publishes, self.uncommitted_settlements = [], []
        self.call(spec.Channel.Open())
        self.transactional = self.chance.random() < 0.3
        if self.transactional:
            self.call(spec.Tx.Select())

    def call(self, method):
        return self.client.call(method, self.number)

    def on_message(self, method, body):
        assert method.redelivered or body not in self.books.delivered
        assert body in self.books.outstanding
        self.books.delivered.add(body)
        self.unsettled[method.delivery_tag] = body

    def step(self):
        rare = [self.consume, self.cancel, self.limit, self.get, self.recover, self.reopen, self.end_transaction]
        self.chance.choice(rare + [self.publish] * 4 + [self.settle] * 5)()

    def publish(self):
        for _ in range(self.chance.randint(1, 5)):
            body = b"%d" % next(self.books.numbers)
            self.client.wire.write(publish_frames(self.number, self.chance.choice(self.queues), body))
            self.uncommitted_publishes.append(body)
        if not self.transactional:
            self.take_effect()

    def consume(self):
        self.consumers.append(self.call(spec.Basic.Consume(queue=self.chance.choice(self.queues))).consumer_tag)

    def cancel(self):
        if self.consumers:
            self.call(spec.Basic.Cancel(self.consumers.pop(self.chance.randrange(len(self.consumers)))))

    def limit(self):
        self.call(spec.Basic.Qos(prefetch_count=self.chance.randint(0, 4), global_qos=self.chance.random() < 0.5))

    def get(self):
        self.call(spec.Basic.Get(queue=self.chance.choice(self.queues)))

    def settle(self):
        if not self.unsettled:
            return
        tag = self.chance.choice(sorted(self.unsettled))
        multiple, requeue = self.chance.random() < 0.3, self.chance.random() < 0.3
        methods = [spec.Basic.Nack(tag, multiple, requeue)]
        methods += [] if multiple else [spec.Basic.Reject(tag, requeue)]
        methods += [] if requeue else [spec.Basic.Ack(tag, multiple)]
        self.client.wire.send(self.chance.choice(methods), self.number)
        for each in [other for other in self.unsettled if other == tag or (multiple and other < tag)]:
            self.uncommitted_settlements.append((each, self.unsettled.pop(each), requeue))
        if not self.transactional:
            self.take_effect()

    def recover(self):
        self.call(spec.Basic.Recover(requeue=True))
        self.unsettled.clear()

    def reopen(self):
        self.call(spec.Channel.Close(200, "", 0, 0))
        self.open()

    def end_transaction(self):
        if self.transactional and self.chance.random() < 0.7:
            self.take_effect()
            self.call(spec.Tx.Commit())
        elif self.transactional:
            self.call(spec.Tx.Rollback())
            self.unsettled |= {tag: body for tag, body, _ in self.uncommitted_settlements}
            self.uncommitted_publishes, self.uncommitted_settlements = [], []

    def take_effect(self):
        self.books.outstanding |= set(self.uncommitted_publishes)
        self.books.outstanding -= {body for _, body, requeue in self.uncommitted_settlements if not requeue}
        self.uncommitted_publishes, self.uncommitted_settlements = [], []


class Client:
    """One connection. While it waits for an answer, it hands deliveries to their channels."""

    def __init__(self, wire, queues, books, chance):
        self.wire = wire
        self.actors = {}
        for number in 2, 3:
            self.actors[number] = Actor(self, number, queues, books, chance)

    def call(self, request, channel):
        self.wire.send(request, channel)
        while True:
            received = self.wire.read_frame()
            assert received.type == METHOD
            method = spec.methods[int.from_bytes(received.payload[:4], "big")]().decode(received.payload, 4)
            if isinstance(method, (spec.Basic.Deliver, spec.Basic.GetOk)):
                self.actors[received.channel].on_message(method, b"".join(self.wire.read_content()[1]))
            if not isinstance(method, spec.Basic.Deliver):
                assert received.channel == channel and method.NAME in (request.NAME + "Ok", "Basic.GetEmpty"), method
                return method


@pytest.mark.parametrize("seed", range(8))
def test_queues_end_with_exactly_the_messages_that_were_not_settled(broker, declarer, consumer, seed):
    if broker.is_rabbitmq:
        pytest.skip("in RabbitMQ a close can overtake acknowledgements")
    chance, books = random.Random(seed), Books()
    queues = [declarer.new_queue(kind) for kind in ("durable", "durable", "transient")]
    clients = [Client(broker.wire(node).handshake(), queues, books, chance) for node in range(3)]
    for _ in range(STEPS):
        chance.choice(list(chance.choice(clients).actors.values())).step()
    for client in clients:
        client.call(spec.Connection.Close(200, "", 0, 0), channel=0)

    left = [message for queue in queues for message in consumer.drain(queue)]
    assert sorted(message.body for message in left) == sorted(books.outstanding)
    assert all(message.method.redelivered for message in left if message.body in books.delivered)
