"""What those pages show that must read a whole study or dataset. It is plain data, so that it can be stored."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict, dataclass
from typing import Any

from facedb import __version__, access
from facedb.access.analyses import clearance
from facedb.access.datasets import obstacle, withheld_names
from facedb.access.models import trainable_datasets
from facedb.errors import Refused
from facedb.exports.changes import compare
from facedb.models import Consent, Study, User
from facedb.queries.cohort_criteria import Criteria
from facedb.queries.cohort_flow import select
from facedb.queries.cohort_summary import described, offered
from facedb.queries.datasets import digest, frozen_records
from facedb.queries.records import Records
from facedb.queries.training_data import lessons, placed_records, subgroups, why_left_out
from facedb.queries.worth_annotating import worth_annotating

Content = dict[str, Any]
MAX_CHANGES = 5_000


def _cohort(user: User, study: Study, criteria: dict[str, Any]) -> Content:
    asked = Criteria(**criteria)
    try:
        chosen = select(user, study, asked)
    except Refused as refusal:
        content: Content = {"refusal": str(refusal)}
        with suppress(Refused):  # the controls must still be there, to mend what was refused
            everyone = select(user, study, Criteria(asked.kind, asked.track, asked.protocol_version))
            content["variables"] = offered(everyone.usable)
        return content
    steps = [asdict(step) for step in chosen.steps]
    return {"steps": steps, "variables": offered(chosen.usable), "tables": _tables(chosen.records)}


def _tables(records: Records) -> Content:
    return {name: asdict(table) for name, table in described(records).items()}


def _dataset(user: User, study: Study, dataset: str) -> Content:
    frozen = study.datasets.get(pk=dataset)
    if reason := obstacle(user, frozen):
        raise Refused(reason)
    return _tables(frozen_records(frozen, ("statuses",)))


def _changes(user: User, study: Study, earlier: str, later: str) -> Content:
    found = compare(user, study.datasets.get(pk=earlier), study.datasets.get(pk=later))
    notes = [f"These are the first {MAX_CHANGES:,} changes. The CSV has all."] * (len(found.changes) > MAX_CHANGES)
    return {"counts": found.counts, "notes": [*found.notes, *notes], "changes": found.changes[:MAX_CHANGES]}


def _lessons(user: User, study: Study, dataset: str, subgroup: str) -> Content:
    """What a training would take, or why it cannot be had."""
    access.require(trainable_datasets(user), frozen := study.datasets.get(pk=dataset))
    content: Content = {}
    try:
        content["subgroups"] = subgroups(records := placed_records(user, frozen))
        taught = lessons(frozen, records, subgroup)
    except Refused as refusal:
        return content | {"obstacle": str(refusal)}
    return content | {"counts": taught.counts(), "left_out": why_left_out(taught.left_out)}


def _suggestions(user: User, study: Study, version: str, n: int, **state: Any) -> Content:
    found = worth_annotating(user, study.protocol_versions.get(pk=version), n)
    return {"suggestions": [[str(each.scan.pk), each.score, each.reasons] for each in found]}


@dataclass(frozen=True)
class Topic:
    """title: of its job. is_live: whether later changes of the data can alter it."""

    title: str
    content: Callable[..., Content]
    is_live: bool = True


TOPICS = {
    "cohort": Topic("Count the cohort", _cohort),
    "dataset": Topic("Describe the dataset", _dataset, is_live=False),
    "changes": Topic("Compare the datasets", _changes, is_live=False),
    "lessons": Topic("Count what can be trained on", _lessons),
    "suggestions": Topic("Find the scans worth annotating", _suggestions),
}


def key_of(topic: str, parameters: str, user: User, study: Study) -> str:
    """It changes with whatever the user may see, so that a brief from before a withdrawal is never shown again."""
    centres = [
        [pk.hex for pk in rule(user).filter(study=study).values_list("pk", flat=True)]
        for rule in (access.data_centres, access.managed_centres)
    ]
    n_withdrawals = Consent.objects.filter(granted=False, subject__centre__study=study).count()
    withheld = [clearance(user, study), n_withdrawals, sorted(withheld_names(study))]
    return digest([topic, parameters, user.pk.hex, centres, withheld, __version__])
