"""A locked study. `tests/routes/` replays every write of every route against one."""

import threading

import pytest
from django.core.files.base import ContentFile
from django.core.management import CommandError, call_command
from django.db import connection, transaction
from django.utils import timezone

from facedb.actions import subjects, uploads
from facedb.actions.lock import set_lock
from facedb.errors import Locked, Refused
from facedb.models import AuditEvent, Job, Scan, Subject, Upload, UploadFile
from landmarking.formats.ply import ply_bytes
from tests.faces import face
from tests.routes.contents import snapshot


def lock(cast, is_locked=True):
    return set_lock(cast.study, is_locked, "The data is final" if is_locked else "A typo", by=cast.coordinator)


def test_locking_and_unlocking_need_a_reason_and_are_audited(cast, client_of):
    client, subject = client_of(cast.coordinator), cast.subject()
    url = f"/studies/{cast.study.pk}/lock/"
    with pytest.raises(Refused, match="reason"):
        set_lock(cast.study, True, " ", by=cast.coordinator)
    client.post(url, {"reason": "Final"})
    # A form that was opened before someone else locked the study must not unlock it.
    assert "already locked" in client.post(url, {"reason": "Final"}).text
    assert "This study is locked" in client_of(cast.annotator_a).get(f"/studies/{cast.study.pk}/").text
    with pytest.raises(Locked):
        subjects.save_subject(subject, sex="male", by=cast.coordinator)

    client.post(url, {"reason": "A typo", "unlock": "1"})
    subjects.save_subject(subject, sex="male", by=cast.coordinator)
    assert list(AuditEvent.objects.order_by("pk").values_list("verb", "reason")) == [
        ("study.locked", "Final"),
        ("study.unlocked", "A typo"),
        ("subject.changed", ""),
    ]


def test_it_holds_against_sql_and_leaves_other_studies_and_withdrawals_alone(cast):
    cast.scan("1")
    lock(cast)
    with pytest.raises(Locked), transaction.atomic():
        connection.cursor().execute("UPDATE facedb_scan SET device = 'other'")
    cast.scan("2", cast.elsewhere)

    one = Subject.objects.filter(pseudonym="1")
    assert subjects.record_consent(one, ["analysis"], False, by=cast.coordinator) == 1
    with pytest.raises(Locked):
        subjects.record_consent(one, ["analysis"], True, by=cast.coordinator)


def test_a_file_for_an_upload_that_was_open_is_not_kept(cast, settings):
    upload = uploads.open_upload(cast.a, by=cast.coordinator)
    lock(cast)
    with pytest.raises(Locked):
        uploads.stage(Upload.objects.get(pk=upload.pk), "1.ply", ContentFile(b"ply"), by=cast.coordinator)
    assert not list(settings.MEDIA_ROOT.glob("staged/*"))


def test_a_command_says_that_the_study_is_locked(cast, tmp_path):
    (table := tmp_path / "t.csv").write_text("subject,sex\n1,f\n")
    lock(cast)
    with pytest.raises(CommandError, match="This study is locked"):
        call_command("import_subjects", table, study=cast.study.name, user="coordinator", centre="A")
    assert not Subject.objects.exists()


def test_queued_jobs_fail_with_the_reason_and_their_staged_files_are_still_cleared(cast, run_jobs, engine):
    by, scan = cast.coordinator, ply_bytes(face(0))
    table = ContentFile(b"file,subject\n1.ply,P-1\n", name="files.csv")
    uploads.upload_scans(cast.a, [("1.ply", ContentFile(scan))], table=table, by=by)
    abandoned = Upload.objects.create(centre=cast.a, created_at=timezone.now() - 2 * uploads.ABANDONED_AFTER)
    lock(cast)
    before = snapshot()
    run_jobs()

    assert list(Job.objects.values_list("state", "message")) == [("failed", str(Locked()))]
    assert {table for table, rows in snapshot().items() if rows != before[table]} == {"job"}
    Job.objects.update(finished_at=abandoned.created_at)
    uploads.clear_abandoned()
    assert not Scan.objects.exists() and not UploadFile.objects.exists() and abandoned not in Upload.objects.all()
    assert "P-1" not in str(Upload.objects.get().options)


@pytest.mark.skipif(connection.vendor == "sqlite", reason="SQLite has one writer.")
def test_no_write_that_began_before_the_lock_commits_after_it(transactional_db, cast):
    written, released = threading.Event(), threading.Event()

    def slow():
        with transaction.atomic():
            cast.subject("late")
            written.set()
            released.wait(20)
        connection.close()

    (thread := threading.Thread(target=slow)).start()
    written.wait(20)
    with pytest.raises(Refused, match="long write"):
        lock(cast)
    released.set()
    thread.join()
    assert lock(cast).locked_at
