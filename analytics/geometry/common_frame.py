"""Bring a cohort's scans into one anatomical frame, without hiding any error."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from analytics import groups
from analytics.arrays import BoolArray, FloatArray, IntArray, blocks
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


@dataclass(frozen=True)
class Motion:
    """What takes each scan into the frame: `points @ turn + shift`. The turn of a mirrored scan reflects."""

    frame: Frame
    turn: FloatArray
    shift: FloatArray
    cautions: tuple[str, ...]

    def apply(self, points: FloatArray, scan: IntArray) -> FloatArray:
        """Move placements, each on the scan that `scan` gives."""
        moved, frame = np.empty(points.shape), self.frame
        for rows in blocks(points):
            part: FloatArray = points[rows] @ self.turn[scan[rows]] + self.shift[scan[rows], None]
            part = align(part, frame.mean, weights=frame.weights) if frame.each_placement else part
            # A coordinate that is zero on every scan must not seem to vary by its rounding.
            moved[rows] = np.where(np.abs(part) < 1e-12 * np.nanmax(np.abs(frame.mean), initial=0), 0, part)
        return moved


def to_common_frame(cohort: Cohort, *, each_placement: bool = False) -> Cohort:
    """Move all the placements on a scan by one rigid transform: the fit of their mean to the cohort's mean.

    each_placement: fit every placement on its own instead (partial Procrustes), which hides some error.
    """
    motion = find_motion(cohort, each_placement=each_placement)
    points = motion.apply(cohort.points, cohort.scan)
    moved = replace(cohort, points=points, frame=motion.frame, cautions=(*cohort.cautions, *motion.cautions))
    lost = ~np.isnan(cohort.points[..., 0]).all(axis=1) & np.isnan(points[..., 0]).all(axis=1)
    return moved.select(
        np.asarray(~lost), because=f"with fewer than {len(cohort.axes)} landmarks by which to superimpose them"
    )


def at_mean_size(cohort: Cohort) -> Cohort:
    """Scale each scan in the common frame to the size of the mean shape. Its placements share one factor.

    Sizes are compared on the landmarks that the scan has, so a gap does not make a face smaller.
    """
    assert cohort.frame
    means = _scan_means_and_weights(cohort)[0]
    weights = (cohort.frame.weights * ~np.isnan(means + cohort.frame.mean)[..., 0])[..., None]

    def middle_and_size(points: FloatArray) -> tuple[FloatArray, FloatArray]:
        points = np.nan_to_num(points)
        middle = groups.ratio((weights * points).sum(axis=1, keepdims=True), weights.sum(axis=1, keepdims=True))
        return middle, np.sqrt((weights * (points - middle) ** 2).sum(axis=(1, 2), keepdims=True))

    (middle, size), wanted = middle_and_size(means), middle_and_size(cohort.frame.mean)[1]
    factor, middle = groups.ratio(wanted, np.where(size > 0, size, np.nan))[cohort.scan], middle[cohort.scan]
    return replace(cohort, points=(cohort.points - middle) * factor + middle)


def find_motion(cohort: Cohort, *, each_placement: bool = False) -> Motion:
    n_dimensions = len(cohort.axes)
    view, face = _guide(cohort, np.any(~np.isnan(cohort.points[..., 0]), axis=0))
    scan_means, weights = _scan_means_and_weights(cohort)
    used = np.any(~np.isnan(scan_means[..., 0]), axis=1)
    means, side = scan_means if used.all() else scan_means[used], np.zeros(len(scan_means), dtype=int)
    if view != "principal":
        side[used] = np.concatenate([anatomy.matching_side(means[rows], face) for rows in blocks(means)])
    mirrored = np.where(side == 0, side.sum() < 0, side < 0) & used
    means[mirrored[used], :, 0] *= -1

    mean = _turn(generalised_mean(means, weights=weights, tolerance=1e-11), face, view, cohort)
    fits = [fit(means[rows], mean, weights=weights) for rows in blocks(means)]
    turn, shift = np.zeros((len(used), n_dimensions, n_dimensions)), np.full((len(used), n_dimensions), np.nan)
    turn[used], shift[used] = np.concatenate([f.rotation for f in fits]), np.concatenate([f.shift for f in fits])
    turn[mirrored, 0] *= -1

    cautions = []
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
    return Motion(frame, turn, shift, tuple(cautions))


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


def _scan_means_and_weights(cohort: Cohort) -> tuple[FloatArray, FloatArray]:
    """A mean is of annotators' points where there are any: a tool's gross failure would otherwise tilt the scan."""
    n_scans, scan, person = len(cohort.scans.subject), cohort.scan, cohort.is_person
    compared = person & (np.bincount(scan[person], minlength=n_scans)[scan] > 1)
    means, scatter = np.empty((n_scans, *cohort.points.shape[1:])), np.empty(cohort.points.shape[1])
    for landmarks in blocks(cohort.points.swapaxes(0, 1)):
        points = np.ascontiguousarray(cohort.points[:, landmarks])
        by_people, by_others = (groups.means(points[own], scan[own], n_scans) for own in (person, ~person))
        means[:, landmarks] = np.where(np.isnan(by_people), by_others, by_people)
        scatter[landmarks] = column_mean(np.linalg.norm(points[compared] - by_people[scan[compared]], axis=2))
    typical = np.nanmedian(scatter) if np.isfinite(scatter).sum() > 5 else np.inf
    return means, np.where(scatter > UNSTABLE * typical + 1e-6, 0.0, 1.0) if typical > 0 else np.ones(len(scatter))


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
