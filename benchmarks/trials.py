"""The measurements. Each gets a fresh arena and a load generator, and returns named figures."""

import asyncio
import os
import re
import shlex
import sys
import time
from contextlib import asynccontextmanager
from itertools import takewhile
from statistics import median

from benchmarks.processes import cpu_by_program, cpu_seconds, peak_megabytes
from bridge.model.names import QUEUE
from tests.support import eventually
from tests.support.spod import install

SAMPLES = 15
LARGE_GANG = 512
_SAMPLING_SECONDS = 15
_STOPS = 7
_BETWEEN_CANCELS = 4.23  # they then fall evenly over a poll, whether that takes 0.2 s or 30 s
_SCALE_STEP = {"singles": 2000, "gangs": 1000}  # 10,000 pods


def turns(count, least=3):
    """Fewer samples of something that takes long."""
    started = time.monotonic()
    return takewhile(lambda n: n < least or time.monotonic() - started < _SAMPLING_SECONDS, range(count))


def _singles(arena, count, prefix="single"):
    return [arena.pod(f"{prefix}-{n}") for n in range(count)]


def _gangs(arena, count, prefix="gang", size=8):
    return [body for n in range(count) for body in arena.gang(f"{prefix}-{n}", size)]


async def _burst(name, arena, load, objects):
    """A rival that outlasts the load's patience counts as having taken that long, and says how far it got."""
    names = {os.getpid(): "load generator"} | ({arena.bridge.pid: "sbridge"} if arena.bridge else {})
    before = cpu_by_program(names)
    try:
        return {name: await load.run(objects), f"{name}_cpu": dict(cpu_by_program(names) - before)}
    except TimeoutError:
        if not arena.contender.command:
            raise
        return {name: load.patience, f"{name}_unfinished": len(load.bound) - 1}


async def singles(arena, load, count=2000):
    return await _burst("singles", arena, load, _singles(arena, count))


async def gangs(arena, load, count=250):
    return await _burst("gangs", arena, load, _gangs(arena, count))


async def _latency(arena, load, prefix):
    samples = []
    for n in turns(4 * SAMPLES):
        await asyncio.sleep(0.13)
        samples.append(await load.run([arena.pod(f"{prefix}-{n}")]))
    return median(samples)


async def latency(arena, load):
    figures = {"latency": await _latency(arena, load, "idle")}
    if arena.contender.uses_slurm:
        sbatch = "sbatch --quiet --partition=cpu --exclusive --nodes=2 --output=/dev/null --wrap='sleep 9999'"
        fill = f"seq 5001 | xargs -P 4 -I % {sbatch}"
        await asyncio.to_thread(arena.lab.slurm, "sh", "-c", fill, user="bob")
        await asyncio.sleep(5)
        try:
            figures["latency_queued"] = await _latency(arena, load, "queued")
        except TimeoutError:
            figures |= {"latency_queued": load.patience, "latency_queued_unfinished": 0}
    return figures


async def large_gang(arena, load, size=LARGE_GANG):
    figures = await _burst("large_gang", arena, load, arena.gang("large", size))
    if "large_gang_unfinished" in figures:
        return figures
    return {"large_gang": max(load.bound.values()) - max(load.created.values())}


@asynccontextmanager
async def _slurm_shell(arena):
    """Runs a command, with no time spent on entering the lab, and returns the moment it was sent."""
    shell = await asyncio.create_subprocess_exec(
        *arena.lab.login("root"), "sh", stdin=asyncio.subprocess.PIPE
    )
    await asyncio.sleep(0.3)

    def run(*argv):
        shell.stdin.write(f"{shlex.join(map(str, argv))} >/dev/null &\n".encode())
        return time.monotonic()

    try:
        yield run
    finally:
        shell.stdin.close()
        await shell.wait()


async def _running(arena, load, name, **arguments):
    """The job of a new pod."""
    earlier = {job.id for job in arena.cluster.jobs()}
    await load.run([arena.pod(name, **arguments)])
    (job,) = [job for job in arena.cluster.jobs("RUNNING") if job.id not in earlier]
    return job


async def _time_to_cancel(arena, load, run, prefix):
    jobs = {name: await _running(arena, load, name) for name in (f"{prefix}-{n}" for n in range(_STOPS))}
    started = {}
    for name, job in jobs.items():
        await asyncio.sleep(_BETWEEN_CANCELS)
        started[name] = run("scancel", job.id)
    await load.until(load.stopping, jobs)
    return median(load.stopping[name] - started[name] for name in jobs)


async def _time_to_preempt(arena, load, run, prefix):
    samples = []
    for n in range(_STOPS):
        name = f"{prefix}-{n}"
        job = await _running(arena, load, name, annotations={QUEUE: "hybrid"})
        await asyncio.sleep(0.3 + 0.031 * n)  # so that the samples fall at different points of a poll
        # salloc is scheduled, and so preempts, at once; sbatch would wait for Slurm's next pass.
        where = ["--partition=hybrid", f"--nodelist={job.nodes[0]}", "--exclusive"]
        started = run("runuser", "-u", "alice", "--", "salloc", "--quiet", "--qos=high", *where, "true")
        samples.append(await load.until(load.stopping, [name]) - started)
        await load.remove(name)
    return median(samples)


def _install_notifier(arena):
    script = install(arena.lab, "sbridge-hook", "/usr/local/sbin")
    arena.lab.put("/etc/slurm/sbridge.conf", f"SBRIDGE_URL=http://{arena.bridge.listen}\n")
    arena.lab.add_slurm_conf(f"PrologSlurmctld={script}", f"EpilogSlurmctld={script}")
    arena.bridge.wait_until_ready()


async def stopping(arena, load):
    async with _slurm_shell(arena) as run:
        figures = {"cancel": await _time_to_cancel(arena, load, run, "cancelled")}
        if arena.bridge:
            arena.cluster.queue("hybrid", name="hybrid", qos="low")
            figures["preempt"] = await _time_to_preempt(arena, load, run, "preempted")
            _install_notifier(arena)
            figures["cancel_notified"] = await _time_to_cancel(arena, load, run, "told")
            figures["preempt_notified"] = await _time_to_preempt(arena, load, run, "warned")
    return figures


async def handover(arena, load):
    """A chain of pods on one node, beside a chain of batch jobs on another."""
    count, place = SAMPLES // 2, {"gpus": 8, "nodeSelector": {"kubernetes.io/hostname": "sim1"}}
    await load.run([arena.pod("link-0", **place)])
    for n in range(1, count + 1):
        await load.create([arena.pod(f"link-{n}", **place)])
        eventually(lambda n=n: len(arena.cluster.jobs("PENDING")), n)
    samples = []
    for n in range(count):
        await asyncio.sleep(4)  # longer than Slurm's own delays between passes
        started = time.monotonic()
        await load.finish(f"link-{n}")
        samples.append(await load.until(load.bound, [f"link-{n + 1}"]) - started)

    script = "date +%s.%N >>~/chain; sleep 4; date +%s.%N >>~/chain"
    for _ in range(count + 1):
        arena.cluster.sbatch(script, "--partition=hybrid", "--nodelist=hyb1", "--exclusive")
    eventually(lambda: arena.cluster.slurm("squeue", "--noheader", "--partition=hybrid"), "", timeout=120)
    moments = [float(line) for line in arena.cluster.slurm("cat", "chain", user="alice").split()]
    gaps = [start - end for end, start in zip(moments[1::2], moments[2::2], strict=False)]
    return {"handover": median(samples), "handover_batch": median(gaps)}


def _slurm_calls(arena):
    return sum(
        map(int, re.findall(r"^\s+slurm +\(.*?count:(\d+)", arena.cluster.slurm("sdiag"), re.MULTILINE))
    )


def _kubernetes_writes(arena):
    metrics = arena.cluster.kubectl("get", "--raw=/metrics")
    counter = r'^apiserver_request_total.*,resource="(?:pods|podgroups|events)".*"(?:POST|PATCH)".* (\d+)$'
    return sum(map(int, re.findall(counter, metrics, re.MULTILINE)))


async def at_rest(arena, seconds=10):
    """The bridge's share of a core and its calls to Slurm a second, once its writes have died down."""

    def writes():
        return len(arena.bridge.log), _kubernetes_writes(arena)

    async with asyncio.timeout(900):
        while True:
            written, before, calls = writes(), cpu_seconds(arena.bridge.pid), _slurm_calls(arena)
            await asyncio.sleep(seconds)
            figures = (
                (cpu_seconds(arena.bridge.pid) - before) / seconds,
                (_slurm_calls(arena) - calls) / seconds,
            )
            if writes() == written:
                return figures


async def scale(arena, load):
    def step(prefix):
        return _singles(arena, _SCALE_STEP["singles"], prefix) + _gangs(
            arena, _SCALE_STEP["gangs"], f"{prefix}g"
        )

    await load.run(step("a"))
    arena.bridge.stop()
    started = time.monotonic()
    arena.bridge.start()
    figures = {"restart": time.monotonic() - started}
    _, figures["calls_at_half"] = await at_rest(arena)
    await load.run(step("b"))
    figures["idle_cpu"], figures["calls"] = await at_rest(arena)
    return figures | {"memory": peak_megabytes(arena.bridge.pid)}


async def soak(arena, load, pods=100_000, at_once=2000):
    """The bridge's memory after each round of gangs that are created, bound and deleted."""
    # Or Slurm's memory of ended jobs would pass for the bridge's growth.
    arena.lab.add_slurm_conf("MinJobAge=10")
    sizes = []
    for turn in range(pods // at_once):
        await load.run(_gangs(arena, at_once // 50, f"turn{turn}", size=50))
        await load.remove_all()
        sizes.append(round(peak_megabytes(arena.bridge.pid)))
        print(f"after {(turn + 1) * at_once} pods: {sizes[-1]} MB", file=sys.stderr, flush=True)
    return {"soak_memory": sizes[-1], "soak_memory_early": sizes[len(sizes) // 5]}
