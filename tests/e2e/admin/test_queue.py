"""`sbridge queue`, `explain` and `nodes`."""

import subprocess

import pytest

from tests.support import eventually, gang, pod
from tests.support.bridge_process import CHECKOUT, SBRIDGE

pytestmark = pytest.mark.one_release


def message(cluster, name):
    return eventually(lambda: cluster.condition(name)["message"])


def test_each_layer_that_holds_a_gang_is_named(cluster, bridge, cli):
    cluster.slurm("sacctmgr", "-i", "modify", "qos", "low", "set", "MaxJobsPerUser=1")
    cluster.undo.callback(cluster.slurm, "sacctmgr", "-i", "modify", "qos", "low", "set", "MaxJobsPerUser=-1")
    queue = cluster.queue(allowedQos=["low"])
    cluster.create(gang("train", 2, queue, gpus=8, options={"qos": "low"}, labels={"app": "train"}))
    cluster.wait_for_phase("Running", count=2)
    no_image = pod("no-image", cluster.queue("cpu"))
    no_image["spec"]["containers"][0] |= {"image": "absent", "imagePullPolicy": "Never"}
    cluster.create(
        [
            no_image,
            pod("limited", queue, options={"qos": "low"}),
            *gang("few", 3, queue)[:2],
            pod("gated", queue, schedulingGates=[{"name": "example.com/wait"}]),
            pod("huge", queue, gpus=9),
            pod("refused", cluster.queue(account="bio")),
            pod("disk", queue, volumes=[{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]),
        ]
    )
    batch = cluster.sbatch("true", "--hold", "--job-name=\x1b[31m[red]", user="bob")
    eventually(lambda: "QOSMaxJobsPerUserLimit" in message(cluster, "limited"))
    eventually(lambda: "Slurm refused" in message(cluster, "refused"))
    eventually(lambda: "ErrImageNeverPull" in str(cluster.pod("no-image")["status"]))
    job = cluster.job(cluster.job_id("train-0"))

    rows = {row["name"]: row for row in cli.items("queue", "-A")}
    assert {name: (row["state"], row["reason"]) for name, row in rows.items()} == {
        "group/train": ("Running", None),
        "pod/no-image": ("Running", None),
        "pod/limited": ("Queued", "QOSMaxJobsPerUserLimit"),
        "\x1b[31m[red]": ("Queued", "JobHeldUser"),
        "group/few": ("Waiting", "MembersMissing"),
        "pod/gated": ("Waiting", "Gated"),
        "pod/huge": ("Waiting", "NoNodeFits"),
        "pod/refused": ("Waiting", "SlurmRefused"),
        "pod/disk": ("Waiting", "WaitingForVolume"),
    }
    assert (rows["group/few"]["present"], rows["group/few"]["wanted"]) == (2, 3)
    assert (rows["group/train"]["job"], rows["group/train"]["gpus"]) == (job.id, 16)
    assert rows["pod/limited"]["priority"] == int(cluster.show("job", rows["pod/limited"]["job"])["Priority"])

    here = ("-n", cluster.namespace)
    header, line = cli.run(*here, "queue", "-l", "app=train").stdout.splitlines()
    assert header.split()[:4] == ["NAME", "JOB", "STATE", "PODS"]
    assert line.split()[:4] == ["group/train", str(job.id), "Running", "2/2"]

    (limited,) = cli.items("explain", rows["pod/limited"]["job"])
    assert limited["heldBy"] == "limit" and "sacctmgr show qos low" in limited["remedy"]
    assert f"job {job.id} " in limited["evidence"][0]
    (huge,) = cli.items("explain", "huge", *here)
    assert huge["heldBy"] == "placement" and "sim[1-4] has" in huge["evidence"][0]
    text = cli.run("explain", "pod/no-image", *here).stdout
    assert "Held by:    kubelet" in text and "ErrImageNeverPull" in text
    text = cli.run("explain", batch).stdout
    assert f"scontrol release {batch}" in text and "\\x1b[31m[red]" in text
    assert "no pod or gang train is in namespace default" in cli.error("explain", "train")

    nodes = {row["name"]: row for row in cli.items("nodes")}
    assert {name: row["slurm"].partition("+")[0] for name, row in nodes.items()} == cluster.node_states()
    assert [(nodes[name]["allocated"]["gpus"], nodes[name]["pods"]) for name in job.nodes] == [(8, 1)] * 2


def test_watch_prints_each_change(cluster, bridge, tmp_path):
    first, second = gang("pair", 2, cluster.queue())
    cluster.create(first)
    output = tmp_path / "output"

    def last_line():
        return output.read_text().splitlines()[-1].split()

    with output.open("w") as file:
        command = [*SBRIDGE, "queue", "--watch", "-n", cluster.namespace]
        watching = subprocess.Popen(command, stdout=file, env=cluster.environment, cwd=CHECKOUT)
    cluster.undo.callback(watching.wait)
    cluster.undo.callback(watching.kill)
    eventually(lambda: last_line()[2:4], ["Waiting", "1/2"])
    cluster.create(second)
    eventually(lambda: last_line()[2:4], ["Running", "2/2"])
    cluster.kubectl("delete", "pods", "--all", "--wait=false")
    eventually(lambda: last_line()[2], "Gone")
    assert output.read_text().count("NAME") == 1
