"""Of all the points on a scan, those that stand for it now."""

from uuid import UUID

from django.db.models import Case, QuerySet, When

from facedb.access import is_current
from facedb.models import Annotation, ProtocolVersion, SourceKind
from facedb.queries.model_versions import active_first

PREFERENCE = (SourceKind.TRANSFER, SourceKind.CONSENSUS, SourceKind.PERSON, SourceKind.MODEL, SourceKind.TOOL)


def current_annotations(annotations: QuerySet[Annotation], version: ProtocolVersion) -> dict[UUID, Annotation]:
    """Choose one annotation for each scan, among those that an access rule allows, and return them by scan.

    That is a transfer, else a consensus, the newest person's, the active model's, another model's, or a tool's. It may
    be of an earlier protocol version: `Placement.of(annotation, version.protocol)` has what still means the same.
    """
    preference = Case(*(When(source__kind=kind, then=rank) for rank, kind in enumerate(PREFERENCE)))
    candidates = annotations.filter(
        is_current(),
        protocol_version__study=version.study_id,
        protocol_version__scan_kind=version.scan_kind,
        protocol_version__track=version.track,
        frame=0,
    ).order_by(preference, *active_first("source__model_version"), "-protocol_version__created_at", "-created_at")
    found: dict[UUID, Annotation] = {}
    for annotation in candidates.select_related("source").prefetch_related("protocol_version"):
        found.setdefault(annotation.scan_id, annotation)
    return found
