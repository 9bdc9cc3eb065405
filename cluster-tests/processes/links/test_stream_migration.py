"""`quorate migrate` with the streams of a real RabbitMQ."""

import itertools

from streamkit import Code, at_offset, offsets, sub_batch, texts

from faultkit.waiting import wait_until
from streaming import padded, read_stream, store_offset, stream_client, write_stream

from .test_migration import Migration


def test_a_stream_keeps_its_offsets_times_and_stored_numbers(site):
    migration = Migration(old := site("rabbitmq"), new := site(size=3, with_streams=True))
    write_stream(old.node, "log", bodies := padded(3000, 1000), old.name, "writer")
    # RabbitMQ gives this an offset of its own, so the messages have a gap.
    store_offset(old.node, "log", "reader", 1234, old.name)
    stream_client(old.node, old.name).publisher("log").send_entries(sub_batch("a", "b", compress=True))
    old.channel().basic_publish("", "log", b"through AMQP")

    migration.run("copy")
    assert "Copied 3003 messages" in migration.run("streams")
    assert "Copied" not in migration.run("streams")
    migration.run("bridge")
    assert stream_client(new.node, new.name).declare_publisher(0, "log") == Code.PRECONDITION_FAILED
    write_stream(old.node, "log", ["late"], old.name)
    store_offset(old.node, "log", "reader", 2345, old.name)
    expected = read_stream(old.node, "log", "late", vhost=old.name)
    time = stream_client(old.node, old.name).subscribe("log", at_offset(2000)).next_chunk().timestamp
    migration.run("finish", "--force")
    wait_until(lambda: migration.phase() is None, "the bridge to go")

    assert read_stream(new.node, "log", "late", vhost=new.name) == expected
    assert expected[-1].offset > len(bodies) + 3
    client = stream_client(new.node, new.name)
    assert client.subscribe("log", at_offset(2000)).next_chunk().timestamp == time
    assert client.query_offset("log", "reader") == (Code.OK, 2345)
    assert client.query_sequence("log", "writer") == (Code.OK, len(bodies))
    write_stream(new.node, "log", ["new"], new.name)
    assert read_stream(new.node, "log", "new", vhost=new.name)[-1].offset == expected[-1].offset + 1
    migration.assert_nothing_is_left()


def test_what_is_published_during_the_switch_keeps_its_order_and_rabbitmqs_offsets(site):
    migration = Migration(old := site("rabbitmq"), new := site(with_streams=True))
    write_stream(old.node, "log", ["first"], old.name)
    migration.run("bridge")
    channel, finish = new.channel(), migration.begin("finish", "--force")
    bodies = ["first"]
    for number in itertools.takewhile(lambda _: finish.poll() is None, itertools.count()):
        channel.basic_publish("", "log", str(number).encode())
        bodies.append(str(number))
    assert finish.returncode == 0
    records = read_stream(new.node, "log", bodies[-1], vhost=new.name)
    assert (offsets(records), texts(records)) == (list(range(len(bodies))), bodies)


def test_a_stream_that_was_made_again_is_not_taken_for_the_one_that_was_copied(site):
    migration = Migration(old := site("rabbitmq"), site())
    write_stream(old.node, "log", padded(100), old.name)
    migration.run("copy")
    migration.run("streams")
    for count in 0, 10, 200:
        assert stream_client(old.node, old.name).delete("log") == Code.OK
        write_stream(old.node, "log", padded(count), old.name)
        assert "is not the one that was copied" in migration.refusal("streams")
