from typing import Any

from django.db.models import OuterRef, QuerySet, Subquery

from facedb.models import Consent, Purpose, Subject


def with_consent(subjects: QuerySet[Subject]) -> QuerySet[Any]:
    """Add `consent_analysis`, `consent_training` and `consent_sharing`: True, False (withdrawn) or None (no record)."""
    latest = Consent.objects.filter(subject=OuterRef("pk")).order_by("-pk").values("granted")
    return subjects.annotate(
        **{f"consent_{each}": Subquery(latest.filter(purpose=each)[:1]) for each in Purpose.values}
    )
