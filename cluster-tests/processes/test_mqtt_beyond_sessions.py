"""Sessions as the standard has them, and shared subscriptions. Each case runs against Mosquitto too."""

from mqttkit import Will, texts

from faultkit.mosquitto import quorate_only
from faultkit.waiting import wait_until

JOBS = [str(number) for number in range(60)]


def gather(workers, count):
    """What each of the workers gets, until they have this many together."""
    shares = [[] for _ in workers]

    def has_all():
        for share, worker in zip(shares, workers):
            share += [each.payload.decode() for each in worker.arrived()]
        return sum(map(len, shares)) >= count

    wait_until(has_all, f"{count} messages")
    return shares


def test_a_client_that_only_publishes_has_a_session(paho, mqtt_version):
    def is_present(node, lasting):
        client = paho("meter", node=node, version=mqtt_version, lasting=lasting)
        client.publish("reading")
        client.close()
        return client.session_present

    assert [is_present(node, lasting=True) for node in range(3)] == [False, True, True]
    assert not is_present(0, lasting=False)
    assert not is_present(1, lasting=True)


def test_a_session_outlasts_its_last_subscription(mqtt, mqtt_version):
    client = mqtt.resume("display", version=mqtt_version).subscribe("a")
    client.unsubscribe("a")
    client.disconnect()
    assert mqtt.resume("display", node=0, version=mqtt_version).session_present


def test_the_session_of_a_publisher_expires(mqtt):
    # The will goes when the session ends, since that is sooner than its delay.
    watcher, will = mqtt.connect().subscribe("gone"), Will("gone", "meter", properties={"will_delay": 600})
    mqtt.resume("meter", node=0, session_expiry=1, will=will).link.drop()
    assert watcher.next().text == "meter"
    assert not mqtt.resume("meter", node=1).session_present


def test_the_will_of_a_connection_that_is_taken_over_comes_before_what_the_next_one_says(mqtt):
    watcher, will = mqtt.connect().subscribe("status"), Will("status", "offline", retain=True)
    mqtt.connect("meter", node=0, will=will)
    for node in range(1, 10):
        mqtt.connect("meter", node=node, will=will).publish("status", "online", retain=True)
        assert texts(watcher.take(2)) == ["offline", "online"]
    assert mqtt.connect().subscribe("status").next().text == "online"


def test_deliveries_keep_their_packet_ids_on_resuming(mqtt, mqtt_version):
    subscriber, publisher = mqtt.resume("display", version=mqtt_version).subscribe("a"), mqtt.connect(node=1)
    publisher.send("a", "1", "2", "3", "4", "5")
    subscriber.take(2)
    held = subscriber.take(3, ack=False)
    subscriber.disconnect()
    publisher.publish("a", "new")
    for node in 0, 1:
        subscriber = mqtt.resume("display", node=node, version=mqtt_version)
        *again, new = subscriber.take(4, ack=False)
        assert again == [each._replace(dup=True) for each in held]
        assert new.text == "new" and new.packet_id not in [each.packet_id for each in held]


def test_a_group_shares_out_each_message_and_others_get_their_own_copies(paho, mqtt_version):
    workers = [paho(node=node, version=mqtt_version).subscribe("$share/workers/jobs/+") for node in range(3)]
    others = [paho().subscribe("$share/auditors/jobs/+"), paho().subscribe("$share/workers/jobs/#")]
    others.append(paho().subscribe("jobs/+"))
    publisher = paho(node=1)
    for job in JOBS:
        publisher.publish("jobs/a.b", job)
    shares = gather(workers, len(JOBS))
    assert sorted(sum(shares, []), key=int) == JOBS
    assert all(share and share == sorted(share, key=int) for share in shares)
    publisher.publish("jobs/a.b", "end")
    assert [each.texts_until("end") for each in others] == [JOBS] * 3


def test_a_shared_delivery_has_its_topic_and_its_members_identifier(paho):
    workers = [paho(node=node).subscribe("$share/workers/jobs/#", identifier=node + 1) for node in range(2)]
    paho().publish("jobs/v1.2", *JOBS)
    for identifier, worker in enumerate(workers, 1):
        message = worker.next()
        assert (message.topic, message.properties.SubscriptionIdentifier) == ("jobs/v1.2", [identifier])


def test_a_member_that_leaves_gets_no_more(paho):
    unsubscribed, gone, staying = (paho(node=node).subscribe("$share/workers/jobs") for node in range(3))
    unsubscribed.unsubscribe("$share/workers/jobs")
    gone.close()
    paho().publish("jobs", *JOBS, "end")
    assert sorted(gather([staying], len(JOBS) + 1)[0]) == sorted([*JOBS, "end"])
    assert unsubscribed.arrived() == []


def test_a_group_ends_with_its_last_member(mqtt):
    worker, publisher = mqtt.connect().subscribe("$share/workers/jobs"), mqtt.connect(node=1)
    worker.unsubscribe("$share/workers/jobs")
    publisher.publish("jobs", "for nobody")
    worker.subscribe("$share/workers/jobs")
    publisher.publish("jobs", "end")
    assert worker.until("end") == []


def test_messages_wait_for_a_group_whose_only_member_is_away(mqtt, mqtt_version):
    mqtt.resume("worker", version=mqtt_version).subscribe("$share/workers/jobs").disconnect()
    mqtt.connect(node=1).send("jobs", "a", "b", "end")
    assert mqtt.resume("worker", node=0, version=mqtt_version).until("end") == ["a", "b"]


@quorate_only
def test_a_shared_subscription_gets_no_retained_message(mqtt):
    """So the standard says. Mosquitto 2.0 sends them."""
    publisher = mqtt.connect(node=1)
    publisher.publish("jobs", "retained", retain=True)
    worker = mqtt.connect().subscribe("$share/workers/jobs")
    publisher.publish("jobs", "end")
    assert worker.until("end") == []


@quorate_only
def test_a_group_is_a_queue_of_qos_1_that_passes_on_what_a_member_left(mqtt, mqtt_broker):
    failing = mqtt.connect(node=0)
    assert failing.try_subscribe("$share/workers/jobs/+", qos=2) == [1]
    assert "mqtt-subscription-$share/workers/jobs/+" in mqtt_broker.queues()
    mqtt.connect(node=1).send("jobs/x", "a", "b")
    assert texts(failing.take(2, ack=False)) == ["a", "b"]
    other = mqtt.connect().subscribe("$share/workers/jobs/+")
    failing.link.drop()
    assert texts(other.take(2)) == ["a", "b"]
