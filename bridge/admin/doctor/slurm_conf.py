"""The checks of `slurm.conf`. No I/O."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from bridge.admin.doctor.check import Check, Verdict, expect
from bridge.admin.queue import hostlist
from bridge.model.site import SlurmNode
from bridge.settings import Settings

# Names and values in lower case, so that REST, `scontrol show config` and the file itself read alike.
Conf = Mapping[str, str]

_SETTING = re.compile(r"^[ \t]*(\w+)(?:\[\d+\])?[ \t]*=([^#\r\n]*)", re.MULTILINE)
_IMPLIED = {"all": "limits,qos", "safe": "limits", "limits": "associations", "qos": "associations"}
_HOOK = "sbridge-hook"
_SHARING = "MCSPlugin=mcs/label in slurm.conf (with no noselect in MCSParameters)"


def read(values: Mapping[str, object] | None) -> Conf | None:
    return {name.lower(): str(value).lower() for name, value in values.items()} if values else None


def parse(text: str) -> Conf:
    values = defaultdict(list)
    for name, value in _SETTING.findall(text.lower()):
        values[name].append(value.strip())
    return {name: ",".join(found) for name, found in values.items()}


def examine(conf: Conf | None, settings: Settings, nodes: Sequence[SlurmNode]) -> Iterator[Check]:
    """`nodes` are the managed ones."""
    if shared := [node.name for node in nodes if node.size.gpus and not node.external]:
        yield _gpu_sharing(conf, settings, hostlist(shared))
    if conf is None:
        detail = "not checked: Slurm shows its settings to the bridge only from 26.05"
        yield Check(
            "slurm.conf", Verdict.NOTE, detail, "run: scontrol show config | sbridge doctor --slurm-conf -"
        )
        return
    conf = defaultdict(str, conf)
    for word, implied in _IMPLIED.items():
        if word in conf["accountingstorageenforce"]:
            conf["accountingstorageenforce"] += f",{implied}"
    yield from _identity(conf, settings)
    yield from _scheduling(conf, nodes)
    yield from _hooks(conf, nodes)


def _needs(conf: Conf, name: str, words: str, otherwise: str, verdict: Verdict = Verdict.WARNING) -> Check:
    """Each of `words` must be in the setting. Slurm's three spellings differ in prefixes and endings."""
    value = conf[name.lower()].replace("_", "")
    stems = (word.lower().rpartition("/")[2].replace("_", "").removesuffix("s") for word in words.split(","))
    holds = all(stem in value for stem in stems)
    return expect(name, holds, f"has {words}", otherwise, f"{name} in slurm.conf needs {words}", verdict)


def _identity(conf: Conf, settings: Settings) -> Iterator[Check]:
    user = conf["slurmuser"].partition("(")[0] or "root"
    yield expect(
        "SlurmUser",
        settings.slurm_user.lower() == user,
        f"is {user}",
        f"is {user}, and the bridge acts as {settings.slurm_user}",
        f"set SBRIDGE_SLURM_USER={user}",
        Verdict.WARNING if settings.slurm_user == "root" else Verdict.FAILED,
    )
    yield _needs(
        conf, "AccountingStorageEnforce", "associations,limits,qos", "accounts and limits do not hold gangs"
    )
    yield _needs(
        conf, "AccountingStoreFlags", "job_comment", "sacct does not keep a job's comment, with its gang"
    )


def _scheduling(conf: Conf, nodes: Sequence[SlurmNode]) -> Iterator[Check]:
    yield _needs(conf, "SelectType", "select/cons_tres", "each gang would take whole nodes", Verdict.FAILED)
    memory = "memory" in conf["selecttypeparameters"]
    bad = "Slurm does not count memory, and may place pods where they do not fit"
    yield expect("SelectTypeParameters", memory, "counts memory", bad, "use CR_Core_Memory or CR_CPU_Memory")
    if any(node.size.gpus for node in nodes):
        yield _needs(conf, "AccountingStorageTRES", "gres/gpu", "GPUs are neither accounted nor limited")
    if re.search("suspend|gang", conf["preemptmode"]):
        detail = "pods cannot be suspended: a gang whose job is suspended is stopped"
        yield Check("PreemptMode", Verdict.WARNING, detail, "use CANCEL or REQUEUE in the queues' partitions")
    if any(node.external for node in nodes) and "preempt/" in conf["preempttype"].replace("preempt/none", ""):
        bad = "a GraceTime leaves external nodes NOT_RESPONDING until the bridge revives them"
        yield _needs(conf, "PreemptParameters", "send_user_signal", bad, Verdict.NOTE)


def _gpu_sharing(conf: Conf | None, settings: Settings, nodes: str) -> Check:
    name, label = "gpu sharing", settings.slurm_mcs_label
    if not label:
        detail = f"{nodes} run slurmd, so a GPU gang takes whole nodes there and is charged for them"
        return Check(
            name, Verdict.NOTE, detail, f"to let pods share them, set {_SHARING}, and SBRIDGE_SLURM_MCS_LABEL"
        )
    if conf is None:
        return Check(
            name, Verdict.NOTE, f"not checked: the label {label} needs {_SHARING}", "pass --slurm-conf"
        )
    return expect(
        name,
        "label" in conf.get("mcsplugin", "") and "noselect" not in conf.get("mcsparameters", ""),
        f"GPU pods share {nodes} with each other, under the label {label}",
        f"Slurm does not keep nodes apart by the label {label}, so a pod could take a batch job's GPU",
        f"set {_SHARING}, or unset SBRIDGE_SLURM_MCS_LABEL",
    )


def _hooks(conf: Conf, nodes: Sequence[SlurmNode]) -> Iterator[Check]:
    def hook(name: str, installed: bool, without: str) -> Check:
        fix = "install it from `sbridge plugins`, as docs/hooks.md says"
        return expect(f"hook {name}", installed, "installed", f"not installed: {without}", fix, Verdict.NOTE)

    if any(not node.external for node in nodes):
        without = "past KillWait, a batch job may start beside a pod that has yet to stop"
        yield hook("fence", _HOOK in conf["prolog"] + conf["epilog"], without)
    notified = all(_HOOK in conf[name] for name in ("prologslurmctld", "epilogslurmctld"))
    yield hook("notifier", notified, "starts and ends reach the bridge by polling")
    if any(node.external for node in nodes):
        without = "batch jobs sent to pod-only partitions get no explanation"
        yield hook("job_submit.lua", "lua" in conf["jobsubmitplugins"], without)
