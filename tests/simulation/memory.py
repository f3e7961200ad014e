"""The scheduler's memory over 100,000 pods, in virtual time: `python -m tests.simulation.memory`."""

import asyncio
import resource

from bridge.logs import configure_logs
from tests.simulation.clock import run_in_virtual_time
from tests.simulation.history import History
from tests.simulation.slurm import MIN_JOB_AGE
from tests.support import gang

ROUNDS, GANGS, SIZE = 100, 50, 20


async def churn(history):
    kubernetes, slurm = history.kubernetes, history.slurm
    history.referee.on_bind = history.referee.on_release = lambda _: None  # they search every pod
    history.start_bridge()
    for turn in range(1, ROUNDS + 1):
        for number in range(GANGS):
            for body in gang(f"turn{turn}-{number}", SIZE, "physics"):
                history.create("physics", body)
        while not all(pod["spec"].get("nodeName") for pod in kubernetes.pods.values()):
            await asyncio.sleep(1)
            slurm.tick()
        for pod in list(kubernetes.pods.values()):
            history.end(pod, 0)
            kubernetes.write(pod, "DELETED")
        await asyncio.sleep(MIN_JOB_AGE / 3)
        slurm.tick()
        slurm.history.clear()
        history.referee.successes.clear()
        if turn % 10 == 0:
            megabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e6
            print(f"after {turn * GANGS * SIZE} pods: {megabytes:.0f} MB", flush=True)


if __name__ == "__main__":
    configure_logs("error")
    run_in_virtual_time(churn(History(0, nodes=20)))
