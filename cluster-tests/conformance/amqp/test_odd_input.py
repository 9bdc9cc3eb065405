"""What few clients send: methods that RabbitMQ refuses or tolerates, and frames sent without waiting for answers."""

import struct

import pytest
from amqpkit import Reply, bodies
from amqpkit.wire import (
    BODY,
    HEADER,
    HEARTBEAT,
    field,
    frame,
    header_frame,
    headers_property,
    method_frame,
    publish_frames,
)
from pika import spec

pytestmark = pytest.mark.core

PUBLISH = method_frame(1, spec.Basic.Publish(routing_key="conformance-absent"))

REFUSED = {
    "prefetch size": (method_frame(1, spec.Basic.Qos(prefetch_size=1)), Reply.NOT_IMPLEMENTED),
    "flow off": (method_frame(1, spec.Channel.Flow(active=False)), Reply.NOT_IMPLEMENTED),
    "recover without requeue": (method_frame(1, spec.Basic.Recover(requeue=False)), Reply.NOT_IMPLEMENTED),
    "content of another class": (PUBLISH + frame(HEADER, 1, struct.pack(">HHQH", 50, 0, 0, 0)), Reply.UNEXPECTED_FRAME),
    "two headers": (PUBLISH + header_frame(1, 1) * 2, Reply.UNEXPECTED_FRAME),
    "heartbeat on a channel": (frame(HEARTBEAT, 1, b""), Reply.UNEXPECTED_FRAME),
    "content on a closed channel": (frame(BODY, 2, b"x"), Reply.UNEXPECTED_FRAME),
    "second connection.open": (method_frame(0, spec.Connection.Open("/")), Reply.CHANNEL_ERROR),
    "queue name not UTF-8": (method_frame(1, spec.Queue.Declare(queue=b"\xff", exclusive=True)), Reply.FRAME_ERROR),
    "binding key not UTF-8": (method_frame(1, spec.Queue.Bind(0, "q", "amq.direct", b"\xc3")), Reply.FRAME_ERROR),
}


@pytest.mark.parametrize("case", REFUSED)
def test_connection_is_closed(wire, case):
    data, reply = REFUSED[case]
    wire.write(data)
    wire.expect_connection_error(reply)


def test_body_longer_than_announced_is_never_delivered(broker, queue, wire, consumer):
    if broker.is_rabbitmq:
        pytest.skip("RabbitMQ waits for ever for the body to have the right size")
    wire.write(method_frame(1, spec.Basic.Publish(routing_key=queue)) + header_frame(1, 1) + frame(BODY, 1, b"ab"))
    wire.expect_connection_error(Reply.FRAME_ERROR)
    assert consumer.contents(queue) == []


def test_routing_key_of_a_message_may_be_any_bytes(wire):
    wire.write(publish_frames(1, b"\xff\xfe", b"", mandatory=True))
    assert wire.expect(spec.Basic.Return).routing_key == b"\xff\xfe"


def test_protocol_header_of_0_9_is_taken_for_0_9_1(broker):
    wire = broker.wire()
    wire.write(b"AMQP\x01\x01\x00\x09")
    wire.expect(spec.Connection.Start, channel=0)


def test_frames_are_limited_to_8_kibibytes_until_tuning(broker):
    wire = broker.wire()
    wire.greet()
    wire.send(spec.Connection.StartOk({"padding": "x" * 8192}, "PLAIN", f"\0{wire.user}\0{wire.password}"), channel=0)
    wire.expect_disconnection()


def test_deleting_the_queue_of_ones_own_consumer_is_answered_before_the_cancel(queue, wire):
    wire.call(spec.Basic.Consume(queue=queue))
    wire.call(spec.Queue.Delete(queue=queue))
    wire.expect(spec.Basic.Cancel)


def test_access_request_of_old_clients_is_answered(wire):
    assert wire.call(spec.Access.Request()).ticket == 1


def test_long_integer_may_have_the_specifications_letter(queue, wire):
    properties = headers_property(field("large", b"L" + struct.pack(">q", 2**40)))
    wire.publish_confirmed(publish_frames(1, queue, b"body", properties))
    assert wire.get(queue)[1] == [b"body"]


def test_asynchronous_recover_has_no_answer(queue, publisher, wire):
    publisher.send(queue, "job")
    wire.call(spec.Basic.Get(queue=queue))
    wire.read_content()
    wire.send(spec.Basic.RecoverAsync(requeue=True))
    assert wire.call(spec.Basic.Get(queue=queue)).redelivered


def test_whole_conversation_may_be_sent_at_once(broker, wire, consumer):
    queue = broker.queue_name()
    declare = method_frame(1, spec.Queue.Declare(queue=queue, durable=True, nowait=True))
    close = method_frame(0, spec.Connection.Close(200, "", 0, 0))
    wire.write(declare + b"".join(publish_frames(1, queue, text) for text in (b"a", b"b")) + close)
    wire.expect(spec.Connection.CloseOk, channel=0)
    broker.topology_changed(node=0)
    assert consumer.contents(queue, at_least=2) == ["a", "b"]


def test_messages_before_a_malformed_frame_are_kept(queue, wire, consumer):
    wire.write(publish_frames(1, queue, b"kept") + frame(9, 1, b""))
    wire.expect_connection_error(Reply.FRAME_ERROR)
    assert consumer.contents(queue, at_least=1) == ["kept"]


def test_limit_for_each_consumer_lifts_the_global_one(queue, publisher, consumer):
    publisher.send(queue, *"abc")
    consumer.basic_qos(prefetch_count=1, global_qos=True)
    consumer.basic_qos(prefetch_count=3)
    assert bodies(consumer.consume(queue).take(3)) == ["a", "b", "c"]


def test_global_limit_may_be_set_and_lifted_under_a_running_consumer(queue, declarer, publisher, consumer):
    subscription = consumer.consume(queue)
    consumer.basic_qos(prefetch_count=1, global_qos=True)
    publisher.send(queue, *"abc")
    assert subscription.next().text == "a"
    assert declarer.get(queue).text == "b"
    consumer.basic_qos(prefetch_count=0, global_qos=True)
    assert subscription.next().text == "c"


def test_auto_ack_consumer_waits_while_the_global_limit_is_reached(queue, declarer, publisher, consumer):
    other = declarer.new_queue()
    publisher.send(queue, "held")
    consumer.basic_qos(prefetch_count=1, global_qos=True)
    held = consumer.consume(queue).next()
    subscription = consumer.consume(other, auto_ack=True)
    publisher.send(other, *"abc")
    assert declarer.get(other).text == "a"
    consumer.basic_ack(held.tag)
    assert bodies(subscription.take(2)) == ["b", "c"]
