"""`sbridge share`."""

from dataclasses import asdict

from bridge.cli.options import Context, Format, NoHeaders, Output
from bridge.cli.output import Column, Row, show
from bridge.cli.systems import run


def _branch(row: Row) -> str:
    return f"{' ' * (row['depth'] * 2)}{row['account']}"


_COLUMNS = (
    Column("ACCOUNT", _branch, elastic=True),
    Column("USER", "user", elastic=True),
    Column("PARTITION", "partition", wide=True),
    Column("SHARES", lambda row: "parent" if row["shares"] is None else row["shares"], numeric=True),
    Column("ENTITLEMENT", lambda row: f"{row['entitlement']:.1%}", numeric=True),
    Column("USE", lambda row: f"{row['use']:.1%}", numeric=True),
    Column("BILLING-H", lambda row: f"{row['usage'] / 3600:.2f}", wide=True, numeric=True),
    Column("FACTOR", lambda row: None if row["factor"] is None else f"{row['factor']:.3f}", numeric=True),
)


def share(output: Output = Format.TABLE, no_headers: NoHeaders = False, context: Context = None) -> None:
    """Show Slurm's fair-share tree: what each account and user is entitled to, and has used."""
    tree = run(lambda systems: systems.slurm().shares(), context)
    empty = "Slurm has no fair-share tree; it needs slurmdbd and PriorityType=priority/multifactor."
    show([asdict(branch) for branch in tree], _COLUMNS, output, empty=empty, headers=not no_headers)
