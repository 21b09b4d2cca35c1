"""Models and tools against each other, and against people."""

from itertools import combinations

import numpy as np

from analytics import groups, inference
from analytics import results as r
from analytics.accuracy.choice import ABSENT, PARAMETERS, SOURCE, choose
from analytics.accuracy.comparisons import contest, paired, wilcoxon
from analytics.accuracy.covariates import subgroup_table, with_age_groups
from analytics.analyses.accuracy import THRESHOLDS
from analytics.analyses.cephalometry import beside_baseline
from analytics.analysis import Analysis, Options, Parameter, part
from analytics.arrays import BoolArray, FloatArray
from analytics.cohort import Cohort, plural
from analytics.errors import NotEstimable
from analytics.figures import charts
from analytics.inference import Interval
from analytics.reliability.distances import annotator_distances
from analytics.selection import varying

MARGIN = Parameter(
    "margin", "Margin", "How much more error than a person still counts as equally good. Fix it in advance.", 0.5
)
MAX_MACHINES = 6


@part("non_inferiority", "As good as a person?", SOURCE, ABSENT, MARGIN)
def non_inferiority(cohort: Cohort, options: Options) -> r.Section:
    machine = choose(cohort, {**options, "reference": ""}).source
    if machine is None or not cohort.sources[machine].is_automatic:
        raise NotEstimable("The source must be a model or an imported tool.")
    name, unit, margin = cohort.sources[machine].label, cohort.unit, options["margin"]
    scores = contest(cohort, machine, options["absent"] == "failed")
    per_point = np.stack([scores.machine_error, scores.person_error], axis=-1)
    per_row = inference.mean(per_point.swapaxes(0, 1))
    people = np.unique(scores.person)

    def judge(key: str, title: str, label: r.Filled, samples: list[FloatArray]) -> tuple[r.Table, Interval]:
        """Each sample is (n_subjects, 2): the machine's error, then the person's."""
        tests = [inference.mean_test(sample[:, 0] - sample[:, 1]) for sample in samples]
        excess, means = Interval.stack([t.interval for t in tests]), np.array([inference.mean(s) for s in samples])
        verdicts = [
            "yes" if u < margin else "no" if low > margin else "not shown"
            for low, u in zip(excess.lower, excess.upper, strict=True)
        ]
        return r.table(
            key,
            title,
            label,
            r.count("n_subjects", "Subjects", [test.n for test in tests]),
            r.number("source_error", f"{name}, {unit}", means[:, 0]),
            r.number("person_error", f"Person, {unit}", means[:, 1]),
            r.estimate("excess", "Difference", excess),
            r.p_value("p", "One-sided p", [test.p_below(margin) for test in tests]),
            r.text("non_inferior", f"Within {margin:g} {unit}", verdicts),
            detail=key.endswith("landmark"),
        ), excess

    def subjects(rows: BoolArray) -> FloatArray:
        return groups.means_of_each(per_row[rows], scores.subject[rows])

    names = ["All", *(cohort.sources[index].label for index in people)]
    samples = [subjects(scores.person >= 0), *(subjects(scores.person == index) for index in people)]
    by_person, excess = judge("non_inferiority", "Against each annotator", r.text("person", "Person", names), samples)
    if np.isnan(excess.upper[0]):
        raise NotEstimable("It takes 2 subjects that the source and two annotators have all placed.")
    shown = np.flatnonzero(inference.count(scores.machine_error))
    landmarks = [cohort.landmarks[index] for index in shown]
    by_landmark, each = judge(
        "non_inferiority_by_landmark",
        "For each landmark",
        r.text("landmark", "Landmark", landmarks),
        list(groups.means_of_each(per_point, scores.subject).swapaxes(0, 1)[shown]),
    )
    verdict = {"yes": "is as good as", "no": "is worse than", "not shown": "is not shown to be as good as"}
    overall = by_person.rows[0]
    plot = charts.intervals(landmarks, {f"{name} less a person ({unit})": {"Difference": each}}, rules=[0, margin])
    return r.Section(
        answer=f"{name} {verdict[overall['non_inferior']]} a person, at a margin of {margin:g} {unit}. Its error is "
        f"{overall['source_error']:.2f} {unit} and a person's is {overall['person_error']:.2f} {unit}: a difference of "
        f"{r.phrase(excess[0], unit)}.",
        tables=[by_person, by_landmark],
        figures=[r.Figure("non_inferiority", "Excess error, with 95% CI", plot, "The lines mark zero and the margin.")],
        used=f"Used {plural(overall['n_subjects'], 'subject')}, on the scans that two annotators or more placed. Each "
        "failure of the source counts as the largest error seen.",
        methods=f"To test non-inferiority, {name} and each annotator were scored against the same consensus, the mean "
        "of the other annotators. Non-inferiority was concluded where the upper limit of the 95% interval of the "
        f"subjects' mean difference lay below a margin of {margin:g} {unit} (one-sided 2.5%).",
    )


@part("sources", "Sources side by side", *PARAMETERS, THRESHOLDS)
def sources(cohort: Cohort, options: Options) -> r.Section:
    choice, unit = choose(cohort, options), cohort.unit
    machines = [
        i for i in (choice.source, *cohort.sources_of("model", "tool")) if i is not None and i != choice.reference
    ]
    machines = [i for i in dict.fromkeys(machines) if cohort.sources[i].is_automatic]
    # An adjudicated or mean set was made from the annotators' points, so it would score too well against them.
    others = cohort.sources_of("person", "assisted", "transfer", *(() if choice.reference is None else ("consensus",)))
    scored = {i: choice.errors_of(i) for i in machines[:MAX_MACHINES]}
    scored = {i: errors for i, errors in scored.items() if len(errors)}
    rows = []
    for index in (*machines, *(i for i in others if i != choice.reference)):
        if len(errors := choice.errors_of(index)):
            hits = [inference.mean(errors.overall(errors.hits(limit))) for limit in options["thresholds"]]
            rows.append(
                (cohort.sources[index], inference.mean_test(errors.overall(errors.distance)), errors.failed.sum(), hits)
            )
    if not rows:
        raise NotEstimable(f"No source shares a scan with {choice.reference_name}.")
    listed, means, n_failed, rates = zip(*rows, strict=True)
    tables = [
        r.table(
            "sources",
            "Each source against the reference",
            r.text("source", "Source", [source.label for source in listed]),
            r.text("kind", "Kind", [source.kind for source in listed]),
            r.count("n_subjects", "Subjects", [mean.n for mean in means]),
            r.estimate("mean_error", f"Mean error, {unit}", Interval.stack([mean.interval for mean in means]), 3),
            r.count("n_failed", "Failed points", n_failed),
            *(
                r.percent(f"within_{limit:g}", f"≤ {limit:g} {unit}", rate)
                for limit, rate in zip(options["thresholds"], np.array(rates).T, strict=True)
            ),
            note="Each row rests on that source's own scans, and an annotator is left out of their own reference. "
            "Only paired tests compare like with like.",
        )
    ]
    named = [(cohort.sources[index].label, errors) for index, errors in scored.items()]
    answer, figures = "A paired test needs two models or tools.", []
    if len(named) > 1:
        pairs = [(a[0], b[0], paired(a[1], b[1])) for a, b in combinations(named, 2)]
        differences = [inference.mean((first - second).T) for *_, (first, second) in pairs]
        labels = [r.text("first", "First", [p[0] for p in pairs]), r.text("second", "Second", [p[1] for p in pairs])]
        tables.append(paired_table("paired", "Models and tools on the same scans", labels, differences, unit))
        first, second, (a, b) = pairs[0]
        title, label = f"{first} less {second}, for each landmark", r.text("landmark", "Landmark", cohort.landmarks)
        tables.append(paired_table("paired_by_landmark", title, [label], list((a - b).T), unit, detail=True))
        row = tables[1].rows[0]
        answer = f"{first} and {second} do not clearly differ."
        if row["not_estimable"]:
            answer = f"{first} and {second} cannot be compared. {row['not_estimable']}"
        elif row["p_corrected"] < 0.05:
            better, worse = (first, second) if row["rank_biserial"] < 0 else (second, first)
            gap = f"{abs(row['difference']):.2f} {unit}"
            answer = f"{better} is more accurate than {worse}. Their mean errors differ by {gap}."
            if row["rank_biserial"] * row["difference"] < 0:
                answer = f"{better} is usually closer than {worse}, but its mean error is {gap} larger."
        if factors := varying(banded := with_age_groups(cohort)):
            tables.append(subgroup_table("sources_by_subgroup", banded, named, factors))
        reach = max(*(errors.reach() for _, errors in named), *options["thresholds"])
        x = np.linspace(0, reach, 101)
        series = {name: errors.share_within(x) for name, errors in named}
        plot = charts.curves(x, series, f"Error ({unit})", "Points within (%)", options["thresholds"])
        figures.append(r.Figure("sources_cumulative", "Cumulative error", plot))
    return r.Section(
        answer=answer,
        tables=tables,
        figures=figures,
        used="Paired tests use the scans and landmarks that both were scored on, with a failure counted as the largest "
        f"error seen. They cover the {MAX_MACHINES} models and tools with the most scans."
        if len(named) > 1
        else "",
        methods="Models were compared on the same scans by Wilcoxon's signed-rank test of the subjects' mean errors, "
        "with the rank-biserial correlation as the effect size."
        if len(named) > 1
        else "",
    )


def paired_table(
    key: str, title: str, labels: list[r.Filled], differences: list[FloatArray], unit: str, detail: bool = False
) -> r.Table:
    means, rows, reasons = [inference.mean_test(each) for each in differences], [], []
    for each in differences:
        try:
            test = wilcoxon(each)
            rows.append((test.statistic, test.effect_size, test.p))
            reasons.append("")
        except NotEstimable as reason:
            rows.append((np.nan,) * 3)
            reasons.append(str(reason))
    v, effect, p = np.array(rows).T
    return r.table(
        key,
        title,
        *labels,
        r.count("n_subjects", "Subjects", [mean.n for mean in means]),
        r.estimate("difference", f"Difference, {unit}", Interval.stack([mean.interval for mean in means])),
        r.number("v", "Wilcoxon V", v, 1),
        r.number("rank_biserial", "Rank-biserial r", effect),
        *r.p_values(p),
        r.reasons(reasons),
        detail=detail,
    )


@part("own_repeat", "Against the annotators' own repeats", *PARAMETERS)
def own_repeat(cohort: Cohort, options: Options) -> r.Section:
    choice, unit = choose(cohort, options), cohort.unit
    errors, distances = choice.errors(), cohort.once(annotator_distances)
    source = groups.means(errors.distance, errors.subject, len(distances.within))
    gap = np.isnan(source + distances.within)
    if (~gap).any(axis=1).sum() < 2:
        raise NotEstimable("It takes 2 subjects on whom the source was scored and an annotator repeated a scan.")
    shown = np.any(~gap, axis=0)
    own, repeat = (inference.with_overall(np.where(gap, np.nan, each), shown) for each in (source, distances.within))
    difference = inference.mean_test(own - repeat)
    return r.Section(
        answer=f"The error of {choice.source_name} is {inference.mean(own)[-1]:.2f} {unit}, and an annotator's repeats "
        f"lie {inference.mean(repeat)[-1]:.2f} {unit} apart: a difference of "
        f"{r.phrase(difference.interval[-1], unit)}.",
        tables=[
            r.table(
                "own_repeat",
                f"Mean ± SD across subjects, in {unit}",
                r.text("landmark", "Landmark", [*np.array(cohort.landmarks)[shown].tolist(), "All"]),
                r.count("n_subjects", "Subjects", difference.n),
                r.mean_sd("source_error", choice.source_name, inference.mean(own), inference.sd(own)),
                r.mean_sd("repeat_error", "Annotator's repeat", inference.mean(repeat), inference.sd(repeat)),
                r.estimate("difference", "Difference", difference.interval),
                *r.p_values(difference.p),
                note="A mean of several placements is a kinder reference than one repeat, so this favours the source. "
                "The test of non-inferiority does not.",
            )
        ],
        used="Used the subjects who have both. Failures are left out of this table.",
        methods="The error was compared with the distance between an annotator's own repeats by a paired t-test.",
    )


ANALYSIS = Analysis(
    "comparison",
    "Comparison",
    "Is a model as good as a person, and which model is better?",
    (non_inferiority, sources, beside_baseline, own_repeat),
    tab=20,
)
