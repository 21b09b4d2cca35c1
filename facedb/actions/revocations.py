"""Access that was taken away. The log outside the database keeps it, so that a restore does not give it back."""

import secrets
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import date, datetime
from typing import Any
from uuid import UUID

from django.db import transaction
from django.db.models import Max, Model, Q

from facedb import audit
from facedb.actions.studies import is_last_lead
from facedb.models import ApiToken, AuditEvent, Covariate, Membership, Study, User

# By the audit trail's verb: what it is done to, and the fields that it sets, if that is all that it does.
VERBS: dict[str, tuple[type[Model], dict[str, Any]]] = {
    "member.removed": (Membership, {}),
    "member.end_set": (Membership, {}),
    "token.revoked": (ApiToken, {}),
    "account.password_set": (User, {}),
    "account.disconnected": (User, {"oidc_identity": None}),
    "export.faces_forbidden": (Membership, {"may_export_faces": False}),
    "covariate.withheld": (Covariate, {"is_released": False}),
    "study.second_factor_required": (Study, {"requires_second_factor": True}),
}


@dataclass(frozen=True)
class Revocation:
    verb: str
    target: UUID
    revoked_at: datetime
    ends_on: date | None = None


def recorded() -> list[Revocation]:
    """The database's last of each kind on each target."""
    by_index = Q(study=None) | Q(study__in=list(Study.objects.values_list("pk", flat=True)))
    events = AuditEvent.objects.filter(by_index, verb__in=VERBS).values_list("verb", "target_id")
    ends = dict(Membership.objects.exclude(ends_on=None).values_list("pk", "ends_on"))
    return [
        Revocation(verb, UUID(target), at, ends.get(UUID(target)) if verb == "member.end_set" else None)
        for verb, target, at in events.annotate(at=Max("created_at")).order_by("at")
    ]


@transaction.atomic
def repeat(logged: Iterable[Revocation]) -> list[str]:
    """Carry out those that the database has not seen. Returns what the operator must know, a sentence each."""
    last = {(each.verb, each.target): each for each in sorted(logged, key=lambda each: each.revoked_at)}
    seen = {(each.verb, each.target): each.revoked_at for each in recorded()}
    missed = [each for key, each in last.items() if key not in seen or seen[key] < each.revoked_at]
    return [said for each in missed if (said := _repeat(each))]


def _repeat(revocation: Revocation) -> str:
    model, fields = VERBS[revocation.verb]
    if (row := model._base_manager.filter(pk=revocation.target).first()) is None:
        return ""
    said = ""
    if isinstance(row, Membership) and not fields:
        if revocation.verb == "member.end_set":
            if (revocation.ends_on or date.max) >= (row.ends_on or date.max):
                return ""
            fields = {"ends_on": revocation.ends_on}
        if is_last_lead(row):
            return f"{row.user} still leads {row.study}, as nobody else does. Name another, and end that role again."
    elif isinstance(row, User) and not fields:
        # Not Django's unusable one, for which no link could be mailed.
        row.set_password(secrets.token_urlsafe())
        fields, said = {"password": row.password}, f"{row} changed their password since, and must set a new one."
    audit.record(revocation.verb, row, by=None, reason="Again, after a restore")
    if fields:
        model._base_manager.filter(pk=row.pk).update(**fields)
    else:
        row.delete()
    return said
