"""`sbridge reconcile`."""

from typing import Annotated

import typer

from bridge.cli.options import AllNamespaces, Context, Format, Namespace, NoHeaders, Output, Selector
from bridge.cli.output import Column, Row, Table, is_data, notice, paragraph, show, terminal_width

_DRIFT_REMAINS = 2
_HEAD = (
    Column("DRIFT", "kind"),
    Column("NAMESPACE", "namespace", elastic=True),
    Column("NAME", "name", elastic=True),
    Column("JOB", "job", numeric=True),
    Column("STATUS", "status"),
)
_WORDS = (Column("PROBLEM", "problem"), Column("FIX", lambda row: row["error"] or row["fix"]))


def reconcile(
    apply: Annotated[bool, typer.Option("--apply", help="Mend what is found.")] = False,
    timeout: Annotated[
        float, typer.Option(min=0, metavar="SECONDS", help="How long --apply waits for pods to stop.")
    ] = 60,
    namespace: Namespace = None,
    all_namespaces: AllNamespaces = False,
    selector: Selector = None,
    output: Output = Format.TABLE,
    no_headers: NoHeaders = False,
    context: Context = None,
) -> None:
    """List where the two systems disagree; --apply mends it.

    It covers every namespace and the nodes, unless -n or -l is given. The exit status is 0 when
    they are in step or all is mended, 2 when drift remains, and 1 on an error.
    """
    from bridge.admin.reconcile import Outcome, Reconciler, Status
    from bridge.cli.systems import Systems, run

    async def work(systems: Systems) -> Outcome:
        scope = systems.scope(namespace, all_namespaces or not namespace, selector)
        return await Reconciler(systems.view, scope).run(apply=apply, timeout=timeout)

    outcome = run(work, context)
    fields = ("kind", "namespace", "name", "job", "problem", "fix")
    rows: list[Row] = [
        {field: getattr(finding.drift, field) for field in fields}
        | {"pods": [pod.name for pod in finding.drift.pods], "status": finding.status, "error": finding.error}
        for finding in outcome.findings
    ]
    _show(rows, output, headers=not no_headers)
    if outcome.unsubmitted and not is_data(output):
        notice(f"Gangs that wait for `sbridge serve` to submit them: {outcome.unsubmitted}.")
    if any(finding.status is Status.PLANNED for finding in outcome.findings) and not apply:
        notice("Nothing was changed. To mend this, add --apply.")
    if any(finding.status is not Status.MENDED for finding in outcome.findings):
        raise typer.Exit(_DRIFT_REMAINS)


def _show(rows: list[Row], output: Format, *, headers: bool) -> None:
    """On a terminal the words go under each row, since a fix must not be cut short."""
    if not rows or output is not Format.TABLE or not terminal_width():
        show(rows, _HEAD + _WORDS, output, empty="Slurm and Kubernetes are in step.", headers=headers)
        return
    table = Table(rows, _HEAD, output)
    for index, row in enumerate(rows):
        words = (paragraph(f"  {column.header.lower() + ':':9}", column.text(row)) for column in _WORDS)
        print(*table.lines([row], headers=headers and not index), *words, sep="\n")
