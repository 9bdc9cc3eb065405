"""The clients that reconnect, while nodes fail under them."""

import os
import socket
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


def publishes_an_order(publisher):
    return publisher.communicate("one\n")[0] == "one\n" and publisher.returncode == 0


# The other two clients give up by themselves, after up to half a minute.
@pytest.mark.parametrize("language", [python, node])
def test_a_silent_node_is_passed_over(language, examples, tmp_path, cluster, launch):
    program = language(examples / "reconnecting" / language.__name__, tmp_path)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        url = f"amqp://127.0.0.1:{silent.getsockname()[1]}?stack_timeout=1"
        assert publishes_an_order(launch(*program, "publish", url, cluster(1).nodes[0].amqp_url))


def test_pika_passes_over_a_node_that_dies_as_it_accepts(examples, cluster, launch):
    # The real race is a few microseconds wide. This is what pika sees of it.
    with_first_socket_reset = """
import errno, runpy, socket, sys
def reset(_):
    del socket.socket.getpeername
    raise OSError(errno.ENOTCONN, "not connected")
socket.socket.getpeername = reset
del sys.argv[0]
runpy.run_path(sys.argv[0])
assert "getpeername" not in vars(socket.socket)
"""
    program = sys.executable, "-c", with_first_socket_reset, examples / "reconnecting/python/orders.py"
    assert publishes_an_order(launch(*program, "publish", cluster(1).nodes[0].amqp_url))
