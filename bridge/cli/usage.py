"""`sbridge usage`."""

import sys
import time
from collections.abc import Sequence
from enum import StrEnum
from typing import Annotated

import typer

from bridge.cli.history import Since, Until, read_runs
from bridge.cli.options import AllNamespaces, Context, Format, Namespace, NoHeaders
from bridge.cli.output import Column, Row, age, dump, is_data, notice, plain, show
from bridge.cli.systems import Systems, run
from bridge.model.errors import BridgeError

UsageFormat = StrEnum("UsageFormat", [*(form.name for form in Format), "CSV"])  # type: ignore[misc]

_BY_HELP = "Group by any of account, user, namespace, queue, kind, partition, qos and workload."
_PRICE_HELP = "The price of an hour, as in cpu=0.04, mem=0.005 (a GiB), gpu=2.5, gpu:a100=4 or billing=0.01."


def usage(
    by: Annotated[list[str], typer.Option(metavar="FIELDS", help=_BY_HELP)] = ["account,kind"],  # noqa: B006
    since: Since = "7d",
    until: Until = "now",
    price: Annotated[list[str] | None, typer.Option(metavar="NAME=PRICE", help=_PRICE_HELP)] = None,
    namespace: Namespace = None,
    all_namespaces: AllNamespaces = False,
    output: Annotated[
        UsageFormat, typer.Option("--output", "-o", case_sensitive=False, help="The output format.")
    ] = UsageFormat(Format.TABLE),  # noqa: B008
    no_headers: NoHeaders = False,
    context: Context = None,
) -> None:
    """Show the hours that pods and batch jobs were charged, from Slurm's accounting."""
    from datetime import datetime

    from bridge.ledger.gpu_metrics import GpuMetrics
    from bridge.ledger.period import period
    from bridge.ledger.prices import parse_prices
    from bridge.ledger.tenants import Tenants
    from bridge.ledger.usage import Usage, parse_dimensions

    fields, prices = parse_dimensions(by), parse_prices(price or ())
    start, end = period(since, until, int(time.time()))

    async def work(systems: Systems) -> tuple[Sequence[Row], Row]:
        tenants = await Tenants.load(await systems.kube(), systems.settings)
        sums = Usage(fields, tenants, end, None if all_namespaces else namespace)
        await read_runs(systems.slurm(), start, end, sums.add)
        measured = None
        if gpu_metrics := GpuMetrics.configured(systems.settings):
            try:
                measured = await gpu_metrics.hours(start, end)
            except BridgeError as error:
                notice(f"warning: used GPU hours are left out: {error}")
                measured = {}
        return sums.report(prices, measured)

    rows, total = run(work, context)
    first, last = (datetime.fromtimestamp(moment).astimezone().isoformat() for moment in (start, end))
    if output == "csv":
        _write_csv(rows, [*fields, *total], headers=not no_headers)
    elif is_data(Format(output)):
        dump({"since": first, "until": last, "items": rows, "total": total}, Format(output))
    else:
        footer = [{**dict.fromkeys(fields), fields[0]: "TOTAL", **total}] * (len(rows) > 1 and not no_headers)
        empty = f"No job ran from {first} to {last}."
        show([*rows, *footer], _columns(fields, total), Format(output), empty=empty, headers=not no_headers)


def _columns(fields: Sequence[str], total: Row) -> list[Column]:
    def amount(header: str, key: str, *, wide: bool = False) -> Column:
        return Column(header, lambda row: None if row[key] is None else f"{row[key]:.2f}", wide, numeric=True)

    def wait(header: str, key: str, *, wide: bool = False) -> Column:
        return Column(
            header, lambda row: None if row[key] is None else age(row[key]), wide, numeric=True, optional=True
        )

    measured = [
        amount("MEASURED-GPU-H", "measured_gpu_hours", wide=True),
        amount("USED-GPU-H", "used_gpu_hours"),
    ]
    return [
        *(Column(name.upper(), name, elastic=True) for name in fields),
        Column("JOBS", "jobs", numeric=True),
        Column("POD-JOBS", "pod_jobs", wide="kind" in fields, numeric=True, optional=True),
        amount("CPU-H", "cpu_hours"),
        amount("POD-CPU-H", "pod_cpu_hours", wide=True),
        amount("MEM-GIB-H", "memory_gib_hours", wide=True),
        amount("GPU-H", "gpu_hours"),
        amount("POD-GPU-H", "pod_gpu_hours", wide=True),
        *(measured if "used_gpu_hours" in total else ()),
        amount("BILLING-H", "billing_hours"),
        wait("MEAN-WAIT", "mean_wait_seconds"),
        wait("MAX-WAIT", "longest_wait_seconds", wide=True),
        Column("PREEMPTED", "preempted", numeric=True, optional=True),
        Column("REQUEUED", "requeued", wide=True, numeric=True),
        *([amount("COST", "cost")] if "cost" in total else ()),
    ]


def spreadsheet_cell(value: object) -> object:
    """Text that a spreadsheet would run as a formula gets the apostrophe that keeps it text."""
    import re

    if not isinstance(value, str):
        return value
    # Also after a semicolon, where a spreadsheet in many locales starts a new cell.
    return re.sub(r'(^|;)(?=[ "]*[-=+@])', r"\1'", plain(value))


def _write_csv(rows: Sequence[Row], keys: Sequence[str], *, headers: bool) -> None:
    import csv

    writer = csv.writer(sys.stdout, lineterminator="\n")
    if headers:
        writer.writerow(keys)
    writer.writerows([spreadsheet_cell(row[key]) for key in keys] for row in rows)
