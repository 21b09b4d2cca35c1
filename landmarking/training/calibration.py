"""The recipe for the 95% radii: split conformal calibration on faces that no network has seen."""

import numpy as np
import torch
from numpy.random import Generator
from scipy.optimize import brentq

from landmarking.engines.mesh3d.pipeline import MeshPipeline
from landmarking.engines.mesh3d.refinement import KINDS, PIXEL_MM
from landmarking.engines.mesh3d.verdict import Calibration
from landmarking.engines.mesh3d.views import Subject
from landmarking.errors import NoFace
from landmarking.training.faces import Faces, true_points
from landmarking.training.scanner import with_holes

COVERAGE = 0.95


@torch.inference_mode()
def calibrate(faces: Faces, pipeline: MeshPipeline, rngs: list[Generator]) -> Calibration:
    """Landmark one face per generator, and scale the radii until they hold 95% of the true points."""
    errors, covariances = [], []
    for rng in rngs:
        face = faces.draw(rng, spacing_mm=rng.uniform(1, 3), plain=rng.random() < 0.5)
        truth, on_scan = true_points(Subject(face.mesh), face.dense)
        subject = Subject(with_holes(face.mesh, rng, int(rng.integers(0, 8))))
        try:
            found = pipeline.register(subject)
        except NoFace:
            continue
        dense, covariance = pipeline.refine(
            subject, found, pipeline.fit_shape(subject, found), colour=rng.random() < 0.5
        )
        errors.append(np.where(on_scan, np.linalg.norm(dense.points - found.pose.undo(truth), axis=1), np.nan))
        covariances.append(covariance)
    error_mm = np.array(errors)

    ratio = error_mm[:, pipeline.refined_vertices] / np.sqrt(np.einsum("fnkk->fn", covariances))
    factors = [round(float(np.nanquantile(ratio[:, kind == KINDS], COVERAGE)), 3) for kind in range(len(PIXEL_MM))]

    def surplus(growth: float) -> float:
        radii = [Calibration(factors, growth).radii_mm(each, pipeline.mask.vertices[::10]) for each in covariances]
        return float((error_mm[:, ::10] < radii)[np.isfinite(error_mm[:, ::10])].mean() - COVERAGE)

    return Calibration(factors, round(brentq(surplus, 0, 2, xtol=1e-3), 3) if surplus(0) < 0 else 0.0)
