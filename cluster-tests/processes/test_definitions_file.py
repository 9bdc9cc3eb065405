"""`--definitions` applies each entry once for the cluster, and undoes no live change."""

import json
import pathlib
import tarfile

import pytest

from conformance.management.management_support import Api, Vhost, names
from faultkit.waiting import wait_until
from operating import api_of, cells, output, publish_all

OLD_DATA = pathlib.Path(__file__).parents[1] / "samples" / "format-1.tar.xz"
ADMIN = {"name": "ada", "password": "first", "tags": "administrator"}


def cap(length):
    return {"vhost": "/", "name": "cap", "pattern": "^jobs$", "definition": {"max-length": length}}


def queues(*wanted):
    return [{"vhost": "/", "name": name} for name in wanted]


@pytest.fixture
def file(tmp_path):
    return tmp_path / "definitions.json"


def write(file, **sections):
    file.write_text(json.dumps(sections))


def restart(bed, node):
    bed.kill(node)
    bed.start(node)


def test_rollout_applies_what_changed_and_undoes_nothing(cluster, file):
    users = [ADMIN, {"name": "gone", "password": "soon"}]
    write(file, users=users, policies=[cap(10)], queues=queues("jobs"))
    old = file.read_text()
    bed = cluster(3, f"--definitions={file}")
    first, second, third = bed.nodes
    api = Api(third.http_url, ("ada", "first"))
    assert names(api.get("users")) == ["ada", "gone"]
    api.delete("users/gone")
    Vhost(api, "/").grant("ada")
    api.put("users/ada", {"password": "second"})
    api = api.login("ada", "second")

    write(file, users=users, policies=[cap(20)], queues=queues("jobs", "more"))
    new = file.read_text()
    restart(bed, first)
    file.write_text(old)
    restart(bed, second)
    assert api.get("policies/%2F/cap")["definition"] == {"max-length": 20}

    api.put("policies/%2F/cap", cap(1000))
    api.delete("queues/%2F/more")
    file.write_text(new)
    restart(bed, second)
    assert api.get("policies/%2F/cap")["definition"] == {"max-length": 1000}
    assert (names(api.get("users")), names(api.get("queues"))) == (["ada"], ["jobs"])


def test_node_starts_at_the_queue_limit(cluster, file):
    limit = [{"vhost": "/", "component": "vhost-limits", "name": "limits", "value": {"max-queues": 1}}]
    write(file, parameters=limit, queues=queues("jobs"))
    bed = cluster(1, f"--definitions={file}")
    [node] = bed.nodes
    write(file, parameters=limit, queues=queues("jobs", "more"), policies=[cap(1)])
    restart(bed, node)
    assert (names(api_of(node).get("queues")), names(api_of(node).get("policies"))) == (["jobs"], ["cap"])
    assert "queue limit" in node.log


def test_first_start_after_an_upgrade_undoes_nothing(cluster, file):
    short = {"vhost": "shop", "name": "short", "pattern": "", "definition": {"max-length": 1}}
    write(file, users=[ADMIN], policies=[short])
    bed = cluster(1, f"--definitions={file}", started=False)
    [node] = bed.nodes
    with tarfile.open(OLD_DATA) as tar:
        tar.extractall(node.data)
    bed.start(node)
    assert "quorate definitions import" in node.log

    write(file, users=[ADMIN], policies=[short, cap(1)])
    restart(bed, node)
    api = api_of(node)
    assert api.get("policies/shop/short")["definition"] == {"max-length": 5}
    assert (api.status("GET", "users/ada"), api.status("GET", "policies/%2F/cap")) == (404, 200)


def test_backup_keeps_the_record(cluster, file, tmp_path):
    write(file, queues=queues("jobs", "gone"))
    bed = cluster(1, f"--definitions={file}")
    [node] = bed.nodes
    api_of(node).delete("queues/%2F/gone")
    output("backup", tmp_path / "backup", "--url", node.http_url)
    bed.kill(node)
    output("recover", "--data-dir", tmp_path / "backup", "--yes")
    node.argv[node.argv.index("--data-dir") + 1] = str(tmp_path / "backup")
    write(file, queues=queues("jobs", "gone", "more"))
    bed.start(node)
    assert names(api_of(node).get("queues")) == ["jobs", "more"]


def test_guest_never_gets_in_while_the_cluster_forms(cluster, file):
    write(file, users=[ADMIN])
    bed = cluster(2, f"--definitions={file}", "--admin-vhost=shop", started=False)
    first, second = bed.nodes
    first.start()
    wait_until(lambda: "accepting" in first.log, "the node to listen")
    assert api_of(first).status("GET", "nodes") == 503
    bed.start(second)
    bed.wait_ready(first)
    assert api_of(first).status("GET", "nodes") == 401
    assert names(Api(first.http_url, ("ada", "first")).get("vhosts")) == ["/", "shop"]


def test_dry_run_shows_what_a_file_would_drop(cluster, file, connect):
    [node] = cluster(1).nodes
    connect(node).queue_declare("jobs", durable=True)
    publish_all(node, "jobs", range(5))
    write(file, policies=[cap(2)])
    rows = cells(output("definitions", "import", file, "--dry-run", "--url", node.http_url))
    assert ["created", "policies", "1"] in rows and ["/", "jobs", "5", "3", '{"max-length":2}'] in rows
    assert api_of(node).get("policies") == []
