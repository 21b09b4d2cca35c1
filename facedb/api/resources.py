"""What the resources share."""

import json
from collections.abc import Callable, Mapping
from typing import Any, cast

from django.contrib.auth.models import AnonymousUser
from django.db.models import QuerySet
from django_filters import UUIDFilter
from drf_spectacular.types import OpenApiTypes
from drf_spectacular.utils import extend_schema_field
from rest_framework import serializers, viewsets
from rest_framework.negotiation import DefaultContentNegotiation
from rest_framework.permissions import SAFE_METHODS
from rest_framework.renderers import JSONRenderer
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.views import APIView

from facedb import access
from facedb.api.paging import Walking
from facedb.models import User

UUID_PATTERN = "[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}"
Rule = Callable[[User], QuerySet[Any]]


def file_of(media_type: str) -> dict[Any, Any]:
    return {(200, media_type): OpenApiTypes.BINARY}


def id_filter(path: str) -> UUIDFilter:
    """By id and not by choice, so that another centre's id gives the same empty answer as one that does not exist."""
    return UUIDFilter(field_name=path)


class AlwaysJson(DefaultContentNegotiation):
    """Clients may ask for a file by its own type, such as text/csv. Everything else is JSON whatever they ask for."""

    def select_renderer(self, request: Any, renderers: Any, format_suffix: str | None = None) -> Any:
        return JSONRenderer(), JSONRenderer.media_type


class Endpoint(APIView):
    content_negotiation_class = AlwaysJson

    @property
    def user(self) -> User:
        # The schema is generated without anyone signed in, who then sees no rows.
        return cast(User, getattr(self.request, "user", None) or AnonymousUser())

    def valid(self, serializer: type[serializers.Serializer], **options: Any) -> dict[str, Any]:
        """What the request asks for: in its query string if it only reads, and otherwise in its body."""
        data = self.request.query_params if self.request.method in SAFE_METHODS else self.request.data
        given = serializer(data=data, context={"request": self.request}, **options)
        given.is_valid(raise_exception=True)
        if self.request.method not in SAFE_METHODS:
            self._refuse_ignored(given)
        return dict(given.validated_data)

    def initial(self, request: Request, *args: Any, **kwargs: Any) -> None:
        super().initial(request, *args, **kwargs)
        if request.method == "POST" and self._takes_no_body():
            self._refuse_ignored(serializers.Serializer())

    def _takes_no_body(self) -> bool:
        """Whether the POST is declared with `extend_schema(request=None)`, and so never calls `valid`."""
        if not (declared := getattr(getattr(self, "post", None), "kwargs", {}).get("schema")):
            return False
        schema = declared()
        schema.view, schema.method = self, "POST"
        return schema.get_request_serializer() is None

    def _refuse_ignored(self, serializer: serializers.Serializer) -> None:
        """A misspelt or read-only field must not pass for a change. A PATCH may repeat what GET gives."""
        data = cast(Mapping[str, Any], self.request.data)
        faults = _ignored(serializer, data)
        faults.pop("csrfmiddlewaretoken", None)
        if faults and self.request.method == "PATCH":
            answer = cast(Any, self).get(self.request, *self.args, **self.kwargs)
            shown = json.loads(JSONRenderer().render(answer.data))
            faults = {name: fault for name, fault in faults.items() if name not in shown or shown[name] != data[name]}
        if faults:
            raise serializers.ValidationError({name[:50]: faults[name] for name in list(faults)[:20]})


def _ignored(field: Any, data: Any) -> dict[str, Any]:
    """Return a fault for each part of valid data that the field would not take, nested as the data are."""
    if isinstance(data, list) and hasattr(field, "child"):
        return {str(index): found for index, each in enumerate(data) if (found := _ignored(field.child, each))}
    if not (isinstance(field, serializers.Serializer) and isinstance(data, Mapping)):
        return {}
    taken = {name: each for name, each in field.fields.items() if not each.read_only}
    fault = [f"Unknown or read-only. This takes: {', '.join(taken) or 'nothing'}."]
    faults = {name: _ignored(taken[name], data[name]) if name in taken else fault for name in data}
    return {name: found for name, found in faults.items() if found}


class Resource(Endpoint, viewsets.ReadOnlyModelViewSet):
    """Lists and shows the rows that `rows` allows the user."""

    lookup_value_regex = UUID_PATTERN
    http_method_names = ["get", "post", "patch", "delete"]
    ordering = ("created_at", "pk")
    pagination_class: Any = Walking
    centre_path = ""  # of rows that are many, and are all at the user's `data_centres`

    def rows(self, user: User) -> QuerySet[Any]:
        raise NotImplementedError

    def get_queryset(self) -> QuerySet[Any]:
        rows = self.rows(self.user)
        if self.centre_path and self.action == "list":
            # This leaves nothing out. Without the ids, PostgreSQL seeks a small centre's rows among all the others.
            rows = rows.filter(**{f"{self.centre_path}__in": [each.pk for each in access.data_centres(self.user)]})
        return rows.order_by(*self.ordering)

    def shown(self, row: Any, status: int = 200) -> Response:
        return Response(self.get_serializer(self.rows(self.user).get(pk=row.pk)).data, status)


def rows_shown(serializer: serializers.Serializer) -> list[Any]:
    """All the rows of the answer, so that what each needs can be read for all at once."""
    root = serializer.root
    return list(root.instance or ()) if isinstance(root, serializers.ListSerializer) else [root.instance]


@extend_schema_field(OpenApiTypes.UUID)
class Reference(serializers.PrimaryKeyRelatedField):
    """The id of a row that an access rule allows the user. Any other is answered as if it did not exist."""

    def __init__(self, rule: Rule, **options: Any) -> None:
        self.rule = rule
        super().__init__(pk_field=serializers.UUIDField(), **options)

    def get_queryset(self) -> QuerySet[Any]:
        return self.rule(getattr(self.context.get("request"), "user", None) or cast(User, AnonymousUser()))
