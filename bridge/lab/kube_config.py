"""The files and objects that configure the lab's Kubernetes."""

import hashlib
import io
import json
import secrets
import tarfile
from pathlib import Path
from typing import Any

from bridge.lab.certificates import self_signed
from bridge.lab.host import RUN, run, write
from bridge.lab.packages import RUNTIME
from bridge.lab.shape import BUSYBOX, HEAD, MACHINE_CPUS, MACHINE_KIB, Node
from bridge.lab.simulated_pod import SIMULATED

API_PORT = 6443
KUBECONFIG = RUN / "kubeconfig"
IMAGE_ARCHIVE = RUN / "busybox.tar"
MANAGED = "sbridge.dev/managed"


def write_control_plane_files() -> None:
    authority, _ = self_signed(RUN / "apiserver", HEAD, "10.96.0.1")
    self_signed(RUN / "kubelet-client", HEAD)
    self_signed(RUN / "service-accounts", HEAD)
    token = secrets.token_hex(16)
    write(RUN / "tokens.csv", f"{token},admin,admin,system:masters\n", 0o600)
    server = {"server": f"https://{HEAD}:{API_PORT}", "certificate-authority": str(authority)}
    config = {
        "apiVersion": "v1",
        "kind": "Config",
        "current-context": "lab",
        "contexts": [{"name": "lab", "context": {"cluster": "lab", "user": "admin"}}],
        "clusters": [{"name": "lab", "cluster": server}],
        "users": [{"name": "admin", "user": {"token": token}}],
    }
    # Readable by the lab's users. The token works only on the lab's network, which only root can enter.
    write(KUBECONFIG, json.dumps(config, indent=1))


def write_node_files(node: Node) -> None:
    directory = RUN / node.name
    network = {
        "type": "bridge",
        "bridge": "cni0",
        "isDefaultGateway": True,
        "ipam": {"type": "host-local", "subnet": node.pod_subnet},
    }
    write(
        directory / "cni/lab.conflist",
        json.dumps({"cniVersion": "0.4.0", "name": "lab", "plugins": [network]}),
    )
    write(
        directory / "containerd.toml",
        f"""\
version = 2
disabled_plugins = ["io.containerd.internal.v1.opt"]
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "{BUSYBOX}"
restrict_oom_score_adj = true  # root may lack CAP_SYS_RESOURCE
disable_apparmor = true
disable_hugetlb_controller = true
[plugins."io.containerd.grpc.v1.cri".cni]
bin_dir = "{RUNTIME}/usr/lib/cni"
conf_dir = "{directory}/cni"
""",
    )
    kubelet = {
        "apiVersion": "kubelet.config.k8s.io/v1beta1",
        "kind": "KubeletConfiguration",
        "containerRuntimeEndpoint": "unix:///run/containerd/containerd.sock",
        "cgroupDriver": "cgroupfs",
        "failCgroupV1": False,
        "failSwapOn": False,
        "oomScoreAdj": 0,
        "makeIPTablesUtilChains": False,
        "authentication": {
            "webhook": {"enabled": False},
            "x509": {"clientCAFile": str(RUN / "kubelet-client.crt")},
        },
        "authorization": {"mode": "AlwaysAllow"},
        "resolvConf": "",
        "clusterDNS": ["127.0.0.1"],  # nothing listens, but without one every pod gets a warning
        "volumePluginDir": "/var/lib/volume-plugins",
        "imageGCHighThresholdPercent": 100,
        "evictionHard": {"nodefs.available": "0%", "imagefs.available": "0%", "nodefs.inodesFree": "0%"},
        "systemReserved": {
            "cpu": str(MACHINE_CPUS - node.cpus),
            "memory": f"{MACHINE_KIB - node.memory * 1024}Ki",
        },
    }
    write(directory / "kubelet.json", json.dumps(kubelet, indent=1))


def simulated_node(name: str, cpus: int = 64, memory: int = 512000, gpus: int = 8) -> dict[str, Any]:
    """A Node object that the simulated kubelet serves. `memory` is in MiB."""
    room = {"cpu": str(cpus), "memory": _mebibytes(memory), "pods": "110", "ephemeral-storage": "1Ti"}
    if gpus:
        room["nvidia.com/gpu"] = str(gpus)
    labels = {MANAGED: "true", SIMULATED: "true", "kubernetes.io/hostname": name, "kubernetes.io/os": "linux"}
    return {
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": {"name": name, "labels": labels},
        "status": {
            "capacity": room,
            "allocatable": dict(room),
            "conditions": [{"type": "Ready", "status": "True", "reason": "KubeletReady"}],
        },
    }


def _mebibytes(amount: int) -> str:
    """As the API server would spell it."""
    return f"{amount}Mi" if amount % 1024 else f"{amount // 1024}Gi"


def write_image() -> None:
    """Pack Debian's static busybox as an image archive."""
    busybox = next(path for path in RUNTIME.rglob("bin/busybox") if path.is_file())
    layer = _busybox_layer(busybox)
    config = {
        "architecture": run("dpkg", "--print-architecture").strip(),
        "os": "linux",
        # It is the pause image too.
        "config": {"Env": ["PATH=/bin"], "Cmd": ["sleep", "2147483647"]},
        "rootfs": {"type": "layers", "diff_ids": [f"sha256:{hashlib.sha256(layer).hexdigest()}"]},
    }
    manifest = [{"Config": "config.json", "RepoTags": [BUSYBOX], "Layers": ["layer.tar"]}]
    with tarfile.open(IMAGE_ARCHIVE, "w") as archive:
        _add(archive, "layer.tar", layer)
        _add(archive, "config.json", json.dumps(config).encode())
        _add(archive, "manifest.json", json.dumps(manifest).encode())


def _busybox_layer(busybox: Path) -> bytes:
    layer = io.BytesIO()
    with tarfile.open(fileobj=layer, mode="w") as archive:
        for directory, mode in ("bin", 0o755), ("etc", 0o755), ("tmp", 0o1777):
            _add(archive, directory, type=tarfile.DIRTYPE, mode=mode)
        _add(archive, "bin/busybox", busybox.read_bytes(), mode=0o755)
        for applet in sorted(set(run(busybox, "--list").split()) - {"busybox"}):
            _add(archive, f"bin/{applet}", type=tarfile.SYMTYPE, linkname="busybox")
    return layer.getvalue()


def _add(archive: tarfile.TarFile, name: str, content: bytes = b"", **fields: object) -> None:
    entry = tarfile.TarInfo(name)
    entry.size = len(content)
    for field, value in fields.items():
        setattr(entry, field, value)
    archive.addfile(entry, io.BytesIO(content))
