"""The learned symmetry score on planted ratings of simulated scans, through the whole pipeline.

python -m tests.benchmarks.symmetry_scorer
"""

import time
from dataclasses import replace
from functools import cache

import numpy as np
import torch

from analytics import inference
from analytics.accuracy.errors import same_score_errors
from landmarking.engines.base import Example, Training
from landmarking.engines.evaluation import evaluate
from landmarking.engines.learning import train_model
from landmarking.mask import load_mask, simulate_face
from landmarking.protocols import RATING
from tests.analytics.populations import swelling

N_RATERS, RATER_SD, MM_PER_POINT, N_TESTED = 3, 0.5, 3, 40


@cache
def rated(seed):
    """A swollen cheek or a chin to one side, by up to 12 mm. Each simulated rater takes a point off for 3 mm."""
    rng, (scan, _), mask = np.random.default_rng([1, seed]), simulate_face(seed), load_mask()
    chin = np.exp(-((mask.vertices - mask.vertices[mask.regions["chin"]].mean(axis=0)) ** 2).sum(axis=1) / 1250)
    move, size_mm = (swelling(), np.outer(chin, [1, 0, 0]))[rng.integers(2)], rng.uniform(0, 4 * MM_PER_POINT)
    move = move[mask.mirror] * [-1, 1, 1] if rng.random() < 0.5 else move
    ratings = np.rint(5 - size_mm / MM_PER_POINT + rng.normal(0, RATER_SD, N_RATERS)).clip(1, 5)
    scan = replace(scan, vertices=scan.vertices + size_mm * move)
    return Example(lambda: scan, np.array([[ratings.mean()]]), str(seed), 1.0)


if __name__ == "__main__":
    torch.set_num_threads(1)
    for n_subjects in (20, 100):
        started = time.process_time()
        model = train_model("symmetry", Training(RATING, "mesh", [rated(seed) for seed in range(n_subjects)], []))
        seconds = time.process_time() - started
        scored = evaluate(model, RATING, [rated(1000 + seed) for seed in range(N_TESTED)])
        overall = scored.summary()["overall"]
        print(
            f"{n_subjects} subjects: error {overall['mean']:.2f} points, one score for all "
            f"{inference.mean(same_score_errors(scored.errors)):.2f}; {overall['coverage95']:.0%} within the radius of "
            f"{overall['mean_radius95']:.2f}; {overall['n_failed']} failed; training {seconds:.0f} CPU s; "
            f"a scan {scored.seconds_per_scan:.2f} s",
            flush=True,
        )
