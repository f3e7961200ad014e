"""`sbridge completion`, and the helper through which kubectl completes `kubectl slurm`."""

import os
import shlex
import sys
from contextlib import suppress
from enum import StrEnum
from typing import Annotated

import typer

_VARIABLE = "_SBRIDGE_COMPLETE"
_NO_FILE_NAMES = ":4"  # one of Cobra's directives


class Shell(StrEnum):
    BASH = "bash"
    ZSH = "zsh"
    FISH = "fish"
    POWERSHELL = "powershell"


def completion(shell: Annotated[Shell, typer.Argument(case_sensitive=False)]) -> None:
    """Print a shell's completion script.

    For example: source <(sbridge completion bash)
    """
    from typer._completion_shared import get_completion_script

    print(get_completion_script(prog_name="sbridge", complete_var=_VARIABLE, shell=shell.value))


def complete_for_kubectl() -> None:
    """kubectl runs `kubectl_complete-slurm` with the words so far, of which the last is unfinished."""
    from bridge.cli import build_app

    words = sys.argv[1:] or [""]
    os.environ[_VARIABLE] = "complete_bash"
    os.environ["COMP_WORDS"], os.environ["COMP_CWORD"] = shlex.join(["sbridge", *words]), str(len(words))
    with suppress(SystemExit):
        build_app()(prog_name="sbridge")
    print(_NO_FILE_NAMES)
