"""Stage 3: place each landmark from a 2.5D patch of depth, normals and colour around its present estimate."""

import numpy as np
import torch
from scipy.spatial.distance import cdist

from analytics.arrays import FloatArray, IntArray
from analytics.geometry.procrustes import Transform
from analytics.geometry.surface import area_vectors, unit
from landmarking.engines.mesh3d.networks import PATCH_PIXELS, Refiner
from landmarking.engines.mesh3d.views import Cameras, Subject, turned
from landmarking.mask import Mask
from landmarking.protocols import load_protocol

REFINED = load_protocol("face37")
# Millimetres per pixel. A point on a broad curve needs a wider patch than a corner does.
PIXEL_MM = {
    "ex": 1, "en": 1, "n": 1.5, "g": 2, "prn": 1.2, "sbal": 1, "sn": 1, "ch": 1.1, "cph": 1, "ls": 1, "li": 1.1,
    "sto": 1, "sl": 1.5, "pg": 2, "gn": 2, "se": 1.5, "cm": 1, "me": 2, "al": 1, "ac": 1, "ps": 1, "pi": 1, "zy": 2.8,
    "go": 2.8, "t": 1.3,
}  # fmt: skip
KINDS = np.array([list(PIXEL_MM).index(name.split("_")[0]) for name in REFINED.names])
SIDES = np.sign(REFINED.template[:, 0])
FIRST_LOOK, SECOND_LOOKS = np.zeros((1, 3)), np.array([(9, 7, 5), (-9, -7, -5)])


class Patches:
    """Aims cameras at places on the template, each with the patch size of its kind."""

    def __init__(self, mask: Mask, places: FloatArray, kinds: IntArray, sides: FloatArray) -> None:
        self.places, self.kinds, self.sides = places, kinds, sides
        on_left = places * np.where(sides[:, None] < 0, [-1, 1, 1], 1)
        nearness = np.exp(-cdist(on_left, mask.vertices[mask.triangles].mean(axis=1), "sqeuclidean") / (2 * 9**2))
        towards = unit(nearness @ area_vectors(mask.vertices, mask.triangles))
        right = unit(np.cross([0, 1, 0], towards))
        self._axes = np.stack([right, np.cross(towards, right), towards], axis=1)

    def cameras(
        self, centres: FloatArray, landmarks: IntArray, sides: FloatArray, angles: FloatArray, n_pixels: int
    ) -> Cameras:
        """A side of -1 gives a left-handed camera, whose picture is mirrored."""
        axes = turned(angles) @ self._axes[landmarks]
        axes[..., 0] *= sides[:, None]
        return Cameras(
            centres, axes, np.array(list(PIXEL_MM.values()))[self.kinds[landmarks]] * n_pixels, reach=32 / n_pixels
        )

    def refine(
        self,
        subject: Subject,
        pose: Transform,
        refiner: Refiner,
        points: FloatArray,
        angles: FloatArray,
        *,
        colour: bool,
    ) -> tuple[FloatArray, FloatArray]:
        """Return the landmarks and their (n, 3, 3) covariances, from one look per row of angles.

        A midline point is looked at both plain and mirrored, so a mirrored scan gives exactly the mirrored answer.
        """
        once = [(index, side) for index, own in enumerate(self.sides) for side in ((own,) if own else (1, -1))]
        landmarks, sides = np.tile(np.array(once, dtype=int).T, len(angles))
        cameras = self.cameras(points[landmarks], landmarks, sides, np.repeat(angles, len(once), axis=0), PATCH_PIXELS)
        patches = subject.render(cameras.moved(pose), PATCH_PIXELS, colour=True)
        if not colour:
            patches[:, 1:] = np.nan
        offset, log_error = (
            part.numpy() for part in refiner(torch.from_numpy(patches), torch.from_numpy(self.kinds[landmarks]))
        )

        answers = cameras.to_world(offset[:, None] / PATCH_PIXELS)[:, 0]
        # The network gives a mean absolute error, which is 0.8 of a standard deviation.
        sd_mm = np.exp(log_error) / 0.8 * cameras.widths[:, None] / PATCH_PIXELS
        precision = np.einsum("nai,na,naj->nij", cameras.axes, sd_mm**-2.0, cameras.axes)
        # Looks at one place share most of their error, so they are averaged rather than counted as more evidence.
        share = np.eye(len(points))[:, landmarks]
        share /= share.sum(axis=1, keepdims=True)
        covariance = np.linalg.inv(np.tensordot(share, precision, 1))
        agreed = np.einsum("nij,nj->ni", covariance, share @ np.einsum("nij,nj->ni", precision, answers))
        apart = answers - agreed[landmarks]
        return agreed, covariance + np.einsum("ln,ni,nj->lij", share, apart, apart)
