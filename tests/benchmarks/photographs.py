"""The built-in frontal model beside Face Landmarker v2: error, droop recovered, iris bias and speed.

python -m tests.benchmarks.photographs [--people dev] [--model FILE] [--parts error droop speed]

The built-in model has seen the `dev` people. Its recipe also leaves a model that has not.
"""

import argparse
import json
import os
import time
from collections import defaultdict
from pathlib import Path

import numpy as np
import torch
from PIL import Image, ImageFilter
from scipy import ndimage

from landmarking.engines import builtin_engine
from landmarking.engines.face_landmarker import FaceLandmarker, iris_radii, multipie68
from landmarking.engines.image.finder import find_face
from landmarking.engines.model_file import load_model
from landmarking.errors import NoFace
from landmarking.formats.image import read_image
from landmarking.palsy.droop import EYE_WIDTH_MM, MOVED, plant_droop
from landmarking.protocols import load_protocol
from landmarking.training.photos import london

PROTOCOL = load_protocol("multipie68")
DROOP_MM = {"mouth": 6, "upper_lid": 3, "brow": 5, "lower_lip": 3}
BUMP_SD_MM = {"mouth": 14, "upper_lid": 6, "brow": 12, "lower_lip": 6}
PULLED = {"right": MOVED["right"] | {"lower_lip": [58]}, "left": MOVED["left"] | {"lower_lip": [56]}}


def eye_width(points):
    return np.linalg.norm(points[45] - points[36])


def blurred(image, points, rng):
    return np.asarray(Image.fromarray(image).filter(ImageFilter.GaussianBlur(float(0.015 * eye_width(points))))), points


def dimmed(image, points, rng):
    noise = 4 * rng.standard_normal(image.shape, np.float32)
    return (image * np.float32(0.25) + noise + 0.5).clip(0, 255).astype(np.uint8), points


def rolled(image, points, rng):
    degrees, centre = float(rng.choice([-20, 20])), (np.array(image.shape[1::-1]) - 1) / 2
    turned = ((points - centre) @ [1, 1j]) * np.exp(-1j * np.radians(degrees))
    image = Image.fromarray(image).rotate(degrees, Image.Resampling.BILINEAR)
    return np.asarray(image), np.c_[turned.real, turned.imag] + centre


CONDITIONS = {
    "clean": [],
    "blur": [blurred],
    "dim light": [dimmed],
    "20° roll": [rolled],
    "all three": [rolled, blurred, dimmed],
}


def bump(image, points, part, side, mm):
    """Unlike `plant_droop`, this drags everything near the part, the iris included."""
    px_per_mm = eye_width(points) / EYE_WIDTH_MM
    drop, sd = mm * px_per_mm, BUMP_SD_MM[part] * px_per_mm
    centre = points[PULLED[side][part]].mean(axis=0) + np.array([0, drop])

    def shift(x, y):
        return drop * np.exp(-((x - centre[0]) ** 2 + (y - centre[1]) ** 2) / (2 * sd**2))

    moved = points.copy()
    for _ in range(50):
        moved[:, 1] = points[:, 1] + shift(*moved.T)
    (left, top), (right, bottom) = (centre - 4 * sd).astype(int), (centre + 4 * sd).astype(int)
    y, x = np.mgrid[top:bottom, left:right]
    warped = image.copy()
    for channel in range(3):
        warped[y, x, channel] = ndimage.map_coordinates(image[..., channel], [y - shift(x, y), x], order=1)
    return warped, moved


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--people", choices=("canada", "dev"), default="canada")
    parser.add_argument("--model", type=Path)
    parser.add_argument("--parts", nargs="+", default=("error", "droop", "speed"))
    parser.add_argument("--no-peer", action="store_true")
    options = parser.parse_args()
    torch.set_num_threads(1)
    data = Path(os.environ["FACEDB_REFERENCE_DATA"])
    files = sorted((data / "photos" / "canada").glob("*.jpg"))
    if options.people == "dev":
        files = [london.path_of(data, subject) for subject in london.people(data, "dev")]
    core = json.loads((data / "photos" / "index_mapping.json").read_bytes())["core"]
    marked, ours_core, _ = (np.ravel(column) for column in zip(*core.values(), strict=True))
    engine = load_model(options.model.read_bytes()).engine if options.model else builtin_engine("frontal_photo")
    peer = FaceLandmarker(data / "mediapipe" / "face_landmarker.task")

    def ours(image):
        found = engine.predict(image, PROTOCOL)
        return found.points, found.circle_radii[68:], found.radius95

    def googles(image):
        mesh = peer.mesh(image, peer.detect(image))[:, :2]
        return multipie68(mesh), iris_radii(mesh), np.full(70, np.nan)

    models = {"FaceDB": ours} | ({} if options.no_peer else {"Face Landmarker": googles})
    rows, offsets = defaultdict(lambda: defaultdict(list)), defaultdict(list)
    for index, file in enumerate(files):
        image, marks = read_image(file.read_bytes()), london.read_marks(file)
        truth, radii = london.from_marks(marks)
        assert np.allclose(truth[ours_core], marks[marked])
        at_rest = {}
        for condition, changes in CONDITIONS.items() if "error" in options.parts else [("clean", [])]:
            rng, changed = np.random.default_rng(index), (image, truth)
            for change in changes:
                changed = change(*changed, rng)
            for name, model in models.items():
                try:
                    points, found_radii, radius95 = model(changed[0])
                except NoFace:
                    rows[f"no face found, {condition} (count)"][name].append(len(files))
                    continue
                errors = np.linalg.norm(points - changed[1], axis=1)
                rows[f"error, {condition}"][name].append(100 * errors[ours_core].mean() / eye_width(truth))
                if name == "FaceDB":
                    rows[f"within radius95, {condition}"][name].append(100 * (errors <= radius95).mean())
                if condition == "clean":
                    at_rest[name] = points
                    rows["error of all 68, clean"][name].append(100 * errors[:68].mean() / eye_width(truth))
                    rows["iris bias"][name].append(100 * (found_radii / radii - 1).mean())
                    offsets[name].append(100 * (points - truth)[ours_core] / eye_width(truth))
        for part, mm in DROOP_MM.items() if "droop" in options.parts else ():
            side = ("left", "right")[index % 2]
            for way, plant in (("slide", plant_droop), ("bump", bump))[part not in MOVED[side] :]:
                warped, moved = plant(image, truth, part, side, mm)
                at = PULLED[side][part]
                for name, before in at_rest.items():
                    found = (models[name](warped)[0] - before)[at, 1].mean()
                    rows[f"droop of {part}, {way}"][name].append(100 * found / (moved - truth)[at, 1].mean())

    for name, found in offsets.items():
        # What is left once the labellers' habits, which differ between sets, are taken out. No fair score by itself.
        rows["error, less each point's offset"][name] = np.linalg.norm(found - np.mean(found, axis=0), axis=2).mean(1)
    by_point = np.linalg.norm(offsets["FaceDB"], axis=2)
    print(f"{len(files)} people of {options.people}; per cent, mean (standard error)")
    for title, columns in sorted(rows.items()):
        cells = [
            f"{name} {len(values)}" if "count" in title else f"{name} {np.mean(values):.2f} ({sem(values):.2f})"
            for name, values in columns.items()
        ]
        print(f"{title:34}" + "".join(f"{cell:32}" for cell in cells))
    print(", ".join(f"{name} {error:.2f}" for name, error in zip(core, np.mean(by_point, axis=0), strict=True)))
    if "speed" in options.parts:
        speed(engine, peer, models, read_image(files[0].read_bytes()))


def sem(values):
    return np.std(values, ddof=1) / np.sqrt(len(values))


def speed(engine, peer, models, image):
    frame = np.asarray(Image.fromarray(image).resize((round(720 * image.shape[1] / len(image)), 720)))
    frame = np.pad(frame, ((0, 0), ((1280 - frame.shape[1]) // 2,) * 2, (0, 0)), mode="edge")
    last = engine.predict(frame, PROTOCOL)
    large = np.asarray(Image.fromarray(image).resize((3000, round(3000 * len(image) / image.shape[1]))))
    tasks = {f"{name}, a photograph": (model, image) for name, model in models.items()} | {
        "FaceDB, one 3000 pixels wide": (models["FaceDB"], large),
        "FaceDB, the finder alone": (lambda image: find_face(image, "frontal_photo"), image),
        "FaceDB, following a 720p frame": (lambda frame: engine.follow(frame, PROTOCOL, last), frame),
        "Face Landmarker, following": (lambda frame: peer.follow(frame, PROTOCOL, last), frame),
    }
    for name, (task, given) in tasks.items():
        times = []
        for _ in range(9):
            started = time.process_time()
            task(given)
            times.append(time.process_time() - started)
        print(f"{name:34}{1000 * np.median(times):.0f} ms of one core")


if __name__ == "__main__":
    main()
