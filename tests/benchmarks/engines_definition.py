"""How far the 3D pipeline learns a study's own definitions, which are planted 2 mm from the built-in ones.

python -m tests.benchmarks.engines_definition [--faces other|own] [--scans 10 20] [--noise MM] [--models ...]

`other` is the 45 faces of another shape model in the reference data, whose points differ from ours to begin with.
`own` draws faces from the built-in shape model, and is the one to tune on.
"""

import argparse
import os
import time
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from analytics.geometry.procrustes import fit
from analytics.geometry.surface import Surface
from landmarking.engines.base import Example, Training
from landmarking.engines.evaluation import evaluate
from landmarking.engines.learning import builtin_model, train_model
from landmarking.formats import read_mesh
from landmarking.mask import load_mask, simulate_face
from landmarking.protocols import load_protocol
from tests.landmarking.engines.studies import only

# Each landmark's planted difference, in the head frame.
PLANTED = {"prn": (0, 2, 0), "ex_l": (2, 0, -0.8), "ch_r": (0, -2, 0), "ls": (0, 2, 0)}
MODELS = {"places": ("mesh3d", {"epochs": 0})} | {name: (name, {}) for name in ("mesh3d", "gabor", "asm", "ensemble")}
N_TEST = 25


def other_faces():
    folder = Path(os.environ["FACEDB_REFERENCE_DATA"]) / "simulated-scans"
    table = pd.read_csv(folder / "landmarks.csv").set_index(["file", "landmark"])
    protocol = only(load_protocol("face20"), set(table.index.levels[1]))
    return protocol, [
        (partial(read_mesh, folder / file), table.loc[file].loc[list(protocol.names)].to_numpy())
        for file in table.index.levels[0]
    ]


def own_faces():
    protocol, faces = load_protocol("face20"), [simulate_face(seed) for seed in range(500, 580)]
    return protocol, [
        (lambda mesh=mesh: mesh, load_mask().transfer(dense, None, protocol.template)) for mesh, dense in faces
    ]


def plant(protocol, load, points, noise_mm, rng):
    """Return the points by the study's definitions, an annotator's noisy go at them, and the head's axes."""
    mesh, axes = load(), fit(protocol.template, points).rotation
    surface = Surface(mesh.vertices, mesh.triangles)
    moves = np.array([PLANTED.get(name, (0, 0, 0)) for name in protocol.names]) @ axes
    along = surface.closest(points + moves)[0] - points
    lengths = np.linalg.norm(along, axis=1, keepdims=True) + 1e-9
    truth = surface.closest(points + along / lengths * 2 * moves.any(axis=1, keepdims=True))[0]
    return truth, surface.closest(truth + rng.normal(0, noise_mm, truth.shape))[0], axes


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--faces", choices=("other", "own"), default="other")
    parser.add_argument("--scans", type=int, nargs="+", default=[10, 20])
    parser.add_argument("--noise", type=float, default=0.5, help="the annotator's SD along each axis, in mm")
    parser.add_argument("--models", nargs="+", choices=MODELS, default=["places", "mesh3d"])
    parser.add_argument("--builtin", action=argparse.BooleanOptionalAction, default=True)
    parser.add_argument("--test", type=int, default=N_TEST)
    parser.add_argument("--cpu-clock", action="store_true", help="count the budget in CPU seconds, on a busy machine")
    options = parser.parse_args()
    if options.cpu_clock:
        time.monotonic = time.process_time
    protocol, faces = other_faces() if options.faces == "other" else own_faces()
    rng = np.random.default_rng(0)
    planted = [(load, *plant(protocol, load, points, options.noise, rng)) for load, points in faces]
    test = [Example(load, truth, f"test {k}", 1.0) for k, (load, truth, *_) in enumerate(planted[-options.test :])]
    axes = np.array([each[3] for each in planted[-options.test :]])
    columns = [protocol.names.index(name) for name in PLANTED]

    def row(label, model, seconds):
        scored = evaluate(model, protocol, test)
        bias = np.linalg.norm(np.nanmean(scored.errors.offset @ axes.swapaxes(1, 2), axis=0), axis=1)
        distance = scored.errors.distance
        return {
            "model": label,
            **{f"bias {name}": bias[k] for name, k in zip(PLANTED, columns, strict=True)},
            "error, planted": np.nanmean(distance[:, columns]),
            "error, all": np.nanmean(distance),
            "in radius": np.nanmean(scored.covered),
            "training CPU s": seconds,
            "CPU s a scan": scored.seconds_per_scan,
        }

    rows = [row("built-in", builtin_model("mesh"), 0)] if options.builtin else []
    for n_scans in options.scans:
        for label in options.models:
            engine, parameters = MODELS[label]
            train = [Example(load, noisy, str(k), 1.0) for k, (load, _, noisy, _) in enumerate(planted[:n_scans])]
            started = time.process_time()
            model = train_model(engine, Training(protocol, "mesh", train, [], parameters=parameters, budget_s=110))
            rows.append(row(f"{label}, {n_scans} scans", model, time.process_time() - started))
    print(pd.DataFrame(rows).round(2).to_string(index=False))


if __name__ == "__main__":
    main()
