"""Ending gangs as `scancel` would."""

from collections.abc import Sequence

from bridge.admin.snapshot import Standing, for_each, standings_of
from bridge.admin.targets import Target, find
from bridge.kube import holds
from bridge.kube.events import Events
from bridge.model import actions
from bridge.model.elastic import family_of
from bridge.model.errors import BridgeError, Refusal
from bridge.model.job import Job
from bridge.scheduler.executor import Executor, Failure
from bridge.scheduler.view import View

_WHY = "it was cancelled with sbridge cancel"


def gangs_to_cancel(view: View, standings: Sequence[Standing], target: Target) -> list[Standing]:
    if found := find(view, standings, target):
        return found
    if target.job_id in view.tracker.others:
        raise Refusal(f"job {target.job_id} is not the bridge's; use scancel")
    if target.job_id in view.tracker.own:
        return []
    raise target.not_found()


def live_jobs(view: View, standing: Standing) -> list[Job]:
    key = standing.gang.key
    return [
        j for j in view.tracker.jobs_of(family_of(key)) if j.state.alive and j.mark and j.mark.gang == key
    ]


def is_active(view: View, standing: Standing) -> bool:
    return bool(live_jobs(view, standing)) or any(pod.live for pod in standing.report.pods)


async def cancel(view: View, gangs: Sequence[Standing]) -> None:
    events = Events(view.kube)
    executor = Executor(view, events)
    try:
        await for_each(gangs, lambda standing: _cancel(view, executor, standing))
    except Failure as failure:
        raise BridgeError(str(failure)) from None
    await events.flush()


async def _cancel(view: View, executor: Executor, standing: Standing) -> None:
    gang, family = standing.gang, family_of(standing.gang.key)
    for job in live_jobs(view, standing):
        if await view.tracker.confirm(job):
            await view.slurm.cancel(job)
            view.tracker.doubt(job.id)
    await view.refresh(family)
    # The service would do this too, but it may be down.
    decided = (a for s in standings_of(view, family) if s.gang.key == gang.key for a in s.decision.actions)
    plan: list[actions.Action] = [a for a in decided if isinstance(a, actions.Hold | actions.Stop)]
    told = {pod.uid for action in plan if isinstance(action, actions.Stop) for pod in action.pods}
    if rest := tuple(pod for pod in standing.report.pods if pod.live and pod.uid not in told):
        # No job speaks for these: they are gated, or too few, or Slurm has refused them.
        workload = gang.group.workload
        if (
            workload
            and workload.whole
            and not gang.held
            and not any(isinstance(a, actions.Hold) for a in plan)
        ):
            await holds.hold(view.kube, view.cache, gang.key.namespace, workload, None, _WHY)
        plan.append(actions.Stop(rest, "SlurmCancelled", _WHY))
    await executor.start(family, plan)
