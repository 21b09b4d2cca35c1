"""An empty database gets its tables at once. They must be those that the migrations, run one by one, lead to."""

import pytest

from tests.operations.installation import Installation

pytestmark = pytest.mark.operations


@pytest.mark.parametrize("vendor", ["sqlite", "postgres"])
def test_a_new_database_is_the_same_as_one_that_took_every_migration(vendor, tmp_path, request):
    found = []
    for name, steps in {"built": [()], "migrated": [("facedb",), ()]}.items():
        url = request.getfixturevalue("postgres").new_database() if vendor == "postgres" else {}
        installation = Installation(tmp_path / name, **url)
        for arguments in steps:
            printed = installation.run("migrate", *arguments)
            assert ("Applying facedb.0002" in printed) == bool(arguments)
        found.append(installation.inside("tables"))
    assert found[0] == found[1] and len(found[0]) > 50
