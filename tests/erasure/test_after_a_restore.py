from contextlib import contextmanager
from datetime import date, timedelta

from django.db import transaction
from django.utils import timezone

from facedb import access
from facedb.access.accounts import live_tokens
from facedb.actions import accounts, erasure_log, exports, lock, studies
from facedb.actions.refiling import refile
from facedb.actions.withdrawals import erase
from facedb.downloads.erasures import log_file
from facedb.models import Annotation, Refiling, Scan, Study, Subject, User, Visit
from tests.cast import PASSWORD


@contextmanager
def lost_in_a_restore():
    with transaction.atomic():
        yield
        erasure_log.keep()
        transaction.set_rollback(True)


def apply_the_log():
    return erasure_log.apply(erasure_log.path().read_bytes()).notes


def test_a_restore_gives_back_no_access_that_was_taken_away_after_the_backup(cast):
    by, yesterday = cast.coordinator, timezone.localdate() - timedelta(days=1)
    revoked, kept = (accounts.create_token(name, 1, by=cast.statistician) for name in ("revoked", "kept"))
    exports.permit_faces(cast.statistician.memberships.get(), True, by=by)
    covariate = studies.add_covariate(cast.study, "town", "text", False, by=by)
    exports.release_covariate(covariate, True, by=by)
    accounts.set_identity(cast.annotator_b, "provider 1")
    lock.set_lock(cast.study, True, "Final", by=by)
    with lost_in_a_restore():
        studies.remove_member(cast.coordinator_a.memberships.get(), by=by)
        studies.set_end(cast.coordinator_b.memberships.get(), yesterday, by=by)
        accounts.revoke_token(cast.statistician.tokens.get(name="revoked"), by=cast.statistician)
        exports.permit_faces(cast.statistician.memberships.get(), False, by=by)
        exports.release_covariate(covariate, False, by=by)
        accounts.set_identity(cast.annotator_b, None)
        accounts.set_password(cast.annotator_a, "a newer, longer password")
    assert access.data_centres(cast.coordinator_a)

    assert apply_the_log() == ("annotator_a changed their password since, and must set a new one.",)

    assert not access.data_centres(cast.coordinator_a)
    assert not access.data_centres(cast.coordinator_b)
    assert (live_tokens(revoked).count(), live_tokens(kept).count()) == (0, 1)
    assert not cast.statistician.memberships.get().may_export_faces
    assert not cast.study.covariates.get().is_released
    assert User.objects.get(username="annotator_b").oidc_identity is None
    assert [user.username for user in User.objects.all() if not user.check_password(PASSWORD)] == ["annotator_a"]
    assert apply_the_log() == ()


def test_what_was_given_back_before_the_backup_stays(cast):
    by, role = cast.coordinator, cast.statistician.memberships.get()
    exports.permit_faces(role, False, by=by)
    studies.set_end(role, date(2020, 1, 1), by=by)
    accounts.set_password(cast.statistician, PASSWORD)
    erasure_log.keep()
    exports.permit_faces(role, True, by=by)
    studies.set_end(role, None, by=by)

    assert apply_the_log() == ()
    assert list(cast.statistician.memberships.values_list("may_export_faces", "ends_on")) == [(True, None)]


def test_a_study_keeps_its_last_lead_where_the_successor_is_newer_than_the_backup(cast):
    with lost_in_a_restore():
        studies.add_member(cast.study, "outsider", "coordinator", None, new_account=False, by=cast.coordinator)
        studies.remove_member(cast.coordinator.memberships.get(), by=cast.outsider)

    (said,) = apply_the_log()
    assert said.startswith("coordinator still leads Growth study")
    assert cast.study in access.led_studies(cast.coordinator)


def test_a_scan_is_not_erased_with_the_subject_whom_it_had_left(cast):
    by, typo = cast.coordinator, cast.subject("P-O17")
    scan, visit = cast.scan(typo), Visit.objects.create(subject=cast.subject("P-017"), label="1")
    cast.annotation(scan)
    with lost_in_a_restore():
        refile(Scan.objects.get(), visit, "A typo", by=by)
        erase(Subject.objects.get(pk=typo.pk), "P-O17", by=by)

    assert [apply_the_log() for _ in range(2)] == [(), ()]
    assert list(Subject.objects.values_list("pseudonym", "visits__scans")) == [("P-017", scan.pk)]
    assert (Annotation.objects.count(), Refiling.objects.count()) == (1, 1)


def test_a_scan_that_went_to_a_newer_subject_is_not_used_under_the_old_ones_consent(cast):
    cast.annotation(cast.scan("X"))
    with lost_in_a_restore():
        visit = Visit.objects.create(subject=cast.subject("Y", cast.b), label="1")
        refile(Scan.objects.get(), visit, "Wrong folder", by=cast.coordinator)
    assert access.usable_annotations(cast.statistician)

    (said,) = apply_the_log()
    assert f"of refiled-{visit.subject_id.hex[:8]} at B" in said
    assert Scan.objects.get().visit.subject_id == visit.subject_id
    assert not access.usable_annotations(cast.statistician)


def test_a_move_to_another_centre_is_repeated_from_the_first_centres_download_though_the_study_is_locked(cast):
    by, typo = cast.coordinator, cast.subject("P-O17")
    scan, visit = cast.scan(typo), Visit.objects.create(subject=cast.subject("B-017", cast.b), label="1")
    lock.set_lock(cast.study, True, "Interim", by=by)
    with lost_in_a_restore():
        lock.set_lock(cast.study, False, "A typo", by=by)
        refile(Scan.objects.get(), visit, "A typo", by=by)
        erase(Subject.objects.get(pk=typo.pk), "P-O17", by=by)
        downloaded = log_file(cast.study, by=cast.coordinator_a).getvalue()

    assert erasure_log.apply(downloaded).n_erased == 1
    assert list(visit.scans.all()) == [scan]
    assert Study.objects.get(pk=cast.study.pk).locked_at
