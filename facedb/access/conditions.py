"""`IN` and `NOT IN` of a subquery, spelled so that PostgreSQL plans them well.

It runs such a subquery once, but costs it anew for each look-up in the table whose column is tested. So it would read a
whole table rather than look a few hundred rows up.
"""

from typing import Any

from django.db.models import F, Q, QuerySet, Subquery
from django.db.models.lookups import In

from facedb.access.compiled import CompiledIds
from facedb.access.reading import UuidArray
from facedb.models import Centre


class _InArray(In):
    def as_postgresql(self, compiler: Any, connection: Any) -> tuple[str, list[Any]]:
        column, of_column = self.process_lhs(compiler, connection)
        rows, of_rows = self.process_rhs(compiler, connection)
        return f"{column} = ANY(ARRAY{rows})", [*of_column, *of_rows]


class _InObject(In):
    """The keys of a JSON object are found by bisection, where an array is searched from its start."""

    def as_postgresql(self, compiler: Any, connection: Any) -> tuple[str, list[Any]]:
        column, of_column = self.process_lhs(compiler, connection)
        rows, of_rows = self.process_rhs(compiler, connection)
        if isinstance(self.rhs, UuidArray):  # a constant array is hashed
            return f"{column} = ANY(%s::uuid[])", [*of_column, *of_rows]
        keys = f"SELECT coalesce(jsonb_object_agg(id, true), '{{}}') FROM {rows} AS found (id)"
        return f"(({keys}) ? ({column})::text)", [*of_rows, *of_column]


def at_centres(path: str, centres: QuerySet[Centre]) -> Q:
    """`path__in=centres`, for use beside an `|`."""
    return Q(_InArray(F(path), Subquery(centres.values("pk"))))


def among(path: str, ids: CompiledIds) -> Q:
    """`path__in=ids`, where neither is ever null, for use under a `~` or beside an `|`."""
    return Q(_InObject(F(path), ids)) if ids else Q(pk=None)
