"""Who may see or do what in annotation sessions."""

from django.db.models import QuerySet

from facedb.models import Scan, User


def blind_scans(user: User) -> QuerySet[Scan]:
    """The scans that the user has still to annotate blind."""
    return Scan.objects.none()
