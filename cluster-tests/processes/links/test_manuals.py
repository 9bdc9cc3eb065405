"""The commands of docs/migrating.md and docs/standby.md, as they stand there."""

import os
import re
import subprocess
from pathlib import Path

import pytest

from cluster import quorate_binary
from conformance.management.management_support import eventually
from faultkit.waiting import PATIENCE, wait_until

from .sites import Site, numbered

DOCS = Path(__file__).parents[3] / "docs"


def sections_of(page, folder, **variables):
    """Returns what runs the commands under a heading. `variables` take the place of the page's first block."""
    introduction, *sections = re.split(r"^## ", (DOCS / page).read_text(), flags=re.MULTILINE)
    assert set(re.findall(r"^(?:export )?([A-Z_]+)=", introduction, re.MULTILINE)) == variables.keys()
    blocks = {text.partition("\n")[0]: re.findall(r"```sh\n(.*?)```", text, re.DOTALL) for text in sections}
    (folder / "quorate").symlink_to(quorate_binary())
    environment = os.environ | variables | {"PATH": f"{folder}:{os.environ['PATH']}", "no_proxy": "*"}

    def run(heading, block=slice(None)):
        script = "".join(blocks[heading][block])
        assert script and ".example" not in script
        done = subprocess.run(
            ["bash", "-eo", "pipefail", "-c", script], env=environment, capture_output=True, text=True, timeout=PATIENCE
        )
        assert done.returncode == 0, done.stderr
        return done.stdout

    return run


def login_url(site):
    return site.node.http_url.replace("//", "//guest:guest@")


@pytest.mark.parametrize("ending", ["4. Finish", "Going back"])
def test_moving_from_rabbitmq(site, tmp_path, ending):
    old, new = site("rabbitmq"), site()
    old.vhost.queue("jobs")
    old.fill("jobs", [b"before"])
    run = sections_of("migrating.md", tmp_path, RABBITMQ=login_url(old), QUORATE_URL=login_url(new))
    assert "Nothing was changed" in run("1. Check")
    run("2. Copy")
    assert "bridging" in run("3. Bridge")
    new.fill("jobs", [b"during"])
    run(ending)
    assert (old if ending == "Going back" else new).bodies("jobs", 2) == [b"before", b"during"]


def test_a_standby_site(site, tmp_path):
    main, standby = Site(site().bed, "shop"), Site(site().bed, "shop")
    main.vhost.exchange("orders", "fanout")
    main.vhost.queue("billing")
    main.vhost.bind("orders", "billing")
    main_amqp = f"amqp://standby:secret@127.0.0.1:{main.node.amqp_port}"
    run = sections_of("standby.md", tmp_path, MAIN=login_url(main), STANDBY=login_url(standby), MAIN_AMQP=main_amqp)

    def publish(bodies):
        channel = main.channel()
        for body in bodies:
            channel.basic_publish("orders", "", body)

    run("Setting it up")
    main.await_binding_from("orders")
    bodies = numbered(30)
    publish(bodies[:20])
    assert main.bodies("billing", 5) == bodies[:5]
    standby.await_depth("billing", 20)
    standby.bed.kill(standby.node)
    publish(bodies[20:])
    assert main.depth("federation: orders -> standby") >= 10
    main.bed.kill(main.node)
    standby.bed.start(*standby.bed.nodes)

    run("Failing over")
    assert standby.bodies("billing", 20) == bodies[:20]
    assert standby.depth("billing") == 0

    main.bed.start(*main.bed.nodes)
    run("When the main site returns", slice(1))
    assert standby.bodies("billing", 10) == bodies[20:]
    eventually(standby.links, [{"lag": 0}])
    run("When the main site returns", slice(1, 2))
    wait_until(lambda: main.names("queues") == {"billing"}, "the link's queue to go")
