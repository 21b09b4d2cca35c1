import threading
from datetime import timedelta

import pytest
from django.core.files.base import ContentFile
from django.core.files.storage import default_storage
from django.db import connection, transaction

from facedb.actions import erasing, sweep
from facedb.models import Erasure, Scan
from facedb.queries.holdings import Holdings
from facedb.store import files


def is_stored(sha256):
    return default_storage.exists(files.name_of(sha256))


@pytest.fixture
def committing(transactional_db, cast):
    return cast


@transaction.atomic
def scan_of(cast, data, *subject):
    return cast.scan(*subject, sha256=files.put(data))


def test_a_kill_after_the_commit_leaves_the_files_to_the_watcher_which_spares_a_shared_one(committing):
    cast = committing
    own, shared = scan_of(cast, b"own", "P-1"), scan_of(cast, b"shared", "P-1")
    scan_of(cast, b"shared", "Q-1", cast.elsewhere)
    erasing.carry_out(Holdings.of(own.visit.subject), by=cast.coordinator)
    assert is_stored(own.sha256)
    assert Erasure.objects.get().cleaned_at is None

    sweep.tidy()

    assert [is_stored(own.sha256), is_stored(shared.sha256)] == [False, True]
    assert Erasure.objects.get().cleaned_at
    assert default_storage.listdir("loose")[1] == []


def test_the_sweep_waits_for_an_upload_that_found_the_same_bytes_stored(committing):
    cast = committing
    first = scan_of(cast, b"same", "P-1")
    erasing.carry_out(Holdings.of(first.visit.subject), by=cast.coordinator)

    def sweeping():
        sweep.sweep_files(None)
        connection.close()

    with transaction.atomic():
        sha256 = files.put(b"same")
        (thread := threading.Thread(target=sweeping)).start()
        thread.join(0.3)
        cast.scan("P-2", sha256=sha256)
    thread.join()

    assert files.read(Scan.objects.get().sha256) == b"same"


def test_what_a_rollback_or_a_kill_left_is_swept_but_nothing_that_was_committed(committing, monkeypatch):
    with transaction.atomic():
        left = files.put(b"rolled back")
        transaction.set_rollback(True)
    # As if the server had been pointed at an empty database.
    with transaction.atomic():
        unknown = files.put(b"committed")
    staged = default_storage.save("staged/0b8f2a0e-5a53-4d3b-9f0c-3f1c2b7d9e11", ContentFile(b"no row"))
    sweep.tidy()
    assert is_stored(left)
    assert default_storage.exists(staged)

    monkeypatch.setattr(sweep, "GRACE", timedelta(seconds=-1))
    sweep.tidy()

    assert [is_stored(left), default_storage.exists(staged), is_stored(unknown)] == [False, False, True]
