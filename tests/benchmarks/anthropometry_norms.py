"""How often new simulated people lie beyond ±2 SD of norms derived from so many controls. The truth gives 4.55%.

python -m tests.benchmarks.anthropometry_norms
"""

import numpy as np
from scipy.special import ndtr

from analytics.measurements.controls import derive_curves

GROWTH = {
    "adults, 18 to 70": (18, 70, lambda age: 50 + 0.02 * age),
    "steady growth, 3 to 40": (3, 40, lambda age: 50 - 20 * np.exp(-age / 7)),
    "with a spurt, 0 to 20": (0, 20, lambda age: 45 - 18 * np.exp(-age / 3) + 5 / (1 + np.exp(13 - age))),
}


def main(n_studies=300):
    rng = np.random.default_rng(0)
    for name, (youngest, oldest, truth) in GROWTH.items():
        for n in (20, 50, 200, 1000):
            beyond, covered = [], []
            for _ in range(n_studies):
                ages, new = rng.uniform(youngest, oldest, n), rng.uniform(youngest, oldest, 200)
                values = truth(ages) * rng.normal(1, 0.06, n)
                mean, sd = derive_curves([""], values[:, None], np.full(n, ""), ages, by_sex=False)[0].at(new)
                low, high = ((mean + side * sd - truth(new)) / (0.06 * truth(new)) for side in (-2, 2))
                beyond.append(np.nanmean(ndtr(low) + ndtr(-high)))
                covered.append(np.isfinite(mean).mean())
            print(f"{name:<26}{n:>5} controls: {np.mean(beyond):6.1%} beyond, {np.mean(covered):4.0%} have a norm")


if __name__ == "__main__":
    main()
