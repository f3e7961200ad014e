"""`sbridge plugins`."""

import shutil
from pathlib import Path
from typing import Annotated

import typer

from bridge.model.errors import Refusal

_MODES = {"spod": 0o755, "sbridge-hook": 0o755, "job_submit.lua": 0o644, "sbridge.conf": 0o644}
_EDITED_BY_SITES = ("job_submit.lua", "sbridge.conf")


def plugins(directory: Annotated[Path, typer.Argument(help="Where to write them.")]) -> None:
    """Write out spod and the hooks, to install on the Slurm side."""
    package = Path(__file__).parents[1]
    source = package / "slurm_plugins"
    if not source.is_dir():  # a checkout
        source = package.parent / source.name
    try:
        directory.mkdir(parents=True, exist_ok=True)
        for name, mode in _MODES.items():
            target = directory / name
            if name in _EDITED_BY_SITES and target.exists():
                typer.echo(f"kept {target}")
            else:
                shutil.copyfile(source / name, target).chmod(mode)
                typer.echo(f"wrote {target}")
    except OSError as error:
        raise Refusal(f"cannot write to {directory}: {error.strerror or error}") from None
