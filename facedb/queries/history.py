"""Search the audit trail, and put its events into words."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import date, datetime, time
from typing import Any
from uuid import UUID

from django.db.models import Q, QuerySet
from django.utils import timezone

from facedb.access.history import visible_events
from facedb.models import AuditEvent, Centre, Study, Subject, User
from facedb.trail import words

SYSTEM = "the system"
MAX_ID = 2**63 - 1


@dataclass(frozen=True)
class Search:
    """who: a user name. what: a kind or a verb of `trail.words`. record: a subject's pseudonym, or any record's id."""

    who: str = ""
    what: str = ""
    since: date | None = None
    until: date | None = None
    record: str = ""

    def events(self, user: User, study: Study | None) -> QuerySet[AuditEvent]:
        """Newest first. Names are looked up beforehand, so that each condition meets an index."""
        events = visible_events(user, study).order_by("-created_at", "-pk")
        if self.who.lower() == SYSTEM:
            events = events.filter(actor=None)
        elif self.who:
            events = events.filter(actor__in=list(User.objects.filter(username__iexact=self.who)))
        if self.what:
            events = events.filter(verb__in=words.verbs_of(self.what))
        # The calendar's first and last days have no time in every zone, and exclude nothing anyway.
        if self.since and self.since > date.min:
            events = events.filter(created_at__gte=timezone.make_aware(datetime.combine(self.since, time.min)))
        if self.until and self.until < date.max:
            events = events.filter(created_at__lte=timezone.make_aware(datetime.combine(self.until, time.max)))
        if self.record:
            named = Subject.objects.filter(centre__study=study, pseudonym__iexact=self.record)
            about = Q(subject_id__in=list(named.values_list("pk", flat=True)))
            with suppress(ValueError):
                about |= Q(subject_id=UUID(self.record)) | Q(target_id=str(UUID(self.record)))
            events = events.filter(about)
        return events

    def page(
        self, user: User, study: Study | None, before: int | None, count: int
    ) -> tuple[list[AuditEvent], int | None]:
        """The next events after the one with that id, and the id to go on from. Nothing is counted or skipped over."""
        events = replace(self, what="").events(user, study)
        when = events.filter(pk=before).values_list("created_at", flat=True).first() if before else None
        if before and not when:
            return [], None
        # Asked for several verbs at once, the database would read through all events for the newest of them.
        parts = [events.filter(verb=verb) for verb in words.verbs_of(self.what)] if self.what else [events]
        found = [event for part in parts for event in _older(part, when, before, count + 1)]
        found.sort(key=lambda event: (event.created_at, event.pk), reverse=True)
        return found[:count], found[count - 1].pk if len(found) > count else None


def _older(events: QuerySet[AuditEvent], when: datetime | None, before: int | None, count: int) -> list[AuditEvent]:
    if when is None:
        return list(events[:count])
    # An import's events share their time, and as one condition with the rest they would all be read.
    found = list(events.filter(created_at=when, pk__lt=before)[:count])
    return [*found, *events.filter(created_at__lt=when)[: count - len(found)]]


def batches(events: QuerySet[AuditEvent]) -> Iterator[list[AuditEvent]]:
    batch = _older(events, None, None, 1000)
    while batch:
        yield batch
        batch = _older(events, batch[-1].created_at, batch[-1].pk, 1000)


def described(events: Sequence[AuditEvent]) -> list[dict[str, Any]]:
    """Subjects and centres by the names that they have now."""
    subjects = dict(
        Subject.objects.filter(pk__in={each.subject_id for each in events if each.subject_id}).values_list(
            "pk", "pseudonym"
        )
    )
    centres = dict(
        Centre.objects.filter(pk__in={each.centre_id for each in events if each.centre_id}).values_list("pk", "name")
    )
    accounts = User.objects.filter(pk__in={each.target_id for each in events if each.target_type == "user"})
    names = {str(pk): f" {name}" for pk, name in accounts.values_list("pk", "username")}
    return [
        {
            "when": event.created_at,
            "who": event.actor_name or SYSTEM,
            "what": words.WORDS.get(event.verb, event.verb),
            "centre": centres.get(event.centre_id, "") if event.centre_id else "",
            "subject": subjects.get(event.subject_id, "(erased)") if event.subject_id else "",
            "record": words.RECORDS.get(event.target_type, event.target_type) + names.get(event.target_id, ""),
            "note": event.reason or ("(erased)" if event.reason_digest else ""),
            "verb": event.verb,
            "target_id": event.target_id,
            "subject_id": event.subject_id,
        }
        for event in events
    ]
