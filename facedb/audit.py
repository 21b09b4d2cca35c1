"""The audit trail. Every action records its event in the transaction that makes the change."""

from collections.abc import Iterable

from django.db.models import Model

from facedb.models import AuditEvent, Study, User


def record(verb: str, target: Model, *, by: User | None, study: Study | None = None, reason: str = "") -> None:
    """Record that `by` (None: the system) did `verb` to `target`, whose `study_id` is used unless `study` is given.

    Only the target's id is kept, so the trail holds no subject's details and outlives an erasure.
    """
    record_many(verb, [target], by=by, study=study, reason=reason)


def record_many(
    verb: str, targets: Iterable[Model], *, by: User | None, study: Study | None = None, reason: str = ""
) -> None:
    AuditEvent.objects.bulk_create(
        AuditEvent(
            actor=by,
            verb=verb,
            study_id=study.pk if study else getattr(target, "study_id", None),
            target_type=target._meta.model_name or "",
            target_id=str(target.pk),
            reason=reason,
        )
        for target in targets
    )
