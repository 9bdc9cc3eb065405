"""What the tools do beyond RabbitMQ's transcript."""

import json
import os
import stat
import subprocess
import sys

import pika
import pytest

from faultkit.clients import parameters
from faultkit.waiting import PATIENCE, wait_until
from operating import api_of, leader_of


def test_the_local_socket_is_the_way_back_in(cluster, tool, tmp_path):
    socket = tmp_path / "node.sock"
    node = cluster(1, "--local-socket", str(socket)).nodes[0]
    local = {"QUORATE_LOCAL_SOCKET": str(socket)}
    tool(None, "rabbitmqctl", "delete_user", "guest", **local)
    assert "has refused" in tool(node, "rabbitmqctl", "list_users", status=69)

    tool(None, "rabbitmqctl", "add_user", "ada", "[a,b]", **local)
    tool(None, "rabbitmqctl", "set_user_tags", "ada", "administrator", **local)

    listed = tool(node, "rabbitmqctl", "-s", "list_users", QUORATE_USER="ada", QUORATE_PASSWORD="[a,b]")
    assert listed == "ada\t[administrator]\n"
    assert stat.S_IMODE(socket.stat().st_mode) == 0o600
    assert 'action="user.delete" user="rmq-cli" via="local" name="guest" outcome="done"' in node.log


def test_the_usual_socket_is_found_and_closed_to_other_users(cluster, tool):
    bed = cluster(2)
    node = bed.nodes[1]
    tool(node, "rabbitmqctl", "delete_user", "guest")
    bed.kill(node)
    node.start()

    tool(node, "rabbitmqctl", "await_startup")

    assert f"Node name: {node.name}" in tool(node, "rabbitmqctl", "status")
    assert "is about one node" in tool(node, "rabbitmqctl", "-n", bed.nodes[0].name, "drain", status=69)
    assert stat.S_IMODE(os.stat(f"/dev/shm/quorate-{os.geteuid()}").st_mode) == 0o700


def test_a_drained_node_has_no_clients_and_leads_nothing_until_it_is_revived(cluster, tool, connect):
    bed = cluster(3)
    connect(bed.nodes[0]).queue_declare("orders", durable=True)
    node = leader_of(bed, "orders")
    other = bed.others(node)[0]
    client = connect(node)

    tool(node, "rabbitmq-upgrade", "await_online_quorum_plus_one")
    tool(node, "rabbitmq-upgrade", "drain")

    with pytest.raises(pika.exceptions.ConnectionClosedByBroker, match="maintenance mode"):
        client.connection.sleep(PATIENCE)
    with pytest.raises(pika.exceptions.AMQPConnectionError):
        pika.BlockingConnection(parameters(node))
    wait_until(lambda: {group["leader"] for group in bed.status(other)["groups"]} <= {
        each.name for each in bed.others(node)}, "other leaders")
    assert not bed.is_ready(node)
    assert json.loads(tool(node, "rabbitmqctl", "status", "--formatter", "json"))["is_under_maintenance"]
    connect(other).basic_publish("", "orders", b"meanwhile")

    tool(node, "rabbitmq-upgrade", "revive")

    assert connect(node).basic_get("orders")[2] == b"meanwhile"
    wait_until(lambda: bed.is_ready(node), "readiness")


def test_commands_that_no_transcript_can_hold(cluster, tool, connect):
    bed = cluster(4)
    node, client = bed.nodes[0], connect(bed.nodes[1])
    pid = tool(node, "rabbitmqctl", "-s", "list_connections", "pid").strip()
    tool(node, "rabbitmqctl", "close_connection", pid, "enough & more")
    with pytest.raises(pika.exceptions.ConnectionClosedByBroker, match="enough & more"):
        client.connection.sleep(PATIENCE)

    tool(node, "rabbitmqctl", "wait", "/no/such.pid")
    assert "passed" in tool(node, "rabbitmqctl", "node_health_check")
    tool(node, "rabbitmq-upgrade", "await_online_synchronized_mirror")
    tool(None, "rabbitmq-plugins", "set", "--offline", "rabbitmq_management", QUORATE_LOCAL_SOCKET="/no/such")
    tool(node, "rabbitmq-plugins", "disable", "rabbitmq_top")
    assert "--peers" in tool(node, "rabbitmqctl", "join_cluster", "rabbit@other", status=64)

    tool(node, "rabbitmqctl", "forget_cluster_node", "n4")
    assert bed.await_exit(bed.nodes[3]) == 0
    assert json.loads(tool(node, "rabbitmqctl", "cluster_status", "--formatter=json"))["disk_nodes"] == [
        "n1", "n2", "n3"]


def test_shovels_and_federation(cluster, tool):
    node = cluster(1).nodes[0]
    uri = f"amqp://guest:guest@127.0.0.1:{node.amqp_port}"
    shovel = {"src-uri": "amqp://", "src-queue": "from", "dest-uri": uri, "dest-queue": "to"}

    def ctl(*words, **options):
        return tool(node, "rabbitmqctl", *words, **options)

    def listed(command, column):
        return [row[column] for row in json.loads(ctl(command, "--formatter", "json"))]

    said = ctl("set_parameter", "shovel", "mover", json.dumps(shovel))
    said += ctl("set_parameter", "federation-upstream", "origin", json.dumps({"uri": uri, "exchange": "amq.topic"}))
    said += ctl("set_parameter", "shovel", "broken", json.dumps(shovel)[:-1], status=69)
    ctl("set_policy", "federate", "^amq.fanout$", '{"federation-upstream": "origin"}')
    wait_until(lambda: listed("shovel_status", "state") == listed("federation_status", "status") == ["running"], "both")
    assert listed("shovel_status", "destination") == ["to"]
    assert listed("list_parameters", "name") == ["origin", "mover"]
    assert "guest:guest" not in said + ctl("list_parameters") + ctl("shovel_status") + ctl("federation_status")

    ctl("restart_federation_link", *listed("federation_status", "id"))
    assert "not found" in ctl("restart_federation_link", "0", status=69)
    ctl("restart_shovel", "mover")
    ctl("delete_shovel", "mover")
    assert "not found" in ctl("delete_shovel", "mover", status=69)
    assert listed("shovel_status", "name") == []

    del shovel["dest-queue"]
    shovel |= {"dest-protocol": "amqp10", "dest-address": "/queues/to"}
    ctl("set_parameter", "shovel", "mover", json.dumps(shovel))
    wait_until(lambda: listed("shovel_status", "destination") == ["/queues/to"], "an address of AMQP 1.0")


def test_ansible_provisions_and_then_changes_nothing(cluster, tools, tmp_path):
    node = cluster(1).nodes[0]
    playbook = os.path.join(os.path.dirname(__file__), "playbook.yml")
    environment = os.environ | {
        "PATH": f"{tools}:/usr/bin:/bin", "QUORATE_URL": node.http_url, "HOME": str(tmp_path), "LC_ALL": "C.UTF-8",
        "ANSIBLE_STDOUT_CALLBACK": "json", "ANSIBLE_PIPELINING": "1", "no_proxy": "*",
    }

    def changed_tasks():
        done = subprocess.run(
            ["/usr/bin/ansible-playbook", "-i", "localhost,", "-c", "local", playbook, "-e", f"port={node.http_port}",
             "-e", f"ansible_python_interpreter={sys.executable}"],
            env=environment, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=4 * PATIENCE,
        )
        assert done.returncode == 0, done.stdout[-3000:] + done.stderr
        tasks = json.loads(done.stdout)["plays"][0]["tasks"]
        return [task["task"]["name"] for task in tasks if task["hosts"]["localhost"]["changed"]]

    assert changed_tasks() == [
        "vhost", "user", "policy", "vhost limits", "user limits", "global parameter", "exchange", "queue", "binding"]
    assert changed_tasks() == []

    api = api_of(node).login("shop", "secret")
    assert api.get("queues/shop/orders")["effective_policy_definition"] == {"max-length": 1000}
    assert [binding["routing_key"] for binding in api.get("bindings/shop/e/events/q/orders")] == ["order.*"]
    assert api.get("vhosts/shop")["tracing"] and api.get("vhost-limits/shop")[0]["value"]["max-queues"] == 50
    assert api.get("users/shop/topic-permissions")[0]["write"] == "^order"
