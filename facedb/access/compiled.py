"""Django takes longer to write the SQL of a rule of many joins than the database takes to run it."""

from collections.abc import Callable, Hashable
from typing import Any, ParamSpec

from django.core.exceptions import EmptyResultSet
from django.db.models import QuerySet
from django.db.models.expressions import RawSQL
from django.utils import timezone

from facedb.access.reading import remembering
from facedb.models import User

P = ParamSpec("P")
CompiledIds = RawSQL | tuple[()]
MAX_KEPT = 5_000


def compiled(rule: Callable[P, QuerySet[Any, Any]]) -> Callable[P, CompiledIds]:
    """Make a rule that selects one column into a subquery for `__in`, whose SQL is written once a day.

    Only the SQL is kept, never its rows. So the rule may not run a query, or read the time of day, or read more of a
    user than `_identity` does.
    """
    kept: dict[Hashable, CompiledIds] = {}

    def subquery(*arguments: P.args, **named: P.kwargs) -> CompiledIds:
        key = (timezone.localdate(), *named, *map(_identity, (*arguments, *named.values())))
        if (found := kept.get(key)) is None:
            try:
                with remembering(False):  # or a request's rows would be written into the SQL
                    found = RawSQL(*rule(*arguments, **named).query.sql_with_params())
            except EmptyResultSet:
                found = ()
            if len(kept) > MAX_KEPT:
                kept.clear()
            kept[key] = found
        return found

    return subquery


def _identity(argument: Any) -> Any:
    return (argument.pk, argument.is_active, argument.has_second_factor) if isinstance(argument, User) else argument
