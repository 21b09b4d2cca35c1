from typing import Any, TypeVar

from django.core.exceptions import ValidationError
from django.db.models import Model

from facedb.errors import Refused

M = TypeVar("M", bound=Model)


def check_fields(row: Model) -> None:
    """Refuse values that the row's fields do not allow. It asks the database nothing."""
    try:
        row.clean_fields(exclude=[field.name for field in row._meta.fields if field.is_relation])
    except ValidationError as error:
        faults = (f"{name.replace('_', ' ').capitalize()}: {texts[0]}" for name, texts in error.message_dict.items())
        raise Refused(" ".join(faults)) from error


def save_valid(row: M, **fields: Any) -> M:
    for name, value in fields.items():
        setattr(row, name, value)
    check_fields(row)
    row.save()
    return row
