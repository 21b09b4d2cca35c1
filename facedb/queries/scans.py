"""Reads about scans and what the model made of them."""

import io
from typing import Any

import numpy as np
from django.db.models import Count, F, OuterRef, Q, QuerySet, Subquery

from analytics.arrays import BoolArray, ByteArray, FloatArray, IntArray
from facedb import access
from facedb.models import DenseFit, Quality, Scan, ScanKind, Study, UploadOutcome, User, Verdict
from facedb.queries.model_versions import active_first, models_in_use
from facedb.queries.subjects import consent_is
from facedb.store import files
from landmarking.formats import read_mesh_files
from landmarking.formats.image import read_image
from landmarking.isolation import isolated
from landmarking.mesh import Mesh

TO_REVIEW = (Quality.DOUBTFUL, Quality.FAILED)


def in_study(scans: QuerySet[Scan], study: Study) -> QuerySet[Scan]:
    return scans.filter(visit__subject__centre__study=study).select_related("visit__subject__centre", "scale")


def head_frame(scan: Scan) -> dict[str, Any] | None:
    """{"origin", "axes"} such that (point - origin) @ axes.T is in the head frame, where a model found a face."""
    found = scan.verdicts.filter(doubt__isnull=False).order_by("created_at")
    return found.values_list("head_frame", flat=True).last()


def stored_mesh(scan: Scan) -> Mesh:
    """For workers. The file came through this reader when it was uploaded."""
    return read_mesh_files(scan.main_name, {file.name: files.read(file.sha256) for file in scan.files.all()})


def stored_shape(scan: Scan) -> Mesh:
    """For pages: the mesh without its textures, read in a helper."""
    return isolated(read_mesh_files, scan.main_name, {scan.main_name: files.read(scan.sha256)})


def stored_scan(scan: Scan) -> Mesh | ByteArray:
    """What an engine takes: the mesh, or the upright image."""
    return stored_mesh(scan) if scan.kind == ScanKind.MESH else read_image(files.read(scan.sha256))


def dense_arrays(fit: DenseFit) -> tuple[FloatArray, BoolArray, IntArray]:
    """The fit's points, which of them lie on the scan, and its triangles."""
    with open_fit(fit.sha256) as stored:
        return stored["points"].astype(float), stored["seen"], stored["triangles"].astype(int)


def open_fit(sha256: str) -> np.lib.npyio.NpzFile:
    """A stored fit. Each of its arrays is unpacked only when it is asked for."""
    return np.lib.npyio.NpzFile(io.BytesIO(files.read(sha256)))


def review_queue(user: User, study: Study) -> QuerySet[Scan]:
    """The scans that wait for a person: failures first, then by falling doubt."""
    latest = Verdict.objects.filter(scan=OuterRef("pk")).order_by(*active_first("model_version"), "-created_at")
    return (
        in_study(access.managed_scans(user), study)
        .filter(quality__in=TO_REVIEW)
        .annotate(doubt=Subquery(latest.values("doubt")[:1]))
        .order_by("-quality", F("doubt").desc(nulls_last=True), "created_at", "pk")
    )


def twins(user: User, study: Study) -> QuerySet[UploadOutcome]:
    at_study = access.visible_twins(user).filter(upload__centre__study=study)
    return at_study.select_related("upload__centre", "twin__visit__subject__centre")


def centre_counts(user: User, study: Study) -> list[dict[str, Any]]:
    """How far each of the user's centres has come, as plain data."""
    subjects = access.visible_subjects(user).filter(centre__study=study)
    of_subjects = {"n_subjects": Count("pk"), "n_withdrawn": Count("pk", filter=consent_is("withdrawn"))}
    served = Q(kind__in={version.scan_kind for version in models_in_use(study)}) & ~Q(sha256="")
    counts = {
        "n_scans": Count("pk"),
        "n_waiting": Count("pk", filter=served & Q(quality=Quality.UNCHECKED) & ~access.withdrawn("visit__subject")),
        "n_landmarked": Count("pk", filter=served & Q(quality__in=(Quality.GOOD, Quality.ACCEPTED))),
        "n_to_review": Count("pk", filter=Q(quality__in=TO_REVIEW)),
        "n_unscaled": Count("pk", filter=lacks_scale()),
    }
    scans = in_study(access.visible_scans(user), study).values(centre=F("visit__subject__centre")).annotate(**counts)
    zeros = dict.fromkeys([*counts, "n_subjects", "n_consenting", "n_unrecorded"], 0)
    rows: dict[Any, dict[str, Any]] = {
        centre.pk: {**zeros, "centre": {"id": str(centre.pk), "name": centre.name}}
        for centre in access.data_centres(user).filter(study=study)
    }
    for row in scans:
        rows[row["centre"]].update({key: n for key, n in row.items() if key in counts})
    unrecorded = dict(subjects.filter(consent_is("unrecorded")).values_list("centre").annotate(Count("pk")))
    for centre, n_subjects, n_withdrawn in subjects.values_list("centre").annotate(**of_subjects):
        n_unrecorded = unrecorded.get(centre, 0)
        n_consenting = n_subjects - n_withdrawn - n_unrecorded
        rows[centre].update(n_subjects=n_subjects, n_consenting=n_consenting, n_unrecorded=n_unrecorded)
    return list(rows.values())


def lacks_scale() -> Q:
    """Meshes with points, and no way to give them in millimetres."""
    landmarked = Q(quality__in=(Quality.GOOD, Quality.DOUBTFUL, Quality.ACCEPTED, Quality.MANUAL))
    imported = Q(sha256="", quality=Quality.UNCHECKED)
    return Q(kind=ScanKind.MESH, scale=None) & (landmarked | imported)
