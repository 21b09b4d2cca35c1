"""The six ICCs of 60 variables x 1,000 subjects x 3 raters, beside pingouin.

pingouin is under the GPL, so it goes into an environment of its own, never into the product's:
pip install pingouin; python -m tests.benchmarks.analyses_icc
"""

import time

import numpy as np
import pandas as pd
import pingouin

from analytics.analyses import analyses
from analytics.reliability.icc import icc
from landmarking.cohorts import read_cohort


def timed(work, n_runs):
    """Return the result, and the median CPU seconds."""
    seconds = []
    for _ in range(n_runs):
        start = time.process_time()
        result = work()
        seconds.append(time.process_time() - start)
    return result, np.median(seconds)


def compare(n_subjects, n_raters, n_variables):
    rng = np.random.default_rng(n_subjects)
    ratings = rng.normal(0, 3, (n_subjects, 1, n_variables)) + rng.normal(0, 1, (n_subjects, n_raters, n_variables))
    table = pd.DataFrame(ratings.reshape(-1, n_variables)).add_prefix("v")
    names = list(table)
    table["subject"], table["rater"] = np.divmod(np.arange(len(table)), n_raters)
    cohort = read_cohort("ratings.csv", table.to_csv(index=False).encode())

    theirs, peer = timed(lambda: [pingouin.intraclass_corr(table, "subject", "rater", name) for name in names], 3)
    ours, arrays = timed(lambda: icc(ratings), 21)
    _, analysis = timed(lambda: analyses()["icc"].run(cohort), 11)
    gap = np.abs([each["ICC"] for each in theirs] - np.transpose([f.icc.estimate for f in ours.forms.values()])).max()
    print(
        f"{n_variables} x {n_subjects:,} x {n_raters}: pingouin {pingouin.__version__} {peer * 1e3:.0f} ms; icc() "
        f"{arrays * 1e3:.2f} ms ({peer / arrays:.0f} times); the whole analysis, from long rows to tables, "
        f"{analysis * 1e3:.1f} ms ({peer / analysis:.0f} times); largest difference {gap:.0e}"
    )


if __name__ == "__main__":
    for size in ((1_000, 3, 60), (30, 2, 60), (10_000, 5, 20)):
        compare(*size)
