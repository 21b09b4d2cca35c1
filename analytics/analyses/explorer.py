"""The shape explorer, and the mean faces of groups with the map of their difference."""

from dataclasses import replace

import numpy as np

from analytics import results as r
from analytics.analyses.procrustes import described_of
from analytics.analysis import Analysis, Options, Parameter, part
from analytics.cohort import Cohort
from analytics.errors import NotEstimable
from analytics.figures.shapes import mean_faces
from analytics.morphometrics import choices as c
from analytics.morphometrics import output as o
from analytics.morphometrics.components import principal
from analytics.morphometrics.effects import WITHHELD, columns_of, effect, effect_methods
from analytics.morphometrics.explorer import SMALLEST_GROUP, explorer_files
from analytics.morphometrics.features import describe
from analytics.morphometrics.loading import load
from analytics.morphometrics.shapes import grouped
from analytics.population import design as d

COMPONENTS = Parameter("components", "Components", "How many the slider offers.", 10, bounds=(2, 30))
BASELINE = replace(d.BASELINE, help="By default the controls, or the largest group.")


@part("explore", "Explore", c.DENSEST, c.SPACING, c.SOURCE, c.FIT, c.ADJUST, c.UNADJUSTED, COMPONENTS)
def explore(cohort: Cohort, options: Options) -> r.Section:
    if not cohort.landmarks:
        raise NotEstimable("The explorer needs landmarks.")
    described = described_of(cohort, options)
    shapes = described.shapes.at_least(3, "The explorer")
    found = principal(described.values, options["components"])
    names, shares = o.numbered("PC", len(found)), found.shares[: len(found)]
    return o.section(
        f"The first {len(found)} principal components hold {shares.sum():.0%} of the variation in shape among "
        f"{len(shapes):,} faces{described.adjusted_for}, and PC1 alone {shares[0]:.0%}.",
        shapes,
        o.sheet("scores", "Scores", o.identities(shapes), names, found.scores),
        *explorer_files(described, found),
        methods=f"{described.methods} Principal components were those of the covariance matrix.",
    )


@part("mean_faces", "Group mean faces", c.GROUPS, BASELINE, d.GROUP, d.PERMUTATIONS, d.SEED)
def group_means(cohort: Cohort, options: Options) -> r.Section:
    if not cohort.landmarks:
        raise NotEstimable("Mean faces need landmarks.")
    grouping = grouped(replace(load(cohort, options), alerts=()), options, smallest=SMALLEST_GROUP)
    first, second = grouping.two(options["baseline"], options["group"])
    keep = np.isin(grouping.group, (first, second))
    shapes = grouping.shapes.where(keep, f"of another {grouping.name}")
    described, is_second = describe(shapes, options), (grouping.group[keep] == second)[:, None] * 1.0
    found = effect(described, is_second, columns_of(shapes, grouping.covariates), options)
    change, weights = found.changes[0], shapes.weights / shapes.weights.sum()
    start = described.mean - is_second.mean() * change
    names = [f"{grouping.levels[index]} (n = {grouping.counts[index]:,})" for index in (first, second)]
    rms = float(np.sqrt(weights @ (change**2).sum(axis=1)))
    title = f"{grouping.levels[second]} less {grouping.levels[first]}"
    series = {"group": [grouping.levels[first], grouping.levels[second]]}
    return o.section(
        f"By {grouping.name}{o.adjusted_words(grouping.covariates)}, the mean faces of {names[0]} and {names[1]} "
        f"{o.differ_words(found.test.p)}. Their points lie "
        f"{rms:.3g} {cohort.unit} apart (RMS)." + f" {WITHHELD}" * found.is_withheld,
        shapes,
        found.figure("difference_map", f"Difference map: {title}"),
        r.Figure(
            "mean_faces",
            "Mean faces",
            mean_faces(shapes, dict(zip(names, (start, start + change), strict=True))),
            "Each is the template, bent to the group's mean landmarks.",
        ),
        r.table(
            "group_difference",
            f"Difference: {title}",
            r.count("n_subjects", "Subjects", [len(shapes)]),
            r.precise("rms", f"RMS, {cohort.unit}", [rms]),
            r.percent("r_squared", "Variation explained", [found.test.r_squared]),
            r.p_value("p", "p", [found.test.p]),
        ),
        o.by_site("mean_faces", f"The mean faces, in {cohort.unit}", shapes, np.array([start, start + change]), series),
        methods=effect_methods(options),
    )


ANALYSIS = Analysis(
    "explorer",
    "Shape explorer",
    "What does a component, a covariate or a difference between groups look like on the face?",
    (explore, group_means),
    takes="shapes",
    tab=100,
    in_report=False,
    topic="shape",
)
