import pytest

from tests.support.cli import Cli


@pytest.fixture
def cli(another_bridge):
    return Cli(another_bridge)
