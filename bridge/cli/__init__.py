"""The command line. Each verb is a module here, and imports anything slow inside its function."""

import importlib
import sys

import typer

from bridge.model.errors import BridgeError

# Each of these modules has a function of its own name or, for a verb with sub-commands, a Typer of that name.
VERBS = [
    "queue",
    "explain",
    "cancel",
    "resume",
    "nodes",
    "reconcile",
    "doctor",
    "serve",
    "usage",
    "share",
    "advise",
    "demo",
    "setup",
    "plugins",
    "lab",
    "completion",
]
_TAKE_A_VALUE = ("-n", "--namespace", "-l", "--selector", "-o", "--output", "--context")


def build_app() -> typer.Typer:
    app = typer.Typer(
        help="Run Kubernetes gangs as Slurm jobs.",
        no_args_is_help=True,
        rich_markup_mode=None,  # importing rich would double the time that --help takes
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    for name in VERBS:
        verb = getattr(importlib.import_module(f"{__name__}.{name}"), name)
        if isinstance(verb, typer.Typer):
            app.add_typer(verb, name=name)
        else:
            app.command(name)(verb)
    return app


def verb_first(words: list[str]) -> list[str]:
    """kubectl also takes its options before the verb, as in `-n team queue`."""
    for index, word in enumerate(words):
        if not word.startswith("-") and (index == 0 or words[index - 1] not in _TAKE_A_VALUE):
            return [word, *words[:index], *words[index + 1 :]]
    return words


def main() -> None:
    name = "kubectl slurm" if sys.argv[0].endswith("kubectl-slurm") else "sbridge"
    try:
        status = build_app()(verb_first(sys.argv[1:]), prog_name=name, standalone_mode=False)
    except typer.TyperException as error:
        # Not the usual 2 for a usage error, which `reconcile` needs for drift.
        message = error.format_message()
        sys.exit(message if message.startswith("Usage:") else f"error: {message} (see --help)")
    except typer.Abort:
        sys.exit(1)
    except BridgeError as error:
        sys.exit(f"error: {' '.join(str(error).splitlines())}")
    sys.exit(status)
