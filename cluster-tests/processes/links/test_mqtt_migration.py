"""`quorate migrate` with the MQTT sessions of a real RabbitMQ."""

from gatewaykit import Vhost
from mqttkit import V3, V5, Mqtt

from .conftest import rabbitmq_cluster
from .sites import Site
from .test_migration import Migration


def test_a_session_moves_with_its_messages_and_check_names_what_does_not(cluster, cleanup, vhost_on, base_port):
    rabbitmq = cleanup.enter_context(rabbitmq_cluster(1, base_port + 7, protocols=["mqtt", "stomp"]))
    vhost = vhost_on(rabbitmq)
    for version in V3, V5:
        Mqtt(vhost).resume(f"meter-{version}", version=version).subscribe("orders/+").disconnect()
    Mqtt(vhost).connect().send("orders/1", "before")
    bed = cluster(1, protocols=["mqtt"])
    migration = Migration(Site(rabbitmq, vhost.name), Site(bed, vhost.name))

    report = " ".join(migration.run("check").split())
    assert "retained messages and waiting wills do not move" in report
    assert "can move once the nodes have --stomp-listen" in report
    assert "--mqtt-listen" not in report and "cannot move" not in report

    vhost.drop_links()
    for step in "copy", "bridge", "finish":
        migration.run(step)

    vhost_on(bed)
    moved = Mqtt(Vhost(vhost.name))
    moved.connect().send("orders/2", "after")
    for version in V3, V5:
        meter = moved.resume(f"meter-{version}", version=version)
        assert meter.session_present
        assert [(each.topic, each.text) for each in meter.take(2)] == [("orders/1", "before"), ("orders/2", "after")]
