"""How often the population tests reject a true null, and how often their intervals hold the truth.

`python -m tests.benchmarks.population_simulation [N_STUDIES]`. All faces are simulated.
"""

import sys
from collections import defaultdict

import numpy as np

from analytics.asymmetry.procrustes_anova import procrustes_anova
from analytics.geometry.anatomy import sketch
from analytics.population.dense import read_faces
from analytics.population.edma import form_difference, squared_distances
from analytics.population.linear import Model
from analytics.population.scores import mean_square
from tests.analytics.populations import PAIRS, faces, mapped
from tests.analytics.studies import NAMES

FLIPS = 199


def study(seed, dense):
    rng, test = np.random.default_rng(seed), {"n_flips": FLIPS, "seed": seed}
    individual = np.repeat(np.arange(30), 2)
    uneven = rng.normal(size=(60, 20, 3)) * np.linspace(0.2, 1, 20)[:, None]
    for effect, name, points in (
        (
            0,
            "individual",
            faces(rng, 30, symmetric_sd=1, asymmetric_sd=1)[individual] + rng.normal(0, 0.3, (60, 20, 3)),
        ),
        (1, "side", faces(rng, 30)[individual] + uneven),
        (2, "individual by side", faces(rng, 30, asymmetric_sd=0)[individual] + uneven),
    ):
        anova = procrustes_anova(points, PAIRS, individual)
        yield f"ANOVA {name}, permutation", anova.permutation_p(n_permutations=FLIPS, seed=seed)[effect] <= 0.05
        yield f"ANOVA {name}, Goodall's F", anova.p[effect] <= 0.05

    ones = np.ones((115, 1))
    for name, sizes, spread in (
        ("2 equal", [58, 57], 1),
        ("3 equal", [45, 40, 30], 1),
        ("100 and 15 wider", [100, 15], 2),
    ):
        level = np.repeat(np.arange(len(sizes)), sizes)
        age = rng.normal(size=115) + level
        model = Model(np.eye(len(sizes))[level, 1:], np.column_stack([ones, age]))
        values = rng.normal(size=(115, 15, 3)) * np.where(level, spread, 1)[:, None, None] + age[:, None, None]
        found = model.test(values, **test)
        yield f"Groups ({name}), with a covariate", found.p <= 0.05
        yield f"Groups ({name}), any landmark", found.p_corrected.min() <= 0.05
        interval = model.coefficients(values.reshape(115, -1)).interval
        yield f"Groups ({name}), interval covers", np.mean((interval.lower < 0) & (interval.upper > 0))
        amount = np.sqrt(mean_square(rng.normal(size=(115, 2, 2))))
        yield f"Groups ({name}), a skewed amount", model.test(amount[:, None, None], **test).p <= 0.05
    visits = Model(np.eye(3)[np.tile([0, 1, 2], 20), 1:], ones[:60], np.repeat(np.arange(20), 3))
    values = np.repeat(rng.normal(0, 5, (20, 15, 3)), 3, axis=0) + rng.normal(size=(60, 15, 3))
    yield "Three visits", visits.test(values, **test).p <= 0.05
    interval = visits.coefficients(values.reshape(60, -1)).interval
    yield "Three visits, interval covers", np.mean((interval.lower < 0) & (interval.upper > 0))

    some = rng.choice(len(dense), 60, replace=False)
    values = (dense[some] * rng.choice([-1, 1], (60, 1)).astype(np.float32))[..., None]
    yield "Map of mean asymmetry, any vertex", Model.of_mean(60).test(values, **test).p_corrected.min() <= 0.05
    model = Model(ones[:60] * (np.arange(60) < 20)[:, None], np.column_stack([ones[:60], rng.normal(size=60)]))
    yield "Map of two groups, any vertex", model.test(dense[some, :, None], **test).p_corrected.min() <= 0.05

    face = sketch(NAMES)[[0, 1, 2, 3, 6, 10, 11, 19]]
    for sizes in ((30, 30), (10, 40)):
        first, second = (squared_distances(face + rng.normal(0, 1.5, (n, *face.shape))) for n in sizes)
        result = form_difference(first, second, 3, n_resamples=FLIPS, seed=seed)
        yield f"EDMA {sizes}, T", result.p <= 0.05
        yield f"EDMA {sizes}, any distance", result.p_corrected.min() <= 0.05
        yield f"EDMA {sizes}, interval covers", np.mean((result.ratio.lower < 1) & (result.ratio.upper > 1))


if __name__ == "__main__":
    n_studies, outcomes = int(sys.argv[1]) if sys.argv[1:] else 1_000, defaultdict(list)
    surfaces, scans = mapped([0] * 300, has_hole=True).surfaces, np.arange(300)
    dense = read_faces(surfaces, 0, scans, scans < 0, direction="normal", scale=False).asymmetry[:, ::4]
    for seed in range(n_studies):
        for name, outcome in study(seed, dense):
            outcomes[name].append(outcome)
    print(f"{n_studies:,} studies; a rate of 5% has a standard error of {np.sqrt(0.05 * 0.95 / n_studies):.1%}.")
    for name, each in outcomes.items():
        print(f"{np.mean(each):6.1%}  {name}")
