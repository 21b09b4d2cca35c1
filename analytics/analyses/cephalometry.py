"""How far skeletal points and measures that were estimated from photographs lie from a radiograph's."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from analytics import inference
from analytics import results as r
from analytics.accuracy.choice import REFERENCE, SOURCE
from analytics.analysis import Analysis, Options, Parameter, part
from analytics.arrays import FloatArray
from analytics.cephalometry.skeleton import CLASS_I_ANB, CLASSES, skeletal_classes
from analytics.cephalometry.validation import Validation, validate
from analytics.cohort import Cohort, in_words, plural
from analytics.errors import NotEstimable
from analytics.figures import charts
from analytics.reliability.agreement import agreement

CLASS_LIMITS = Parameter(
    "classes", "Class I", "The lowest and highest ANB of skeletal class I, in degrees.", CLASS_I_ANB, bounds=(-20, 20)
)
LANDMARK = Parameter("landmark", "Plot", "The landmark to draw the Bland-Altman plots of.", offers="landmarks")
SHARED = (SOURCE, REFERENCE, CLASS_LIMITS)
DEFORMITIES = ("ANB", "Wits", "FMA")
DIRECTIONS = ("horizontal", "vertical")
ACCEPTABLE = 2  # mm, for a landmark


def _validation(cohort: Cohort, options: Options) -> Validation:
    return cohort.once(validate, options["source"], options["reference"], options["classes"])


def _beside_baseline(errors: Iterable[FloatArray], label: str) -> list[r.Filled]:
    """errors: the source's and the baseline's, each (n_subjects, n_rows_of_the_table)."""
    own, guessed = errors
    excess = inference.mean_test(own - guessed)
    return [
        r.count("n_subjects", "Subjects", inference.count(own)),
        r.mean_sd("error", label, inference.mean(own), inference.sd(own)),
        r.mean_sd("baseline_error", "Baseline", inference.mean(guessed), inference.sd(guessed)),
        r.estimate("excess", "Less the baseline", excess.interval),
    ]


def _by_class(found: Validation, values: FloatArray) -> FloatArray:
    """From (n_rows, n) to (n_subjects, 3 n), class by class. A subject has NaN in the other classes' columns."""
    return found.model.by_subject(np.hstack([np.where((found.classes == c)[:, None], values, np.nan) for c in CLASSES]))


@part("radial_error", "Error beside the baseline", *SHARED)
def radial_error(cohort: Cohort, options: Options) -> r.Section:
    found, unit = _validation(cohort, options), cohort.unit

    def with_totals(values: FloatArray) -> FloatArray:
        return np.column_stack([values, inference.mean(values.T), found.skeletal_mean(values)])

    names = [*cohort.landmarks, "All", "Skeletal"]
    own, guessed = with_totals(found.model.distance), with_totals(found.baseline.distance)
    guessed[:, -2] = np.nan
    shown = np.flatnonzero(inference.count(own))
    names, own, guessed = [names[index] for index in shown], own[:, shown], guessed[:, shown]
    hits = [with_totals(each.hits(ACCEPTABLE))[:, shown] for each in (found.model, found.baseline)]
    hits[1][:, -2] = np.nan
    label, (mine, theirs) = f"Error, {unit}", (found.model.by_subject(each) for each in (own, guessed))
    tables = [
        r.table(
            "skeletal_error_by_class",
            "Mean error of the skeletal points, by skeletal class",
            r.text("skeletal_class", "Class", [*CLASSES, "All"]),
            *_beside_baseline(
                (
                    np.hstack([_by_class(found, each[:, -1:]), found.model.by_subject(each[:, -1:])])
                    for each in (own, guessed)
                ),
                label,
            ),
            note="Mean ± SD across subjects. The class is that of the reference.",
        ),
        r.table(
            "radial_error",
            "Mean radial error of each landmark",
            r.text("landmark", "Landmark", names),
            *_beside_baseline((mine, theirs), label),
            r.percent("within", f"≤ {ACCEPTABLE} {unit}", inference.mean(found.model.by_subject(hits[0]))),
            r.percent("baseline_within", "Baseline", inference.mean(found.model.by_subject(hits[1]))),
            note="The baseline is given the soft-tissue points, so it has no error there. A failure has no error, and "
            f"counts as beyond {ACCEPTABLE} {unit}.",
        ),
        r.table(
            "radial_error_by_class",
            "Each landmark in each class",
            r.text("skeletal_class", "Class", np.repeat(CLASSES, len(names))),
            r.text("landmark", "Landmark", names * len(CLASSES)),
            *_beside_baseline((_by_class(found, own), _by_class(found, guessed)), label),
            detail=True,
        ),
    ]
    series = {found.name: inference.mean_test(mine).interval, "Baseline": inference.mean_test(theirs).interval}
    excess = inference.mean_test(mine[:, -1] - theirs[:, -1]).interval
    verdict = "beats" if excess.upper < 0 else "is worse than" if excess.lower > 0 else "is not shown to beat"
    doubt = f"{found.name} {verdict} a guess from the soft tissue alone. Do not rely on its skeletal estimates."
    plot = charts.intervals(names, {f"Mean error ({unit})": series}, rules=(0, ACCEPTABLE))
    return r.Section(
        answer=f"The skeletal points of {found.name} lie {r.phrase(series[found.name][-1], unit)} from those of "
        f"{found.reference_name}, and the baseline's {series['Baseline'].estimate[-1]:.2f} {unit}. It {verdict} the "
        f"baseline: the difference is {r.phrase(excess, unit)}.",
        alerts=[doubt] * (not excess.upper < 0),
        tables=tables,
        figures=[r.Figure("radial_error", "Mean radial error, with 95% CI", plot)],
        used=found.used,
        methods=f"Radial errors were averaged within subjects. The baseline predicted the skeletal points by fitting "
        f"the mean shape of other subjects to the reference's soft-tissue points ({found.soft_names}) by a similarity, "
        "and was compared with the estimates by a paired t interval. Skeletal class I was an ANB of "
        f"{options['classes'][0]:g}° to {options['classes'][1]:g}°.",
    )


@part("measure_error", "Difference in each measure", *SHARED)
def measure_error(cohort: Cohort, options: Options) -> r.Section:
    found = _validation(cohort, options)
    measured = [(each, found.measured(each)) for each in cohort.measurements]
    if not (measured := [(each, values) for each, values in measured if np.isfinite(values[0] + values[1]).any()]):
        raise NotEstimable("The two have no measure in common.")
    names, units = [each.name for each, _ in measured], [each.unit(cohort.unit) for each, _ in measured]
    truth, own, guessed = np.array([values for _, values in measured]).transpose(1, 2, 0)
    truth = np.where(np.isnan(own), np.nan, truth)
    misses, reference = (np.abs(own - truth), np.abs(guessed - truth)), found.model.by_subject(truth)
    tables = [
        r.table(
            "measure_error",
            f"{found.name} against {found.reference_name}",
            r.text("measure", "Measure", names),
            r.text("unit", "Unit", units),
            r.mean_sd("reference", "Reference", inference.mean(reference), inference.sd(reference)),
            r.estimate("bias", "Difference", inference.mean_test(found.model.by_subject(own - truth)).interval),
            *_beside_baseline(map(found.model.by_subject, misses), "Absolute difference"),
            r.number("r", "r", inference.correlation(own[found.firsts], truth[found.firsts]).estimate),
            note="A small mean difference proves little, since errors of both signs cancel. The baseline gives "
            "everyone the same skeletal angles.",
        ),
        r.table(
            "measure_error_by_class",
            "Each measure in each class",
            r.text("skeletal_class", "Class", np.repeat(CLASSES, len(names))),
            r.text("measure", "Measure", names * len(CLASSES)),
            r.text("unit", "Unit", units * len(CLASSES)),
            r.estimate("bias", "Difference", inference.mean_test(_by_class(found, own - truth)).interval),
            *_beside_baseline((_by_class(found, each) for each in misses), "Absolute difference"),
            detail=True,
        ),
    ]
    rows = {row["measure"]: row for row in tables[0].rows if row["baseline_error"] is not None}
    said = [
        f"{name} by {row['error']:.1f}{row['unit'].replace('mm', ' mm')} (the baseline by {row['baseline_error']:.1f})"
        for name in [name for name in DEFORMITIES if name in rows] or list(rows)[:3]
        for row in [rows[name]]
    ]
    answer = f"On average it misses {in_words(said)}." if said else "No measure uses a skeletal point."
    verdict, classified = _class_agreement(found, options["classes"])
    # A few soft points fix the head's place and size poorly, so a model can beat the baseline's points by those alone.
    excess = inference.mean_test(found.model.by_subject(misses[0] - misses[1])).interval
    is_guess = "ANB" in rows and not excess.upper[names.index("ANB")] < 0
    alert = f"The ANB of {found.name} is not shown to beat one value for everyone. Do not rely on its skeletal class."
    return r.Section(answer=answer + verdict, alerts=[alert] * is_guess, tables=[*tables, *classified], used=found.used)


def _class_agreement(found: Validation, limits: tuple[float, ...]) -> tuple[str, list[r.Table]]:
    true, given, base = (
        skeletal_classes(points[found.firsts], found.cohort.landmarks, limits)
        for points in (found.model.reference, found.model.placed, found.baseline.placed)
    )
    if not (known := (true != "") & (given != "")).any():
        return "", []
    is_of = known & (true == np.array(CLASSES)[:, None])
    table = r.table(
        "class_agreement",
        "Subjects by their true and their estimated skeletal class",
        r.text("skeletal_class", "True class", CLASSES),
        *(r.count(f"as_{level}", f"Estimated {level}", (is_of & (given == level)).sum(axis=1)) for level in CLASSES),
        r.count("baseline_right", "The baseline has right", (is_of & (base == true)).sum(axis=1)),
    )
    own, guessed = (np.mean(each[known] == true[known]) for each in (given, base))
    subjects = plural(int(known.sum()), "subject")
    return f" It has the class of {own:.0%} of {subjects} right, and the baseline of {guessed:.0%}.", [table]


@part("coordinate_agreement", "Bland-Altman, horizontal and vertical", *SHARED, LANDMARK)
def coordinate_agreement(cohort: Cohort, options: Options) -> r.Section:
    found, unit = _validation(cohort, options), cohort.unit
    shown = np.flatnonzero(inference.count(found.model.distance[found.firsts]) > 2)
    names = [cohort.landmarks[index] for index in shown]
    own, truth, guessed = (
        points[found.firsts][:, shown].reshape(len(found.firsts), -1)
        for points in (found.model.placed, found.model.reference, found.baseline.placed)
    )
    limits = agreement(own, truth)
    plotted = options["landmark"] or ("A" if "A" in names else names[0])
    if plotted not in names:
        raise NotEstimable(f"Fewer than 3 subjects have '{plotted}' from both.")
    fixed, sloped = inference.bonferroni(limits.bias.p), inference.bonferroni(limits.slope.p)
    table = r.table(
        "coordinate_agreement",
        f"{found.name} less {found.reference_name}, in {unit}; forward and up are positive",
        r.text("landmark", "Landmark", np.repeat(names, 2)),
        r.text("direction", "Direction", DIRECTIONS * len(names)),
        r.count("n_subjects", "Subjects", limits.n),
        r.estimate("bias", "Fixed bias", limits.bias.interval),
        r.p_value("p_fixed", "Corrected p", fixed),
        r.estimate("slope", "Proportional bias", limits.slope.interval),
        r.p_value("p_proportional", "Corrected p", sloped),
        r.number("lower_limit", "Lower limit", limits.lower_limit.estimate),
        r.number("upper_limit", "Upper limit", limits.upper_limit.estimate),
        r.number("sd", "SD", limits.sd),
        r.number("baseline_sd", "Baseline's SD", inference.sd(guessed - truth)),
        note="A negative slope means that the estimates shrink towards the average face.",
        detail=True,
    )
    figures = []
    for column, direction in enumerate(DIRECTIONS, start=2 * names.index(plotted)):
        titles = f"Mean of the two ({unit})", f"Estimate less reference ({unit})"
        plot = charts.bland_altman(own, truth, limits, column, *titles)
        figures.append(r.Figure(f"bland_altman_{direction}", f"Bland-Altman plot of {plotted}, {direction}", plot))
    across, up = 1.96 * np.nanmedian(limits.sd.reshape(-1, 2), axis=0)
    return r.Section(
        answer=f"The median landmark's limits of agreement lie {across:.1f} {unit} either side of its bias "
        f"horizontally, and {up:.1f} {unit} vertically. Of {len(fixed)} coordinates, {(fixed < 0.05).sum()} have a "
        f"fixed and {(sloped < 0.05).sum()} a proportional bias, after correction.",
        tables=[table],
        figures=figures,
        used=f"Used one scan of each of {plural(len(found.firsts), 'subject')}.",
        methods="Each coordinate was assessed by Bland and Altman's 95% limits of agreement, a t-test for fixed bias "
        "and the regression of difference on mean for proportional bias, with Bonferroni's correction.",
    )


@part("error_by_deformity", "Error against ANB, Wits and FMA", *SHARED)
def error_by_deformity(cohort: Cohort, options: Options) -> r.Section:
    found, unit = _validation(cohort, options), cohort.unit
    rows, measurements = found.firsts, {each.name: each for each in cohort.measurements}
    values = {name: found.measured(measurements[name])[0][rows] for name in DEFORMITIES if name in measurements}
    if not (values := {name: each for name, each in values.items() if inference.count(each) > 3}):
        raise NotEstimable("It takes 4 subjects whose reference gives ANB, Wits or FMA.")
    cases = [(name, level) for name in values for level in ("All", *CLASSES)]
    x = np.column_stack([np.where((found.classes[rows] == c) | (c == "All"), values[n], np.nan) for n, c in cases])

    def related(errors: FloatArray) -> list[r.Filled]:
        """errors: (n_subjects, n), each of which is set against every case."""
        samples = [(column[np.isfinite(column), None], errors[np.isfinite(column)]) for column in x.T]
        slope = inference.interleaved([inference.slope_test(*each, robust=True) for each in samples])
        return [
            r.text("measure", "Against", [name for name, _ in cases] * errors.shape[1]),
            r.text("skeletal_class", "Class", [level for _, level in cases] * errors.shape[1]),
            r.count("n_subjects", "Subjects", slope.n),
            r.estimate("r", "r", inference.interleaved([inference.correlation(*each) for each in samples])),
            r.estimate("slope", f"Slope, {unit} a unit", slope.interval, 3),
            *r.p_values(slope.p),
        ]

    error, base = (found.skeletal_mean(each.distance)[rows] for each in (found.model, found.baseline))
    overall = r.table(
        "error_by_deformity",
        "The mean error of the skeletal points",
        *related(error[:, None]),
        r.number("baseline_r", "Baseline's r", inference.correlation(x, base[:, None]).estimate),
    )
    shown = np.flatnonzero(inference.count(found.model.distance[rows]))
    parts = np.concatenate([found.model.distance[..., None], found.model.offset], axis=2)[rows][:, shown]
    each = r.table(
        "landmark_error_by_deformity",
        "The error of each landmark; forward and up are positive",
        r.text("landmark", "Landmark", np.repeat(np.array(cohort.landmarks)[shown], 3 * len(cases))),
        r.text("error", "Error", np.repeat(("radial", *DIRECTIONS) * len(shown), len(cases))),
        *related(parts.reshape(len(rows), -1)),
        detail=True,
    )
    said = [
        f"{row['r']:z.2f} with {row['measure']}" for row in overall.rows[:: 1 + len(CLASSES)] if row["r"] is not None
    ]
    answer = f"The error correlates {in_words(said)}." if said else "The error does not vary."
    if lacking := [name for name in DEFORMITIES if name not in values]:
        answer += f" The reference lacks the points for {in_words(lacking)}."
    figures = [
        r.Figure(
            f"error_by_{name.lower()}",
            f"Error against {name}",
            charts.scatter(each, error, f"{name} ({measurements[name].unit(unit)})", f"Mean skeletal error ({unit})"),
        )
        for name, each in values.items()
    ]
    return r.Section(
        answer=answer,
        tables=[overall, each],
        figures=figures,
        used=f"Used one scan of each of {plural(len(rows), 'subject')}.",
        methods="Errors were related to the reference's ANB, Wits and FMA by Pearson's r and least-squares slopes with "
        "robust standard errors, overall and within each class.",
    )


PARTS = (radial_error, measure_error, coordinate_agreement, error_by_deformity)
# For any other analysis that scores a source, since an estimate's error means little without it.
beside_baseline = replace(
    radial_error,
    compute=lambda cohort, options: radial_error.compute(cohort, {**options, "classes": CLASS_I_ANB}),
    parameters=(SOURCE, REFERENCE),
    for_estimates=True,
)
ANALYSIS = Analysis(
    "cephalometry",
    "Skeletal estimates",
    "How well is the skeleton estimated from a photograph, and is that better than a guess?",
    PARTS,
    tab=90,
    in_report=False,
    topic="clinic",
    scans=("lateral_photo", "skeletal"),
)
