"""The whole reliability study: ICC, distances between placements, bias, sources of variation and agreement."""

import numpy as np

from analytics import groups, inference
from analytics import results as r
from analytics.accuracy.errors import consensus, errors
from analytics.analyses import agreement, bias, icc, variance_components
from analytics.analysis import Analysis, Options, part
from analytics.arrays import FloatArray, IntArray
from analytics.cohort import Cohort, in_words
from analytics.errors import NotEstimable
from analytics.figures import charts
from analytics.inference import Interval, TTest
from analytics.reliability.distances import PairDistances, annotator_distances, pair_distances

N_OUTLIERS = 15


@part("distances", "Distance between placements")
def distances(cohort: Cohort, options: Options) -> r.Section:
    pairs, unit = cohort.once(annotator_distances), cohort.unit
    if not inference.count(pairs.mean):
        raise NotEstimable("No scan was placed twice by independent annotators.")
    cells = cohort.once(consensus)
    subject, labels = cohort.scans.subject, [source.label for source in cohort.sources]
    rows = [(labels[a], "own repeats" if a == b else labels[b], test) for a, b, test in _by_pair(pairs, subject)]
    rows.sort(key=lambda row: (row[1] != "own repeats", row[:2]))
    if (pairs.first == pairs.second).any():
        means = pair_distances(cells.cell_mean, cells.cell_scan, cells.cell_source, subject)
        rows += [(f"mean of {labels[a]}", f"mean of {labels[b]}", test) for a, b, test in _by_pair(means, subject)]
    for index in cohort.sources_of("model", "tool"):
        if len(found := errors(cohort, index, None, absent_fails=False)):
            rows.append((labels[index], "mean of the annotators", inference.mean_test(found.overall(found.distance))))
    first, second, tests = zip(*rows, strict=True)
    by_pair = r.table(
        "distances",
        "Mean distance over all landmarks",
        r.text("first", "Placements of", first),
        r.text("second", "Against", second),
        r.count("n_subjects", "Subjects", [test.n for test in tests]),
        r.estimate("distance", f"Mean distance, {unit}", Interval.stack([test.interval for test in tests]), 3),
        note="Every pair of placements on a scan counts. Annotators' means lie closer together than their placements "
        "do.",
        detail=len(rows) > 30,
    )

    shown = inference.count(pairs.within) + inference.count(pairs.between) > 0
    names = [*np.array(cohort.landmarks)[shown].tolist(), "All"]
    kinds = {
        kind: inference.mean_test(inference.with_overall(values, shown))
        for kind, values in (("within", pairs.within), ("between", pairs.between))
        if inference.count(values).any()
    }
    by_landmark = r.table(
        "distances_by_landmark",
        "Mean distance for each landmark",
        r.text("landmark", "Landmark", names),
        *(
            column
            for kind, test in kinds.items()
            for column in (
                r.count(f"n_{kind}", "Subjects", test.n),
                r.estimate(kind, f"{kind.capitalize()} annotators, {unit}", test.interval, 3),
            )
        ),
        detail=True,
    )
    order = np.argsort(-inference.with_ties(pairs.worst), kind="stable")
    worst = order[groups.positions(pairs.scan[order]) == 0][:N_OUTLIERS]
    outliers = r.table(
        "disagreements",
        "Largest disagreements",
        r.scan_link(cohort.scans, pairs.scan[worst]),
        r.text("first", "Placements of", [labels[index] for index in pairs.first[worst]]),
        r.text("second", "and", [labels[index] for index in pairs.second[worst]]),
        r.text("landmark", "Worst landmark", [cohort.landmarks[index] for index in pairs.worst_landmark[worst]]),
        r.number("distance", f"Its distance, {unit}", pairs.worst[worst]),
        r.number("mean_distance", f"Mean distance, {unit}", pairs.mean[worst]),
    )
    series = {f"{kind.capitalize()} annotators": test.interval for kind, test in kinds.items()}
    plot = charts.intervals(names, {f"Mean distance ({unit})": series}, rules=[0])
    phrases = [f"{r.phrase(test.interval[-1], unit)} {kind} annotators" for kind, test in kinds.items()]
    return r.Section(
        answer=f"The mean distance between two placements on a scan is {in_words(phrases)}.",
        tables=[by_pair, by_landmark, outliers],
        figures=[r.Figure("distances", "Mean distance, with 95% CI", plot)],
        used=f"Used {inference.count(pairs.mean):,} pairs of placements on {groups.n_distinct(pairs.scan):,} scans. A "
        "scan with one placement has no pair, and a landmark counts where both have it.",
        methods="Error within and between annotators is the Euclidean distance over all pairs of placements on the "
        "same scan, averaged within subjects.",
    )


def _by_pair(pairs: PairDistances, subject_of_scan: IntArray) -> list[tuple[int, int, TTest]]:
    if not len(pairs.scan):
        return []
    code, first = groups.codes(pairs.first, pairs.second, subject_of_scan[pairs.scan])
    starts = groups.codes(pairs.first[first], pairs.second[first])[1]
    samples: list[FloatArray] = np.split(groups.means(pairs.mean, code), starts[1:])
    return [
        (pairs.first[row], pairs.second[row], inference.mean_test(sample))
        for row, sample in zip(first[starts], samples, strict=True)
    ]


ANALYSIS = Analysis(
    "reliability",
    "Reliability",
    "How well do annotators agree with themselves and with each other?",
    (
        variance_components.reliability,
        distances,
        bias.bias_and_drift,
        variance_components.components,
        icc.forms,
        agreement.limits,
        agreement.correlation,
    ),
    tab=30,
)
