"""Coverage of every kind of interval, and how often a study without a bias raises an alarm.

python -m tests.benchmarks.analyses_simulation
"""

import numpy as np

from analytics.analyses import analyses
from tests.analytics import coverage
from tests.analytics.studies import Y, shifted, simulate

INTERVALS = [
    (coverage.classical_icc, 10_000, {}),
    (coverage.classical_icc, 10_000, {"k": 2, "rater_variance": 1}),
    (coverage.reml, 2_000, {}),
    (coverage.reml, 2_000, {"n_annotators": 2, "annotator_variance": 1, "repeat_share": 1}),
    (coverage.reml, 2_000, {"n_subjects": 15, "n_annotators": 4, "annotator_variance": 0}),
    (coverage.reml, 1_000, {"n_subjects": 5_000, "n_annotators": 12}),
    (coverage.bland_altman, 10_000, {}),
    (coverage.bland_altman, 10_000, {"n": 15}),
    (coverage.accuracy, 5_000, {}),
]
DESIGNS = [{}, {"heavy_tails": True}, {"local": True, "n_subjects": 60}, {"n_subjects": 15, "n_annotators": 2}]
N_STUDIES = 1_000

if __name__ == "__main__":
    for simulation, n_studies, settings in INTERVALS:
        shares = simulation(np.random.default_rng(1), n_studies, **settings)
        print(simulation.__name__, settings, ", ".join(f"{name} {share:.1%}" for name, share in shares), flush=True)
    bias = analyses()["bias"]
    for settings in DESIGNS:
        studies = (simulate(seed, **settings) for seed in range(1_000, 1_000 + N_STUDIES))
        alarms = np.mean([[bool(bias.run(study, tolerance=t).alerts) for t in (0.5, 0)] for study in studies], axis=0)
        print(f"false alarms {settings}: {alarms[0]:.1%} by default, {alarms[1]:.1%} at no tolerance", flush=True)
    for size in (0.5, 1, 2):
        studies = (simulate(seed) for seed in range(200))
        found = [bias.run(shifted(s, s.source == 1, ["sn"], Y, -size)).alerts for s in studies]
        print(
            f"a bias of {size} mm is named in {np.mean([any('R1 places sn' in a for a in each) for each in found]):.0%}"
        )
