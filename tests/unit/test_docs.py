"""What the manual links to and names must exist."""

import re
from pathlib import Path

import pytest

from bridge.model import names
from bridge.model.options import OPTION_NAMES
from bridge.settings import Settings
from tools import reference

ROOT = Path(__file__).parents[2]
FENCED = re.compile(r"^ *```.*?\n(.*?)^ *```", re.DOTALL | re.MULTILINE)
MISTYPED_ON_PURPOSE = {"sbridge.dev/timelimit"}

each_page = pytest.mark.parametrize(
    "page", sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]), ids=lambda page: page.name
)


def text_of(page):
    return page.read_text(encoding="utf-8")


def prose_of(page):
    return FENCED.sub("", text_of(page))


def anchors_of(page):
    headings = re.findall(r"^#+ (.*)", prose_of(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@each_page
def test_relative_links_resolve(page):
    def resolves(link):
        file, _, anchor = link.partition("#")
        target = page.parent / file if file else page
        return target.exists() and (not anchor or anchor in anchors_of(target))

    links = re.findall(r"\]\((?!\w+:)([^)\s]+)\)", prose_of(page))
    assert [link for link in links if not resolves(link)] == []


@each_page
def test_annotations_and_labels_exist(page):
    known = {*(names.PREFIX + name for name in (*OPTION_NAMES, "v1alpha1")), *reference.MARKS}
    named = re.findall(r"(?<!lab\.)(?:spod\.)?sbridge\.dev/[\w-]*\w", text_of(page).replace(r"\.", "."))
    assert set(named) - known - MISTYPED_ON_PURPOSE == set()


@each_page
def test_settings_exist(page):
    variable = re.compile(r"\bSBRIDGE_[A-Z_]*[A-Z]\b")
    known = {f"SBRIDGE_{name.upper()}" for name in Settings.model_fields}
    for pattern in ("slurm_plugins/[sj]*", "bridge/lab/host.py", "tests/support/*.py"):  # they have their own
        known.update(name for file in ROOT.glob(pattern) for name in variable.findall(text_of(file)))
    assert set(variable.findall(text_of(page))) - known == set()


@each_page
def test_commands_and_their_options_exist(page):
    commands = dict(reference.commands())

    def exists(line):
        for name, command in commands.items():
            if f"{line} ".startswith(f"{name} "):
                options = {option for p in command.params for option in (*p.opts, *p.secondary_opts)}
                own_words = re.split(r" -- | [|#&;]", line)[0]
                return set(re.findall(r" (--?[a-zA-Z][\w-]*)", own_words)) <= {*options, "--help"}
        return any(name.startswith(f"{line} ") for name in commands)

    code = [*FENCED.findall(text_of(page)), *re.findall(r"`([^`]+)`", prose_of(page))]
    call = re.compile(
        r"(?:^ *|[$|&*] |  |-- |\(|bin/)(?:sbridge|kubectl slurm) (?!\w+:)([a-z].*)", re.MULTILINE
    )
    lines = (f"sbridge {words.strip()}" for text in code for words in call.findall(text))
    assert [line for line in lines if not exists(line)] == []


def test_the_reference_matches_the_code():
    assert text_of(ROOT / "docs/reference.md") == reference.page(), "run: make crds"


def test_the_reference_has_every_public_name():
    public = {value for name, value in vars(names).items() if name.isupper()} - {names.GROUP, names.PREFIX}
    page = reference.page()
    assert [name for name in public if f"`{name}`" not in page] == [], "add it to MARKS in tools/reference.py"
