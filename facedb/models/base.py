"""What entities share: unguessable ids, and rules that the database itself enforces."""

import uuid
from dataclasses import dataclass, replace
from typing import ClassVar, Literal

from django.conf import settings
from django.db import models
from django.utils import timezone


@dataclass(frozen=True)
class Guard:
    """A trigger that aborts `event` where the SQL condition `when`, over OLD and NEW, holds.

    The condition must run on SQLite and PostgreSQL. `IS DISTINCT FROM` is translated for SQLite.
    """

    event: Literal["INSERT", "UPDATE", "DELETE"]
    when: str
    message: str
    shares: int | None = None  # on PostgreSQL, an advisory lock to share first, until the transaction ends


def changed(*columns: str) -> str:
    return "(" + " OR ".join(f'OLD."{column}" IS DISTINCT FROM NEW."{column}"' for column in columns) + ")"


def fixed(*columns: str) -> Guard:
    return Guard("UPDATE", changed(*columns), f"{', '.join(columns)} cannot change")


NEVER_UPDATED = Guard("UPDATE", "TRUE", "a row cannot change")
NEVER_DELETED = Guard("DELETE", "TRUE", "a row cannot be deleted")
# An erasure is unfinished only inside its own transaction, so no other one can slip a deletion past this.
ONLY_ERASED = Guard(
    "DELETE",
    "NOT EXISTS (SELECT 1 FROM facedb_erasure WHERE finished_at IS NULL)",
    "only an erasure can delete a row",
)
FROZEN = (NEVER_UPDATED, ONLY_ERASED)


def unless_erasing(guard: Guard) -> Guard:
    """For columns out of which an erasure may have to take a subject's name or figures."""
    return replace(guard, when=f"({guard.when}) AND {ONLY_ERASED.when}")


def one_of(field: str, choices: type[models.TextChoices], *, blank: bool = False) -> models.CheckConstraint:
    allowed = [*choices.values, ""] if blank else choices.values
    return models.CheckConstraint(condition=models.Q(**{f"{field}__in": allowed}), name=f"%(class)s_{field}_known")


def oldest_first() -> models.Index:
    """The order in which the API lists rows, for a table that grows long."""
    return models.Index(fields=["created_at", "id"], name="%(class)s_oldest_first")


class Entity(models.Model):
    guards: ClassVar[tuple[Guard, ...]] = ()

    id = models.UUIDField(primary_key=True, default=uuid.uuid4, editable=False)
    created_at = models.DateTimeField(default=timezone.now, editable=False)
    # Empty where the system acted.
    created_by = models.ForeignKey(
        settings.AUTH_USER_MODEL, models.PROTECT, null=True, editable=False, related_name="+", db_index=False
    )

    class Meta:
        abstract = True
