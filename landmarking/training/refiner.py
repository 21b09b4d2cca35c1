"""The recipe for the patch network. Its patches are centred where the mask's fit really ends up."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import torch
from numpy.random import Generator
from scipy.spatial.transform import Rotation
from torch import Tensor
from torch.nn import functional

from analytics.geometry.procrustes import fit
from landmarking.engines.mesh3d.networks import (
    MARGIN,
    PATCH_PIXELS,
    Refiner,
    crop_patches,
    patch_loss,
    surface_channels,
)
from landmarking.engines.mesh3d.pipeline import MeshPipeline
from landmarking.engines.mesh3d.refinement import KINDS, PIXEL_MM, SIDES
from landmarking.engines.mesh3d.registration import CLOSE_LOOKS, TEMPLATE_KEYPOINTS, look_closely
from landmarking.engines.mesh3d.views import Subject
from landmarking.training.faces import Faces, true_points

BATCH_SIZE, N_COLOURED, N_FALSE = 96, 48, 2
PAINTED = ("ex", "en", "ps", "pi", "ch", "cph", "ls", "li", "sto")
# Every landmark is looked at once per face, and those of face20, which come first, twice.
LOOKS = np.concatenate([np.arange(len(KINDS)), np.arange(20)])


@torch.inference_mode()
def examples(faces: Faces, pipeline: MeshPipeline, rng: Generator) -> dict[str, np.ndarray]:
    """Return patches of one scan, each with its kind and the true point's offset in pixels."""
    found = None
    while found is None:
        face = faces.draw(rng, spacing_mm=float(np.exp(rng.uniform(0, 1.1))), plain=rng.random() < 0.2)
        subject = Subject(face.mesh)
        keypoints = face.dense[pipeline.fitter.vertices_at(TEMPLATE_KEYPOINTS)]
        rough = fit(TEMPLATE_KEYPOINTS, Rotation.from_rotvec(rng.normal(0, 0.02, 3)).apply(keypoints), scale=True)
        found = look_closely(subject, rough, pipeline.finder, CLOSE_LOOKS[:3])
    estimate = pipeline.fit_shape(subject, found).points[pipeline.refined_vertices]
    truth, on_scan = true_points(subject, face.dense[pipeline.refined_vertices])

    landmarks = LOOKS[on_scan[LOOKS]]
    n_looks, n_pixels = len(landmarks), PATCH_PIXELS + 2 * MARGIN
    sides = np.where(SIDES[landmarks] == 0, rng.choice([-1, 1], n_looks), SIDES[landmarks])
    # The mask errs more on people than on the family of faces it was fitted to, so some errors are enlarged.
    centres = estimate[landmarks] + rng.normal(size=(n_looks, 3)) * rng.choice([0, 0, 1, 2], (n_looks, 1)) * [1, 1, 0.5]
    cameras = pipeline.patches.cameras(centres, landmarks, sides, rng.normal(0, [10, 9, 6], (n_looks, 3)), n_pixels)
    cameras = replace(cameras, widths=cameras.widths * np.exp(rng.normal(0, 0.05, n_looks)))
    return {
        "patches": subject.render(cameras.moved(found.pose), n_pixels, colour=True).astype(np.float16),
        "kinds": KINDS[landmarks],
        "offsets": (cameras.to_local(found.pose.undo(truth)[landmarks, None])[:, 0] * n_pixels).astype(np.float32),
    }


def batch_loss(refiner: Refiner, data: dict[str, Tensor]) -> Callable[[], Tensor]:
    painted = torch.tensor([kind in PAINTED for kind in PIXEL_MM])

    def loss() -> Tensor:
        chosen = torch.randint(len(data["kinds"]), (BATCH_SIZE,))
        stored, kinds = data["patches"][chosen], data["kinds"][chosen]
        shift = _sometimes(0.6, torch.randint(-MARGIN, MARGIN + 1, (BATCH_SIZE, 2)))
        # In people the colour of lids and lips does not follow their relief exactly, and an annotator goes by colour.
        colour_shift = (shift + _sometimes(0.5, torch.randint(-1, 2, (BATCH_SIZE, 2)))).clamp(-MARGIN, MARGIN)
        by_colour = painted[kinds] & (torch.arange(BATCH_SIZE) < N_COLOURED - N_FALSE)
        offsets = data["offsets"][chosen] - functional.pad(torch.where(by_colour[:, None], colour_shift, shift), (0, 1))

        height = _vary_relief(*crop_patches(stored, shift).split([1, 2], dim=1))
        lift, relief = 0.4 * torch.randn(BATCH_SIZE), 1 + 0.08 * torch.randn(BATCH_SIZE)
        height = height * relief[:, None, None, None] + lift[:, None, None, None]
        offsets[:, 2] = offsets[:, 2] * relief + lift
        patches = torch.cat([height, _vary_colour(crop_patches(stored[:, 1:], colour_shift), height)], dim=1)

        answer, log_error = refiner(patches.masked_fill(_holes(), torch.nan), kinds)
        return patch_loss(answer, log_error, offsets)

    return loss


def _sometimes(chance: float, values: Tensor) -> Tensor:
    return values * (torch.rand(len(values), *[1] * (values.ndim - 1)) < chance)


def _vary_relief(height: Tensor, colour: Tensor) -> Tensor:
    """Sharpen or soften, and emboss the skin's pattern, as stereo scanners do with lashes, brows and stubble."""
    both = torch.cat([height, colour[:, :1]], dim=1)
    detail = (both - functional.avg_pool2d(both, 3, 1, 1, count_include_pad=False)).nan_to_num(0.0).clamp(-1, 1)
    sharpen = _sometimes(0.4, 1.8 * torch.rand(BATCH_SIZE, 1, 1, 1) - 1)
    emboss = _sometimes(0.3, 1.2 * torch.randn(BATCH_SIZE, 1, 1, 1))
    return height + sharpen * detail[:, :1] + emboss * detail[:, 1:]


def _vary_colour(colour: Tensor, height: Tensor) -> Tensor:
    """Half of the patches lose their colour. The rest get other light and sharpness, and a few a false colour."""
    n = N_COLOURED
    shown = (colour[:n] - colour[:n].nanmean(dim=(2, 3), keepdim=True)).nan_to_num(0.0)
    for n_blurred in (n // 2, n // 5):
        shown[:n_blurred] = functional.avg_pool2d(shown[:n_blurred], 3, 1, 1, count_include_pad=False)
    shown *= torch.exp(0.35 * torch.randn(n, 2, 1, 1))
    shading = (surface_channels(height[:n])[:, :2] * 0.12 * torch.randn(n, 2, 1, 1)).sum(dim=1, keepdim=True)
    blotches = _smooth_noise(n, 2, 5) * torch.rand(n, 1, 1, 1)
    shown += (shading + 0.1 * blotches) * torch.tensor([1, 0.2])[:, None, None]
    shown[-N_FALSE:] = shown[:N_FALSE].transpose(2, 3) * 3 * torch.rand(N_FALSE, 2, 1, 1)
    return torch.cat([shown + 0 * height[:n], torch.full_like(colour[n:], torch.nan)])


def _holes() -> Tensor:
    depth = torch.where(torch.rand(BATCH_SIZE, 1, 1, 1) < 0.15, 0.6 + torch.rand(BATCH_SIZE, 1, 1, 1), torch.inf)
    return _smooth_noise(BATCH_SIZE, 1, 6) > depth


def _smooth_noise(n: int, n_channels: int, n_knots: int) -> Tensor:
    return functional.interpolate(torch.randn(n, n_channels, n_knots, n_knots), size=PATCH_PIXELS, mode="bilinear")
