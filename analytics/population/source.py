"""Whose points an analysis of a population or of shape takes, and what that leaves out."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from analytics import groups, inference
from analytics.arrays import BoolArray, lengths
from analytics.cohort import CORRECTIONS, MEAN_OF_ANNOTATORS, Cohort, Source, plural
from analytics.population.design import at_first_visit
from analytics.selection import ANNOTATORS, named_subjects

# Of several corrections on a scan, those with the highest standing are taken.
ASSISTED, AGREED, FINAL = 1, 2, 3
# As a share of a face's radius, more than rounding or a fit moves a consensus from the annotators' mean.
DEPARTURE = 0.002


@dataclass(frozen=True)
class Taken:
    """rows: the trusted placements. dropped: what else there was, in words."""

    name: str
    rows: BoolArray
    dropped: list[str]


def chosen_source(cohort: Cohort, key: str) -> Taken:
    """A source that is named is taken as it is. By default, people's corrections replace the points that they correct.

    The default is whoever covers the most subjects, at their first visit and then at any. A tie goes to the most work
    by people, and then to the annotators, since their repeats show the error.
    """
    placed = np.asarray(~np.isnan(cohort.points[..., 0]).all(axis=1))
    usable = placed & cohort.is_trusted
    if key:
        name, own = _annotators(cohort) if key == ANNOTATORS else _one(cohort, cohort.find_source(key))
    else:
        by_people = ~np.array([each.is_automatic for each in cohort.sources])[cohort.source]
        counted = (usable & at_first_visit(cohort)[cohort.scan], usable, usable & by_people)
        name, own = max(
            _candidates(cohort, placed),
            key=lambda each: [groups.n_distinct(cohort.subject[each[1] & rows]) for rows in counted],
        )
    dropped = []
    if n_doubted := int((own & ~cohort.is_trusted).sum()):
        dropped.append(f"{plural(n_doubted, 'placement')} that the model doubted")
    if (lacking := ~np.isin(cohort.subject, cohort.subject[own & placed])).any():
        dropped.append(f"{named_subjects(cohort, cohort.scan[lacking])} with no points by this source")
    return Taken(name, own & cohort.is_trusted, dropped + unused_corrections(cohort, own))


def unused_corrections(cohort: Cohort, taken: BoolArray) -> list[str]:
    """Count, in words, the scans that people have corrected and on which no correction is taken."""
    is_correction = np.array([_standing(each) > 0 for each in cohort.sources])[cohort.source]
    is_correction |= cohort.once(_adjudications) & np.isin(cohort.scan, cohort.scan[taken & cohort.is_person])
    n_scans = len(np.setdiff1d(cohort.scan[is_correction], cohort.scan[is_correction & taken]))
    return [f"people's corrections of {plural(n_scans, 'scan')}"] * bool(n_scans)


def _adjudications(cohort: Cohort) -> BoolArray:
    """The independent consensus, where it departs from the mean of two or more annotators' first placements.

    Elsewhere it says nothing that they do not, and they show the error too.
    """
    is_consensus = np.array([each.kind == "consensus" and not _standing(each) for each in cohort.sources])
    firsts, n_scans = cohort.is_person & (cohort.repeat == 0), len(cohort.scans.subject)
    n_people = np.bincount(cohort.scan[firsts], minlength=n_scans)
    found = np.asarray(is_consensus[cohort.source] & (n_people[cohort.scan] > 1))
    if found.any():
        mean = groups.means(cohort.points[firsts], cohort.scan[firsts], n_scans)[cohort.scan[found]].swapaxes(0, 1)
        radius = inference.mean(lengths(mean - inference.mean(mean)))
        found[found] = (lengths(cohort.points[found].swapaxes(0, 1) - mean) > DEPARTURE * radius).any(axis=0)
    return found


def _standing(source: Source) -> int:
    if source.name == CORRECTIONS:
        return FINAL
    if source.kind != "assisted" or source.name == MEAN_OF_ANNOTATORS:
        return 0
    return AGREED if source.is_consensus else ASSISTED


def _annotators(cohort: Cohort) -> tuple[str, BoolArray]:
    people = cohort.sources_of("person")
    return cohort.sources[people[0]].label if len(people) == 1 else "the annotators", cohort.is_person


def _one(cohort: Cohort, index: int) -> tuple[str, BoolArray]:
    """The annotators' mean is one source, whether or not a model assisted them."""
    label = cohort.sources[index].label
    same = [i for i, each in enumerate(cohort.sources) if i == index or each.name == label == MEAN_OF_ANNOTATORS]
    return label, np.isin(cohort.source, same)


def _candidates(cohort: Cohort, placed: BoolArray) -> Iterator[tuple[str, BoolArray]]:
    """Yield each source with its corrections, and then the corrections alone.

    Assisted work starts from a model's points, so it replaces no one else's. A coordinator may correct anyone's.
    An adjudication corrects the annotators'.
    """
    standing = np.array([_standing(each) for each in cohort.sources])[cohort.source] * placed
    highest = np.zeros(len(cohort.scans.subject), dtype=int)
    np.maximum.at(highest, cohort.scan, standing)
    stands = (standing > 0) & (standing == highest[cohort.scan])
    is_assisted = np.array([each.kind == "assisted" for each in cohort.sources])[cohort.source]

    def corrected(name: str, own: BoolArray, *, is_model: bool = False) -> tuple[str, BoolArray]:
        has_own = np.isin(cohort.scan, cohort.scan[own])
        corrections = stands & (has_own | is_assisted if is_model else has_own & (standing == FINAL))
        is_open = np.isin(cohort.scan, np.setdiff1d(cohort.scan[own & cohort.is_person], cohort.scan[corrections]))
        corrections |= cohort.once(_adjudications) & is_open
        if not corrections.any():
            return name, own
        if not (own := own & ~np.isin(cohort.scan, cohort.scan[corrections])).any():
            return _name_of_corrections(cohort, corrections), corrections
        scans = plural(groups.n_distinct(cohort.scan[corrections]), "scan")
        return f"{name}, with people's corrections of {scans}", own | corrections

    yield corrected(*_annotators(cohort))
    for index in cohort.sources_of("model", "tool", "consensus", "assisted", "transfer"):
        if not _standing(source := cohort.sources[index]):
            yield corrected(*_one(cohort, index), is_model=source.kind == "model")
    yield _name_of_corrections(cohort, stands), stands


def _name_of_corrections(cohort: Cohort, rows: BoolArray) -> str:
    sources = np.unique(cohort.source[rows])
    return cohort.sources[sources[0]].label if len(sources) == 1 else "the people who corrected them"
