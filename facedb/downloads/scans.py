"""A scan's files. All but `preview_response` check access."""

import io
import zipfile
from typing import Any

from django.core.exceptions import PermissionDenied
from django.http import FileResponse, Http404
from django.shortcuts import get_object_or_404

from facedb import access, audit
from facedb.access.datasets import face_obstacle
from facedb.downloads.responses import BYTES
from facedb.models import Scan, ScanKind, User
from facedb.queries.model_versions import active_first
from facedb.queries.scans import dense_arrays
from facedb.store import files
from landmarking.formats.ply import ply_bytes
from landmarking.mesh import Mesh


def preview_response(scan: Scan) -> FileResponse:
    """The scan as a browser shows it, with nothing that tells which scan it is. The caller checks access."""
    response = FileResponse(files.stream(scan.preview_sha256), content_type=scan.preview_type)
    del response["Content-Disposition"]
    if scan.kind == ScanKind.MESH:
        response["Content-Encoding"] = "gzip"
    return response


def preview_file(scan_id: Any, *, by: User) -> FileResponse:
    scan = get_object_or_404(access.viewable_scans(by), pk=scan_id)
    audit.record("view.scan", scan, by=by)
    return preview_response(scan)


def original_file(scan_id: Any, *, by: User) -> FileResponse:
    """A mesh as it was uploaded; a zip where it has several files.

    A photograph's original is kept but never served, since its metadata may hold a name or a place.
    """
    scan = get_object_or_404(access.viewable_scans(by).filter(kind=ScanKind.MESH), pk=scan_id)
    _release(scan, "download.original", by)
    originals = list(scan.files.order_by("name"))
    if len(originals) == 1:
        return FileResponse(files.stream(scan.sha256), as_attachment=True, filename=scan.main_name, content_type=BYTES)
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w") as zipped:
        for file in originals:
            zipped.writestr(file.name.replace("../", ""), files.read(file.sha256))
    archive.seek(0)
    return FileResponse(archive, as_attachment=True, filename=f"{scan.main_name}.zip")


def dense_fit_file(scan_id: Any, *, by: User) -> FileResponse:
    """The active model's dense fit as PLY, in the scan's own frame and unit, with the template's vertex order."""
    fit = access.viewable_dense_fits(by).filter(scan=scan_id).order_by(*active_first("model_version")).first()
    if fit is None:
        raise Http404
    _release(fit.scan, "download.dense_fit", by)
    points, _, triangles = dense_arrays(fit)
    name = f"dense-fit-{fit.scan_id}.ply"
    return FileResponse(
        io.BytesIO(ply_bytes(Mesh(points, triangles))), as_attachment=True, filename=name, content_type=BYTES
    )


def _release(scan: Scan, verb: str, by: User) -> None:
    if reason := face_obstacle(by, scan):
        raise PermissionDenied(reason)
    audit.record(verb, scan, by=by)
