"""Paho, unmodified, behind calls that wait for the broker's answer."""

from __future__ import annotations

import queue
from typing import Any

from gatewaykit import unique
from mqttkit import V5
from paho.mqtt import client as paho
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties
from paho.mqtt.subscribeoptions import SubscribeOptions

from .waiting import PATIENCE


class Paho:
    def __init__(self, vhost: Any, client_id: str = "", node: int = 2, version: int = V5, lasting: bool = False):
        self._version = version
        self._answers: queue.Queue[Any] = queue.Queue()
        self._messages: queue.Queue[Any] = queue.Queue()
        clean, options = (None, {"clean_start": not lasting}) if version == V5 else (not lasting, {})
        if version == V5 and lasting:
            options["properties"] = expiry = Properties(PacketTypes.CONNECT)
            expiry.SessionExpiryInterval = 600
        client = paho.Client(client_id or unique("paho"), clean, protocol=version, reconnect_on_failure=False)
        client.username_pw_set(f"{vhost.name}:{vhost.user}", vhost.password)
        client.on_connect = client.on_subscribe = client.on_unsubscribe = lambda *given: self._answers.put(given[2:])
        client.on_message = lambda _, __, message: self._messages.put(message)
        client.connect(*vhost.address("MQTT", node), **options)
        client.loop_start()
        self._client = client
        flags, code, *_ = self._answers.get(timeout=PATIENCE)
        assert code == 0
        self.session_present = bool(flags["session present"])

    def close(self) -> None:
        self._client.disconnect()
        self._client.loop_stop()

    def subscribe(self, topic_filter: str, qos: int = 1, identifier: int = 0, **options: Any) -> Paho:
        if self._version == V5:
            properties = Properties(PacketTypes.SUBSCRIBE)
            if identifier:
                properties.SubscriptionIdentifier = identifier
            self._client.subscribe(topic_filter, options=SubscribeOptions(qos, **options), properties=properties)
        else:
            self._client.subscribe(topic_filter, qos)
        [granted] = self._answers.get(timeout=PATIENCE)[1]
        assert getattr(granted, "value", granted) == qos
        return self

    def unsubscribe(self, topic_filter: str) -> None:
        self._client.unsubscribe(topic_filter)
        self._answers.get(timeout=PATIENCE)

    def publish(self, topic: str, *texts: str, qos: int = 1, retain: bool = False) -> None:
        """Sends the texts, or else the topic as one, and then waits for all handshakes to end."""
        for info in [self._client.publish(topic, text, qos, retain) for text in texts or [topic]]:
            info.wait_for_publish(PATIENCE)
            assert info.is_published()

    def next(self) -> Any:
        return self._messages.get(timeout=PATIENCE)

    def until(self, last: str) -> list[Any]:
        """The messages that arrive before the one with this text."""
        messages = []
        while (message := self.next()).payload != last.encode():
            messages.append(message)
        return messages

    def texts_until(self, last: str) -> list[str]:
        return [message.payload.decode() for message in self.until(last)]

    def arrived(self) -> list[Any]:
        """Takes the messages that are here now."""
        return [self.next() for _ in range(self._messages.qsize())]
