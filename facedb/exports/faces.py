"""The images, meshes and dense fits of those who consent to sharing, free of their originals' names and metadata."""

import gzip
import mimetypes
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass
from uuid import UUID

import numpy as np

from analytics.cohort import plural
from facedb.access.datasets import shareable_scans
from facedb.errors import Refused
from facedb.exports import zips
from facedb.exports.allow_list import COLUMNS, Column
from facedb.exports.contents import Contents
from facedb.exports.orders import Order
from facedb.exports.tables import Listed
from facedb.models import Scan
from facedb.queries.datasets import frozen_fits
from facedb.queries.scans import open_fit, stored_mesh
from facedb.store import files
from landmarking.formats.ply import ply_bytes
from landmarking.mesh import Mesh

INDEX = (
    COLUMNS["Scan.id"],
    Column("kind", "string", "image; mesh, in mm; textured_mesh, in the scan's own unit; or dense_fit, in mm"),
    Column("file", "string", "Its path in this archive. It is in the frame of the raw coordinates"),
    Column("model", "string", "The model that made a dense fit. The vertices that the scan did not show are black"),
    Column("sha256", "string", "The file's checksum"),
)


@dataclass(frozen=True)
class Faces:
    index: Listed
    subjects: set[UUID]


def add_faces(zipped: zipfile.ZipFile, contents: Contents, order: Order) -> Faces:
    dataset = contents.dataset
    shared = shareable_scans(dataset)
    shared = shared.select_related("scan", "scale").defer("details", "covariates").order_by("pk")
    names = {UUID(model["id"]): model["name"] for model in dataset.provenance["models"]}
    fits: dict[UUID, list[tuple[UUID, str]]] = {}
    for scan_id, model, sha256, _ in frozen_fits(dataset) if order.with_fits else ():
        fits.setdefault(scan_id, []).append((model, sha256))

    rows, subjects, entries = [], set(), list(shared)
    for entry in entries:
        scan, mm_per_unit = entry.scan, entry.scale.mm_per_unit if entry.scale else 1.0
        made = [(kind, path, "", data) for kind, path, data in (_scan(scan, mm_per_unit) if order.with_scans else ())]
        for model, sha256 in fits.get(scan.pk, ()):
            path = f"dense_fits/{scan.pk}_{model.hex[:8]}.ply"
            made.append(("dense_fit", path, names[model], _fit(sha256, mm_per_unit)))
        for kind, path, model_name, data in made:
            checksum = str(zips.add(zipped, path, [data])["hash"]).removeprefix("sha256:")
            rows.append((str(scan.pk), kind, path, model_name, checksum))
            subjects.add(entry.subject_id)
        contents.progress(1 / len(entries))
    if not rows:
        raise Refused("No subject of this dataset both consents to sharing and has the files that you asked for.")
    if n_withheld := dataset.n_scans - len(entries):
        contents.notes.append(
            f"The faces of {plural(n_withheld, 'scan')} are left out: there is no consent to sharing, or the scan "
            "has been refiled to another subject."
        )
    contents.notes.append("This archive shows faces, which identify people. Keep it as you would their names.")
    return Faces(Listed(INDEX, rows), subjects)


def _scan(scan: Scan, mm_per_unit: float) -> Iterator[tuple[str, str, bytes]]:
    """Never the original: its comments, texture names and tags may hold a name, a date or a place."""
    if not scan.preview_sha256:
        return
    if scan.n_dimensions == 2:
        yield (
            "image",
            f"scans/{scan.pk}{mimetypes.guess_extension(scan.preview_type) or ''}",
            files.read(scan.preview_sha256),
        )
        return
    mesh = stored_mesh(scan)
    yield (
        "mesh",
        f"scans/{scan.pk}.ply",
        ply_bytes(Mesh(mesh.vertices * mm_per_unit, mesh.triangles, colours=mesh.colours)),
    )
    if scan.is_textured:
        yield "textured_mesh", f"scans/{scan.pk}.glb", gzip.decompress(files.read(scan.preview_sha256))


def _fit(sha256: str, mm_per_unit: float) -> bytes:
    with open_fit(sha256) as stored:
        colours = np.repeat(np.where(stored["seen"], 200, 0).astype(np.uint8)[:, None], 3, axis=1)
        return ply_bytes(Mesh(stored["points"] * mm_per_unit, stored["triangles"], colours=colours))
