"""Bland-Altman analysis, concordance and correlation between two methods."""

import numpy as np

from analytics import groups, inference
from analytics import results as r
from analytics.accuracy.choice import REFERENCE, SOURCE, choose
from analytics.analysis import Analysis, Options, Parameter, part, without_zoom
from analytics.arrays import FloatArray
from analytics.cohort import Cohort, in_words, plural
from analytics.errors import NotEstimable
from analytics.figures import charts
from analytics.reliability.agreement import agreement, correlation_matrix

VARIABLE = Parameter(
    "variable", "Plot", "The coordinate or measurement to draw the Bland-Altman plot of.", offers="variables"
)
LIMITS = Parameter(
    "limits",
    "Intervals of the limits",
    "Bland and Altman's standard error of 1999, or its rounding of 1986 to SD √(3/n).",
    "1999",
    (("1999", "Bland and Altman 1999"), ("1986", "Bland and Altman 1986")),
)
MAX_METHODS, MAX_VARIABLES = 12, 120


def _methods(cohort: Cohort, options: Options) -> tuple[tuple[str, str], FloatArray, FloatArray]:
    """Return two names, and their (n_subjects, n_variables) ratings on the first scan of each subject that has both."""
    choice, people = choose(cohort, {**options, "absent": "ignored"}), cohort.sources_of("person")
    source, reference = choice.source, choice.reference
    if source is None:
        source = next((index for index in people if index != reference), None)
    if source is None:
        raise NotEstimable("It takes two sources, or one annotator's repeats.")
    others = [index for index in people if index != source]
    if reference is None and len(others) == 1:
        reference = others[0]
    names = (
        cohort.sources[source].label,
        "the annotators' mean" if reference is None else cohort.sources[reference].label,
    )
    if reference == source:
        names = f"{names[0]}'s first placement", "the second"
    if reference is None:
        rows = np.flatnonzero(cohort.is_person & (cohort.source != source))
        cell, first_row = groups.codes(cohort.scan[rows], cohort.source[rows])
        n_scans = len(cohort.scans.subject)
        second = groups.means(groups.means(cohort.ratings[rows], cell), cohort.scan[rows][first_row], n_scans)
        names = (names[0], "the other annotators' mean") if source in people else names
    else:
        second = _by_scan(cohort, reference, repeat=int(reference == source))
    return names, *_independent(cohort, _by_scan(cohort, source), second)


def _by_scan(cohort: Cohort, source: int, repeat: int = 0) -> FloatArray:
    rows = (cohort.source == source) & (cohort.repeat == repeat)
    ratings = np.full((len(cohort.scans.subject), len(cohort.variables)), np.nan)
    ratings[cohort.scan[rows]] = cohort.ratings[rows]
    return ratings


def _independent(cohort: Cohort, first: FloatArray, second: FloatArray) -> tuple[FloatArray, FloatArray]:
    scans = np.flatnonzero(~(np.isnan(first) | np.isnan(second)).all(axis=1))
    scans = scans[groups.positions(cohort.scans.subject[scans]) == 0]
    return first[scans], second[scans]


@part("agreement", "Limits of agreement", SOURCE, REFERENCE, VARIABLE, LIMITS)
@without_zoom
def limits(cohort: Cohort, options: Options) -> r.Section:
    names, first, second = _methods(cohort, options)
    shown = np.flatnonzero(inference.count(first - second))
    first, second, variables = first[:, shown], second[:, shown], [cohort.variables[index] for index in shown]
    found = agreement(first, second, rounded_se=options["limits"] == "1986")
    labels = [variable.name for variable in variables]
    if options["variable"] and options["variable"] not in labels:
        raise NotEstimable(f"The two have no variable '{options['variable']}' in common.")
    derived = [index for index, variable in enumerate(variables) if variable.landmark is None and found.n[index] > 2]
    index = labels.index(options["variable"]) if options["variable"] else [*derived, int(found.n.argmax())][0]
    unit = variables[index].unit

    lead = [r.text("variable", "Variable", labels), r.count("n_subjects", "Subjects", found.n)]
    reasons = r.reasons(["It takes 3 subjects." if n < 3 else "" for n in found.n])
    tables = [
        r.table(
            "bland_altman",
            f"Bland-Altman: {names[0]} less {names[1]}",
            *lead,
            r.text("unit", "Unit", [variable.unit for variable in variables]),
            r.estimate("bias", "Bias", found.bias.interval),
            r.number("sd", "SD", found.sd),
            r.estimate("lower_limit", "Lower limit", found.lower_limit),
            r.estimate("upper_limit", "Upper limit", found.upper_limit),
            reasons,
            detail=len(labels) > 1,
        ),
        r.table(
            "bias_tests",
            "Fixed and proportional bias",
            *lead,
            r.number("t", "Fixed: t", found.bias.t),
            r.p_value("p_fixed", "p", found.bias.p),
            r.estimate("slope", "Proportional: slope", found.slope.interval, 3),
            r.number("slope_se", "SE", found.slope.se, 3),
            r.number("intercept", "Intercept", found.intercept),
            r.p_value("p_proportional", "p", found.slope.p),
            reasons,
            detail=len(labels) > 1,
        ),
        r.table(
            "concordance",
            "Concordance, Dahlberg's error and correlation",
            *lead,
            r.estimate("ccc", "Lin's concordance", found.concordance, 3),
            r.estimate("dahlberg", "Dahlberg's error", found.dahlberg),
            r.estimate("r", "Pearson's r", found.correlation, 3),
            r.percent("r_squared", "R²", found.correlation.estimate**2),
            reasons,
            note="The interval of Dahlberg's error assumes no fixed bias.",
            detail=len(labels) > 1,
        ),
    ]
    in_unit = f" ({unit})" if unit else ""
    titles = f"Mean of the two{in_unit}", f"Difference{in_unit}"
    plot = charts.bland_altman(first, second, found, index, *titles)
    n_fixed, n_sloped = ((inference.bonferroni(test.p) < 0.05).sum() for test in (found.bias, found.slope))
    answer = (
        f"For {labels[index]}, {names[0]} less {names[1]} is {r.phrase(found.bias.interval[index], unit)}, and 95% of "
        f"differences are expected from {found.lower_limit.estimate[index]:.2f} to "
        f"{found.upper_limit.estimate[index]:.2f}."
    )
    if len(labels) > 1:
        answer += (
            f" Of {len(labels)} variables, {n_fixed} have a fixed and {n_sloped} a proportional bias, after correction."
        )
    caption = (
        "Dashed lines are the bias and the limits, shaded with their 95% intervals. The slope is the proportional bias."
    )
    return r.Section(
        answer=answer,
        tables=tables,
        figures=[
            r.Figure("bland_altman", f"Bland-Altman plot of {labels[index]}: {names[0]} less {names[1]}", plot, caption)
        ],
        used=f"Used {plural(len(first), 'subject')} of {groups.n_distinct(cohort.subject):,}: the first scan of each "
        "that has both, and a named source's first placement on it. Further scans and repeats were left out.",
        methods=f"Agreement of {names[0]} with {names[1]} was assessed on one scan for each subject, by the 95% limits "
        f"of agreement with their intervals (Bland and Altman {options['limits']}), a t-test for fixed bias, the "
        "regression of difference on mean for proportional bias, Lin's concordance and Dahlberg's error.",
    )


@part("correlation", "Correlation between methods", SOURCE, REFERENCE)
@without_zoom
def correlation(cohort: Cohort, options: Options) -> r.Section:
    names, first, second = _methods(cohort, options)
    shown = np.flatnonzero(inference.count(first - second) > 2)
    matrix = correlation_matrix(first[:, shown], second[:, shown])
    if np.isnan(own := np.diag(matrix)).all():
        raise NotEstimable("It takes 3 subjects who differ, measured by both methods.")
    labels, typical = [cohort.variables[index].name for index in shown], float(np.nanmedian(own))
    answer = (
        f"The {'median ' if len(own) > 1 else ''}correlation of {names[0]} with {names[1]} is {typical:.2f}. With R² "
        f"of {typical**2:.2f}, 1,000 subjects measured one way replicate a finding made the other way about as well as "
        f"{1000 * typical**2:,.0f} measured the same way."
    )
    figures, tables, weakest = [], [], np.argsort(own)[: min(3, int(inference.count(own)))]
    if len(own) > 1:
        answer += f" It is lowest for {in_words([f'{labels[i]} ({own[i]:.2f})' for i in weakest])}."
        last = slice(-MAX_VARIABLES, None)
        plot = charts.heatmap(matrix[last, last], labels[last], labels[last], "r", 1, names[::-1])
        figures.append(
            r.Figure("correlation", "Every variable of one method against every variable of the other", plot)
        )

    methods = [*cohort.sources_of("model", "tool"), *cohort.sources_of("person", "assisted")][:MAX_METHODS]
    rows = [np.flatnonzero((cohort.source == index) & (cohort.repeat == 0)) for index in methods]
    grid, pairs = np.eye(len(methods)), []
    for a, b in zip(*np.triu_indices(len(methods), 1), strict=True):
        scans, left, right = np.intersect1d(cohort.scan[rows[a]], cohort.scan[rows[b]], return_indices=True)
        once = groups.positions(cohort.scans.subject[scans]) == 0
        each = inference.correlation(cohort.ratings[rows[a][left[once]]], cohort.ratings[rows[b][right[once]]]).estimate
        grid[a, b] = grid[b, a] = np.nanmedian(each) if inference.count(each) else np.nan
        if inference.count(each):
            pairs.append((cohort.sources[methods[a]].label, cohort.sources[methods[b]].label, once.sum(), grid[a, b]))
    if pairs:
        left_names, right_names, n, medians = (np.array(column) for column in zip(*pairs, strict=True))
        tables.append(
            r.table(
                "method_correlation",
                "Median correlation of each pair of methods",
                r.text("first", "First", left_names),
                r.text("second", "Second", right_names),
                r.count("n_subjects", "Subjects", n),
                r.number("r", "r", medians, 3),
                r.percent("r_squared", "R²", medians**2),
                r.number("effective_n", "Effective subjects", n * medians**2, 1),
                note=f"First placements on one scan for each subject, of at most {MAX_METHODS} methods.",
                detail=len(pairs) > 6,
            )
        )
    if len(pairs) > 1:
        sources = [cohort.sources[index].label for index in methods]
        figures.append(
            r.Figure("method_correlation", "Median correlation", charts.heatmap(grid, sources, sources, "r", 1))
        )
    return r.Section(
        answer=answer,
        tables=tables,
        figures=figures,
        methods="The squared correlation between two methods was read as the share of the sample size that remains "
        "when one replaces the other.",
    )


ANALYSIS = Analysis(
    "agreement", "Agreement", "Can one method stand in for another?", (limits, correlation), "ratings", 40
)
