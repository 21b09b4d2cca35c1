from collections.abc import Iterable

from django.db.models import Case, QuerySet, When

from facedb import access
from facedb.models import Upload, UploadOutcome, User


def in_order(upload: Upload) -> QuerySet[UploadOutcome]:
    """What became of each file, refusals first."""
    rank = Case(When(outcome="refused", then=0), When(outcome="ignored", then=2), default=1)
    return upload.outcomes.order_by(rank, Case(When(message="", then=1), default=0), "name")


def outcomes(upload: Upload, user: User, some: Iterable[UploadOutcome] | None = None) -> list[UploadOutcome]:
    """All, or some. A twin is named only to someone who may see it."""
    rows = list(in_order(upload) if some is None else some)
    twins = access.visible_twins(user).filter(upload=upload).select_related("twin__visit__subject__centre")
    owners = {row.pk: row.twin.visit.subject for row in twins if row.twin}
    for row in rows:
        if owner := owners.get(row.pk):
            row.message = f"It is identical to a scan of subject {owner.pseudonym} at {owner.centre}. {row.message}"
    return rows
