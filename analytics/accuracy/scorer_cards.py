"""The card of a symmetry scorer, and the comparison of two. In their cohort a score is a point of one coordinate."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from analytics import groups, inference
from analytics import results as r
from analytics.accuracy import cards
from analytics.accuracy.audit import audit, audit_both, paired_subgroups
from analytics.accuracy.cards import PROMISED, REFERENCE
from analytics.accuracy.choice import PARAMETERS, choose
from analytics.accuracy.comparisons import paired, rho_or_nan
from analytics.accuracy.covariates import with_age_groups
from analytics.accuracy.errors import errors, same_score_errors
from analytics.analyses.comparison import paired_table
from analytics.analysis import Analysis, Options, Part, part
from analytics.arrays import FloatArray
from analytics.cohort import Cohort, plural
from analytics.errors import NotEstimable
from analytics.figures import charts
from analytics.inference import Interval
from analytics.reliability.distances import annotator_distances

UNIT = "points"


def card(cohort: Cohort, radii95: FloatArray) -> r.Result:
    """radii95: (n_scans, 1), what the scorer gave."""
    parts = (error, audit, beside_annotators, Part("calibration", "Calibration", partial(_calibration, radii95)))
    return _run("model_card", "Model card", parts, cohort)


def compare(cohort: Cohort) -> r.Result:
    return _run("model_comparison", "Two model versions", (both, paired_subgroups, audit_both), cohort)


def headline(result: r.Result) -> dict[str, Any]:
    gain = result.tables["gain"].rows[0]["gain_lower"] if "gain" in result.tables else None
    return cards.headline(result) | {"beats_one_score": gain is not None and gain > 0}


def _run(name: str, title: str, parts: tuple[Part, ...], cohort: Cohort) -> r.Result:
    options = {"source": cohort.sources[0].key, "reference": REFERENCE.key}
    result = Analysis(name, title, "", parts).compute(with_age_groups(cohort), options)
    reference = (
        "The reference on each scan is the mean of its annotators' first ratings, and no scorer had seen its subject."
    )
    used = cohort.describe(cohort.is_person)
    return replace(result, parameters={}, used=used, methods=f"{reference} {result.methods}")


def _means(key: str, label: str, by_subject: dict[str, FloatArray]) -> r.Table:
    means = [inference.mean_test(values) for values in by_subject.values()]
    return r.table(
        key,
        f"Mean absolute error, in {UNIT} of the scale",
        r.text("source", label, by_subject),
        r.count("n_subjects", "Subjects", [mean.n for mean in means]),
        r.estimate("mean_error", "Mean absolute error", Interval.stack([mean.interval for mean in means])),
    )


@part("error", "Error of the score", *PARAMETERS)
def error(cohort: Cohort, options: Options) -> r.Section:
    choice = choose(cohort, options)
    found = choice.errors()
    scores, ratings, is_scored = found.placed.ravel(), found.reference.ravel(), ~found.failed.ravel()
    if not is_scored.any():
        raise NotEstimable(f"{choice.source_name} failed on every scan.")
    own, guess = found.overall(found.distance), same_score_errors(found)
    gain, once = inference.mean_test(guess - own).interval, is_scored & (groups.positions(found.subject) == 0)
    lost = f"{choice.source_name} gave no score for {plural(int(found.failed.sum()), 'scan')} of {len(found):,}."
    unproven = (
        f"On {plural(len(own), 'subject')} it is not clearly better than giving everyone the same score. Do not use it "
        "until a test on more subjects shows that it is."
    )
    plot = charts.scatter(ratings, scores, f"Annotators' mean rating ({UNIT})", f"Learned score ({UNIT})")
    return r.Section(
        answer=f"The score of {choice.source_name} is {r.phrase(inference.mean_test(own).interval, UNIT)} from the "
        f"annotators' mean rating. That is {r.phrase(gain, UNIT)} nearer than the best single score for everyone.",
        alerts=[unproven] * (not gain.lower > 0) + [lost] * (not is_scored.all()),
        tables=[
            _means("error", "Score", {"The same for everyone": guess, "Learned": own}),
            r.table(
                "gain",
                "The gain over one score, and the rank correlation with the rating",
                r.count("n_subjects", "Subjects", [int(once.sum())]),
                r.estimate("gain", f"Gain, {UNIT}", gain[None]),
                r.estimate("rho", "Spearman's rho", rho_or_nan(scores[once], ratings[once])[None]),
            ),
        ],
        figures=[r.Figure("score_against_rating", "Score against rating", plot, "A dot for each scan.")],
        methods="Absolute errors were averaged within subjects, and compared with those of the median rating.",
    )


@part("annotators", "Beside the annotators' own error", *PARAMETERS)
def beside_annotators(cohort: Cohort, options: Options) -> r.Section:
    choice, others = choose(cohort, options), errors(cohort, None, None)
    own = choice.errors()
    rows = {
        choice.source_name: own.overall(own.distance),
        "An annotator against the others": others.overall(others.distance) if len(others) else np.zeros(0),
        "An annotator's own repeat": annotator_distances(cohort).within[:, 0],
    }
    if len(rows := {label: values for label, values in rows.items() if np.isfinite(values).any()}) < 2:
        raise NotEstimable("It takes scans that two annotators rated, or that one rated twice.")
    return r.Section(
        answer=" ".join(f"{label}: {inference.mean(values):.2f} {UNIT}." for label, values in rows.items()),
        tables=[_means("beside_annotators", "Who", rows)],
        used="The reference is a mean that includes every annotator, so it is kinder to the scorer than the others' "
        "mean is to an annotator.",
    )


def _calibration(radii95: FloatArray, cohort: Cohort, options: Options) -> r.Section:
    found = choose(cohort, options).errors()
    radii = radii95[found.scan]
    if found.failed.all():
        raise NotEstimable("The scorer gave no radii.")
    coverage = inference.share(np.where(found.failed, np.nan, found.distance <= radii), found.subject)
    return r.Section(
        answer=f"The rating lies within the scorer's 95% radius of {np.nanmean(radii):.2f} {UNIT} "
        f"{coverage.estimate[0]:.1%} of the time.",
        alerts=["The scorer is overconfident: its radius is too small on these subjects."]
        * bool(coverage.upper[0] < PROMISED),
        tables=[
            r.table(
                "calibration",
                "How often the 95% radius holds the rating",
                r.count("n_subjects", "Subjects", [inference.count(found.overall(found.distance))]),
                r.number("radius95", f"Radius, {UNIT}", [np.nanmean(radii)]),
                r.estimate("coverage", "Within it", coverage, 1, "percent_interval"),
            )
        ],
    )


@part("sources", "On the same subjects", *PARAMETERS)
def both(cohort: Cohort, options: Options) -> r.Section:
    choice, (first, second) = choose(cohort, options), (source.label for source in cohort.sources[:2])
    one, other = (each[:, 0] for each in paired(choice.errors_of(0), choice.errors_of(1)))
    if (failed := choice.errors().failed).all():
        raise NotEstimable("No scan could be scored.")
    labels = [r.text("versions", "Versions", [f"{first} less {second}"])]
    return r.Section(
        answer=f"The error of {first} is {inference.mean(one):.2f} {UNIT}, and that of {second} is "
        f"{inference.mean(other):.2f}: a difference of {r.phrase(inference.mean_test(one - other).interval, UNIT)}.",
        alerts=[f"{plural(int(failed.sum()), 'scan')} could not be scored, and count as the largest error seen."]
        * bool(failed.any()),
        tables=[
            _means("sources", "Version", {first: one, second: other}),
            paired_table("paired", "The difference in error", labels, [one - other], UNIT),
        ],
        methods="The subjects' absolute errors were compared by Wilcoxon's signed-rank test, with a failure counted as "
        "the largest error seen.",
    )
