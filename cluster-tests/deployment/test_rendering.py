"""The manifests, the chart and the Compose file render, agree with each other, and hold settings that a node takes."""

import json
import os
import re
import shutil
import subprocess
import tomllib
from pathlib import Path

import pytest
import yaml

from cluster import quorate_binary
from faultkit import certificates

DEPLOY = Path(__file__).parents[2] / "deploy"
CHART = DEPLOY / "helm/quorate"
SECRET = b"a secret that is long enough"
# Each Kustomize folder, and the chart's values for the same result
VARIANTS = {
    ".": {},
    "overlays/tls": {"tls": {"enabled": True}},
    "overlays/prometheus": {"prometheus": {"enabled": True}},
    "overlays/backup": {"backup": {"enabled": True}},
}
# Each of the chart's protocols: its component and its port, without and with TLS
PROTOCOLS = {
    "mqtt": [("mqtt", 1883), ("mqtts", 8883)],
    "stomp": [("stomp", 61613), ("stomps", 61614)],
    "webMqtt": [("web-mqtt", 15675), ("web-mqtts", 15676)],
    "webStomp": [("web-stomp", 15674), ("web-stomps", 15673)],
}


def run(tool, *arguments, **options):
    if not shutil.which(tool):
        pytest.skip(f"{tool} is not in Debian 12: put it on PATH, or micromamba, with which ./dev installs it")
    return subprocess.run([tool, *arguments], capture_output=True, text=True, **options)


def objects_of(done):
    assert done.returncode == 0, done.stderr
    objects = {(each["kind"], each["metadata"]["name"]): each for each in yaml.safe_load_all(done.stdout) if each}
    assert objects
    return objects


def kustomize(folder):
    done = run("kustomize", "build", DEPLOY / "kubernetes" / folder)
    assert done.stderr == ""
    return objects_of(done)


def template(values, release="quorate"):
    return run("helm", "template", release, CHART, "--values", "-", input=json.dumps(values))


def pod_of(objects):
    (pod,) = (each["spec"]["template"] for (kind, _), each in objects.items() if kind == "StatefulSet")
    return pod


def backup_pod_of(objects):
    (job,) = (each["spec"]["jobTemplate"] for (kind, _), each in objects.items() if kind == "CronJob")
    return job["spec"]["template"]


def in_order(value):
    """Sorts lists of named things, which a patch leaves in an order of its own."""
    if isinstance(value, dict):
        return {key: in_order(item) for key, item in value.items()}
    if isinstance(value, list):
        return sorted(map(in_order, value), key=lambda item: item.get("name", "") if isinstance(item, dict) else "")
    return value


def variables_of(pod, name, zone=""):
    """Does what the kubelet does, in the same order."""
    fields = {"metadata.name": name, "metadata.namespace": "shop", "status.podIP": "fd00::7"}
    fields["metadata.labels['topology.kubernetes.io/zone']"] = zone
    variables = {}
    for entry in pod["spec"]["containers"][0]["env"]:
        if "value" in entry:
            expanded = re.sub(r"\$\$|\$\((\w+)\)", lambda it: variables[it[1]] if it[1] else "$", entry["value"])
        else:
            expanded = fields[entry["valueFrom"]["fieldRef"]["fieldPath"]]
        variables[entry["name"]] = expanded
    return variables


def check_settings(variables, mounts, root, config="container/quorate.toml"):
    """Returns the settings as a node reads them. `mounts` maps each path in the container to its contents."""
    for path, contents in mounts.items():
        (root / path.lstrip("/")).parent.mkdir(parents=True, exist_ok=True)
        (root / path.lstrip("/")).write_bytes(contents)
    moved = {name: f"{root}{value}" if name.endswith("_FILE") else value for name, value in variables.items()}
    done = run(quorate_binary(), "serve", "--check", "--config", DEPLOY / config, env=moved)
    assert done.returncode == 0, done.stderr
    assert done.stderr == ""
    return dict(re.split(r"  +", line)[:2] for line in done.stdout.splitlines()[1:])


def check_pod(pod, name, root, **fields):
    variables = variables_of(pod, name, **fields)
    authority = certificates.authority("authority")
    domain = variables["QUORATE_CLUSTER_ADVERTISE"].partition(".")[2].partition(":")[0]
    identity = certificates.issue(authority, "nodes", f"*.{domain}")
    keys = {
        "secrets": {"cluster-secret": SECRET, "admin-password": b"password"},
        "tls": {"tls.crt": identity.pem, "tls.key": identity.key_pem, "ca.crt": authority.pem},
    }
    mounts = {
        f"{mount['mountPath']}/{key}": contents
        for mount in pod["spec"]["containers"][0]["volumeMounts"]
        for key, contents in keys.get(mount["name"], {}).items()
    }
    return check_settings(variables, mounts, root)


@pytest.mark.parametrize("folder", VARIANTS)
def test_the_chart_gives_what_kustomize_gives(folder):
    assert in_order(objects_of(template(VARIANTS[folder]))) == in_order(kustomize(folder))


def with_components(names, folder):
    base, *components = (
        os.path.relpath(DEPLOY / "kubernetes" / part, folder)
        for part in ("base", *(f"components/{name}" for name in names))
    )
    (folder / "kustomization.yaml").write_text(json.dumps({"resources": [base], "components": components}))
    return kustomize(folder)


def test_all_components_go_together(tmp_path):
    every = VARIANTS["overlays/tls"] | VARIANTS["overlays/prometheus"] | VARIANTS["overlays/backup"]
    objects = with_components(["backup", "tls", "prometheus"], tmp_path)
    assert in_order(objects_of(template(every))) == in_order(objects)
    variables = variables_of(backup_pod_of(objects), "job")
    assert variables["URLS"].split()[2] == "https://quorate-2.quorate-peers.shop.svc:15671"


@pytest.mark.parametrize("tls", [False, True])
@pytest.mark.parametrize("chosen", [[], *([name] for name in PROTOCOLS), list(PROTOCOLS)], ids=",".join)
def test_a_protocol_opens_its_port_all_the_way_and_no_other(chosen, tls, tmp_path):
    ports = dict(PROTOCOLS[name][tls] for name in chosen)
    objects = with_components(["tls"] * tls + list(ports), tmp_path)
    values = {"tls": {"enabled": tls}, "protocols": dict.fromkeys(chosen, True)}
    assert in_order(objects_of(template(values))) == in_order(objects)

    settings = check_pod(pod_of(objects), "quorate-0", tmp_path)
    listeners = {key: value for key, value in settings.items() if re.search("mqtt|stomp", key)}
    assert listeners == {f"{name}-listen": f"0.0.0.0:{port}" for name, port in ports.items()}
    served = {port["name"]: port["port"] for port in objects["Service", "quorate"]["spec"]["ports"]}
    assert len(served) == 3 + len(ports) and served.items() >= ports.items()
    admitted = objects["NetworkPolicy", "quorate"]["spec"]["ingress"][0]["ports"]
    assert {port["port"] for port in admitted} == set(served.values())


def test_the_manuals_kustomization_works(tmp_path):
    page = (DEPLOY.parent / "docs/kubernetes.md").read_text()
    (tmp_path / "kustomization.yaml").write_text(re.search(r"(?s)```yaml\n(.*?)```", page)[1])
    shutil.copytree(DEPLOY / "kubernetes", tmp_path / "quorate/deploy/kubernetes")
    pod = pod_of(kustomize(tmp_path))
    assert pod["spec"]["containers"][0]["image"].startswith("registry.example/quorate:")
    assert check_pod(pod, "quorate-0", tmp_path)["log-format"] == "json"


@pytest.mark.parametrize("name", ["quorate-0", "quorate-4"])
@pytest.mark.parametrize("folder", VARIANTS)
def test_a_pod_listens_where_the_other_objects_expect_it(folder, name, tmp_path):
    objects = kustomize(folder)
    pod = pod_of(objects)
    (container,) = pod["spec"]["containers"]
    settings = check_pod(pod, name, tmp_path, zone="west")
    assert settings["cluster-advertise"] == f"{name}.quorate-peers.shop.svc:25672"
    assert settings["zone"] == "west"
    assert {"name": "data", "mountPath": settings["data-dir"]} in container["volumeMounts"]

    ports = {port["name"]: port["containerPort"] for port in container["ports"]}
    listeners = {key.removesuffix("-listen"): value for key, value in settings.items() if value.startswith("0.0.0.0:")}
    assert listeners == {name: f"0.0.0.0:{port}" for name, port in ports.items() if name != "cluster"}
    assert settings["cluster-listen"] == f"[fd00::7]:{ports['cluster']}"
    for probe in "startupProbe", "livenessProbe", "readinessProbe":
        assert container[probe]["httpGet"]["port"] in ports

    def specs(wanted):
        return [each["spec"] for (kind, _), each in objects.items() if kind == wanted]

    used = {port["name"]: port["port"] for service in specs("Service") for port in service["ports"]}
    used |= {end["port"]: ports[end["port"]] for each in specs("PodMonitor") for end in each["podMetricsEndpoints"]}
    assert used.items() <= ports.items()
    rules = [rule for policy in specs("NetworkPolicy") for rule in policy["ingress"]]
    admitted = {port["port"]: rule.get("from") for rule in rules for port in rule["ports"]}
    own_pods = [{"podSelector": {"matchLabels": pod["metadata"]["labels"]}}]
    assert admitted == dict.fromkeys(used.values()) | {ports["cluster"]: own_pods}


@pytest.mark.parametrize("outside", ["", "broker.example:443", "[2001:db8::1]:5552"])
@pytest.mark.parametrize("folder, listener, port", [(".", "stream", 5552), ("overlays/tls", "streams", 5551)])
def test_stream_clients_are_sent_to_the_pod_or_else_to_the_balancer(folder, listener, port, outside, tmp_path):
    objects = objects_of(template(VARIANTS[folder] | {"streamAdvertise": outside}))
    settings = check_pod(pod_of(objects), "quorate-4", tmp_path)
    assert {"name": listener, "port": port} in objects["Service", "quorate"]["spec"]["ports"]
    assert settings[f"{listener}-listen"] == f"0.0.0.0:{port}"
    advertised = {key: value for key, value in settings.items() if re.fullmatch("streams?-advertise", key)}
    # Without the setting, a node advertises the host of cluster-advertise.
    assert advertised == ({f"{listener}-advertise": outside} if outside else {})


@pytest.mark.parametrize("values, seconds", [(None, 86400), ({"stopWaitSeconds": 2_000_000}, 2_000_000)])
def test_a_deleted_pod_may_hold_its_stop_and_one_that_hangs_may_not(values, seconds, tmp_path):
    pod = pod_of(objects_of(template(values)) if values else kustomize("."))
    assert check_pod(pod, "quorate-0", tmp_path)["stop-wait"] == f"{seconds}s"
    assert pod["spec"]["terminationGracePeriodSeconds"] == seconds + 60
    for probe in "startupProbe", "livenessProbe":
        assert pod["spec"]["containers"][0][probe]["terminationGracePeriodSeconds"] == 30


def test_pods_must_spread_over_the_hosts_that_can_take_them():
    pod = pod_of(kustomize("."))
    constraints = pod["spec"]["topologySpreadConstraints"]
    # With minDomains or a required anti-affinity, or counting tainted hosts, they would not fit on one host.
    assert [each for each in constraints if each["whenUnsatisfiable"] == "DoNotSchedule"] == [
        {
            "topologyKey": "kubernetes.io/hostname",
            "maxSkew": 1,
            "whenUnsatisfiable": "DoNotSchedule",
            "nodeTaintsPolicy": "Honor",
            "labelSelector": {"matchLabels": pod["metadata"]["labels"]},
        }
    ]
    assert "affinity" not in pod["spec"]


def test_the_backup_job_asks_the_nodes_and_is_not_taken_for_one():
    backup = {"enabled": True, "schedule": "@hourly", "keep": 2, "claimName": "safe"}
    objects = objects_of(template({"backup": backup, "adminUser": "ops", "secretName": "mine"}, "orders"))
    pod = backup_pod_of(objects)
    variables = variables_of(pod, "job")
    assert objects["CronJob", "orders-quorate-backup"]["spec"]["schedule"] == "@hourly"
    assert variables["URLS"].split() == [
        f"http://orders-quorate-{number}.orders-quorate-peers.shop.svc:15672" for number in range(3)
    ]
    assert (variables["KEEP"], variables["QUORATE_USER"]) == ("2", "ops")
    claim, secret = pod["spec"]["volumes"]
    assert (claim["persistentVolumeClaim"]["claimName"], secret["secret"]["secretName"]) == ("safe", "mine")
    assert not objects["Service", "orders-quorate"]["spec"]["selector"].items() <= pod["metadata"]["labels"].items()


def test_the_chart_passes_lint():
    done = run("helm", "lint", "--strict", CHART)
    assert done.returncode == 0, done.stdout


def test_the_charts_values_reach_the_node_as_written(tmp_path):
    odd = 'a"b: $(POD_NAMESPACE) {x}'
    values = {"adminUser": odd, "settings": {"retained-log": 268435456, "log-format": "json", "metrics-listen": "off"}}
    settings = check_pod(pod_of(objects_of(template(values, "orders"))), "orders-quorate-1", tmp_path)
    assert settings["admin-user"] == odd
    assert settings.items() >= {key: str(value) for key, value in values["settings"].items()}.items()
    assert "orders-quorate-2=orders-quorate-2.orders-quorate-peers.shop.svc:25672" in settings["peers"]


def test_a_cluster_listener_in_the_settings_replaces_the_charts():
    pod = pod_of(objects_of(template({"settings": {"cluster-listen": "0.0.0.0:25672"}})))
    variables = pod["spec"]["containers"][0]["env"]
    assert [each["value"] for each in variables if each["name"] == "QUORATE_CLUSTER_LISTEN"] == ["0.0.0.0:25672"]


def test_the_charts_values_reach_the_objects():
    placement = {"nodeSelector": {"disk": "ssd"}, "tolerations": [{"operator": "Exists"}], "priorityClassName": "high"}
    values = placement | {
        "replicas": 5,
        "image": {"repository": "registry.example/quorate", "tag": "2", "pullSecrets": ["login"]},
        "secretName": "mine",
        "tls": {"enabled": True, "secretName": "issued"},
        "storage": {"size": "1Ti", "className": "fast"},
        "service": {"type": "LoadBalancer", "annotations": {"internal": "true"}},
        "prometheus": {"enabled": True, "labels": {"release": "watch"}},
        "podAnnotations": {"team": "shop"},
    }
    objects = objects_of(template(values))
    pod, spec, service = pod_of(objects), objects["StatefulSet", "quorate"]["spec"], objects["Service", "quorate"]
    claim = spec["volumeClaimTemplates"][0]["spec"]
    assert spec["replicas"] == 5
    assert pod["metadata"]["annotations"] == {"team": "shop"}
    assert pod["spec"].items() >= (placement | {"imagePullSecrets": [{"name": "login"}]}).items()
    assert pod["spec"]["containers"][0]["image"] == "registry.example/quorate:2"
    assert [volume["secret"]["secretName"] for volume in pod["spec"]["volumes"]] == ["mine", "issued"]
    assert (claim["storageClassName"], claim["resources"]["requests"]["storage"]) == ("fast", "1Ti")
    assert (service["spec"]["type"], service["metadata"]["annotations"]) == ("LoadBalancer", {"internal": "true"})
    assert objects["PodMonitor", "quorate"]["metadata"]["labels"]["release"] == "watch"


@pytest.mark.parametrize(
    "values, release, named",
    [
        ({"replicas": 2}, "quorate", "replicas"),
        ({"replicaCount": 5}, "quorate", "replicaCount"),
        ({"tls": {"enabled": "false"}}, "quorate", "enabled"),
        ({"storage": {"size": "10GB"}}, "quorate", "size"),
        ({"adminUser": "guest"}, "quorate", "adminUser"),
        ({"settings": {"peers": "a=a:1"}}, "quorate", "settings.peers"),
        ({"settings": {"stop-wait": "1h"}}, "quorate", "settings.stop-wait"),
        ({"stopWaitSeconds": "1h"}, "quorate", "stopWaitSeconds"),
        ({"streamAdvertise": "broker.example"}, "quorate", "streamAdvertise"),
        ({"streamAdvertise": "rabbitmq-stream://broker.example:5552"}, "quorate", "streamAdvertise"),
        ({"protocols": {"web-mqtt": True}}, "quorate", "web-mqtt"),
        ({"backup": {"keep": 0}}, "quorate", "keep"),
        ({}, "a.b", "release name"),
        ({}, "a" * 45, "release name"),
    ],
)
def test_the_chart_names_a_mistake(values, release, named):
    done = template(values, release)
    assert done.returncode != 0
    assert named in done.stderr


def test_the_compose_file_gives_each_node_settings_that_it_takes(tmp_path):
    done = run("docker-compose", "--file", DEPLOY / "compose/compose.yaml", "config")
    assert done.returncode == 0, done.stderr
    services = yaml.safe_load(done.stdout)["services"]
    assert len(services) == 3
    for name, service in services.items():
        mounts = {f"/run/secrets/{secret['source']}": SECRET for secret in service["secrets"]}
        settings = check_settings(service["environment"], mounts, tmp_path)
        assert settings["node-name"] == name
        assert settings["peers"] == ",".join(f"{each}={each}:25672" for each in services)
        (volume,) = service["volumes"]
        assert (volume["source"], volume["target"]) == (f"data-{name}", settings["data-dir"])
        published = {f"0.0.0.0:{port['target']}": f"{port['host_ip']}:{port['published']}" for port in service["ports"]}
        assert settings["stream-advertise"] == published[settings["stream-listen"]]


def test_a_second_compose_file_opens_mqtt_and_stomp_on_ports_that_do_not_clash(tmp_path):
    files = [word for name in ("compose", "protocols") for word in ("--file", DEPLOY / f"compose/{name}.yaml")]
    done = run("docker-compose", *files, "config")
    assert done.returncode == 0, done.stderr
    services = yaml.safe_load(done.stdout)["services"].values()
    for service in services:
        mounts = {f"/run/secrets/{secret['source']}": SECRET for secret in service["secrets"]}
        settings = check_settings(service["environment"], mounts, tmp_path)
        for (name, port), _ in PROTOCOLS.values():
            assert settings[f"{name}-listen"] == f"0.0.0.0:{port}"
            assert [each["host_ip"] for each in service["ports"] if each["target"] == port] == ["127.0.0.1"]
    assert len({port["published"] for service in services for port in service["ports"]}) == 3 * 7


def test_the_image_exposes_the_ports_that_it_listens_on():
    settings = tomllib.loads((DEPLOY / "container/quorate.toml").read_text())
    exposed = re.search(r"(?m)^EXPOSE (.*)", (DEPLOY / "Dockerfile").read_text())[1].split()
    assert {f"0.0.0.0:{port}" for port in exposed} == {settings[key] for key in settings if key.endswith("-listen")}


def test_the_packaged_settings_work_with_every_example_enabled(tmp_path):
    text = re.sub(r"(?m)^#(?=\w)", "", (DEPLOY / "systemd/quorate.toml").read_text())
    files = {"quorate.toml": text.encode(), "cluster-secret": SECRET, "admin-password": b"password"}
    assert check_settings({}, files, tmp_path, tmp_path / "quorate.toml").keys() == tomllib.loads(text).keys()


def test_every_file_names_the_binarys_version():
    version = run(quorate_binary(), "--version").stdout.split()[-1]
    files = [DEPLOY / "Dockerfile", *DEPLOY.rglob("*.yaml"), *DEPLOY.parent.glob("docs/*.md")]
    named = {found for path in files for found in re.findall(r"quorate[:_](\d+\.\d+\.\d+)", path.read_text())}
    assert named | {yaml.safe_load((CHART / "Chart.yaml").read_text())["appVersion"]} == {version}
