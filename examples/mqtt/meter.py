#!/usr/bin/env python3
"""A meter and its display over MQTT 3.1.1. Each has a lasting session, and moves to the next node when one fails."""

import itertools
import queue
import sys
import threading
from typing import Any

from paho.mqtt.client import Client

READINGS, STATUS = "meters/kitchen/reading", "meters/kitchen/status"


def start(client: Client, addresses: list[str]) -> None:
    nodes = itertools.cycle(addresses)

    def choose_next_node(*_: Any) -> None:
        host, port = next(nodes).split(":")
        client.connect_async(host, int(port), keepalive=10)

    client.username_pw_set("guest", "guest")
    client.reconnect_delay_set(min_delay=0.2, max_delay=2)
    client.on_disconnect = client.on_connect_fail = choose_next_node
    choose_next_node()
    client.loop_start()


def meter(addresses: list[str]) -> None:
    finished: queue.Queue[int] = queue.Queue()
    client = Client(client_id="kitchen-meter", clean_session=False)
    client.will_set(STATUS, "offline", qos=1, retain=True)
    client.on_connect = lambda *_: client.publish(STATUS, "online", qos=1, retain=True)
    client.on_publish = lambda _, __, packet_id: finished.put(packet_id)
    start(client, addresses)
    for line in sys.stdin:
        sent = client.publish(READINGS, line.rstrip("\n"), qos=2)
        while finished.get() != sent.mid:
            pass
        print(line, end="", flush=True)
    # It ends without a DISCONNECT, so the broker publishes its will.


def display(addresses: list[str]) -> None:
    def subscribe(client: Client, _: Any, flags: dict[str, int], code: int) -> None:
        if code == 0 and not flags["session present"]:
            client.subscribe("meters/+/+", qos=2)

    client = Client(client_id="display", clean_session=False)
    client.on_connect = subscribe
    client.on_message = lambda _, __, message: print(message.topic, message.payload.decode(), flush=True)
    start(client, addresses)
    threading.Event().wait()


match sys.argv[1:]:
    case ["meter", *addresses] if addresses:
        meter(addresses)
    case ["display", *addresses] if addresses:
        display(addresses)
    case _:
        sys.exit("usage: meter.py meter|display HOST:PORT...")
