"""The database itself holds the invariants, whatever Python asks of it."""

import pytest
from django.apps import apps
from django.core.management.sql import emit_post_migrate_signal, emit_pre_migrate_signal
from django.db import IntegrityError, connection, transaction
from django.utils import timezone

from facedb.models import (
    Annotation,
    AuditEvent,
    Consent,
    DenseFit,
    Erasure,
    Job,
    Membership,
    ModelVersion,
    ProtocolVersion,
    Scale,
    Scan,
    ScanFile,
    Subject,
    Verdict,
    Visit,
)
from tests.routes import world
from tests.sessions.work import session_of


def refused(write):
    with pytest.raises(IntegrityError), transaction.atomic():
        write()
    return True


def test_frozen_rows_neither_change_nor_go(cast):
    world.fill(cast)
    for model in (Annotation, AuditEvent, Consent, DenseFit, ModelVersion, Scale, ScanFile, Verdict):
        assert refused(lambda model=model: model.objects.update(created_at=timezone.now())), model
        assert refused(lambda model=model: connection.cursor().execute(f"DELETE FROM {model._meta.db_table}")), model
    assert refused(lambda: Scan.objects.update(sha256="0" * 64))
    assert refused(lambda: ProtocolVersion.objects.update(definition={}))
    assert refused(cast.subject_a.delete)


def test_a_job_only_goes_forward(cast):
    Job.objects.create(study=cast.study, kind="x", attempt=2)
    assert refused(lambda: Job.objects.update(attempt=1))
    Job.objects.update(state="done")
    assert refused(lambda: Job.objects.update(state="queued"))


def test_rows_that_make_no_sense_are_refused(cast):
    scan = cast.scan("007")
    first = cast.annotation(scan)
    copy = {
        "scan": scan,
        "source": first.source,
        "protocol_version": first.protocol_version,
        "statuses": first.statuses,
    }

    assert refused(lambda: Annotation.objects.create(**copy, points=first.points))
    assert refused(lambda: Annotation.objects.create(**copy, points=first.points[:-4], repeat=2))
    assert refused(lambda: Scale.objects.create(scan=scan, mm_per_unit=0, basis="declared"))
    assert refused(lambda: Subject.objects.create(centre=cast.a, pseudonym="007"))
    assert refused(
        lambda: Membership.objects.create(study=cast.study, centre=cast.elsewhere, user=cast.outsider, role="annotator")
    )
    assert Subject.objects.create(centre=cast.b, pseudonym="007")


def test_an_erasure_can_remove_all_of_one_subject_and_then_the_guards_close_again(cast):
    world.fill(cast)
    cast.annotation(cast.scan_a, cast.annotation_a.source.name, supersedes=cast.annotation_a)
    session_of(cast, [cast.scan_a], [cast.annotator_a])
    kept = cast.annotation(cast.scan("stays"))

    erasure = Erasure.objects.create(centre=cast.a, subject_id=cast.subject_a.pk)
    cast.subject_a.delete()
    Erasure.objects.filter(pk=erasure.pk).update(finished_at=timezone.now())
    connection.check_constraints()

    assert list(Annotation.objects.all()) == [kept]
    assert [model.objects.count() for model in (Subject, Visit, Scan, Scale, Consent)] == [1] * 5
    assert [model.objects.count() for model in (ScanFile, DenseFit, Verdict)] == [0] * 3
    assert refused(kept.delete)
    assert refused(lambda: Erasure.objects.update(finished_at=None))


@pytest.mark.django_db(transaction=True)
def test_the_guards_are_back_after_a_migration_rebuilds_their_table(cast):
    cast.scan()
    wide = Scale._meta.get_field("basis").clone()
    wide.max_length = 11
    wide.set_attributes_from_name("basis")
    wide.model = Scale
    emit_pre_migrate_signal(0, False, "default", apps=apps, plan=[])
    with connection.schema_editor() as editor:
        editor.alter_field(Scale, Scale._meta.get_field("basis"), wide)
    assert Scale.objects.update(mm_per_unit=2) == 1
    emit_post_migrate_signal(0, False, "default", apps=apps, plan=[])

    assert refused(lambda: Scale.objects.update(mm_per_unit=3))
