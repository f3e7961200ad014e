"""The tier that runs the chart on kind, beside Slurm in containers. Run it by itself: `make kind-tests`."""

import pytest

from bridge.lab.host import LabError, require_root
from tests.kind import downloads
from tests.kind.site import KindSite


def pytest_collection_modifyitems(items):
    for item in items:
        item.add_marker(pytest.mark.timeout(900))  # the first one starts everything


def pytest_collection_finish(session):
    if not session.config.option.collectonly:
        try:
            require_root()
            downloads.install(print)
        except LabError as error:
            pytest.exit(str(error), 1)


@pytest.fixture(scope="session")
def site():
    with KindSite() as site:
        site.open()
        yield site
