"""Backups, restored by the command into other installations."""

import shutil
import sqlite3
from contextlib import closing
from pathlib import Path
from urllib.parse import urlsplit

import pytest

from tests.operations.installation import Installation, ask
from tests.running import eventually

pytestmark = pytest.mark.operations


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    site = Installation(tmp_path_factory.mktemp("original"))
    site.cast, site.backup = site.inside("small_study"), site.folder / "study.backup"
    site.run("backup", site.backup)
    site.figures = site.inside("figures")
    assert [name.split()[0] for name in site.figures][-3:] == ["dashboard", "dashboard", "dataset"]
    return site


def test_a_study_moves_to_postgresql_and_s3_and_back_with_the_same_figures(original, postgres, s3, tmp_path):
    with Installation(tmp_path / "there", **postgres.new_database(), **s3.new_store()) as there:
        assert there.run("restore", original.backup).count(": sound") == 4
        there.run("backup", second := tmp_path / "second.backup")
        assert there.inside("figures") == original.figures

        server = there.serve("--no-workers", FACEDB_SECRET_KEY=(there.data / "secret-key").read_text())
        there.wait_until_ready()
        (export,) = ask(server, original.cast["token"], "GET", "/api/v1/exports/").json()["results"]
        download = ask(server, original.cast["token"], "GET", urlsplit(export["url"]).path)
        assert download.data == (original.data / "files" / export["sha256"][:2] / export["sha256"]).read_bytes()

    back = Installation(tmp_path / "back")
    assert back.run("restore", second).count(": sound") == 4
    assert back.inside("figures") == original.figures


def test_a_restore_replaces_nothing_and_erases_again_whoever_was_erased_since(original, tmp_path):
    shutil.copytree(original.data, tmp_path / "lost" / "data")
    lost, new = Installation(tmp_path / "lost"), Installation(tmp_path / "new")
    lost.run("backup", backup := tmp_path / "before.backup")
    lost.inside("erase", original.cast["subject"])

    (lost.data / "facedb.sqlite3").rename(tmp_path / "elsewhere.sqlite3")
    assert "holds files" in lost.run("restore", backup, fails=True)
    (bad_log := tmp_path / "bad.jsonl").write_text("not a log")
    assert "Line 1" in new.run("restore", backup, "--erasures", bad_log, fails=True)
    cut_off = new.start("restore", str(backup))
    eventually(lambda: any(new.data.glob("files/??/*")))
    cut_off.kill()
    assert "has not finished" in new.run("workers", fails=True)

    printed = new.run("restore", backup)
    assert ": 1 subject erased again" in printed
    assert printed.count(": sound") == 4
    assert "Zoë 5".encode() not in (database := (new.data / "facedb.sqlite3").read_bytes())
    assert "Zoë 4".encode() in database


def test_a_backup_of_the_first_format_and_schema_still_opens(tmp_path):
    """It holds a simulated study, and was made before most of today's migrations. It must never be made anew."""
    site = Installation(tmp_path)
    printed = site.run("restore", Path(__file__).with_name("first-format.backup"))
    assert printed.count(": sound") == 4
    assert "Datasets (1)" in printed
    with closing(sqlite3.connect(site.data / "facedb.sqlite3")) as database:
        assert database.execute("SELECT pseudonym FROM facedb_subject ORDER BY 1").fetchall() == [("S1",), ("Zoë",)]


def test_a_bucket_that_anyone_can_read_is_refused(s3, tmp_path):
    assert "Anyone can read" in Installation(tmp_path, **s3.new_store("public")).run("workers", fails=True)
