"""Simulated populations with a planted asymmetry, as landmarks and as fitted masks."""

from dataclasses import replace
from functools import partial

import numpy as np
from scipy.spatial.transform import Rotation

from analytics.cohort import Cohort, Scans, Source
from analytics.geometry.anatomy import mirror, pairs_by_suffix, sketch, swapped_order
from landmarking.mask import load_mask
from landmarking.surfaces import surfaces_of
from tests.analytics.studies import NAMES

PAIRS = tuple(pairs_by_suffix(NAMES))


def reflected(points):
    return mirror(points)[..., swapped_order(len(NAMES), PAIRS), :]


def faces(rng, n, *, symmetric_sd=2.0, asymmetric_sd=0.5):
    """Each SD holds for every dimension of its own subspace, and may differ by subject."""
    one, other = rng.normal(size=(2, n, len(NAMES), 3))
    return (
        sketch(NAMES)
        + np.reshape(symmetric_sd, (-1, 1, 1)) * (one + reflected(one)) / 2
        + np.reshape(asymmetric_sd, (-1, 1, 1)) * (other - reflected(other)) / 2
    )


def population(points, *, subject=None, n_repeats=1, error_sd=0.0, seed=0, **traits):
    """A scan for each configuration, placed by one model. traits: texts or numbers, one for each scan."""
    subject = np.arange(len(points)) if subject is None else np.asarray(subject)
    scan = np.repeat(np.arange(len(points)), n_repeats)
    traits = {name: np.asarray(values) for name, values in traits.items()}
    factors, numbers = ({k: v for k, v in traits.items() if v.dtype.kind == kind} for kind in "Uf")
    return Cohort(
        Scans(subject, [f"S{each}" for each in subject], None, factors, numbers),
        (Source("M", "M", "model"),),
        scan,
        0 * scan,
        points[scan] + np.random.default_rng([seed, 1]).normal(0, error_sd, points[scan].shape),
        NAMES,
        PAIRS,
    )


def swelling(place=(45, -20, 90), width_mm=14):
    """1 mm outward at one place on the left cheek, fading round it. Returns (n_vertices, 3)."""
    vertices = load_mask().vertices
    centre = vertices[np.linalg.norm(vertices - place, axis=1).argmin()]
    return np.exp(-((vertices - centre) ** 2).sum(axis=1) / (2 * width_mm**2))[:, None] * np.array([0.7, 0, 0.7])


def fitted_mask(seed, swelling_mm=0.0, *, is_mirrored=False, has_hole=False):
    """A face from the shape model, mirrored or not at random so that the population has no lean, then swollen."""
    mask, rng = load_mask(), np.random.default_rng(seed)
    points = mask.vertices + np.tensordot(rng.normal(0, 0.85, 40).astype(np.float32), mask.identity[:40], 1)
    points = points + rng.normal(0, 0.05, points.shape)
    points = mirror(points)[mask.mirror] if rng.random() < 0.5 else points
    points = points + swelling_mm * swelling()
    points = mirror(points)[mask.mirror] if is_mirrored else points
    seen = np.ones(len(points), dtype=bool)
    if has_hole:
        seen = np.linalg.norm(mask.vertices - mask.vertices[rng.integers(len(points))], axis=1) > 15
    return Rotation.from_rotvec(rng.normal(0, 1, 3)).apply(points) + rng.normal(0, 100, 3), seen


def mapped(swellings_mm, *, seed=0, mirrored=False, has_hole=False, n_faces=10**9, **traits):
    """After `n_faces` the same faces come again."""
    n = len(swellings_mm)
    fits = {
        (i, 0): partial(fitted_mask, [seed, i % n_faces], mm, is_mirrored=turned, has_hole=has_hole)
        for i, (mm, turned) in enumerate(zip(swellings_mm, np.broadcast_to(mirrored, n), strict=True))
    }
    return replace(population(np.zeros((n, len(NAMES), 3)), **traits), surfaces=surfaces_of(fits))
