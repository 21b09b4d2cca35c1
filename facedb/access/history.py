"""Who may read which events of the audit trail. Without a study it is that of accounts."""

from django.db.models import QuerySet

from facedb.access.roles import led_studies, managed_centres
from facedb.access.sessions import blind_scans
from facedb.models import AuditEvent, Refiling, Study, User


def oversees(user: User, study: Study | None) -> bool:
    return led_studies(user).filter(pk=study.pk).exists() if study else user.is_active and user.is_superuser


def is_blind(user: User, study: Study | None) -> bool:
    return study is not None and blind_scans(user).filter(visit__subject__centre__study=study).exists()


def visible_events(user: User, study: Study | None) -> QuerySet[AuditEvent]:
    """A coordinator of some centres reads what was done to their records, and nothing of the study as a whole."""
    events = AuditEvent.objects.filter(study=study)
    if study is None:
        return events if oversees(user, None) else events.none()
    if not oversees(user, study):
        # As values, by which the database picks its index.
        events = events.filter(centre_id__in=[each.pk for each in managed_centres(user).filter(study=study)])
    # A subject's events would tell which of their scans is a repeat, and where its annotators differ.
    if is_blind(user, study):
        former = Refiling.objects.filter(scan__in=blind_scans(user)).values("from_subject_id")
        events = events.exclude(subject_id__in=blind_scans(user).values("visit__subject").union(former))
    return events
