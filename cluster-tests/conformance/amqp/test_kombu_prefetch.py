"""Kombu expects a plain basic.qos to reach running consumers, unless the broker calls itself RabbitMQ."""

import pytest
from amqpkit.wire import CAPABILITIES
from pika import spec

pytestmark = pytest.mark.extensions


@pytest.fixture
def kombu(broker):
    if broker.is_rabbitmq:
        pytest.skip("Kombu sends RabbitMQ a global basic.qos instead")
    wire = broker.wire()
    wire.greet()
    properties = {"product": "py-amqp", "capabilities": CAPABILITIES}
    wire.send(spec.Connection.StartOk(properties, "PLAIN", f"\0{wire.user}\0{wire.password}"), channel=0)
    wire.tune()
    return wire.open()


def receive(wire, deliveries, others=0):
    """The bodies of the next deliveries, among which some other methods may come."""
    texts = []
    for _ in range(deliveries + others):
        if isinstance(wire.read_method(), spec.Basic.Deliver):
            texts.append(b"".join(wire.read_content()[1]).decode())
    return texts


def test_raised_prefetch_reaches_a_running_consumer(each_queue, kombu, publisher, consumer):
    publisher.send(each_queue, *"abcd")
    kombu.call(spec.Basic.Qos(prefetch_count=1))
    kombu.call(spec.Basic.Consume(queue=each_queue))
    assert receive(kombu, 1) == ["a"]
    kombu.send(spec.Basic.Qos(prefetch_count=3))
    assert receive(kombu, 2, others=1) == ["b", "c"]
    assert consumer.contents(each_queue) == ["d"]


def test_lowered_prefetch_holds_a_running_consumer_back(queue, kombu, publisher, consumer):
    kombu.call(spec.Basic.Qos(prefetch_count=3))
    kombu.call(spec.Basic.Consume(queue=queue))
    kombu.call(spec.Basic.Qos(prefetch_count=1))
    publisher.send(queue, *"abc")
    assert receive(kombu, 1) == ["a"]
    assert consumer.contents(queue) == ["b", "c"]
