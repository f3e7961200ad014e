"""`sbridge resume`."""

from bridge.cli.options import AllNamespaces, Context, DryRun, Format, Namespace, Output, Targets
from bridge.cli.output import dump, is_data, notice, plain
from bridge.model.errors import Refusal


def resume(
    names: Targets = None,
    namespace: Namespace = None,
    all_namespaces: AllNamespaces = False,
    dry_run: DryRun = False,
    output: Output = Format.TABLE,
    context: Context = None,
) -> None:
    """Let a cancelled or timed-out workload queue again."""
    from bridge.admin import resume as admin
    from bridge.admin.scope import EVERYTHING
    from bridge.admin.snapshot import standings
    from bridge.admin.targets import Target
    from bridge.cli.systems import Systems, run

    if not names:
        raise Refusal("name what to resume, such as job/train; `kubectl get slurmholds` lists what is held")

    async def work(systems: Systems) -> None:
        scope = systems.scope(namespace, all_namespaces)
        targets = [Target(name, scope) for name in names]
        view = await systems.view()
        gangs = await standings(view, EVERYTHING)
        found = {held: None for target in targets for held in admin.workloads_to_resume(view, gangs, target)}
        for held in () if dry_run else found:
            await admin.resume(view, held)
        if is_data(output):
            rows = [{"namespace": h.namespace, "kind": h.ref.kind, "name": h.ref.name} for h in found]
            dump({"items": rows}, output)
        elif found:
            print(
                *dict.fromkeys(plain(f"{held} resumed{' (dry run)' * dry_run}") for held in found), sep="\n"
            )
        else:
            notice("Nothing to resume: it is neither held nor suspended. See `sbridge explain`.")

    run(work, context)
