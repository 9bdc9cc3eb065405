"""What happens to a cluster on Kubernetes, while clients publish and consume through its Service."""

import json
import re

import pytest
from namespace import BROKERS, DEPLOY, PATIENCE, poll, run, with_test_images

NO_RESTARTS = {f"quorate-{i}": 0 for i in range(3)}


def assert_nothing_lost(clients):
    assert clients.finish() == {}
    print(f"{clients.confirmed} messages were confirmed, and all were delivered")


def run_documented(namespace, heading):
    """Runs the first block of commands under a heading of the manual."""
    page = (DEPLOY.parent / "docs/kubernetes.md").read_text()
    commands = re.search(rf"(?ms)^#+ {heading}$.*?^```sh\n(.*?)^```", page)[1]
    preamble = 'cd "$1"; namespace=$2; kubectl() { command kubectl --namespace "$namespace" "$@"; }\n'
    run("bash", "-euc", preamble + commands, "bash", namespace.folder, namespace.name)


class TestImage:
    def test_it_takes_rabbitmqs_variables_and_reports_its_health(self, namespace):
        namespace.prepare()
        namespace.create_pod("alone.yaml")
        address = namespace.kubectl("get", "pod", "alone", "--output=jsonpath={.status.podIP}")
        url = f"amqp://app:change-me@{address}:5672/shop"
        report = namespace.kubectl("exec", "client", "--", "amqpload", "--publish-urls", url, "--count", "100")
        assert json.loads(report)["delivered"] == 100
        health_check = re.search(r"(?s)HEALTHCHECK.*?CMD (\[.*?\])", (DEPLOY / "Dockerfile").read_text())[1]
        namespace.kubectl("exec", "alone", "--", *json.loads(health_check))


class TestFirstStart:
    def test_three_pods_become_ready_without_a_restart(self, namespace, traffic):
        namespace.prepare()
        clients = traffic()
        namespace.apply()
        namespace.await_cluster()
        assert_nothing_lost(clients)
        assert namespace.restarts() == NO_RESTARTS
        assert "--memory-limit 614MiB" in namespace.kubectl("logs", "quorate-0")


class TestRunningCluster:
    @pytest.fixture(scope="class", autouse=True)
    def started(self, namespace):
        namespace.prepare()
        namespace.apply()

    @pytest.fixture
    def clients(self, namespace, traffic):
        namespace.await_cluster()
        clients = traffic()
        clients.await_progress()
        return clients

    def test_a_pod_is_deleted(self, namespace, clients):
        with clients.exposed():
            namespace.kubectl("delete", "pod", "quorate-0")
            namespace.await_cluster()
        assert_nothing_lost(clients)

    def test_all_pods_are_deleted_at_once(self, namespace, clients):
        with clients.exposed():
            namespace.kubectl("delete", "pods", BROKERS)
            namespace.await_cluster()
        assert_nothing_lost(clients)
        assert namespace.restarts() == NO_RESTARTS

    def test_a_pod_is_killed(self, namespace, clients):
        with clients.exposed():
            # No process in a container can signal its first. At a limit on CPU time, the kernel does.
            namespace.kubectl("exec", "quorate-1", "--", "sh", "-c", "prlimit --pid 1 --cpu=0 &")
            poll(lambda: [] if namespace.container("quorate-1")["restartCount"] else ["a restart"])
            namespace.await_cluster()
        assert namespace.container("quorate-1")["lastState"]["terminated"]["exitCode"] == 128 + 9
        assert_nothing_lost(clients)

    def test_rollout_restart(self, namespace, clients):
        before = {pod["metadata"]["uid"] for pod in namespace.pods().values()}
        with clients.exposed():
            namespace.kubectl("rollout", "restart", "statefulset/quorate")
            namespace.kubectl("rollout", "status", "statefulset/quorate", f"--timeout={PATIENCE}s")
            namespace.await_cluster()
        assert before.isdisjoint(pod["metadata"]["uid"] for pod in namespace.pods().values())
        # The first two that were replaced had to carry on without the third.
        assert "has no lease" not in namespace.kubectl("logs", BROKERS, "--tail=-1")
        assert_nothing_lost(clients)
        assert namespace.restarts() == NO_RESTARTS

    def test_a_rollout_is_held_while_another_pod_is_down(self, namespace, clients):
        def set_image(name):
            namespace.kubectl("set", "image", "pod/quorate-0", f"quorate={name}")

        def has_said(pod, words):
            return [] if words in namespace.kubectl("logs", pod) else [f"{pod} to say '{words}'"]

        before = namespace.pods()
        with clients.exposed():
            # The StatefulSet does not notice a pod's own image, and this one is never found.
            working = before["quorate-0"]["spec"]["containers"][0]["image"]
            set_image(f"{working}-missing")
            poll(lambda: [] if "waiting" in namespace.container("quorate-0")["state"] else ["quorate-0 to be down"])
            # A rollout starts at the highest number, whatever the state of the others.
            namespace.kubectl("rollout", "restart", "statefulset/quorate")
            poll(lambda: has_said("quorate-2", "holding the stop"))
        clients.await_progress()
        assert namespace.pods()["quorate-2"]["metadata"]["uid"] == before["quorate-2"]["metadata"]["uid"]
        with clients.exposed():
            set_image(working)
            namespace.kubectl("rollout", "status", "statefulset/quorate", f"--timeout={PATIENCE}s")
            namespace.await_cluster()
        assert namespace.pods()["quorate-2"]["metadata"]["uid"] != before["quorate-2"]["metadata"]["uid"]
        assert_nothing_lost(clients)

    def test_two_pods_that_are_deleted_at_once_take_turns(self, namespace, clients):
        lapses = namespace.kubectl("logs", "quorate-0").count("has no lease")
        with clients.exposed():
            namespace.kubectl("delete", "pod", "quorate-1", "quorate-2")
            namespace.await_cluster()
        assert namespace.kubectl("logs", "quorate-0").count("has no lease") == lapses
        assert_nothing_lost(clients)

    def test_a_volume_claim_is_deleted(self, namespace, clients):
        # This is the pod that founds a cluster when all are empty.
        with clients.exposed():
            run_documented(namespace, "A lost volume")
            namespace.await_cluster()
        log = namespace.kubectl("logs", "quorate-0")
        assert "joining the cluster of" in log and "founding" not in log
        assert_nothing_lost(clients)

    def test_scaling_to_five_and_back(self, namespace, clients):
        run_documented(namespace, "Growing")
        namespace.await_cluster(5)
        groups = json.loads(namespace.quorate("quorate-0", "cluster", "status", "--json"))["groups"]
        assert len({replica["member"] for shard in groups[1:] for replica in shard["replicas"]}) == 5
        clients.await_progress()
        with clients.exposed():
            pass  # The clients connect anew, some to the new pods.
        with clients.exposed():
            run_documented(namespace, "Shrinking")
            namespace.await_cluster(3)
        assert_nothing_lost(clients)

    def test_recovering_from_one_volume(self, namespace, traffic):
        namespace.await_cluster()
        queue = '{"queues": [{"vhost": "/", "name": "kept", "durable": true}]}'
        namespace.kubectl("exec", "--stdin", "quorate-0", "--", "quorate", "definitions", "import", "-", stdin=queue)
        namespace.quorate("quorate-0", "publish", "kept", "from before")
        job = namespace.folder / "deploy/kubernetes/recover.yaml"
        job.parent.mkdir(parents=True)
        job.write_text(with_test_images(DEPLOY / "kubernetes/recover.yaml"))
        run_documented(namespace, "Recovering from one volume")
        namespace.await_cluster()
        assert "from before" in namespace.quorate("quorate-2", "peek", "kept")
        assert_nothing_lost(traffic())


class TestFivePods:
    def test_a_queue_with_five_replicas_outlives_two_volumes(self, namespace):
        count = 20_000
        namespace.prepare()
        namespace.apply()
        namespace.await_cluster()
        policy = {"vhost": "/", "name": "five", "pattern": "^amqpload", "definition": {"target-group-size": 5}}
        importing = "exec", "--stdin", "quorate-0", "--", "quorate", "definitions", "import", "-"
        namespace.kubectl(*importing, stdin=json.dumps({"policies": [policy]}))

        def amqpload(mode):
            options = f"--mode {mode} --count {count} --timeout {PATIENCE}"
            return json.loads(namespace.kubectl("exec", "client", "--", "amqpload", *options.split()))

        amqpload("publish")
        run_documented(namespace, "Growing")
        namespace.await_cluster(5)
        [queue] = json.loads(namespace.quorate("quorate-0", "queues", "^amqpload", "--json"))
        assert len(queue["members"]) == 5
        # The two that have held it longest go, and no stop is held for the sake of the others.
        lost = ["quorate-0", "quorate-1"]
        namespace.kubectl("delete", "--wait=false", *(f"persistentvolumeclaim/data-{pod}" for pod in lost))
        namespace.kubectl("delete", "pod", *lost, "--grace-period=1")

        def rebuild():
            """Shards of three replicas have lost their majority. Each is listed once all its replicas have answered."""
            assert "amqpload" not in namespace.quorate("quorate-2", "cluster", "rebuild", "--yes")
            groups = json.loads(namespace.quorate("quorate-2", "cluster", "status", "--json"))["groups"]
            return [f"a leader for group {group['id']}" for group in groups if not group["leader"]]

        poll(lambda: [] if namespace.kubectl("logs", "quorate-2").count("is being replaced") == 2 else ["both"])
        poll(rebuild)
        namespace.await_cluster(5)
        assert all("joining the cluster of" in namespace.kubectl("logs", pod) for pod in lost)
        assert amqpload("consume")["delivered"] == count


class TestBacklog:
    def test_five_times_the_memory_limit_kills_nothing(self, namespace, traffic, pytestconfig):
        mebibytes = pytestconfig.getoption("memory_mib")
        size = 4096
        count = 5 * (mebibytes << 20) // size
        namespace.prepare()
        memory = [f"resources.{kind}.memory={mebibytes}Mi" for kind in ("requests", "limits")]
        namespace.install_chart(*memory, "resources.limits.cpu=1")
        namespace.await_cluster()
        assert f"--loops 1 and --memory-limit {mebibytes * 6 // 10}MiB" in namespace.kubectl("logs", "quorate-0")
        clients = traffic()
        clients.await_progress()

        def amqpload(mode):
            options = f"--mode {mode} --count {count} --size {size} --queues 4 --ack-every 50 --timeout {PATIENCE}"
            print(namespace.kubectl("exec", "client", "--", "amqpload", *options.split()))

        def backlog():
            queues = json.loads(namespace.quorate("quorate-0", "queues", "^amqpload", "--json"))
            return sum(queue["messages"] for queue in queues)

        amqpload("publish")
        poll(lambda: [] if backlog() == count else [f"a backlog of {count}"])
        clients.await_progress()
        amqpload("consume")
        assert_nothing_lost(clients)
        assert namespace.restarts() == NO_RESTARTS


class TestTls:
    def test_it_is_turned_on_and_then_a_pod_is_deleted(self, namespace, traffic):
        run_documented(namespace, "TLS")
        namespace.prepare()
        namespace.apply()
        namespace.await_cluster()
        namespace.apply("overlays/tls")
        namespace.kubectl("delete", "pods", BROKERS)
        namespace.await_cluster()
        clients = traffic("amqps")
        clients.await_progress()
        with clients.exposed():
            namespace.kubectl("delete", "pod", "quorate-2")
            namespace.await_cluster()
        assert_nothing_lost(clients)
        assert "TLS" not in namespace.kubectl("logs", "quorate-2")
        page = namespace.kubectl("exec", "quorate-0", "--", "wget", "-qO-", "127.0.0.1:15692/metrics")
        assert 'quorate_tls_certificate_expiry_timestamp_seconds{use="cluster"}' in page
