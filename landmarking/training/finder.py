"""The recipe for the network that finds faces."""

from collections.abc import Callable

import numpy as np
import torch
from numpy.random import Generator
from scipy.spatial.transform import Rotation
from torch import Tensor

from analytics.arrays import FloatArray
from analytics.geometry.surface import unit
from landmarking.engines.mesh3d.networks import VIEW_PIXELS, Finder
from landmarking.engines.mesh3d.registration import FACE_CENTRE, FACE_WIDTH_MM, MIRROR_ORDER, TEMPLATE_KEYPOINTS
from landmarking.engines.mesh3d.views import Cameras, Subject, turned
from landmarking.mask import Mask
from landmarking.mesh import Mesh
from landmarking.training import scanner
from landmarking.training.faces import Faces

BATCH_SIZE = 32
N_CLOSE, N_WIDE, N_AWAY = 6, 8, 3


def examples(faces: Faces, mask: Mask, rng: Generator) -> dict[str, FloatArray]:
    """Return views of one scan, and its keypoints' places in each: NaN where the view does not face it."""
    if rng.random() < 0.05:
        return _not_a_face(faces, rng)
    whole = rng.random() < 0.4
    face = faces.draw(rng, spacing_mm=rng.uniform(2.6 if whole else 1.8, 4), whole=whole)
    mesh = scanner.with_holes(face.mesh, rng, rng.choice([0, 0, 4, 15]))
    subject = Subject(scanner.with_clutter(mesh, rng) if rng.random() < 0.55 else mesh)

    close = turned(rng.normal(0, [14, 12, 7], (N_CLOSE, 3)))
    wide = turned(rng.uniform(-1, 1, (N_WIDE, 3)) * [48, 42, 52])
    away = turned(rng.uniform([95, -70, -180], [265, 70, 180], (N_AWAY, 3)))
    widths = FACE_WIDTH_MM * np.exp(np.append(rng.normal(0, 0.11, N_CLOSE), rng.uniform(-0.15, 1.15, N_WIDE + N_AWAY)))
    spread = np.append(np.full(N_CLOSE, 0.06), np.full(N_WIDE + N_AWAY, 0.27)) * widths
    centres = FACE_CENTRE + spread[:, None] * rng.uniform(-1, 1, (len(widths), 3)) * [1, 1, 0.4]
    cameras = Cameras(centres, np.concatenate([close, wide, away]), widths)

    places = cameras.to_local(mask.transfer(face.dense, None, TEMPLATE_KEYPOINTS))[..., :2]
    places[-N_AWAY:] = np.nan
    return _example(subject, cameras, places)


def _not_a_face(faces: Faces, rng: Generator) -> dict[str, FloatArray]:
    n_views = N_CLOSE + N_WIDE + N_AWAY
    if rng.random() < 0.5:
        body = faces.model.makehuman
        mesh = Mesh(body.vertices, body.triangles[body.vertices[body.triangles[:, 0], 1] < 600])
        centres = mesh.vertices[rng.choice(mesh.triangles[:, 0], n_views)]
    else:
        mesh = scanner.blob(rng, np.zeros(3), rng.uniform(60, 120, 3), lumpiness=rng.uniform(0.02, 0.3), n_rows=90)
        centres = 50 * unit(rng.normal(size=(n_views, 3)))
    cameras = Cameras(centres, Rotation.random(n_views, rng).as_matrix(), rng.uniform(120, 600, n_views))
    return _example(Subject(mesh), cameras, np.full((n_views, len(TEMPLATE_KEYPOINTS), 2), np.nan))


def _example(subject: Subject, cameras: Cameras, places: FloatArray) -> dict[str, FloatArray]:
    return {"views": subject.render(cameras, VIEW_PIXELS).astype(np.float16), "places": places.astype(np.float32)}


def batch_loss(finder: Finder, data: dict[str, Tensor]) -> Callable[[], Tensor]:
    n_cells = VIEW_PIXELS // 2
    cells = (torch.arange(n_cells) + 0.5) / n_cells - 0.5

    def loss() -> Tensor:
        chosen = torch.randint(len(data["views"]), (BATCH_SIZE,))
        views, places = data["views"][chosen].float(), data["places"][chosen]
        half = BATCH_SIZE // 2
        views[:half], places[:half] = views[:half].flip(-1), places[:half, MIRROR_ORDER] * torch.tensor([-1, 1])
        # A face upside down counts as none: the search turns every view, and must prefer the upright one.
        views[-2:], places[-2:] = views[-2:].flip(-1, -2), torch.nan
        shift = torch.randint(-2, 3, (2,))
        views = torch.nn.functional.pad(views, (2, 2, 2, 2), value=torch.nan).roll(shift.tolist(), (3, 2))[
            ..., 2:-2, 2:-2
        ]
        places = places + shift / VIEW_PIXELS
        views = views * (1 + 0.1 * torch.randn(BATCH_SIZE, 1, 1, 1))

        present = (places.abs() < 0.5).all(dim=-1)
        across, up = (-(((places.nan_to_num()[..., None] - cells) * n_cells / 0.6) ** 2) / 2).softmax(-1).unbind(2)
        odds = finder(views)
        all_odds = torch.nn.functional.softplus(odds.flatten(2).logsumexp(dim=-1))
        return (all_odds - present * torch.einsum("nkyx,nky,nkx->nk", odds, up, across)).mean()

    return loss
