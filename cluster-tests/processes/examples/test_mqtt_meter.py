"""The MQTT example, while nodes fail under it."""

import sys

READINGS_PER_KILL = 50
READING, STATUS = "meters/kitchen/reading ", "meters/kitchen/status "


def test_every_reading_arrives_once_though_every_node_dies(examples, cluster, launch):
    program = sys.executable, examples / "mqtt/meter.py"
    bed = cluster(protocols=["mqtt"])
    addresses = ["%s:%d" % each.address("mqtt") for each in bed.nodes]
    meter, display = launch(*program, "meter", *addresses), launch(*program, "display", *addresses)
    assert display.stdout.readline() == STATUS + "online\n"
    shown = (line.removeprefix(READING) for line in display.stdout if line.startswith(READING))
    for victim in bed.nodes:
        readings = [f"{victim.name} {number}\n" for number in range(READINGS_PER_KILL)]
        meter.stdin.writelines(readings)
        meter.stdin.flush()
        assert meter.stdout.readline() == readings[0]
        bed.kill(victim)
        assert [meter.stdout.readline() for _ in readings[1:]] == readings[1:]
        assert [next(shown) for _ in readings] == readings
        bed.start(victim)
    meter.stdin.close()
    assert meter.wait() == 0
    assert STATUS + "offline\n" in display.stdout
