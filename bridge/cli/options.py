"""The options that verbs share, spelled as kubectl spells them."""

from enum import StrEnum
from typing import Annotated

import typer


class Format(StrEnum):
    TABLE = "table"
    WIDE = "wide"
    JSON = "json"
    YAML = "yaml"


Output = Annotated[Format, typer.Option("--output", "-o", case_sensitive=False, help="The output format.")]
Context = Annotated[str | None, typer.Option("--context", metavar="NAME", help="The kubeconfig context.")]
Namespace = Annotated[
    str | None, typer.Option("--namespace", "-n", metavar="NAME", help="Look only in this namespace.")
]
AllNamespaces = Annotated[bool, typer.Option("--all-namespaces", "-A", help="Look in every namespace.")]
# As with `kubectl get nodes`, these are taken and mean nothing where there are no namespaces.
IdleNamespace = Annotated[str | None, typer.Option("--namespace", "-n", hidden=True)]
IdleAllNamespaces = Annotated[bool, typer.Option("--all-namespaces", "-A", hidden=True)]
Selector = Annotated[
    str | None, typer.Option("--selector", "-l", metavar="LABELS", help="Filter by label, as in app=train.")
]
Watch = Annotated[bool, typer.Option("--watch", "-w", help="Keep running, and print each change.")]
NoHeaders = Annotated[bool, typer.Option("--no-headers", help="Leave out the table's header.")]
Targets = Annotated[
    list[str] | None,
    typer.Argument(
        metavar="POD|GROUP|JOBID...", show_default=False, help="Such as train-0, job/train or 4211."
    ),
]
DryRun = Annotated[bool, typer.Option("--dry-run", help="Say what would be done, and change nothing.")]
