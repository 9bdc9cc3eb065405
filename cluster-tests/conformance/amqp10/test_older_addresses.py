"""The addresses of RabbitMQ 3, which are deprecated and still work. Some of them declare a queue."""

import pytest
from amqp10kit import ACCEPTED, PASSWORD, RELEASED, Receiver, Sender, at_queue, bodies, refused
from amqp10kit.wire import RECEIVER, composite
from proton import Described, Message, uint, ulong

pytestmark = pytest.mark.amqp10

DECLARING = ["/queue/{}", "{}"]


def about(subject):
    return Message(str(subject).encode(), inferred=True, subject=subject)


@pytest.mark.parametrize("form", DECLARING)
def test_either_end_declares_a_queue_that_outlives_it(broker, declarer, writer, reader, form):
    by_sender, by_receiver = broker.queue_name(), broker.queue_name()
    sender = writer.sender(form.format(by_sender))
    assert sender.node.address == form.format(by_sender)
    assert sender.send(about("no routing key")).state == ACCEPTED
    sender.detach()
    receiver = reader.receiver(form.format(by_receiver))
    assert receiver.node.address == form.format(by_receiver)
    receiver.detach()
    # RabbitMQ's is transient, and so loses accepted messages with its node.
    declarer.queue_declare(by_receiver, durable=not broker.is_rabbitmq)
    assert reader.receiver(form.format(by_sender), credit=1).next().body == "no routing key"


@pytest.mark.parametrize("durability", [1, 2])
def test_durable_terminus_declares_a_durable_queue(broker, declarer, wire, durability):
    queue = broker.queue_name()
    source = Described(ulong(0x28), [f"/queue/{queue}", uint(durability)])
    wire.send("attach", link_name="a", handle=0, role=RECEIVER, source=source, target=composite("target"))
    assert wire.expect("attach").source is not None
    declarer.wait_until(lambda: declarer.has_queue(queue), "the queue")
    declarer.queue_declare(queue, durable=True)


@pytest.mark.parametrize("form", [*DECLARING, "/amq/queue/{}"])
def test_existing_queue_is_used_whatever_its_settings(declarer, kind, writer, reader, form):
    queue = declarer.new_queue(kind, {"x-max-length": 10})
    assert writer.sender(form.format(queue)).send("a").state == ACCEPTED
    assert reader.receiver(form.format(queue), credit=1).next().body == "a"


def test_only_an_escaped_slash_is_decoded(broker, declarer, writer):
    queue = declarer.new_queue(name=broker.queue_name("/a%20b c"))
    assert writer.sender("/amq/queue/" + queue.replace("/", "%2F")).send("a").state == ACCEPTED
    assert declarer.contents(queue) == ["a"]


def test_key_in_the_target_wins_and_otherwise_the_subject_is_the_key(declarer, writer):
    exchange = declarer.new_exchange()
    fixed, chosen, empty = (declarer.bound_queue(exchange, key) for key in ("fixed", "chosen", ""))
    assert writer.sender(f"/exchange/{exchange}/fixed").send(about("chosen")).state == ACCEPTED
    assert declarer.contents(fixed) == ["chosen"]
    for address in f"/exchange/{exchange}", f"/exchange/{exchange}/":
        sender = writer.sender(address)
        outcomes = [sender.send(about(subject)).state for subject in ("chosen", None, "unbound")]
        assert outcomes == [ACCEPTED, ACCEPTED, RELEASED]
        assert [(each.method.routing_key, each.text) for each in declarer.drain(chosen)] == [("chosen", "chosen")]
        assert declarer.contents(empty) == ["None"]


def test_target_queue_without_a_name_sends_to_the_queue_in_the_subject(broker, declarer, queue, writer):
    sender, missing = writer.sender("/queue"), broker.queue_name()
    assert [sender.send(about(name)).state for name in (queue, missing)] == [ACCEPTED, RELEASED]
    assert declarer.contents(queue) == [queue]
    assert not declarer.has_queue(missing)


def subscribe(broker, api, session, address, exchange, key):
    """Also has the new queue cleaned up, as RabbitMQ keeps it for ever."""
    receiver = session.receiver(address)
    session.connection.after_changing()
    session.connection.before_asking()
    found = api.get(f"exchanges/%2F/{exchange}/bindings/source")
    broker.queues += [each["destination"] for each in found if each["routing_key"] == key]
    assert receiver.node.address == address
    return receiver


def test_topic_source_subscribes_to_amq_topic_with_a_queue_of_its_own(broker, api, writer, reader, publisher):
    stem = broker.queue_name()
    receivers = [subscribe(broker, api, reader, f"/topic/{stem}.*", "amq.topic", f"{stem}.*") for _ in range(2)]
    assert writer.sender(f"/topic/{stem}.a").send(about("ignored")).state == ACCEPTED
    assert writer.sender(f"/topic/{stem}.a.b").send("too deep").state == RELEASED
    publisher.publish("amq.topic", f"{stem}.b", "from 0-9-1")
    assert [bodies(each.drain()) for each in receivers] == [["ignored", "from 0-9-1"]] * 2


@pytest.mark.parametrize("suffix, key", [("/k", "k"), ("", "")])
def test_exchange_source_binds_a_queue_of_its_own(broker, api, declarer, publisher, reader, suffix, key):
    exchange = declarer.new_exchange()
    receiver = subscribe(broker, api, reader, f"/exchange/{exchange}{suffix}", exchange, key)
    publisher.publish(exchange, "other", "not for it")
    publisher.publish(exchange, key, "for it")
    assert bodies(receiver.drain()) == ["for it"]


@pytest.mark.parametrize("end", [Sender, Receiver])
def test_missing_nodes_and_malformed_addresses_are_refused(broker, declarer, writer, end):
    queue = broker.queue_name()
    for address in f"/amq/queue/{queue}", f"/exchange/{broker.exchange_name()}/key":
        with refused("amqp:not-found"):
            end(writer, address)
    for address in "/nonsense/a", f"{queue}/b", f"/queue/{queue}/b", "/queue/", "/exchange//key", "/exchange/a/b/c":
        with refused("amqp:invalid-field"):
            end(writer, address)
    assert not declarer.has_queue(queue)


def test_declaring_forms_need_the_permission_to_configure_even_if_the_queue_exists(cluster, api, queue):
    session = cluster.connect(node=1, user=api.new_user(configure="^$"), password=PASSWORD)
    assert session.sender(f"/amq/queue/{queue}").send("a").state == ACCEPTED
    for address in f"/queue/{queue}", queue, "/topic/a":
        with refused("amqp:unauthorized-access", "link", "session"):
            session.sibling().receiver(address)
    assert session.receiver(at_queue(queue), credit=1).next().body == "a"


def test_anonymous_sender_does_not_take_them(queue, writer):
    outcome = writer.sender(None).send(Message("a", address=f"/amq/queue/{queue}"))
    assert outcome.condition == "amqp:precondition-failed"
