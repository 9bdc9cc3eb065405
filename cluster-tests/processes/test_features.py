"""Queue features keep their state, lose nothing and double nothing when nodes fail."""

import itertools

import pika
import pytest

from faultkit.testbed import quorate
from faultkit.waiting import PATIENCE, wait_until

HOUR = 3_600_000
DEDUPLICATING = {"x-message-deduplication": True}


def declare(channel, name, arguments=None):
    channel.queue_declare(name, durable=True, arguments=arguments)


def declare_delayed(channel, name):
    """A delayed exchange, and a queue of the same name behind it."""
    channel.exchange_declare(name, "x-delayed-message", durable=True, arguments={"x-delayed-type": "fanout"})
    declare(channel, name)
    channel.queue_bind(name, name)


def dead_letters_to(queue):
    return {"x-dead-letter-exchange": "", "x-dead-letter-routing-key": queue}


def publish(channel, queue, body, exchange="", **properties):
    channel.basic_publish(exchange, queue, str(body), pika.BasicProperties(**properties))


def publish_unique(channel, queue, identifier):
    publish(channel, queue, identifier, headers={"x-deduplication-header": str(identifier)})


def ready(channel, queue):
    return channel.queue_declare(queue, passive=True).method.message_count


def take(channel, queue, count):
    """Removes a queue's `count` messages, and returns their bodies."""
    deliveries = list(itertools.islice(channel.consume(queue, inactivity_timeout=PATIENCE), count))
    channel.basic_ack(deliveries[-1][0].delivery_tag, multiple=True)
    channel.cancel()
    return [body.decode() for _, _, body in deliveries]


def drain(channel, queue):
    return take(channel, queue, count) if (count := ready(channel, queue)) else []


def numbers(count):
    return [str(number) for number in range(count)]


def test_delayed_and_expiring_messages_arrive_once_and_in_order_through_kills(cluster, connect):
    count = 500
    bed = cluster()
    channel = connect(bed.nodes[0])
    delayed, expired = ([f"{prefix}-{number}" for number in range(3)] for prefix in ("delayed", "expired"))
    for name in delayed:
        declare_delayed(channel, name)
    for name in expired:
        declare(channel, name)
        declare(channel, f"before-{name}", dead_letters_to(name))

    def send(channel, body, milliseconds):
        for name in delayed:
            publish(channel, "", body, exchange=name, headers={"x-delay": milliseconds})
        for name in expired:
            publish(channel, f"before-{name}", body, expiration=str(milliseconds))

    for victims in [[node] for node in bed.nodes] + [bed.nodes]:
        transaction = connect(victims[0]).connection.channel()
        transaction.tx_select()
        for number in range(count):
            send(transaction, number, 1 + 3 * number)
        transaction.tx_commit()
        wait_until(lambda: ready(transaction, delayed[0]), "the first to fall due")
        bed.kill(*victims)
        if victims is bed.nodes:
            bed.start(*victims)

        channel = connect(bed.others(victims[0])[0])
        wait_until(lambda: all(ready(channel, name) >= count for name in delayed + expired), "all to arrive")
        send(channel, "last", 1)
        for name in delayed + expired:
            assert take(channel, name, count + 1) == numbers(count) + ["last"], name
        channel.connection.close()
        bed.start(*(node for node in victims if not node.process))


def test_publisher_that_lost_its_node_retries_everything_and_enqueues_each_once(cluster, connect):
    count = 2000
    bed = cluster()
    for victim in bed.nodes:
        queue = f"unique-{victim.name}"
        survivor = connect(bed.others(victim)[0])
        declare(survivor, queue, DEDUPLICATING)
        doomed = connect(victim).connection.channel()
        for number in range(count // 2):
            publish_unique(doomed, queue, number)
            if number == count // 4:
                wait_until(lambda: ready(survivor, queue), "some to arrive")
        victim.kill()

        retrying = survivor.connection.channel()
        for number in range(count):
            publish_unique(retrying, queue, number)
        retrying.close()
        assert drain(survivor, queue) == numbers(count)
        survivor.connection.close()
        bed.start(victim)


def test_standby_takes_over_in_order_when_the_active_consumers_node_dies(cluster, connect):
    bed = cluster()
    active, standby = connect(bed.nodes[0]), connect(bed.nodes[1])
    declare(active, "orders", {"x-single-active-consumer": True})
    for number in range(10):
        publish(standby, "orders", number)
    active.basic_qos(prefetch_count=3)
    assert next(active.consume("orders", inactivity_timeout=PATIENCE))[2] == b"0"
    received = []
    standby.basic_consume("orders", lambda _, method, __, body: received.append((body.decode(), method.redelivered)))
    assert ready(standby, "orders") == 7

    bed.nodes[0].kill()
    wait_until(lambda: standby.connection.process_data_events() or len(received) >= 10, "the handover")
    assert received == [(str(number), number < 3) for number in range(10)]


def test_queue_that_recovery_made_anew_is_not_taken_for_its_old_self_by_dead_letter_queues(cluster, connect):
    """A node of four lacks some shards, whose queues then number their dead letters from the start again."""
    bed = cluster(4)
    survivor = bed.nodes[0]
    bed.await_members(bed.nodes)
    # A shard takes four new queues in a row.
    count = 2 * (len(bed.status(survivor)["groups"]) - 1)
    sources, targets = ([f"{prefix}-{number}" for number in range(count)] for prefix in ("source", "target"))
    channel = connect(survivor)
    for source, target in zip(sources, targets):
        declare(channel, source, {"x-dead-letter-exchange": "amq.fanout", "x-message-ttl": 0})
        declare(channel, target)
        channel.queue_bind(target, "amq.fanout")
    for name in sources:
        publish(channel, name, "before")
    wait_until(lambda: all(ready(channel, name) == count for name in targets), "the first dead letters")
    bed.kill(*bed.nodes)

    recovery = quorate("recover", "--data-dir", survivor.data, "--yes")
    assert recovery.returncode == 0 and "source-" in recovery.stdout
    survivor.argv = bed.quorate_command(survivor, [survivor])
    bed.start(survivor)
    channel = connect(survivor)
    for name in sources:
        publish(channel, name, "after")
    arrived = {name: [] for name in targets}

    def all_arrived():
        for name in targets:
            arrived[name] += drain(channel, name)
        return all(bodies.count("after") == count for bodies in arrived.values())

    wait_until(all_arrived, "the dead letters that follow the recovery")


def kill_each(bed):
    for node in bed.nodes:
        node.kill()
        bed.start(node)


def kill_all(bed):
    bed.kill(*bed.nodes)
    bed.start(*bed.nodes)


def stop_all(bed):
    for node in bed.nodes:
        assert bed.terminate(node) == 0
    bed.start(*bed.nodes)


def replace_each_disk(bed):
    for node in bed.nodes:
        node.kill()
        bed.wipe(node)
        bed.start(node)
        bed.await_members(bed.nodes)


@pytest.mark.parametrize("fault", [kill_each, kill_all, stop_all, replace_each_disk])
def test_what_features_remember_survives(fault, cluster, connect):
    bed = cluster()
    channel = connect(bed.nodes[0])
    declare(channel, "unique", DEDUPLICATING)
    publish_unique(channel, "unique", "seen")
    assert drain(channel, "unique") == ["seen"]

    declare(channel, "ranked", {"x-max-priority": 9, "x-max-length": 3, "x-overflow": "reject-publish"})
    for priority in 1, 9, 5:
        publish(channel, "ranked", priority, priority=priority)

    declare(channel, "dead")
    declare(channel, "limited", dead_letters_to("dead") | {"x-delivery-limit": 1})
    declare(channel, "retrying", {"x-delayed-retry-type": "all", "x-delayed-retry-min": HOUR})
    for queue in "limited", "retrying":
        publish(channel, queue, "poison")
        channel.basic_reject(channel.basic_get(queue)[0].delivery_tag, requeue=True)

    declare_delayed(channel, "later")
    publish(channel, "", "not yet", exchange="later", headers={"x-delay": HOUR})
    channel.connection.close()

    fault(bed)

    channel = connect(bed.nodes[1])
    for identifier in "seen", "new":
        publish_unique(channel, "unique", identifier)
    assert drain(channel, "unique") == ["new"]

    with pytest.raises(pika.exceptions.NackError):
        publish(channel, "ranked", "one too many")
    assert drain(channel, "ranked") == ["9", "5", "1"]

    channel.basic_reject(channel.basic_get("limited")[0].delivery_tag, requeue=True)
    assert take(channel, "dead", 1) == ["poison"]

    assert ready(channel, "retrying") == 0
    assert channel.queue_purge("retrying").method.message_count == 1

    publish(channel, "", "soon", exchange="later", headers={"x-delay": 1})
    assert take(channel, "later", 1) == ["soon"]
