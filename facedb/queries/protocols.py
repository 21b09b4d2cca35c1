from facedb.models import ProtocolVersion, ScanKind, Study


def current_protocol(study: Study, scan_kind: str = ScanKind.MESH) -> ProtocolVersion | None:
    return study.protocol_versions.filter(scan_kind=scan_kind).order_by("created_at", "version").last()
