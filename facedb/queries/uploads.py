from facedb import access
from facedb.models import Upload, UploadOutcome, User


def outcomes(upload: Upload, user: User) -> list[UploadOutcome]:
    """What became of each file, refusals first. A twin is named only to someone who may see it."""
    rows = list(upload.outcomes.select_related("scan__visit__subject", "scan__scale"))
    twins = access.visible_twins(user).filter(upload=upload).select_related("twin__visit__subject__centre")
    owners = {row.pk: row.twin.visit.subject for row in twins if row.twin}
    for row in rows:
        if owner := owners.get(row.pk):
            row.message = f"It is identical to a scan of subject {owner.pseudonym} at {owner.centre}. {row.message}"
    return sorted(rows, key=lambda row: (row.outcome != "refused", row.outcome == "ignored", not row.message))
