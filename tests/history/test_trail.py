"""The audit trail is searched, exported, and shows what was done to it past the guards."""

import csv
import hashlib
import io
import runpy
import threading
from datetime import timedelta
from importlib import import_module
from types import SimpleNamespace

import pytest
from django.apps import apps
from django.contrib.staticfiles import finders
from django.core.files.base import ContentFile
from django.core.management import CommandError, call_command
from django.db import IntegrityError, connection, transaction
from django.utils import timezone

from facedb import audit
from facedb.actions import subject_import
from facedb.actions.refiling import refile
from facedb.intake.subject_plan import SubjectChoices
from facedb.models import AuditEvent, Erasure, Job, Subject, triggers
from facedb.queries.history import Search
from facedb.trail import chain, links
from tests.sessions.work import also_annotator, session_of

check_history = SimpleNamespace(**runpy.run_path(finders.find("history/check_history.py")))
NOTE = '=Wrong patient: "P-17",\r\nsee Zoë'


@pytest.fixture
def trail(cast, django_capture_on_commit_callbacks):
    """Five sealed events of centre A. The third has a note."""
    cast.scan_a = cast.scan("P-17")
    for note in ("", "", NOTE, "", ""):
        audit.record("view.scan", cast.scan_a, by=cast.coordinator, reason=note)
    with django_capture_on_commit_callbacks(execute=True):
        chain.seal()
    return cast


def at(*positions):
    return AuditEvent.objects.filter(position__in=positions)


def exported(client, study, query=""):
    text = client.get(f"/studies/{study.pk}/history/export/{query}").getvalue().decode()
    return list(csv.DictReader(io.StringIO(text, newline="")))


def swap():
    for old, new in ((2, 9), (3, 2), (9, 3)):
        at(old).update(position=new)


def insert_third():
    for old in (5, 4, 3):
        at(old).update(position=old + 1)
    AuditEvent.objects.create(**at(2).values().get() | {"id": None, "position": 3})


def append():
    AuditEvent.objects.create(**at(2).values().get() | {"id": None, "position": None})


def rewrite():
    """As someone would who knows the recipe."""
    at(2).update(actor_name="statistician")
    digest = ""
    for position, event_id, *rest in (
        at(1, 2, 3, 4, 5).order_by("position").values_list("position", "pk", *links.FIELDS)
    ):
        at(position).update(digest=(digest := links.digest(digest, position, event_id, True, links.texts(rest))))


TAMPERINGS = {
    "actor": (lambda: at(2).update(actor_name="statistician"), "Entry 2 was changed"),
    "time": (lambda: at(2).update(created_at=timezone.now()), "Entry 2 was changed"),
    "subject": (lambda: at(2).update(subject_id=None), "Entry 2 was changed"),
    "note": (lambda: at(3).update(reason="Routine"), "note of entry 3 was changed"),
    "added note": (lambda: at(2).update(reason="Routine"), "note of entry 2 was changed"),
    "blanked note": (lambda: at(3).update(reason="", salt=""), "note of entry 3 was removed"),
    "removed": (lambda: at(2).delete(), "1 entry is missing before entry 3"),
    "reordered": (swap, "Entry 2 was changed, moved"),
    "inserted": (insert_third, "Entry 3 was changed, moved or inserted"),
    "appended": (append, "Entry 6 was not written by FaceDB"),
    "cut off": (lambda: at(4, 5).delete(), "no longer holds its entry 5"),
    "emptied": (lambda: at(1, 2, 3, 4, 5).delete(), "no longer holds its entry 5"),
    "rewritten": (rewrite, "no longer holds its entry 5"),
}


def test_each_tampering_shows_here_and_in_an_export_even_after_more_work(
    trail, client_of, django_capture_on_commit_callbacks
):
    client, noted = client_of(trail.coordinator), str(chain.head(trail.study.pk))
    assert chain.verify() == chain.Report(5, [])
    connection.check_constraints()
    triggers.remove()
    for name, (tamper, expected) in TAMPERINGS.items():
        with transaction.atomic():
            tamper()
            with django_capture_on_commit_callbacks(execute=name in ("cut off", "emptied", "rewritten")):
                audit.record_many("view.scan", [trail.scan_a] * 6, by=trail.coordinator)
                chain.seal()
            assert expected in " ".join(chain.verify().faults), name
            assert check_history.check(exported(client, trail.study), [noted])[1], name
            transaction.set_rollback(True)
    assert check_history.check(exported(client, trail.study), [noted])[1] == []


def test_an_entry_that_is_added_at_the_end_with_a_correct_digest_shows_for_good(
    trail, django_capture_on_commit_callbacks
):
    forged = AuditEvent.objects.create(**at(5).values().get() | {"id": None, "position": None, "verb": "study.locked"})
    fields = links.texts([getattr(forged, name) for name in links.FIELDS])
    digest = links.digest(at(5).get().digest, 6, forged.pk, True, fields)
    AuditEvent.objects.filter(pk=forged.pk).update(position=6, digest=digest)
    with django_capture_on_commit_callbacks(execute=True):
        audit.record("view.scan", trail.scan_a, by=trail.coordinator)
        chain.seal()
    (fault,) = chain.verify().faults
    assert "Entry 6 was not sealed by FaceDB" in fault


def test_an_event_that_is_changed_before_it_is_sealed_shows(cast):
    audit.record("view.scan", cast.scan(), by=cast.coordinator)
    connection.check_constraints()
    triggers.remove()
    AuditEvent.objects.update(target_id="another")
    assert "Entry 1 was not written by FaceDB" in chain.verify().faults[0]


def test_the_guards_let_an_event_be_sealed_once_and_no_more(trail):
    for change in ({"digest": ""}, {"position": 9}, {"reason": "", "salt": ""}, {"verb": "view.report"}):
        with pytest.raises(IntegrityError), transaction.atomic():
            at(3).update(**change)


def test_a_sealed_trail_verifies_under_another_secret_key(trail, settings):
    settings.SECRET_KEY = "another installation's"
    audit.record("view.scan", trail.scan_a, by=None)
    assert chain.verify() == chain.Report(6, [])


def test_the_digest_follows_the_documented_recipe_and_the_script_checks_a_file(trail, tmp_path, capsys):
    call_command("history", path := tmp_path / "history.csv", study=trail.study.name, user="coordinator")
    first = at(1).get()
    line = (
        f"|1|{first.pk}|yes|{first.created_at:%Y-%m-%dT%H:%M:%S.%f}+00:00|{trail.coordinator.pk}|coordinator|"
        f"{trail.study.pk}|view.scan||scan|{trail.scan_a.pk}|{trail.a.pk}|{trail.scan_a.visit.subject_id}"
    )
    fingerprint = f"1:{hashlib.sha256(line.encode()).hexdigest()}"
    assert check_history.main(path, fingerprint) == 0
    assert f"\n{chain.head(trail.study.pk)}\n" in capsys.readouterr().out

    text = path.read_bytes()
    assert b",'=" not in text and b"\"'=Wrong" in text
    for old, new in ((b",coordinator,Viewed", b",outsider,Viewed"), (b"Viewed a", b"Kept a"), (b"Wrong", b"Right")):
        path.write_bytes(text.replace(old, new, 1))
        assert check_history.main(path) == 1
    with pytest.raises(CommandError, match="exists"):
        call_command("history", path, study=trail.study.name, user="coordinator")


def test_an_erased_note_leaves_nothing_to_guess_from_and_the_trail_intact(trail, client_of):
    subject = trail.scan_a.visit.subject
    Erasure.objects.create(centre=trail.a, subject_id=subject.pk)
    audit.erase_notes(AuditEvent.objects.filter(subject_id=subject.pk), by=trail.coordinator)
    subject.delete()

    assert at(3).values_list("reason", "salt").get() == ("", "")
    assert at(3).get().reason_digest != hashlib.sha256(NOTE.encode()).hexdigest()
    assert chain.verify() == chain.Report(6, [])
    rows = exported(client_of(trail.coordinator), trail.study)
    assert "P-17" not in str(rows) and check_history.check(rows, [])[1] == []


def test_an_imports_events_know_their_centre_and_subject_and_verify(cast):
    table = ContentFile(b"subject,centre,visit,consent_analysis\n1,A,1,yes\n2,B,1,yes\n", name="t.csv")
    plan = subject_import.plan_file(cast.a, table, None, SubjectChoices(), by=cast.coordinator)
    with subject_import.prepared(plan) as publish:
        publish()
    for subject, centre in zip(Subject.objects.order_by("pseudonym"), (cast.a, cast.b), strict=True):
        verbs = AuditEvent.objects.filter(subject_id=subject.pk, centre_id=centre.pk).values_list("verb", flat=True)
        assert sorted(verbs) == ["consent.granted", "subject.created", "visit.created"]
    assert chain.verify().faults == []


def test_events_from_before_the_chain_are_completed_and_verify(cast):
    scan = cast.scan(centre=cast.b)
    old = {"study": cast.study, "verb": "scan.changed", "target_type": "scan", "target_id": scan.pk, "reason": "Why"}
    AuditEvent.objects.create(**old, actor=cast.coordinator)
    AuditEvent.objects.create(**old | {"target_type": "promotion", "target_id": "1"})
    connection.check_constraints()
    triggers.remove()
    import_module("facedb.migrations.0007_history").complete_events(apps, SimpleNamespace(connection=connection))

    assert chain.verify() == chain.Report(2, [])
    assert at(1).values_list("actor_name", "centre_id", "subject_id").get() == (
        "coordinator",
        cast.b.pk,
        scan.visit.subject_id,
    )


@pytest.mark.skipif(connection.vendor == "sqlite", reason="SQLite has one writer, so its ids commit in order.")
def test_an_event_that_commits_late_holds_nobody_up_and_is_sealed_after_newer_ones(transactional_db, cast):
    recorded, released = threading.Event(), threading.Event()

    def slow():
        with transaction.atomic():
            audit.record("study.changed", cast.study, by=None, reason="slow")
            recorded.set()
            released.wait(20)
        connection.close()

    (thread := threading.Thread(target=slow)).start()
    recorded.wait(20)
    audit.record("study.changed", cast.study, by=None, reason="quick")
    assert chain.verify() == chain.Report(1, [])
    released.set()
    thread.join()
    assert chain.verify() == chain.Report(2, [])
    assert list(AuditEvent.objects.order_by("pk").values_list("reason", "position")) == [("slow", 2), ("quick", 1)]


def test_search_finds_by_who_what_when_and_record(trail, client_of):
    other = trail.scan("P-18", trail.b)
    audit.record("download.original", other, by=trail.coordinator_b)
    trail.annotation(other)
    client, today = client_of(trail.coordinator), timezone.localdate()

    def found(**query):
        return [
            row["verb"] for row in client.get("/api/v1/history/", {"study": trail.study.pk} | query).json()["results"]
        ]

    assert found(who="Coordinator_B") == found(what="downloads") == found(record=other.pk) == ["download.original"]
    assert found(record="p-18") == found(record=other.visit.subject_id) == ["annotation.created", "download.original"]
    assert found(who="the system") == ["annotation.created", "source.created"]
    assert len(found(since=today, until=today)) == len(found(since="0001-01-01", until="9999-12-31")) == 8
    assert found(since=today + timedelta(1)) == found(until=today - timedelta(1)) == found(record="P") == []
    (row,) = exported(client, trail.study, "?what=download.original")
    assert list(row.values())[1:6] == ["coordinator_b", "Downloaded an original scan", "B", "P-18", "scan"]


def test_paging_goes_through_events_of_one_instant_without_gap_or_repeat(cast):
    now = timezone.now()
    times = [now, now, now - timedelta(1), now, now + timedelta(1), now, now]
    made = zip(times, ["view.scan", "view.report"] * 4, strict=False)
    ids = [AuditEvent.objects.create(study=cast.study, created_at=when, verb=verb).pk for when, verb in made]
    pages, before = [], None
    for _ in range(4):
        page, before = Search(what="views").page(cast.coordinator, cast.study, before, 2)
        pages.append([ids.index(each.pk) for each in page])
    assert (pages, before) == ([[4, 6], [5, 3], [1, 0], [2]], None)


def test_a_centres_coordinator_reads_only_its_events_and_a_blind_one_none_of_their_subjects(trail, client_of):
    audit.record("view.scan", trail.scan("P-18", trail.b), by=trail.coordinator)
    audit.record("study.changed", trail.study, by=trail.coordinator)
    client = client_of(trail.coordinator_b)
    (row,) = exported(client, trail.study)
    assert row["subject"] == "P-18" and "entry" not in row
    assert exported(client, trail.study, "?record=P-17") == []

    scan = trail.scan("P-19", sha256="0" * 64, preview_sha256="0" * 64)
    audit.record("view.scan", scan, by=trail.coordinator_a)
    session_of(trail, [scan], [also_annotator(trail, trail.coordinator)])
    assert {row["subject"] for row in exported(client_of(trail.coordinator), trail.study)} == {"", "P-17", "P-18"}
    # Its earlier events stay with the subject whom it leaves.
    refile(scan, trail.scan("P-20").visit, "Wrong folder", by=trail.coordinator_a)
    assert {row["subject"] for row in exported(client_of(trail.coordinator), trail.study)} == {"", "P-17", "P-18"}


def test_the_page_has_a_job_check_every_entry_and_tells_what_it_found(trail, client_of, run_jobs):
    client, url = client_of(trail.coordinator), f"/studies/{trail.study.pk}/history/"
    client.post(url + "check/")
    run_jobs()
    assert "All 6 entries are intact" in client.get(url).text
    connection.check_constraints()
    triggers.remove()
    at(2).delete()
    client.post(url + "check/")
    run_jobs()
    assert Job.objects.first().state == "failed"
    assert "1 entry is missing before entry 3" in client.get(url).text
