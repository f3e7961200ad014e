"""`sbridge advise`."""

import time
from collections.abc import Sequence
from typing import Annotated

import typer

from bridge.cli.history import Since, Until, read_runs
from bridge.cli.options import AllNamespaces, Context, Format, Namespace, NoHeaders, Output
from bridge.cli.output import Column, Row, age, show
from bridge.cli.systems import Systems, run


def _limit(minutes: int | None) -> str | None:
    """Exact, and as `sbridge.dev/time-limit` takes it."""
    hours, rest = divmod(minutes or 0, 60)
    return f"{hours}h" * bool(hours) + f"{rest}m" * bool(rest) or None


_COLUMNS = (
    Column("NAMESPACE", "namespace", elastic=True),
    Column("WORKLOAD", "workload", elastic=True),
    Column("RUNS", "runs", numeric=True),
    Column("TIMED-OUT", "timed_out", wide=True, numeric=True),
    Column("MEDIAN", lambda row: age(row["median_seconds"]), numeric=True, optional=True),
    Column("LONGEST", lambda row: age(row["longest_seconds"]), numeric=True, optional=True),
    Column("LIMIT", lambda row: _limit(row["current_limit_minutes"]), numeric=True),
    Column("SUGGESTED", lambda row: _limit(row["suggested_limit_minutes"]), numeric=True),
    Column("CUT-SHORT", lambda row: f"{row['unseen_cut_short']}/{row['unseen_runs']}", numeric=True),
    Column("ERROR", lambda row: age(row["unseen_median_error_seconds"]), numeric=True),
)


def advise(
    since: Since = "30d",
    until: Until = "now",
    margin: Annotated[
        int, typer.Option(min=0, max=1000, metavar="PERCENT", help="How much to add to the longest run.")
    ] = 25,
    namespace: Namespace = None,
    all_namespaces: AllNamespaces = False,
    output: Output = Format.TABLE,
    no_headers: NoHeaders = False,
    context: Context = None,
) -> None:
    """Suggest a time limit for each recurring workload. It changes nothing.

    CUT-SHORT and ERROR say how the suggestions would have fared on runs that they had not seen.
    """
    from bridge.ledger.advice import FEWEST_RUNS, Advice
    from bridge.ledger.period import period
    from bridge.ledger.tenants import Tenants

    start, end = period(since, until, int(time.time()))

    async def work(systems: Systems) -> Sequence[Row]:
        tenants = await Tenants.load(await systems.kube(), systems.settings)
        advice = Advice(tenants, end, None if all_namespaces else namespace)
        await read_runs(systems.slurm(), start, end, advice.add)
        return advice.report(margin / 100)

    empty = f"No workload has finished {FEWEST_RUNS} times in this period; try an earlier --since."
    show(run(work, context), _COLUMNS, output, empty=empty, headers=not no_headers)
