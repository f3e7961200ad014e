"""`sbridge lab`: the embedded cluster."""

import os
import time
from collections.abc import Callable
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from bridge.model.errors import BridgeError

lab = typer.Typer(help="Run a real Slurm and a real Kubernetes on this machine.", no_args_is_help=True)


class Release(StrEnum):
    NEW = "26.05"
    OLD = "24.11"


ReleaseOption = Annotated[Release, typer.Option("--slurm", help="The Slurm release.")]


def progress_printer() -> Callable[[str], None]:
    started = time.monotonic()
    return lambda message: typer.echo(f"[{time.monotonic() - started:5.1f} s] {message}", err=True)


@lab.command()
def up(
    release: ReleaseOption = Release.NEW,
    simulated: Annotated[
        int, typer.Option(min=0, max=10000, help="Simulated 8-GPU nodes in partition gpu.")
    ] = 4,
    simulate_kubelet: Annotated[bool, typer.Option(help="Move pods on simulated nodes past Pending.")] = True,
    slurm_conf: Annotated[
        list[str] | None, typer.Option(metavar="LINE", help="A line to add to slurm.conf. May be repeated.")
    ] = None,
) -> None:
    """Start the lab. The first run downloads its programs."""
    from bridge.lab import lifecycle
    from bridge.lab.shape import Shape

    progress = progress_printer()
    lifecycle.up(Shape(release.value, simulated, simulate_kubelet, "\n".join(slurm_conf or ())), progress)
    progress("The lab is up. Try `sbridge lab exec -- sinfo`, and end it with `sbridge lab down`.")


@lab.command("exec", context_settings={"allow_interspersed_args": False})
def execute(
    command: Annotated[list[str], typer.Argument(metavar="COMMAND...")],
    user: Annotated[
        str | None, typer.Option(help="Log in to Slurm's head node as alice, bob or carol.")
    ] = None,
) -> None:
    """Run a command on the lab's network, with kubectl, Slurm's commands and the bridge's settings."""
    from bridge.lab.host import require_root
    from bridge.lab.running import Lab

    require_root()
    if not (running := Lab.find()):
        raise BridgeError("no lab is up: start one with `sbridge lab up`")
    argv = [*running.login(user, Path.cwd()), *command] if user else command
    with running.sandbox.network():
        try:
            os.execvpe(argv[0], argv, os.environ | running.environment)
        except OSError as error:
            raise BridgeError(f"cannot run {argv[0]}: {error.strerror}") from None


@lab.command()
def down() -> None:
    """End the lab and everything in it."""
    from bridge.lab import lifecycle

    typer.echo("The lab is down." if lifecycle.down() else "No lab was up.", err=True)
