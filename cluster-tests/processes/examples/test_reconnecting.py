"""The clients that reconnect, while each node in turn is killed under them."""

import os
import subprocess
import sys

import pytest

ORDERS_PER_KILL = 200
JARS = "/usr/share/java/amqp-client.jar:/usr/share/java/slf4j-api.jar:/usr/share/java/slf4j-nop.jar"


def python(folder, _):
    return [sys.executable, folder / "orders.py"]


def node(folder, _):
    return ["node", folder / "orders.js"]


def go(folder, scratch):
    with_debians_packages = os.environ | {"GO111MODULE": "off", "GOPATH": "/usr/share/gocode"}
    for step in ["vet"], ["build", "-o", scratch / "orders"]:
        subprocess.run(["go", *step, "orders.go"], cwd=folder, env=with_debians_packages, check=True)
    return [scratch / "orders"]


def java(folder, scratch):
    checks = ["-Xlint:all,-path", "-Werror"]
    subprocess.run(["javac", *checks, "-cp", JARS, "-d", scratch, folder / "Orders.java"], check=True)
    return ["java", "-cp", f"{JARS}:{scratch}", "Orders"]


@pytest.mark.parametrize("language", [python, node, go, java])
def test_every_order_arrives_though_every_node_dies(language, examples, tmp_path, cluster, launch):
    program = language(examples / "reconnecting" / language.__name__, tmp_path)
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
