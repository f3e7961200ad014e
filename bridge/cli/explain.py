"""`sbridge explain`."""

from collections.abc import Iterator
from typing import Annotated

import typer

from bridge.cli.options import AllNamespaces, Context, Format, Namespace, Output
from bridge.cli.output import Row, dump, is_data, notice, paragraph
from bridge.cli.queue import members

_SHOWN = 5
_CHARGED = ("user", "account", "partition", "qos", "priority")


def explain(
    name: Annotated[
        str, typer.Argument(metavar="POD|GROUP|JOBID", help="Such as train-0, job/train or 4211.")
    ],
    namespace: Namespace = None,
    all_namespaces: AllNamespaces = False,
    output: Output = Format.TABLE,
    context: Context = None,
) -> None:
    """Say who holds a workload, and what would free it."""
    from bridge.admin.explain import explain as explanations
    from bridge.admin.targets import Target
    from bridge.cli.systems import Systems, run

    async def work(systems: Systems) -> list[Row]:
        target = Target(name, systems.scope(namespace, all_namespaces))
        return [
            one.subject
            | {"heldBy": one.holder, "summary": one.summary, "evidence": one.evidence, "remedy": one.remedy}
            for one in await explanations(await systems.view(), target)
        ]

    rows = run(work, context)
    if is_data(output):
        dump({"items": rows}, output)
    else:
        print("\n\n".join("\n".join(_lines(row)) for row in rows[:_SHOWN]))
        if len(rows) > _SHOWN:
            notice(f"It has {len(rows) - _SHOWN} more gangs; see them with `sbridge queue` or -o yaml.")


def _lines(row: Row) -> Iterator[str]:
    charged = ", ".join(f"{field} {row[field]}" for field in _CHARGED if row.get(field))
    fields = [
        ("Name:", row["name"]),
        ("Namespace:", row["namespace"]),
        ("State:", row["state"]),
        ("Pods:", members(row)),
        ("Queue:", row.get("queue")),
        ("Slurm job:", row.get("job") and f"{row['job']} ({row['jobState']})"),
        ("Runs as:", charged),
        ("Held by:", row["heldBy"]),
        ("Why:", row["summary"]),
        *(("" if index else "Evidence:", line) for index, line in enumerate(row["evidence"])),
        ("Next step:", row["remedy"]),
    ]
    return (paragraph(f"{label:12}", str(text)) for label, text in fields if text)
