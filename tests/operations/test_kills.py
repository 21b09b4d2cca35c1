import pytest

from tests.operations.kills import storm

pytestmark = pytest.mark.operations


@pytest.mark.parametrize("needs", [(), ("postgres", "s3")], ids=["sqlite", "postgres and s3"])
def test_no_kill_loses_an_acknowledged_write_or_commits_a_result_twice(needs, request, tmp_path):
    servers = map(request.getfixturevalue, needs)
    counts = storm(tmp_path, *servers, n_scans=20, n_rounds=1, is_planted=True)
    assert sum(name.startswith("kills of") for name in counts) == 4
