"""Small simulated studies whose true points are planted."""

import hashlib
from dataclasses import replace
from functools import cache

import numpy as np
import pytest

from landmarking.engines import ENGINES, symmetry
from landmarking.engines.base import Example, Training, positions
from landmarking.engines.classical import tree_growing, trees
from landmarking.engines.classical.projection import Projection
from landmarking.engines.mesh3d.pipeline import MeshPipeline
from landmarking.engines.mesh3d.views import Subject
from landmarking.mask import load_mask, simulate_face
from landmarking.protocols import RATING, load_protocol
from landmarking.simulated_photo import simulate_photograph


def only(protocol, names):
    """The protocol with just these landmarks."""
    return replace(
        protocol,
        landmarks=tuple(each for each in protocol.landmarks if each.name in names),
        pairs=tuple(pair for pair in protocol.pairs if set(pair) <= set(names)),
        measurements=(),
        contours=(),
    )


NUMBERS = (9, 18, 22, 23, 27, 31, 32, 34, 36, 37, 40, 43, 46, 49, 52, 55, 58)
FRONTAL = only(load_protocol("multipie68"), [*map(str, NUMBERS), "iris_r", "iris_l"])
SOLID = only(load_protocol("face20"), ["ex_r", "ex_l", "en_r", "en_l", "prn", "sn", "ch_r", "ch_l", "ls"])


def named(load, points, seed, mm_per_unit, circle_radii=None):
    sha256 = hashlib.sha256(f"scan {seed}".encode()).hexdigest()
    return Example(load, points, f"patient-{seed:03}", mm_per_unit, circle_radii, sha256)


@cache
def photograph(seed):
    drawn = simulate_photograph(seed, height=320)
    rows = positions(load_protocol("multipie68").names, FRONTAL)
    return named(lambda: drawn.image, drawn.points[rows], seed, drawn.mm_per_pixel, drawn.circle_radii[rows])


@cache
def mesh(seed):
    scan, dense = simulate_face(seed)
    return named(lambda: scan, load_mask().transfer(dense, None, SOLID.template), seed, 1.0)


def rated(seed):
    """Any rating will do: `test_symmetry` has faces that earn theirs."""
    return replace(mesh(seed), points=np.array([[3.0 + seed % 2]]))


def training(kind, n_subjects=7, *, is_rated=False, **options):
    protocol, draw = (RATING, rated) if is_rated else (SOLID, mesh) if kind == "mesh" else (FRONTAL, photograph)
    examples = [draw(seed) for seed in range(n_subjects)]
    return Training(protocol, kind, examples[2:], examples[:2], **options)


def unseen(kind, *, is_rated=False):
    if is_rated:
        return [rated(seed) for seed in (100, 101, 102)]
    return [mesh(seed) for seed in (100, 101, 102)] if kind == "mesh" else [photograph(seed) for seed in (100, 101)]


_SURVEYS, _PROJECTIONS = {}, {}


def remembered(function, results):
    def once(*arguments, **options):
        key = next(each for each in arguments if isinstance(each, Subject)).mesh.vertices.tobytes()
        if key not in results:
            results[key] = function(*arguments, **options)
        return results[key]

    return once


@pytest.fixture(scope="module", autouse=True)
def quick():
    """Survey and project each simulated mesh only once, and grow small cascades."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(MeshPipeline, "survey", remembered(MeshPipeline.survey, _SURVEYS))
        patch.setattr(Projection, "of", remembered(Projection.of, _PROJECTIONS))
        patch.setattr(tree_growing, "LEAST_SAMPLES", 400)
        patch.setattr(trees, "USUAL", tree_growing.Setting(n_trees=40, depth=3))
        patch.setattr(trees, "GRID", [tree_growing.Setting(n_trees=10, depth=2)])
        patch.setattr(symmetry, "N_STEPS", 30)
        patch.setitem(ENGINES, "symmetry", replace(ENGINES["symmetry"], least_subjects=7))
        yield
