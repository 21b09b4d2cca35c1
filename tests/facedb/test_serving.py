"""Real processes: the command, the demo, and workers that are killed or wedged."""

import io
import os
import re
import signal
import sqlite3
from contextlib import closing
from urllib.request import urlopen

import pytest
from django.core.files.base import ContentFile
from django.db import connection
from PIL import Image

from facedb.actions import uploads
from facedb.jobs.watcher import Watcher
from facedb.models import Job, Scan
from tests.running import eventually, server


def test_the_demo_fills_itself_once_and_prints_new_passwords_at_each_start(tmp_path):
    printed = []
    for _ in range(2):
        with server("demo", tmp_path, "--faces", "6") as output:
            printed.append(dict(re.findall(r"^  (coordinator|annotator|statistician) +(\S+)$", output, re.MULTILINE)))
            with urlopen(re.search(r"ready at (\S+)", output)[1]) as page:
                assert b"Sign in" in page.read()

    assert len({*printed[0].values(), *printed[1].values()}) == 6
    with closing(sqlite3.connect(tmp_path / "data" / "facedb.sqlite3")) as database:
        by_kind = (
            "SELECT source.kind, count(*) FROM facedb_annotation JOIN facedb_source source ON source.id = source_id "
            "JOIN facedb_scan scan ON scan.id = scan_id WHERE scan.kind = 'mesh' GROUP BY source.kind"
        )
        counts = dict(database.execute(by_kind))
        assert counts["model"] == 6
        assert counts["person"] >= 6 * 4
        assert database.execute("SELECT DISTINCT state FROM facedb_job").fetchall() == [("done",)]


def photos(first, n):
    for index in range(first, first + n):
        out = io.BytesIO()
        Image.new("RGB", (64, index + 1)).save(out, "PNG")
        yield f"{index}.png", ContentFile(out.getvalue())


@pytest.mark.django_db(transaction=True)
def test_work_is_done_exactly_once_though_the_cluster_is_killed_and_then_wedged(cast, settings, monkeypatch, tmp_path):
    name = connection.settings_dict["NAME"]
    url = (
        f"sqlite:///{name}"
        if connection.vendor == "sqlite"
        else f"{os.environ['DATABASE_URL'].rpartition('/')[0]}/{name}"
    )
    settings.JOB_HEARTBEAT_SECONDS = 0.25
    for key, value in {"DATABASE_URL": url, "FACEDB_DATA_DIR": tmp_path, "FACEDB_HEARTBEAT_SECONDS": 0.25}.items():
        monkeypatch.setenv(key, str(value))
    monkeypatch.setenv("FACEDB_SECRET_KEY", settings.SECRET_KEY)

    def send(files):
        return Job.objects.filter(upload=uploads.upload_scans(cast.a, files, kind="radiograph", by=cast.coordinator))

    first = send(photos(0, 40))
    with Watcher() as watcher:
        eventually(Scan.objects.exists)
        os.killpg(watcher.cluster.pid, signal.SIGKILL)
        eventually(first.exclude(finished_at=None).exists)

        os.killpg(watcher.cluster.pid, signal.SIGSTOP)  # alive, and taking nothing
        second = send(photos(40, 2))
        eventually(second.exclude(finished_at=None).exists)

    assert (first.get().state, second.get().state) == ("done", "done")
    assert first.get().attempt > 1
    assert first.get().message == "40 added."
    assert Scan.objects.count() == cast.study.audit_events.filter(verb="scan.created").count() == 42
