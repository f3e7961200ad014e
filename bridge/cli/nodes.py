"""`sbridge nodes`."""

from collections.abc import Callable
from typing import Annotated

import typer

from bridge.cli.options import (
    Context,
    Format,
    IdleAllNamespaces,
    IdleNamespace,
    NoHeaders,
    Output,
    Selector,
    Watch,
)
from bridge.cli.output import Column, Row, show


def _use(amount: str, unit: int = 1) -> Callable[[Row], str | None]:
    def text(row: Row) -> str | None:
        if not row["size"] or not row["size"][amount]:
            return None
        return f"{row['allocated'][amount] / unit:.0f}/{row['size'][amount] / unit:.0f}"

    return text


_COLUMNS = (
    Column("NAME", "name", elastic=True),
    Column("KUBERNETES", "kubernetes"),
    Column("SLURM", "slurm", usual=10),
    Column("CPUS", _use("cpus"), numeric=True),
    Column("GPUS", _use("gpus"), numeric=True),
    Column("PODS", "pods", numeric=True),
    Column("BATCH", "batchJobs", numeric=True, optional=True),
    Column("PARTITIONS", lambda row: ",".join(row["partitions"]), elastic=True, optional=True),
    Column("TYPE", "type", optional=True),
    Column("MEMORY(GiB)", _use("memoryMiB", 1024), numeric=True, optional=True),
    Column("KUBERNETES-NAME", "kubernetesName", wide=True),
    Column("NOTE", "note", elastic=True),
)


def nodes(
    selector: Selector = None,
    partition: Annotated[str | None, typer.Option(metavar="NAME", help="Show only this partition.")] = None,
    output: Output = Format.TABLE,
    watch: Watch = False,
    no_headers: NoHeaders = False,
    context: Context = None,
    _namespace: IdleNamespace = None,
    _all_namespaces: IdleAllNamespaces = False,
) -> None:
    """List nodes as both systems see them."""
    from bridge.admin.nodes import rows
    from bridge.admin.scope import parse_selector
    from bridge.cli.systems import Systems, run
    from bridge.cli.watch import watch_rows

    labels = parse_selector(selector)

    async def work(systems: Systems) -> None:
        view = await systems.view()

        async def read() -> list[Row]:
            return [row for row in rows(view, labels) if not partition or partition in row["partitions"]]

        if watch:
            gone = {"kubernetes": None, "slurm": None, "note": "gone"}
            await watch_rows(
                view, read, _COLUMNS, output, key=lambda row: row["name"], gone=gone, headers=not no_headers
            )
        show(await read(), _COLUMNS, output, empty="No nodes found.", headers=not no_headers)

    run(work, context)
