"""A study's sets of photographs as the cohort that the palsy dashboard takes."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from analytics import groups
from analytics.cohort import Cohort, Scans, Source, plural
from analytics.palsy.expressions import expression_named
from analytics.palsy.values import named_values
from analytics.selection import named_subjects
from facedb.access.sessions import blind_scans
from facedb.models import Centre, Dataset, Scan, ScanKind, Study, User
from facedb.queries.analyses_cohort import STORED, Loaded, cohort_of
from facedb.queries.datasets import open_records
from facedb.queries.palsy_sets import Photographs, live_photographs
from facedb.queries.records import BLOBS, frame_of
from facedb.queries.visits import SOLE, Key, is_order_guessed, ranks_in_time

OF_ONE_SCAN = ("expression", "device", "subject", "mm_per_unit")
BATCH = 500  # of sets, whose arrays stay small


def load_palsy_cohort(user: User, study: Study, centres: Sequence[Centre], dataset: Dataset | None = None) -> Loaded:
    """A placement for each visit, in each subject's order of time. It has `named_values` and no landmarks."""
    photographs = (
        Photographs.of(open_records(user, dataset, BLOBS)) if dataset else live_photographs(user, study, centres)
    )
    dropped = []
    blind = blind_scans(user).filter(kind=ScanKind.FRONTAL_PHOTO, visit__subject__centre__in=centres)
    if not dataset and blind.exists():
        dropped.append("The photographs that you annotate blind, until their session closes.")
    if not photographs or not (by_visit := photographs.by_visit()):
        return Loaded(replace(Cohort.empty(), dropped=tuple(dropped), is_simulated=study.is_simulated), {})

    places = ranks_in_time(centres, dataset)
    taken = _photographed(photographs, centres, dataset) | set(by_visit)
    every = sorted(taken, key=lambda key: (key[0], places.get(key, SOLE).rank))
    numbers = 1.0 + groups.positions(np.unique([subject for subject, _ in every], return_inverse=True)[1])
    visits, numbers = [key for key in every if key in by_visit], numbers[[key in by_visit for key in every]]
    members = [by_visit[key] for key in visits]
    values, bases, is_sided, is_human = defaultdict(list), [], [], []
    for start in range(0, len(members), BATCH):
        sets = photographs.sets(members[start : start + BATCH])
        for name, column in named_values(sets).items():
            values[name].append(column)
        bases += [sets.scale_basis(index) for index in range(len(sets))]
        is_sided += (sets.affected >= 0).tolist()
        is_human += sets.has_human_size.tolist()

    whole = cohort_of(photographs.records, STORED)
    scans, first = whole.cohort.scans, np.array([each[each >= 0][0] for each in members])
    pseudonyms, labels = scans.factors["subject"][first].tolist(), scans.factors["visit"][first].tolist()
    factors = {name: column[first] for name, column in scans.factors.items() if name not in OF_ONE_SCAN}
    cohort = Cohort(
        scans=Scans(
            subject=scans.subject[first],
            labels=[f"{subject} visit {visit}" for subject, visit in zip(pseudonyms, labels, strict=True)],
            keys=[(scans.keys or [])[index] for index in first],
            factors=factors | {"scale": np.array(bases)},
            numbers={name: column[first] for name, column in scans.numbers.items() if name not in OF_ONE_SCAN},
            pseudonyms=pseudonyms,
            is_order_guessed=is_order_guessed(places, [subject for subject, _ in visits], labels),
        ),
        sources=(Source("current", "Each photograph's current points", "tool"),),
        scan=np.arange(len(first)),
        source=np.zeros(len(first), dtype=int),
        points=np.zeros((len(first), 0, 2)),
        values={"visit_number": numbers} | {name: np.concatenate(parts) for name, parts in values.items()},
        is_simulated=study.is_simulated,
        noun="visit",
    )
    if dataset and (is_late := (numbers == 1) & [places.get(key, SOLE).rank > 0 for key in visits]).any():
        whose = named_subjects(cohort, np.flatnonzero(is_late))
        caution = f"The dataset lacks the earliest visit of {whose}, so their first visit here is a later one."
        cohort = replace(cohort, cautions=(caution,))
    for keep, why in (
        (is_sided, "of subjects whose affected side is not recorded as left or right"),
        (is_human, "with no iris to scale by, or a scale that no face could have"),
    ):
        cohort = cohort.select(np.array(keep)[cohort.scan], because=why)
    if n_doubted := int((photographs.placement < 0).sum()):
        dropped.append(f"{plural(n_doubted, 'photograph')} whose points await review.")
    return Loaded(replace(cohort, dropped=(*dropped, *cohort.dropped)), whole.inputs)


def _photographed(photographs: Photographs, centres: Sequence[Centre], dataset: Dataset | None) -> set[Key]:
    """The visits with a photograph of a set, even one that is rejected or has no points. A dataset knows its own."""
    if dataset:
        scans = photographs.records.scans[["subject_id", "visit", "expression"]]
    else:
        there = Scan.objects.filter(kind=ScanKind.FRONTAL_PHOTO, visit__subject__centre__in=centres)
        scans = frame_of(there, ids=("visit__subject",), values=("visit__label", "expression"))
    of_sets = {name for name in scans["expression"].unique() if expression_named(name)}
    return {(subject, visit) for subject, visit, name in scans.to_numpy().tolist() if name in of_sets}
