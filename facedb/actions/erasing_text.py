"""Take an erased subject's names out of rows that stay: queries, notes, messages and the audit trail."""

import json
import re
from typing import Any

from axes.models import AccessAttempt
from django.contrib.sessions.models import Session
from django.db.models import Model, Q

from facedb import audit
from facedb.actions.scans import rename_scan
from facedb.models import (
    AnnotationSession,
    Assignment,
    Dataset,
    Job,
    ModelVersion,
    NormSet,
    Promotion,
    Scan,
    Study,
    TrainingRun,
    UploadOutcome,
)
from facedb.queries.holdings import Holdings, is_distinctive, word_pattern

# Free text, with the way from its row to the centres that it may speak of. A pseudonym is unique only in its centre.
NOTES: tuple[tuple[type[Model], str, tuple[str, ...]], ...] = (
    (AnnotationSession, "centres", ("name",)),
    (Assignment, "case__scan__visit__subject__centre", ("unusable_reason",)),
    (Dataset, "centres", ("name",)),
    (Job, "centres", ("title", "message")),
    (ModelVersion, "study__centres", ("note",)),
    (NormSet, "study__centres", ("name",)),
    (Promotion, "study__centres", ("reason",)),
    (Scan, "visit__subject__centre", ("quality_reason",)),
    (Study, "centres", ("description",)),
    (TrainingRun, "centres", ("note",)),
    (UploadOutcome, "upload__centre", ("message",)),
)


def _stand_in(held: Holdings) -> str:
    """It differs from one erasure to the next, since some names must be unique."""
    return f"[erased {held.subject_id.hex[:6]}]"


def _redact(held: Holdings, rows: Any, field: str, words: re.Pattern[str]) -> None:
    limit = rows.model._meta.get_field(field).max_length
    for pk, text in rows.exclude(**{field: ""}).order_by().values_list("pk", field):
        if words.search(text):
            rows.model._default_manager.filter(pk=pk).update(**{field: words.sub(_stand_in(held), text)[:limit]})


def redact_notes(held: Holdings) -> None:
    names = word_pattern(held.names)
    for model, path, fields in NOTES:
        for field in fields:
            _redact(held, model._default_manager.filter(**{f"{path}__in": held.centres}), field, names)


def redact_queries(held: Holdings) -> None:
    """A cohort may be chosen, and is described, by a pseudonym or by a diagnosis that nobody else has."""
    study, stand_in, own = held.centre.study, _stand_in(held), held.own_values
    words = word_pattern({*held.names, *filter(is_distinctive, own.values())})

    def redacted(name: str, value: str) -> str:
        return stand_in if name in own and value.casefold() == own[name].casefold() else value

    def without(query: dict[str, Any]) -> dict[str, Any]:
        where = {name: [redacted(name, each) for each in values] for name, values in query["where"].items()}
        return query | {"where": where}

    for dataset in held.datasets:
        asked = word_pattern(own[name] for name in dataset.query["where"] if name in own)
        flow = [step | {"reason": asked.sub(stand_in, step["reason"])} for step in dataset.provenance["flow"]]
        provenance = dataset.provenance | {"flow": flow}
        Dataset.objects.filter(pk=dataset.pk).update(query=without(dataset.query), provenance=provenance)
    for run in TrainingRun.objects.filter(dataset__in=held.datasets):
        name, sign, level = run.subgroup.partition("=")
        by = [[key, [[redacted(key, value), n] for value, n in levels]] for key, levels in run.counts.get("by", ())]
        unusable = [[words.sub(stand_in, reason), n] for reason, n in run.counts.get("unusable", ())]
        counts = run.counts | {key: value for key, value in (("by", by), ("unusable", unusable)) if value}
        TrainingRun.objects.filter(pk=run.pk).update(subgroup=name + sign + redacted(name, level), counts=counts)
    jobs = study.jobs.filter(centres__in=held.centres)
    for job in jobs.filter(kind__in=("freezing", "model_import")).distinct():
        given = job.parameters
        typed = {key: word_pattern(held.names).sub(stand_in, given[key]) for key in ("name", "note") if key in given}
        query = {"query": json.dumps(without(json.loads(given["query"])))} if "query" in given else {}
        Job.objects.filter(pk=job.pk).update(parameters=given | typed | query)
    # A refusal may list the values that there are.
    _redact(held, jobs.filter(state="failed"), "message", words)
    _redact(held, NormSet.objects.filter(pk__in=held.norm_sets.values("pk")), "citation", words)


def rename_refiled(held: Holdings) -> None:
    """A scan that was taken for this subject's may still be named after them."""
    names, left = word_pattern(held.names), held.refiled_away
    for scan in left:
        rename_scan(scan, *(names.sub(_stand_in(held), each)[-500:] for each in (scan.file_name, scan.label)))
    _redact(held, UploadOutcome.objects.filter(scan__in=left), "name", names)
    _redact(held, left, "quality_reason", names)
    _redact(held, Assignment.objects.filter(case__scan__in=left), "unusable_reason", names)


def redact_trail(held: Holdings) -> None:
    """Events stay, since they hold only ids. The notes of those about the subject go, and any other that names them."""
    names = word_pattern(held.names)
    noted = held.centre.study.audit_events.exclude(reason="")
    near = noted.filter(Q(centre_id=None) | Q(centre_id__in=[centre.pk for centre in held.centres]))
    naming = [each for each in near.order_by().values_list("reason", flat=True).distinct() if names.search(each)]
    left = held.refiled_away.values_list("pk", flat=True)
    own = noted.filter(Q(subject_id=held.subject_id) | Q(target_id__in=[str(pk) for pk in (*held.scan_ids, *left)]))
    audit.erase_notes(own | near.filter(reason__in=naming), by=None)


def redact_visitors(held: Holdings) -> None:
    """A session may hold a message that was not yet shown, and a failed sign-in the search that led to it."""
    for session in Session.objects.all():
        if (data := session.get_decoded()).pop("_messages", None):
            Session.objects.save(session.pk, data, session.expire_date)
    for name in held.names:
        AccessAttempt.objects.filter(Q(get_data__icontains=name) | Q(post_data__icontains=name)).update(
            get_data="", post_data=""
        )
