import json
import shutil
from contextlib import suppress
from uuid import UUID

import pytest
from django.apps import apps
from django.core.exceptions import PermissionDenied
from django.core.files.base import ContentFile
from django.core.management import CommandError, call_command
from django.db import connection, transaction
from django.urls import reverse
from hypothesis import given, settings
from hypothesis import strategies as st

from facedb.access import consenting
from facedb.access.datasets import lapse
from facedb.actions import erasing, erasure_log, exports, lock, refiling, subject_import, sweep, uploads
from facedb.actions.datasets import freeze_successor
from facedb.actions.erasure_log import Applied
from facedb.actions.subjects import record_consent, save_subject
from facedb.actions.withdrawals import erase
from facedb.errors import Refused
from facedb.intake.subject_plan import SubjectChoices
from facedb.jobs.queue import enqueue
from facedb.jobs.runner import Superseded, claim
from facedb.models import Erasure, Scan, Subject
from facedb.queries.holdings import Holdings
from facedb.queries.lineage import withdrawal_notice
from facedb.queries.scans import stored_mesh
from facedb.queries.uses import uses_before, uses_of
from facedb.store import files
from facedb.store.columns import named_files
from facedb.trail import chain
from landmarking.formats.ply import ply_bytes
from tests.erasure.test_registry import OWN
from tests.erasure.world import PSEUDONYM, in_files, in_raw_database, in_tables, traces
from tests.faces import face
from tests.lifecycle import studies


def counts():
    return {name: apps.get_model("facedb", name).objects.count() for name in OWN}


def test_after_an_erasure_nothing_of_the_subject_is_found_and_the_rest_stands(transactional_db, cast, marks):
    by, before = cast.coordinator, counts()
    kept = files.read(cast.kept_export.sha256)
    if connection.vendor == "postgresql":
        connection.cursor().execute("ANALYZE")
    assert {name for name, _ in traces(marks, in_tables, in_files)} == set(marks)
    assert ("pseudonym", f"the file {cast.export.sha256}") in traces(marks, in_files)
    assert traces(marks, in_raw_database)

    erasure = erase(cast.subject_z, PSEUDONYM, by=by)

    assert traces(marks, in_tables, in_files, in_raw_database) == set()
    assert erasure.cleaned_at
    assert [name for name, n in counts().items() if n >= before[name]] == []
    assert Subject.objects.count() == 8
    assert all(files.read(sha256) for sha256 in named_files())
    assert len(stored_mesh(Scan.objects.get(pk=cast.stray.pk)).vertices) == 3
    assert chain.verify().faults == []
    # What never held the subject is as it was, byte for byte.
    with exports.open_export(cast.kept_export, by=by) as file:
        assert file.read() == kept

    uses = uses_before(by, erasure)
    assert [(each.name, each.is_closed) for each in uses.datasets] == [("Everyone", True)]
    assert [(each.name, each.is_in_use) for each in uses.models] == [(str(cast.model), True)]
    assert [each.what for each in uses.downloads] == ["Downloaded an export: Everyone, as archive with faces"]
    assert "has been erased" in withdrawal_notice(cast.model)
    for row in (cast.export, cast.dataset):
        row.refresh_from_db()
    with pytest.raises(Refused, match="Use the dataset's successor"):
        exports.open_export(cast.export, by=by)
    successor = freeze_successor(cast.dataset, by=by)
    assert (cast.dataset.n_subjects, successor.n_subjects, lapse(successor)) == (9, 8, "")
    assert traces(marks, in_tables) == set()


@pytest.mark.operations
def test_leaving_out_any_step_leaves_a_trace(cast, marks, monkeypatch, tmp_path, tmp_path_factory):
    sweep.sweep_files(None)  # the marks of files whose transaction, this test's own, never commits
    steps, saved, idle = erasing.STEPS, shutil.copytree(tmp_path, tmp_path_factory.mktemp("saved") / "all"), []
    for left_out in (None, *steps):
        monkeypatch.setattr(erasing, "STEPS", [step for step in steps if step is not left_out])
        with transaction.atomic():
            erasing.carry_out(Holdings.of(cast.subject_z), by=cast.coordinator)
            monkeypatch.setattr(sweep, "compact", lambda: True)
            sweep.tidy()
            idle += [] if traces(marks, in_tables, in_files) else [left_out]
            transaction.set_rollback(True)
        shutil.copytree(saved, tmp_path, dirs_exist_ok=True)
    assert idle == [None, erasing.restart_jobs]


def test_a_job_that_is_reading_the_subject_starts_again(cast):
    subject = cast.scan("P-1").visit.subject
    attempt = claim(enqueue("landmarking", "", {}, study=cast.study, centres=[cast.a], by=None).pk)
    erase(subject, "P-1", by=cast.coordinator)
    with pytest.raises(Superseded), attempt.commit():
        pass
    assert claim(attempt.job.pk)


def test_it_takes_the_pseudonym_and_a_coordinator_of_the_centre_and_works_in_a_locked_study(cast, client_of):
    subject = cast.scan("P-1").visit.subject
    lock.set_lock(cast.study, True, "Done", by=cast.coordinator)
    with pytest.raises(PermissionDenied):
        erase(subject, "P-1", by=cast.coordinator_b)
    client, url = client_of(cast.coordinator_a), reverse("subject-erase", args=[subject.pk])
    assert b"Nothing was erased" in client.post(url, {"confirm": "yes"}).content
    assert not Erasure.objects.exists()

    first, second = (client.post(url, {"confirm": "P-1"}) for _ in range(2))

    assert first.url == second.url == reverse("erasure", args=[Erasure.objects.get().pk])
    assert not Subject.objects.exists()


def test_the_old_table_and_the_old_files_do_not_bring_the_subject_back_until_they_are_added_by_hand(
    cast, run_jobs, engine
):
    by = cast.coordinator
    with transaction.atomic():
        erase(cast.subject("007"), "007", by=by)
        erasure_log.keep()
        transaction.set_rollback(True)  # a restore, from before they were enrolled
    erasure_log.apply(erasure_log.path().read_bytes())

    def check_table(centre):
        table = ContentFile(b"subject,consent_analysis\n8,yes\n7,yes\n", name="t.csv")
        subject_import.plan_file(centre, table, None, SubjectChoices(), by=by).check()

    with pytest.raises(Refused, match=r"3.*This subject was erased"):
        check_table(cast.a)
    check_table(cast.b)
    upload = uploads.upload_scans(cast.a, [("007.ply", ContentFile(ply_bytes(face(0))))], by=by)
    run_jobs()
    assert "was erased" in upload.outcomes.get().message
    assert not Subject.objects.exists()

    save_subject(Subject(centre=cast.a), pseudonym="7", by=by)
    check_table(cast.a)


def test_the_command_previews_unless_it_is_given_the_pseudonym_again(cast, capsys, monkeypatch):
    monkeypatch.setattr("facedb.management.studies.migrate", lambda: None)
    cast.scan("P-1"), cast.scan("P-1", cast.b)
    asked = ("erase", "P-1", "--study", "Growth study", "--user", "coordinator")
    with pytest.raises(CommandError, match="--centre"):
        call_command(*asked, "--confirm", "P-1")
    call_command(*asked, "--centre", "B")
    assert "To delete: their record, 1 visit, 1 scan" in capsys.readouterr().out
    assert Subject.objects.count() == 2
    call_command(*asked, "--centre", "B", "--confirm", "P-1")
    assert Subject.objects.get().centre == cast.a


def test_a_short_pseudonym_is_not_taken_for_every_such_number_nor_for_another_centres(cast):
    version = studies.protocol_of(cast.study)
    for pseudonym, centre in (("12", cast.a), ("13", cast.a), ("P-1", cast.a), ("P-1", cast.b)):
        cast.annotation(
            cast.scan(pseudonym, centre, kind="radiograph", quality_reason="P-1 or 12"), "R1", None, version
        )
    kept = [
        studies.frozen(cast, "At 12 months", where={"subject": ["13"]}),
        studies.frozen(cast, "Only P-1", centres=[cast.b.pk]),
    ]
    for pseudonym in ("12", "P-1"):
        erase(cast.a.subjects.get(pseudonym=pseudonym), pseudonym, by=cast.coordinator)
    assert [lapse(each) for each in cast.study.datasets.filter(name__in=map(str, kept))] == ["", ""]
    assert Scan.objects.get(visit__subject__centre=cast.b).quality_reason == "P-1 or 12"


def test_a_centres_coordinator_is_only_told_how_many_uses_span_other_centres(cast):
    studies.enrol(cast, [1]), studies.enrol(cast, [2], centre=cast.b)
    studies.frozen(cast, "Both"), studies.frozen(cast, "Own", centres=[cast.a.pk])
    uses = uses_of(cast.coordinator_a, Holdings.of(cast.a.subjects.get()))
    assert ([each.name for each in uses.datasets], uses.n_beyond) == (["Own"], 1)


def test_the_log_erases_again_what_a_restore_brings_back_even_a_scan_that_was_refiled_since(cast, client_of):
    by, (misfiled, kept) = cast.coordinator, (cast.scan("Other", visit=visit) for visit in "12")
    subject = cast.scan(PSEUDONYM).visit.subject
    with transaction.atomic():
        refiling.refile(misfiled, subject.visits.get(), "Wrong folder", by=by)
        erase(subject, PSEUDONYM, by=by)
        erasure_log.keep()
        downloaded = client_of(by).get(reverse("erasure-log", args=[cast.study.pk])).content
        transaction.set_rollback(True)  # the restore
    log = erasure_log.path().read_bytes()
    assert log == downloaded
    assert PSEUDONYM.encode() not in log

    with pytest.raises(Refused, match="Line 2"):
        erasure_log.apply(log + b'{"subject": 1}')
    assert Scan.objects.count() == 3
    # As Notepad would save it.
    assert [erasure_log.apply(b"\xef\xbb\xbf" + log.replace(b"\n", b"\r\n")).n_erased for _ in range(2)] == [1, 0]
    assert [*Scan.objects.all(), *Subject.objects.all()] == [kept, kept.visit.subject]
    erasure_log.keep()
    assert erasure_log.path().read_bytes() == log


def test_the_log_withdraws_again_whoever_withdrew_after_the_backup_and_nobody_who_came_back_before_it(cast):
    def record(pseudonym, purpose, granted):
        record_consent(Subject.objects.filter(pseudonym=pseudonym), [purpose], granted, by=cast.coordinator)

    left, back = (cast.subject(name, consent=("analysis", "sharing")) for name in ("left", "back"))
    record("back", "analysis", False), record("back", "analysis", True)
    with transaction.atomic():
        record("left", "analysis", False), record(cast.subject("newer").pseudonym, "analysis", False)
        erasure_log.keep()
        transaction.set_rollback(True)  # the restore

    log = erasure_log.path().read_bytes()
    assert [erasure_log.apply(log) for _ in range(2)] == [Applied(0, 1, 1), Applied(0, 0, 1)]
    erasure_log.keep()
    assert erasure_log.path().read_bytes() == log

    assert (set(consenting("analysis")), set(consenting("sharing"))) == ({back}, {left, back})
    assert left.consents.filter(granted=False).count() == 1


ODD = st.sampled_from(
    [str(UUID(int=1)), [str(UUID(int=2))], "2027-01-02T03:04:05Z", "0001-01-01T00:00+23:00", 1, None, {}, [[]]]
)


@settings(derandomize=True, max_examples=60, deadline=None)
@given(
    st.one_of(
        st.fixed_dictionaries(dict.fromkeys(("subject", "centre", "scans", "erased_at"), ODD)),
        st.fixed_dictionaries(
            dict.fromkeys(("target", "revoked_at", "ends_on"), ODD) | {"verb": st.just("member.end_set") | ODD}
        ),
    )
    .map(json.dumps)
    .map(str.encode)
    | st.binary()
)
def test_a_damaged_log_is_refused_or_read_as_it_would_be_written(data):
    with suppress(Refused):
        entries = erasure_log.read(data)
        assert erasure_log.read(b"".join(map(erasure_log.line, entries))) == entries
