"""Random heads with known correspondence: identity, age, expression and deformity."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.random import Generator

from analytics.arrays import FloatArray
from landmarking.training.makehuman import MakeHuman

SKIN, TEETH, EYEBALLS = ("M_Face", "M_BackHead"), ("M_Teeth",), ("M_ScleraLeft", "M_ScleraRight")
# Each is a set of blend shapes that move together, with its greatest weight and how often it occurs.
EXPRESSIONS = (
    (("eyeBlink",), 1.25, 0.22), (("eyeSquint", "cheekSquint"), 0.9, 0.15), (("eyeWide",), 0.8, 0.1),
    (("mouthSmile",), 0.9, 0.15), (("mouthSmile", "mouthUpperUp", "mouthLowerDown", "cheekRaiser"), 0.7, 0.06),
    (("jawOpen",), 0.35, 0.12), (("mouthPucker",), 0.7, 0.05), (("mouthFrown",), 0.9, 0.1), (("mouthPress",), 0.9, 0.1),
    (("mouthRollLower", "mouthRollUpper"), 0.45, 0.25), (("mouthShrugLower",), 0.5, 0.2), (("mouthDimple",), 0.6, 0.08),
    (("browInnerUp", "browOuterUp"), 0.9, 0.1), (("browDown",), 0.9, 0.15), (("cheekPuff",), 0.6, 0.03),
    (("jawLeft",), 0.7, 0.04), (("jawRight",), 0.7, 0.04), (("jawForward",), 0.8, 0.05), (("noseSneer",), 0.6, 0.04),
    (("mouthLeft",), 0.6, 0.03), (("mouthRight",), 0.6, 0.03), (("mouthStretch",), 0.6, 0.04),
)  # fmt: skip


@dataclass(frozen=True)
class Head:
    """Vertices in the model's topology, at adult size whatever the age."""

    vertices: FloatArray
    at_rest: FloatArray  # the same person before expression and deformity


class HeadModel:
    """The ICT-FaceKit head, widened by MakeHuman's ages and traits."""

    def __init__(self, data: Path) -> None:
        with np.load(data / "face-model" / "ict.npz") as model:
            self.neutral: FloatArray = model["neutral"].astype(float)
            self._identity = model["identity"].astype(np.float32)
            self._expression = model["expression"].astype(np.float32)
            self._expression_names = [str(name) for name in model["expression_names"]]
            self.multipie68 = model["multipie68"]
            material, triangles = model["materials"][model["triangle_material"]], model["triangles"]
        self.skin = triangles[np.isin(material, SKIN)]
        self.eyeballs = [np.unique(triangles[material == name]) for name in EYEBALLS]
        self.triangles = np.concatenate([self.skin, triangles[np.isin(material, TEETH + EYEBALLS)]])
        self.makehuman = MakeHuman(self.neutral)
        self._ages = [self.makehuman.ages(age) for age in ("baby", "child", "old")]
        self._traits = self.makehuman.traits()
        self._features = self.neutral[self.multipie68]

    def adult(self, rng: Generator, spread: float = 1.0) -> FloatArray:
        weights = (spread * rng.standard_normal(len(self._identity))).astype(np.float32)
        vertices = self.neutral + np.tensordot(weights, self._identity, 1)
        # The model leaves most lips a little apart, and a few overlapping. People at rest mostly close them.
        upper, lower = self.multipie68[[62, 66]]
        opening = self._expression[self._expression_names.index("jawOpen")]
        gap_mm = vertices[upper, 1] - vertices[lower, 1] - rng.choice([-0.3, 0.3, 1], p=[0.5, 0.35, 0.15])
        return vertices - opening * gap_mm / (opening[upper, 1] - opening[lower, 1])

    def vary(self, adult: FloatArray, rng: Generator) -> Head:
        """Give an adult at rest an age, traits, an expression and perhaps a deformity."""
        age = rng.choice(4, p=[0.1, 0.15, 0.2, 0.55])
        at_rest = adult.copy()
        if age < len(self._ages):
            at_rest += rng.uniform(0.4, 1.2) * self._ages[age][rng.integers(6)]
        for trait in rng.choice(len(self._traits), rng.integers(0, 22), replace=False):
            at_rest += rng.uniform(0, 0.7) * self._traits[trait]
        vertices = at_rest + self._express(rng)
        # Fine warps keep the networks from learning the model's own small set of shapes.
        for _ in range(rng.integers(0, 14)):
            radius_mm = rng.uniform(4, 14)
            vertices += self._bump(rng, radius_mm, rng.normal(0, 0.07 * radius_mm, 3))
        if rng.random() < 0.35:
            for _ in range(rng.integers(1, 3)):
                radius_mm = rng.uniform(10, 35)
                vertices += self._bump(rng, radius_mm, rng.normal(0, min(0.25 * radius_mm, 5), 3))
        return Head(vertices, at_rest)

    def _express(self, rng: Generator) -> FloatArray:
        moved = np.zeros_like(self.neutral)
        weak_side = rng.choice(["_L", "_R", "neither"], p=[0.1, 0.1, 0.8])
        for shapes, greatest, chance in EXPRESSIONS:
            if rng.random() > chance:
                continue
            weight = min(rng.uniform(0.2, 1) * greatest, 1)
            for name, shape in zip(self._expression_names, self._expression, strict=True):
                if name.split("_")[0] in shapes:
                    moved += shape * weight * (rng.uniform(0, 0.5) if name.endswith(weak_side) else 1)
        return moved

    def _bump(self, rng: Generator, radius_mm: float, shift_mm: FloatArray) -> FloatArray:
        centre = rng.choice(self._features) + rng.normal(0, 0.4 * radius_mm, 3)
        offset = self.neutral - centre
        bump: FloatArray = np.exp(-np.einsum("vk,vk->v", offset, offset) / (2 * radius_mm**2))[:, None] * shift_mm
        return bump
