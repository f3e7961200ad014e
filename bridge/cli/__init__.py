"""The command line. Each verb is a module here, and imports anything slow inside its function."""

import importlib
import sys

import typer

from bridge.model.errors import BridgeError

# Each of these modules has a function of its own name or, for a verb with sub-commands, a Typer of that name.
VERBS = [
    "serve",
    "demo",
    "setup",
    "lab",
]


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


def main() -> None:
    try:
        status = build_app()(standalone_mode=False)
    except typer.TyperException as error:
        # Not the usual 2 for a usage error, which `reconcile` needs for drift.
        message = error.format_message()
        sys.exit(message if message.startswith("Usage:") else f"error: {message} (see --help)")
    except typer.Abort:
        sys.exit(1)
    except BridgeError as error:
        sys.exit(f"error: {' '.join(str(error).splitlines())}")
    sys.exit(status)
