"""Facial palsy in a cohort: the affected side against the healthy one, and recovery across visits.

Its cohort has a placement for each visit, in each subject's order of time, with `analytics.palsy.values` and
`visit_number`, which counts from 1 every visit that was photographed, whether or not it can be used.
"""

from collections.abc import Sequence

import numpy as np

from analytics import inference
from analytics.analysis import Analysis, Options, Parameter, part
from analytics.arrays import BoolArray, FloatArray, IntArray
from analytics.attachments import Attachment
from analytics.cohort import Cohort, in_words, plural
from analytics.errors import NotEstimable
from analytics.figures import charts
from analytics.figures.palsy import RATIO, cohort_recovery
from analytics.inference import mean_test
from analytics.palsy.expressions import EXPRESSIONS
from analytics.palsy.face import MOST_TURN_DEGREES, MOST_TURN_FROM_REST_DEGREES
from analytics.palsy.measures import ASSUMED_IRIS_MM, MEASURES
from analytics.palsy.scores import LEAST_MOVEMENT_MM, SCORES, ZONES
from analytics.palsy.values import ROLES
from analytics.results import Figure, Filled, Section, count, estimate, mean_sd, number, p_values, phrase, table, text
from analytics.selection import named_subjects

EXPRESSION = Parameter(
    "expression", "Expression", "Whose measures are compared.", "large_smile", tuple(EXPRESSIONS.items())
)


def _columns(cohort: Cohort, names: Sequence[str]) -> FloatArray:
    if "overall" not in cohort.values:
        raise NotEstimable("This analysis needs frontal photographs of subjects with one affected side.")
    return np.column_stack([cohort.values[name] for name in names])


def _first_visits(cohort: Cohort, options: Options, is_usable: BoolArray) -> tuple[IntArray, list[str]]:
    """The rows of the first or the chosen visit, and alerts. A follow-up never stands in for the first."""
    is_first = (cohort.values["visit_number"] == 1) | bool(options["visit"])
    is_lost = is_usable & ~np.isin(cohort.subject, cohort.subject[is_first & is_usable])
    alerts = side_alerts(cohort)
    if is_lost.any():
        whose = f"{named_subjects(cohort, cohort.scan[is_lost])} with no usable set at their first visit"
        if not (is_first & is_usable).any():
            raise NotEstimable(f"There are only {whose}. Review those photographs, or choose a visit.")
        alerts.insert(0, f"Left out: {whose}. A later visit does not stand in for it.")
    return np.flatnonzero(is_first & is_usable), alerts


def _has_any(cohort: Cohort, stems: Sequence[str]) -> BoolArray:
    return np.asarray(np.isfinite(_columns(cohort, [f"{stem}.affected" for stem in stems])).any(axis=1))


def _when(options: Options) -> str:
    return f"visit {options['visit']}" if options["visit"] else "the first visit"


def _which_visits(cohort: Cohort, options: Options, rows: IntArray) -> str:
    n_measured = int((cohort.scans.factors["scale"][cohort.scan[rows]] == "measured").sum())
    return (
        f"{plural(len(rows), 'subject')}, each at {_when(options)}. The scale is measured for "
        f"{n_measured:,} of them, and for the rest assumes an iris of {ASSUMED_IRIS_MM} mm."
    )


def side_alerts(cohort: Cohort) -> list[str]:
    """Name the visits at which the side on record as healthy looks weaker."""
    is_weaker, is_reversed = _columns(cohort, ["healthy_weaker", "reversed"]).T > 0
    return [
        f"At {plural(len(scans), 'visit')} ({in_words([cohort.scans.labels[scan] for scan in scans])}) the side on "
        f"record as healthy looks weaker{words}. Check the record, and that the camera did not mirror the photographs."
        for scans, words in (
            (cohort.scan[is_reversed], ", even in closing the eye, so those values are left out"),
            (cohort.scan[is_weaker & ~is_reversed], ". Synkinesis or contracture can do that, so those values count"),
        )
        if len(scans)
    ]


def _paired(cohort: Cohort, rows: IntArray, stems: Sequence[str]) -> tuple[inference.TTest, list[Filled]]:
    affected, healthy = (_columns(cohort, [f"{stem}.{role}" for stem in stems])[rows] for role in ROLES)
    test = mean_test(affected - healthy)
    if not test.n.any():
        raise NotEstimable(
            "No subject in the selection has the photographs for this, with the head straight and the palsy on the "
            "side on record."
        )
    both = np.where(np.isnan(affected - healthy), np.nan, [affected, healthy])
    sides = [
        mean_sd(role, role.capitalize(), inference.mean(values), inference.sd(values))
        for role, values in zip(ROLES, both, strict=True)
    ]
    difference = estimate("difference", "Affected less healthy", test.interval)
    return test, [count("n", "n", test.n), *sides, difference, *p_values(test.p)]


@part("palsy_scores", "Affected side against healthy")
def of_scores(cohort: Cohort, options: Options) -> Section:
    keys, labels = [each.key for each in SCORES], [each.label for each in SCORES]
    rows, alerts = _first_visits(cohort, options, _has_any(cohort, keys))
    _, paired = _paired(cohort, rows, keys)
    ratios = mean_test(_columns(cohort, ["overall", *(f"{key}.ratio" for key in keys)])[rows])
    names, whole = ["Overall", *labels], ratios.interval[0]
    answer = "No subject has rest, brow raise, gentle eye closure and large smile, which the overall score needs."
    if ratios.n[0]:
        answer = (
            f"At {_when(options)}, the affected side has {phrase(whole, '%', 0)} of the healthy side's movement, "
            f"n = {ratios.n[0]:,}."
        )
    shown = np.flatnonzero(ratios.n)
    panels = {RATIO: {"Mean": ratios.interval[shown]}}
    figure = charts.intervals([f"{names[i]} (n = {ratios.n[i]:,})" for i in shown], panels, rules=[100])
    return Section(
        answer=answer,
        figures=[Figure("palsy_ratios", "Mean ratio of the sides, with 95% CI", figure, "100 is symmetry.")],
        tables=[
            table(
                "palsy_sides",
                "Each side",
                text("score", "Score", labels),
                text("unit", "Unit", [each.unit for each in SCORES]),
                *paired,
            ),
            table(
                "palsy_ratios",
                "Ratios",
                text("score", "Score", names),
                count("n", "n", ratios.n),
                estimate("ratio_percent", RATIO, ratios.interval, 1),
                detail=True,
            ),
        ],
        alerts=alerts,
        used=_which_visits(cohort, options, rows),
        methods="Facial palsy was measured on frontal photographs of eight expressions with the definitions of "
        "Emotrics, and right and left were recoded as affected and healthy. Sides were compared by paired t-tests "
        "with Bonferroni's correction. A ratio was not formed where the healthy side moved less than "
        f"{LEAST_MOVEMENT_MM:g} mm. The overall score is the mean ratio of brow elevation, gentle eye closure and "
        f"smile excursion, each limited to 0–100%. Photographs with the head turned more than {MOST_TURN_DEGREES:g}°, "
        f"or more than {MOST_TURN_FROM_REST_DEGREES:g}° from where it was at rest, or by an unknown angle, were left "
        "out. So were sets in which the side recorded as healthy was markedly weaker in eye closure and another zone.",
    )


@part("palsy_recovery", "Recovery")
def of_recovery(cohort: Cohort, options: Options) -> Section:
    values = _columns(cohort, ["overall", *(f"{SCORES[zone].key}.ratio" for zone in ZONES)])
    is_scored = np.isfinite(values[:, 0])
    baselines, alerts = _first_visits(cohort, options, is_scored)
    rows = np.flatnonzero(is_scored & np.isin(cohort.subject, cohort.subject[baselines]))
    if len(rows) == len(baselines):
        raise NotEstimable("No subject in the selection has an overall score at their first visit and a later one.")
    subject = np.unique(cohort.subject[rows], return_inverse=True)[1]
    order = cohort.values["visit_number"][rows].astype(int) - 1
    by_visit = np.full((subject.max() + 1, order.max() + 1, values.shape[1]), np.nan)
    by_visit[subject, order] = values[rows]
    last = np.zeros(len(by_visit), dtype=int)
    np.maximum.at(last, subject, order)
    firsts, lasts = by_visit[last > 0, 0], by_visit[last > 0, last[last > 0]]
    change, each_visit = mean_test(lasts - firsts), mean_test(by_visit[..., 0])
    return Section(
        answer=f"From first visit to last, the overall score changed by {phrase(change.interval[0], 'points', 0)}, "
        f"n = {change.n[0]:,}.",
        figures=[Figure("palsy_recovery", "Overall score", cohort_recovery(by_visit[..., 0], each_visit.interval))],
        tables=[
            table(
                "palsy_change",
                "Change in the ratio of the sides, in percentage points",
                text("score", "Score", ["Overall", *(SCORES[zone].label for zone in ZONES)]),
                count("n", "n", change.n),
                mean_sd("first", "First visit", inference.mean(firsts), inference.sd(firsts)),
                mean_sd("last", "Last visit", inference.mean(lasts), inference.sd(lasts)),
                estimate("change", "Change", change.interval, 1),
                *p_values(change.p),
            ),
            table(
                "palsy_by_visit",
                "Overall score by visit",
                count("visit_number", "Visit, in order", range(1, by_visit.shape[1] + 1)),
                count("n", "n", each_visit.n),
                estimate("overall", "Overall score", each_visit.interval, 1),
                note="Later visits may have fewer subjects, so only the change above compares like with like.",
                detail=True,
            ),
        ],
        alerts=alerts,
        methods="Recovery is the change in each subject's ratios from their first visit to the last with a score, by "
        "paired t-test. Subjects without a score at their first visit were left out.",
    )


@part("palsy_measures", "Measures of one expression", EXPRESSION)
def of_measures(cohort: Cohort, options: Options) -> Section:
    expression = options["expression"]
    stems = [f"{expression}.{each.key}" for each in MEASURES]
    rows, alerts = _first_visits(cohort, options, _has_any(cohort, stems))
    test, paired = _paired(cohort, rows, stems)
    most = int(np.nanargmax(np.abs(test.estimate) / [each.marked for each in MEASURES]))
    labels, units = [each.label for each in MEASURES], [each.unit for each in MEASURES]
    return Section(
        answer=f"In {EXPRESSIONS[expression].lower()}, the affected side differs most in {labels[most].lower()}: by "
        f"{phrase(test.interval[most], units[most], 1)}, n = {test.n[most]:,}.",
        tables=[
            table(
                "palsy_measures",
                EXPRESSIONS[expression],
                text("measure", "Measure", labels),
                text("unit", "Unit", units),
                *paired,
                note="The heights of commissure and lips are above the line through the irises, so less is lower.",
            )
        ],
        alerts=alerts,
        used=_which_visits(cohort, options, rows),
    )


@part("palsy_visits", "Visits")
def of_visits(cohort: Cohort, options: Options) -> Section:
    n_missing, n_turned = _columns(cohort, ["n_missing", "n_turned"]).T
    doubts = _columns(cohort, ["healthy_weaker", "reversed"]).sum(axis=1).astype(int)
    about = [
        text(name.replace(" ", "_"), name.capitalize(), cohort.scans.factors[name][cohort.scan])
        for name in ("centre", "visit", "affected side", "scale")
    ]
    subjects = text("subject", "Subject", np.array(cohort.scans.pseudonyms)[cohort.scan])
    alerts = [
        f"{plural(int(counts.sum()), 'photograph')} at {plural(int((counts > 0).sum()), 'visit')}: {words}."
        for counts, words in (
            (n_missing, "missing, or without usable points"),
            (n_turned, "left out for a head that is turned, or whose turn cannot be told"),
        )
        if counts.any()
    ]
    return Section(
        answer=f"{np.count_nonzero(n_missing + n_turned == 0):,} of {plural(len(cohort), 'visit')} have all eight "
        "expressions, with the head straight.",
        alerts=[*alerts, *side_alerts(cohort)],
        attachments=[
            Attachment.of_sheet(
                "palsy-values.csv",
                "Every measure and score of every visit, by affected and healthy side",
                {column.keys[0]: list(values) for column, (values,) in (subjects, *about)},
                list(cohort.values),
                _columns(cohort, list(cohort.values)).round(3),
            )
        ],
        tables=[
            table(
                "palsy_visits",
                "Every visit's ratios, in per cent",
                subjects,
                *about,
                count("n_missing", "Missing", n_missing),
                count("n_turned", "Turned", n_turned),
                text("healthy_side", "Healthy side", np.array(["", "weaker", "reversed"])[doubts]),
                number("overall", "Overall", cohort.values["overall"], 0),
                *(number(each.key, each.label, cohort.values[f"{each.key}.ratio"], 0) for each in SCORES),
                detail=True,
            )
        ],
    )


ANALYSIS = Analysis(
    "palsy",
    "Facial palsy",
    "How much weaker is the affected side, and does it recover?",
    (of_scores, of_recovery, of_measures, of_visits),
    takes="expression_sets",
    tab=70,
    in_report=False,
    topic="clinic",
)
