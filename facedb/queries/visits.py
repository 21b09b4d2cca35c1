"""The order of a subject's visits."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import lru_cache

from django.db.models import Count

from analytics.selection import FIRST_VISIT
from facedb.models import Centre, Dataset, Visit

RANK = "visit_rank"  # among a dataset's details, since a date corrected later must not reorder it


def in_order_of_time(visits: Iterable[Visit]) -> list[Visit]:
    """One subject's visits: by date or by age where all have one, and otherwise as far as their labels tell."""
    added = sorted(visits, key=lambda visit: visit.created_at)
    labels = _as_labels_tell(tuple(visit.label for visit in added))
    listed = sorted(added, key=lambda visit: labels.index(visit.label))
    for field in ("date", "age_years"):
        if all(getattr(visit, field) is not None for visit in listed):
            return sorted(listed, key=lambda visit: getattr(visit, field))
    return listed


@lru_cache(maxsize=4096)  # a study's subjects mostly have the same labels
def _as_labels_tell(labels: tuple[str, ...]) -> tuple[str, ...]:
    """A folder of visits is added in the order of its names, where "post" precedes "pre" and "month12" "month3"."""
    later = [label for label in labels if not FIRST_VISIT.match(label)]
    numbers = {label: re.split(r"(\d+(?:\.\d+)?)", label.casefold()) for label in later}
    if len({tuple(words.strip(" _-s") for words in parts[::2]) for parts in numbers.values()}) == 1:
        later.sort(key=lambda label: [float(number) for number in numbers[label][1::2]])
    return (*filter(FIRST_VISIT.match, labels), *later)


def ranks_in_time(centres: Sequence[Centre], dataset: Dataset | None = None) -> dict[tuple[str, str], int]:
    """The place of each visit among its subject's, by the subject's id and its label. A sole visit may be absent."""
    if dataset:
        frozen = dataset.scans.values_list("subject_id", "details")
        return {(subject.hex, details["visit"]): details.get(RANK, 0) for subject, details in frozen}
    by_subject = defaultdict(list)
    there = Visit.objects.filter(subject__centre__in=centres)
    followed = there.values("subject").annotate(n_visits=Count("pk")).filter(n_visits__gt=1).values("subject")
    for visit in there.filter(subject__in=followed).defer("covariates"):
        by_subject[visit.subject_id.hex].append(visit)
    return {
        (subject, visit.label): rank
        for subject, own in by_subject.items()
        for rank, visit in enumerate(in_order_of_time(own))
    }
