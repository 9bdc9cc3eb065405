"""/metrics, as Prometheus and promtool see it."""

import calendar
import contextlib
import json
import os
import re
import shutil
import signal
import subprocess
import time
import urllib.error
import urllib.parse
from pathlib import Path

import pika
import pytest
from gatewaykit import eventually
from mqttkit import Mqtt
from pika.exceptions import UnroutableError

from cluster import DIRECT
from faultkit.certificates import authority, issue
from faultkit.waiting import PATIENCE, wait_for_none, wait_until

ROOT = Path(__file__).parents[2]
RULES = ROOT / "deploy/prometheus/alerts.yml"
ODD_NAME = 'żółw "a\\b" {x="1"} #/'

# What RabbitMQ's overview dashboard for Grafana reads.
DASHBOARD = """
    identity_info build_info erlang_uptime_seconds queue_messages_ready queue_messages_unacked queues connections
    channels global_publishers global_consumers process_resident_memory_bytes resident_memory_limit_bytes
    disk_space_available_bytes disk_space_available_limit_bytes process_open_fds process_max_fds
    connections_opened_total connections_closed_total channels_opened_total channels_closed_total
    queues_declared_total queues_created_total queues_deleted_total message_size_bytes_sum message_size_bytes_count
""".split() + [
    f"global_messages_{name}_total"
    for name in """
    received received_confirm confirmed routed unroutable_dropped unroutable_returned delivered redelivered
    delivered_consume_auto_ack delivered_consume_manual_ack delivered_get_auto_ack delivered_get_manual_ack
    acknowledged get_empty
    """.split()
]
DASHBOARD_JOIN = (
    "* on(instance, job) group_left(rabbitmq_cluster, rabbitmq_node) "
    'rabbitmq_identity_info{rabbitmq_cluster!="", rabbitmq_endpoint="aggregated"}'
)


def tool(name):
    path = shutil.which(name, path=f"{ROOT}/build/tools/usr/bin:{os.environ['PATH']}")
    assert path, f"{name} is missing; ./dev faults fetches it"
    return path


def promtool(*arguments, stdin=""):
    done = subprocess.run([tool("promtool"), *map(str, arguments)], input=stdin, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def address(node):
    return f"127.0.0.1:{node.amqp_port + 30}"


def scrape(node, path="/metrics"):
    with DIRECT.open(f"http://{address(node)}{path}", timeout=PATIENCE) as reply:
        return reply.read().decode()


def figures(node, path="/metrics"):
    pairs = (line.rsplit(" ", 1) for line in scrape(node, path).splitlines() if not line.startswith("#"))
    return {series: float(value) for series, value in pairs}


@pytest.fixture
def watched(cluster):
    def make(size, *flags, **options):
        bed = cluster(size, *flags, started=False, **options)
        for node in bed.nodes:
            node.argv += ["--metrics-listen", address(node)]
        bed.start(*bed.nodes)
        return bed

    return make


class Prometheus:
    def __init__(self, bed, cleanup):
        self.address = f"127.0.0.1:{bed.nodes[0].amqp_port + 39}"
        targets = [{"targets": [address(node) for node in bed.nodes]}]
        settings = {
            "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
            "rule_files": [str(RULES)],
            "scrape_configs": [
                {"job_name": "quorate", "static_configs": targets},
                {"job_name": "queues", "static_configs": targets, "metrics_path": "/metrics/detailed"},
            ],
        }
        (bed.root / "prometheus.yml").write_text(json.dumps(settings))
        command = [
            tool("prometheus"),
            f"--config.file={bed.root}/prometheus.yml",
            f"--storage.tsdb.path={bed.root}/prometheus",
            f"--web.listen-address={self.address}",
            "--log.level=warn",
        ]
        process = cleanup.enter_context(subprocess.Popen(command))
        cleanup.callback(process.kill)

    def ask(self, path, **query):
        url = f"http://{self.address}/api/v1/{path}?{urllib.parse.urlencode(query)}"
        with DIRECT.open(url, timeout=PATIENCE) as reply:
            return json.load(reply)["data"]

    def await_values(self, expected):
        def missing():
            with contextlib.suppress(OSError):
                for query, value in expected.items():
                    found = [float(series["value"][1]) for series in self.ask("query", query=query)["result"]]
                    if found != [value]:
                        return [f"{query} to be {value}, not {found}"]
                return []
            return ["Prometheus to start"]

        wait_for_none(missing)


def test_prometheus_scrapes_three_nodes_and_the_sums_are_what_clients_did(watched, connect, cleanup):
    bed = watched(3)
    prometheus = Prometheus(bed, cleanup)
    channels = [connect(node) for node in bed.nodes]
    first, second, third = channels
    queues = ["jobs", ODD_NAME, "transient"]
    for channel, queue in zip(channels, queues):
        channel.queue_declare(queue, durable=queue != "transient")
        channel.queue_bind(queue, "amq.fanout")
    first.queue_declare("brief", durable=True)
    first.queue_delete("brief")
    for channel, count, size in zip(channels, [5, 7, 11], [10, 2000, 200_000]):
        for _ in range(count):
            channel.basic_publish("amq.fanout", "", bytes(size))
    first.basic_publish("", "nowhere", b"")
    with pytest.raises(UnroutableError):
        second.basic_publish("", "nowhere", b"", mandatory=True)

    third.basic_get("jobs", auto_ack=True)
    third.basic_reject(third.basic_get("jobs")[0].delivery_tag, requeue=True)
    third.basic_reject(third.basic_get("jobs")[0].delivery_tag, requeue=False)
    first.basic_qos(prefetch_count=4)
    deliveries = first.consume(ODD_NAME)
    tags = [next(deliveries)[0].delivery_tag for _ in range(4)]
    first.basic_ack(tags[1], multiple=True)
    connect(bed.nodes[1]).connection.close()

    sums = {
        "global_messages_received_total": 25,
        "global_messages_confirmed_total": 25,
        "global_messages_routed_total": 69,
        "global_messages_unroutable_dropped_total": 1,
        "global_messages_unroutable_returned_total": 1,
        "global_messages_delivered_total": 9,
        "global_messages_delivered_get_auto_ack_total": 1,
        "global_messages_delivered_get_manual_ack_total": 2,
        "global_messages_delivered_consume_manual_ack_total": 6,
        "global_messages_redelivered_total": 1,
        "global_messages_acknowledged_total": 2,
        "global_messages_dead_lettered_rejected_total": 1,
        "queue_messages_ready": 21 + 17 + 23,
        "queue_messages_unacked": 4,
        "queues": 3,
        "queues_created_total": 4,
        "queues_deleted_total": 1,
        "connections": 3,
        "connections_opened_total": 4,
        "channels_closed_total": 1,
        "global_publishers": 3,
        "global_consumers": 1,
        "message_size_bytes_sum": 50 + 14_000 + 2_200_000,
        'message_size_bytes_bucket{le="100"}': 7,
        'message_size_bytes_bucket{le="100000"}': 14,
        'message_size_bytes_bucket{le="100000000"}': 25,
    }
    groups = len(bed.status(bed.nodes[0])["groups"])
    prometheus.await_values(
        {f"sum(rabbitmq_{name} {DASHBOARD_JOIN})": value for name, value in sums.items()}
        | {f"count(rabbitmq_{name} {DASHBOARD_JOIN})": 3 for name in DASHBOARD if name != "identity_info"}
        | {
            "count(count by (rabbitmq_cluster) (rabbitmq_identity_info))": 1,
            f"rabbitmq_detailed_queue_messages_ready{{queue={json.dumps(ODD_NAME)}}}": 17,
            "sum(quorate_raft_is_leader)": groups,
            "sum(quorate_raft_lag_entries)": 0,
            "sum(quorate_cluster_members_reachable)": 9,
            "min(quorate_fsync_duration_seconds_count) > bool 0": 1,
            "sum(quorate_raft_commit_duration_seconds_count) > bool 0": 1,
            'count(ALERTS{alertname!~"QuorateMessagesDropped|QuorateSlowDisk|QuorateDiskFillingUp"}) or vector(0)': 0,
        }
    )
    for path in "/metrics", "/metrics/per-object", "/metrics/detailed":
        promtool("check", "metrics", stdin=scrape(bed.nodes[0], path))

    # The other nodes take over the durable queues, and count them.
    bed.kill(bed.nodes[2])
    prometheus.await_values(
        {
            "sum(rabbitmq_queue_messages_ready)": 21 + 17,
            "sum(quorate_raft_is_leader)": groups,
            'count(ALERTS{alertname="QuorateNodeDown"})': 1,
            "min(quorate_cluster_members)": 3,
            "max(quorate_cluster_members_reachable)": 2,
        }
    )
    bed.kill(bed.nodes[1])
    prometheus.await_values({'count(ALERTS{alertname="QuorateGroupWithoutLeader"})': groups, "sum(quorate_ready)": 0})


def test_each_queue_is_shown_on_request_whatever_its_name(watched, connect):
    (node,) = watched(1).nodes
    channel = connect(node)
    channel.queue_declare(ODD_NAME, durable=True)
    channel.basic_publish("", ODD_NAME, b"four")
    channel.exchange_declare("later", "x-delayed-message", durable=True, arguments={"x-delayed-type": "fanout"})
    channel.basic_publish("later", "", b"", pika.BasicProperties(headers={"x-delay": 3_600_000}))

    labels = r'{vhost="/",queue="żółw \"a\\b\" {x=\"1\"} #/"}'
    whole, each = figures(node), figures(node, "/metrics/per-object")
    assert (whole["rabbitmq_queues"], whole["quorate_queue_messages_delayed"]) == (1, 1)
    assert [series for series in whole if "queue=" in series] == []
    assert (each["rabbitmq_queue_messages" + labels], each["rabbitmq_queue_messages_bytes" + labels]) == (1, 4)
    assert "rabbitmq_queue_messages" not in each
    for query, shown in ("", True), ("?vhost=other&vhost=%2F", True), ("?vhost=other", False):
        assert ("rabbitmq_detailed_queue_messages" + labels in figures(node, "/metrics/detailed" + query)) == shown
    for path, status in ("/api/overview", 404), ("/metrics?%zz", 400):
        with pytest.raises(urllib.error.HTTPError) as refusal:
            scrape(node, path)
        assert refusal.value.code == status


TROUBLED = "quorate_troubled_queue_age_seconds"


def test_a_queue_with_a_poison_message_has_a_series(watched, connect):
    node = watched(1).nodes[0]
    channel = connect(node)
    channel.queue_declare("orders", durable=True)
    channel.basic_publish("", "orders", b"poison")
    deliveries = channel.consume("orders")
    for _ in range(10):
        channel.basic_nack(next(deliveries)[0].delivery_tag)

    def troubled():
        return [series for series in figures(node) if series.startswith(TROUBLED)]

    wait_until(troubled, "the series")
    assert 'queue="orders"' in troubled()[0] and 'problem="poison_message"' in troubled()[0]


def test_one_node_shows_the_mqtt_sessions_and_retained_messages_of_a_vhost(watched, vhost_on):
    bed = watched(3, "--mqtt-retained-limit", "64KiB", "--memory-limit", "1GiB", protocols=["mqtt"])
    vhost = vhost_on(bed)
    mqtt = Mqtt(vhost)

    def shown(name, labels=""):
        series = f'quorate_mqtt_{name}{{vhost="{vhost.name}"{labels}}}'
        return [page[series] for page in map(figures, bed.nodes) if series in page]

    mqtt.resume("away").link.drop()
    client = mqtt.connect(node=1)
    for topic in "first", "second", "third":
        client.publish(topic, "x" * 10_000, retain=True)
    eventually(lambda: (shown("sessions"), shown("retained_messages")), ([2], [3]))
    eventually(lambda: shown("bytes", ',use="retained"'), [pytest.approx(31_000, abs=500)])
    eventually(lambda: shown("bytes", ',use="sessions"'), [pytest.approx(900, abs=100)])
    limits = [figures(bed.nodes[0])[f'quorate_mqtt_limit_bytes{{use="{use}"}}'] for use in ("retained", "sessions")]
    assert limits == [64 << 10, 32 << 20]
    promtool("check", "metrics", stdin="".join(re.findall(r".*quorate_mqtt_.*\n", scrape(bed.nodes[0]))))

    client.publish("first", "", retain=True)
    client.link.drop()
    eventually(lambda: (shown("sessions"), shown("retained_messages")), ([1], [2]))


def test_the_rules_and_the_manual_name_the_series_that_exist(cluster, tmp_path):
    identity = issue(authority("ca"), "server", days=3)
    certificate, key = identity.save(tmp_path, "server")
    bed = cluster(1, f"--tls-cert-file={certificate}", f"--tls-key-file={key}", "--memory-limit=1", started=False)
    (node,) = bed.nodes
    node.argv += ["--metrics-listen", address(node), "--amqps-listen", f"127.0.0.1:{node.amqp_port + 40}"]
    bed.start(node)
    wait_until(lambda: figures(node)["rabbitmq_alarms_memory_used_watermark"] == 1, "the alarm")
    shown = figures(node)
    assert shown['quorate_tls_certificate_expiry_timestamp_seconds{use="clients"}'] == pytest.approx(
        calendar.timegm(identity.certificate.not_valid_after.timetuple()), abs=1
    )

    promtool("check", "rules", RULES)
    # Those have series only while a queue is in trouble, there is a link, or MQTT has been used.
    names = {series.partition("{")[0] for series in shown} | {TROUBLED, "quorate_link_state", "quorate_mqtt_bytes"}
    assert set(re.findall(r"\b(?:quorate|rabbitmq)_\w+", RULES.read_text())) - names == set()
    manual = (ROOT / "docs/monitoring.md").read_text()
    families = re.findall(r"^# TYPE (quorate_\w+)", scrape(node), re.MULTILINE)
    assert [name for name in families if name not in manual] == []


# For each alert, a series as it is when all is well, and when it is not. promtool gives each a value a minute.
TROUBLES = {
    "NodeDown": ("up", "1x60", "0x60"),
    "MemberMissing": ("quorate_cluster_members", "1x60", "2x60"),
    "NodeNotReady": ("quorate_ready", "1x60", "0x60"),
    "GroupWithoutLeader": ("quorate_raft_has_leader", "1x60", "0x60"),
    "FrequentElections": ("quorate_raft_elections_won_total", "3x60", "0+1x60"),
    "ReplicaLagging": ("quorate_raft_lag_entries", "5x60", "20000x60"),
    "ClockWrong": ("quorate_clock_error_seconds", "0x60", "-30x60"),
    "SlowDisk": ('quorate_fsync_duration_seconds_bucket{le="0.25"}', "0+100x60", "0+90x60"),
    "MemoryAlarm": ("rabbitmq_alarms_memory_used_watermark", "0x60", "1x60"),
    "DiskAlarm": ("rabbitmq_alarms_free_disk_space_watermark", "0x60", "1x60"),
    "DiskFillingUp": ("rabbitmq_disk_space_available_bytes", "1000x60", "1000-4x60"),
    "FileDescriptorsLow": ("rabbitmq_process_open_fds", "50x60", "90x60"),
    "MessagesDropped": ("rabbitmq_global_messages_unroutable_dropped_total", "7x60", "0+1x60"),
    "PoisonMessage": (TROUBLED + '{problem="poison_message"}', "_x60", "0x60"),
    "ConsumersBehind": (TROUBLED + '{problem="consumers_behind"}', "70x60", "400x60"),
    "QueueStuck": (TROUBLED + '{problem="stuck_unacknowledged"}', "_x60", "0x60"),
    "StreamFillingDisk": (TROUBLED + '{problem="stream_filling_disk"}', "_x60", "0x60"),
    "MqttLimitNear": ('quorate_mqtt_bytes{vhost="fleet",use="retained"}', "60x60", "80x60"),
    "LinkDown": ('quorate_link_state{state="failing"}', "_x60", "1x60"),
    "CertificateExpiring": ("quorate_tls_certificate_expiry_timestamp_seconds", "9000000x60", "90000x60"),
}
BACKGROUND = {
    'quorate_fsync_duration_seconds_bucket{le="0.5"}': "0+100x60",
    'quorate_fsync_duration_seconds_bucket{le="+Inf"}': "0+100x60",
    "rabbitmq_disk_space_available_limit_bytes": "100x60",
    "rabbitmq_process_max_fds": "100x60",
    'quorate_mqtt_limit_bytes{use="retained"}': "100x60",
    'quorate_mqtt_limit_bytes{use="sessions"}': "10x60",
}


def test_each_alert_fires_for_its_own_trouble_alone(tmp_path):
    def labelled(series):
        name, _, labels = series.rstrip("}").partition("{")
        return f'{name}{{job="quorate",instance="a",{labels}}}'

    def case(alert):
        values = BACKGROUND | {series: bad if name == alert else good for name, (series, good, bad) in TROUBLES.items()}
        return {
            "interval": "1m",
            "input_series": [{"series": labelled(series), "values": value} for series, value in values.items()],
            "promql_expr_test": [
                {
                    "expr": 'count by (alertname) (ALERTS{alertstate="firing"})',
                    "eval_time": "1h",
                    "exp_samples": [{"labels": f'{{alertname="Quorate{alert}"}}', "value": 1}],
                }
            ],
        }

    assert re.findall(r"alert: Quorate(\w+)", RULES.read_text()) == list(TROUBLES)
    (tmp_path / "cases.yml").write_text(json.dumps({"rule_files": [str(RULES)], "tests": list(map(case, TROUBLES))}))
    promtool("test", "rules", tmp_path / "cases.yml")


def test_members_that_drop_out_of_service_discovery_raise_an_alert(tmp_path):
    # For each namespace, how many of its three pods are no longer targets after ten minutes.
    gone = {"whole": 0, "short": 1, "vanished": 3}
    series = [
        {
            "series": f'{name}{{job="quorate",namespace="{namespace}",instance="{pod}"}}',
            "values": f"{value}x10 stale" if pod < count else f"{value}x20",
        }
        for namespace, count in gone.items()
        for pod in range(3)
        for name, value in (("up", 1), ("quorate_cluster_members", 3))
    ]
    checks = [
        {
            "expr": 'count by (alertname, namespace) (ALERTS{alertstate="firing"})',
            "eval_time": time,
            "exp_samples": [
                {"labels": f'{{alertname="QuorateMemberMissing",namespace="{each}"}}', "value": 1} for each in firing
            ],
        }
        for time, firing in (("10m", []), ("15m", ["short", "vanished"]))
    ]
    case = {"interval": "1m", "input_series": series, "promql_expr_test": checks}
    (tmp_path / "cases.yml").write_text(json.dumps({"rule_files": [str(RULES)], "tests": [case]}))
    promtool("test", "rules", tmp_path / "cases.yml")


def test_a_stall_shows_on_every_loop(watched):
    (node,) = watched(1, "--loops", "2").nodes
    began = time.monotonic()
    node.signal(signal.SIGSTOP)
    wait_until(lambda: time.monotonic() - began > 1.5, "the stall to last")
    node.signal(signal.SIGCONT)
    series = [f'quorate_loop_longest_stall_seconds{{loop="{loop}"}}' for loop in (0, 1)]
    wait_until(lambda: all(figures(node)[each] > 1 for each in series), "the stall to show")
