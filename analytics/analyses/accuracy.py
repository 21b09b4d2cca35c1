"""How far a model, tool or annotator lies from a reference, landmark by landmark."""

from functools import partial

import numpy as np

from analytics import groups, inference
from analytics import results as r
from analytics.accuracy.choice import PARAMETERS, Choice, choose
from analytics.accuracy.covariates import covariates
from analytics.accuracy.errors import Errors
from analytics.analyses.cephalometry import beside_baseline
from analytics.analysis import Analysis, Options, Parameter, part
from analytics.arrays import FloatArray, IntArray
from analytics.cohort import Cohort, in_words, plural
from analytics.errors import NotEstimable
from analytics.figures import charts
from analytics.figures.face import covariances, on_face

THRESHOLDS = Parameter(
    "thresholds",
    "Success thresholds",
    "Distances at which success is counted, in the coordinates' unit.",
    (0.5, 1.0, 2.0),
)
BANDS = ("≤ 0.5", "> 0.5 to 1", "> 1 to 1.5", "> 1.5 to < 2", "2 to < 3", "≥ 3")
N_OUTLIERS = 15
NO_SIGN = "Systematic offsets are not estimable: that takes 2 subjects, and one source rather than all annotators."


@part("error", "Error per landmark", *PARAMETERS, THRESHOLDS)
def error(cohort: Cohort, options: Options) -> r.Section:
    choice = choose(cohort, options)
    errors, unit = choice.errors(), cohort.unit
    shown = np.any(errors.scored, axis=0)
    names = [*np.array(cohort.landmarks)[shown].tolist(), "All"]

    with_all = partial(inference.with_overall, shown=shown)
    mean = inference.mean_test(errors.by_subject(with_all(errors.distance)))
    sd = np.append(inference.sd(errors.distance)[shown], inference.sd(errors.distance.ravel()))
    rates = {limit: inference.share(with_all(errors.hits(limit)), errors.subject) for limit in options["thresholds"]}
    n_failed = np.append(errors.failed.sum(axis=0)[shown], errors.failed.sum())
    per_landmark = r.table(
        "error",
        "Euclidean error",
        r.text("landmark", "Landmark", names),
        r.count("n_subjects", "Subjects", mean.n),
        r.estimate("mean_error", f"Mean, {unit}", mean.interval, 3),
        r.number("sd", "SD", sd),
        r.count("n_failed", "Failed", n_failed),
        *(r.percent(f"within_{limit:g}", f"≤ {limit:g} {unit}", rate.estimate) for limit, rate in rates.items()),
        note="The mean is the mean radial error. A point that the source failed to give has no distance, so it is not "
        "in the mean, but it counts as a miss at every threshold.",
    )
    success = r.table(
        "success",
        "Success rates",
        r.text("landmark", "Landmark", names),
        *(r.estimate(f"within_{t:g}", f"≤ {t:g} {unit}", rate, 1, "percent_interval") for t, rate in rates.items()),
        detail=True,
    )

    overall, widest = mean.interval[-1], max(rates)
    answer = f"{choice.source_name} failed on every scan that has a reference."
    if mean.n[-1]:
        worst = int(np.nanargmax(mean.estimate[:-1]))
        answer = (
            f"The mean error of {choice.source_name} against {choice.reference_name} is {r.phrase(overall, unit, 3)}, "
            f"and {rates[widest].estimate[-1]:.1%} of points lie within {widest:g} {unit}. It is largest at "
            f"{cohort.label(cohort.landmarks.index(names[worst]))}, {mean.estimate[worst]:.2f} {unit}."
        )
    lost = errors.failed.any(axis=1) & np.isnan(errors.distance).all(axis=1)
    alerts = [
        f"{choice.source_name} gave nothing for {plural(groups.n_distinct(errors.scan[lost]), 'scan')} of "
        f"{groups.n_distinct(errors.scan):,}. They count as failures, and the mean error does not show them."
    ]
    offsets = errors.offset
    face, enlarged = on_face(
        cohort, inference.mean(errors.by_subject(offsets)), covariances(offsets), ("Mean offset", "95% of placements")
    )
    dots = charts.intervals(names, {f"Mean error ({unit}), with 95% CI": {"Error": mean.interval}}, rules=[0, *rates])
    size = f"enlarged {enlarged} times" if enlarged > 1 else "to scale"
    return r.Section(
        answer=answer,
        alerts=alerts if lost.any() else [],
        tables=[per_landmark, success],
        figures=[
            r.Figure("error_on_face", "Error on the face", face, f"Offsets and ellipses are {size}."),
            r.Figure("error_by_landmark", "Mean error", dots),
        ],
        used=_used(choice, errors),
        methods=f"The points of {choice.source_name} were compared with {choice.reference_name}. Error is the "
        "Euclidean distance. It was averaged within subjects, and 95% intervals are t intervals across subjects. "
        "Success rates count failures as misses, and have Wilson intervals adjusted for clustering by subject.",
    )


def _used(choice: Choice, errors: Errors) -> str:
    cohort = choice.cohort
    own = cohort.is_person if choice.source is None else cohort.source == choice.source
    used = (
        f"Used {plural(len(errors), 'comparison')} on {plural(groups.n_distinct(errors.scan), 'scan')} of "
        f"{plural(groups.n_distinct(errors.subject), 'subject')}."
    )
    if (unmatched := own & ~np.isin(cohort.scan, errors.scan)).any():
        used += f" Dropped {cohort.describe(unmatched)}, for want of a reference."
    if lacking := np.array(cohort.landmarks)[~errors.scored.any(axis=0)].tolist():
        used += f" The source or the reference has no {in_words(lacking, most=40)}."
    return used


@part("axes", "Error along each axis", *PARAMETERS)
def axes(cohort: Cohort, options: Options) -> r.Section:
    choice = choose(cohort, options)
    errors, unit = choice.errors(), cohort.unit
    shown = np.flatnonzero(inference.count(errors.distance))
    if not len(shown) or not cohort.frame:
        raise NotEstimable("The source gave no points.")
    names, offsets = [cohort.landmarks[index] for index in shown], errors.offset[:, shown]
    signed = inference.mean_test(choice.signed(errors.by_subject(offsets)))
    absolute = np.abs(offsets, out=offsets)
    size, spread = inference.mean(errors.by_subject(absolute)), inference.sd(absolute)
    corrected, n_tests = inference.bonferroni(signed.p), int(inference.count(signed.p.ravel()))
    letters = list(enumerate(cohort.axes))
    by_axis = r.table(
        "absolute_error",
        f"Mean absolute error ± SD, in {unit}, and the t-test of the signed error",
        r.text("landmark", "Landmark", names),
        r.count("n_subjects", "Subjects", inference.count(errors.by_subject(errors.distance))[shown]),
        *(r.mean_sd(f"absolute_{a}", a, size[:, i], spread[:, i]) for i, a in letters),
        *(r.p_value(f"p_{a}", f"p, {a}", signed.p[:, i]) for i, a in letters),
        r.text("biased", "Biased along", [", ".join(a for i, a in letters if row[i] < 0.05) for row in corrected]),
        note=f"With Bonferroni's correction for {n_tests} tests, p must be below {0.05 / max(n_tests, 1):.2g}.",
    )
    titles = [f"{a}, {cohort.frame.directions[i][1]} ({unit})" for i, a in letters]
    signed_table = r.table(
        "signed_error",
        "Signed error: source less reference",
        r.text("landmark", "Landmark", names),
        *(r.estimate(f"signed_{a}", titles[i], signed.interval[:, i]) for i, a in letters),
        *(r.p_value(f"p_corrected_{a}", f"Corrected p, {a}", corrected[:, i]) for i, a in letters),
        detail=True,
    )
    answer = "No landmark has a systematic offset." if n_tests else NO_SIGN
    if (biased := corrected < 0.05).any():
        row, axis = np.unravel_index(np.where(biased, np.abs(signed.estimate), 0).argmax(), biased.shape)
        shift = signed.estimate[row, axis]
        answer = (
            f"{biased.sum()} of {n_tests} coordinates have a systematic offset. The largest is "
            f"{cohort.label(shown[row])}, {abs(shift):.2f} {unit} {cohort.frame.directions[axis][int(shift > 0)]}."
        )
    panels = {titles[i]: {"Signed error": signed.interval[:, i]} for i, _ in letters}
    return r.Section(
        answer=answer,
        tables=[
            by_axis,
            *[signed_table] * bool(n_tests),
            *([_bands(names, size, cohort.axes)] if unit == "mm" else []),
        ],
        figures=[r.Figure("signed_error", "Signed error, with 95% CI", charts.intervals(names, panels, rules=[0]))]
        * bool(n_tests),
        methods="The signed error along each axis was tested against zero by a one-sample t-test across subjects, with "
        "Bonferroni's correction.",
    )


def band_of(error_mm: FloatArray) -> FloatArray:
    """Return the position in BANDS."""
    error_mm = np.round(error_mm, 6)
    return np.sum([error_mm > 0.5, error_mm > 1, error_mm > 1.5, error_mm >= 2, error_mm >= 3], axis=0)


def _bands(names: list[str], absolute_mm: FloatArray, letters: str) -> r.Table:
    inside = band_of(absolute_mm) == np.arange(len(BANDS))[:, None, None]
    columns = []
    for axis, letter in enumerate(letters):
        listed = [", ".join(np.array(names)[row].tolist()) for row in inside[..., axis]]
        columns += [
            r.text(f"landmarks_{letter}", letter, listed),
            r.count(f"n_{letter}", "n", inside[..., axis].sum(axis=1)),
            r.percent(f"share_{letter}", "%", inside[..., axis].mean(axis=1)),
        ]
    return r.table(
        "bands",
        "Landmarks in each band of mean absolute error",
        r.text("band", "Band, mm", BANDS),
        *columns,
        r.count("n", "Total", inside.sum(axis=(1, 2))),
        r.percent("share", "%", inside.mean(axis=(1, 2))),
        detail=True,
    )


@part("distribution", "Spread of the error", *PARAMETERS, THRESHOLDS)
def distribution(cohort: Cohort, options: Options) -> r.Section:
    choice = choose(cohort, options)
    errors, unit = choice.errors(), cohort.unit
    x = np.linspace(0, max(errors.reach(), *options["thresholds"]), 101)
    shares = errors.share_within(x)
    curve = charts.curves(
        x, {choice.source_name: shares}, f"Error ({unit})", "Points within (%)", options["thresholds"]
    )
    half, most = np.quantile(
        np.nan_to_num(errors.distance[errors.scored], nan=np.inf), [0.5, 0.95], method="inverted_cdf"
    )
    answer = f"Half of the points lie within {half:.2f} {unit}, and 95% within {most:.2f} {unit}."
    if np.isinf(most):
        answer = (
            f"{errors.failed.sum() / errors.scored.sum():.1%} of the points failed, so the curve stops short of 100%."
        )
    tables, methods = [], ""
    if (nrmse := errors.nrmse(cohort.landmarks)) is not None and inference.count(nrmse):
        mean = inference.mean_test(errors.by_subject(100 * nrmse))
        answer += f" The error normalised by the outer eye width (NRMSE) is {r.phrase(mean.interval, '%')}."
        methods = "NRMSE is a placement's root mean square error divided by the reference's outer eye width."
        tables.append(
            r.table(
                "nrmse",
                "NRMSE, in per cent of the outer eye width",
                r.count("n_subjects", "Subjects", [mean.n]),
                r.estimate("nrmse_percent", "Mean", mean.interval[None]),
                r.number("sd", "SD", [100 * inference.sd(nrmse)]),
                r.count("n_without", "Comparisons without one", [np.isnan(nrmse).sum()]),
            )
        )
    worst = np.where(errors.failed, np.inf, np.nan_to_num(errors.distance, nan=-1))
    order = np.argsort(-inference.with_ties(worst.max(axis=1)), kind="stable")
    # Failures come first, but must not crowd out the large errors.
    failed = errors.failed[order].any(axis=1)
    rows = np.concatenate([_one_a_scan(errors, order[failed])[:5], _one_a_scan(errors, order[~failed])[:N_OUTLIERS]])
    landmark = worst[rows].argmax(axis=1)
    tables.append(
        r.table(
            "outliers",
            "Largest errors",
            r.scan_link(cohort.scans, errors.scan[rows]),
            r.text("source", "Source", [cohort.sources[index].label for index in errors.source[rows]]),
            r.text("landmark", "Worst landmark", [cohort.landmarks[index] for index in landmark]),
            r.number("error", f"Its error, {unit}", errors.distance[rows, landmark]),
            r.number("mean_error", f"Mean error, {unit}", inference.mean(errors.distance[rows].T)),
            r.count("n_failed", "Failed points", errors.failed[rows].sum(axis=1)),
        )
    )
    figure = r.Figure("cumulative_error", "Cumulative error", curve, "Failures never come within any distance.")
    return r.Section(answer=answer, tables=tables, figures=[figure], methods=methods)


def _one_a_scan(errors: Errors, rows: IntArray) -> IntArray:
    return rows[groups.positions(errors.scan[rows]) == 0]


@part("measurements", "Error of measurements", *PARAMETERS)
def measurements(cohort: Cohort, options: Options) -> r.Section:
    choice = choose(cohort, options)
    errors = choice.errors()
    if not cohort.measurements:
        raise NotEstimable("No distance or angle is defined on these landmarks.")
    placed, truth = (
        np.column_stack([each.of(points, cohort.landmarks) for each in cohort.measurements])
        for points in (errors.placed, errors.reference)
    )
    shown = np.flatnonzero(inference.count(placed - truth))
    if not len(shown):
        raise NotEstimable("The source and the reference share no distance or angle.")
    chosen, truth, difference = [cohort.measurements[i] for i in shown], truth[:, shown], (placed - truth)[:, shown]
    bias, size = (
        inference.mean_test(errors.by_subject(each)) for each in (choice.signed(difference), np.abs(difference))
    )
    biased = [each.name for each, p in zip(chosen, inference.bonferroni(bias.p), strict=True) if p < 0.05]
    unbiased = "No measurement is clearly biased." if inference.count(bias.p) else NO_SIGN
    return r.Section(
        answer=f"The source is biased in {in_words(biased)}." if biased else unbiased,
        tables=[
            r.table(
                "measurement_error",
                "Source less reference",
                r.text("measurement", "Measurement", [each.name for each in chosen]),
                r.text("unit", "Unit", [each.unit(cohort.unit) for each in chosen]),
                r.count("n_subjects", "Subjects", size.n),
                r.mean_sd("reference", "Reference", inference.mean(errors.by_subject(truth)), inference.sd(truth)),
                r.estimate("bias", "Bias", bias.interval),
                *r.p_values(bias.p),
                r.estimate("absolute_error", "Mean absolute error", size.interval),
                r.count("n_failed", "Failed", (np.isnan(difference) & ~np.isnan(truth)).sum(axis=0)),
            )
        ],
    )


ANALYSIS = Analysis(
    "accuracy",
    "Error",
    "How far does a model, a tool or an annotator lie from the reference?",
    (error, beside_baseline, axes, distribution, measurements, covariates),
    tab=10,
)
