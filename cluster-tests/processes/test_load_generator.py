"""Benchmarks and floods trust amqpload to check every message. These show that it would notice a fault."""

import pytest

from faultkit.flood import amqpload, complaints_of

QUEUE = "amqpload-0"


@pytest.fixture(params=["amqp091", "amqp10"])
def protocol(request):
    return request.param


@pytest.fixture
def node(cluster):
    return cluster(1).nodes[0]


@pytest.fixture
def run(node, protocol):
    return lambda arguments: complaints_of(amqpload([node], f"--protocol {protocol} {arguments}"))


@pytest.mark.parametrize(
    "arguments",
    [
        "--count 10007 --window 5000 --prefetch 100 --ack-every 30",
        "--count 100 --size 17 --window 1 --prefetch 1",
        "--count 10 --size 1000003 --queues 2 --prefetch 3 --ack-every 2",
        "--count 5000 --queue-kind transient --window 0 --ack-every 0",
        "--count 500 --exchange fanout --queues 3 --consumers 2 --ack-every 7",
        "--count 500 --exchange topic --queues 3 --bindings 20 --publishers 2 --ack-every 50 --name a/b%c",
    ],
)
def test_a_sound_broker_draws_no_complaint(run, arguments):
    assert run(arguments) == []


def with_a_bit_flipped(body):
    return body[:-1] + bytes([body[-1] ^ 1])


@pytest.mark.parametrize(
    "tamper, complaints",
    [
        pytest.param(lambda a, b, c: [a, b, c], [], id="nothing"),
        pytest.param(lambda a, b, c: [a, c], ["1 lost", "amqpload: no progress for 3 s"], id="lost"),
        pytest.param(lambda a, b, c: [a, b, b, c], ["1 duplicated"], id="duplicated"),
        pytest.param(lambda a, b, c: [b, a, c], ["1 reordered"], id="reordered"),
        pytest.param(lambda a, b, c: [a, with_a_bit_flipped(b), b, c], ["1 corrupt"], id="changed"),
        pytest.param(lambda a, b, c: [a, b[:-1], b"", b, c], ["2 corrupt"], id="cut short"),
    ],
)
@pytest.mark.parametrize("size", [1024, 300_001])
def test_tampering_with_a_backlog_is_noticed(node, run, connect, size, tamper, complaints):
    backlog = f"--count 3 --size {size}"
    assert run(f"--mode publish {backlog}") == []
    channel = connect(node)
    for body in tamper(*(channel.basic_get(QUEUE, auto_ack=True)[2] for _ in range(3))):
        channel.basic_publish("", QUEUE, body)
    patience = "--timeout 3" if "1 lost" in complaints else ""
    assert run(f"--mode consume {backlog} {patience}") == complaints


def test_a_message_in_the_wrong_queue_is_noticed(node, run, connect):
    assert run("--mode publish --count 4 --queues 2") == []
    channel = connect(node)
    first, second = (channel.basic_get(QUEUE, auto_ack=True)[2] for _ in range(2))
    channel.basic_publish("", "amqpload-1", first)
    channel.basic_publish("", QUEUE, second)
    assert run("--mode consume --count 4 --queues 2 --timeout 3")[:2] == ["1 lost", "1 misrouted"]


def test_refused_messages_are_counted(node, run, connect):
    connect(node).queue_declare(QUEUE, durable=True, arguments={"x-max-length": 3, "x-overflow": "reject-publish"})
    assert run("--mode publish --existing --count 10 --window 1") == ["7 nacked"]


def test_a_missing_queue_is_named(run):
    [complaint] = run("--mode consume --count 1")
    assert "closed by the broker" in complaint and QUEUE in complaint


@pytest.mark.parametrize("option", ["--prefetch 0", "--mode declare"])
def test_options_without_a_meaning_in_amqp10_are_refused(node, option):
    [complaint] = complaints_of(amqpload([node], f"--protocol amqp10 {option}"))
    assert option.split()[0] in complaint and "amqp10" in complaint
