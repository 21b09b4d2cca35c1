"""The measures of one frontal face, as Emotrics defines them, for many faces at once."""

from dataclasses import dataclass

import numpy as np

from analytics.arrays import BoolArray, FloatArray
from analytics.palsy import face
from analytics.palsy.face import Curve

ASSUMED_IRIS_MM = 11.77
HUMAN_IRIS_MM = (7, 16)  # from microcornea to megalocornea
# Of the distance between the irises, from a newborn's to a very wide adult's. Outside it the scale is wrong.
HUMAN_PUPILS_MM = (35, 85)
WRONG_SCALE = "At this scale the pupils are {:.0f} mm apart. Check the scale and the irises."
WRONG_IRIS = "The iris on record, of {:g} mm, is no human diameter and is not used. Correct it."


def is_human_iris(diameter_mm: FloatArray | float) -> BoolArray:
    return np.logical_and(diameter_mm >= HUMAN_IRIS_MM[0], diameter_mm <= HUMAN_IRIS_MM[1])


@dataclass(frozen=True)
class Measure:
    """marked: the least difference between the sides that is highlighted. Few healthy faces reach it."""

    key: str
    label: str
    unit: str
    marked: float


MEASURES = (
    Measure("brow_height", "Brow height", "mm", 3),
    Measure("mrd1", "Marginal reflex distance 1", "mm", 1.5),
    Measure("mrd2", "Marginal reflex distance 2", "mm", 1.5),
    Measure("fissure_height", "Palpebral fissure height", "mm", 2),
    Measure("commissure_excursion", "Commissure excursion", "mm", 6),
    Measure("smile_angle", "Smile angle", "°", 7),
    Measure("dental_show", "Dental show", "mm", 2),
    # Heights are above the line through the irises, so they are negative, and the side that droops has the lesser.
    Measure("commissure_height", "Commissure height", "mm", 3.5),
    Measure("upper_lip_height", "Upper lip height", "mm", 3),
    Measure("lower_lip_height", "Lower lip height", "mm", 2.5),
)
COLUMN = {each.key: index for index, each in enumerate(MEASURES)}
IS_LENGTH = np.array([each.unit == "mm" for each in MEASURES])


def measure(faces: FloatArray, mm_per_unit: FloatArray | float = 1.0) -> FloatArray:
    """Return (..., n_measures, 2) for (..., 70, 2) faces: right, then left. NaN where a point that it needs is."""
    level = face.eye_frame(faces[..., face.IRISES, :]).apply(faces)
    iris_x = level[..., face.IRISES, :1]
    upper_lid, lower_lid = Curve.through(level, face.UPPER_LIDS), Curve.through(level, face.LOWER_LIDS)
    middle_x = (upper_lid.x[..., 1:3] + lower_lid.x[..., 1:3]).mean(axis=-1, keepdims=True) / 2

    corners, (m, u) = level[..., face.COMMISSURES, :], lip_points(level)
    from_m = corners - m[..., None, :]
    inner_gap = [Curve.through(level, lip).at(u[..., 0]) for lip in (face.INNER_LOWER_LIP, face.INNER_UPPER_LIP)]
    found = {
        "brow_height": -Curve.through(level, face.BROWS).at(iris_x)[..., 0],
        "mrd1": -upper_lid.at(iris_x)[..., 0],
        "mrd2": lower_lid.at(iris_x)[..., 0],
        "fissure_height": np.maximum(lower_lid.at(middle_x) - upper_lid.at(middle_x), 0)[..., 0],
        "commissure_excursion": np.linalg.norm(from_m, axis=-1),
        "smile_angle": 90 + np.degrees(np.arctan2(-from_m[..., 1], np.abs(from_m[..., 0]))),
        "dental_show": np.maximum(inner_gap[0] - inner_gap[1], 0),
        "commissure_height": -corners[..., 1],
        "upper_lip_height": -u[..., 1],
        "lower_lip_height": -Curve.through(level, face.LOWER_LIP).at(u[..., 0]),
    }
    values = np.stack([found[each.key] for each in MEASURES], axis=-2)
    return values * np.where(IS_LENGTH, np.asarray(mm_per_unit)[..., None], 1)[..., None]


def lip_points(level: FloatArray) -> tuple[FloatArray, FloatArray]:
    """For faces in their eye frame, M (..., 2) and each side's U (..., 2, 2).

    M is where the midline crosses the lower lip. U is on the upper lip, half as far from the commissure as that is
    from the midline.
    """
    corners, upper_lip = level[..., face.COMMISSURES, :], Curve.through(level, face.UPPER_LIP)
    midline = np.zeros((*level.shape[:-2], 1))
    m = np.concatenate([midline, Curve.through(level, face.LOWER_LIP).at(midline)], axis=-1)
    reach = np.abs(corners[..., 0]) / 2
    near, far = corners[..., 0], corners[..., 0] + reach * [1, -1]
    for _ in range(24):
        x = (near + far) / 2
        is_short = np.hypot(x - corners[..., 0], upper_lip.at(x) - corners[..., 1]) < reach
        near, far = np.where(is_short, x, near), np.where(is_short, far, x)
    return m, np.stack([x, upper_lip.at(x)], axis=-1)
