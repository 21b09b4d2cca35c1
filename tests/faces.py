"""Simulated faces, and a stand-in for the model that knows the truth about them."""

import io
import zipfile
from dataclasses import replace
from functools import cache

import numpy as np
from django.core.files.base import ContentFile

from facedb.actions import annotations, predictions, uploads
from facedb.queries.model_versions import builtin_model_version
from landmarking.engines.base import MeshPrediction
from landmarking.errors import NoFace
from landmarking.formats.ply import ply_bytes
from landmarking.mask import load_mask, simulate_face
from landmarking.mesh import Mesh
from tests.jobs import run_queued


@cache
def face(seed, factor=1.0):
    """A scan that is its own true dense fit, in millimetres times the factor."""
    mesh, dense = simulate_face(seed)
    return replace(mesh, vertices=dense * factor)


def face_ply(seed, factor=1.0):
    return ply_bytes(face(seed, factor))


def true_points(mesh, protocol):
    return load_mask().transfer(mesh.vertices, None, np.array([each.template_point for each in protocol.landmarks]))


def triangle_obj(size, header=""):
    """The smallest mesh. Each size makes another file."""
    return f"{header}v 0 0 0\nv {size} 0 0\nv 0 1 0\nvt 0 0\nvt 1 0\nvt 0 1\nusemtl skin\nf 1/1 2/2 3/3\n".encode()


def zipped(files):
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w", zipfile.ZIP_DEFLATED) as writer:
        for name, data in files.items():
            writer.writestr(name, data)
    return archive.getvalue()


def upload(centre, files, *, by, table=None, **options):
    """Upload {name: bytes}, run the jobs, and return the outcomes by name."""
    table = table and ContentFile(table.encode(), name="subjects.csv")
    named = [(name, ContentFile(data)) for name, data in files.items()]
    done = uploads.upload_scans(centre, named, table=table, by=by, **options)
    run_queued()
    return {outcome.name: outcome for outcome in done.outcomes.all()}


class PlantedEngine:
    """Answers as told, so that tests of storage and review do not hang on a network's weights."""

    def __init__(self):
        self.doubts = []  # for the next scans, in turn
        self.n_calls = 0

    def predict(self, scan, protocol):
        self.n_calls += 1
        if len(scan.vertices) != len(load_mask().vertices):
            raise NoFace("No face was found.")
        size = np.ptp(scan.vertices, axis=0).max()
        mm_per_unit = next((unit for unit in (1.0, 10.0, 1000.0) if 120 < size * unit < 300), None)
        doubt = self.doubts.pop(0) if self.doubts else 0.2
        return MeshPrediction(
            names=protocol.names,
            points=true_points(scan, protocol),
            radius95=np.full(len(protocol.names), 1.5 / (mm_per_unit or 1)),
            mm_per_unit=mm_per_unit,
            head_axes=np.eye(3),
            origin=np.zeros(3),
            doubt=doubt,
            reasons=("The fit is poor.",) if doubt >= 1 else (),
            dense=scan.vertices,
            dense_seen=np.ones(len(scan.vertices), dtype=bool),
        )


def fitted_scan(cast, dense, subject="S1", **options):
    """A scan that is its own dense fit, with the built-in model's name on its landmarks."""
    mesh = Mesh(dense, load_mask().triangles)
    scan = cast.scan(subject, mesh=Mesh(dense[:3], np.array([[0, 1, 2]])), **options)
    source = annotations.source_of(cast.study, builtin_model_version())
    predictions.record(scan, cast.protocol_version, source, PlantedEngine().predict(mesh, cast.protocol))
    return scan
