"""Shovels that Quorate runs with an end in AMQP 1.0."""

import contextlib
import json
import time

import pika
import pytest
from amqp10kit import Session, at_exchange, at_queue, data, section
from amqp10kit.client import Connection
from proton import symbol, ulong

from conformance.management.management_support import assert_has, eventually, quote
from faultkit.waiting import wait_until

from .sites import PASSWORD, numbered


def amqp10(side, site, address, query="", is_local=False):
    """The settings of one end."""
    place = "" if is_local else f"linker:{quote(PASSWORD)}@127.0.0.1:{site.node.amqp_port}"
    uri = f"amqp://{place}?hostname=vhost:{quote(site.name)}{query}"
    return {f"{side}_protocol": "amqp10", f"{side}_uri": uri, f"{side}_address": address}


def both_in_amqp10(source, destination, query=""):
    return amqp10("src", source, at_queue("from"), query) | amqp10("dest", destination, at_queue("to"), query)


@contextlib.contextmanager
def session_at(site):
    connection = Connection(("127.0.0.1", site.node.amqp_port), lambda: None, lambda: None)
    connection.open("guest", "guest", f"vhost:{site.name}")
    yield Session(connection)
    connection.close()


@pytest.fixture
def here(site):
    made = site()
    for name in "from", "to":
        made.vhost.queue(name)
    return made


@pytest.fixture(params=["quorate-to-quorate", "rabbitmq-to-quorate", "quorate-to-rabbitmq"])
def ends(request, site):
    """The source, the destination, and the Quorate that runs the shovel."""
    source, destination = map(site, request.param.split("-to-"))
    source.vhost.queue("from")
    destination.vhost.queue("to")
    return source, destination, source if source.bed.kind == "quorate" else destination


def test_the_bare_message_passes_byte_for_byte(ends):
    source, destination, runner = ends
    source.fill("from", numbered(2500))
    runner.shovel(source, destination, dest_add_forward_headers=True, dest_add_timestamp_header=True,
                  **both_in_amqp10(source, destination, "&max_frame_size=512"))
    assert destination.bodies("to", 2500) == numbered(2500)

    # It has more frames than either broker's session window.
    bare = section("properties", [ulong(7), None, "there", "subject"]) + section("application-properties", {"CC": "me"})
    bare += data(bytes(range(256)) * 5000) + data("tail")
    with session_at(source) as session:
        session.send("from", section("header", [True]) + section("message-annotations", {symbol("x-own"): 1}) + bare)
    with session_at(destination) as session:
        arrived = session.get("to")
    assert arrived.bare == bare and arrived.message.durable
    assert_has(arrived.annotations, {"x-own": 1, "x-opt-shovel-name": "mover", "x-opt-shovel-type": "dynamic"})
    assert arrived.annotations["x-opt-shovelled-timestamp"] / 1000 == pytest.approx(time.time(), abs=600)
    eventually(runner.links, [{"state": "running", "moved": 2501, "failures": 0}])
    runner.api.delete(f"parameters/shovel/{runner.vhost}/mover")
    wait_until(lambda: not source.api.get(f"consumers/{source.vhost}"), "its consumer to go")
    assert source.depth("from") == 0


@pytest.mark.parametrize("side", ["src", "dest"])
def test_it_converts_and_deletes_itself(ends, side):
    source, destination, runner = ends
    properties = pika.BasicProperties(
        content_type="text/plain", headers={"colour": "red"}, delivery_mode=2, priority=3, correlation_id="17",
        message_id="m", timestamp=1_500_000_000, app_id="a",
    )
    source.channel().basic_publish("", "from", b"first", properties)
    source.fill("from", numbered(20))
    if side == "src":
        settings = amqp10("src", source, at_queue("from")) | {"dest_queue": "to"}
    else:
        settings = amqp10("dest", destination, at_queue("to")) | {"src_queue": "from"}
    runner.shovel(source, destination, src_delete_after=8, **settings)
    wait_until(lambda: not runner.api.get(f"parameters/shovel/{runner.vhost}"), "the shovel to go")
    source.await_depth("from", 13)
    destination.await_depth("to", 8)
    [(_, arrived, body), *_] = destination.take("to", 8)
    arrived.headers = {name: value for name, value in arrived.headers.items() if not name.startswith("x-")}
    assert (arrived, body) == (properties, b"first")


@pytest.mark.parametrize("mode", ["on-confirm", "no-ack"])
def test_it_changes_what_it_is_told_to_within_the_node(here, mode):
    with session_at(here) as session:
        own = section("properties", ["id", None, None, "old"]) + section("application-properties", {"a": 1, "b": 1})
        session.send("from", own + data("body"))
        here.shovel(
            here, here, ack_mode=mode, dest_properties={"subject": "new", "group_sequence": 3},
            dest_application_properties={"b": "two"}, dest_message_annotations={"x-note": True},
            **amqp10("src", here, at_queue("from"), is_local=True), **amqp10("dest", here, "/queues/to", is_local=True),
        )
        arrived = session.get("to")
    message = arrived.message
    assert (message.id, message.subject, message.group_sequence, arrived.body) == ("id", "new", 3, "body")
    assert message.properties == {"a": 1, "b": "two"} and arrived.annotations["x-note"] is True
    status = {"src_protocol": "amqp10", "src_address": "/queues/from", "dest_address": "/queues/to"}
    eventually(lambda: here.api.get("shovels"), [status])


@pytest.mark.parametrize("protocol", ["amqp10", "amqp091"])
def test_an_odd_message_does_not_block_a_destination_in_amqp091(here, protocol):
    with session_at(here) as session:
        odd = {"CC": "me", "BCC": 5}, {"large": "l" * 500_000, "small": "s"}
        session.send("from", *(section("application-properties", each) + data("odd") for each in odd), "plain")
    source = amqp10("src", here, at_queue("from")) if protocol == "amqp10" else {"src_queue": "from"}
    here.shovel(here, here, dest_queue="to", **source)
    copies, large, _ = (properties.headers for _, properties, _ in here.take("to", 3))
    assert_has(copies, {"x-original-cc": "me", "x-original-bcc": 5})
    assert_has(large, {"small": "s", "x-omitted-headers": 1})


def test_it_waits_with_headers_that_the_destinations_frames_are_too_small_for(here, site):
    destination = site("quorate", 1, "--frame-max=4096")
    with session_at(here) as session:
        session.send("from", section("application-properties", {"large": "l" * 9000}) + data("large"))
    here.shovel(here, destination, dest_queue="to", **amqp10("src", here, at_queue("from")))
    assert here.await_link("blocked", "do not fit its frame_max")["moved"] == 0


def test_it_waits_with_a_sound_message_that_is_past_the_destinations_limits(here):
    with session_at(here) as session:
        session.send("from", section("message-annotations", {symbol(f"x-{n}"): 1 for n in range(1024)}) + data("many"))
    here.shovel(here, here, **both_in_amqp10(here, here))
    assert here.await_link("failing", "more than 1024 annotations")["moved"] == 0


def test_losing_its_connection_uses_up_no_delivery_limit(here, site):
    source = site()
    source.vhost.queue("from", {"x-queue-type": "quorum", "x-delivery-limit": 0})
    source.fill("from", [b"kept"])
    here.vhost.queue("full", {"x-max-length": 0, "x-overflow": "reject-publish"})
    here.shovel(source, here, dest_queue="full", **amqp10("src", source, at_queue("from")))
    here.await_link("blocked")
    here.bed.kill(*here.bed.nodes)
    wait_until(lambda: not source.api.get(f"consumers/{source.vhost}"), "its consumer to go")
    assert source.bodies("from", 1) == [b"kept"]


def test_a_stream_is_a_source_only_if_messages_may_be_missed(here):
    here.vhost.queue("log", {"x-queue-type": "stream"})
    settings = {"dest_queue": "to", **amqp10("src", here, at_queue("log"))}
    here.shovel(here, here, **settings)
    here.await_link("failing", "only sends copies")
    here.shovel(here, here, ack_mode="on-publish", **settings)
    wait_until(lambda: here.await_link("running") and here.api.get(f"consumers/{here.vhost}"), "its consumer")


def test_it_waits_with_what_is_released_or_rejected(here):
    here.fill("from", numbered(20))
    here.shovel(here, here, src_queue="from", **amqp10("dest", here, at_exchange("later", "key")))
    here.await_link("failing", "amqp:not-found")
    here.vhost.exchange("later", "direct")
    assert here.await_link("blocked", "released")["moved"] == 0
    here.vhost.queue("small", {"x-max-length": 15, "x-overflow": "reject-publish"})
    here.vhost.bind("later", "small", "key")
    assert here.await_link("blocked", "rejected")["failures"] < 50
    assert sorted(here.bodies("small", 20)) == sorted(numbered(20))
    eventually(here.links, [{"state": "running", "moved": 20}])


@pytest.mark.parametrize("victim", [0, 1], ids=["source", "destination"])
def test_a_kill_of_either_end_loses_nothing(here, site, victim):
    destination = site()
    destination.vhost.queue("to")
    bodies = numbered(2000)
    here.fill("from", bodies)
    here.shovel(here, destination, src_prefetch_count=4, **both_in_amqp10(here, destination))
    wait_until(lambda: destination.depth("to") > 0, "the first message")
    bed = (here, destination)[victim].bed
    bed.kill(*bed.nodes)
    assert destination.depth("to") < len(bodies) if victim == 0 else here.depth("from") > 0
    bed.start(*bed.nodes)
    arrived = set()
    while len(arrived) < len(bodies):
        arrived.update(destination.bodies("to", len(bodies) - len(arrived)))
    assert arrived == set(bodies)


def test_it_has_its_makers_rights_and_shows_no_password(here):
    here.fill("from", [b"private"])
    here.vhost.grant("linker", ".*", ".*", "^mine$")
    maker, path = here.api.login("linker", PASSWORD), f"parameters/shovel/{here.vhost}/mover"
    value = {"src-protocol": "amqp10", "src-address": "/queues/from", "dest-uri": here.uris(here), "dest-queue": "to"}
    assert "may not connect" in maker.request("PUT", path, {"value": value | {"src-uri": "amqp://"}}).text
    place, vhost = f"127.0.0.1:{here.node.amqp_port}", f"hostname=vhost:{quote(here.name)}"
    for uri, error in [
        (f"amqp://?{vhost}", "amqp:unauthorized-access"),
        (f"amqp://linker:s3cr3t@{place}?{vhost}&sasl=anon", "guest"),
        (f"amqp://linker:s3cr3t@{place}?{vhost}", "refused the login"),
        (f"amqp://linker:{quote(PASSWORD)}@{place}?hostname=vhost:absent", "absent"),
    ]:
        maker.put(path, {"value": value | {"src-uri": uri}})
        here.await_link("failing", error)
        shown = [here.api.get(each) for each in ("parameters", "shovels", "links")]
        assert "s3cr3t" not in json.dumps(shown) + here.node.log
    assert here.depth("from") == 1


def test_bad_definitions_are_refused(here):
    good = {"src-protocol": "amqp10", "src-uri": "amqp://", "src-address": "a"}
    good |= {"dest-uri": "amqp://", "dest-queue": "q"}
    for key, setting in [
        ("src-address", None),
        ("src-address", "/topic/orders"),
        ("src-queue", "q"),
        ("src-uri", "amqp://127.0.0.1?sasl=plain"),
        ("src-delete-after", "queue-length"),
        ("dest-address", "a"),
        ("dest-queue", None),
    ]:
        refusal = here.api.request("PUT", f"parameters/shovel/{here.vhost}/bad", {"value": good | {key: setting}})
        assert refusal.status_code == 400 and key in refusal.text
