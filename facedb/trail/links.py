"""The digests of an event. Stored trails and auditors' exports depend on every byte of these recipes."""

import hashlib
import hmac
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Any

from django.conf import settings

# What the act was, and what it was done to. The events of a bulk import differ only in the second.
ACT = ("created_at", "actor_id", "actor_name", "study_id", "verb", "reason_digest", "target_type")
TARGET = ("target_id", "centre_id", "subject_id")
FIELDS = (*ACT, *TARGET)


def texts(values: Sequence[Any]) -> list[str]:
    """The values of FIELDS as they are digested and exported: the same on every database."""
    when: datetime = values[0]
    rest = ("" if value is None else str(value) for value in values[1 : len(FIELDS)])
    return [when.astimezone(UTC).isoformat(timespec="microseconds"), *rest]


def reason_digest(salt: str, reason: str) -> str:
    """It stands for the text in the chain. Once an erasure has removed the salt, no guess can be tested against it."""
    return hashlib.sha256((salt + reason).encode()).hexdigest() if reason else ""


def voucher(fields: Sequence[str]) -> str:
    """Proof that FaceDB wrote these fields, which someone with the database alone cannot make."""
    return hmac.digest(f"audit {settings.SECRET_KEY}".encode(), "|".join(fields).encode(), "sha256")[:16].hex()


def vouch(event: Any, *, for_any_target: bool = False) -> str:
    fields = texts([getattr(event, name) for name in FIELDS])
    return voucher(fields[: len(ACT)] if for_any_target else fields)


def digest(previous: str, position: int, event_id: int, is_vouched: bool, fields: Sequence[str]) -> str:
    line = "|".join([previous, str(position), str(event_id), "yes" if is_vouched else "no", *fields])
    return hashlib.sha256(line.encode()).hexdigest()
