"""Write the audit trail. Every action records its event in the transaction that makes the change."""

import secrets
from collections.abc import Iterable
from itertools import groupby, islice
from typing import Any

from django.db.models import Model, QuerySet
from django.utils import timezone

from facedb.models import AuditEvent, Centre, Study, Subject, User
from facedb.models.paths import path_to
from facedb.trail import chain, links

BATCH = 5000


def record(verb: str, target: Model, *, by: User | None, study: Study | None = None, reason: str = "") -> None:
    """Record that `by` (None: the system) did `verb` to `target`, whose `study_id` is used unless `study` is given.

    Only ids are kept of the target, so the trail outlives an erasure. `trail.words` says each verb in plain words.
    """
    record_many(verb, [target], by=by, study=study, reason=reason)


def record_many(
    verb: str, targets: Iterable[Model], *, by: User | None, study: Study | None = None, reason: str = ""
) -> None:
    for model, alike in groupby(targets, lambda each: each.__class__):  # `type` does not see through `request.user`
        while batch := list(islice(alike, BATCH)):
            paths, owners = owner_paths(model), {}
            if paths:
                found = model._base_manager.filter(pk__in=[each.pk for each in batch]).values_list(
                    "pk", *paths.values()
                )
                owners = {pk: dict(zip(paths, ids, strict=True)) for pk, *ids in found}
            events = [
                unsaved(
                    verb,
                    by,
                    reason,
                    study_id=study.pk if study else getattr(target, "study_id", None),
                    target_type=model._meta.model_name,
                    target_id=str(target.pk),
                    **owners.get(target.pk, {}),
                )
                for target in batch
            ]
            AuditEvent.objects.bulk_create(events)


def unsaved(verb: str, by: User | None, reason: str, **fields: Any) -> AuditEvent:
    """An event that is ready to insert. Without a `target_id` it is a pattern, which SQL may copy for many targets."""
    salt = secrets.token_hex(16) if reason else ""
    event = AuditEvent(
        created_at=timezone.now(),
        actor_id=by.pk if by else None,
        actor_name=by.username if by else "",
        verb=verb,
        reason=reason,
        salt=salt,
        reason_digest=links.reason_digest(salt, reason),
        **fields,
    )
    event.voucher = links.vouch(event, for_any_target="target_id" not in fields)
    return event


def owner_paths(model: type[Model]) -> dict[str, str]:
    """By an event's column, the lookup that fills it from a target of this model."""
    paths = {"centre_id": path_to(model, Centre), "subject_id": path_to(model, Subject)}
    return {name: "__".join(key.name for key in path) or "pk" for name, path in paths.items() if path is not None}


def erase_notes(events: QuerySet[AuditEvent], *, by: User | None) -> None:
    """Blank these events' reasons, which only an unfinished erasure can. The chain holds their digests, and stays."""
    chain.take_turn()
    remaining = iter(list(events.exclude(reason="").only("study")))
    while batch := list(islice(remaining, BATCH)):
        AuditEvent.objects.filter(pk__in=[each.pk for each in batch]).update(reason="", salt="")
        record_many(chain.NOTE_ERASED, batch, by=by)
