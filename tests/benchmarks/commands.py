"""CPU seconds and peak memory of every command that works on files, at the usual size and at ten times it.

    python -m tests.benchmarks.commands [--commands-only] [--size usual|large] [NAME ...]

A case runs in a new process: first the command, with its imports, and then the library's call on the same files. The
inputs are simulated from seeds that nothing else uses. The photographs are drawn, so they time the work and no more.
"""

import argparse
import os
import resource
import subprocess
import sys
import tempfile
import time
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path

SEED = 13_000
# What "usual" means: subjects in a table, tracings, scans or photographs in a batch, and sets of eight landmark files.
USUAL = {"subjects": 200, "tracings": 300, "scans": 3, "training": 12, "sets": 10}
METHODS = (
    *("accuracy", "comparison", "reliability", "agreement", "bias", "icc", "variance-components", "symmetry"),
    *("differences", "edma", "report", "procrustes", "pca", "features", "tps", "embedding", "explorer", "regression"),
    *("cva", "pls", "classification", "prediction", "heritability", "twins", "families", "segments"),
)
# The command, and the library's call.
CASES = {
    "landmark": ("landmark meshes --out out.csv --jobs 1", "[facedb.landmark(f) for f in files('meshes')]"),
    "landmark-photographs": (
        "landmark photographs --out out.csv --jobs 1",
        "[facedb.landmark(f, 'multipie68') for f in files('photographs')]",
    ),
    "asymmetry": ("asymmetry meshes --out out.csv --jobs 1", "[facedb.asymmetry(f) for f in files('meshes')]"),
    "cephalometry": ("cephalometry tracings.csv --out out.csv", "facedb.cephalometry('tracings.csv')[1].values"),
    "palsy": (
        "palsy sets --affected left --out palsy",
        "[facedb.palsy({f.stem: f for f in files(each)}, 'left').overall for each in files('sets')]",
    ),
    "palsy-photographs": (
        "palsy photographs --out palsy",
        "[facedb.palsy({'rest': f}).measures for f in files('photographs')]",
    ),
    "convert": ("convert landmarks.csv --out out.tps", "convert('landmarks.csv')"),
    "train": ("train training training.csv --engine asm --out model.safetensors", "train()"),
    "evaluate": ("evaluate photographs photographs.csv", "evaluate()"),
    **{name: (f"analyse {name} landmarks.csv", f"facedb.analyse('{name}', 'landmarks.csv')") for name in METHODS},
    "cephalometry-estimates": ("analyse cephalometry estimates.csv", "facedb.analyse('cephalometry', 'estimates.csv')"),
    "kappa": ("analyse kappa grades.csv", "facedb.analyse('kappa', 'grades.csv')"),
    "plan": ("analyse plan", "facedb.analyse('plan')"),
    "report-files": ("analyse report landmarks.csv --out report", "None"),
    "pca-files": ("analyse pca landmarks.csv --out pca", "None"),
    "project": (
        "analyse project landmarks.csv --space pca/space.npz",
        "facedb.analyse('project', 'landmarks.csv', space='pca/space.npz')",
    ),
}


def write_inputs(folder, times, commands):
    import numpy as np
    import pandas as pd
    from PIL import Image

    from landmarking.formats.landmarks import Specimens, write_landmarks
    from landmarking.formats.ply import ply_bytes
    from landmarking.mask import simulate_face
    from landmarking.protocols import load_protocol
    from landmarking.simulated_photo import simulate_photograph
    from tests.analytics.studies import NAMES, moved, simulate

    rng, n = np.random.default_rng(SEED), {key: times * size for key, size in USUAL.items()}

    def table(name, points, landmarks, radii=None, **columns):
        rows = {key: np.repeat(values, len(landmarks)) for key, values in columns.items()}
        rows |= {"landmark": np.tile(landmarks, len(points))}
        rows |= dict(zip("xyz", points.reshape(-1, points.shape[2]).T.round(3), strict=False))
        pd.DataFrame(rows | ({} if radii is None else {"circle_radius": radii.ravel()})).to_csv(
            folder / name, index=False
        )

    def photographs(name, first, count):
        (folder / name).mkdir()
        drawn = [simulate_photograph(first + index) for index in range(count)]
        for index, each in enumerate(drawn):
            Image.fromarray(each.image).save(folder / name / f"{index}.jpg", quality=92)
        names = [f"{index}.jpg" for index in range(count)]
        points, radii = np.array([each.points for each in drawn]), np.array([each.circle_radii for each in drawn])
        table(f"{name}.csv", points, frontal.names, radii, file=names)

    cohort, frontal = moved(simulate(SEED, n["subjects"], models=(0.5, 0.7))), load_protocol("multipie68")
    points, subject = cohort.points.copy(), cohort.subject
    points[rng.random(points.shape[:2]) < 0.002] = np.nan
    table(
        "landmarks.csv",
        points,
        NAMES,
        subject=subject,
        rater=np.array(["Ann", "Bo", "Cy", "model 1", "model 2"])[cohort.source],
        repeat=cohort.repeat + 1,
        centre=np.array(list("ABC"))[subject // 4 % 3],
        sex=np.array(["female", "male"])[subject % 2],
        age=cohort.scans.numbers["age"][cohort.scan].round(1),
        diagnosis=rng.choice(["control", "cleft", "palsy"], n["subjects"])[subject],
        family=subject // 4,
        family_role=np.array(["father", "mother", "child", "child"])[subject % 4],
        zygosity=np.where(subject % 4 > 1, np.array(["MZ", "DZ"])[subject // 4 % 2], ""),
    )
    grades = rng.integers(1, 6, (n["subjects"], 1)) + rng.integers(0, 2, (n["subjects"], 4))
    pd.DataFrame(grades, columns=["Ann", "Bo", "Cy", "Di"]).to_csv(folder / "grades.csv", index_label="subject")
    lateral, each = load_protocol("ceph31"), np.arange(n["tracings"])
    traced = lateral.template + rng.normal(0, 1.5, (len(each), *lateral.template.shape))
    about = {"sex": rng.choice(["female", "male"], len(each)), "age": rng.uniform(8, 40, len(each)).round(2)}
    table("tracings.csv", traced / 0.1, lateral.names, subject=each, mm_per_px=0.1 + 0 * each, **about)
    both, raters = np.vstack([traced, traced + rng.normal(0, 1, traced.shape)]), np.repeat(["Ann", "model"], len(each))
    table("estimates.csv", both, lateral.names, subject=np.tile(each, 2), rater=raters)
    if "meshes" in commands:
        (folder / "meshes").mkdir()
        for index in range(n["scans"]):
            (folder / "meshes" / f"{index}.ply").write_bytes(ply_bytes(simulate_face(SEED + index)[0]))
    if "photographs" in commands:
        photographs("photographs", SEED, n["scans"])
    if "training" in commands:
        photographs("training", 2 * SEED, n["training"])
    if "sets" in commands:
        from analytics.palsy.expressions import EXPRESSIONS

        radii = np.where(np.arange(70) >= 68, 24.0, np.nan)[None]
        for index in range(n["sets"]):
            (folder / "sets" / str(index)).mkdir(parents=True)
            for expression in EXPRESSIONS:
                face = 4 * (frontal.template + rng.normal(0, 0.3, (70, 2))) + 500
                text = "".join(
                    write_landmarks(Specimens([expression], frontal.names, face[None], radii=radii), "emotrics")
                )
                (folder / "sets" / str(index) / f"{expression}.txt").write_text(text)


def files(folder):
    return sorted(Path(folder).iterdir())


def convert(name):
    from landmarking.formats.landmarks import read_landmarks, write_landmarks

    return "".join(write_landmarks(read_landmarks(name, Path(name).read_bytes()), "tps"))


def examples(name):
    from landmarking.annotated_folder import AnnotatedFolder

    source = AnnotatedFolder.read(Path(name), Path(f"{name}.csv"))
    protocol = source.own_protocol("frontal_photo")
    return protocol, [each.example for each in source.scans(protocol, "frontal_photo", source.raters())]


def train():
    from landmarking.engines.base import Training
    from landmarking.engines.learning import train_model

    protocol, taught = examples("training")
    return train_model("asm", Training(protocol, "frontal_photo", taught, []))


def evaluate():
    from landmarking.engines import evaluation, learning

    return evaluation.evaluate(learning.builtin_model("frontal_photo"), *examples("photographs")).summary()


def measure(name, with_library):
    """Run in a process of its own."""
    import facedb
    from facedb.cli import main

    command, call = CASES[name]
    with Path(os.devnull).open("w") as nowhere, redirect_stdout(nowhere), redirect_stderr(nowhere):
        status = main(command.split())
    command_s, peak_mb = time.process_time(), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    library = "-"
    if with_library and call != "None":
        eval(call, globals() | {"facedb": facedb})
        library = f"{time.process_time() - command_s:.2f}"
    print(f"{command_s:9.2f}{peak_mb:9.0f}{library:>9}" + f"  exit status {status}" * bool(status), flush=True)
    os._exit(0)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(CASES))
    parser.add_argument("--commands-only", action="store_true")
    parser.add_argument("--size", choices=("usual", "large"))
    parser.add_argument("--keep", type=Path, metavar="DIR", help="write the inputs there, or use those that are")
    options = parser.parse_args()
    names = options.names or list(CASES)
    paths = filter(None, [os.environ.get("PYTHONPATH"), str(Path(__file__).parents[2])])
    environment = os.environ | {
        "PYTHONPATH": os.pathsep.join(paths),
        "OMP_NUM_THREADS": "1",
        "OPENBLAS_NUM_THREADS": "1",
    }

    def run(code, folder):
        subprocess.run([sys.executable, "-c", f"from {__spec__.name} import *; {code}"], cwd=folder, env=environment)

    with tempfile.TemporaryDirectory() as scratch:
        for size, times in {"usual": 1, "large": 10}.items():
            if options.size not in (None, size):
                continue
            if not (folder := (options.keep or Path(scratch)) / size).exists():
                folder.mkdir(parents=True)
                run(f"write_inputs(Path(), {times}, {' '.join(CASES[name][0] for name in names)!r})", folder)
            print(f"{size:24}  CPU, s  peak, MB  library, s", flush=True)
            for name in names:
                (folder / "model.safetensors").unlink(missing_ok=True)
                print(f"{name:24}", end="", flush=True)
                run(f"measure({name!r}, {not options.commands_only})", folder)


if __name__ == "__main__":
    main()
