"""What spod adds to a pod's start, and its memory under a large log: `python -m benchmarks.spod`."""

import argparse
import os
import subprocess
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path
from statistics import median

from benchmarks.processes import peak_megabytes
from bridge.lab.shape import BUSYBOX, Shape
from tests.support import eventually, pod
from tests.support.bridge_process import BridgeProcess
from tests.support.cluster import Cluster
from tests.support.lab_site import LabSite
from tests.support.spod import Users

TARGET_MS = 300
UPTIME = "cut -d' ' -f1 /proc/uptime"  # one clock for the machine and its containers, to 10 ms
LINE_BYTES = 100


def uptime():
    return time.clock_gettime(time.CLOCK_BOOTTIME)


def bare_start(cluster, node, number):
    """Seconds from the request for a bound pod until its command runs."""
    name, asked = f"bare-{number}", uptime()
    cluster.create(pod(name, script=UPTIME, nodeName=node))
    time.sleep(1)  # polling would take the kubelet's CPU
    cluster.wait_for_phase("Succeeded", name)
    started = float(cluster.logs(name))
    cluster.delete("Pod", name)
    return started - asked


def spod_start(users, job, options):
    """Seconds from the start of spod until its last command runs."""
    script = f'{UPTIME}; spod {options} --image {BUSYBOX} -- sh -c "{UPTIME}"'
    status, lines = users.inside(job, script).result()
    assert status == 0, lines
    return max(map(float, lines[1:])) - float(lines[0])


def many_tasks(users, cluster, job, tasks):
    """Seconds until all the pods exist. They are on simulated nodes, where no command runs."""
    started = time.monotonic()
    shell = users.inside(job, f"exec spod -n{tasks} --no-rendezvous --image {BUSYBOX} -- true")
    eventually(lambda: len(cluster.pods()), tasks)
    took = time.monotonic() - started
    shell.process.terminate()
    shell.result()
    eventually(cluster.pods, {})
    return took


def kubectl_stream(cluster, script):
    """Seconds for the same log through kubectl, with the timestamps that spod resumes by."""
    started = time.monotonic()
    cluster.create(pod("log", script=script, nodeName="node1"))
    eventually(lambda: cluster.pods()["log"]["status"]["phase"] != "Pending")
    follow = ["kubectl", "logs", "--follow", "--timestamps", "--namespace", cluster.namespace, "log"]
    subprocess.run(follow, stdout=subprocess.DEVNULL, check=True, timeout=300)
    took = time.monotonic() - started
    cluster.delete("Pod", "log")
    return took


def stream(lab, cluster, users, bridge, job, megabytes):
    lines = megabytes * 10**6 // LINE_BYTES
    script = f"yes {'x' * (LINE_BYTES - 1)} | head -n {lines}"
    measured = (
        "import resource, subprocess, sys; subprocess.run(sys.argv[1:]);"
        "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss, file=sys.stderr)"
    )
    variables = [f"SLURM_JOB_ID={job}", f"SBRIDGE_URL={users.variables['SBRIDGE_URL']}"]
    spod = ["spod", "-n1", "--image", BUSYBOX, "--", "sh", "-c", script]
    argv = [*lab.login("alice", None), "env", *variables, "python3", "-c", measured, *spod]
    Path(f"/proc/{bridge.pid}/clear_refs").write_text("5")
    before, started = peak_megabytes(bridge.pid), time.monotonic()
    with subprocess.Popen(argv, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        received = sum(map(len, iter(lambda: os.read(process.stdout.fileno(), 2**20), b"")))
        peak = int(process.stderr.read().split()[-1]) / 1024
    took = time.monotonic() - started
    print(
        f"{megabytes} MB of log: {received:,} of {lines * LINE_BYTES:,} bytes in {took:.1f} s;"
        f" spod peaks at {peak:.0f} MB, the bridge grows by {peak_megabytes(bridge.pid) - before:.1f} MB;"
        f" kubectl takes {kubectl_stream(cluster, script):.1f} s"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--starts", type=int, default=15, help="how many starts of each kind to time")
    parser.add_argument("--megabytes", type=int, nargs="*", default=[1, 100], help="the sizes of the logs")
    arguments = parser.parse_args()
    with ExitStack() as stack:
        directory = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        lab = LabSite(Shape.release)
        stack.callback(lab.close)
        lab.open()
        cluster, bridge = Cluster(lab), BridgeProcess(lab, directory)
        cluster.begin_test()
        stack.callback(lab.tidy, cluster)
        stack.enter_context(cluster.undo)
        stack.callback(bridge.kill)
        users = Users(lab, cluster, f"http://{bridge.listen}", directory)
        users.allow()
        users.allow("hybrid")
        bridge.start()
        job = users.allocate("--nodes=2")

        kinds = {"one task": "-n1", "two tasks, --no-rendezvous": "--no-rendezvous", "two tasks": ""}
        bare, ours = [], {kind: [] for kind in kinds}
        for number in range(arguments.starts):
            bare.append(bare_start(cluster, "node1", number))
            for kind, options in kinds.items():
                eventually(cluster.pods, {})
                ours[kind].append(spod_start(users, job, options))
        if bare:
            print(f"the kubelet alone: {median(bare) * 1000:.0f} ms; spod should add under {TARGET_MS} ms")
            for kind, seconds in ours.items():
                print(f"spod, {kind}: adds {(median(seconds) - median(bare)) * 1000:.0f} ms")
        for megabytes in arguments.megabytes:
            stream(lab, cluster, users, bridge, job, megabytes)
        job = users.allocate("--partition=hybrid", "--nodes=2", "--exclusive")
        for tasks in (10, 100):
            seconds = median(many_tasks(users, cluster, job, tasks) for _ in range(3))
            print(f"spod, {tasks} tasks: all pods exist after {seconds:.2f} s")


if __name__ == "__main__":
    main()
