"""ICC, standard error of measurement and the sources of variation, by REML on all the ratings."""

from dataclasses import replace

import numpy as np

from analytics import groups
from analytics import results as r
from analytics.analysis import Analysis, Options, Parameter, part, without_zoom
from analytics.arrays import FloatArray
from analytics.cohort import Cohort, in_words, plural
from analytics.errors import NotEstimable
from analytics.figures import charts
from analytics.inference import Interval
from analytics.reliability.likelihood import COMPONENTS
from analytics.reliability.variance_components import MDC_FACTOR, Fit, quantity, variance_components

RATERS = Parameter(
    "raters",
    "Annotators' offsets",
    "Random offsets count as disagreement. Fixed ones do not. Ignoring who rated gives the one-way model.",
    "random",
    (("random", "Random"), ("fixed", "Fixed"), ("ignored", "Ignored")),
)
# Below this, reliability is usually called poor or moderate (Koo & Li 2016).
GOOD_ICC = 0.75


def _fits(cohort: Cohort, raters: str) -> list[Fit]:
    rows = slice(None) if cohort.is_person.all() else cohort.is_person
    centres = cohort.scans.factors.get("centre")
    fits = variance_components(
        cohort.ratings[rows],
        subject=cohort.subject[rows],
        scan=cohort.scan[rows],
        annotator=cohort.source[rows] * (raters != "ignored"),
        centre=None if centres is None else np.unique(centres, return_inverse=True)[1][cohort.scan[rows]],
        fixed_annotators=raters == "fixed",
    )
    if all(fit.not_estimable for fit in fits):
        raise NotEstimable(max(fits, key=lambda fit: fit.n_ratings).not_estimable)
    return fits


def _table(
    cohort: Cohort, fits: list[Fit], key: str, title: str, *columns: r.Filled, note: str, detail: bool
) -> r.Table:
    """Return a row for each variable that any annotator rated."""
    table = r.table(
        key,
        title,
        r.text("variable", "Variable", [variable.name for variable in cohort.variables]),
        r.count("n_subjects", "Subjects", [fit.n_subjects for fit in fits]),
        *columns,
        r.reasons([fit.not_estimable for fit in fits]),
        note=note,
        detail=detail and len(fits) > 1,
    )
    return replace(table, rows=[row for row in table.rows if row["n_subjects"]])


@part("icc", "ICC within and between annotators", RATERS)
@without_zoom
def reliability(cohort: Cohort, options: Options) -> r.Section:
    fits = cohort.once(_fits, options["raters"])
    labels = {"within": "within annotators", "between": "between annotators", "consistency": "for consistency"}
    if options["raters"] == "ignored":
        labels["within"] = "in the one-way model"
    iccs = {name: quantity(fits, f"icc_{name}") for name in labels}
    iccs = {name: values for name, values in iccs.items() if not np.isnan(values.estimate).all()}
    columns = [r.estimate(f"icc_{name}", f"ICC {labels[name]}", values) for name, values in iccs.items()]
    error_columns = []
    for name in iccs:
        sem = quantity(fits, f"sem_{name}")
        error_columns += [
            r.estimate(f"sem_{name}", f"SEM {name}", sem),
            r.estimate(f"mdc_{name}", f"MDC {name}", sem.times(MDC_FACTOR)),
        ]
    note = "From REML variance components, on every placement."
    if "between" in iccs:
        columns.append(r.estimate("icc_any", "The same, for annotators in general", quantity(fits, "icc_any")))
        error_columns.append(r.estimate("sem_any", "SEM between annotators in general", quantity(fits, "sem_any")))
        note += (
            " The first interval between annotators holds for this study's own. The second takes them as a sample of "
            "all who might do the work, and is wide where they are few."
        )
    units = r.text("unit", "Unit", [variable.unit for variable in cohort.variables])
    tables = [
        _table(cohort, fits, "reliability", "ICC", *columns, note=note, detail=False),
        _table(
            cohort,
            fits,
            "measurement_precision",
            "Standard error of measurement, and minimal detectable change",
            units,
            *error_columns,
            note="The SEM is also the technical error of measurement, and Dahlberg's error where each scan has two "
            "placements. A change below the MDC, 1.96 √2 SEM, cannot be told from error.",
            detail=True,
        ),
    ]
    if len(fits) == 1:
        answer = "The ICC is " + in_words([f"{r.phrase(v[0], '', 3)} {labels[n]}" for n, v in iccs.items()]) + "."
    else:
        is_coordinate = np.arange(len(fits)) < len(cohort.axes) * len(cohort.landmarks)
        answer = ""
        for kind, chosen in (("coordinates", is_coordinate), ("measurements", ~is_coordinate)):
            known = {name: each.estimate[chosen & ~np.isnan(each.estimate)] for name, each in iccs.items()}
            if medians := [f"{np.median(each):.2f} {labels[name]}" for name, each in known.items() if len(each)]:
                answer += f"The median ICC of the {kind} is {in_words(medians)}. "
        answer += _weakest(cohort, np.nan_to_num(list(iccs.values())[-1].estimate, nan=1))
    used = f"Used {cohort.describe(cohort.is_person)}, with gaps and repeats as they are."
    if n_others := int((~cohort.is_person).sum()):
        by = [cohort.sources[index].label for index in cohort.sources_of("model", "tool", "assisted", "consensus")]
        used += f" Left out {n_others:,} that are not independent annotators' work: {in_words(by)}."
    if "within" not in iccs:
        used += " The ICC within annotators is not estimable: nobody repeated a scan."
    elif len(iccs) == 1 and options["raters"] != "ignored":
        used += " The ICC between annotators is not estimable: no scan has two annotators."
    return r.Section(
        answer=answer,
        tables=tables,
        figures=_figures(cohort, {labels[name].capitalize(): values for name, values in iccs.items()}),
        used=used,
        methods="Reliability was estimated from all placements by restricted maximum likelihood, with random effects "
        "for centre, subject, scan and scan by annotator where the design separates them, and annotators "
        f"{options['raters']}. The ICC is the variance between the scans of a centre as a share of that plus the "
        "error. Intervals are 95% generalised confidence intervals. The standard error of measurement (SEM) is the "
        "root of the error variance, and the minimal detectable change is 1.96 √2 SEM.",
    )


def _weakest(cohort: Cohort, iccs: FloatArray) -> str:
    sided = {*cohort.unpaired, *(index for pair in cohort.pairs for index in pair)}
    weak, n_midline = [], 0
    for index in np.argsort(iccs.round(6), kind="stable")[: (iccs < GOOD_ICC).sum()]:
        variable = cohort.variables[index]
        if cohort.pairs and variable.axis == 0 and variable.landmark not in sided:
            n_midline += 1
        else:
            weak.append(f"{variable.name} ({iccs[index]:.2f})")
    sentences = [f"The ICC is below {GOOD_ICC} for {in_words(weak, most=6)}."] if weak else []
    if n_midline:
        sentences.append(
            f"It is low along x for {plural(n_midline, 'midline landmark')}, where faces hardly differ: judge those "
            "by their standard error of measurement."
        )
    return " ".join(sentences) or f"All are {GOOD_ICC} or more."


def _figures(cohort: Cohort, series: dict[str, Interval]) -> list[r.Figure]:
    known = np.any([~np.isnan(values.estimate) for values in series.values()], axis=0)
    n_axes, rules, figures = len(cohort.axes), (0.5, GOOD_ICC, 0.9), []
    n_coordinates = n_axes * len(cohort.landmarks)
    caption = "The lines divide poor, moderate, good and excellent reliability."
    if len(shown := np.unique(np.flatnonzero(known[:n_coordinates]) // n_axes)):
        panels = {
            f"ICC of {letter}": {name: values[shown * n_axes + axis] for name, values in series.items()}
            for axis, letter in enumerate(cohort.axes)
        }
        plot = charts.intervals([cohort.landmarks[index] for index in shown], panels, rules=rules)
        figures.append(r.Figure("icc_by_landmark", "ICC of each landmark and axis, with 95% CI", plot, caption))
    if len(shown := n_coordinates + np.flatnonzero(known[n_coordinates:])):
        panels = {"ICC": {name: values[shown] for name, values in series.items()}}
        plot = charts.intervals([cohort.variables[index].name for index in shown], panels, rules=rules)
        figures.append(r.Figure("icc_by_measurement", "ICC of each measurement, with 95% CI", plot, caption))
    return figures


@part("variance_components", "Sources of variation", RATERS)
@without_zoom
def components(cohort: Cohort, options: Options) -> r.Section:
    fits = cohort.once(_fits, options["raters"])
    parts = {name: quantity(fits, name) for name in COMPONENTS}
    parts = {name: values for name, values in parts.items() if not np.isnan(values.estimate).all()}
    words = {name: name.replace("_", " ") for name in COMPONENTS}
    variances = np.nan_to_num([values.estimate for values in parts.values()])
    shares = np.nanmean(groups.ratio(variances, variances.sum(axis=0)), axis=1)
    absent = [words[name] for name in COMPONENTS if name not in parts]
    table = _table(
        cohort,
        fits,
        "variance_components",
        "Variance components",
        r.count("n_ratings", "Ratings", [fit.n_ratings for fit in fits]),
        *(r.estimate(name, words[name].capitalize(), values, 3) for name, values in parts.items()),
        r.number("reml_criterion", "REML criterion", [fit.reml_criterion for fit in fits]),
        note="Each is in the square of its variable's unit.",
        detail=True,
    )
    return r.Section(
        answer=f"{'On average, the' if len(fits) > 1 else 'The'} variance divides into "
        + in_words([f"{words[name]} {share:.1%}" for name, share in zip(parts, shares, strict=True)])
        + ".",
        tables=[table],
        used=f"The model has no term for {in_words(absent)}: the design or the options rule it out." if absent else "",
    )


ANALYSIS = Analysis(
    "variance-components",
    "Variance components",
    "Where the variation comes from, in designs with gaps, repeats, visits and centres.",
    (components, reliability),
    "ratings",
)
