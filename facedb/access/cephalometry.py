"""Who may transfer a tracing to a photograph, see where a transfer came from, and use cephalometric norms."""

from django.db.models import QuerySet

from facedb.access.records import consents, readable_annotations, usable_annotations, viewable_scans
from facedb.access.roles import managed_centres, within_reach
from facedb.access.sessions import blind_scans
from facedb.models import Annotation, NormSet, Purpose, Quality, Scan, ScanKind, SourceKind, Transfer, User


def transfer_targets(user: User) -> QuerySet[Scan]:
    """Superimposing shows both images and all their points."""
    photographs = viewable_scans(user).filter(kind=ScanKind.LATERAL_PHOTO).exclude(quality=Quality.REJECTED)
    return photographs.filter(consents("visit__subject", Purpose.ANALYSIS)).exclude(pk__in=blind_scans(user))


def transferable_tracings(user: User) -> QuerySet[Annotation]:
    """A transfer becomes the truth that models learn from and are scored on, so a model's own tracing makes none."""
    tracings = usable_annotations(user).filter(
        scan__kind=ScanKind.RADIOGRAPH, scan__visit__subject__centre__in=managed_centres(user)
    )
    return tracings.exclude(scan__sha256="").exclude(source__kind=SourceKind.MODEL)


def readable_transfers(user: User) -> QuerySet[Transfer]:
    return Transfer.objects.filter(annotation__in=readable_annotations(user))


def cephalometric_norms(user: User) -> QuerySet[NormSet]:
    """A study's own, with the default first. They come from tables, so they hold nothing of its subjects."""
    loaded = NormSet.objects.filter(retired_at=None).exclude(protocol_version__scan_kind=ScanKind.MESH)
    return within_reach(loaded, user).order_by("-confirmed_at", "pk")
