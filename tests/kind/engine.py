"""A Docker engine of the tier's own. It takes the lab's place, so `sbridge lab down` removes it too."""

import os
import shutil
import subprocess
from contextlib import contextmanager

from bridge.lab import cgroups, lifecycle
from bridge.lab.host import LOGS, RUN, last_lines, wait_for
from bridge.lab.packages import KUBERNETES
from bridge.lab.sandbox import Sandbox
from tests.kind.downloads import CLIENTS, ENGINE, KIND

ADDRESS = "172.30.0.1"  # of the engine's own bridge; its network has no route out
_HOME = RUN / "docker"


@contextmanager
def engine(data):
    """Puts this thread on the engine's network, and yields the environment for its clients.

    Images stay in `data` from one run to the next.
    """
    lifecycle.down()
    try:
        LOGS.mkdir(exist_ok=True)
        (LOGS / "dockerd.log").unlink(missing_ok=True)
        (RUN / "pids").mkdir(parents=True)
        for state in ("containers", "volumes", "network"):  # of a run that was killed
            shutil.rmtree(data / state, ignore_errors=True)
        sandbox = Sandbox.create()
        cgroups.create(["docker"])
        environment = _clients()
        argv = ["unshare", "--mount", "--cgroup", "sh", "-ec", _start_script(data)]
        sandbox.spawn("dockerd", argv, cgroups.process_files("docker"))

        def answers():
            assert sandbox.process("dockerd").is_alive, last_lines((LOGS / "dockerd.log").read_text())
            ping = subprocess.run(["docker", "version"], env=environment, capture_output=True, timeout=60)
            return ping.returncode == 0

        wait_for("Docker's engine", answers)
        with sandbox.network():
            yield environment
    finally:
        lifecycle.down()


def _start_script(data):
    return f"""
        mount -t tmpfs layer {_HOME}/layer
        cd {_HOME}/layer
        mkdir upper work root
        mount -t overlay -o lowerdir={ENGINE},upperdir=upper,workdir=work engine root
        cd root
        mkdir -p old .{data} .{_HOME}/socket
        mount --bind {data} .{data}
        mount --bind {_HOME}/socket .{_HOME}/socket
        mount --rbind /dev dev
        mount -t proc proc proc
        mount -t sysfs sysfs sys
        pivot_root . old
        cd /
        umount --lazy /old
        mount --make-rshared /
        {cgroups.mount_script()}
        echo nameserver 127.0.0.1 >/etc/resolv.conf
        ip link set lo up
        exec dockerd --data-root={data} --host=unix://{_HOME}/socket/docker.sock \\
            --bip={ADDRESS}/24 --dns=127.0.0.1
    """


def _clients():
    for directory in ("layer", "socket", "bin", "cli-plugins"):
        (_HOME / directory).mkdir(parents=True)
    for program in (
        ENGINE / "usr/bin/docker",
        KIND / "usr/bin/kind",
        CLIENTS / "bin/helm",
        KUBERNETES / "bin/kubectl",
    ):
        (_HOME / "bin" / program.name).symlink_to(program)
    (_HOME / "cli-plugins/docker-compose").symlink_to(next(CLIENTS.rglob("docker-compose")))
    inherited = {
        name: value
        for name, value in os.environ.items()
        if not name.upper().startswith(("DOCKER_", "KIND_", "HELM_", "SBRIDGE_", "COMPOSE_"))
        and not name.upper().endswith("_PROXY")
    }
    return inherited | {
        "PATH": f"{_HOME / 'bin'}:{os.environ['PATH']}",
        "DOCKER_HOST": f"unix://{_HOME}/socket/docker.sock",
        "DOCKER_CONFIG": str(_HOME),
        "DOCKER_BUILDKIT": "0",
        "KUBECONFIG": str(_HOME / "kubeconfig"),
        "KUBECACHEDIR": str(_HOME / "kubectl-cache"),
        "TESTCONTAINERS_RYUK_DISABLED": "true",
    }
