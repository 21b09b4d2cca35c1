"""Simulated reliability studies with a known truth."""

from dataclasses import replace

import numpy as np
from scipy.spatial.transform import Rotation

from analytics.cohort import Cohort, Scans, Source
from analytics.geometry.anatomy import pairs_by_suffix, sketch
from landmarking.protocols import usual_measurements

NAMES = tuple("ex_r ex_l en_r en_l n g prn sbal_r sbal_l sn ch_r ch_l cph_r cph_l ls li sto sl pg gn".split())  # noqa: SIM905
X, Y, Z = range(3)


def design(rng, n_subjects, n_annotators=3, per_scan=2, repeat_share=0.3, most_scans=1):
    """Return each scan's subject, and each placement's scan, annotator and cell (an annotator on a scan)."""
    subject = np.repeat(np.arange(n_subjects), rng.integers(1, most_scans + 1, n_subjects))
    scan = np.repeat(np.arange(len(subject)), per_scan)
    annotator = np.argsort(rng.random((len(subject), n_annotators)), axis=1)[:, :per_scan].ravel()
    cell = np.append(np.arange(len(scan)), np.flatnonzero(rng.random(len(scan)) < repeat_share))
    return subject, scan[cell], annotator[cell], cell


def simulate(seed=0, n_subjects=40, n_annotators=3, *, models=(0.5,), heavy_tails=False, local=False, **layout):
    """A study at three centres, in the head frame, in which nobody is biased.

    Faces differ by 2 mm on each axis, annotators' readings by 0.3 and repeats by 0.5. `models` are the models' SDs.
    local: each centre has its own annotators.
    """
    rng = np.random.default_rng(seed)
    subject, scan, annotator, cell = design(rng, n_subjects, n_annotators, **layout)
    if local:
        annotator, n_annotators = annotator + n_annotators * (subject[scan] % 3), 3 * n_annotators
    n_scans, shape = len(subject), (len(NAMES), 3)

    def noise(n, sd):
        return sd * (rng.standard_t(3, (n, *shape)) / np.sqrt(3) if heavy_tails else rng.normal(size=(n, *shape)))

    faces = sketch(NAMES) + rng.normal(0, 2, (n_subjects, *shape))[subject] + rng.normal(0, 0.4, (n_scans, *shape))
    by_people = faces[scan] + noise(cell.max() + 1, 0.3)[cell] + noise(len(scan), 0.5)
    scan = np.append(scan, np.tile(np.arange(n_scans), len(models)))
    factors = {
        "centre": np.array(list("ABC"))[subject % 3],
        "device": rng.choice(["3dMD", "Vectra"], n_scans),
        "sex": np.array(["female", "male"])[subject % 2],
    }
    return Cohort(
        scans=Scans(
            subject, [f"S{i}" for i in subject], None, factors, {"age": rng.uniform(5, 70, n_subjects)[subject]}
        ),
        sources=(
            *(Source(f"R{i}", f"R{i}") for i in range(n_annotators)),
            *(Source(f"M{i}", f"M{i}", "model") for i in range(len(models))),
        ),
        scan=scan,
        source=np.append(annotator, n_annotators + np.repeat(np.arange(len(models)), n_scans)),
        points=np.concatenate([by_people, *(faces + noise(n_scans, sd) for sd in models)]),
        landmarks=NAMES,
        pairs=tuple(pairs_by_suffix(NAMES)),
        measurements=usual_measurements(NAMES, 3),
        placed_on=rng.uniform(0, 200, n_scans)[scan] + rng.uniform(0, 20, len(scan)),
    )


def shifted(cohort, rows, landmarks, axis, by):
    """Return the cohort with some placements' landmarks moved along an axis."""
    points = cohort.points.copy()
    for name in landmarks:
        points[rows, cohort.landmarks.index(name), axis] += by
    return replace(cohort, points=points)


def moved(cohort, seed=1):
    """Return the cohort with each scan turned and shifted at random."""
    rng, n_scans, n_dimensions = np.random.default_rng(seed), len(cohort.scans.subject), cohort.points.shape[2]
    turns = (
        Rotation.random(n_scans, rng)
        if n_dimensions == 3
        else Rotation.from_euler("z", rng.uniform(0, 7, (n_scans, 1)))
    )
    rotation = turns.as_matrix()[:, :n_dimensions, :n_dimensions]
    shift = rng.normal(0, 300, (n_scans, 1, n_dimensions))
    return replace(cohort, points=cohort.points @ rotation[cohort.scan] + shift[cohort.scan])
