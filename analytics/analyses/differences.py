"""Whether groups differ in asymmetry, shape or size, with covariates."""

import numpy as np

from analytics import groups
from analytics import results as r
from analytics.accuracy.choice import SOURCE
from analytics.analysis import Analysis, Options, part
from analytics.arrays import FloatArray, IntArray
from analytics.cohort import Cohort, in_words
from analytics.figures import charts
from analytics.inference import Interval, bonferroni
from analytics.population import design as d
from analytics.population.linear import FlipTest
from analytics.population.sample import pool
from analytics.population.scores import FEWEST_REPLICATED, comparable, less_error, mean_square, measurement_error

OUTCOMES = ("Total asymmetry", "Fluctuating asymmetry", "Size", "Directional asymmetry", "Symmetric shape")


@part(
    "differences",
    "Groups compared",
    d.COMPARE,
    d.BASELINE,
    d.GROUP,
    d.ADJUST,
    d.CENTRES,
    d.SIDES,
    SOURCE,
    d.PERMUTATIONS,
    d.SEED,
)
def differences(cohort: Cohort, options: Options) -> r.Section:
    found = pool(cohort, options["source"])
    design = d.design(cohort, found.scans, options)
    sample, unit = found.sample(design.chosen), cohort.unit
    named = d.as_affected(cohort) if design.chosen.is_recoded else cohort
    asymmetry, sizes = sample.asymmetry, np.bincount(design.level)
    # A subject is part of their group's mean, which makes the members of a small group look more alike than they are.
    about_mean = mean_square(asymmetry - groups.means(asymmetry, design.level)[design.level])
    about_mean *= (sizes / (sizes - 1))[design.level]
    error = measurement_error(sample.replicates, sample.scan, design.level)
    squares = mean_square(asymmetry), about_mean
    amounts = np.column_stack([*(comparable(each, error, design.level) for each in squares), sample.size])
    own = np.column_stack([*(less_error(each, error.of_scan) for each in squares), sample.size])
    # A pair counts twice in a Procrustes distance, so the whole test takes both of its landmarks.
    symmetric = groups.means(sample.components[0], sample.scan) * sample.size.mean()
    outcomes = [*amounts.T[:, :, None, None], asymmetry, symmetric - symmetric[0].round(6)]
    tests = [design.model.test(each, n_flips=options["permutations"], seed=options["seed"]) for each in outcomes]
    kept = [index for index, name in enumerate(OUTCOMES) if name != "Size" or unit != "px"]
    p = np.array([tests[index].p for index in kept])
    corrected, names = bonferroni(p), [OUTCOMES[index] for index in kept]
    effects, scalars = design.model.coefficients(amounts).interval, kept[:-2]
    contrast, scalar = (each.ravel() for each in np.meshgrid(range(len(design.contrasts)), scalars))
    digits = 2 if design.levels else 4

    tables = [
        r.table(
            "group_tests",
            f"Effect of {design.title}",
            r.text("outcome", "Outcome", names),
            r.count("n_subjects", "Subjects", [design.model.n_subjects] * len(kept)),
            r.percent("r_squared", "Variation explained", [tests[index].r_squared for index in kept]),
            *r.p_values(p),
            note="Total asymmetry is a face's RMS displacement from symmetry, and fluctuating asymmetry that from its "
            "group's mean; both without measurement error where there are replicates. Size is centroid size. "
            f"Bonferroni's correction is for these {len(kept)} tests.",
        ),
        r.table(
            "group_effects",
            "Differences in amount",
            r.text("outcome", "Outcome", [OUTCOMES[index] for index in scalar]),
            r.text("contrast", "Contrast", [design.contrasts[index] for index in contrast]),
            r.estimate("difference", f"Difference, {unit}", effects[contrast, scalar], digits),
        ),
    ]
    if design.levels:
        means = groups.means(amounts, design.level)
        sds = np.array([own[design.level == index].std(axis=0, ddof=1) for index in range(len(sizes))])
        columns = [
            r.mean_sd(OUTCOMES[i].split()[0].lower(), f"{OUTCOMES[i]}, {unit}", means[:, i], sds[:, i]) for i in scalars
        ]
        heads = r.text("group", "Group", design.levels), r.count("n_subjects", "Subjects", sizes)
        tables.append(r.table("group_means", "Each group, unadjusted (mean ± SD)", *heads, *columns))
        samples = {level: own[design.level == index, 0] for index, level in enumerate(design.levels)}
        amount = charts.boxes(samples, design.name, f"Total asymmetry, RMS {unit}")
    else:
        number = cohort.scans.numbers[design.name][design.chosen.scans]
        amount = charts.scatter(number, own[:, 0], design.name, f"Total asymmetry, RMS {unit}")
    figures = [r.Figure("group_asymmetry", f"Total asymmetry by {design.name}, unadjusted", amount)]

    assert named.frame
    landmarks = [named.landmarks[index] for index in found.landmarks[sample.shown]]
    titles = [f"{axis}, {named.frame.directions[i][1]} ({unit})" for i, axis in enumerate(cohort.axes)]
    sideways = sample.can_be_asymmetric
    for key, index, free in (("direction", 3, sideways), ("shape", 4, sample.is_paired | ~sideways)):
        shift = _shifts(design, np.where(free, outcomes[index][:, sample.shown], np.nan))
        tables.append(_by_landmark(key, OUTCOMES[index], design, landmarks, titles, shift, tests[index], sample.shown))
        if key == "direction" and len(design.contrasts) <= 7:
            panels = {
                title: {name: shift[row, :, axis] for row, name in enumerate(design.contrasts)}
                for axis, title in enumerate(titles)
            }
            heading = f"Difference in directional asymmetry ({in_words(design.contrasts)}), with 95% CI"
            figures.append(r.Figure("group_direction", heading, charts.intervals(landmarks, panels, rules=[0])))

    clear = [f"{name.lower()} (corrected p = {each:.3f})" for name, each in zip(names, corrected, strict=True)]
    clear = [words for words, each in zip(clear, corrected, strict=True) if each <= 0.05]
    answer = f"There is a clear effect on {in_words(clear)}." if clear else "No outcome shows a clear effect."
    if len(design.contrasts) == 1:
        answer += f" In total asymmetry, the difference ({design.contrasts[0]}) is "
        answer += f"{r.phrase(effects[0, 0], unit, digits)}."
    alerts = [*design.alerts, *d.cancelling(cohort, design.chosen)]
    if few := [level for level, is_borrowed in zip(design.levels, error.is_borrowed, strict=False) if is_borrowed]:
        alerts.append(
            f"{'Each of' if len(few) > 1 else 'The group'} {in_words(few)} has under {FEWEST_REPLICATED} scans with "
            "replicates, so the error of all groups stands in for its own. A difference in the amount of asymmetry "
            "cannot be told from one in error."
        )
    return r.Section(
        answer=f"By {design.title}: {design.sizes}. {answer}",
        tables=tables,
        figures=figures,
        alerts=alerts,
        used=sample.used,
        methods=f"The landmarks of {found.source_name} and their mirrored, relabelled copies entered one partial "
        "Procrustes fit at unit centroid size, which split each face into a symmetric and an asymmetric part, given "
        f"at the mean size. {design.methods(options)} Landmarks were corrected for multiple tests by the largest "
        "statistic of each flip, and intervals use HC3 standard errors.",
    )


def _shifts(design: d.Design, values: FloatArray) -> Interval:
    """Return (n_contrasts, n_landmarks, d)."""
    found = design.model.coefficients(values.reshape(len(values), -1)).interval
    return Interval(*(each.reshape(-1, *values.shape[1:]) for each in (found.estimate, found.lower, found.upper)))


def _by_landmark(
    key: str,
    outcome: str,
    design: d.Design,
    landmarks: list[str],
    titles: list[str],
    shift: Interval,
    test: FlipTest,
    shown: IntArray,
) -> r.Table:
    contrast, landmark = np.divmod(np.arange(len(design.contrasts) * len(landmarks)), len(landmarks))
    return r.table(
        f"group_{key}",
        f"{outcome}, by landmark",
        r.text("landmark", "Landmark", [landmarks[index] for index in landmark]),
        r.text("contrast", "Contrast", [design.contrasts[index] for index in contrast]),
        *(
            r.estimate(title[0], title, shift[contrast, landmark, axis], 2 if design.levels else 4)
            for axis, title in enumerate(titles)
        ),
        r.p_value("p_corrected", "Corrected p", test.p_corrected[shown][landmark]),
        note="One landmark stands for each pair. The p-value is of all axes and groups at a landmark, corrected for "
        "the other landmarks; the intervals are not corrected.",
        detail=True,
    )


ANALYSIS = Analysis(
    "differences",
    "Group differences",
    "Do asymmetry, shape and size differ by diagnosis, sex, age, centre or visit?",
    (differences,),
    tab=62,
    topic="asymmetry",
    in_report=False,
)
