import pytest

from tests.operations import servers


@pytest.fixture(scope="session")
def postgres():
    with servers.postgres() as server:
        yield server


@pytest.fixture(scope="session")
def s3():
    with servers.s3() as server:
        yield server
