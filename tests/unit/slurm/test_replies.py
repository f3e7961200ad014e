import pytest

from bridge.slurm import wire
from bridge.slurm.gres import parse_gres
from bridge.slurm.replies import states_of


@pytest.mark.parametrize(
    ("text", "counts", "devices"),
    [
        ("", {}, {}),
        ("N/A", {}, {}),
        ("gpu:8(S:0-1)", {"gpu": 8}, {}),
        ("gpu:(null):0(IDX:N/A)", {}, {}),
        ("gpu:a100:3(IDX:0,2-3),nic(CNT:4)", {"gpu:a100": 3, "nic": 4}, {"gpu:a100": (0, 2, 3)}),
        ("gpu:3090(CNT:2)", {"gpu:3090": 2}, {}),
        ("gpu:1g.5gb:2,gpu:1g.5gb:1", {"gpu:1g.5gb": 3}, {}),
        ("shard:3(0/4,3/4)", {"shard": 3}, {"shard": (1,)}),
        ("bandwidth:no_consume:2K", {"bandwidth": 2048}, {}),
    ],
)
def test_gres(text, counts, devices):
    assert tuple(map(dict, parse_gres(text))) == (counts, devices)


def test_a_component_that_fails_shows_in_its_leaders_state():
    rows = {"8+1": ["NODE_FAIL", "COMPLETING"], "7+0": ["RUNNING"], "9_[1-3]": ["PENDING"], "12": ["PENDING"]}
    reply = wire.States([wire.States.Entry(*row) for row in rows.items()])
    assert states_of(reply) == {7: "NODE_FAIL,COMPLETING", 12: "PENDING"}
