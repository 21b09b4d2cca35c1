"""The reference landmarks, and MeshMonk run as its authors describe."""

import csv
import os
from collections import defaultdict
from pathlib import Path

import numpy as np

from analytics.geometry.procrustes import fit
from analytics.geometry.surface import Surface, interpolate
from landmarking.formats import read_mesh

DATA = Path(os.environ["FACEDB_REFERENCE_DATA"])
START = ("en_r", "en_l", "prn", "ch_r", "ch_l")


def references(folder, table="landmarks.csv"):
    points = defaultdict(dict)
    with (DATA / folder / table).open() as rows:
        for row in csv.DictReader(rows):
            points[row.get("file")][row["landmark"]] = np.array([float(row[axis]) for axis in "xyz"])
    return points


def meshmonk_landmarks(mesh, truth):
    """Start from five of the reference points, as if placed by hand; then fit rigidly and by pyramid, at defaults."""
    import meshmonk

    template = read_mesh(DATA / "scans/meshmonk/Template.obj")
    marks = references("scans/meshmonk", "template_landmarks_20.csv")[None]
    start = fit(*(np.array([points[name] for name in START]) for points in (marks, truth)), scale=True)
    faces = {"floating_faces": template.triangles.astype(np.int32), "target_faces": mesh.triangles.astype(np.int32)}
    fitted = meshmonk.pyramid_register(
        floating_features=meshmonk.features_from_vertices(start.apply(template.vertices), faces["floating_faces"]),
        target_features=meshmonk.features_from_vertices(mesh.vertices, faces["target_faces"]),
        rigid_params={},
        **faces,
    ).aligned_vertices
    surface = Surface(template.vertices, template.triangles)
    nearest, triangle = surface.closest(np.array(list(marks.values())))
    points = interpolate(fitted, template.triangles[triangle], surface.weights_at(nearest, triangle))
    return dict(zip(marks, points, strict=True))
