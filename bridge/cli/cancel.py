"""`sbridge cancel`."""

from bridge.cli.options import AllNamespaces, Context, DryRun, Format, Namespace, Output, Selector, Targets
from bridge.cli.output import dump, is_data, notice, plain
from bridge.model.errors import Refusal


def cancel(
    names: Targets = None,
    namespace: Namespace = None,
    all_namespaces: AllNamespaces = False,
    selector: Selector = None,
    dry_run: DryRun = False,
    output: Output = Format.TABLE,
    context: Context = None,
) -> None:
    """End gangs, as scancel would.

    Naming one pod ends its whole gang. A workload whose whole work this was starts no new pods
    until `sbridge resume`.
    """
    from bridge.admin import cancel as admin
    from bridge.admin.scope import EVERYTHING
    from bridge.admin.snapshot import standings
    from bridge.admin.targets import Target
    from bridge.cli.systems import Systems, run

    if bool(names) == bool(selector and selector.strip()):
        raise Refusal("name what to cancel (a pod, a gang or a job id), or else give -l")

    async def work(systems: Systems) -> None:
        scope = systems.scope(namespace, all_namespaces, selector)
        targets = [Target(name, scope) for name in names or ()]
        view = await systems.view()
        found = await standings(view, EVERYTHING if targets else scope)
        if targets:  # every name is checked before anything is cancelled
            found = [
                standing for target in targets for standing in admin.gangs_to_cancel(view, found, target)
            ]
        active = {standing.gang.key: standing for standing in found if admin.is_active(view, standing)}
        jobs = {key: [job.id for job in admin.live_jobs(view, standing)] for key, standing in active.items()}
        if not dry_run:
            await admin.cancel(view, list(active.values()))
        if is_data(output):
            dump({"items": [{**key._asdict(), "jobs": ids} for key, ids in jobs.items()]}, output)
            return
        for key, ids in jobs.items():
            which = f"Slurm job {', '.join(map(str, ids))}" if ids else "it had no Slurm job"
            print(plain(f"{key} cancelled ({which}){' (dry run)' * dry_run}"))
        if not active:
            notice("Nothing to cancel: it has ended." if targets else f"No gangs found in {scope}.")

    run(work, context)
