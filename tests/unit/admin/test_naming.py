"""Selectors, and the names that people give to `explain`, `cancel` and `resume`."""

from dataclasses import replace

import pytest

from bridge.admin.reasons import BY_CAUSE, by_reason
from bridge.admin.scope import EVERYTHING, Scope, parse_selector
from bridge.admin.snapshot import Standing
from bridge.admin.targets import Target, find
from bridge.model.decide import decide, report_on
from bridge.model.errors import Refusal
from bridge.model.job import Job, JobState
from bridge.model.marks import GangKey
from bridge.model.report import Cause
from tests.support.model import gang, pod, world


@pytest.mark.parametrize(
    ("text", "selected"),
    [
        ("app=train", True),
        (" app == train , a.io/tier!=low ", True),
        ("app in (x, train),!other", True),
        ("app notin (x,train)", False),
        ("app,missing", False),
        ("app=", False),
    ],
)
def test_selectors(text, selected):
    member = pod("p", labels={"app": "train", "a.io/tier": "high"})
    assert Scope(None, parse_selector(text)).covers("team", [member]) is selected


@pytest.mark.parametrize("text", ["=x", "a=b=c", "a in b", "a,,b", "a b"])
def test_a_malformed_selector_never_selects_everything(text):
    with pytest.raises(Refusal, match="not a label selector"):
        parse_selector(text)


def found(text, scope=EVERYTHING):
    standings = []
    for namespace, name, member in [("a", "job/x:1f3a9", "x-0"), ("a", "pod/y", "y"), ("b", "pod/x", "x")]:
        one = replace(gang([pod(member)]), key=GangKey(namespace, name))
        decision = decide(one, [], world())
        standings.append(Standing(one, decision, report_on(one, decision)))
    return [str(standing.gang.key) for standing in find(None, standings, Target(text, scope))]


@pytest.mark.parametrize("text", ["job/x", "Job/x", "jobs.batch/x", " x-0 ", "po/x-0", "a/job/x:1f3a9"])
def test_spellings_of_one_gang(text):
    assert found(text) == ["a/job/x:1f3a9"]


def test_a_name_means_one_thing_or_is_refused():
    assert found("x", Scope("b")) == ["b/pod/x"]
    assert found("y", Scope("b")) == []
    with pytest.raises(Refusal, match="a/job/x or b/pod/x"):
        found("x")
    with pytest.raises(Refusal, match="names nothing"):
        found("job/")


def test_every_cause_has_a_holder():
    assert BY_CAUSE.keys() == set(Cause) - {Cause.QUEUED}


@pytest.mark.parametrize(
    ("reason", "holder", "words"),
    [
        ("AssocGrpGRES", "limit", "show assoc tree account=phys"),
        ("QOSMaxWallDurationPerJobLimit", "limit", "ask for less"),
        ("QOSNotAllowed", "slurm", "doctor"),
        ("Priority", "priority", "scontrol top 7"),
        ("Resources", "resources", "preempts"),
        ("PartitionDown", "slurm", "state=up"),
        ("PartitionTimeLimit", "limit", "show partition gpu"),
        ("SomethingNew", "slurm", "scontrol show job 7"),
    ],
)
def test_slurms_reasons(reason, holder, words):
    found, remedy = by_reason(Job(7, JobState.PENDING, 0, account="phys", partition="gpu", reason=reason))
    assert found == holder and words in remedy
