"""Which distances between landmarks differ between two groups, or between the two sides."""

import numpy as np

from analytics import groups
from analytics import results as r
from analytics.accuracy.choice import SOURCE
from analytics.analysis import Analysis, Options, Parameter, part
from analytics.arrays import BoolArray
from analytics.cohort import Cohort, plural
from analytics.errors import NotEstimable
from analytics.figures import charts
from analytics.geometry.anatomy import swapped_order
from analytics.population import design as d
from analytics.population.edma import form_difference, landmark_covariance, squared_distances, without_size
from analytics.population.sample import pool
from analytics.selection import unrelated

SIDE = "side"
COMPARE = Parameter(
    "compare",
    "Compare by",
    f"Such as sex, or '{SIDE}' for left against right. By default diagnosis, else sex, centre, visit or side.",
    offers="halves",
)
RESAMPLES = Parameter("resamples", "Resamples", "Of the bootstrap.", 999, bounds=(99, 9_999))
N_DRAWN = 15


@part("edma", "Form difference", COMPARE, d.BASELINE, d.GROUP, d.SIDES, d.SIZE, SOURCE, RESAMPLES, d.SEED)
def edma(cohort: Cohort, options: Options) -> r.Section:
    found, design, why_sides = pool(cohort, options["source"], in_pairs=False), None, ""
    if options["compare"] != SIDE:
        try:
            design = d.design(cohort, found.scans, options, two=True)
        except NotEstimable as reason:
            if options["compare"] or options["baseline"] or options["group"] or not cohort.pairs:
                raise
            why_sides = f" The sides are compared, since no groups can be. {reason}"
    if design is None or design.chosen.is_recoded:
        found = pool(cohort, options["source"])
    if design and design.chosen.is_recoded:
        design = d.design(cohort, found.scans, options, two=True)
    chosen = design.chosen if design else d.one_each(cohort, found.scans, options)
    sample, n_axes, unit = found.sample(chosen), len(cohort.axes), cohort.unit
    landmarks = [(d.as_affected(cohort) if chosen.is_recoded else cohort).landmarks[i] for i in found.landmarks]
    # Replicates are averaged as distances, so they need not share a frame.
    squared = groups.means(squared_distances(sample.points), sample.scan)
    is_scaled = options["size"] == "removed" or unit == "px"
    squared = without_size(squared) if is_scaled else squared

    start, end = np.triu_indices(len(landmarks), 1)
    keep: BoolArray = np.ones(len(start), dtype=bool)
    blocks = [unrelated(cohort, chosen.scans)] * 2
    if design:
        # Scans are in the order of their subjects only by custom, and paired rows must match.
        order = np.argsort(design.model.subject, kind="stable")
        first, second = (squared[order][design.level[order] == level] for level in (1, 0))
        blocks = [design.model.blocks[order][design.level[order] == level] for level in (1, 0)]
        names, is_paired = design.levels[::-1], design.model.is_paired
    else:
        twin, position = swapped_order(len(landmarks), sample.pairs), np.zeros((len(landmarks),) * 2, dtype=int)
        position[start, end] = position[end, start] = np.arange(len(start))
        twin_distance = position[twin[start], twin[end]]
        first, second, is_paired = squared, squared[:, twin_distance], True
        keep = np.isin(start, sample.shown) & np.isin(end, sample.shown) & (twin_distance != np.arange(len(start)))
        names = ["affected", "healthy"] if chosen.is_recoded else ["left", "right"]
        if not keep.any():
            raise NotEstimable("No distance lies on one side. That needs a pair and one more landmark.")
    seed, n_resamples = options["seed"], options["resamples"]
    result = form_difference(
        first, second, n_axes, n_resamples=n_resamples, seed=seed, is_paired=is_paired, keep=keep, blocks=blocks
    )
    start, end, ratio, clear = start[keep], end[keep], result.ratio, result.p_corrected <= 0.05
    labels = [f"{landmarks[a]} – {landmarks[b]}" for a, b in zip(start, end, strict=True)]
    over = f"{names[0]} / {names[1]}"
    used = np.unique([start, end])
    ends = (used[:, None] == start) | (used[:, None] == end)
    spreads = [np.sqrt(np.maximum(np.diag(landmark_covariance(each, n_axes)), 0))[used] for each in (first, second)]
    # Short distances have the wildest ratios by chance, so each is judged by its own interval.
    clarity = np.abs(np.log(ratio.estimate)) / np.maximum(np.log(ratio.upper / ratio.lower), 1e-6)
    extreme = np.argsort(-clarity.round(6), kind="stable")[:N_DRAWN]
    drawn = extreme[np.argsort(-ratio.estimate[extreme].round(9), kind="stable")]
    outside = np.abs(ratio.estimate - 1) > 0.05

    tables = [
        r.table(
            "edma_test",
            "The whole form",
            r.text("numerator", "Numerator", names[:1]),
            r.count("n_numerator", "n", [len(first)]),
            r.text("denominator", "Denominator", names[1:]),
            r.count("n_denominator", "n", [len(second)]),
            r.number("t", "T", [result.t], 3),
            r.p_value("p", "Bootstrap p", [result.p]),
            r.count("n_distances", "Distances", [len(labels)]),
            r.count("n_different", "Clearly different", [clear.sum()]),
            r.percent("share_outside", "Outside 0.95 to 1.05", [outside.mean()]),
            note="T is the largest ratio over the smallest: 1 where the two differ in size alone. Short distances "
            "dominate it, so it can miss a difference that single distances show.",
        ),
        r.table(
            "edma_landmarks",
            "The distances from each landmark",
            r.text("landmark", "Landmark", [landmarks[index] for index in used]),
            r.number("ratio", "Geometric mean ratio", np.exp(ends @ np.log(ratio.estimate) / ends.sum(axis=1)), 3),
            r.count("n_longer", "Clearly longer", (ends & clear & (ratio.estimate > 1)).sum(axis=1)),
            r.count("n_shorter", "Clearly shorter", (ends & clear & (ratio.estimate < 1)).sum(axis=1)),
            r.number("sd_numerator", f"SD, {names[0]} ({unit})", spreads[0]),
            r.number("sd_denominator", f"SD, {names[1]} ({unit})", spreads[1]),
            note="A landmark at which many distances differ is where the forms differ. SD is along any one axis.",
        ),
        r.table(
            "form_difference",
            "Form difference matrix",
            r.text("first", "From", [landmarks[index] for index in start]),
            r.text("second", "To", [landmarks[index] for index in end]),
            r.number("numerator", f"{names[0]} ({unit})", result.first),
            r.number("denominator", f"{names[1]} ({unit})", result.second),
            r.estimate("ratio", "Ratio", ratio, 3),
            r.p_value("p_corrected", "Corrected p", result.p_corrected),
            note="Each interval holds for its own distance. The p-values are corrected for all the distances.",
            detail=True,
        ),
    ]
    matrix = np.full((len(landmarks),) * 2, np.nan)
    matrix[start, end] = matrix[end, start] = 100 * (ratio.estimate - 1)
    ticks, limit = [landmarks[index] for index in used], max(float(np.nanmax(np.abs(matrix))), 1)
    figures = [
        r.Figure(
            "edma_ratios",
            "The clearest differences, with 95% CI",
            charts.intervals([labels[i] for i in drawn], {f"Ratio, {over}": {"Ratio": ratio[drawn]}}, rules=[1]),
            "They were picked for being extreme, so judge them by their corrected p.",
        ),
        r.Figure(
            "edma_matrix",
            f"How much longer each distance is, {over}",
            charts.heatmap(matrix[np.ix_(used, used)], ticks, ticks, "%", limit),
        ),
    ]
    who = f"By {design.name}: {design.sizes}" if design else f"The {' and '.join(names)} sides (n = {len(first):,})"
    return r.Section(
        answer=f"{who}. Of {plural(len(labels), 'distance')}, {clear.sum():,} differ after correction. The ratio "
        f"{over} is most clearly off 1 for {labels[extreme[0]]}: {r.phrase(ratio[extreme[0]], '', 3)}. Over the whole "
        f"form, T = {result.t:.3f} (bootstrap p = {result.p:.3f}).",
        tables=tables,
        figures=figures,
        alerts=d.cancelling(cohort, chosen) if design is None else list(design.alerts),
        used=sample.used + why_sides + " Pixels have no common scale, so size was removed." * (unit == "px"),
        methods="Euclidean distance matrix analysis, which depends on no superimposition, compared the mean forms "
        f"({over}) of the landmarks of {found.source_name}{', each face at the mean centroid size' * is_scaled}. Mean "
        f"forms are Lele's moment estimates. Intervals and tests come from {n_resamples:,} bootstrap resamples of "
        f"subjects or whole families{'' if is_paired else ' within groups'} (seed {seed}), widened for small samples. "
        "Each log ratio was tested against its bootstrap standard error, with Bonferroni's correction."
        f"{chosen.methods}",
    )


ANALYSIS = Analysis(
    "edma",
    "EDMA",
    "Which distances between landmarks differ between two groups, or between left and right?",
    (edma,),
    tab=64,
    topic="asymmetry",
    in_report=False,
    compares_tables=True,
)
