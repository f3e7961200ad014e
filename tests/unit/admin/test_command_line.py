"""Output, help and completion, none of which needs a cluster."""

import json
import os
import subprocess
import sys

import pytest
import yaml
from rich.cells import cell_len

from bridge.cli import output, verb_first
from bridge.cli.options import Format
from bridge.cli.output import Column, age, show

HOSTILE = "\x1b]0;title\x07[bold]a\nb\x9b\u202e"
COLUMNS = [
    Column("NAME", "name", elastic=True),
    Column("JOB", "job", numeric=True),
    Column("USER", "user", optional=True),
    Column("QOS", "qos", wide=True),
]
ROWS = [
    {"name": "訓練" * 20, "job": 7, "user": "alice", "qos": "high"},
    {"name": "short", "job": 1234, "user": None, "qos": "low"},
]


def python(*argv, **variables):
    environment = {key: value for key, value in os.environ.items() if not key.startswith("SBRIDGE_")}
    return subprocess.run(
        [sys.executable, *argv], capture_output=True, text=True, env=environment | variables
    )


@pytest.mark.parametrize("width", [24, 40, 80])
def test_a_table_fits_its_terminal(width, monkeypatch, capsys):
    monkeypatch.setattr(output, "terminal_width", lambda: width)
    show(ROWS, COLUMNS, Format.TABLE)
    lines = capsys.readouterr().out.splitlines()
    assert max(map(cell_len, lines)) <= width
    assert "…" in lines[1] and "1234" in lines[2] and ("USER" in lines[0]) == (width > 24)


def test_nothing_is_cut_in_a_pipe_and_wide_adds_columns(capsys):
    show(ROWS, COLUMNS, Format.WIDE, headers=False)
    lines = [line.split() for line in capsys.readouterr().out.splitlines()]
    assert lines == [["訓練" * 20, "7", "alice", "high"], ["short", "1234", "-", "low"]]


@pytest.mark.parametrize("kind", Format)
def test_users_text_never_reaches_the_terminal_as_an_order(kind, capsys):
    rows = [ROWS[1] | {"name": HOSTILE}]
    show(rows, COLUMNS, kind)
    text = capsys.readouterr().out
    assert text.replace("\n", "").isprintable() and "[bold]" in text
    if read := {Format.JSON: json.loads, Format.YAML: yaml.safe_load}.get(kind):
        assert read(text) == {"items": rows}


def test_an_empty_table_is_only_a_notice(capsys):
    show([], COLUMNS, Format.TABLE, empty="None found.")
    assert capsys.readouterr() == ("", "None found.\n")


def test_ages():
    assert [age(s) for s in (-3, 119, 310, 7200, 11 * 3600 + 60, 187200)] == [
        "0s",
        "119s",
        "5m10s",
        "2h",
        "11h",
        "2d4h",
    ]


def test_options_may_come_before_the_verb():
    assert verb_first(["-n", "queue", "-A", "explain", "x"]) == ["explain", "-n", "queue", "-A", "x"]
    assert verb_first(["--help"]) == ["--help"]


def test_help_imports_nothing_slow():
    done = python("-X", "importtime", "-m", "bridge", "--help")
    imported = {line.rpartition("|")[2].strip().partition(".")[0] for line in done.stderr.splitlines()}
    assert "reconcile" in done.stdout
    assert not imported & {"aiohttp", "asyncio", "kopf", "kubernetes", "pydantic", "rich", "yaml"}


@pytest.mark.parametrize(
    ("argv", "words"),
    [
        (["reconcile", "--aply"], "--help"),
        (["queue", "-o", "xml"], "json"),
        (["reconcile"], "SBRIDGE_SLURM_URL"),
        (["cancel"], "name what to cancel"),
    ],
)
def test_an_error_is_one_line_and_never_looks_like_drift(argv, words):
    done = python("-m", "bridge", *argv)
    (line,) = done.stderr.splitlines()
    assert done.returncode == 1 and line.startswith("error: ") and words in line


def test_completion_in_bash(tmp_path):
    (program := tmp_path / "sbridge").write_text(f'#!/bin/sh\nexec {sys.executable} -m bridge "$@"\n')
    program.chmod(0o755)
    script = f"""PATH={tmp_path}:$PATH; source <(sbridge completion bash)
        COMP_WORDS=(sbridge reconcile --ap) COMP_CWORD=2; _sbridge_completion sbridge; echo $COMPREPLY"""
    assert subprocess.run(["bash", "-c", script], capture_output=True, text=True).stdout == "--apply\n"


def test_completion_for_kubectl():
    program = "from bridge.cli.completion import complete_for_kubectl as run; run()"
    assert python("-c", program, "re").stdout.split() == ["resume", "reconcile", ":4"]
    assert python("-c", program, "queue", "-o", "").stdout.split() == [*Format, ":4"]
