"""The Python examples of the pages for application authors run, in order, and their assertions hold."""

import os
import re
from pathlib import Path

import pika
import pytest

pytestmark = [
    pytest.mark.extensions,
    pytest.mark.skipif(os.environ.get("BROKER_KIND") == "rabbitmq", reason="the pages describe Quorate"),
]

DOCS = Path(__file__).parents[3] / "docs"
PAGES = "queues routing publishing consuming dead-lettering delayed-messages deduplication streams".split()


@pytest.mark.parametrize("page", PAGES)
def test_examples(page, broker, declarer):
    examples = re.findall(r"^```python\n(.*?)^```", (DOCS / f"{page}.md").read_text(), re.MULTILINE | re.DOTALL)
    assert examples
    source = "\n".join(examples)
    broker.queues += re.findall(r'queue_declare\("(.+?)"', source)
    broker.exchanges += re.findall(r'exchange_declare\("(.+?)"', source)
    connection = declarer.connection
    exec(compile(source, page, "exec"), {"pika": pika, "connection": connection, "channel": connection.channel()})
