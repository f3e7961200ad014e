"""The targets, and a table of how the figures of one run meet them."""

from itertools import product

from benchmarks.arena import LIFTED, SBRIDGE, SHIPPED

RIVAL_FACTOR = 10
_NOISE = 1.25  # two medians this close count as the same
_PROGRAMS = {
    "API server": ["kube-apiserver"],
    "etcd": ["etcd"],
    "Scheduler": ["sbridge", "kube-scheduler"],
    "Slurm": ["slurmrestd", "slurmctld", "slurmdbd", "mariadbd"],
    "Load generator": ["load generator"],
}


def _rows(ours, shipped, lifted):
    """The work, its figure, the unit, the target in words, and the limit that follows, if it was measured."""

    def of(figures, name, factor=1.0, plus=0.0):
        return figures[name] * factor + plus if name in figures else None

    return [
        (
            "2,000 single pods",
            "singles",
            "s",
            "2.5 x kube-scheduler as shipped",
            of(shipped, "singles", 1 / 2.5),
        ),
        ("250 gangs of 8", "gangs", "s", "1.2 x kube-scheduler, limit lifted", of(lifted, "gangs", 1 / 1.2)),
        ("One pod, idle cluster", "latency", "s", "4 x kube-scheduler's latency", of(lifted, "latency", 4)),
        ("One pod, 5,000 jobs queued", "latency_queued", "s", "no worse", of(ours, "latency", _NOISE)),
        ("One gang of 512, after its last pod", "large_gang", "s", "fixed", 3),
        ("scancel until told to stop", "cancel", "s", "fixed", 0.5),
        ("Preemption until told to stop", "preempt", "s", "fixed", 0.5),
        ("scancel, with the notifier", "cancel_notified", "s", "fixed", 0.1),
        ("Preemption, with the notifier", "preempt_notified", "s", "fixed", 0.1),
        (
            "Pod's end until next gang bound",
            "handover",
            "s",
            "batch jobs + 0.3 s",
            of(ours, "handover_batch", 1, 0.3),
        ),
        ("Restart with 10,000 pods", "restart", "s", "fixed", 15),
        ("20,000 pods: peak memory", "memory", "MB", "fixed", 500),
        ("20,000 pods: CPU at rest", "idle_cpu", "cores", "fixed", 0.05),
        (
            "20,000 pods: calls to slurmctld",
            "calls",
            "/s",
            "as with 10,000",
            of(ours, "calls_at_half", _NOISE),
        ),
        (
            "100,000 pods come and gone: peak memory",
            "soak_memory",
            "MB",
            "as after 20,000",
            of(ours, "soak_memory_early", 1.1),
        ),
    ]


def table(figures):
    ours, rival = figures[SBRIDGE.name], figures["rival"]
    lines = ["| Work | sbridge | Target | Limit | Met | Rival | Ratio |", "|---" * 7 + "|"]
    for work, name, unit, target, limit in _rows(ours, figures[SHIPPED.name], figures[LIFTED.name]):
        if name not in ours:
            continue
        verdict = [f"{limit:.3g} {unit}", "yes" if ours[name] <= limit else "MISSED"] if limit else ["", ""]
        against = ["", ""]
        if name in rival:
            ratio = rival[name] / ours[name]
            against = [
                f"{rival[name]:.3g} {unit}",
                f"{ratio:.1f}" + " MISSED" * (ratio < RIVAL_FACTOR - 0.001),
            ]
            if (bound := rival.get(f"{name}_unfinished")) is not None:
                against = [f"stopped at {against[0]}, {bound} bound", f"over {against[1]}"]
        lines.append(f"| {' | '.join([work, f'{ours[name]:.3g} {unit}', target, *verdict, *against])} |")
    return "\n".join(lines)


def cpu_table(figures):
    """Where the CPU seconds of the bursts went. With both cores full, the time is half of their sum."""
    lines = [f"| Burst | Time | {' | '.join(_PROGRAMS)} | The rest |", "|---" * 8 + "|"]
    for burst, (contender, its) in product(("singles", "gangs"), figures.items()):
        if used := its.get(f"{burst}_cpu"):
            parts = [sum(used.get(name, 0) for name in names) for names in _PROGRAMS.values()]
            cells = [its[burst], *parts, sum(used.values()) - sum(parts)]
            lines.append(f"| {burst}, {contender} | {' | '.join(f'{seconds:.1f} s' for seconds in cells)} |")
    return "\n".join(lines) if lines[2:] else ""
