"""What those pages show that must read a whole study or dataset. It is plain data, so that it can be stored."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict, dataclass
from typing import Any

from django.db.models import QuerySet

from facedb import __version__, access
from facedb.access.analyses import clearance
from facedb.access.datasets import require_open, withheld_names
from facedb.access.models import trainable_datasets
from facedb.errors import Refused
from facedb.exports.changes import compare
from facedb.models import Annotation, Case, Consent, Scan, SourceKind, Study, Subject, User
from facedb.queries.cephalometry import KINDS
from facedb.queries.cohort_criteria import Criteria
from facedb.queries.cohort_flow import select
from facedb.queries.cohort_summary import described, offered
from facedb.queries.datasets import digest, frozen_records
from facedb.queries.records import Records
from facedb.queries.scans import centre_counts, in_study
from facedb.queries.sessions_progress import progress, session_counts
from facedb.queries.training_data import lessons, placed_records, subgroups, why_left_out
from facedb.queries.transfers import paired_photographs
from facedb.queries.worth_annotating import worth_annotating

Content = dict[str, Any]
MAX_CHANGES = 5_000
MAX_ROWS_AT_ONCE = 5_000  # are read in a fraction of a second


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
    require_open(user, frozen)
    return _tables(frozen_records(frozen, ("statuses",)))


def _changes(user: User, study: Study, earlier: str, later: str) -> Content:
    found = compare(user, study.datasets.get(pk=earlier), study.datasets.get(pk=later))
    notes = [f"These are the first {MAX_CHANGES:,} changes. The CSV has all."] * (len(found.changes) > MAX_CHANGES)
    return {"counts": found.counts, "notes": [*found.notes, *notes], "changes": found.changes[:MAX_CHANGES]}


def _lessons(user: User, study: Study, dataset: str, subgroup: str, rated: bool = False) -> Content:
    """What a training would take, or why it cannot be had."""
    access.require(trainable_datasets(user), frozen := study.datasets.get(pk=dataset))
    content: Content = {}
    try:
        content["subgroups"] = subgroups(records := placed_records(user, frozen, rated=rated))
        taught = lessons(frozen, records, subgroup)
    except Refused as refusal:
        return content | {"obstacle": str(refusal)}
    return content | {"counts": taught.counts(), "left_out": why_left_out(taught.left_out)}


def _suggestions(user: User, study: Study, version: str, n: int, **state: Any) -> Content:
    found = worth_annotating(user, study.protocol_versions.get(pk=version), n)
    return {"suggestions": [[str(each.scan.pk), each.score, each.reasons] for each in found]}


def _cephalometry(user: User, study: Study) -> Content:
    scans = in_study(access.visible_scans(user), study).filter(kind__in=KINDS)
    usable = access.usable_annotations(user).filter(scan__kind__in=KINDS, protocol_version__study=study)
    sources = set(usable.values_list("scan", "source__kind"))
    placed = {scan for scan, _ in sources}
    order = ("visit__subject__centre__name", "visit__subject__pseudonym", "visit__label", "-kind", "created_at")
    rows: list[Any] = list(
        scans.order_by(*order).values_list("pk", "kind", "scale", "visit__subject__pseudonym", named=True)
    )
    radiographs, photographs = ([row for row in rows if row.kind == kind] for kind in KINDS)
    return {
        "n_radiographs": len(radiographs),
        "n_traced": sum(row.pk in placed for row in radiographs),
        "n_unscaled": sum(row.scale is None for row in radiographs),
        "n_photographs": len(photographs),
        "n_transferred": sum((row.pk, SourceKind.TRANSFER) in sources for row in photographs),
        "n_owed": paired_photographs(user, study).filter(is_fresh=False).count(),
        "reports": [[str(pk), pseudonym] for pk, *_, pseudonym in rows if pk in placed],
    }


def _centres(user: User, study: Study) -> Content:
    return {"centres": centre_counts(user, study)}


def _progress(user: User, study: Study, session: str) -> Content:
    return progress(user, study.annotation_sessions.get(pk=session))


def exceeds(rows: QuerySet[Any], n_rows: int) -> bool:
    return rows.order_by()[n_rows:].exists()


def _scans(study: Study) -> QuerySet[Scan]:
    return Scan.objects.filter(visit__subject__centre__in=[each.pk for each in study.centres.all()])


def _has_many_annotations(study: Study, parameters: Content) -> bool:
    annotations = Annotation.objects.filter(
        protocol_version__in=list(study.protocol_versions.values_list("pk", flat=True))
    )
    return exceeds(annotations, MAX_ROWS_AT_ONCE) or exceeds(_scans(study), MAX_ROWS_AT_ONCE)


def _has_many_laterals(study: Study, parameters: Content) -> bool:
    return exceeds(_scans(study).filter(kind__in=KINDS), MAX_ROWS_AT_ONCE // 10)


def _has_many_subjects(study: Study, parameters: Content) -> bool:
    return exceeds(Subject.objects.filter(centre__study=study), 2 * MAX_ROWS_AT_ONCE)


def _has_many_cases(study: Study, parameters: Content) -> bool:
    return exceeds(Case.objects.filter(session__study=study, **parameters), MAX_ROWS_AT_ONCE)


def _names_large_dataset(study: Study, parameters: Content) -> bool:
    named = [parameters[key] for key in ("dataset", "earlier", "later") if key in parameters]
    return study.datasets.filter(pk__in=named, n_placements__gt=MAX_ROWS_AT_ONCE).exists()


@dataclass(frozen=True)
class Topic:
    """title: of its job. is_large: whether it needs one. is_live: whether later changes of the data can alter it.

    is_tally: it only counts work, which any event or the clock may alter. So it always says when it was made, and is
    shown until the next is ready.
    """

    title: str
    content: Callable[..., Content]
    is_large: Callable[[Study, Content], bool]
    is_live: bool = True
    is_tally: bool = False


TOPICS = {
    "cohort": Topic("Count the cohort", _cohort, _has_many_annotations),
    "dataset": Topic("Describe the dataset", _dataset, _names_large_dataset, is_live=False),
    "changes": Topic("Compare the datasets", _changes, _names_large_dataset, is_live=False),
    "lessons": Topic("Count what can be trained on", _lessons, _names_large_dataset),
    "suggestions": Topic("Find the scans worth annotating", _suggestions, _has_many_annotations),
    "cephalometry": Topic("List the cephalometric reports", _cephalometry, _has_many_laterals),
    "centres": Topic("Count the subjects and scans", _centres, _has_many_subjects, is_tally=True),
    "sessions": Topic("Count the sessions' work", session_counts, _has_many_cases, is_tally=True),
    "progress": Topic("Count the session's work", _progress, _has_many_cases, is_tally=True),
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
