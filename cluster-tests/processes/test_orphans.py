"""What the clients of a node leave behind when it dies or stops, as clients of the other nodes see it."""

import signal

import pytest
from pika.exceptions import ChannelClosedByBroker

from faultkit.waiting import wait_until

NOT_FOUND = 404


def refusal(connection, method, *arguments, **options):
    """Returns the code with which a new channel is closed for the call, if it is."""
    channel = connection.channel()
    try:
        getattr(channel, method)(*arguments, **options)
    except ChannelClosedByBroker as closed:
        return closed.reply_code
    channel.close()
    return None


def ignore(*_):
    pass


@pytest.mark.parametrize("fault", [signal.SIGKILL, signal.SIGTERM], ids=["sigkill", "sigterm"])
def test_nothing_that_a_lost_nodes_clients_held_stays_held(cluster, connect, fault):
    bed = cluster()
    victim, survivor, _ = bed.nodes
    lost, kept = connect(victim), connect(survivor)
    connection = kept.connection
    lost.exchange_declare("events", "fanout", auto_delete=True)
    lost.queue_declare("transient")
    lost.queue_declare("private", exclusive=True)
    lost.queue_bind("private", "events")
    lost.queue_declare("auto-delete", durable=True, auto_delete=True)
    lost.basic_consume("auto-delete", ignore)
    lost.queue_declare("monopolised", durable=True)
    lost.basic_consume("monopolised", ignore, exclusive=True)
    lost.queue_declare("work", durable=True)
    for body in b"fetched", b"acknowledged in a transaction":
        lost.basic_publish("", "work", body)
    assert lost.basic_get("work")[2] == b"fetched"
    transaction = lost.connection.channel()
    transaction.tx_select()
    transaction.basic_ack(transaction.basic_get("work")[0].delivery_tag)
    transaction.basic_publish("", "work", b"never committed")
    transaction.queue_declare("work", passive=True)
    cancels = []
    kept.add_on_cancel_callback(cancels.append)
    kept.basic_consume("transient", ignore)
    assert refusal(connection, "basic_consume", "monopolised", ignore) == 403

    victim.signal(fault)
    bed.await_exit(victim)

    wait_until(lambda: connection.process_data_events() or cancels, "the transient queue's consumer to be cancelled")
    for queue in "transient", "private", "auto-delete":
        wait_until(lambda: refusal(connection, "queue_declare", queue, passive=True) == NOT_FOUND, f"{queue} to go")
    wait_until(lambda: refusal(connection, "exchange_declare", "events", passive=True) == NOT_FOUND, "events to go")
    wait_until(lambda: not refusal(connection, "basic_consume", "monopolised", ignore), "the monopoly to end")
    wait_until(lambda: kept.queue_declare("work", passive=True).method.message_count == 2, "the requeue")
    got = [kept.basic_get("work") for _ in range(2)]
    assert [(method.redelivered, body) for method, _, body in got] == [
        (True, b"fetched"),
        (True, b"acknowledged in a transaction"),
    ]
    for queue, options in ("transient", {}), ("private", {"exclusive": True}):
        kept.queue_declare(queue, **options)
        kept.basic_publish("", queue, b"anew")
        assert kept.basic_get(queue)[2] == b"anew"


def test_a_client_that_moves_to_another_node_at_once_can_declare_its_queues_again(cluster, connect):
    bed = cluster()
    victim, survivor, _ = bed.nodes
    for node in victim, survivor:
        channel = connect(node)
        channel.queue_declare("transient")
        channel.queue_declare("private", exclusive=True)
        for queue in "transient", "private":
            channel.basic_publish("", queue, node.name)
            assert channel.basic_get(queue)[2] == node.name.encode()
        victim.kill()
