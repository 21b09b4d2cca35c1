"""Twins who do not exist, whose faces have a planted heritability."""

from dataclasses import dataclass
from functools import cache

import numpy as np

from analytics.arrays import FloatArray
from analytics.geometry.procrustes import align
from analytics.lazy import spatial
from landmarking.asymmetry.mapping import vertex_areas
from landmarking.mask import load_mask

NOSE_H2, ELSEWHERE_H2 = 0.9, 0.3


@dataclass(frozen=True)
class Twin:
    """points: the mask's vertices in mm, posed as in a scanner."""

    family: int
    number: int
    zygosity: str
    sex: str
    age: int
    points: FloatArray


@cache
def planted_heritability() -> FloatArray:
    """For each vertex: highest at the tip of the nose, and fading from there."""
    vertices = load_mask().vertices
    return ELSEWHERE_H2 + (NOSE_H2 - ELSEWHERE_H2) * _around(vertices[vertices[:, 2].argmax()], 35)


def twin_pair(family: int, seed: int = 0) -> list[Twin]:
    """Even families are identical twins. Men are larger with a stronger chin, and the cheeks sink with age."""
    mask, rng, h2 = load_mask(), np.random.default_rng([seed, family]), planted_heritability()[:, None]
    zygosity, sex, age = ("mz", "dz")[family % 2], str(rng.choice(["female", "male"])), int(rng.integers(18, 70))
    shared, *draws = rng.normal(0, 0.7, (5, len(mask.identity)))
    genes = [shared if zygosity == "mz" else (shared + own) / np.sqrt(2) for own in draws[:2]]
    genetic, chance = np.tensordot(np.array([genes, draws[2:]], dtype=np.float32), _modes(), 1)
    chin, cheeks = _effects()
    common = mask.vertices + (sex == "male") * (5 * chin + 0.04 * mask.vertices) + (age - 44) / 25 * 4 * cheeks
    twins = []
    for number in (0, 1):
        face = common + np.sqrt(h2) * genetic[number] + np.sqrt(1 - h2) * chance[number]
        posed = face @ spatial.transform.Rotation.from_rotvec(rng.normal(0, 0.12, 3)).as_matrix() + rng.normal(0, 25, 3)
        twins.append(Twin(family, number + 1, zygosity, sex, age, posed))
    return twins


@cache
def _modes() -> FloatArray:
    """The shape model's, less the pose and size that a superimposition would spread over the whole face."""
    mask = load_mask()
    fitted = align(mask.vertices + mask.identity, mask.vertices, weights=vertex_areas(), scale=True)
    return (fitted - mask.vertices).astype(np.float32)


@cache
def _effects() -> tuple[FloatArray, FloatArray]:
    mask = load_mask()
    chin, left, right = (mask.vertices[mask.regions[name]].mean(axis=0) for name in ("chin", "cheek_l", "cheek_r"))
    return np.outer(_around(chin, 20), [0, -0.5, 1]), np.outer(_around(left, 20) + _around(right, 20), [0, -0.7, -0.7])


def _around(place: FloatArray, width_mm: float) -> FloatArray:
    return np.asarray(np.exp(-((load_mask().vertices - place) ** 2).sum(axis=1) / (2 * width_mm**2)))
