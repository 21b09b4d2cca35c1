"""A request that only reads works a costly rule out once, however many of its queries need it.

It is then answered as things stood when it first asked. Writes, jobs and commands ask the database every time.
"""

import json
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import wraps
from typing import Any, ParamSpec, TypeVar

from django.db import connection
from django.db.models.expressions import RawSQL

P = ParamSpec("P")
T = TypeVar("T")
_known: ContextVar[dict[Hashable, Any] | None] = ContextVar("known", default=None)


@contextmanager
def remembering(is_on: bool) -> Iterator[None]:
    token = _known.set({} if is_on else None)
    try:
        yield
    finally:
        _known.reset(token)


def remembered(rule: Callable[P, T]) -> Callable[P, T]:
    @wraps(rule)
    def answer(*arguments: P.args, **named: P.kwargs) -> T:
        if (known := _known.get()) is None:
            return rule(*arguments, **named)
        if (key := (rule, *arguments, *named.items())) not in known:
            known[key] = rule(*arguments, **named)
        return known[key]

    return answer


class UuidArray(RawSQL):
    """A subquery for PostgreSQL, whose rows are its one parameter."""


def found_once(ids: RawSQL | tuple[()]) -> RawSQL | tuple[()]:
    """A subquery of the same UUIDs. In a request that only reads, it holds them as one parameter."""
    return ids if not ids or _known.get() is None else _found(ids.sql, tuple(ids.params))


@remembered
def _found(sql: str, parameters: tuple[Any, ...]) -> RawSQL:
    with connection.cursor() as cursor:
        if connection.vendor == "postgresql":
            cursor.execute(f"SELECT ARRAY({sql})::text", parameters)
            return UuidArray("SELECT unnest(%s::uuid[])", cursor.fetchone())
        cursor.execute(sql, parameters)
        return RawSQL("SELECT value FROM json_each(%s)", [json.dumps([key for (key,) in cursor.fetchall()])])
