"""Lock a study, and unlock it. `facedb.models.lock` says what a locked study refuses."""

from django.db import OperationalError, connection, transaction
from django.utils import timezone

from facedb import access, audit
from facedb.errors import Refused
from facedb.models import Study, User
from facedb.models.lock import WRITERS

MAX_REASON = 500


@transaction.atomic
def set_lock(study: Study, is_locked: bool, reason: str, *, by: User) -> Study:
    access.require(access.led_studies(by), study)
    if not 0 < len(reason := reason.strip()) <= MAX_REASON:
        raise Refused(f"Give a reason, of at most {MAX_REASON} characters.")
    if is_locked and connection.vendor == "postgresql":  # SQLite has one writer anyway
        _wait_for_writers(study)
    locked_at = timezone.now() if is_locked else None
    if not Study.objects.filter(pk=study.pk, locked_at__isnull=is_locked).update(locked_at=locked_at):
        raise Refused(f"This study is {'already' if is_locked else 'not'} locked.")
    study.locked_at = locked_at
    audit.record("study.locked" if is_locked else "study.unlocked", study, by=by, reason=reason)
    return study


def _wait_for_writers(study: Study) -> None:
    """No write that began before the lock may commit after it. Others queue behind this wait, so it is short."""
    try:
        with connection.cursor() as cursor:
            cursor.execute("SET LOCAL lock_timeout = '800ms'")
            Study.objects.select_for_update(no_key=True).get(pk=study.pk)
            cursor.execute("SELECT pg_advisory_xact_lock(%s)", [WRITERS])
    except OperationalError as error:
        if getattr(error.__cause__, "sqlstate", "") != "55P03":  # lock_not_available
            raise
        raise Refused("A long write, such as an import, is under way. Lock the study when it has finished.") from error
