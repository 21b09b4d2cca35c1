"""Stage 1: find the face and its head frame, in any orientation, position and unit."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import chain, product

import numpy as np
import torch

from analytics.arrays import FloatArray
from analytics.geometry.procrustes import Transform, fit
from analytics.geometry.surface import area_vectors
from landmarking.engines.mesh3d.networks import VIEW_PIXELS, Finder
from landmarking.engines.mesh3d.views import Cameras, Subject, pixel_places, turned
from landmarking.errors import NoFace
from landmarking.protocols import load_protocol

KEYPOINTS = ("ex_r", "ex_l", "en_r", "en_l", "n", "prn", "sn", "ac_r", "ac_l", "ch_r", "ch_l", "ls", "li", "pg")
_PLACES = {mark.name: mark.template_point for mark in load_protocol("face37").landmarks}
TEMPLATE_KEYPOINTS = np.array([_PLACES[name] for name in KEYPOINTS])
MIRROR_ORDER = [
    KEYPOINTS.index(name.translate(str.maketrans("lr", "rl")) if "_" in name else name) for name in KEYPOINTS
]

FACE_CENTRE, FACE_WIDTH_MM = np.array([0.0, 0.0, 100.0]), 180
CLOSE_LOOKS = np.array([(0, 0, 0), (16, 0, 0), (-16, 0, 0), (0, 14, 0), (0, -12, 0)])
CUBE_SIDES = [(0, 0, 0), (180, 0, 0), (90, 0, 0), (-90, 0, 0), (0, 90, 0), (0, -90, 0)]
ALL_ROUND = np.array([*CUBE_SIDES, *product((45, 135, -45, -135), (35.26, -35.26), (0,))])
SURE, LEAST_CONFIDENCE = 0.7, 0.35
# Where the whole scan shows no face, smaller windows are tried: (share of its width, how many).
ZOOMS = ((0.4, 8), (0.16, 16))
# A second face is also sought afar, where over this share of the triangles lies this far from the first's neck.
NECK, BUST_MM, LEAST_FAR_SHARE, N_FAR_WINDOWS = np.array([0.0, -120.0, 20.0]), 280, 0.1, 4
# A triangle this many times longer than nearly all others is a spike, and has no say in where to look.
LONGEST_TRIANGLE = 50


@dataclass(frozen=True)
class Registration:
    pose: Transform  # from the template to the scan, with scale
    keypoints: FloatArray  # (n_keypoints, 3) in the template's frame
    weights: FloatArray  # how far each keypoint can be trusted, from 0 to 1
    is_alone: bool = True  # False where a second face was seen, such as a parent's beside a child's

    @property
    def confidence(self) -> float:
        return float(self.weights.mean())


def register(subject: Subject, finder: Finder) -> Registration:
    """Search ever more views until one holds a face that stands up to a closer look."""
    best = None
    for cameras in _searches(subject):
        views = subject.render(cameras, VIEW_PIXELS)
        face = _best_face(subject, cameras, views, finder)
        if face and (best is None or face.confidence > best.confidence):
            best = face
        if best and best.confidence > SURE:
            break
    for _ in range(2):
        best = best and look_closely(subject, best.pose, finder, CLOSE_LOOKS)
    if best is None or best.confidence < LEAST_CONFIDENCE:
        raise NoFace("No face was found: no view of the surface shows eyes, a nose and a mouth together.")

    around = ((each, subject.render(each, VIEW_PIXELS)) for each in _elsewhere(subject, best.pose))
    is_alone = not any(_shows_another(subject, *seen, finder, best.pose) for seen in chain([(cameras, views)], around))
    return replace(best, is_alone=is_alone)


def _shows_another(subject: Subject, cameras: Cameras, views: FloatArray, finder: Finder, pose: Transform) -> bool:
    """Cover the face that has this pose, and search what is left of the views."""
    centre, radius = pose.apply(FACE_CENTRE[None]), pose.scale * FACE_WIDTH_MM / 2
    offsets = pixel_places(VIEW_PIXELS) - cameras.to_local(centre)[..., :2]
    covered = np.linalg.norm(offsets, axis=-1) * cameras.widths[:, None] < radius
    other = _best_face(subject, cameras, np.where(covered.reshape(views.shape), np.nan, views), finder)
    if other is None or other.confidence <= SURE:
        return False
    return bool(np.linalg.norm(other.pose.apply(FACE_CENTRE[None]) - centre) > radius)


def _elsewhere(subject: Subject, pose: Transform) -> Iterator[Cameras]:
    """Yield views of a face's size wherever much of the scan lies beyond the head and shoulders."""
    triangles = subject.surface.triangles
    points = pose.undo(subject.surface.vertices[triangles[:: len(triangles) // 5000 + 1]].mean(axis=1))
    far = np.linalg.norm(points - NECK, axis=1) > BUST_MM
    if far.mean() > LEAST_FAR_SHARE:
        for centre in _busiest_places(points[far], 0.7 * FACE_WIDTH_MM, N_FAR_WINDOWS):
            yield _window(centre, turned(ALL_ROUND), 1.8 * FACE_WIDTH_MM).moved(pose)


def _window(centre: FloatArray, axes: FloatArray, width: float) -> Cameras:
    return Cameras(np.tile(centre, (len(axes), 1)), axes, np.full(len(axes), width))


def look_closely(subject: Subject, pose: Transform, finder: Finder, angles: FloatArray) -> Registration | None:
    """Find the keypoints from the given directions about a face's supposed front."""
    n_looks = len(angles)
    cameras = _window(FACE_CENTRE, turned(angles), FACE_WIDTH_MM).moved(pose)
    views = subject.render(cameras, VIEW_PIXELS)
    # Each view is also read in a mirror, which cancels any preference of the network for one side.
    places, belief = _peaks(finder, np.concatenate([views, views[..., ::-1]]))
    places[n_looks:] = places[n_looks:, MIRROR_ORDER] * [-1, 1]
    belief[n_looks:] = belief[n_looks:, MIRROR_ORDER]
    points = pose.undo(subject.lift(cameras.take(np.tile(np.arange(n_looks), 2)), places))
    belief = belief * np.isfinite(points[..., 0]) + 1e-9
    points = np.where(np.isnan(points), TEMPLATE_KEYPOINTS, points)

    agreed = np.median(points, axis=0)
    for _ in range(4):
        votes = belief / (1 + ((points - agreed) ** 2).sum(axis=-1) / 4**2)
        agreed = np.einsum("vk,vkd->kd", votes / votes.sum(axis=0), points)
    found = pose.apply(agreed)
    pose, weights = _fit_template(found, votes.mean(axis=0))
    return Registration(pose, pose.undo(found), weights) if weights.mean() > 0.1 else None


def _best_face(subject: Subject, cameras: Cameras, views: FloatArray, finder: Finder) -> Registration | None:
    """Read each view at four quarter turns, and take one closer look at the two likeliest poses."""
    places, belief = _peaks(finder, np.concatenate([np.rot90(views, k, axes=(2, 3)) for k in range(4)]))
    for quarter in range(1, 4):
        places[quarter * len(cameras) :] = places[quarter * len(cameras) :, :, ::-1] * [-1, 1]
    points = subject.lift(cameras.take(np.tile(np.arange(len(cameras)), 4)), places)
    poses, weights = _fit_template(points, belief * np.isfinite(points[..., 0]))
    score = weights.mean(axis=1)
    likeliest = [poses.take(index) for index in np.argsort(-score)[:2] if score[index] > 0.03]
    closer = [look_closely(subject, pose, finder, CLOSE_LOOKS[:1]) for pose in likeliest]
    return max(filter(None, closer), key=lambda face: face.confidence, default=None)


def _fit_template(points: FloatArray, belief: FloatArray) -> tuple[Transform, FloatArray]:
    """Fit the template's keypoints robustly to (..., n_keypoints, 3) points; lower the belief in those far from it."""
    points, weights = np.nan_to_num(points), belief
    for _ in range(6):
        pose = fit(np.broadcast_to(TEMPLATE_KEYPOINTS, points.shape), points, weights=weights + 1e-12, scale=True)
        miss_mm = np.linalg.norm(pose.apply(TEMPLATE_KEYPOINTS) - points, axis=-1) / (pose.scale[..., None] + 1e-30)
        weights = belief / (1 + (miss_mm.clip(max=1e3) / 16) ** 4)
    return pose, weights


def _peaks(finder: Finder, views: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Return each keypoint's likeliest place, in widths from the centre, and the probability that it is near there."""
    odds = finder(torch.from_numpy(views)).numpy().astype(float)
    n_cells = odds.shape[-1]
    chance = np.exp(odds.reshape(*odds.shape[:2], -1))
    chance /= 1 + chance.sum(axis=-1, keepdims=True)
    peak_row, peak_column = np.divmod(chance.argmax(axis=-1)[..., None], n_cells)
    row, column = peak_row + np.repeat(np.arange(-2, 3), 5), peak_column + np.tile(np.arange(-2, 3), 5)
    inside = (row >= 0) & (row < n_cells) & (column >= 0) & (column < n_cells)
    near = np.take_along_axis(chance, (row * n_cells + column) * inside, axis=-1) * inside + 1e-30
    belief = near.sum(axis=-1)
    cells = np.stack([(near * column).sum(axis=-1), (near * row).sum(axis=-1)], axis=-1) / belief[..., None]
    return (cells + 0.5) / n_cells - 0.5, belief


def _searches(subject: Subject) -> Iterator[Cameras]:
    """Yield batches of views. They follow the scan's own principal axes, so moving the scan does not change them."""
    vertices, triangles = subject.surface.vertices, subject.surface.triangles
    triangles = triangles[:: len(triangles) // 20_000 + 1]
    sizes = np.ptp(vertices[triangles], axis=1).max(axis=1)
    triangles = triangles[sizes <= LONGEST_TRIANGLE * np.quantile(sizes, 0.95)]
    points = vertices[triangles].mean(axis=1)
    # Halfway between counting triangles and counting area: neither a dense speck nor a bare wall takes over.
    weights = np.sqrt(np.linalg.norm(area_vectors(vertices, triangles), axis=1))
    if not weights.sum() > 0:
        return
    centre = np.average(points, axis=0, weights=weights)
    frame = np.linalg.eigh((points - centre).T * weights @ (points - centre))[1].T
    frame *= np.sign(np.linalg.det(frame))
    low, high = np.quantile(points @ frame.T, [0.01, 0.99], axis=0, weights=weights, method="inverted_cdf")
    width = 1.15 * float((high - low).max())
    if not width > 0:
        return

    axes = turned(ALL_ROUND) @ frame
    yield _window((low + high) / 2 @ frame, axes[: len(CUBE_SIDES)], width)
    yield _window((low + high) / 2 @ frame, axes[len(CUBE_SIDES) :], width)
    for share, n_windows in ZOOMS:
        for centre in _busiest_places(points, share * width / 3, n_windows):
            yield _window(centre, axes, share * width)


def _busiest_places(points: FloatArray, radius: float, n_places: int) -> Iterator[FloatArray]:
    """Cover the points with balls, the fullest first: scanners spend their triangles on the face."""
    points = points[:: len(points) // 1500 + 1]
    near = np.linalg.norm(points[:, None] - points, axis=-1) < radius
    uncovered = np.ones(len(points), bool)
    for _ in range(n_places):
        if not uncovered.any():
            return
        fullest = (near & uncovered).sum(axis=1).argmax()
        uncovered &= ~near[fullest]
        yield points[fullest]
