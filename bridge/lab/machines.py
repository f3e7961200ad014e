"""The lab's machines: the head, the nodes, the network between them, and the root that Slurm runs in."""

import secrets
import shlex
from functools import partial
from pathlib import Path

from bridge.lab import cgroups, slurm_config
from bridge.lab.daemons import SLURM_ROOT
from bridge.lab.host import CACHE, RAM, STATE, LabError, last_lines, run, wait_for, write
from bridge.lab.packages import KUBERNETES, slurm_root
from bridge.lab.running import BIN, JWT_KEY, LOGIN, Lab
from bridge.lab.shape import HEAD, NETWORK_BITS, Node

SLURM_COMMANDS = (
    *("sacct", "sacctmgr", "salloc", "sbatch", "scancel", "scontrol", "sdiag"),
    *("sinfo", "sprio", "squeue", "sreport", "srun", "sshare", "sstat"),
)
_SYSTEM_DIRECTORIES = ("bin", "boot", "dev", "etc", "home", "lib", "proc", "run", "sbin", "sys", "usr", "var")

# The kubelet would change these for the whole machine. It is shown files that already hold what it wants.
KUBELET_SYSCTLS = {
    "vm/overcommit_memory": 1,
    "vm/panic_on_oom": 0,
    "kernel/panic": 10,
    "kernel/panic_on_oops": 1,
    "kernel/keys/root_maxkeys": 1000000,
    "kernel/keys/root_maxbytes": 25000000,
}

# lab-login USER DIRECTORY COMMAND...: dies with its parent, so that killing nsenter ends the command.
_LOGIN_SH = """\
#!/bin/sh
if [ "$1" != --logged-in ]; then
  entry=$(getent passwd "$1") || { echo "error: no user $1; try alice, bob or carol" >&2; exit 1; }
  IFS=: read -r USER _ uid gid _ HOME _ <<END
$entry
END
  shift
  export USER LOGNAME=$USER HOME LC_ALL=C.UTF-8
  exec setpriv --reuid=$uid --regid=$gid --init-groups --pdeathsig=KILL "$0" --logged-in "$@"
fi
cd "$2" 2>/dev/null || cd 2>/dev/null || cd /tmp
[ -w . ] || export SBATCH_OUTPUT="${SBATCH_OUTPUT:-$HOME/slurm-%j.out}"
unset KUBECACHEDIR SLURM_CONF SLURM_CONF_SERVER
shift 2
exec "$@"
"""


def set_up_head(lab: Lab) -> None:
    RAM.mkdir()
    lab.sandbox.shell(f"""
        echo head >/proc/sys/kernel/hostname
        mount -t tmpfs -o mode=755 lab {_quote(RAM)}
        ip link set lo up
        ip link add br0 address 02:00:0a:4d:00:01 type bridge
        ip address add {HEAD}/{NETWORK_BITS} dev br0
        ip link set br0 up
    """)


def set_up_slurm_root(lab: Lab) -> None:
    """Lay a throw-away layer over the cached Debian root, and configure Slurm in it."""
    shape = lab.shape
    lab.sandbox.shell(f"""
        cd {_quote(RAM)}
        mkdir lower upper work {SLURM_ROOT.name}
        mount --bind {_quote(slurm_root(shape.release))} lower
        mount -t overlay -o lowerdir=lower,upperdir=upper,workdir=work slurm {SLURM_ROOT.name}
    """)
    write(JWT_KEY, secrets.token_hex(32), 0o600)
    files = slurm_config.files(shape.nodes, HEAD, extra=shape.extra_slurm_conf)
    for name, text in (files | {"jwt.key": JWT_KEY.read_text()}).items():
        write(lab.slurm_path(f"/etc/slurm/{name}"), text)
    hosts = ["127.0.0.1 localhost", f"{HEAD} head", *(f"{node.address} {node.name}" for node in shape.hosts)]
    write(lab.slurm_path("/etc/hosts"), "\n".join(hosts) + "\n")
    lab.slurm_path("/etc/resolv.conf").unlink(missing_ok=True)
    write(lab.slurm_path(LOGIN), _LOGIN_SH, 0o755)
    lab.slurm_path("/usr/local/bin/kubectl").symlink_to(KUBERNETES / "bin/kubectl")
    run(*lab.sandbox.enter, "chroot", SLURM_ROOT, "sh", "-ec", slurm_config.PREPARE_SH)

    mounts = [f"mount --rbind {path} .{path}" for path in ("/dev", "/proc", "/sys")]
    for path in _shared_directories(lab):
        mounts.append(f"mkdir -p .{_quote(path)}; mount --bind {_quote(path)} .{_quote(path)}")
    lab.sandbox.shell("\n".join([f"cd {_quote(SLURM_ROOT)}", *mounts]))


def _shared_directories(lab: Lab) -> list[Path]:
    """The machine's own data directories, which Slurm's users see as a site's shared file system."""
    top = [path for path in Path("/").iterdir() if not path.name.startswith(_SYSTEM_DIRECTORIES)]
    homes = [path for path in Path("/home").glob("*") if not lab.slurm_path(path).exists()]
    return [path for path in (*top, *homes, CACHE, STATE) if path.is_dir() and not path.is_symlink()]


def write_commands(lab: Lab) -> None:
    """Put kubectl and Slurm's commands where `Lab.environment` finds them."""
    login = shlex.join(lab.login()[:-1])
    for name, command in {"slurm-python": "python3", **{name: name for name in SLURM_COMMANDS}}.items():
        write(BIN / name, f'#!/bin/sh\nexec {login} "$PWD" {command} "$@"\n', 0o755)
    (BIN / "kubectl").symlink_to(KUBERNETES / "bin/kubectl")


def set_up_nodes(lab: Lab) -> None:
    """Give each node with a daemon its namespaces, held by a sleeping process, and plug it in."""
    sandbox, shape = lab.sandbox, lab.shape
    cgroups.create([node.name for node in shape.real_nodes])
    for node in shape.hosts:
        is_real = node.kubelet == "real"
        namespaces = ["--net", "--uts", *(["--mount", "--ipc", "--cgroup"] if is_real else [])]
        script = f"echo {node.name} >/proc/sys/kernel/hostname\n{_real_node_script(node) if is_real else ''}"
        argv = ["unshare", *namespaces, "sh", "-ec", f"{script}\nexec sleep infinity"]
        sandbox.spawn(node.name, argv, cgroups.process_files(node.name) if is_real else ())
    for node in shape.hosts:
        wait_for(f"{node.name} to boot", partial(_has_booted, lab, node))
        pid = sandbox.inner_pid(node.name)
        routes = [f"route add {n.pod_subnet} via {n.address}" for n in shape.real_nodes if n != node]
        on_head = [f"link add {node.name} type veth peer name eth0 netns {pid}"]
        on_head.append(f"link set {node.name} master br0 up")
        if node.kubelet == "real":
            on_head.append(f"route add {node.pod_subnet} via {node.address}")
        on_node = [
            "link set lo up",
            f"address add {node.address}/{NETWORK_BITS} dev eth0",
            "link set eth0 up",
        ]
        run(*sandbox.enter, "ip", "-batch", "-", stdin="\n".join(on_head))
        run(
            *sandbox.enter,
            "nsenter",
            "-t",
            pid,
            "--net",
            "ip",
            "-batch",
            "-",
            stdin="\n".join(on_node + routes),
        )


def _has_booted(lab: Lab, node: Node) -> bool:
    process = lab.sandbox.process(node.name)
    if not process.is_alive:
        raise LabError(f"cannot set up {node.name}: {last_lines(lab.log(node.name))}")
    return (process.directory / "comm").read_text() == "sleep\n"


def _real_node_script(node: Node) -> str:
    shadows = (
        f"echo {value} >/run/sysctl-{i}; mount --bind /run/sysctl-{i} /proc/sys/{name}"
        for i, (name, value) in enumerate(KUBELET_SYSCTLS.items())
    )
    return "\n".join(
        [
            "mount -t sysfs sysfs /sys",
            cgroups.mount_script(),
            *(f"mount -t tmpfs -o mode=755 {node.name} {path}" for path in ("/run", "/var/lib", "/var/log")),
            *shadows,
            "mount --make-rshared /",
        ]
    )


def _quote(path: Path) -> str:
    return shlex.quote(str(path))
