"""Who may use and change a study's norms."""

from typing import Any

from django.db.models import Count, F, OuterRef, Q, QuerySet, Subquery

from facedb.access.records import withdrawals
from facedb.access.roles import studies_at_all_centres, within_reach
from facedb.access.sessions import blind_scans
from facedb.models import Quality, Role, Scan, ScanKind, Study, User
from facedb.models.norms import NormSet


def norm_keeping_studies(user: User) -> QuerySet[Study]:
    """Norms change the z-scores of every centre, so they are kept by people who work for all of them."""
    return studies_at_all_centres(user, Role.COORDINATOR, Role.STATISTICIAN)


def listed_norms(user: User) -> QuerySet[NormSet]:
    """The norms for 3D scans whose names the user may see. Their numbers are for `readable_norms`."""
    listed = within_reach(NormSet.objects.filter(retired_at=None, protocol_version__scan_kind=ScanKind.MESH), user)
    return listed.exclude(confirmed_at=None, study__in=Study.objects.exclude(pk__in=norm_keeping_studies(user)))


def readable_norms(user: User) -> QuerySet[NormSet]:
    """Derived norms lapse once a control withdraws, is erased, or is rejected or refiled. They keep the blind."""
    controls: QuerySet[Any] = NormSet.controls.through.objects.all()
    readable = listed_norms(user)
    for scans in (
        Scan.objects.filter(visit__subject__in=withdrawals().values("subject")),
        Scan.objects.filter(quality=Quality.REJECTED),
        blind_scans(user),
    ):
        readable = readable.exclude(pk__in=controls.filter(scan__in=scans).values("normset"))
    refiled = controls.filter(scan__refilings__created_at__gt=F("normset__created_at"))
    readable = readable.exclude(pk__in=refiled.values("normset"))
    not_erased = controls.filter(normset=OuterRef("pk")).values("normset").annotate(n=Count("pk")).values("n")
    return readable.filter(Q(n_controls=0) | Q(n_controls=Subquery(not_erased)))


def usable_norms(user: User) -> QuerySet[NormSet]:
    """Those that give z-scores, with the default first."""
    return readable_norms(user).exclude(confirmed_at=None).order_by("-confirmed_at", "pk")
