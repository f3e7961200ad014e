from pathlib import Path

from bridge.model.queue import QueueSpec
from bridge.operator import crds


def test_committed_crds_match_the_models():
    committed = {path.name: path.read_text() for path in Path(__file__).parents[3].glob("crds/*.yaml")}
    assert committed == crds.files(), "run: make crds"


def test_a_duration_may_be_a_bare_number():
    assert crds.schema_of(QueueSpec)["properties"]["timeLimit"]["x-kubernetes-int-or-string"]
