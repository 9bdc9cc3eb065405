"""Each command prints what RabbitMQ's own printed, and ends as that did."""

import re
import shlex

from . import transcript

# What RabbitMQ has for itself, and Quorate has not, or not in the same places.
THEIRS = re.compile(r"cluster_tags|internal_cluster_id|This process is asynchronous|amq\.rabbitmq\.log")
# RabbitMQ has the first with a plugin, and the second in one virtual host if its settings say so.
OURS = re.compile(r"amq\.rabbitmq\.(event|log)")
# Only for these is there no step: they remove a node, take a name that changes, are another's second name, or come
# with a plugin that the recorded RabbitMQ lacks.
UNRECORDED = {
    "forget_cluster_node", "close_connection", "wait", "await_online_synchronized_mirror", "node_health_check",
    "set", "disable", "shovel_status", "restart_shovel", "delete_shovel", "federation_status",
    "restart_federation_link", "list_mqtt_connections", "list_stomp_connections",
}


def comparable(step, unwanted):
    """RabbitMQ lists rows in no fixed order."""
    rows = sorted(line.removeprefix(",") for line in step.stdout if not unwanted.search(line))
    return step.stdout[:1], rows, [line for line in step.stderr if not line.startswith("quorate: ")], step.status


def test_every_command_answers_as_rabbitmq_does(cluster, tools):
    node = cluster(1).nodes[0]
    player = transcript.Player(node, node.name, tools, {"QUORATE_URL": node.http_url})
    differences = []
    for expected in transcript.read()[1]:
        ours = player.play(expected.line)
        is_row = "\t" in "".join(expected.stdout[:1])
        if comparable(ours, OURS)[is_row:] != comparable(expected, THEIRS)[is_row:]:
            differences.append(f"RabbitMQ: {expected.text()}Quorate: {ours.text()}")
    assert not differences, "\n".join(differences)


def test_the_transcript_has_every_command(tool):
    offered = {line.split()[0] for line in tool(None, "rabbitmqctl", "help").splitlines() if line.startswith("  ")}
    played = {word for step in transcript.read()[1] for word in shlex.split(step.line)}
    assert offered - played == UNRECORDED
