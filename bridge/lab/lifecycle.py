"""Bring the lab up, and take it down."""

import json
import os
import shutil
import signal
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path

import bridge
from bridge.lab import cgroups, kube_config, machines, packages, slurm_config
from bridge.lab.host import LOGS, RUN, STATE, LabError, Progress, locked, require_root, run, wait_for, write
from bridge.lab.kube_api import KubeApi
from bridge.lab.running import DESCRIPTION, Lab, source_digest
from bridge.lab.sandbox import Sandbox
from bridge.lab.shape import Shape

_INTERRUPTS = {signal.SIGINT, signal.SIGTERM, signal.SIGHUP}


def up(shape: Shape, progress: Progress = lambda _: None) -> Lab:
    """Start a lab that outlives the caller. If that fails or is interrupted, nothing of it is left."""
    require_root()
    with _default_umask(), locked(STATE):
        if Lab.find():
            raise LabError(
                "a lab is already up: use it with `sbridge lab exec`, or end it with `sbridge lab down`"
            )
        packages.install(shape.release, progress)
        _remove()
        try:
            with interruptible():
                return _start(shape, progress)
        except BaseException:
            _remove()
            raise


def down() -> bool:
    """End the lab, or what is left of one, and keep only its logs. Returns whether there was any."""
    require_root()
    with locked(STATE):
        existed = RUN.exists()
        _remove()
        return existed


def crds_directory() -> Path:
    """In the package when installed from a wheel, beside it in a checkout."""
    package = Path(bridge.__file__).parent
    return package / "crds" if (package / "crds").is_dir() else package.parent / "crds"


@contextmanager
def interruptible() -> Iterator[None]:
    """Treat a hang-up or SIGTERM as Ctrl-C, so that clean-up runs."""
    previous = {number: signal.signal(number, signal.default_int_handler) for number in _INTERRUPTS}
    try:
        yield
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)


@contextmanager
def _default_umask() -> Iterator[None]:
    previous = os.umask(0o022)
    try:
        yield
    finally:
        os.umask(previous)


def _remove() -> None:
    previous = signal.pthread_sigmask(signal.SIG_BLOCK, _INTERRUPTS)
    try:
        if sandbox := Sandbox.find():
            sandbox.destroy()
        cgroups.remove()
        if RUN.exists():
            shutil.rmtree(RUN)
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, previous)


def _start(shape: Shape, progress: Progress) -> Lab:
    shutil.rmtree(LOGS, ignore_errors=True)
    LOGS.mkdir()
    (RUN / "pids").mkdir(parents=True)
    lab = Lab(Sandbox.create(), shape, source_digest())
    machines.set_up_head(lab)

    # The two systems take turns, so that each starts while the other is waited for.
    progress("Starting Kubernetes' control plane")
    kube_config.write_control_plane_files()
    lab.start("etcd")
    lab.launch("kube-apiserver")
    progress(f"Starting Slurm {shape.release}")
    machines.set_up_slurm_root(lab)
    machines.write_commands(lab)
    lab.launch("mariadb")
    lab.start("munged")
    machines.set_up_nodes(lab)
    _start_container_runtimes(lab)
    lab.wait_until_listening("mariadb")
    lab.slurm("mariadb", "--skip-ssl", stdin=slurm_config.DATABASE_SQL)
    lab.launch("slurmdbd")

    progress(f"Starting {len(shape.nodes)} nodes")
    with lab.sandbox.network():
        api = KubeApi(kube_config.KUBECONFIG)
        lab.wait_until_listening("kube-apiserver")
        wait_for("the API server", api.is_ready)
        _launch_all(lab, "kube", "simulated-kubelet")
        lab.wait_until_listening("slurmdbd")
        lab.slurm("sh", "-ec", slurm_config.ACCOUNTS_SH)
        lab.start("slurmctld")
        _launch_all(lab, "slurm")
        for node in shape.nodes:
            if node.kubelet == "simulated":
                api.create(kube_config.simulated_node(node.name, node.cpus, node.memory, node.gpus))
        api.install_crds(crds_directory())
        _wait_until_usable(lab, api)
    write(DESCRIPTION, json.dumps({"shape": asdict(shape), "digest": lab.digest}))
    return lab


def _start_container_runtimes(lab: Lab) -> None:
    kube_config.write_image()
    for node in lab.shape.real_nodes:
        kube_config.write_node_files(node)
    _launch_all(lab, "containerd")
    for node in lab.shape.real_nodes:
        lab.wait_until_listening(f"containerd-{node.name}")
        ctr = (*lab.sandbox.enter, *lab.enter_node(node), str(packages.RUNTIME / "usr/bin/ctr"))
        run(*ctr, "--namespace=k8s.io", "images", "import", kube_config.IMAGE_ARCHIVE)


def _launch_all(lab: Lab, *prefixes: str) -> None:
    for name in lab.daemons:
        if name.startswith(prefixes) and not lab.is_running(name):
            lab.launch(name)


def _wait_until_usable(lab: Lab, api: KubeApi) -> None:
    for name in lab.daemons:
        lab.wait_until_listening(name)

    def ready_nodes() -> int:
        conditions = (c for node in api.list("Node") for c in node["status"].get("conditions", ()))
        return sum(c["type"] == "Ready" and c["status"] == "True" for c in conditions)

    def slurm_states() -> set[str]:
        return set(lab.slurm("sinfo", "--noheader", "--format=%T").split())

    wait_for("Kubernetes' nodes", lambda: ready_nodes() == len(lab.shape.nodes))
    wait_for("Kubernetes' controllers", lambda: api.get("ConfigMap", "kube-root-ca.crt"))
    wait_for("the default service account", lambda: api.get("ServiceAccount", "default"))
    wait_for("Slurm's nodes", lambda: slurm_states() == {"idle"})
