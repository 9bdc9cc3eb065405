"""Federated exchanges and queues, with either broker on either side."""

import pytest

from conformance.management.management_support import assert_has, eventually
from faultkit.waiting import wait_until

from .sites import numbered

SIDES = [("quorate", "quorate"), ("rabbitmq", "quorate"), ("quorate", "rabbitmq")]


@pytest.fixture(params=SIDES, ids="{0[0]}-to-{0[1]}".format)
def sides(request, site):
    return [site(kind) for kind in request.param]


def subscribe(site, key, queue="reader"):
    site.vhost.exchange("news", "topic")
    site.vhost.queue(queue)
    site.vhost.bind("news", queue, key)


def test_an_exchange_gets_what_its_bindings_want(sides):
    upstream, downstream = sides
    subscribe(downstream, "sport.*")
    downstream.federate(upstream, "^news$")
    upstream.await_binding_from("news")
    for key in "weather.rain", "sport.chess":
        upstream.channel().basic_publish("news", key, key.encode())
    [(method, properties, body)] = downstream.take("reader", 1)
    assert (method.exchange, method.routing_key, body) == ("news", "sport.chess", b"sport.chess")
    assert_has(properties.headers["x-received-from"], [{"exchange": "news", "vhost": upstream.name}])
    assert "s3cr3t" not in str(properties.headers)
    status = {"type": "exchange", "exchange": "news", "upstream": "origin", "status": "running"}
    eventually(lambda: downstream.api.get(f"federation-links/{downstream.vhost}"), [status])

    downstream.vhost.bind("news", "reader", "weather.*")
    upstream.await_binding_from("news", 2)
    upstream.channel().basic_publish("news", "weather.sun", b"sun")
    assert downstream.bodies("reader", 1) == [b"sun"]
    downstream.channel().queue_unbind("reader", "news", "sport.*")
    upstream.await_binding_from("news", 1)

    downstream.api.delete(f"policies/{downstream.vhost}/federate")
    wait_until(lambda: not upstream.names("queues"), "the link's queue to go")


def test_two_sites_that_federate_each_other_get_each_message_once(sides):
    for here, there in sides, sides[::-1]:
        subscribe(here, "#")
        here.federate(there, "^news$", max_hops=2)
    for here in sides:
        here.await_binding_from("news")
    for round in b"first", b"second":
        for number, here in enumerate(sides):
            here.channel().basic_publish("news", "key", b"%s %d" % (round, number))
        for here in sides:
            assert sorted(here.bodies("reader", 2)) == [round + b" 0", round + b" 1"]


@pytest.mark.parametrize("hops", [1, 2])
@pytest.mark.parametrize("middle", ["quorate", "rabbitmq"])
def test_max_hops_ends_a_chain(site, middle, hops):
    first, second, third = site(), site(middle), site()
    for here, there in (second, first), (third, second):
        subscribe(here, "#")
        here.federate(there, "^news$", max_hops=hops)
        there.await_binding_from("news")
    first.await_binding_from("news", hops)
    first.channel().basic_publish("news", "key", b"far")
    assert second.bodies("reader", 1) == [b"far"]
    second.channel().basic_publish("news", "key", b"near")
    assert third.bodies("reader", hops) == [b"far", b"near"][-hops:]


def test_what_is_published_while_the_downstream_is_dead_arrives(sides):
    upstream, downstream = sides
    subscribe(downstream, "#")
    downstream.federate(upstream, "^news$")
    upstream.await_binding_from("news")
    downstream.bed.kill(*downstream.bed.nodes)
    channel = upstream.channel()
    for body in numbered(100):
        channel.basic_publish("news", "key", body)
    downstream.bed.start(*downstream.bed.nodes)
    assert downstream.bodies("reader", 100) == numbered(100)


def test_a_queue_fetches_only_for_its_consumers(sides):
    upstream, downstream = sides
    for here in sides:
        here.vhost.queue("jobs")
    upstream.fill("jobs", numbered(3000))
    downstream.federate(upstream, "^jobs$")
    status = {"type": "queue", "queue": "jobs", "status": "running"}
    eventually(lambda: downstream.api.get(f"federation-links/{downstream.vhost}"), [status])
    assert (upstream.depth("jobs"), downstream.depth("jobs")) == (3000, 0)

    taken = downstream.take("jobs", 3000)
    assert sorted(body for _, _, body in taken) == sorted(numbered(3000))
    assert_has(taken[0][1].headers, {"x-original-routing-key": "jobs", "x-received-from": [{"queue": "jobs"}]})
    upstream.await_depth("jobs", 0)


def test_an_upstream_set_names_other_exchanges(sides):
    upstream, downstream = sides
    subscribe(downstream, "#")
    entries = [{"upstream": "origin", "exchange": name} for name in ("east", "west")]
    downstream.federate(upstream, "^nothing$")
    downstream.api.put(f"parameters/federation-upstream-set/{downstream.vhost}/both", {"value": entries})
    downstream.vhost.policy("both", "^news$", {"federation-upstream-set": "both"}, apply_to="exchanges")
    for name in "east", "west":
        upstream.await_binding_from(name)
        upstream.channel().basic_publish(name, "key", name.encode())
        assert downstream.bodies("reader", 1) == [name.encode()]


def test_an_administrators_upstream_ends_with_that_user(site):
    upstream, downstream = site(), site()
    subscribe(downstream, "#")
    downstream.vhost.policy("federate", "^news$", {"federation-upstream": "origin"}, apply_to="exchanges")
    downstream.api.put("users/outsider", {"password": "pass", "tags": "administrator"})
    path = f"parameters/federation-upstream/{downstream.vhost}/origin"
    downstream.api.login("outsider", "pass").put(path, {"value": {"uri": upstream.uris()}})
    downstream.await_link("running")
    downstream.api.delete("users/outsider")
    downstream.await_link("failing", "deleted")


def test_an_export_with_federations_own_bindings_is_imported(site):
    upstream, downstream, successor = site("rabbitmq"), site(), site()
    subscribe(downstream, "#")
    downstream.federate(upstream, "^news$")
    upstream.await_binding_from("news")
    report = successor.api.post(f"definitions/{successor.vhost}", upstream.api.get(f"definitions/{upstream.vhost}"))
    assert [line for line in report.json()["skipped"] if "federation link" not in line] == []
    assert "news" in successor.names("exchanges")
