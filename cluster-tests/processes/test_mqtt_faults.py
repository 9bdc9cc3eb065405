"""What MQTT keeps beside messages, when nodes fail. The workload's MQTT clients run in the other fault tests."""

import signal

import pytest
from mqttkit import Kind, Mqtt, Reason, Will, texts

from faultkit.waiting import PATIENCE, wait_until


@pytest.fixture(autouse=True)
def patience(monkeypatch):
    """A cluster takes longer to give up on a node than the kit waits for a packet."""
    monkeypatch.setattr("gatewaykit.link.PATIENCE", PATIENCE)


def test_wills_are_sent_once_when_the_node_of_their_clients_dies(cluster, vhost_on):
    bed = cluster(protocols=["mqtt"])
    mqtt = Mqtt(vhost_on(bed))
    victim = bed.nodes.index(bed.catalog_leader())
    survivor = (victim + 1) % 3
    watcher = mqtt.connect(node=survivor).subscribe("gone/+")
    mqtt.connect(node=victim, will=Will("gone/plain", "plain"))
    mqtt.connect(node=victim, will=Will("gone/retained", "retained", retain=True))
    mqtt.resume("delayed", node=victim, will=Will("gone/delayed", "delayed", properties={"will_delay": 2}))
    mqtt.resume("returns", node=victim, will=Will("gone/returns", "returns", properties={"will_delay": 300}))
    mqtt.connect(node=victim, will=Will("gone/polite", "polite")).disconnect()
    bystander = mqtt.connect(node=survivor, will=Will("gone/bystander", "bystander"))
    bed.kill(bed.nodes[victim])
    *prompt, late = texts(watcher.take(3))
    assert (sorted(prompt), late) == (["plain", "retained"], "delayed")
    mqtt.resume("returns", node=survivor).disconnect(session_expiry=0)
    bed.start(bed.nodes[victim])
    kept = mqtt.connect(node=victim).subscribe("gone/+").next()
    assert (kept.text, kept.retain) == ("retained", True)
    bystander.ping()
    mqtt.connect(node=victim, will=Will("gone/last", "end")).link.drop()
    assert watcher.until("end") == []


@pytest.mark.parametrize("size", [1, 3])
def test_sessions_retained_messages_and_wills_outlast_a_kill_of_every_node(cluster, vhost_on, size):
    bed = cluster(size, protocols=["mqtt"])
    mqtt = Mqtt(vhost_on(bed))
    mqtt.resume("watcher").subscribe("gone").disconnect()
    display = mqtt.resume("display").subscribe("meter/v1.2/+", qos=2, subscription_ids=[5])
    meter = mqtt.resume("meter", node=1, will=Will("gone", "meter"))
    meter.send("state/kept", "old", "new", retain=True)
    meter.send("state/removed", "old", "", retain=True)
    unreleased = meter.publish_packet("meter/v1.2/a", "once", qos=2, packet_id=7)
    meter.link.write(unreleased)
    meter.read_step(Kind.PUBREC)
    held = display.next(ack=False)
    bed.kill(*bed.nodes)
    bed.start(*bed.nodes)

    watcher = mqtt.resume("watcher", node=1)
    assert watcher.session_present and watcher.next().text == "meter"
    meter, display = mqtt.resume("meter", node=2), mqtt.resume("display", node=0)
    assert meter.session_present and display.session_present
    meter.link.write(meter.publish_packet("meter/v1.2/a", "once", qos=2, packet_id=7, dup=True))
    assert meter.read_step(Kind.PUBREC)[0] == 7
    meter.publish("meter/v1.2/b", "next")
    again, following = display.take(2, ack=False)
    assert again == held._replace(dup=True)
    assert (following.text, following.properties["subscription_ids"]) == ("next", [5])
    newcomer = mqtt.connect().subscribe("state/#")
    assert newcomer.next().text == "new"
    meter.publish("state/last", "end")
    assert newcomer.until("end") == []


@pytest.mark.parametrize("fault", ["frozen", "cut off"])
def test_a_session_is_taken_from_a_node_that_does_not_answer(cluster, vhost_on, fault):
    bed = cluster(protocols=["mqtt"], with_firewall=fault == "cut off")
    mqtt, victim = Mqtt(vhost_on(bed)), bed.nodes[2]
    watcher, publisher = mqtt.connect(node=0).subscribe("gone"), mqtt.connect(node=1)
    old = mqtt.resume("display", node=2, will=Will("gone", "old")).subscribe("a")
    publisher.publish("a", "held")
    held = old.next(ack=False)
    victim.signal(signal.SIGSTOP) if fault == "frozen" else bed.firewall.cut(victim, bed.others(victim))
    new = mqtt.resume("display", node=0)
    assert new.session_present and new.next() == held._replace(dup=True)
    assert watcher.next().text == "old"

    # The old connection has no say any more.
    old.link.write(old.subscribe_packet("b"))
    victim.signal(signal.SIGCONT) if fault == "frozen" else bed.firewall.heal()
    assert old.wait_closed() != Reason.SUCCESS
    wait_until(lambda: bed.is_ready(victim), "the victim to rejoin")
    for topic, text in ("b", "stray"), ("a", "end"), ("gone", "end"):
        publisher.publish(topic, text)
    assert new.until("end") == [] and watcher.until("end") == []


def test_a_will_does_not_overwrite_what_its_client_says_after_failing_over(cluster, vhost_on):
    bed = cluster(protocols=["mqtt"])
    mqtt, will = Mqtt(vhost_on(bed)), Will("status", "offline", retain=True)
    watcher = mqtt.connect(node=0).subscribe("status")
    mqtt.resume("meter", node=2, will=will)
    bed.kill(bed.nodes[2])
    mqtt.resume("meter", node=1, will=will).publish("status", "online", retain=True)
    assert texts(watcher.take(2)) == ["offline", "online"]
    assert mqtt.connect(node=0).subscribe("status").next().text == "online"


def test_sessions_leave_each_node_while_it_is_frozen_and_return(cluster, workload):
    """The old connections stay open, and a node that wakes still has their last packets to read."""
    bed = cluster(protocols=["mqtt"])
    load = workload(bed)
    for victim in bed.nodes:
        with load.exposing(victim):
            victim.signal(signal.SIGSTOP)
            wait_until(lambda: all(each.is_settled for each in load.devices.sessions), "the sessions to move")
            victim.signal(signal.SIGCONT)
    assert min(each.resumptions for each in load.devices.sessions) >= 2
    assert load.finish() == {}
