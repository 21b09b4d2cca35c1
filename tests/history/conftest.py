import pytest


@pytest.fixture(autouse=True)
def _migrated(monkeypatch):
    """A command migrates first, which closes the connection that holds the test's transaction."""
    monkeypatch.setattr("facedb.management.studies.migrate", lambda: None)
