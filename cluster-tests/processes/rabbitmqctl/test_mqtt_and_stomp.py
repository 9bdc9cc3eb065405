"""How clients of MQTT and STOMP show in the tools, the API and the metrics."""

import json
import re

from gatewaykit import eventually
from mqttkit import V3, Mqtt
from stompkit import Stomp

from cluster import DIRECT
from faultkit.waiting import PATIENCE
from operating import api_of
from web_clients import PROTOCOLS


def test_clients_are_listed_and_counted_by_their_protocol(cluster, vhost_on, tool, base_port):
    metrics = f"127.0.0.1:{base_port + 30}"
    bed = cluster(1, "--metrics-listen", metrics, protocols=PROTOCOLS)
    (node,) = bed.nodes
    api, vhost = api_of(node), vhost_on(bed)
    meter = Mqtt(vhost).connect("meter", version=V3)
    panel = Mqtt(vhost).connect("panel", web=True).subscribe("news")
    reader = Stomp(vhost).connect(web=True).subscribe("/topic/news")
    meter.send("news", "1", "2")
    Stomp(vhost).connect().send("/topic/news", "3")
    assert len(panel.take(3)) == len(reader.take(3)) == 3

    def by_protocol(name):
        with DIRECT.open(f"http://{metrics}/metrics", timeout=PATIENCE) as reply:
            series = re.findall(rf'rabbitmq_global_{name}{{protocol="(\w+)"}} (\d+)', reply.read().decode())
        return {protocol: int(value) for protocol, value in series}

    none = {"amqp091": 0, "mqtt311": 0, "mqtt50": 0, "stomp": 0}
    eventually(lambda: by_protocol("messages_received_total"), none | {"mqtt311": 2, "stomp": 1})
    eventually(lambda: by_protocol("messages_delivered_total"), none | {"mqtt50": 3, "stomp": 3})
    eventually(lambda: by_protocol("consumers"), none | {"mqtt50": 1, "stomp": 1})

    def rows(*words):
        return sorted(tool(node, "rabbitmqctl", "-s", *words).splitlines())

    assert rows("list_mqtt_connections", "client_id", "protocol") == ["meter\tMQTT 3-1-1", "panel\tWeb MQTT 5-0"]
    assert rows("list_stomp_connections", "protocol") == ["STOMP 1.2", "Web STOMP 1.2"]
    tuples = json.loads(tool(node, "rabbitmqctl", "list_connections", "protocol", "--formatter", "json"))
    assert {"protocol": ["Web MQTT", [5, 0]]} in tuples and {"protocol": ["STOMP", [1, 2]]} in tuples
    assert "[E*] rabbitmq_web_mqtt" in tool(node, "rabbitmq-plugins", "list")
    tool(node, "rabbitmq-diagnostics", "check_protocol_listener", "web-stomp")

    consumers = sorted((each["channel_details"] for each in api.get("consumers")), key=lambda each: each["protocol"])
    assert [(each["protocol"], each.get("client_id")) for each in consumers] == [
        ("Web MQTT 5-0", "panel"), ("Web STOMP 1.2", None)]
    assert sorted(each["consumer_count"] for each in api.get("channels")) == [0, 1]  # those of STOMP
    found = api.get("connections?page=1&name=meter")["items"]
    assert [each["client_properties"]["client_id"] for each in found] == ["meter"]
    listeners = {each["protocol"] for each in api.get("overview")["listeners"]}
    assert listeners >= {"mqtt", "stomp", "http/web-mqtt", "http/web-stomp"}
