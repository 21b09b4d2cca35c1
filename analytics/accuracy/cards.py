"""A model's card, and the comparison of two models, put together from the accuracy and comparison analyses.

Both take a cohort whose first sources are the models, and which has REFERENCE among its sources.
"""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from analytics import groups, inference
from analytics import results as r
from analytics.accuracy.audit import audit, audit_both, paired_subgroups
from analytics.accuracy.choice import PARAMETERS, choose
from analytics.accuracy.covariates import with_age_groups
from analytics.accuracy.errors import errors
from analytics.analyses import accuracy, cephalometry, comparison
from analytics.analysis import Analysis, Options, Part, part
from analytics.arrays import FloatArray
from analytics.cohort import Cohort, Source, plural
from analytics.errors import NotEstimable
from analytics.figures import charts
from analytics.reliability.distances import annotator_distances

REFERENCE = Source("reference", "the dataset's reference", "consensus")
AUDITED = ("diagnosis", "centre", "sex", "ancestry")
EYE_WIDTHS = "%"  # the unit of photographs that have no scale
THRESHOLDS = {"mm": (0.5, 1, 2), EYE_WIDTHS: (1, 2, 5), "px": (2, 5, 10)}
PROMISED = 0.95


def card(cohort: Cohort, radii95: FloatArray) -> r.Result:
    """radii95: (n_scans, n_landmarks), what the model gave, in the cohort's unit."""
    by_name = dict(zip(cohort.landmarks, radii95.T, strict=True))
    baselines = cephalometry.PARTS if cohort.estimates else ()
    contest = [comparison.non_inferiority] * (len(cohort.sources_of("person")) > 1)
    calibration = Part("calibration", "Calibration", partial(_calibration, by_name))
    parts = (accuracy.error, *baselines, audit, beside_annotators, *contest, calibration)
    return _run("model_card", "Model card", (*parts, accuracy.axes, accuracy.distribution), cohort)


def compare(cohort: Cohort) -> r.Result:
    overall = replace(comparison.sources, title="On the same subjects")
    # The annotators made the reference, so they would score too well against it.
    cohort = cohort.select(~cohort.is_person)
    return _run(
        "model_comparison",
        "Two model versions",
        (overall, cephalometry.beside_baseline, paired_subgroups, audit_both),
        cohort,
    )


def headline(result: r.Result) -> dict[str, Any]:
    """A card's main figures, for lists. Each is None where it is not estimable."""
    tables = result.tables
    if "error" not in tables:
        return {}
    tests = [row for key in ("subgroup_tests", "covariate_tests") if key in tables for row in tables[key].rows]
    alerts = next(section.alerts for section in result.sections if section.key == audit.key)
    of_bones = tables["skeletal_error_by_class"].rows[-1] if "skeletal_error_by_class" in tables else {}
    return {
        "skeletal_error": of_bones.get("error"),
        "baseline_error": of_bones.get("baseline_error"),
        "mean_error": tables["error"].rows[-1]["mean_error"],
        "n_failed": tables["error"].rows[-1].get("n_failed"),
        "coverage95": tables["calibration"].rows[-1]["coverage"] if "calibration" in tables else None,
        "is_biased": bool(alerts) if any(row["p"] is not None for row in tests) else None,
    }


def _run(name: str, title: str, parts: tuple[Part, ...], cohort: Cohort) -> r.Result:
    options: dict[str, Any] = {"source": cohort.sources[0].key, "reference": REFERENCE.key}
    options["thresholds"] = THRESHOLDS[cohort.unit]
    result = Analysis(name, title, "", parts).compute(with_age_groups(cohort), options)
    reference = (
        f"The reference on each scan is {'its transferred tracing, ' * bool(cohort.estimates)}its consensus or else "
        "the mean of its annotators, and no model had been trained or validated on its subject."
    )
    if cohort.unit == EYE_WIDTHS:
        reference += " Not every photograph has a scale, so distances are in per cent of its outer eye width."
    sections = list(result.sections)
    if cohort.unit == EYE_WIDTHS and sections[0].answer:
        sections[0] = replace(sections[0], answer=f"{sections[0].answer} Distances are in % of the outer eye width.")
    return replace(result, parameters={}, sections=sections, methods=f"{reference} {result.methods}")


@part("annotators", "Beside the annotators' own error", *PARAMETERS)
def beside_annotators(cohort: Cohort, options: Options) -> r.Section:
    choice, unit = choose(cohort, options), cohort.unit
    own = choice.errors()
    if not cohort.is_person.any():
        raise NotEstimable("The dataset has no annotator's independent points on these scans.")
    n_subjects = int(cohort.scans.subject.max()) + 1
    others = errors(cohort, None, None)
    columns = {
        "model": (choice.source_name, groups.means(own.distance, own.subject, n_subjects)),
        "annotator": ("An annotator against the others", groups.means(others.distance, others.subject, n_subjects)),
        "repeat": ("An annotator's own repeat", cohort.once(annotator_distances).within),
    }
    columns = {key: (label, values) for key, (label, values) in columns.items() if np.isfinite(values).any()}
    if len(columns) == 1 or "model" not in columns:
        raise NotEstimable("It takes scans that two annotators placed independently, or that one placed twice.")
    names = [*cohort.landmarks, "All"]
    means = {key: inference.mean_test(inference.with_overall(values)) for key, (_, values) in columns.items()}
    said = {
        "model": f"The error of {choice.source_name} is {{}}.",
        "annotator": "An annotator lies {} from the mean of the others.",
        "repeat": "An annotator's repeats lie {} apart.",
    }
    series = {columns[key][0]: mean.interval for key, mean in means.items()}
    return r.Section(
        answer=" ".join(said[key].format(r.phrase(mean.interval[-1], unit)) for key, mean in means.items()),
        tables=[
            r.table(
                "beside_annotators",
                f"Mean error, in {unit}",
                r.text("landmark", "Landmark", names),
                *(
                    column
                    for key, mean in means.items()
                    for column in (r.estimate(key, columns[key][0], mean.interval), r.count(f"n_{key}", "n", mean.n))
                ),
                note="n counts subjects. The reference is a mean that includes every annotator, so it is kinder to the "
                "model than the others' mean is to an annotator. The test of non-inferiority treats both alike.",
                detail=len(names) > 40,
            )
        ],
        figures=[
            r.Figure(
                "beside_annotators",
                "The model and the annotators",
                charts.intervals(names, {f"Mean error ({unit}), with 95% CI": series}, rules=[0]),
            )
        ],
    )


def _calibration(radii_by_name: dict[str, FloatArray], cohort: Cohort, options: Options) -> r.Section:
    found, unit = choose(cohort, options).errors(), cohort.unit
    radii = np.column_stack([radii_by_name[name] for name in cohort.landmarks])[found.scan]
    radii[np.isnan(found.distance)] = np.nan
    held = np.where(np.isnan(radii), np.nan, found.distance <= radii)
    if np.isnan(held).all():
        raise NotEstimable("The model gave no radii.")

    coverage, names = inference.share(inference.with_overall(held), found.subject), [*cohort.landmarks, "All"]
    overall = coverage[-1]
    answer = f"The true point lies within the model's 95% radius {overall.estimate:.1%} of the time" + (
        f" (95% CI {overall.lower:.1%} to {overall.upper:.1%})." if np.isfinite(overall.lower) else "."
    )
    doubted = np.isin(found.scan, cohort.scan[~cohort.is_trusted & (cohort.source == found.source[0])])
    failed = found.failed.any(axis=1) & np.isnan(found.distance).all(axis=1)
    answer += f" It would send {(doubted | failed).sum():,} of {plural(len(found), 'scan')} to a person"
    answer += f", {failed.sum():,} of them without any points." if failed.any() else "."
    if (doubted & ~failed).any() and (~doubted & ~failed).any():
        errors_of = (inference.mean(found.distance[rows].ravel()) for rows in (doubted, ~doubted))
        answer += " Their mean error is {:.2f} {unit}, and the others' {:.2f} {unit}.".format(*errors_of, unit=unit)
    return r.Section(
        answer=answer,
        alerts=["The model is overconfident: its radii are too small on these subjects."]
        * bool(overall.upper < PROMISED),
        tables=[
            r.table(
                "calibration",
                "How often the 95% radius holds the true point",
                r.text("landmark", "Landmark", names),
                r.count("n_subjects", "Subjects", inference.count(found.by_subject(inference.with_overall(held)))),
                r.number(
                    "radius95", f"Mean radius, {unit}", inference.mean(found.by_subject(inference.with_overall(radii)))
                ),
                r.estimate("coverage", "Within it", coverage, 1, "percent_interval"),
                detail=len(names) > 40,
            )
        ],
        methods="Calibration is the share of reference points within the model's 95% radius, with Wilson's interval "
        "adjusted for clustering by subject.",
    )
