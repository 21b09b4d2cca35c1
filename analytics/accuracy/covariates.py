"""Does error depend on who or what was scanned? The section of the error dashboard that answers this."""

from dataclasses import replace

import numpy as np

from analytics import groups, inference
from analytics import results as r
from analytics.accuracy.choice import PARAMETERS, choose
from analytics.accuracy.comparisons import kruskal_wallis, spearman
from analytics.accuracy.errors import Errors
from analytics.analysis import Options, Parameter, part
from analytics.arrays import FloatArray, IntArray
from analytics.cohort import Cohort, in_words
from analytics.errors import NotEstimable
from analytics.figures import charts
from analytics.inference import NO_INTERVAL, Interval
from analytics.selection import varying

AGE_LIMITS, AGE_GROUPS = (18, 25, 65), ("0 to 17", "18 to 24", "25 to 64", "65 and over")
AGAINST = Parameter(
    "against",
    "Error against",
    "A covariate, or a measurement of the reference, to plot the error against and to test for each landmark.",
    offers="covariates",
)


@part("covariates", "Error by subgroup and covariate", *PARAMETERS, AGAINST)
def covariates(cohort: Cohort, options: Options) -> r.Section:
    errors = choose(cohort, options).errors()
    factors = varying(cohort)
    numbers = {name: errors.by_subject(values[errors.scan]) for name, values in cohort.scans.numbers.items()}
    numbers = {name: values for name, values in numbers.items() if inference.count(values)}
    for each in cohort.measurements:
        if each.name == options["against"]:
            numbers[each.name] = errors.by_subject(each.of(errors.reference, cohort.landmarks))
    if options["against"] and options["against"] not in factors | numbers:
        raise NotEstimable(f"'{options['against']}' is not a covariate that varies in the selection.")
    if not factors and not numbers:
        raise NotEstimable("No covariate varies in the selection. Record sex, age, diagnosis or the study's own.")
    against = options["against"] or next(iter([*(n for n in numbers if "severity" in n.lower()), *numbers, *factors]))

    penalised = errors.penalised()
    overall = errors.overall(penalised)
    group = {name: subject_groups(cohort, errors, name, found) for name, found in factors.items()}
    tables, n_tests = [], len(factors) + len(numbers)
    if factors:
        tests = _group_tests(
            "subgroup_tests", "Differences between subgroups", {n: (overall, group[n]) for n in group}, n_tests
        )
        tables += [subgroup_table("subgroups", cohort, [("", errors)], factors), tests]
    if numbers:
        pairs = {name: (overall, values) for name, values in numbers.items()}
        tables.append(_correlations("covariate_tests", "Error against numeric covariates", pairs, cohort.unit, n_tests))
    p_values = {row["variable"]: row["p"] for tested in tables for row in tested.rows if row.get("p") is not None}

    title, y_title = f"Error of each landmark against {against}", f"Subject's mean error ({cohort.unit})"
    columns = dict(zip(cohort.landmarks, errors.by_subject(penalised).T, strict=True))
    if against in factors:
        tables.append(_group_tests("against", title, {n: (v, group[against]) for n, v in columns.items()}))
        samples = {level: overall[group[against] == i] for i, level in enumerate(factors[against])}
        samples = {level: values for level, values in samples.items() if len(values)}
        plot = charts.boxes(samples, against, y_title) if samples else None
        caption = "Median, quartiles, and 5th and 95th centiles of the subjects."
    else:
        pairs = {name: (values, numbers[against]) for name, values in columns.items()}
        tables.append(_correlations("against", title, pairs, cohort.unit))
        plot, caption = charts.scatter(numbers[against], overall, against, y_title), "A dot for each subject."

    found_for = [name for name, p in p_values.items() if p * n_tests < 0.05]
    answer = (
        f"Error does not clearly depend on {in_words(list(p_values), joint='or')}."
        if p_values
        else "Too few subjects to test."
    )
    return r.Section(
        answer=f"Error depends on {in_words(found_for)} (p < 0.05 after correction)." if found_for else answer,
        tables=tables,
        figures=[r.Figure("error_against", f"Error against {against}", plot, caption)] if plot else [],
        used="Tests take one value for each subject, with a failure counted as the largest error seen. A subject "
        "whose value is unknown, or who falls in several subgroups, is left out of that test; n gives the rest.",
        methods="Subjects' mean errors were compared between subgroups by the Kruskal-Wallis test, with epsilon "
        "squared as the effect size, and related to numeric covariates by Spearman's correlation.",
    )


def with_age_groups(cohort: Cohort) -> Cohort:
    """A correlation with age would miss a model that is worse on both the young and the old."""
    if (ages := cohort.scans.numbers.get("age")) is None:
        return cohort
    bands = np.where(np.isnan(ages), "", np.array(AGE_GROUPS)[np.digitize(np.nan_to_num(ages), AGE_LIMITS)])
    return replace(cohort, scans=replace(cohort.scans, factors={**cohort.scans.factors, "age group": bands}))


def subgroup_table(
    key: str, cohort: Cohort, sources: list[tuple[str, Errors]], factors: dict[str, list[str]]
) -> r.Table:
    """Return the mean error of each named source in each subgroup."""
    names, tests, n_failed, medians = [], [], [], []
    means = [(inference.mean(errors.distance.T), inference.mean(errors.penalised().T)) for _, errors in sources]
    for factor, found in factors.items():
        for level in found:
            for (source, errors), (mean, penalised) in zip(sources, means, strict=True):
                rows = (cohort.scans.factors[factor] == level)[errors.scan]
                names.append((factor, level, source))
                tests.append(inference.mean_test(groups.means(mean[rows], errors.subject[rows])))
                n_failed.append(errors.failed[rows].sum())
                tested = groups.means(penalised[rows], errors.subject[rows])
                medians.append(np.nanmedian(tested) if inference.count(tested) else np.nan)
    factor_names, level_names, source_names = zip(*names, strict=True)
    return r.table(
        key,
        "Mean error in each subgroup",
        r.text("covariate", "Covariate", factor_names),
        r.text("subgroup", "Subgroup", level_names),
        *([r.text("source", "Source", source_names)] if len(sources) > 1 else []),
        r.count("n_subjects", "Subjects", [test.n for test in tests]),
        r.estimate("mean_error", f"Mean error, {cohort.unit}", Interval.stack([test.interval for test in tests])),
        r.count("n_failed", "Failed points", n_failed),
        *([r.number("median_tested", "Median, with failures as the largest error", medians)] if any(n_failed) else []),
    )


def subject_groups(cohort: Cohort, errors: Errors, factor: str, found: list[str]) -> IntArray:
    """Return each subject's position in `found`; -1 where it is unknown or differs between their scans."""
    texts = cohort.scans.factors[factor]
    code = np.where(np.isin(texts, found), np.searchsorted(found, texts), np.nan)[errors.scan]
    mean, square = errors.by_subject(np.column_stack([code, code**2])).T
    return np.where(square - mean**2 < 1e-9, np.round(mean), -1).astype(int)


def _group_tests(
    key: str, title: str, tested: dict[str, tuple[FloatArray, IntArray]], n_covariates: int | None = None
) -> r.Table:
    rows, reasons = [], []
    for values, group in tested.values():
        try:
            test = kruskal_wallis(values[group >= 0], group[group >= 0])
            rows.append((test.n, test.statistic, test.effect_size, test.p))
            reasons.append("")
        except NotEstimable as reason:
            rows.append((int(inference.count(values[group >= 0])), np.nan, np.nan, np.nan))
            reasons.append(str(reason))
    n, h, effect, p = np.array(rows).T
    return r.table(
        key,
        title,
        r.text("variable", "Covariate" if n_covariates else "Landmark", tested),
        r.count("n_subjects", "Subjects", n),
        r.number("h", "Kruskal-Wallis H", h),
        r.number("epsilon_squared", "ε²", effect, 3),
        *r.p_values(p, n_covariates),
        r.reasons(reasons),
        detail=not n_covariates,
    )


def _correlations(
    key: str, title: str, tested: dict[str, tuple[FloatArray, FloatArray]], unit: str, n_covariates: int | None = None
) -> r.Table:
    rho, p, slopes, reasons = [], [], [], []
    for values, covariate in tested.values():
        slopes.append(inference.slope_test(covariate, values, robust=True))
        try:
            interval, p_value, _ = spearman(covariate, values)
            reasons.append("")
        except NotEstimable as reason:
            interval, p_value = NO_INTERVAL, np.nan
            reasons.append(str(reason))
        rho.append(interval)
        p.append(p_value)
    return r.table(
        key,
        title,
        r.text("variable", "Covariate" if n_covariates else "Landmark", tested),
        r.count("n_subjects", "Subjects", [slope.n for slope in slopes]),
        r.estimate("rho", "Spearman's rho", Interval.stack(rho)),
        *r.p_values(np.array(p), n_covariates),
        r.estimate("slope", f"Slope, {unit} per unit", Interval.stack([slope.interval for slope in slopes]), 3),
        r.reasons(reasons),
        detail=not n_covariates,
    )
