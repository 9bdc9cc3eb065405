"""What the tests of tokens and of the directory share."""

from __future__ import annotations

from typing import Any

import pika

from cluster import Node
from faultkit.clients import parameters


def log_in(node: Node, user: str, password: str, vhost: str = "/") -> Any:
    """Gives a channel with confirms."""
    settings = parameters(node)
    settings.credentials = pika.PlainCredentials(user, password)
    settings.virtual_host = vhost
    channel = pika.BlockingConnection(settings).channel()
    channel.confirm_delivery()
    return channel


def is_admitted(node: Node, user: str, password: str, vhost: str = "/") -> bool:
    try:
        log_in(node, user, password, vhost).connection.close()
    except (pika.exceptions.ProbableAuthenticationError, pika.exceptions.ProbableAccessDeniedError):
        return False
    return True


def may(channel: Any, method: str, *arguments: object) -> bool:
    """Tries it on a channel of its own."""
    other = channel.connection.channel()
    other.confirm_delivery()
    try:
        getattr(other, method)(*arguments)
    except pika.exceptions.ChannelClosedByBroker as refusal:
        assert refusal.reply_code == 403
        return False
    return True
