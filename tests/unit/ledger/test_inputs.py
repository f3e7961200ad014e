"""What people type into `usage`, and what it hands to a spreadsheet."""

import time

import pytest

from bridge.cli.usage import spreadsheet_cell
from bridge.ledger.period import period
from bridge.ledger.prices import cost, parse_prices
from bridge.ledger.usage import parse_dimensions
from bridge.model.errors import Refusal

NOW = 1_800_000_000  # 2027-01-15T08:00:00Z


@pytest.mark.parametrize(
    "since",
    ["2h", " 120M ", "now-2hours", "2027-01-15T06:00Z", "2027-01-15t06:00:00z", "2027-01-15 07:00+01:00"],
)
def test_spellings_of_one_moment(since):
    assert period(since, "Now", NOW) == (NOW - 7200, NOW)


def test_a_date_is_local_midnight_and_the_future_is_cut_off():
    assert period("2027-01-01", "2030-01-01", NOW) == (time.mktime((2027, 1, 1, 0, 0, 0, 0, 0, -1)), NOW)


@pytest.mark.parametrize(("since", "until"), [("soon", "now"), ("30", "now"), ("", "now"), ("1h", "2h")])
def test_a_bad_period_names_its_option(since, until):
    with pytest.raises(Refusal, match="--since"):
        period(since, until, NOW)


def test_a_type_with_its_own_price_is_not_charged_twice():
    hours = {"cpu": 10, "mem": 2048, "gres/gpu": 5, "gres/gpu:a100": 2, "gres/gpu:t4": 3}

    assert cost(hours, parse_prices(["CPU = 0.1, mem=1", "gpu=10", "gpu:A100=100"])) == 1 + 2 + 30 + 200


@pytest.mark.parametrize("text", ["cpus=1", "cpu", "cpu=-1", "cpu=nan", "cpu=inf", "gpu=$2", "gpu=2,50"])
def test_a_bad_price_is_refused(text):
    with pytest.raises(Refusal, match="--price"):
        parse_prices([text])


def test_fields_to_group_by():
    assert parse_dimensions(["User, account", "user"]) == ["user", "account"]
    with pytest.raises(Refusal, match="'team'; there are account"):
        parse_dimensions(["user,team"])


@pytest.mark.parametrize(
    ("text", "cell"),
    [
        ("=1+1", "'=1+1"),
        (" @SUM(A1)", "' @SUM(A1)"),
        ("a;-2", "a;'-2"),
        ("\t+1\r\n=2", "\\t+1\\r\\n=2"),
        ("job/a-b=c", "job/a-b=c"),
        (-1.5, -1.5),
    ],
)
def test_text_stays_text_in_a_spreadsheet(text, cell):
    assert spreadsheet_cell(text) == cell
