import os
import shutil
import uuid

import pytest

from conformance.management.management_support import quote
from faultkit.sandbox import Unsupported
from faultkit.testbed import Testbed

from .sites import METRICS_OFFSET, Site


def rabbitmq_cluster(size, port, protocols=()):
    if not shutil.which("micromamba") and "RABBITMQ_PREFIX" not in os.environ:
        raise Unsupported("RabbitMQ needs micromamba, or RABBITMQ_PREFIX")
    bed = Testbed("rabbitmq", size, port, with_streams=True, protocols=protocols)
    bed.rabbitmq_plugins += ["rabbitmq_shovel_management", "rabbitmq_federation_management"]
    return bed


@pytest.fixture(scope="session")
def rabbitmq(base_port):
    """One node for all the tests of a worker, since it takes long to start."""
    with rabbitmq_cluster(1, base_port + 55) as bed:
        yield bed


@pytest.fixture
def site(request, cluster, cleanup, base_port):
    """Makes a virtual host in a new Quorate cluster, or in RabbitMQ. All those of a test have one name."""
    vhost = f"shop {uuid.uuid4().hex[:8]}/eu"

    def remove(made):
        made.bed.start(*(node for node in made.bed.nodes if not node.process))
        made.api.delete(f"vhosts/{made.vhost}")
        for user in made.api.get("users"):
            if user["name"] != "guest":
                made.api.delete(f"users/{quote(user['name'])}")

    def make(kind="quorate", size=1, *flags, **equipment):
        if kind == "quorate":
            bed = cluster(size, *flags, started=False, port_offset=3 * len(request.node.testbeds), **equipment)
            for node in bed.nodes:
                node.argv += ["--metrics-listen", f"127.0.0.1:{node.amqp_port + METRICS_OFFSET}"]
            bed.start(*bed.nodes)
            return Site(bed, vhost)
        if size > 1:
            return Site(cleanup.enter_context(rabbitmq_cluster(size, base_port + 56)), vhost)
        made = Site(request.getfixturevalue("rabbitmq"), vhost)
        cleanup.callback(remove, made)
        return made

    return make
