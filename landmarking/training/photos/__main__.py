"""Rebuild the face finder and the built-in frontal model. Every step is seeded, and a stopped run resumes."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path

import numpy as np

from landmarking.engines.base import Example
from landmarking.engines.image.finder_network import WEIGHTS
from landmarking.engines.image.regions import face_region
from landmarking.engines.model_file import About, model_bytes
from landmarking.formats.image import read_image
from landmarking.simulated_photo import simulate_photograph
from landmarking.training.options import recipe_options
from landmarking.training.photos import london
from landmarking.training.photos.finder import Tiles, train_finder
from landmarking.training.photos.frontal import correct_irises, train_frontal
from landmarking.training.photos.portraits import Portrait
from landmarking.training.photos.renders import Renders, View

STEPS = ("finder", "frontal")
# The side in pixels, and the pixels per millimetre: the finder sees the whole head, and the frontal model the face.
WIDE, CLOSE = (176, 0.4), (288, 1.15)
N_FRONTAL_RENDERS, N_LATERAL_RENDERS, N_SIMULATED = 420, 220, 30
Pair = tuple[str, Portrait, Portrait]  # whose it is; wide; close


def main() -> None:
    options = recipe_options("landmarking.training.photos", __doc__, STEPS)
    data, work, out = options.data, options.work, options.out

    everyone, dev = portraits(data, work), london.people(data, "dev")
    _, wide, close = zip(*(pair for pair in everyone if pair[0] not in dev), strict=True)
    if "finder" in options.steps:
        train_finder(Tiles(wide, close), n_steps=round(6500 * options.effort), work=work, out=out / WEIGHTS.name)
    if "frontal" in options.steps:
        held_out = [portrait for subject, _, portrait in everyone if subject in dev]
        examples = [_example(data, subject) for subject in dev]
        checked, engine = train_frontal(close, held_out, examples, n_steps=round(9000 * options.effort), work=work)
        correct_irises(engine, [*examples, *(_example(data, subject) for subject in london.people(data, "train"))])
        photographed = [subject for subject, _, each in everyone if subject and abs(each.yaw) < 90]
        about = About(engine.name, "frontal_photo", engine.protocol, code_version=version("facedb"))
        about = replace(about, n_subjects=len(set(photographed)), n_scans=len(photographed))
        (out / "frontal.safetensors").write_bytes(model_bytes(engine, about))
        # To tune the recipe on the `dev` people.
        (work / "frontal-without-dev.safetensors").write_bytes(model_bytes(checked, about))


def portraits(data: Path, work: Path) -> list[Pair]:
    def photographed() -> Iterable[Pair]:
        for each in london.photographs(data):
            yield each.subject, london.portrait_of(each, WIDE), london.portrait_of(each, CLOSE)

    def cut(view: View) -> Pair:
        rgba, face, points, radii, yaw, source = view
        wide, close = (Portrait.cut(rgba, face, points, radii, shape, yaw, source) for shape in (WIDE, CLOSE))
        return "", wide, close

    def rendered() -> Iterable[Pair]:
        return map(cut, Renders(data).views(N_FRONTAL_RENDERS, N_LATERAL_RENDERS))

    def simulated() -> Iterable[Pair]:
        for seed in range(10_000, 10_000 + N_SIMULATED):
            photo = simulate_photograph(seed, 400)
            rgba = np.pad(photo.image, ((0, 0), (0, 0), (0, 1)), constant_values=255)
            face = face_region(photo.points, "frontal_photo")
            yield cut((rgba, face, photo.points, photo.circle_radii[68:], 0, "simulated_front"))

    return [pair for make in (photographed, rendered, simulated) for pair in _kept(work / f"{make.__name__}.npz", make)]


def _kept(path: Path, make: Callable[[], Iterable[Pair]]) -> list[Pair]:
    if not path.exists():
        subjects, *both = zip(*make(), strict=True)
        fields = {
            f"{name}{index}": np.array([getattr(portrait, name) for portrait in column])
            for index, column in enumerate(both)
            for name in Portrait.__annotations__
        }
        np.savez(path.with_suffix(".part.npz"), subjects=subjects, **fields)  # type: ignore[arg-type]
        path.with_suffix(".part.npz").replace(path)
    with np.load(path) as kept:
        wide, close = (
            map(Portrait, *(kept[f"{name}{index}"] for name in Portrait.__annotations__)) for index in (0, 1)
        )
        return list(zip(kept["subjects"].tolist(), wide, close, strict=True))


def _example(data: Path, subject: str) -> Example:
    path = london.path_of(data, subject)
    points, radii = london.from_marks(london.read_marks(path))
    return Example(lambda: read_image(path.read_bytes()), points, subject, None, np.r_[np.full(68, np.nan), radii])


if __name__ == "__main__":
    main()
