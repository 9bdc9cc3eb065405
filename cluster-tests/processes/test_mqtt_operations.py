"""MQTT under a node's settings, limits, rights and alarms, and beside the other protocols."""

import pytest
from amqp10kit import data, section
from gatewaykit import eventually
from mqttkit import V3, Kind, Mqtt, Reason, Will, queue_of, texts
from mqttkit.codec import packet
from streamkit import texts as stream_texts

from streaming import read_stream
from test_backup import back_up, restore

QUOTA_EXCEEDED = 0x97


@pytest.fixture
def start(cluster, vhost_on):
    def make(size=1, *flags):
        bed = cluster(size, *flags, protocols=["mqtt"])
        vhost = vhost_on(bed)
        return bed, vhost, Mqtt(vhost)

    return make


@pytest.fixture
def vhost(start):
    return start(3)[1]


@pytest.fixture
def mqtt(vhost):
    return Mqtt(vhost)


def test_the_settings_bound_sessions_deliveries_and_retained_messages(start):
    flags = "--mqtt-max-session-expiry", "1m", "--mqtt-prefetch", "2", "--mqtt-retained-limit", "64KiB"
    _, vhost, mqtt = start(1, *flags)
    client = mqtt.resume("meter").subscribe("jobs")
    assert client.granted["session_expiry"] == 60
    client.send("jobs", "1", "2", "3")
    vhost.amqp().wait_for_counts(queue_of("meter"), ready=1, consumers=1)

    client.publish("first", "x" * 40_000, retain=True)
    assert client.try_publish("second", "x" * 40_000, retain=True) == QUOTA_EXCEEDED
    old = mqtt.connect(version=V3)
    old.link.write(old.publish_packet("second", "x" * 40_000, retain=True) + old.publish_packet("jobs", "behind it"))
    old.wait_closed()
    client.publish("first", "", retain=True)
    client.publish("second", "x" * 40_000, retain=True)
    assert vhost.amqp().queue_declare(queue_of("meter"), passive=True).method.message_count == 1


def test_a_session_has_a_limit_on_its_subscriptions(mqtt):
    client = mqtt.connect()
    assert client.try_subscribe(*(f"$share/group/{number}" for number in range(101))) == [1] * 100 + [QUOTA_EXCEEDED]
    client.link.write(client.subscribe_packet(*map(str, range(10_001))))
    assert client.wait_closed() == QUOTA_EXCEEDED


def test_a_client_that_is_back_at_once_has_its_goodbye_heard(mqtt):
    watcher = mqtt.connect().subscribe("status/#")
    rounds = [str(number) for number in range(10)]
    for number in rounds:
        client = mqtt.connect("meter", node=int(number), will=Will("status/will", "false alarm"))
        last = client.publish_packet("status/last", number, qos=0, retain=True)
        client.link.write(client.subscribe_packet("orders") + last + packet(Kind.DISCONNECT))
    client.read_codes()
    client.wait_closed()
    mqtt.connect(will=Will("status/will", "end")).link.drop()
    assert watcher.until("end") == rounds


def test_a_crowd_that_connects_at_once_is_served(start):
    _, _, mqtt = start(1, "--loops", "1")
    crowd = [mqtt.dial() for _ in range(400)]
    for client in crowd:
        client.link.write(client.connect_packet() + client.subscribe_packet("news"))
    assert all((client.read_connack(), client.read_codes()) == (0, [1]) for client in crowd)
    mqtt.connect().publish("news")
    assert all(client.next().text == "news" for client in crowd)


def test_no_delivery_has_a_higher_qos_than_was_granted(mqtt):
    client = mqtt.connect(receive_maximum=1).subscribe("orders")
    publisher = mqtt.connect()
    for number in range(2):
        publisher.link.write(publisher.publish_packet("orders", "exact", qos=2))
        publisher.read_step(Kind.PUBREC)
    first = client.next(ack=False)
    client.unsubscribe("orders")
    client.ack(first)
    assert (first.qos, client.next().qos) == (1, 1)


def test_many_overlapping_filters_give_each_message_once_and_in_order(mqtt):
    filters = ["/".join("a+"[number >> level & 1] for level in range(8)) for number in range(256)]
    mqtt.resume("meter").subscribe(*filters, qos=0).disconnect()
    publisher = mqtt.connect()
    readings = [str(number) for number in range(300)]
    # They fill several windows, and their packets are far smaller than their records.
    padding = {"user_properties": [("padding", "x" * 20_000)]}
    publisher.link.write(b"".join(publisher.publish_packet("/".join("a" * 8), each, **padding) for each in readings))
    assert {publisher.read_puback() for _ in readings} == {Reason.SUCCESS}
    meter = mqtt.resume("meter", version=V3)
    assert texts(meter.take(len(readings))) == readings
    meter.disconnect()
    publisher.publish("/".join("a" * 8), "next")
    assert mqtt.resume("meter").next().text == "next"


def test_the_id_of_a_qos_2_message_that_was_dropped_is_released(vhost, mqtt):
    display = mqtt.resume("display").subscribe("orders", qos=2)
    publisher = mqtt.connect()
    publisher.link.write(publisher.publish_packet("orders", "purged", qos=2))
    publisher.read_step(Kind.PUBREC)
    held = display.next(ack=False)
    display.disconnect()
    vhost.amqp().queue_purge(queue_of("display"))
    display = mqtt.resume("display")
    publisher.publish("orders", "next")
    assert display.read_step(Kind.PUBREL) == (held.packet_id, Reason.SUCCESS)
    assert display.next().text == "next"


def test_a_refused_qos_2_message_that_is_sent_again_reaches_each_queue_once(vhost, mqtt):
    amqp = vhost.amqp()
    roomy = amqp.bound_queue("amq.topic", "orders")
    narrow = amqp.new_queue(arguments={"x-max-length": 1, "x-overflow": "reject-publish"})
    amqp.queue_bind(narrow, "amq.topic", "orders")
    amqp.publish("", narrow, "in the way")
    for is_refused in True, False:
        meter = mqtt.resume("meter", version=V3)
        meter.link.write(meter.publish_packet("orders", "order", qos=2, packet_id=7))
        if is_refused:
            meter.wait_closed()
            amqp.queue_purge(narrow)
    assert meter.read_step(Kind.PUBREC)[0] == 7
    assert amqp.contents(roomy) == amqp.contents(narrow) == ["order"]


def test_a_will_is_dropped_when_its_client_has_lost_the_right(vhost, mqtt):
    watcher = mqtt.connect().subscribe("status")
    user = vhost.permitted_user()
    client = mqtt.connect(user=user, will=Will("status", "forbidden"))
    vhost.put("permissions", vhost.name, user, body={"configure": "", "write": "", "read": ".*"})
    client.disconnect(Reason.DISCONNECT_WITH_WILL)
    mqtt.connect(will=Will("status", "allowed")).link.drop()
    assert watcher.next().text == "allowed"


def test_a_client_id_with_a_wildcard_opens_no_topics(vhost, mqtt):
    user = vhost.topic_user(read=r"^devices\.{client_id}\.")
    mqtt.connect("a.b", user=user).subscribe("devices/a.b/#")
    assert mqtt.connect("a.b", user=user).try_subscribe("devices/aXb/#") == [Reason.NOT_AUTHORIZED]
    assert mqtt.connect("*", user=user).try_subscribe("devices/+/#") == [Reason.NOT_AUTHORIZED]


def test_a_blocked_tenant_can_subscribe_and_drain_and_then_gets_its_retained_messages(vhost, mqtt):
    mqtt.resume("display").subscribe("bulk").disconnect()
    publisher = mqtt.connect()
    publisher.publish("state", "kept", retain=True)
    publisher.publish("bulk", "x" * 100_000)
    vhost.put("vhost-limits", vhost.name, "max-stored-bytes", body={"value": 50_000})

    def is_blocked():
        publisher.publish("nowhere", qos=0)
        return vhost.listing(publisher.link).get("state") == "blocked"

    eventually(is_blocked)
    display = mqtt.resume("display").subscribe("state")
    assert [each.topic for each in display.take(2)] == ["bulk", "state"]
    publisher.ping()


def test_a_session_goes_on_while_its_queue_moves(vhost, mqtt):
    display = mqtt.resume("display").subscribe("orders", qos=2)
    publisher = mqtt.connect()
    publisher.link.write(publisher.publish_packet("orders", "held", qos=2))
    held = display.next(ack=False)
    shard = vhost.queue(queue_of("display"))["shard"]
    vhost.policy("^mqtt-subscription-", {"target-group-size": 5})
    eventually(lambda: vhost.queue(queue_of("display")).get("shard", shard) != shard)
    display.write_step(Kind.PUBREC, held.packet_id)
    display.read_step(Kind.PUBREL)
    display = mqtt.resume("display", node=0)
    assert display.read_step(Kind.PUBREL)[0] == held.packet_id
    mqtt.connect().publish("orders", "next")
    assert display.next().text == "next"


def test_deleting_a_virtual_host_forgets_its_sessions_and_retained_messages(vhost, mqtt):
    client = mqtt.resume("meter")
    client.publish("state", "kept", retain=True)
    assert vhost.request("DELETE", "vhosts", vhost.name).status_code == 204
    client.wait_closed()
    vhost.create()
    client = mqtt.resume("meter").subscribe("state")
    client.publish("state", "live")
    assert not client.session_present and client.next().text == "live"


def test_a_backup_has_sessions_and_retained_messages(start, tmp_path):
    bed, _, mqtt = start(3)
    mqtt.resume("display").subscribe("$share/pool/jobs", "gone").disconnect()
    meter = mqtt.resume("meter", will=Will("gone", "will"))
    meter.publish("state", "kept", retain=True)
    back_up(bed.nodes[0], tmp_path / "copy")
    restore(bed, bed.nodes[0], tmp_path / "copy")

    display = mqtt.resume("display", node=0)
    assert display.session_present and display.next().text == "will"
    meter = mqtt.resume("meter", node=0)
    meter.publish("jobs", "job")
    assert meter.session_present and display.next().text == "job"
    assert meter.subscribe("state").next().text == "kept"


def test_messages_cross_to_amqp_1_0_and_streams_and_back(cluster, vhost_on, connect, connect10):
    bed = cluster(1, protocols=["mqtt"], with_streams=True)
    [node] = bed.nodes
    device = Mqtt(vhost_on(bed)).connect(login="guest").subscribe("down/+")
    channel = connect(node)
    for name, arguments in ("readings", {}), ("history", {"x-queue-type": "stream"}):
        channel.queue_declare(name, durable=True, arguments=arguments)
        channel.queue_bind(name, "amq.topic", "up.#")
    device.publish("up/7", "21.5", content_type="text/plain", user_properties=[("unit", "°C")])

    session = connect10(node)
    message = session.get("readings").message
    assert (bytes(message.body), message.content_type, message.properties) == (b"21.5", "text/plain", {"unit": "°C"})
    assert stream_texts(read_stream(node, "history", "21.5")) == ["21.5"]

    session.sender("/exchanges/amq.topic/down.7").send(section("application-properties", {"step": 3}) + data("open"))
    order = device.next()
    assert (order.topic, order.text, order.properties) == ("down/7", "open", {"user_properties": [("step", "3")]})
