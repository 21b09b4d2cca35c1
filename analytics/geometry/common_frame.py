"""Bring a cohort's scans into one anatomical frame, without hiding any error."""

from dataclasses import replace
from typing import Literal

import numpy as np

from analytics import groups
from analytics.arrays import BoolArray, FloatArray
from analytics.cohort import Cohort, Frame, in_words, plural
from analytics.geometry import anatomy
from analytics.geometry.procrustes import align, centre, fit, generalised_mean
from analytics.inference import mean as column_mean

View = Literal["head", "frontal", "lateral", "principal"]
SIDEWAYS, UPWARD, FORWARD = ("to the right", "to the left"), ("lower", "higher"), ("further back", "further forward")
DIRECTIONS: dict[View, tuple[tuple[str, str], ...]] = {
    "head": (SIDEWAYS, UPWARD, FORWARD),
    "frontal": (SIDEWAYS, UPWARD),
    "lateral": (FORWARD, UPWARD),
    "principal": tuple((f"towards -{axis}", f"towards +{axis}") for axis in "xyz"),
}
# A landmark on which annotators scatter this many times as much as on the median landmark is left out of the fit.
UNSTABLE = 3


def to_common_frame(cohort: Cohort, *, each_placement: bool = False) -> Cohort:
    """Move all the placements on a scan by one rigid transform: the fit of their mean to the cohort's mean.

    each_placement: fit every placement on its own instead (partial Procrustes), which hides some error.
    """
    n_dimensions = len(cohort.axes)
    placed = ~np.isnan(cohort.points[..., 0])
    view, face = _guide(cohort, np.asarray(placed.any(axis=0)))
    scan_means = _scan_means(cohort)
    used = ~np.isnan(scan_means[..., 0]).all(axis=1)
    side = np.zeros(len(scan_means), dtype=int)
    if view != "principal":
        side[used] = anatomy.matching_side(scan_means[used], face)
    mirrored = np.where(side == 0, side.sum() < 0, side < 0) & used
    scan_means[mirrored] = anatomy.mirror(scan_means[mirrored])

    weights = _weights(cohort, scan_means, mirrored)
    mean = _turn(generalised_mean(scan_means[used], weights=weights, tolerance=1e-11), face, view, cohort)
    transform = fit(scan_means, mean, weights=weights)
    flipped = transform.rotation.copy()
    flipped[mirrored, 0] *= -1
    points: FloatArray = cohort.points @ flipped[cohort.scan]
    points += transform.shift[cohort.scan, None]
    if each_placement:
        points = align(points, mean, weights=weights)
    # A coordinate that is zero on every scan must not seem to vary by its rounding.
    points[np.abs(points) < 1e-12 * np.nanmax(np.abs(mean), initial=0)] = 0

    cautions = list(cohort.cautions)
    # A photograph or radiograph may face either way, but a mirrored 3D scan is a mistake.
    if n_dimensions == 3 and mirrored.any():
        cautions.append(
            f"{mirrored.sum():,} of {plural(int(used.sum()), 'scan')} are mirror-handed: either left and right are "
            "named from the viewer's side, or one axis is flipped. Here 'left' is the side that the landmark names "
            "call left. If they are named from the viewer's side, swap them before you report a side."
        )
    if view == "principal":
        cautions.append("These landmarks have no known place on a face, so the axes are those of their mean shape.")
    frame = Frame(mean, view, DIRECTIONS[view][:n_dimensions], weights, each_placement)
    moved = replace(cohort, points=points, frame=frame, cautions=tuple(cautions))
    lost = placed.any(axis=1) & np.isnan(points[..., 0]).all(axis=1)
    return moved.select(
        np.asarray(~lost), because=f"with fewer than {n_dimensions} landmarks by which to superimpose them"
    )


def describe_frame(cohort: Cohort) -> str:
    """Return the sentences on superimposition for a methods paragraph."""
    if not (frame := cohort.frame):
        return ""
    how = (
        "Each placement was fitted on its own by partial Procrustes superimposition (rotation and translation only)."
        if frame.each_placement
        else "All placements on a scan were moved together by one rotation and translation, the least-squares fit of "
        "their mean to the mean shape of the cohort, without scaling."
    )
    axes = {
        "head": "x runs to the subject's left, y up and z forward",
        "frontal": "x runs to the subject's left and y up",
        "lateral": "x runs forward and y up",
        "principal": "the axes are the principal axes of the mean shape",
    }[frame.view]
    left_out = in_words([name for name, weight in zip(cohort.landmarks, frame.weights, strict=True) if not weight])
    unstable = f" The fit left out {left_out}, where annotators scattered over {UNSTABLE} times the median."
    return f"{how}{unstable if left_out else ''} In the common frame, {axes}."


def _guide(cohort: Cohort, placed: BoolArray) -> tuple[View, FloatArray]:
    """Return which way the scans are seen, and where their landmarks lie on a face seen that way."""
    view: View = "head" if len(cohort.axes) == 3 else "frontal" if cohort.pairs else "lateral"
    if view == "lateral":
        face = anatomy.lateral_sketch(cohort.landmarks)
    else:
        face = anatomy.sketch(cohort.landmarks)[:, : len(cohort.axes)]
    if cohort.template and np.isfinite(cohort.template.points).sum() >= np.isfinite(face).sum():
        face = cohort.template.points
    return (view if (placed & np.isfinite(face[:, 0])).sum() >= 3 else "principal"), face


def _scan_means(cohort: Cohort) -> FloatArray:
    """Annotators' points where there are any: a tool's gross failure would otherwise tilt the scan."""
    n_scans = len(cohort.scans.subject)
    person = cohort.is_person
    by_people = groups.means(cohort.points[person], cohort.scan[person], n_scans)
    by_others = groups.means(cohort.points[~person], cohort.scan[~person], n_scans)
    return np.where(np.isnan(by_people), by_others, by_people)


def _weights(cohort: Cohort, scan_means: FloatArray, mirrored: BoolArray) -> FloatArray:
    person = np.flatnonzero(cohort.is_person)
    compared = person[np.bincount(cohort.scan[person])[cohort.scan[person]] > 1]
    as_placed = np.where(mirrored[:, None, None], anatomy.mirror(scan_means), scan_means)
    scatter = column_mean(np.linalg.norm(cohort.points[compared] - as_placed[cohort.scan[compared]], axis=2))
    typical = np.nanmedian(scatter) if np.isfinite(scatter).sum() > 5 else np.inf
    return np.where(scatter > UNSTABLE * typical + 1e-6, 0.0, 1.0) if typical > 0 else np.ones(len(scatter))


def _turn(mean: FloatArray, face: FloatArray, view: View, cohort: Cohort) -> FloatArray:
    """Turn the mean shape upright: its plane of symmetry sets x, and the guide sets how it nods."""
    if view == "principal":
        known = np.nan_to_num(mean)
        axes = np.linalg.svd(known)[2].T
        # An axis has no sign of its own. The landmarks' order gives it one that no motion of the scans can change.
        axes *= np.where(np.sqrt(np.arange(len(mean))) @ known @ axes < 0, -1, 1)
        axes[:, -1] *= np.sign(np.linalg.det(axes))
        mean = mean @ axes
    else:
        mean = mean @ fit(mean, face).rotation
    twin = anatomy.mirror(mean)[anatomy.swapped_order(len(mean), cohort.pairs)]
    twin[list(cohort.unpaired)] = np.nan
    left, right = np.array(cohort.pairs, dtype=int).reshape(-1, 2).T
    across = np.nansum(mean[left] - mean[right], axis=0)
    if not across.any():
        return centre(mean)
    # The fit of a shape's mirror image onto it is a reflection in the shape's own plane of symmetry.
    reflection = anatomy.mirror(fit(twin, mean).rotation.T)
    normal = np.linalg.eigh(reflection + reflection.T)[1][:, 0]
    normal *= np.sign(normal @ across)
    basis = np.eye(len(normal))
    # Two reflections make the shortest turn from the normal to +x.
    halfway = normal + basis[0] if normal[0] > -0.999 else basis[1] - normal[1] * normal
    turn = (basis - 2 * np.outer(halfway, halfway) / (halfway @ halfway)) @ anatomy.mirror(basis)
    return centre(mean @ turn)
