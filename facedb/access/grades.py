"""Who may see clinical grades."""

from datetime import datetime

from django.db.models import Exists, OuterRef, Q, QuerySet

from facedb.access.records import consenting
from facedb.access.roles import data_centres
from facedb.access.sessions import blind_scans
from facedb.models import Purpose, Quality, Rating, Refiling, Scan, ScanKind, User

# An amendment keeps its place: first turns come before repeats.
IN_ORDER = ("assignment__case__session__created_at", "assignment__turn", "created_at")


def current_ratings(as_of: datetime | None = None) -> QuerySet[Rating]:
    """Everyone's, but for those that an amendment has replaced or taken back."""
    known = Rating.objects.filter(created_at__lte=as_of) if as_of else Rating.objects.all()
    same = known.filter(assignment=OuterRef("assignment"), scale_name=OuterRef("scale_name"))
    return known.filter(~Exists(same.filter(created_at__gt=OuterRef("created_at")))).exclude(value=None)


def shown_to_grader(scans: QuerySet[Scan]) -> QuerySet[Scan]:
    """For a subquery of ratings: those frontal photographs and clips that the visit had when it was graded."""
    came_later = Refiling.objects.filter(scan=OuterRef("pk"), created_at__gt=OuterRef(OuterRef("created_at")))
    earlier = scans.filter(visit=OuterRef("visit"), created_at__lte=OuterRef("created_at"))
    return earlier.filter(~Exists(came_later), kind__in=(ScanKind.FRONTAL_PHOTO, ScanKind.VIDEO))


def is_of_rejects() -> Q:
    """Of ratings: that the scan is rejected or, for a grade of a visit, all that its grader was shown."""
    shown = shown_to_grader(Scan.objects.all())
    kept = shown.exclude(quality=Quality.REJECTED).exclude(still__clip__quality=Quality.REJECTED)
    is_rejected = Exists(Scan.objects.filter(pk=OuterRef("scan"), quality=Quality.REJECTED))
    return Q(is_rejected) | Q(~Exists(kept), Exists(shown), scan=None)


def usable_ratings(user: User, as_of: datetime | None = None) -> QuerySet[Rating]:
    """As with points, annotators see none, and nobody sees those of a visit that they have still to do blind."""
    usable = current_ratings(as_of).filter(visit__subject__centre__in=data_centres(user))
    if not as_of:  # a dataset has its own rule on consent
        usable = usable.filter(~is_of_rejects(), visit__subject__in=consenting(Purpose.ANALYSIS))
    return usable.exclude(visit__in=blind_scans(user).values("visit"))
