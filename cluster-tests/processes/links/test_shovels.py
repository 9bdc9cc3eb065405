"""Shovels, with either broker at either end, and run by either."""

import json
import re
import signal
import time

import pika
import pytest

from conformance.management.management_support import assert_has, eventually, quote
from faultkit.certificates import authority, issue
from faultkit.testbed import quorate
from faultkit.waiting import wait_until
from operating import cells, complaint, output

from .sites import PASSWORD, QUORUM, numbered

# The source, the destination, and which of them runs it.
ENDS = [
    ("quorate", "quorate", 0),
    ("rabbitmq", "quorate", 1),
    ("quorate", "rabbitmq", 0),
    ("rabbitmq", "quorate", 0),
    ("quorate", "rabbitmq", 1),
]


@pytest.fixture(params=ENDS, ids="{0[0]}-to-{0[1]}-by-{0[2]}".format)
def ends(request, site):
    pair = site(request.param[0]), site(request.param[1])
    return *pair, pair[request.param[2]]


def test_messages_arrive_whole_and_in_order(ends):
    source, destination, runner = ends
    source.vhost.queue("from", QUORUM)
    source.fill("from", numbered(2000))
    properties = pika.BasicProperties(
        content_type="text/plain", headers={"nested": {"list": [1, "two"]}}, delivery_mode=2, priority=3,
        correlation_id="17", reply_to="there", message_id="m", timestamp=1_500_000_000, type="t", app_id="a",
    )
    large = bytes(range(256)) * 4000
    destination.vhost.queue("to")
    runner.shovel(source, destination, src_queue="from", dest_queue="to", dest_add_forward_headers=True)
    assert destination.bodies("to", 2000) == numbered(2000)

    source.channel().basic_publish("", "from", large, properties)
    [(_, arrived, body)] = destination.take("to", 1)
    trail = arrived.headers.pop("x-shovelled")
    arrived.headers.pop("x-delivery-count", None)
    assert (arrived, body) == (properties, large)
    assert_has(trail, [{"shovel-name": "mover", "shovel-type": "dynamic", "src-queue": "from", "dest-queue": "to"}])
    assert "s3cr3t" not in str(trail)
    eventually(lambda: runner.api.get(f"shovels/{runner.vhost}"), [{"name": "mover", "state": "running"}])
    source.await_depth("from", 0)


@pytest.mark.parametrize("runner", ["quorate", "rabbitmq"])
@pytest.mark.parametrize("mode", ["on-publish", "no-ack"])
def test_it_changes_what_it_is_told_to(site, runner, mode):
    here = site(runner)
    for name in "from", "to":
        here.vhost.queue(name)
    here.vhost.bind("amq.direct", "to", "new key")
    here.channel().basic_publish("", "from", b"body", pika.BasicProperties(app_id="old", type="kept"))
    here.shovel(
        here, here, src_queue="from", dest_exchange="amq.direct", dest_exchange_key="new key", ack_mode=mode,
        dest_publish_properties={"app_id": "new", "delivery_mode": 2}, dest_add_timestamp_header=True,
    )
    [(method, properties, _)] = here.take("to", 1)
    assert method.routing_key == "new key"
    assert (properties.app_id, properties.delivery_mode, properties.type) == ("new", 2, "kept")
    assert properties.headers["x-shovelled-timestamp"] == pytest.approx(time.time(), abs=600)


def test_from_an_exchange_to_an_exchange(ends):
    source, destination, runner = ends
    destination.vhost.queue("to")
    destination.vhost.bind("amq.topic", "to", "order.paid")
    runner.shovel(source, destination, src_exchange="amq.topic", src_exchange_key="order.*", dest_exchange="amq.topic")
    source.await_binding_from("amq.topic")
    for key in "cart.paid", "order.lost", "order.paid":
        source.channel().basic_publish("amq.topic", key, key.encode())
    assert destination.bodies("to", 1) == [b"order.paid"]

    runner.api.delete(f"parameters/shovel/{runner.vhost}/mover")
    wait_until(lambda: not source.names("queues"), "its queue to go")


@pytest.mark.parametrize("limit, moved", [(7, 7), ("queue-length", 20)])
def test_it_deletes_itself(ends, limit, moved):
    source, destination, runner = ends
    source.vhost.queue("from")
    source.fill("from", numbered(20))
    runner.shovel(source, destination, src_queue="from", dest_queue="to", src_delete_after=limit)
    wait_until(lambda: not runner.api.get(f"parameters/shovel/{runner.vhost}"), "the shovel to go")
    destination.await_depth("to", moved)
    source.await_depth("from", 20 - moved)
    assert destination.bodies("to", moved) == numbered(moved)


@pytest.mark.parametrize("victim", [0, 1], ids=["source", "destination"])
@pytest.mark.parametrize("ends", ENDS[:3], indirect=True, ids="{0[0]}-to-{0[1]}".format)
def test_a_kill_of_either_end_loses_nothing(ends, victim):
    source, destination, runner = ends
    # RabbitMQ cannot recover a quorum queue that was declared just before a kill.
    source.vhost.queue("from")
    destination.vhost.queue("to")
    bodies = numbered(5000)
    source.fill("from", bodies)
    runner.shovel(source, destination, src_queue="from", dest_queue="to", src_prefetch_count=4)
    wait_until(lambda: destination.depth("to") > 0, "the first message")
    bed = ends[victim].bed
    bed.kill(*bed.nodes)
    assert victim == 1 or destination.depth("to") < len(bodies)
    bed.start(*bed.nodes)
    wait_until(lambda: destination.depth("to") >= len(bodies) and source.depth("from") == 0, "all to have left")
    source.fill("from", [b"last"])
    arrived = []
    while b"last" not in arrived:
        arrived += destination.bodies("to", max(destination.depth("to"), 1))
    assert set(arrived) == {*bodies, b"last"}
    assert "rabbitmq" in (source.bed.kind, destination.bed.kind) or arrived == [*bodies, b"last"]


@pytest.mark.parametrize("fault", [signal.SIGKILL, signal.SIGSTOP, signal.SIGTERM], ids=lambda fault: fault.name)
def test_another_node_takes_over_and_doubles_nothing(site, fault):
    source, destination = site("quorate", 3), site()
    source.vhost.queue("from")
    destination.vhost.queue("to")
    bodies = numbered(6000)
    source.fill("from", bodies)
    source.shovel(source, destination, src_queue="from", dest_queue="to", src_prefetch_count=3)
    name = source.await_link("running")["node"]
    runner = next(node for node in source.bed.nodes if node.name == name)
    wait_until(lambda: destination.depth("to") > 0, "the first message")
    runner.signal(fault)
    assert destination.depth("to") < len(bodies)
    assert sorted(destination.bodies("to", len(bodies))) == sorted(bodies)

    runner.signal(signal.SIGCONT)
    if fault != signal.SIGSTOP:
        source.bed.await_exit(runner)
    wait_until(lambda: source.bed.is_ready(source.node), "a node to be ready")
    assert source.await_link("running")["node"] != name
    source.fill("from", [b"last"])
    assert destination.bodies("to", 1) == [b"last"]


def test_it_waits_for_an_alarm_and_for_room(site):
    source, destination = site(), site()
    source.vhost.queue("from")
    destination.vhost.queue("to", {"x-max-length": 5, "x-overflow": "reject-publish"})
    source.fill("from", numbered(20))
    node = destination.node
    destination.bed.terminate(node)
    source.shovel(source, destination, src_queue="from", dest_queue="to")
    assert_has(eventually(source.links, [{"state": "failing", "lag": 20}])[0], {"moved": 0})

    node.argv += ["--disk-free-limit", "1000TB"]
    node.start()
    source.await_link("blocked")
    assert destination.depth("to") == 0
    destination.bed.terminate(node)
    del node.argv[-2:]
    destination.bed.start(node)
    source.await_link("blocked", "full")
    assert sorted(destination.bodies("to", 20)) == sorted(numbered(20))
    eventually(source.links, [{"state": "running", "lag": 0, "moved": 20}])


@pytest.mark.parametrize("protocol", ["amqp091", "amqp10"])
def test_tls_checks_the_server_and_logs_in_by_certificate(site, tmp_path, protocol):
    source, destination = site(), site()
    trusted = authority("trusted")
    certificate, key = issue(trusted, "server").save(tmp_path, "server")
    node, port = destination.node, destination.node.amqp_port + 40
    destination.bed.terminate(node)
    node.argv += [f"--amqps-listen=127.0.0.1:{port}", f"--tls-cert-file={certificate}", f"--tls-key-file={key}"]
    node.argv += [f"--tls-client-ca-file={trusted.save(tmp_path, 'clients')[0]}"]
    node.argv += ["--tls-certificate-login=common-name"]
    own_certificate, own_key = issue(trusted, "linker").save(tmp_path, "linker")
    destination.bed.start(node)
    source.vhost.queue("from")
    source.fill("from", [b"sealed"])

    def trust(signer):
        uri = f"amqps://127.0.0.1:{port}/{destination.vhost}?cacertfile={signer.save(tmp_path, 'ca')[0]}"
        uri += f"&certfile={own_certificate}&keyfile={own_key}"
        end = {"dest_queue": "to", "dest_uri": uri + "&auth_mechanism=external"}
        if protocol == "amqp10":
            end = {"dest_address": "/queue/to", "dest_uri": uri + "&sasl=external"}
        source.shovel(source, destination, src_queue="from", dest_protocol=protocol, **end)

    trust(authority("other"))
    source.await_link("failing", "certificate")
    trust(trusted)
    source.await_link("running")
    assert destination.bodies("to", 1) == [b"sealed"]
    assert "linker" in [connection["user"] for connection in destination.api.get("connections")]


def test_no_password_is_shown_or_logged(site):
    here = site()
    api, path = here.api, f"parameters/shovel/{here.vhost}/mover"
    wrong = here.uris()[0].replace("linker:", "linker:wrong-")
    here.shovel(here, here, src_queue="from", dest_queue="to", dest_uri=wrong)
    here.await_link("failing", "ACCESS_REFUSED")
    refusal = api.request("PUT", path, {"value": {"src-uri": f"amqp://linker:{PASSWORD}@x.invalid", "src-queue": "q"}})
    assert refusal.status_code == 400
    shown = [api.get(each) for each in ("parameters", "shovels", "links", "connections", "audit", "health/attention")
             if api.status("GET", each) == 200]
    assert len(shown) >= 5
    assert "s3cr3t" not in json.dumps(shown) + refusal.text + here.node.log + here.metrics()

    # A tool may put back what it has read.
    here.shovel(here, here, src_queue="from", dest_queue="to", dest_uri=here.uris())
    api.put(path, {"value": api.get(path)["value"] | {"dest-queue": "other"}})
    wait_until(lambda: "other" in here.names("queues"), "it to log in")


def test_a_local_end_has_its_makers_rights(site):
    here = site()
    here.vhost.queue("payroll")
    here.fill("payroll", [b"private"])
    here.vhost.grant("linker", "^mine$", ".*", "^mine$")
    maker, path = here.api.login("linker", PASSWORD), f"parameters/shovel/{here.vhost}/mover"
    local = here.uris(here)
    value = {"src-uri": local, "src-queue": "payroll", "dest-uri": local, "dest-queue": "mine", "reconnect-delay": 1}
    assert "may not connect" in maker.request("PUT", path, {"value": value | {"src-uri": "amqp://"}}).text
    maker.put(path, {"value": value})
    here.await_link("failing", "ACCESS_REFUSED")

    maker.put(path, {"value": value | {"src-uri": f"amqp://127.0.0.1:{here.node.amqp_port}/{quote(here.name)}"}})
    here.await_link("failing", "guest")
    assert here.depth("payroll") == 1

    maker.put(path, {"value": value})
    here.vhost.grant("linker")
    here.await_link("running")
    assert here.bodies("mine", 1) == [b"private"]
    here.api.put("users/linker", {"password": PASSWORD, "tags": "monitoring"})
    assert maker.status("PUT", path, {"value": value}) == 401
    here.api.delete("users/linker")
    here.await_link("failing", "deleted")


def test_an_import_starts_only_what_stays_in_the_cluster(site, tmp_path):
    production, staging = site(), site()
    production.vhost.queue("orders")
    production.fill("orders", [b"real"])

    def shovel(name, source, queue):
        value = {"src-uri": source, "src-queue": queue, "dest-uri": staging.uris(staging), "dest-queue": "to"}
        return {"component": "shovel", "vhost": staging.name, "name": name, "value": value}

    file = {"parameters": [shovel("far", production.uris(), "orders"), shovel("near", staging.uris(staging), "own")]}
    [warning] = staging.api.post("definitions", file).json()["warnings"]
    assert warning.endswith(f"quorate links start --vhost '{staging.name}' -- 'far'")
    eventually(staging.links, [{"name": "far", "state": "paused"}, {"name": "near", "state": "running"}])
    assert production.depth("orders") == 1

    connection = ["--url", staging.node.http_url, "--vhost", staging.name]
    assert "no shovel or upstream 'afar'" in complaint("links", "start", *connection, "afar")
    output("links", "start", *connection, "--", "far")
    assert staging.bodies("to", 1) == [b"real"]
    assert staging.api.post("definitions", file).json()["warnings"] == []
    output("links", "pause", *connection, "--all")
    assert [row[4] for row in cells(output("links", "list", *connection))] == ["STATE", "paused", "paused"]
    eventually(lambda: re.findall(r'quorate_link_state{.*state="(\w+)"', staging.metrics()), ["paused"] * 2)

    # The file that a node starts with is meant for it.
    production.fill("orders", [b"later"])
    (tmp_path / "start.json").write_text(json.dumps({"parameters": [shovel("own", production.uris(), "orders")]}))
    staging.bed.terminate(staging.node)
    staging.bed.nodes[0].argv += ["--definitions", str(tmp_path / "start.json")]
    staging.bed.start(*staging.bed.nodes)
    assert staging.bodies("to", 1) == [b"later"]


def test_an_imported_shovel_starts_after_the_rest_of_its_file(site):
    here = site()
    here.vhost.queue("from")
    here.fill("from", numbered(100))
    local = here.uris(here)
    value = {"src-uri": local, "src-queue": "from", "dest-uri": local, "dest-exchange": "amq.fanout"}
    names = [f"filler-{number}" for number in range(5000)] + ["to"]
    here.api.post(f"definitions/{here.vhost}", {
        "parameters": [{"component": "shovel", "name": "mover", "value": value}],
        "queues": [{"name": name} for name in names],
        "bindings": [{"source": "amq.direct", "destination": name, "destination_type": "queue"} for name in names]
        + [{"source": "amq.fanout", "destination": "to", "destination_type": "queue"}],
    })
    assert here.bodies("to", 100) == numbered(100)


def test_a_restored_virtual_host_has_its_links_paused(site, tmp_path):
    here = site()
    here.shovel(here, here, src_queue="from", dest_queue="to")
    here.await_link("running")
    url = "--url", here.node.http_url
    assert quorate("backup", *url, tmp_path / "backup").returncode == 0
    done = quorate("restore", *url, "--vhost", here.name, "--into", "copy", tmp_path / "backup")
    assert done.returncode == 0, done.stderr
    assert [link["state"] for link in here.api.get("links/copy")] == ["paused"]
