"""spod on real kubelets: what a job's pods get, and how they end."""

import pytest

from bridge.lab.shape import BUSYBOX
from tests.support.spod import SPOD, Users
from tests.support.waiting import consistently, eventually

FOREVER = "sh -c 'echo up; sleep 1000'"


@pytest.fixture
def users(lab, cluster, bridge, tmp_path):
    return Users(lab, cluster, f"http://{bridge.listen}", tmp_path)


def test_a_batch_job_runs_a_pod_for_each_task_and_is_charged_once(cluster, users):
    users.allow()
    script = """
        echo $SLURM_JOB_ID $SLURM_PROCID/$SLURM_NTASKS $SLURMD_NODENAME $(id -u):$(id -G)
        if [ $RANK = 0 ]; then nc -l -p $MASTER_PORT -e echo met
        else until nc $MASTER_ADDR $MASTER_PORT </dev/null 2>/dev/null; do sleep 0.1; done; fi
        test ! -e /var/run/secrets && exit $((SLURM_PROCID + 3))"""
    job = users.sbatch(f"{SPOD} --label -- sh -c '{script}'", "--nodes=2")

    eventually(lambda: cluster.sacct(job)["ExitCode"], "4:0")
    ids = ":".join(cluster.slurm("id", option, "alice") for option in ("-u", "-g"))
    assert sorted(users.output_of(job).splitlines()) == [
        f"0: {job} 0/2 node1 {ids}",
        f"1: {job} 1/2 node2 {ids}",
        "1: met",
        "spod: node1: task 0: exited with code 3",
        "spod: node2: task 1: exited with code 4",
    ]
    assert [row["JobID"] for row in cluster.sacct()] == [str(job)]
    eventually(cluster.pods, {})


@pytest.mark.one_release
def test_steps_at_once_stay_within_the_allocation(cluster, users):
    users.allow()
    step = f"{SPOD} -n1 -- {FOREVER}"
    shell = users.salloc(f"{step} & {step} & {step} & wait", "--ntasks=2", "--nodes=1", "--mem=300")

    shell.wait_for("up", 2)
    shell.wait_for("waiting: other steps of job")
    first, second = cluster.pods().values()
    assert second["spec"]["containers"][0]["resources"]["limits"] == {"cpu": "1", "memory": "150Mi"}
    cluster.delete("Pod", first["metadata"]["name"])
    shell.wait_for("up", 3)


@pytest.mark.one_release
def test_a_template_with_what_the_queue_lists(lab, cluster, users):
    users.allow(secrets=["key"], hostPaths=[{"path": "/tmp", "readOnly": True}], trustImageGroups=True)
    cluster.create(
        {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "key"}, "stringData": {"k": "v"}}
    )
    template = f"""\ufeffapiVersion: v1
kind: Pod
spec:
  containers:
  - image: {BUSYBOX}
    command: [sh, -c, 'echo "$k" "$TEXT"; touch /data/x']
    envFrom: [secretRef: {{name: key}}]
"""
    lab.put("/srv/pod.yaml", template.replace("\n", "\r\n"))
    shell = users.salloc("spod -f /srv/pod.yaml --mount /tmp:/data -e 'TEXT=$(RANK) $$'")

    status, lines = shell.result()
    assert status == 1
    assert {"v $(RANK) $$", "touch: /data/x: Read-only file system"} <= set(lines)


@pytest.mark.one_release
def test_a_pod_that_cannot_start_fails_the_step_with_the_reason(lab, cluster, users):
    users.allow(hostPaths=[{"path": "/no/such"}], trustImageGroups=True)
    job = users.allocate("--ntasks=4")
    lab.put("/srv/absent.yaml", "spec: {containers: [{image: localhost/absent:1, imagePullPolicy: Never}]}")
    commands = {
        "spod -f /srv/absent.yaml": "ErrImageNeverPull",
        "spod --image 'Not An Image'": "InvalidImageName",
        f"{SPOD} -- no-such-command": "executable file not found",
        f"{SPOD} --mount /no/such": "/no/such is not a directory",
    }
    small = "spod -n1 -c1"
    shells = {why: users.inside(job, command.replace("spod", small, 1)) for command, why in commands.items()}

    for why, shell in shells.items():
        status, lines = shell.result()
        assert status == 1 and "cannot start" in lines[-1] and why in lines[-1], lines
    eventually(lambda: all(map(cluster.is_stopping, cluster.pods())))


@pytest.mark.one_release
def test_signals_are_forwarded(cluster, users):
    users.allow()
    script = (
        'trap "echo usr1" USR1; trap "echo term; exit 7" TERM; echo up; while :; do sleep 1 & wait; done 2>&-'
    )
    shell = users.salloc(f"echo $$; exec {SPOD} -- sh -c '{script}'")
    shell.wait_for("up")
    pid = shell.output.split()[0]

    cluster.slurm("kill", "-USR1", pid)
    shell.wait_for("usr1")
    cluster.slurm("kill", "-TERM", pid)
    assert shell.result() == (7, [pid, "up", "usr1", "term"])


def test_pods_end_with_their_array_task_with_no_help_from_spod(cluster, users):
    users.allow()
    array = users.sbatch(f"exec {SPOD} -- sh -c 'echo $SLURM_ARRAY_TASK_ID; sleep 1000'", "--array=1-2")
    eventually(lambda: [users.output_of(f"{array}_{task}") for task in (1, 2)], ["1\n", "2\n"])
    first = cluster.show("job", f"{array}_1")["JobId"]

    # Stopped, it can neither forward a signal nor be missed by its watchdog.
    cluster.slurm("scancel", "--full", "--signal=STOP", f"{array}_1")
    cluster.slurm("scontrol", "suspend", first)
    eventually(lambda: [cluster.job_id(name) for name in cluster.pods()], [array])
    cluster.slurm("scancel", "--signal=KILL", array)
    eventually(cluster.pods, {})


@pytest.mark.one_release
def test_pods_end_with_a_killed_spod_while_the_job_runs_on(cluster, users):
    users.allow()
    job = users.allocate()
    shell = users.inside(job, f"{SPOD} -- {FOREVER} & echo $!; sleep 1000")
    shell.wait_for("up")

    cluster.slurm("kill", "-KILL", shell.output.split()[0])
    eventually(cluster.pods, {})
    assert cluster.job(job).state == "RUNNING"


@pytest.mark.one_release
def test_a_restart_in_mid_step_loses_no_line_and_a_silent_spod_loses_its_pods(lab, cluster, bridge, users):
    users.allow()
    job = users.allocate("--ntasks=2")
    count = "i=0; trap 'echo end $i; exit 0' USR1; while :; do echo $((i += 1)); usleep 5000; done"
    talker = users.inside(job, f'echo $$; exec {SPOD} -n1 -c1 -- sh -c "$COUNT"', COUNT=count)
    silent = users.inside(job, f"echo $$; exec {SPOD} -n1 -c1 -- {FOREVER}")
    talker.wait_for("\n20\n")
    silent.wait_for("up")
    pods = {pod["metadata"]["uid"] for pod in cluster.pods().values()}

    bridge.kill()
    cluster.slurm("kill", "-STOP", silent.output.split()[0])
    bridge.start(SBRIDGE_SPOD_LEASE=3)
    eventually(lambda: len(cluster.pods()), 1)
    assert {pod["metadata"]["uid"] for pod in cluster.pods().values()} < pods

    cluster.slurm("kill", "-USR1", talker.output.split()[0])
    status, lines = talker.result()
    *numbers, end = [line for line in lines[1:] if line[0].isdigit() or line.startswith("end")]
    assert status == 0
    assert numbers == [str(number + 1) for number in range(int(end.split()[1]))]


@pytest.mark.one_release
def test_a_separate_allocation_is_charged_to_the_caller_and_ends_with_its_parent(cluster, users):
    queue, parent = users.allow("pods"), users.allocate()
    command = f"{SPOD} -Q --queue {queue} -n2 -l -- sh -c 'echo $MASTER_ADDR'"
    status, lines = users.inside(parent, command).result()
    assert status == 0 and len(lines) == 2 and len({line.split()[1] for line in lines}) == 1, lines
    eventually(lambda: [(r["User"], r["State"]) for r in cluster.sacct()[1:]], [("alice", "COMPLETED")])

    users.inside(parent, f"{SPOD} --queue {queue} -- {FOREVER}").wait_for("up\n")
    cluster.slurm("scancel", parent)
    eventually(cluster.active_jobs, [])
    eventually(cluster.pods, {})


@pytest.mark.one_release
def test_gpus_only_where_no_other_job_has_any(cluster, users):
    users.allow("hybrid")
    some = users.allocate("--partition=hybrid", "--gres=gpu:2")
    status, [line] = users.inside(some, SPOD).result()
    assert status == 1 and "has 2 of the 8 GPUs" in line

    users.inside(users.allocate("--partition=hybrid", "--gres=gpu:8"), f"{SPOD} -n2")
    pods = cluster.wait_for_phase("Running", count=2).values()
    assert [pod["spec"]["containers"][0]["resources"]["limits"]["nvidia.com/gpu"] for pod in pods] == [
        "4",
        "4",
    ]


@pytest.mark.one_release
def test_pods_end_with_a_job_that_loses_a_node(cluster, users):
    users.allow("hybrid")
    users.inside(users.allocate("--partition=hybrid", "--nodes=2"), SPOD)
    cluster.wait_for_phase("Running", count=2)

    cluster.undo.callback(cluster.slurm, "scontrol", "update", "NodeName=hyb2", "State=RESUME", check=False)
    cluster.slurm("scontrol", "update", "NodeName=hyb2", "State=DOWN", "Reason=test")
    eventually(cluster.pods, {})


@pytest.mark.one_release
def test_reconcile_cleans_up_with_the_service_down(cluster, bridge, users):
    users.allow("hybrid")
    ended, running = (users.allocate("--partition=hybrid") for _ in range(2))
    for job in ended, running:
        users.inside(job, SPOD)
    cluster.wait_for_phase("Running", count=2)

    bridge.kill()
    cluster.slurm("scancel", ended)
    assert bridge.cli("reconcile", "-A").returncode == 2
    bridge.cli("reconcile", "-A", "--apply")
    eventually(lambda: [cluster.job_id(name) for name in cluster.pods()], [running])


@pytest.mark.one_release
def test_pods_outlast_an_outage_of_slurm(lab, cluster, bridge, users):
    users.allow("hybrid")
    users.inside(users.allocate("--partition=hybrid"), SPOD)
    [name] = cluster.wait_for_phase("Running")

    lab.stop("slurmrestd")
    eventually(bridge.is_ready, False)
    consistently(lambda: not cluster.is_stopping(name))
    lab.start("slurmrestd")
    bridge.wait_until_ready()
