"""Tests that compare errors. Each takes one value per subject."""

from dataclasses import dataclass

import numpy as np

from analytics import groups, inference
from analytics.accuracy.errors import Errors, errors
from analytics.arrays import FloatArray, IntArray, lengths
from analytics.cohort import Cohort
from analytics.errors import NotEstimable
from analytics.geometry.procrustes import align
from analytics.inference import NO_INTERVAL, Interval, with_ties
from analytics.lazy import special, stats


@dataclass(frozen=True)
class RankTest:
    n: int
    statistic: float
    p: float
    effect_size: float


def kruskal_wallis(values: FloatArray, group: IntArray) -> RankTest:
    """Return H, with epsilon squared, H / (n - 1), as the effect size."""
    values, group = with_ties(values[~np.isnan(values)]), group[~np.isnan(values)]
    samples = [values[group == level] for level in np.unique(group)]
    if len(samples) < 2 or len(values) < 5 or len(samples) == len(values) or np.ptp(values) == 0:
        raise NotEstimable("It takes 5 subjects with differing errors, each in only one of 2 or more groups.")
    test = stats.kruskal(*samples)
    return RankTest(len(values), float(test.statistic), float(test.pvalue), float(test.statistic) / (len(values) - 1))


def wilcoxon(differences: FloatArray) -> RankTest:
    """Return the signed-rank test as R's V, with the rank-biserial correlation (Kerby 2014) as the effect size."""
    differences = differences[~np.isnan(differences)]
    changed = (np.sign(differences) * with_ties(np.abs(differences)))[np.abs(differences) > 1e-9]
    if len(changed) < 2:
        raise NotEstimable(f"It takes 2 subjects on whom the two differ; there are {len(changed)}.")
    ranks = stats.rankdata(np.abs(changed))
    positive = float(ranks[changed > 0].sum())
    exact = len(changed) == len(differences) < 50 and len(np.unique(ranks)) == len(ranks)
    p = stats.wilcoxon(changed, correction=True, method="exact" if exact else "approx").pvalue
    return RankTest(len(differences), positive, float(p), 2 * positive / float(ranks.sum()) - 1)


def spearman(x: FloatArray, y: FloatArray) -> tuple[Interval, float, int]:
    """Return rho with the interval of Bonett & Wright (2000), its p-value and n."""
    both = ~np.isnan(x + y)
    n = int(both.sum())
    if n < 5 or np.ptp(with_ties(x[both])) == 0 or np.ptp(with_ties(y[both])) == 0:
        raise NotEstimable(f"It takes 5 subjects who differ in both; there are {n} with a value.")
    rho = inference.correlation(*(stats.rankdata(with_ties(each[both])) for each in (x, y))).estimate
    p = 2 * special.stdtr(n - 2, -np.abs(groups.ratio(rho * np.sqrt(n - 2), np.sqrt(1 - rho**2))))
    return inference.fisher_interval(rho, np.sqrt((1 + rho**2 / 2) / (n - 3))), float(p), n


def rho_or_nan(x: FloatArray, y: FloatArray) -> Interval:
    """For a table of correlations, in which one that cannot be estimated is a gap."""
    try:
        return spearman(x, y)[0]
    except NotEstimable:
        return NO_INTERVAL


def paired(first: Errors, second: Errors) -> tuple[FloatArray, FloatArray]:
    """Return both sources' (n_subjects, n_landmarks) errors on the scans and points that both were scored on.

    A failure counts as the largest error of either.
    """
    worst = max(float(np.nanmax(each.distance, initial=0)) for each in (first, second))
    scans, position, _ = np.intersect1d(first.scan, second.scan, return_indices=True)
    n_scans = int(max(first.scan.max(initial=0), second.scan.max(initial=0))) + 1
    a, b = (groups.means(each.penalised(worst), each.scan, n_scans)[scans] for each in (first, second))
    gap, subject = np.isnan(a + b), groups.codes(first.subject[position])[0]
    return groups.means(np.where(gap, np.nan, a), subject), groups.means(np.where(gap, np.nan, b), subject)


@dataclass(frozen=True)
class Contest:
    """A row per placement by a person: its distances, and the machine's, to the consensus of the other people."""

    person: IntArray
    subject: IntArray
    machine_error: FloatArray
    person_error: FloatArray


def contest(cohort: Cohort, machine: int, absent_fails: bool = True) -> Contest:
    """Score a model or tool and each person against the same consensus, which leaves that person out.

    The machine's failures count as the largest error seen. A point that the person marked as hidden counts for neither.
    """
    people, own = errors(cohort, None, None), cohort.once(errors, machine, None, absent_fails)
    person_row, machine_row = groups.matches(people.scan, own.scan)
    if not len(person_row):
        raise NotEstimable("It takes scans that two annotators placed independently, so that one can be left out.")
    placed, truth = own.placed[machine_row], people.reference[person_row]
    if cohort.frame and cohort.frame.each_placement:
        placed = align(placed, truth, weights=cohort.frame.weights)
    machine_error, person_error = lengths(placed - truth), people.distance[person_row]
    worst = max(float(np.nanmax(each, initial=0)) for each in (machine_error, person_error))
    machine_error[own.failed[machine_row]] = worst
    gap = np.isnan(machine_error + person_error)
    machine_error[gap] = person_error[gap] = np.nan
    return Contest(people.source[person_row], people.subject[person_row], machine_error, person_error)
