"""The order of a subject's visits."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from django.db.models import Count

from analytics.arrays import BoolArray
from analytics.visits import Place, places_in_time
from facedb.models import Centre, Dataset, Visit

# Among a dataset's details, since a date corrected later must not reorder it.
RANK, UNSURE = "visit_rank", "visit_unsure"
SOLE = Place()
Key = tuple[str, str]
"""A subject's id as hex, and the label of their visit."""


def in_order_of_time(visits: Iterable[Visit]) -> list[Visit]:
    """Sort one subject's visits."""
    return [visit for _, visit in sorted(_placed(visits))]


def _placed(visits: Iterable[Any]) -> Iterable[tuple[Place, Any]]:
    added = sorted(visits, key=lambda visit: (visit.created_at, visit.label))
    known = ([getattr(visit, field) for visit in added] for field in ("label", "date", "age_years"))
    return zip(places_in_time(*known), added, strict=True)


def places_of(visits: Iterable[tuple[str, Any]]) -> dict[Key, Place]:
    """visits: each with its subject's id. They need a label, a date, an age and the time at which they were added."""
    by_subject = defaultdict(list)
    for subject, visit in visits:
        by_subject[subject].append(visit)
    return {(subject, visit.label): place for subject, own in by_subject.items() for place, visit in _placed(own)}


def ranks_in_time(centres: Sequence[Centre], dataset: Dataset | None = None) -> dict[Key, Place]:
    """The place of each visit among its subject's. A first or sole visit may be absent."""
    if dataset:
        frozen = dataset.scans.filter(details__has_key=RANK).values_list("subject_id", "details")
        return {(subject.hex, own["visit"]): Place(own[RANK], own.get(UNSURE, ())) for subject, own in frozen}
    there = Visit.objects.filter(subject__centre__in=centres)
    followed = there.values("subject").annotate(n_visits=Count("pk")).filter(n_visits__gt=1).values("subject")
    return places_of((visit.subject_id.hex, visit) for visit in there.filter(subject__in=followed).defer("covariates"))


def is_order_guessed(places: Mapping[Key, Place], subjects: Iterable[str], labels: Iterable[str]) -> BoolArray:
    """Which of these visits follow another of them only because they were added later."""
    own = [(subject, places.get((subject, label), SOLE)) for subject, label in zip(subjects, labels, strict=True)]
    there = {(subject, place.rank) for subject, place in own}
    return np.array([any((subject, rank) in there for rank in place.unsure) for subject, place in own], dtype=bool)
