"""What the shape explorer's page draws: scores, covariates, and a face with the ways in which it can change."""

import base64
import json
from dataclasses import dataclass
from typing import Any

import numpy as np

from analytics.arrays import FloatArray
from analytics.attachments import Attachment
from analytics.morphometrics.components import Components
from analytics.morphometrics.features import Described, adjusted
from analytics.morphometrics.shapes import Shapes
from analytics.morphometrics.skins import Skin, landmark_skin, own_skin
from analytics.population.design import CONTROLS
from analytics.reports.html import EXPLORER
from analytics.results import plain
from analytics.selection import CENTROID_SIZE, is_known, levels

MOST_COVARIATE_AXES, SMALLEST_GROUP = 30, 3


@dataclass(frozen=True)
class Slider:
    """At a value, the face is `start + (value - origin) * step`. marks: values that have a name."""

    kind: str
    label: str
    start: FloatArray
    step: FloatArray
    origin: float
    limits: tuple[float, float]
    marks: dict[str, float]
    unit: str = ""
    covariate: str = ""


def explorer_files(described: Described, components: Components) -> list[Attachment]:
    """Return the file for everyone and, for dense fits, the one for those who may see faces.

    With a subject's scores, a dense mean and its components would rebuild that subject's face.
    """
    shapes, n = described.shapes, len(components)
    sliders = _component_sliders(described, components) + _covariate_sliders(described)[:MOST_COVARIATE_AXES]
    scans = shapes.cohort.scans
    common = {
        "unit": shapes.cohort.unit,
        "labels": [scans.labels[scan] for scan in shapes.scans],
        "scans": scans.keys and [scans.keys[scan] for scan in shapes.scans],
        "components": [
            {"name": f"PC{index + 1}", "share": share, "scores": plain(np.round(scores / scores.std(ddof=1), 3))}
            for index, (share, scores) in enumerate(zip(components.shares[:n], components.scores.T, strict=True))
        ],
        "covariates": {name: plain(shapes.column(name)) for name in _covariates(shapes)},
    }
    files = [_file(common | {"follows": "landmarks", "withheld": shapes.shows_faces}, sliders, landmark_skin(shapes))]
    if shapes.shows_faces:
        files.append(_file(common | {"follows": shapes.kind, "withheld": False}, sliders, own_skin(shapes)))
    return [Attachment(EXPLORER, "", content, shows_faces=index > 0) for index, content in enumerate(files)]


def _covariates(shapes: Shapes) -> list[str]:
    scans = shapes.cohort.scans
    names = [*(name for name in scans.factors if levels(shapes.cohort, name)), *scans.numbers]
    return list(dict.fromkeys([*filter(shapes.varies, names), *[CENTROID_SIZE] * shapes.has_scale]))


def _component_sliders(described: Described, components: Components) -> list[Slider]:
    steps = described.change(components.scores / components.scores.std(axis=0, ddof=1))
    mean, marks = described.mean, {"−2 SD": -2.0, "Mean": 0.0, "+2 SD": 2.0}
    return [Slider("component", f"PC{i + 1}", mean, step, 0, (-3, 3), marks, "SD") for i, step in enumerate(steps)]


def _covariate_sliders(described: Described) -> list[Slider]:
    shapes, sliders = described.shapes, []
    for name in _covariates(shapes):
        values = shapes.column(name)
        rows = np.flatnonzero(is_known(values))
        others = [each for each in described.recipe.adjustment.names if each != name]
        found, counts = np.unique(values[rows], return_counts=True)
        if is_number := values.dtype.kind == "f":
            columns = values[rows, None]
        else:
            order = np.lexsort((-counts, ~np.isin(np.char.lower(found), list(CONTROLS))))
            found = found[order][counts[order] >= SMALLEST_GROUP]
            rows = rows[np.isin(values[rows], found)]
            columns = (values[rows, None] == found[1:]) * 1.0
        if len(found) < 2 or len(rows) < SMALLEST_GROUP + 2 * len(others):
            continue
        rest = adjusted(shapes.take(rows), others, columns) if others else columns
        weights = np.zeros((len(shapes), columns.shape[1]))
        weights[rows] = np.linalg.pinv(rest - rest.mean(axis=0), rcond=1e-9).T
        if np.linalg.norm(rest - rest.mean(axis=0)) < 1e-6 * np.linalg.norm(columns):
            continue  # it cannot be told from what is adjusted for
        steps = described.weighted(weights)
        here = described.weighted(np.isin(np.arange(len(shapes)), rows)[:, None] / len(rows))[0]
        if is_number:
            low, middle, high = float(found[0]), float(columns.mean()), float(found[-1])
            marks = {"Lowest": low, "Mean": middle, "Highest": high}
            sliders.append(Slider("number", name, here, steps[0], middle, (low, high), marks, covariate=name))
            continue
        start = here - np.tensordot(columns.mean(axis=0), steps, 1)
        for level, step in zip(found[1:].tolist(), steps, strict=True):
            marks = {str(found[0]): 0.0, level: 1.0, "Threefold": 3.0}
            sliders.append(
                Slider("group", f"{name}: {found[0]} to {level}", start, step, 0, (-1, 3), marks, covariate=name)
            )
    return sliders


def _file(common: dict[str, Any], sliders: list[Slider], skin: Skin) -> bytes:
    starts = list({id(slider.start): slider.start for slider in sliders}.values())
    data = common | {
        "n_dimensions": starts[0].shape[1],
        "triangles": None if skin.triangles is None else _text(skin.triangles.astype("<u2")),
        "guessed": None if skin.guessed is None else _text(skin.guessed),
        "outlines": skin.outlines,
        "starts": [_packed(skin.on(start)) for start in starts],
        "sliders": [
            vars(slider)
            | {"start": [id(start) for start in starts].index(id(slider.start)), "step": _packed(skin.on(slider.step))}
            | {"marks": list(slider.marks.items())}
            for slider in sliders
        ],
    }
    return json.dumps(data, separators=(",", ":"), allow_nan=False).encode()


def _packed(points: FloatArray) -> dict[str, Any]:
    scale = float(np.abs(points).max()) / 32_000 or 1.0
    return {"scale": scale, "values": _text(np.round(points / scale).astype("<i2"))}


def _text(values: np.ndarray) -> str:
    return base64.b64encode(values.tobytes()).decode()
