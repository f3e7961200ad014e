"""Stand-ins for the published base, node and control-plane images, assembled from packages."""

import json
import re
import shlex
import subprocess
import tempfile
from pathlib import Path

import yaml

from bridge.lab import kube_config
from bridge.lab.host import run, write
from bridge.lab.machines import KUBELET_SYSCTLS
from bridge.lab.packages import KUBERNETES, KUBERNETES_PACKAGES
from bridge.lab.shape import BUSYBOX, MACHINE_CPUS
from tests.kind.downloads import BASE, ENGINE, SLURM, WHEELS, cached
from tests.support.bridge_process import CHECKOUT

_INIT = Path(__file__).with_name("node-init")
_VERSION = "v" + KUBERNETES_PACKAGES[0].partition("=")[2]
_ETCD_TAG = "3.5.0-0"  # kubeadm chooses etcd's flags by it

# The engine's images, and the archives that nodes import.
DATA = cached(
    "images", ENGINE, BASE, WHEELS, SLURM, KUBERNETES, _INIT.read_text(), Path(__file__).read_text()
)
BASES = {"BRIDGE_BASE": "localhost/bridge-base", "SLURM_BASE": "localhost/slurm-base"}
_NODE = "localhost/node"
_ARCHIVES = DATA / "archives"

_CONTAINERD = f"""\
version = 2
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "{BUSYBOX}"
restrict_oom_score_adj = true
disable_apparmor = true
disable_hugetlb_controller = true
[plugins."io.containerd.grpc.v1.cri".cni]
bin_dir = "/usr/lib/cni"
"""


def assemble():
    """Load them into the engine, unless it has them."""
    if (DATA / "assembled").exists():
        return
    _import(BASES["SLURM_BASE"], _root(SLURM))
    pip = {"etc/pip.conf": "[global]\nno-index = true\nfind-links = /wheels\n"}
    wheels = ["-C", WHEELS.parent, f"--transform=s|^{WHEELS.name}|wheels|", WHEELS.name]
    _import(BASES["BRIDGE_BASE"], [*_root(BASE), *wheels], pip)

    shadows = "".join(
        f"echo {value} >/run/sysctl-{i}; mount --bind /run/sysctl-{i} /proc/sys/{name}\n"
        for i, (name, value) in enumerate(KUBELET_SYSCTLS.items())
    )
    files = {"version": _VERSION, "init": _INIT.read_text(), "containerd.toml": _CONTAINERD}
    files = {f"kind/{name}": text for name, text in (files | {"shadow-sysctls.sh": shadows}).items()}
    node = [*_root(ENGINE, "usr/*bin/docker*", "usr/bin/etcd"), *_kubernetes("kubeadm", "kubelet", "kubectl")]
    _import(_NODE, node, files, 'ENTRYPOINT ["sh", "/kind/init"]')

    kube_config.write_image()
    write(_ARCHIVES / "every-node/busybox.tar", kube_config.IMAGE_ARCHIVE.read_bytes())
    _archive("every-node", f"kube-proxy:{_VERSION}", [*_linked("/usr/sbin/nft"), *_kubernetes("kube-proxy")])
    _archive("sbridge-control-plane", f"etcd:{_ETCD_TAG}", _linked("/usr/bin/etcd"))
    for name in ("kube-apiserver", "kube-controller-manager", "kube-scheduler"):
        loader = _linked("/usr/bin/true")  # which even these static programs need
        _archive("sbridge-control-plane", f"{name}:{_VERSION}", [*loader, *_kubernetes(name)])
    (DATA / "assembled").touch()


def kind_config():
    """The users' own, changed where these images need it."""
    config = yaml.safe_load((CHECKOUT / "compose/kind.yaml").read_text())
    for node in config["nodes"]:
        node |= {"image": _NODE, "extraMounts": [{"hostPath": str(_ARCHIVES), "containerPath": "/images"}]}
    patches = [
        {
            "kind": "ClusterConfiguration",
            "imageRepository": "localhost",
            "etcd": {"local": {"imageTag": _ETCD_TAG}},
        },
        {"kind": "InitConfiguration", "skipPhases": ["preflight", "addon/coredns"]},
        # Two CPUs a node on any machine, as in the lab.
        {"kind": "KubeletConfiguration", "systemReserved": {"cpu": str(max(MACHINE_CPUS - 2, 0))}},
    ]
    return config | {
        "networking": {"disableDefaultCNI": True, "kubeProxyMode": "nftables"},
        "kubeadmConfigPatches": list(map(json.dumps, patches)),
    }


# Each of these gives arguments for tar.


def _root(directory, *without):
    """With no package source, so that apt-get asks no server."""
    unwanted = (
        "dev/*",
        "etc/apt/sources.list",
        "etc/resolv.conf",
        "usr/share/doc",
        "usr/share/locale",
        *without,
    )
    return [*(f"--exclude=./{path}" for path in unwanted), "-C", directory, "."]


def _kubernetes(*programs):
    return ["-C", KUBERNETES, "--transform=s|^bin/|usr/local/bin/|", *(f"bin/{name}" for name in programs)]


def _linked(program):
    """A program of the engine's root, and its libraries."""
    paths = [program, *re.findall(r"/\S+", run("chroot", ENGINE, "ldd", program))]
    return ["--dereference", "-C", ENGINE, *(path.lstrip("/") for path in paths)]


def _import(tag, contents, files=None, *changes):
    with tempfile.TemporaryDirectory() as directory:
        for name, text in (files or {}).items():
            write(Path(directory, name), text)
        tar = ["tar", "--create", "--numeric-owner", *contents, *(["-C", directory, *files] if files else [])]
        changes = ("ENV PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin", *changes)
        load = ["docker", "import", *(f"--change={change}" for change in changes), "-", tag]
        pipeline = f"{shlex.join(map(str, tar))} | {shlex.join(load)}"
        subprocess.run(["bash", "-o", "pipefail", "-c", pipeline], check=True)


def _archive(nodes, name, contents):
    _import(f"localhost/{name}", contents)
    archive = _ARCHIVES / nodes / f"{name.partition(':')[0]}.tar"
    archive.parent.mkdir(exist_ok=True)
    subprocess.run(["docker", "save", f"--output={archive}", f"localhost/{name}"], check=True)
