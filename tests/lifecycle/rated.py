"""Planted ratings: simulated raters mark a face down by the size of a swelling on one cheek."""

import hashlib
from dataclasses import replace
from functools import cache

import numpy as np
import pytest

from analytics.geometry.procrustes import fit
from facedb.actions.annotations import named_source
from facedb.models import Rating
from landmarking.engines import ENGINES, symmetry
from landmarking.engines.base import Example
from landmarking.engines.mesh3d.mask_fit import DenseFit
from landmarking.engines.mesh3d.pipeline import MeshPipeline, Survey
from landmarking.engines.mesh3d.refinement import REFINED
from landmarking.engines.mesh3d.registration import TEMPLATE_KEYPOINTS, Registration
from landmarking.mask import load_mask
from landmarking.mesh import Mesh
from tests.analytics.populations import fitted_mask


def true_rating(number):
    return 1 + number % 5


@cache
def swollen(number):
    """3 mm for each point below 5, on either side."""
    points = fitted_mask([7, number], 3 * (5 - true_rating(number)), is_mirrored=number % 2)[0]
    return Mesh(points, load_mask().triangles)


def example(number, rating=None):
    points = np.array([[float(rating or true_rating(number))]])
    sha256 = hashlib.sha256(f"rated {number}".encode()).hexdigest()
    return Example(lambda: swollen(number), points, f"patient-{number:03}", 1.0, None, sha256)


def enrol(cast, numbers, *, centre=None, consent=("analysis", "training"), apart=0, **details):
    """Two raters stand `apart` to each side of the truth."""
    scans = []
    for number in numbers:
        scans.append(scan := cast.scan(cast.subject(f"S{number}", centre, consent, **details), mesh=swollen(number)))
        for name, side in (("R1", 1), ("R2", -1)):
            value = true_rating(number) + side * apart * (1 < true_rating(number) < 5)
            source = named_source(cast.study, name, "person", by=None)
            Rating.objects.create(visit=scan.visit, scan=scan, source=source, scale_name="symmetry", value=value)
    return scans


@pytest.fixture
def quick_scorer(monkeypatch):
    """These meshes are masks already, so none is fitted. One network trains, for short rounds."""

    def survey(pipeline, subject, **options):
        pose = fit(pipeline.mask.vertices, subject.mesh.vertices, scale=True)
        found = Registration(pose, TEMPLATE_KEYPOINTS, np.ones(len(TEMPLATE_KEYPOINTS)))
        dense = DenseFit(pose.undo(subject.mesh.vertices), np.ones(len(subject.mesh.vertices), dtype=bool))
        return Survey(found, dense, np.tile(0.01 * np.eye(3), (len(REFINED.names), 1, 1)))

    monkeypatch.setattr(MeshPipeline, "survey", survey)
    monkeypatch.setattr(symmetry, "N_NETWORKS", 1)
    monkeypatch.setitem(ENGINES, "symmetry", replace(ENGINES["symmetry"], least_subjects=7))
    monkeypatch.setattr("facedb.jobs.model_import.isolated", lambda read, data: read(data))
