"""MQTT's encodings. Properties are a dict; those that may repeat have a list as their value."""

from __future__ import annotations

import enum
import io
from collections.abc import Callable
from typing import Any

V31, V3, V5 = 3, 4, 5
"""The protocol levels of MQTT 3.1, 3.1.1 and 5."""


class Kind(enum.IntEnum):
    CONNECT = 1
    CONNACK = 2
    PUBLISH = 3
    PUBACK = 4
    PUBREC = 5
    PUBREL = 6
    PUBCOMP = 7
    SUBSCRIBE = 8
    SUBACK = 9
    UNSUBSCRIBE = 10
    UNSUBACK = 11
    PINGREQ = 12
    PINGRESP = 13
    DISCONNECT = 14


class Reason(enum.IntEnum):
    SUCCESS = 0x00
    DISCONNECT_WITH_WILL = 0x04
    NO_MATCHING_SUBSCRIBERS = 0x10
    NO_SUBSCRIPTION_EXISTED = 0x11
    FAILURE = 0x80
    UNSUPPORTED_PROTOCOL_VERSION = 0x84
    BAD_USER_NAME_OR_PASSWORD = 0x86
    NOT_AUTHORIZED = 0x87
    BAD_AUTHENTICATION_METHOD = 0x8C
    KEEP_ALIVE_TIMEOUT = 0x8D
    SESSION_TAKEN_OVER = 0x8E
    TOPIC_FILTER_INVALID = 0x8F
    TOPIC_NAME_INVALID = 0x90
    PACKET_IDENTIFIER_NOT_FOUND = 0x92
    TOPIC_ALIAS_INVALID = 0x94
    PACKET_TOO_LARGE = 0x95


PROPERTIES: dict[int, tuple[str, int | str]] = {  # a number is the width of an integer
    0x01: ("payload_format", 1),
    0x02: ("message_expiry", 4),
    0x03: ("content_type", "text"),
    0x08: ("response_topic", "text"),
    0x09: ("correlation_data", "binary"),
    0x0B: ("subscription_ids", "varint"),
    0x11: ("session_expiry", 4),
    0x12: ("assigned_client_id", "text"),
    0x13: ("server_keep_alive", 2),
    0x15: ("authentication_method", "text"),
    0x16: ("authentication_data", "binary"),
    0x17: ("request_problem_information", 1),
    0x18: ("will_delay", 4),
    0x19: ("request_response_information", 1),
    0x1A: ("response_information", "text"),
    0x1C: ("server_reference", "text"),
    0x1F: ("reason_string", "text"),
    0x21: ("receive_maximum", 2),
    0x22: ("topic_alias_maximum", 2),
    0x23: ("topic_alias", 2),
    0x24: ("maximum_qos", 1),
    0x25: ("retain_available", 1),
    0x26: ("user_properties", "pair"),
    0x27: ("maximum_packet_size", 4),
    0x28: ("wildcards_available", 1),
    0x29: ("subscription_ids_available", 1),
    0x2A: ("shared_subscriptions_available", 1),
}
IDENTIFIERS = {name: identifier for identifier, (name, _) in PROPERTIES.items()}
REPEATED = ("subscription_ids", "user_properties")


def as_bytes(data: str | bytes) -> bytes:
    return data.encode() if isinstance(data, str) else data


def short(number: int) -> bytes:
    return number.to_bytes(2, "big")


def sized(data: str | bytes) -> bytes:
    return short(len(as_bytes(data))) + as_bytes(data)


def varint(number: int) -> bytes:
    return bytes([number]) if number < 0x80 else bytes([number & 0x7F | 0x80]) + varint(number >> 7)


def read_varint(read: Callable[[int], bytes]) -> int:
    (byte,) = read(1)
    return byte if byte < 0x80 else byte & 0x7F | read_varint(read) << 7


def packet(kind: int, body: bytes = b"", flags: int = 0) -> bytes:
    return bytes([kind << 4 | flags]) + varint(len(body)) + body


def encode_properties(properties: dict[str, Any]) -> bytes:
    data = b""
    for name, given in properties.items():
        form = PROPERTIES[IDENTIFIERS[name]][1]
        for value in given if name in REPEATED else [given]:
            data += bytes([IDENTIFIERS[name]])
            if isinstance(form, int):
                data += value.to_bytes(form, "big")
            elif form == "pair":
                data += sized(value[0]) + sized(value[1])
            else:
                data += varint(value) if form == "varint" else sized(value)
    return varint(len(data)) + data


class Reader(io.BytesIO):
    def more(self) -> bool:
        return self.tell() < len(self.getvalue())

    def number(self, width: int) -> int:
        data = self.read(width)
        assert len(data) == width, "the packet is too short"
        return int.from_bytes(data, "big")

    def varint(self) -> int:
        return read_varint(self.read)

    def binary(self) -> bytes:
        return self.read(self.number(2))

    def text(self) -> str:
        return self.binary().decode()

    def pair(self) -> tuple[str, str]:
        return self.text(), self.text()

    def properties(self) -> dict[str, Any]:
        section = Reader(self.read(self.varint()))
        found: dict[str, Any] = {}
        while section.more():
            name, form = PROPERTIES[section.varint()]
            value = section.number(form) if isinstance(form, int) else getattr(section, form)()
            if name in REPEATED:
                found.setdefault(name, []).append(value)
            else:
                assert name not in found, f"{name} appears twice"
                found[name] = value
        return found
