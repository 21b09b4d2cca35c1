"""Whose a row is: the way from a table to its subject, centre or study."""

from functools import cache
from typing import Any

from django.db.models import ForeignKey, Model


@cache
def path_to(model: type[Model], goal: type[Model]) -> "tuple[ForeignKey[Any, Any], ...] | None":
    """The shortest run of foreign keys to `goal`. Only the model's own key to it may be one that can be empty."""
    reached: list[tuple[type[Model], tuple[ForeignKey[Any, Any], ...]]] = [(model, ())]
    for table, path in reached:
        if table is goal:
            return path
        for key in table._meta.concrete_fields:
            if isinstance(key, ForeignKey) and (not key.null or (not path and key.related_model is goal)):
                reached.append((key.target_field.model, (*path, key)))
    return None
