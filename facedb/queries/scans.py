"""Reads about scans and what the model made of them."""

import io
from typing import Any

import numpy as np
from django.db.models import Count, Exists, F, OuterRef, Q, QuerySet, Subquery

from analytics.arrays import BoolArray, FloatArray, IntArray
from facedb import access, files
from facedb.models import DenseFit, Purpose, Quality, Scan, ScanKind, Study, UploadOutcome, User, Verdict
from landmarking.formats import read_mesh_files
from landmarking.mesh import Mesh

TO_REVIEW = (Quality.DOUBTFUL, Quality.FAILED)


def in_study(scans: QuerySet[Scan], study: Study) -> QuerySet[Scan]:
    return scans.filter(visit__subject__centre__study=study).select_related("visit__subject__centre", "scale")


def head_frame(scan: Scan) -> dict[str, Any] | None:
    """{"origin", "axes"} such that (point - origin) @ axes.T is in the head frame, where a model found a face."""
    found = scan.verdicts.filter(doubt__isnull=False).order_by("created_at")
    return found.values_list("head_frame", flat=True).last()


def stored_mesh(scan: Scan) -> Mesh:
    return read_mesh_files(scan.main_name, {file.name: files.read(file.sha256) for file in scan.files.all()})


def dense_arrays(fit: DenseFit) -> tuple[FloatArray, BoolArray, IntArray]:
    """The fit's points, which of them lie on the scan, and its triangles."""
    with np.load(io.BytesIO(files.read(fit.sha256))) as stored:
        return stored["points"].astype(float), stored["seen"], stored["triangles"].astype(int)


def review_queue(user: User, study: Study) -> QuerySet[Scan]:
    """The scans that wait for a person: failures first, then by falling doubt."""
    latest = Verdict.objects.filter(scan=OuterRef("pk")).order_by("-created_at")
    return (
        in_study(access.managed_scans(user), study)
        .filter(quality__in=TO_REVIEW)
        .annotate(doubt=Subquery(latest.values("doubt")[:1]))
        .order_by("-quality", F("doubt").desc(nulls_last=True), "created_at", "pk")
    )


def twins(user: User, study: Study) -> QuerySet[UploadOutcome]:
    """Files that were sent for one subject and already belong to another, where the user may see both."""
    return UploadOutcome.objects.filter(
        upload__in=access.visible_uploads(user), twin__in=in_study(access.managed_scans(user), study)
    ).select_related("upload__centre", "twin__visit__subject__centre")


def centre_counts(user: User, study: Study) -> list[dict[str, Any]]:
    """How far each of the user's centres has come."""
    subjects = access.visible_subjects(user).filter(centre__study=study)
    consenting = Exists(access.consenting(Purpose.ANALYSIS).filter(pk=OuterRef("pk")))
    by_subject = subjects.values_list("centre").annotate(Count("pk"), n=Count("pk", filter=consenting))
    mesh = Q(kind=ScanKind.MESH) & ~Q(sha256="")
    counts = {
        "n_scans": Count("pk"),
        "n_waiting": Count("pk", filter=mesh & Q(quality=Quality.UNCHECKED)),
        "n_landmarked": Count("pk", filter=mesh & Q(quality__in=(Quality.GOOD, Quality.ACCEPTED))),
        "n_to_review": Count("pk", filter=Q(quality__in=TO_REVIEW)),
        "n_unscaled": Count("pk", filter=lacks_scale()),
    }
    scans = in_study(access.visible_scans(user), study).values(centre=F("visit__subject__centre")).annotate(**counts)
    n_subjects = {centre: {"n_subjects": n, "n_consenting": n_consenting} for centre, n, n_consenting in by_subject}
    n_scans = {row["centre"]: row for row in scans}
    zeros = dict.fromkeys([*counts, "n_subjects", "n_consenting"], 0)
    return [
        zeros | n_subjects.get(centre.pk, {}) | n_scans.get(centre.pk, {}) | {"centre": centre}
        for centre in access.data_centres(user).filter(study=study)
    ]


def lacks_scale() -> Q:
    """Meshes with points, and no way to give them in millimetres."""
    landmarked = Q(quality__in=(Quality.GOOD, Quality.DOUBTFUL, Quality.ACCEPTED, Quality.MANUAL))
    imported = Q(sha256="", quality=Quality.UNCHECKED)
    return Q(kind=ScanKind.MESH, scale=None) & (landmarked | imported)
