"""Every daemon of the lab: where it runs, with what arguments, and when it counts as started."""

import sys
from dataclasses import dataclass
from pathlib import Path

import bridge
from bridge.lab.host import RAM, RUN, SYSTEM_PATH
from bridge.lab.kube_config import API_PORT, KUBECONFIG, MANAGED
from bridge.lab.packages import KUBERNETES, RUNTIME
from bridge.lab.shape import HEAD, Node, Shape
from bridge.lab.slurm_config import REST_PORT

SLURM_ROOT = RAM / "slurm"
CONTAINERD_SOCKET = "/run/containerd/containerd.sock"
_BIN = KUBERNETES / "bin"
_ETCD = "http://127.0.0.1:2379"


@dataclass(frozen=True)
class Daemon:
    argv: tuple[str | Path, ...]
    node: Node | None = None
    """Where it runs; on the head if none."""
    in_slurm_root: bool = False
    listens: tuple[str, int] | Path | None = None
    """An address that takes connections once it is ready."""


def daemons(shape: Shape) -> dict[str, Daemon]:
    """All daemons by name, each after those that it needs."""
    table = _control_plane() | _slurm_head()
    if shape.simulate_kubelet:
        source = Path(bridge.__file__).parent.parent
        module = (sys.executable, "-m", "bridge.lab.kubelet", KUBECONFIG)
        table["simulated-kubelet"] = Daemon(("env", f"PYTHONPATH={source}", *module))
    for node in shape.real_nodes:
        table |= _real_node(node)
    for node in shape.nodes:
        if node.slurmd:
            argv = ("slurmd", "-D", "-N", node.name)
            table[f"slurmd-{node.name}"] = Daemon(argv, node, True, (node.address, 6818))
    return table


def _control_plane() -> dict[str, Daemon]:
    client = (f"--kubeconfig={KUBECONFIG}", "--leader-elect=false", "--secure-port=0")
    etcd = (
        _BIN / "etcd",
        f"--data-dir={RAM / 'etcd'}",
        f"--listen-client-urls={_ETCD}",
        f"--advertise-client-urls={_ETCD}",
        "--log-level=warn",
    )
    apiserver = (
        _BIN / "kube-apiserver",
        f"--etcd-servers={_ETCD}",
        f"--advertise-address={HEAD}",
        f"--bind-address={HEAD}",
        f"--tls-cert-file={RUN / 'apiserver.crt'}",
        f"--tls-private-key-file={RUN / 'apiserver.key'}",
        f"--token-auth-file={RUN / 'tokens.csv'}",
        "--authorization-mode=RBAC",
        f"--service-account-key-file={RUN / 'service-accounts.key'}",
        f"--service-account-signing-key-file={RUN / 'service-accounts.key'}",
        "--service-account-issuer=https://kubernetes.default.svc",
        "--service-cluster-ip-range=10.96.0.0/16",
        "--kubelet-preferred-address-types=InternalIP",
        f"--kubelet-client-certificate={RUN / 'kubelet-client.crt'}",
        f"--kubelet-client-key={RUN / 'kubelet-client.key'}",
        "--allow-privileged",
        "--disable-admission-plugins=TaintNodesByCondition",
        "--shutdown-watch-termination-grace-period=1s",
    )
    controllers = (
        _BIN / "kube-controller-manager",
        *client,
        # Simulated nodes send no heartbeat.
        "--controllers=*,-node-lifecycle-controller",
        "--kube-api-qps=500",
        "--kube-api-burst=1000",
        f"--service-account-private-key-file={RUN / 'service-accounts.key'}",
        f"--root-ca-file={RUN / 'apiserver.crt'}",
        f"--flex-volume-plugin-dir={RAM / 'volume-plugins'}",
    )
    return {
        "etcd": Daemon(etcd, listens=("127.0.0.1", 2379)),
        "kube-apiserver": Daemon(apiserver, listens=(HEAD, API_PORT)),
        "kube-controller-manager": Daemon(controllers),
        "kube-scheduler": Daemon((_BIN / "kube-scheduler", *client)),
    }


def _real_node(node: Node) -> dict[str, Daemon]:
    files = RUN / node.name
    path = ("env", f"PATH={RUNTIME / 'usr/bin'}:{RUNTIME / 'usr/sbin'}:{SYSTEM_PATH}")
    containerd = (*path, "containerd", "--config", files / "containerd.toml")
    kubelet = (
        _BIN / "kubelet",
        f"--config={files / 'kubelet.json'}",
        f"--kubeconfig={KUBECONFIG}",
        f"--node-ip={node.address}",
        f"--node-labels={MANAGED}=true",
    )
    return {
        f"containerd-{node.name}": Daemon(containerd, node, listens=Path(CONTAINERD_SOCKET)),
        f"kubelet-{node.name}": Daemon(kubelet, node, listens=(node.address, 10250)),
    }


def _slurm_head() -> dict[str, Daemon]:
    mariadb = (
        "mariadbd",
        "--user=mysql",
        "--bind-address=127.0.0.1",
        "--tmpdir=/var/tmp",
        "--skip-ssl",
        "--innodb-flush-log-at-trx-commit=0",
        "--loose-innodb-snapshot-isolation=OFF",
    )
    slurmrestd = (
        *("env", "SLURM_JWT=daemon", "SLURMRESTD_JSON=compact"),
        "SLURMRESTD_SECURITY=disable_unshare_sysv,disable_unshare_files",
        *_as_user("slurmrestd"),
        *("slurmrestd", "-a", "rest_auth/jwt", f"{HEAD}:{REST_PORT}"),
    )
    munged = (*_as_user("munge"), "munged", "--foreground", "--force")
    return {
        "munged": Daemon(munged, None, True, Path("/run/munge/munge.socket.2")),
        "mariadb": Daemon(mariadb, None, True, Path("/run/mysqld/mysqld.sock")),
        "slurmdbd": Daemon(("slurmdbd", "-D"), None, True, (HEAD, 6819)),
        "slurmctld": Daemon(("slurmctld", "-D"), None, True, (HEAD, 6817)),
        "slurmrestd": Daemon(slurmrestd, None, True, (HEAD, REST_PORT)),
    }


def _as_user(user: str) -> tuple[str, ...]:
    return ("setpriv", f"--reuid={user}", f"--regid={user}", "--clear-groups")
