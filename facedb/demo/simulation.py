"""People who do not exist, and annotators who are a program."""

from dataclasses import dataclass
from datetime import date, timedelta

import numpy as np

from analytics.arrays import FloatArray
from analytics.geometry.procrustes import fit
from landmarking.formats.csv_writing import csv_bytes
from landmarking.formats.ply import ply_bytes
from landmarking.mask import load_mask, simulate_face
from landmarking.protocols import Protocol

CENTRES = ("A", "B", "C")
EXPERT = "Simulated expert"
BIASED_CENTRE, BIASED_LANDMARKS, BIAS_MM = "C", ("sbal_l", "sbal_r"), 2.0
N_REPEATS = 2
FIRST_DAY, REPEAT_GAP_DAYS = date(2024, 1, 8), 14  # a face a day from then on
# Standard deviations along each axis: of one click, and of a rater's own reading of one face.
CLICK_MM = {"expert": 0.3, "annotator": 0.45}
READING_MM = 0.25
# Points on smooth surfaces are harder to place.
HARDER = {"g": 1.7, "pg": 1.7, "gn": 2.0, "sl": 1.3, "n": 1.3}


@dataclass(frozen=True)
class Person:
    seed: int
    centre: str
    ply: bytes
    landmarks: FloatArray  # the truth
    down: FloatArray  # in the scan's frame

    @property
    def pseudonym(self) -> str:
        return f"SIM-{self.seed + 1:03}"

    @property
    def file_name(self) -> str:
        return f"{self.pseudonym}.ply"


def person(seed: int, centre: str, protocol: Protocol) -> Person:
    mask = load_mask()
    mesh, dense = simulate_face(seed)
    landmarks = mask.transfer(dense, None, np.array([landmark.template_point for landmark in protocol.landmarks]))
    origin, below = fit(mask.vertices, dense).apply(np.array([[0.0, 0, 0], [0, -1, 0]]))
    return Person(seed, centre, ply_bytes(mesh), landmarks, below - origin)


def subject_table(people: list[Person]) -> bytes:
    """Sex and age are drawn apart from the face, so they explain nothing about it."""
    rows = []
    for each in people:
        rng = np.random.default_rng([each.seed, 1])
        rows.append([each.file_name, each.pseudonym, rng.choice(["female", "male"]), rng.integers(18, 70)])
    return csv_bytes(["file", "subject", "sex", "age"], rows)


def landmark_table(people: list[Person], protocol: Protocol) -> bytes:
    """Each face is placed twice by the expert, who works at every centre, and twice by its own centre's annotator."""
    difficulty = np.array([[HARDER.get(name, 1.0)] for name in protocol.names])
    biased = np.isin(protocol.names, BIASED_LANDMARKS)[:, None]
    rows = []
    for each in people:
        rng = np.random.default_rng([each.seed, 2])
        for role, rater in {"expert": EXPERT, "annotator": f"Simulated annotator {each.centre}"}.items():
            aim = each.landmarks + rng.normal(0, READING_MM, each.landmarks.shape) * difficulty
            if role == "annotator" and each.centre == BIASED_CENTRE:
                aim += BIAS_MM * each.down * biased
            for repeat in range(1, N_REPEATS + 1):
                points = aim + rng.normal(0, CLICK_MM[role], aim.shape) * difficulty
                day = FIRST_DAY + timedelta(each.seed + REPEAT_GAP_DAYS * (repeat - 1))
                for name, point in zip(protocol.names, points.round(3).tolist(), strict=True):
                    rows.append([each.centre, each.pseudonym, rater, repeat, day, name, *point])
    return csv_bytes(["centre", "subject", "rater", "repeat", "placed_on", "landmark", "x", "y", "z"], rows)
