"""The AMQP 1.0 example, while nodes fail under it."""

import sys

ORDERS_PER_KILL = 200


def test_every_order_arrives_though_every_node_dies(examples, cluster, launch):
    program = sys.executable, examples / "amqp10/proton_orders.py"
    bed = cluster()
    urls = [each.amqp_url for each in bed.nodes]
    publisher, consumer = launch(*program, "publish", *urls), launch(*program, "consume", *urls)
    for victim in bed.nodes:
        orders = [f"{victim.name} {number}\n" for number in range(ORDERS_PER_KILL)]
        publisher.stdin.writelines(orders)
        publisher.stdin.flush()
        assert publisher.stdout.readline() == orders[0]
        bed.kill(victim)
        assert [publisher.stdout.readline() for _ in orders[1:]] == orders[1:]
        awaited = set(orders)
        while awaited:
            received = consumer.stdout.readline()
            assert received, "the consumer has ended"
            awaited.discard(received)
        bed.start(victim)
    publisher.stdin.close()
    assert publisher.wait() == 0
