"""`sbridge queue`."""

import time
from datetime import datetime
from typing import Annotated

import typer

from bridge.cli.options import AllNamespaces, Context, Format, Namespace, NoHeaders, Output, Selector, Watch
from bridge.cli.output import Column, Row, age, is_data, notice, show, since


def _start(row: Row) -> str | None:
    if not row["expectedStart"]:
        return None
    return "+" + age(datetime.fromisoformat(row["expectedStart"]).timestamp() - time.time())


def members(row: Row) -> str | None:
    return f"{row['present']}/{row['wanted']}" if row.get("wanted") else None


_NAMESPACE = Column("NAMESPACE", "namespace", elastic=True)
_COLUMNS = (
    Column("NAME", "name", elastic=True, usual=16),
    Column("JOB", "job", numeric=True, usual=5),
    Column("STATE", "state", usual=8),
    Column("PODS", members, numeric=True),
    Column("NODES", "nodes", elastic=True, optional=True, usual=10),
    Column("PRIORITY", "priority", numeric=True, optional=True),
    Column("START", _start, optional=True),
    Column("AGE", lambda row: since(row["created"]), optional=True, usual=4),
    Column("USER", "user", optional=True),
    *(Column(key.upper(), key, wide=True) for key in ("queue", "account", "partition", "qos")),
    *(Column(key.upper(), key, wide=True, numeric=True) for key in ("cpus", "gpus")),
    Column("REASON", "reason", elastic=True, usual=16),
    Column("MESSAGE", "message", wide=True),
)


def _only(what: str) -> typer.models.OptionInfo:
    option: typer.models.OptionInfo = typer.Option(
        f"--{what}", metavar="NAME", help=f"Show only this {what}."
    )
    return option


def queue(
    namespace: Namespace = None,
    all_namespaces: AllNamespaces = False,
    selector: Selector = None,
    slurm_queue: Annotated[str | None, _only("queue")] = None,
    account: Annotated[str | None, _only("account")] = None,
    partition: Annotated[str | None, _only("partition")] = None,
    user: Annotated[str | None, _only("user")] = None,
    batch: Annotated[
        bool | None, typer.Option(help="Show Slurm's other jobs too. By default, unless -n or -l is given.")
    ] = None,
    ended: Annotated[bool, typer.Option("--ended", help="Show gangs whose pods have ended too.")] = False,
    output: Output = Format.TABLE,
    watch: Watch = False,
    no_headers: NoHeaders = False,
    context: Context = None,
) -> None:
    """List gangs and Slurm's jobs, and why they wait."""
    from bridge.admin.queue import batch_jobs, batch_row, gang_row, in_order
    from bridge.admin.snapshot import standings
    from bridge.cli.systems import Systems, run
    from bridge.cli.watch import watch_rows

    filters = {"queue": slurm_queue, "account": account, "partition": partition, "user": user}
    wanted = {field: value.strip().lower() for field, value in filters.items() if value}
    with_batch = not (namespace or selector) if batch is None else batch
    columns = (_NAMESPACE, *_COLUMNS) if all_namespaces else _COLUMNS

    def is_wanted(row: Row) -> bool:
        matches = (value in (row[field] or "").lower().split(",") for field, value in wanted.items())
        return (ended or watch or row["state"] != "Ended") and all(matches)

    async def work(systems: Systems) -> None:
        view = await systems.view()
        scope = systems.scope(namespace, all_namespaces, selector)

        async def read() -> list[Row]:
            rows = [gang_row(standing) for standing in await standings(view, scope)]
            rows += map(batch_row, batch_jobs(view) if with_batch else ())
            return [row for row in in_order(rows) if is_wanted(row)]

        if watch:
            gone = {"state": "Gone", "reason": None, "message": None}
            await watch_rows(view, read, columns, output, key=_identity, gone=gone, headers=not no_headers)
        show(await read(), columns, output, empty=f"No gangs found in {scope}.", headers=not no_headers)
        elsewhere = sum(scope.namespace not in (None, key.namespace) for key in view.roster.families)
        if elsewhere and not namespace and not is_data(output):
            notice(f"Other namespaces have gangs too ({elsewhere}); see them with -A.")

    run(work, context)


def _identity(row: Row) -> object:
    return (row["namespace"], row["name"]) if row["kind"] == "Gang" else row["job"]
