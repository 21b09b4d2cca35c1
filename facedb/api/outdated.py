"""The field by which a resource says what a refiling has left out of date."""

from typing import Any

from rest_framework import serializers

from facedb.queries.outdated import why_outdated


class Outdated(serializers.CharField):
    def __init__(self, source: str = "*") -> None:
        help_text = "Why a refiled scan or a changed tracing has left it out of date, if so. Null in a list."
        super().__init__(source=source, read_only=True, allow_null=True, help_text=help_text)

    def to_representation(self, row: Any) -> Any:
        is_listed = isinstance(self.root, serializers.ListSerializer)
        return None if is_listed else why_outdated(row, self.context["request"].user)
