"""The text that configures the lab's Slurm. It assumes Debian's packages and nothing about namespaces."""

from collections.abc import Sequence

from bridge.lab.shape import Node

CLUSTER = "lab"
REST_PORT = 6820
DATABASE_PASSWORD = "lab"

DATABASE_SQL = f"""\
create database if not exists slurm_acct_db;
create user if not exists slurm identified by '{DATABASE_PASSWORD}';
grant all on slurm_acct_db.* to slurm;
"""

# Run as root wherever a Slurm daemon runs. The GPUs are device files and nothing more.
PREPARE_SH = """\
useradd --uid 61001 --create-home --key HOME_MODE=0755 --shell /bin/bash alice
useradd --uid 61002 --create-home --key HOME_MODE=0755 --shell /bin/bash bob
useradd --uid 61003 --no-create-home --shell /bin/bash carol
useradd --uid 61000 --no-create-home slurmrestd 2>/dev/null || id slurmrestd
install -d -o munge /run/munge
install -d -o mysql /run/mysqld /run/mariadbd
install -d -o slurm /var/spool/slurmctld
install -d /var/lib/gpus
for i in 0 1 2 3 4 5 6 7; do ln -s /dev/null /var/lib/gpus/gpu$i; done
cd /etc/slurm
chown slurm jwt.key slurmdbd.conf
chmod 600 jwt.key slurmdbd.conf
"""

# Run once slurmdbd is up. The QoS high preempts low at once, and polite after its grace time.
ACCOUNTS_SH = f"""\
add() {{ sacctmgr --immediate --quiet add "$@"; }}
add cluster {CLUSTER}
add account phys,bio
add qos low
add qos polite GraceTime=10
add qos high Priority=100 Preempt=low,polite
add user alice Account=phys QOS=normal,low,polite,high
add user bob Account=bio QOS=normal,low,polite
add user carol Account=phys QOS=normal,low,polite
"""

_AUTHENTICATION = """\
AuthType=auth/munge
AuthAltTypes=auth/jwt
AuthAltParameters=jwt_key=/etc/slurm/jwt.key
SlurmUser=slurm
"""


def files(nodes: Sequence[Node], head: str, database: str = "127.0.0.1", extra: str = "") -> dict[str, str]:
    """The contents of /etc/slurm, less the key, for a controller named `head` at that address."""
    return {
        "slurm.conf": _slurm_conf(nodes, head) + extra + "\n",
        "slurmdbd.conf": _slurmdbd_conf(database),
        "cgroup.conf": "CgroupPlugin=disabled\n",
        "gres.conf": "".join(
            f"NodeName={node.name} Name=gpu File=/var/lib/gpus/gpu[0-{node.gpus - 1}]\n"
            for node in nodes
            if node.gpus and node.slurmd
        ),
    }


def _slurmdbd_conf(database: str) -> str:
    return f"""{_AUTHENTICATION}\
DbdHost=localhost
PidFile=/var/spool/slurmctld/slurmdbd.pid
StorageType=accounting_storage/mysql
StorageHost={database}
StorageUser=slurm
StoragePass={DATABASE_PASSWORD}
"""


def _slurm_conf(nodes: Sequence[Node], head: str) -> str:
    partitions: dict[str, list[str]] = {}
    for node in nodes:
        partitions.setdefault(node.partition, []).append(node.name)
    lines = [_node_line(node) for node in nodes] + [
        f"PartitionName={name} Nodes={','.join(members)} Default={'YES' if name == 'cpu' else 'NO'}"
        for name, members in partitions.items()
    ]
    return f"""{_AUTHENTICATION}\
ClusterName={CLUSTER}
SlurmctldHost=head({head})
StateSaveLocation=/var/spool/slurmctld
SlurmctldPidFile=/var/spool/slurmctld/slurmctld.pid
SlurmdPidFile=/run/slurmd-%n.pid
SlurmdSpoolDir=/var/spool/slurmd-%n
SlurmdParameters=config_overrides
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
SelectType=select/cons_tres
SelectTypeParameters=CR_Core_Memory
DefMemPerCPU=100
GresTypes=gpu
AccountingStorageType=accounting_storage/slurmdbd
AccountingStorageHost={head}
AccountingStorageTRES=gres/gpu
AccountingStorageEnforce=associations,limits,qos
AccountingStoreFlags=job_comment
PriorityType=priority/multifactor
PriorityWeightFairshare=10000
PriorityWeightQOS=100000
PreemptType=preempt/qos
PreemptMode=CANCEL
MaxJobCount=100000
MaxNodeCount={max(2048, 2 * len(nodes))}
ReturnToService=2
""" + "".join(f"{line}\n" for line in lines)


def _node_line(node: Node) -> str:
    # Nothing answers at a simulated node's own address, and Slurm would wait; loopback refuses at once.
    address = node.address if node.is_host else f"127.0.0.1 Port={20000 + node.number}"
    sockets = 2 if node.gpus else 1
    cores = node.cpus // sockets // node.threads_per_core
    return (
        f"NodeName={node.name} NodeAddr={address} CPUs={node.cpus} Sockets={sockets} CoresPerSocket={cores}"
        f" ThreadsPerCore={node.threads_per_core} RealMemory={node.memory}"
        + (f" Gres=gpu:{node.gpus}" if node.gpus else "")
        + ("" if node.slurmd else " State=External")
    )
