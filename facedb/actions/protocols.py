"""Put a protocol in force."""

from django.db import transaction
from django.db.models import Max

from facedb import access, audit
from facedb.actions.landmarking import queue_landmarking
from facedb.errors import Refused
from facedb.models import ProtocolVersion, ScanKind, Study, User
from landmarking.protocols import Protocol


@transaction.atomic
def adopt_protocol(study: Study, protocol: Protocol, *, by: User, scan_kind: str = "") -> ProtocolVersion:
    """Make the protocol's next version the one in force, and have the model bring its landmarks to every scan."""
    access.require(access.led_studies(by), study)
    scan_kind = scan_kind or protocol.scan_kinds[0]
    if scan_kind not in ScanKind.values:
        raise Refused(f"There is no kind of scan '{scan_kind}'.")
    Study.objects.select_for_update().get(pk=study.pk)
    latest = study.protocol_versions.filter(name=protocol.name).aggregate(n=Max("version"))["n"] or 0
    version = ProtocolVersion.objects.create(
        study=study,
        name=protocol.name,
        version=latest + 1,
        scan_kind=scan_kind,
        definition=protocol.to_dict(),
        created_by=by,
    )
    audit.record("protocol.adopted", version, by=by)
    if scan_kind == ScanKind.MESH:
        queue_landmarking(study, by=by)
    return version
