"""The reference page, generated from the code: `python -m tools.reference docs/reference.md`."""

import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import typer
from prometheus_client import CollectorRegistry
from prometheus_client.metrics import MetricWrapperBase

from bridge.cli import build_app
from bridge.kube.kinds import Json
from bridge.model import names
from bridge.model.options import Options
from bridge.operator import crds
from bridge.operator.nodes import fixes, registration
from bridge.server.metrics import GAUGES, Metrics
from bridge.settings import Settings

Row = Sequence[str]

# The names that are not options: where each stands, who writes it, and what it means.
MARKS = {
    names.MANAGED: ("node label and taint", "admin", "`true` hands the node to Slurm."),
    names.SLURM_NAME: ("node annotation", "admin", "The node's name in Slurm, if that differs."),
    registration.PARTITION: ("node label or annotation", "admin", "A registered node's partitions."),
    registration.FEATURES: ("node label or annotation", "admin", "A registered node's features."),
    fixes.STATE: ("node annotation", "bridge", "Why Slurm cannot use the node."),
    names.JOB_ID: ("pod annotation", "bridge", "The pod's Slurm job."),
    names.STAMP: ("pod annotation", "bridge", "Ties a bound pod to its gang, job and seat."),
    names.IDLE: ("pod condition", "bridge", "The workload's GPUs are [idle](idle.md)."),
    names.SPOD_JOB: ("pod label", "bridge", "The batch job that spawned the pod."),
    names.SPOD_STEP: ("pod annotation", "bridge", "That job's user, and the pod's step and rank."),
}
_SHARED_OPTIONS = ("--namespace", "--all-namespaces", "--selector", "--output", "--context")

_INTRODUCTION = """\
<!-- Generated from the code by `make crds`. Do not edit. -->
# Reference

[Options](#options) · [Other names](#other-names) · [SlurmQueue](#slurmqueue) · [SlurmHold](#slurmhold) ·
[Settings](#settings) · [Commands](#commands) · [Metrics](#metrics)"""


def _table(header: Row, rows: Iterable[Row]) -> str:
    def line(cells: Row) -> str:
        return f"| {' | '.join(' '.join(cell.split()) for cell in cells)} |"

    body = (line([cell.replace("|", r"\|") for cell in row]) for row in rows)
    return "\n".join([line(header), "|---" * len(header) + "|", *body])


def _code(value: object) -> str:
    """A default, as a user would write it."""
    if isinstance(value, bool):
        value = str(value).lower()
    elif isinstance(value, list | tuple):
        value = ",".join(value)
    return "" if value in (None, "", {}) else f"`{value}`"


def _options() -> Iterator[str]:
    yield "## Options"
    yield "Annotations on a pod, its group or its owner. [Submit pods](pods.md#options) has the rules."
    fields = Options.model_fields.values()
    rows = ((_code(f"{names.PREFIX}{f.alias}"), _code(f.default), f.description or "") for f in fields)
    yield _table(("Annotation", "Default", "Meaning"), rows)
    yield "## Other names"
    yield _table(("Name", "Is a", "Written by", "Meaning"), ((_code(n), *rest) for n, rest in MARKS.items()))


def _type(schema: Json) -> str:
    if "items" in schema:
        return f"list of {_type(schema['items'])}s"
    return str(schema.get("type", "string or integer"))


def _fields(schema: Json, path: str) -> Iterator[Row]:
    for name, field in schema.get("properties", {}).items():
        default = "required" if name in schema.get("required", ()) else _code(field.get("default"))
        yield _code(f"{path}.{name}"), _type(field), default, field.get("description", "")
        yield from _fields(field.get("items", field), f"{path}.{name}{'[]' if 'items' in field else ''}")


def _resources() -> Iterator[str]:
    for crd in (definition["spec"] for definition in crds.definitions()):
        (version,) = crd["versions"]
        schema = version["schema"]["openAPIV3Schema"]
        scope = "cluster-scoped" if crd["scope"] == "Cluster" else "namespaced"
        yield f"## {crd['names']['kind']}"
        yield f"`{crd['group']}/{version['name']}`, {scope}. {schema['description']}"
        rows = (row for name, part in schema["properties"].items() for row in _fields(part, name))
        yield _table(("Field", "Type", "Default", "Meaning"), rows)


def _settings() -> Iterator[str]:
    yield "## Settings"
    yield (
        "Environment variables of the service and the commands. An empty one counts as unset. "
        "[spod](spod.md#set-it-up), the [hooks](hooks.md) and the [lab](lab.md) have their own."
    )
    rows = (
        (
            f"`SBRIDGE_{name.upper()}`",
            "required" if f.is_required() else _code(f.default),
            f.description or "",
        )
        for name, f in Settings.model_fields.items()
    )
    yield _table(("Variable", "Default", "Meaning"), rows)


def commands(command: Any = None, name: str = "sbridge") -> Iterator[tuple[str, Any]]:
    """Each command that can be run, such as `sbridge lab up`."""
    command = command or typer.main.get_command(build_app())
    if not hasattr(command, "commands"):
        yield name, command
    for word, below in getattr(command, "commands", {}).items():
        yield from commands(below, f"{name} {word}")


def _commands() -> Iterator[str]:
    header = ("Argument or option", "Meaning")
    shared: dict[str, Row] = {}
    sections = []
    for name, command in commands():
        rows, also = [], []
        for parameter in (p for p in command.params if not p.hidden):
            spelling, meaning = parameter.get_help_record(typer.Context(command))
            is_argument = parameter.param_type_name == "argument"
            row = _code(re.sub(r" <(list.*|str|path)>", "", spelling) if is_argument else spelling), meaning
            option = next((o for o in parameter.opts if o in _SHARED_OPTIONS), None)
            if option and shared.setdefault(option, row) == row:
                also.append(_code(option))
            else:
                rows.append(row)
        sections += [f"### {name}", command.help, *([_table(header, rows)] if rows else [])]
        sections += [f"Shared options: {', '.join(also)}."] if also else []
    yield "## Commands"
    yield "`kubectl slurm` is the same program. These options are shared by the commands that list them:"
    yield _table(header, shared.values())
    yield from sections


def _metrics() -> Iterator[str]:
    found = [(name, "gauge", labels, meaning) for name, (labels, meaning) in GAUGES.items()]
    for metric in vars(Metrics(CollectorRegistry())).values():
        if isinstance(metric, MetricWrapperBase):
            (family,) = metric.describe()
            name = family.name + ("_total" if family.type == "counter" else "")
            found.append((name, family.type, tuple(metric._labelnames), family.documentation))
    yield "## Metrics"
    yield "At `/metrics` on `SBRIDGE_LISTEN`. [Monitoring](monitoring.md) has alerts and dashboards."
    rows = ((_code(name), kind, ", ".join(map(_code, labels)), text) for name, kind, labels, text in found)
    yield _table(("Metric", "Type", "Labels", "Meaning"), sorted(rows))


def page() -> str:
    return (
        "\n\n".join([_INTRODUCTION, *_options(), *_resources(), *_settings(), *_commands(), *_metrics()])
        + "\n"
    )


if __name__ == "__main__":
    Path(sys.argv[1]).write_text(page(), encoding="utf-8")
