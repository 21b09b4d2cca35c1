"""One placement of an import as it would be stored: on its scan, or else seen from the front."""

from typing import Any

import numpy as np

from analytics.arrays import FloatArray
from analytics.geometry.procrustes import Transform, fit
from facedb import access
from facedb.access.sessions import blind_scans
from facedb.intake.landmark_plan import Plan
from facedb.views.viewer import point_set, viewer_of

MAX_LISTED = 300
SIDES = ("Named left", "Named right", "Midline and others")


def preview(plan: Plan, chosen: int | None) -> dict[str, Any] | None:
    """Those that the checks doubted come first. Nothing is shown of a scan that the user has yet to annotate blind."""
    geometry = plan.geometry
    blind = {pk.hex for pk in blind_scans(plan.user).values_list("pk", flat=True)}
    doubt = 4 * geometry.is_unlike + (geometry.hands < 0)
    doubt[list(geometry.fixes)] += 2
    doubt[list(geometry.doubts)] += 4
    ranked = plan.indices[np.argsort(-doubt[plan.indices], kind="stable")][: MAX_LISTED + len(blind)].tolist()
    listed = {index: row for index in ranked if (row := plan.scans[index]) and row.id not in blind}
    if not listed:
        return None
    index = chosen if chosen in listed else next(iter(listed))
    assert index is not None
    sides = plan.choices.sides if plan.n_mirrored else ""
    (points,) = geometry.points(np.array([index]), fixed=plan.choices.frame != "keep", sides=sides)
    side = np.full(len(points), 2)
    for left, right in geometry.pairs:
        side[left], side[right] = 0, 1
    options = [
        (i, f"{row.visit.subject.pseudonym}, {plan.rater_names[i]} ({plan.label(i)})") for i, row in listed.items()
    ]
    shown: dict[str, Any] = {"index": index, "options": options}
    if scan := listed[index].file_name and access.viewable_scans(plan.user).filter(pk=listed[index].id).first():
        sets = [
            point_set(label, geometry.names, np.where((side == number)[:, None], points, np.nan))
            for number, label in enumerate(SIDES)
            if (side == number).any()
        ]
        viewer = viewer_of(scan, sets)
        if points.shape[1] == 3 and not viewer["frame"]:  # no model has seen the scan
            facing = _facing(points, geometry.face, side)
            viewer["frame"] = {"rotation": facing.rotation.T.tolist()} if np.isfinite(facing.shift).all() else None
        return shown | {"viewer": viewer}
    return shown | _drawing(points, geometry.face, geometry.names, side)


def _facing(points: FloatArray, face: FloatArray, side: Any) -> Transform:
    """Into the head frame. It goes by the midline where it can, so that wrong sides cannot turn the face about."""
    is_unsided = np.isfinite(points[:, 0] + face[:, 0]) & (side == 2)
    return fit(points, face, weights=np.where(is_unsided, 1, 1e-4) if is_unsided.sum() >= 4 else None)


def _drawing(points: FloatArray, face: FloatArray, names: list[str], side: Any) -> dict[str, Any]:
    """From the front, in a box of 100 by 100. Points in 2D stay as they lie in their image."""
    is_frontal = (side < 2).any()
    if points.shape[1] == 3:
        turned = _facing(points, face, side).apply(points)
        is_frontal = is_frontal and bool(np.isfinite(turned).any())
        points = (turned if np.isfinite(turned).any() else points)[:, :2] * [1, -1]
    placed = np.flatnonzero(np.isfinite(points[:, 0]))
    if not placed.size:
        return {}
    low, high = points[placed].min(axis=0), points[placed].max(axis=0)
    at = 50 + 84 * (points - (low + high) / 2) / max((high - low).max(), 1e-12)
    dots = [(f"{at[i, 0]:.1f}", f"{at[i, 1]:.1f}", names[i], int(side[i])) for i in placed.tolist()]
    return {"dots": dots, "is_frontal": is_frontal, "sides": SIDES if is_frontal else ()}
