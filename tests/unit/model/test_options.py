import pytest
from hypothesis import given
from hypothesis import strategies as st

from bridge.model.access import grant
from bridge.model.errors import Refusal
from bridge.model.marks import Ending, GangKey, Outcome, Record, Stamp, Tag
from bridge.model.options import parse_options, stated
from bridge.model.queue import ServiceAccountUser
from bridge.model.units import quantity
from tests.support.model import QUEUE


@pytest.mark.parametrize(
    "spelling",
    ["90", "90m", "90M", " 90 min\r\n", "1h30m", "1.5h", "1H 30M", "90:00", "1:30:00", "0-1:30", "5400s"],
)
def test_time_limits_as_people_type_them(spelling):
    assert parse_options({"time-limit": spelling}).time_limit == 90


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"time-limit": "1:2:3:4"}, "is not a duration"),
        ({"time-limit": "-5"}, "is not a duration"),
        ({"time-limit": "9" * 30}, "more than ten years"),
        ({"Queue": "q"}, "did you mean sbridge.dev/queue"),
        ({"nice": "-10"}, "greater than or equal to 0"),
        ({"exclusive": "maybe"}, "valid boolean"),
        ({"group": "g"}, "go together"),
        ({"group": "g", "group-size": "8193"}, "less than or equal to 8192"),
        ({"job-name": "two\nlines"}, "not allowed"),
        ({"constraint": "x" * 1025}, "longer than 1024"),
    ],
)
def test_a_bad_option_is_refused_with_its_cause(options, words):
    with pytest.raises(Refusal, match=words):
        parse_options(options)


def test_our_annotations_win_over_slinkys_and_the_bridges_own_are_not_options():
    slinky = {"slurmjob.slinky.slurm.net/timelimit": "5", "slurmjob.slinky.slurm.net/qos": "low"}
    annotations = slinky | {"sbridge.dev/qos": "high", "sbridge.dev/job-id": "7", "other": "x"}
    assert stated(annotations) == {"time-limit": "5", "qos": "high"}


@pytest.mark.parametrize(
    ("text", "amount"),
    [("2", 2000), ("250m", 250), ("1.5", 1500), ("1e3", 10**6), ("1Ki", 1024000), ("1n", 1)],
)
def test_quantities(text, amount):
    assert quantity(text, 1000) == amount


def granted(queue=QUEUE, namespace="team", service_account="default", **options):
    return grant(parse_options(options), namespace, service_account, {"q": queue}, "slurm")


def test_a_service_account_can_be_charged_to_another_user():
    mapped = (ServiceAccountUser(namespace="team", name="ci", user="carol"),)
    queue = QUEUE.model_copy(update={"service_accounts": mapped})
    assert [granted(queue, service_account=name).user for name in ("ci", "default")] == ["carol", "alice"]


@pytest.mark.parametrize("user", ["root", "Slurm", "0"])
def test_nothing_is_charged_to_a_superuser(user):
    with pytest.raises(Refusal, match="never charged"):
        granted(QUEUE.model_copy(update={"user": user}))


def test_a_pod_cannot_pick_its_user_or_another_namespaces_queue():
    with pytest.raises(Refusal, match="no SlurmQueue has the user bob"):
        granted(user="bob")
    with pytest.raises(Refusal, match="ask an admin to add namespace other"):
        granted(namespace="other")


def test_marks_of_format_1_are_read_whole():
    tag = "sbridge=1 cluster=c queue=q namespace=team gang=job/train+p members=12 shape=ab anchor=cd"
    expected = Tag("c", "q", GangKey("team", "job/train+p"), 12, "ab", "cd")
    record = Record(expected, 0x1F, 99, Ending(Outcome.FAILED, 3), released=True)
    assert Tag.parse(tag + " later=word") == expected
    assert Record.parse(tag + " done=1f vacant=99 end=failed code=3 released=1") == record
    assert Stamp.parse("sbridge=1 gang=pod/a job=7 submitted=99 restarts=0 seat=2") == Stamp(
        "pod/a", 7, 99, 0, 2
    )


@given(st.text(st.characters(codec="utf-8")))
def test_any_name_survives_a_mark_as_one_word(name):
    record = Record(Tag("c", "q", GangKey("team", name), 1, "ab", "cd"))
    assert Record.parse(str(record)) == record
    assert len(str(record).split()) == 8


@given(st.text())
def test_text_that_is_no_mark_is_no_error(text):
    assert [mark.parse("sbridge=1 " + text) for mark in (Tag, Record, Stamp)] == [None] * 3
