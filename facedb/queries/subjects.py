from collections.abc import Iterable
from typing import Any

from django.db.models import Exists, OuterRef, Q, QuerySet, Subquery

from facedb import access
from facedb.models import Centre, Consent, Purpose, Subject


def with_consent(subjects: QuerySet[Subject]) -> QuerySet[Any]:
    """Add `consent_analysis`, `consent_training` and `consent_sharing`: True, False (withdrawn) or None (no record)."""
    latest = Consent.objects.filter(subject=OuterRef("pk")).order_by("-pk").values("granted")
    return subjects.annotate(
        **{f"consent_{each}": Subquery(latest.filter(purpose=each)[:1]) for each in Purpose.values}
    )


def consent_is(state: str) -> Q:
    """Of subjects whose consent to analysis is granted, withdrawn or unrecorded."""
    if state == "unrecorded":
        return Q(~Exists(Consent.objects.filter(subject=OuterRef("pk"), purpose=Purpose.ANALYSIS)))
    return access.consents("pk", Purpose.ANALYSIS) if state == "granted" else access.withdrawn("pk")


def consents_in_force(centres: Iterable[Centre], purpose: str) -> dict[str, bool]:
    """By each subject's id in hex, for those of these centres who have any word on the purpose."""
    rows = Consent.objects.filter(subject__centre__in=list(centres), purpose=purpose).order_by("pk")
    return {subject.hex: granted for subject, granted in rows.values_list("subject", "granted").iterator()}
