import pytest


@pytest.fixture
def pair(cast):
    return cast.annotator_a, cast.annotator_a2
