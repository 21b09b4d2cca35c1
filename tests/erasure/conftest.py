import pytest

from tests.erasure import world
from tests.lifecycle.studies import mean_engine


@pytest.fixture(autouse=True)
def _own_log(settings, tmp_path):
    settings.ERASURE_LOG = tmp_path / "erasures.jsonl"


@pytest.fixture
def learner():
    with mean_engine():
        yield


@pytest.fixture
def marks(cast, learner):
    return world.fill(cast)
