"""The script of the Kubernetes CronJob, against plain processes."""

import os
import subprocess
from pathlib import Path

import yaml

from cluster import quorate_binary
from faultkit.waiting import PATIENCE
from operating import output

ROOT = Path(__file__).parents[2]


def test_cron_job_passes_over_a_node_that_is_down_and_keeps_the_newest_backups(cluster, tmp_path):
    job = yaml.safe_load((ROOT / "deploy/kubernetes/components/backup/cron-job.yaml").read_text())
    [container] = job["spec"]["jobTemplate"]["spec"]["template"]["spec"]["containers"]
    bed = cluster()
    urls = " ".join(node.http_url for node in bed.nodes)
    variables = {"PATH": f"{Path(quorate_binary()).parent}:{os.environ['PATH']}", "URLS": urls, "KEEP": "2"}

    def run():
        status = subprocess.run(container["command"], cwd=tmp_path, env=variables, timeout=PATIENCE).returncode
        return status, sorted(tmp_path.iterdir())

    bed.kill(bed.nodes[0])
    (_, [first]), (_, [_, second]), (status, kept) = run(), run(), run()
    assert (status, len(kept), kept[0]) == (0, 2, second)
    assert not first.exists()
    output("verify-backup", kept[1])
    bed.kill(*bed.nodes)
    assert run() == (1, kept)
