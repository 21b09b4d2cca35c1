"""Lists that may be long. A page starts after the last row of the one before, so a late one is as quick as any."""

from typing import Any

from django.core import signing
from django.db.models import F, QuerySet
from django.db.models.fields.tuple_lookups import TupleGreaterThan, TupleLessThan
from rest_framework.exceptions import NotFound
from rest_framework.pagination import CursorPagination
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.utils.urls import replace_query_param

from facedb.api.conventions import Paging

MAX_COUNTED = 10_000


class Walking(CursorPagination):
    """For rows in the order of their own fields: all rising or all falling, none of them null, and the id last.

    The framework's own cursor holds the first field alone, and all the rows of an import share their `created_at`.
    """

    page_size, page_size_query_param, max_page_size = Paging.page_size, "page_size", Paging.max_page_size
    cursor_query_description = "Where the page starts. Follow `next`, which has it."

    def paginate_queryset(self, queryset: QuerySet[Any], request: Request, view: Any = None) -> list[Any]:  # type: ignore[override]
        order, meta = [str(each) for each in queryset.query.order_by], queryset.model._meta
        fields = [meta.pk if name == "pk" else meta.get_field(name) for name in (each.lstrip("-") for each in order)]
        signer, size = signing.Signer(salt=f"{meta.label} {order}"), self.get_page_size(request) or 1
        whole, self.next_link = queryset, None
        if cursor := request.query_params.get(self.cursor_query_param):
            try:
                last = [field.to_python(text) for field, text in zip(fields, signer.unsign_object(cursor), strict=True)]
            except signing.BadSignature as error:
                raise NotFound("This cursor is not from this list. Start again without one.") from error
            beyond = TupleLessThan if order[0].startswith("-") else TupleGreaterThan
            queryset = queryset.filter(beyond([F(field.name) for field in fields], last))
        rows = list(queryset[: size + 1])
        n_rows = whole.order_by().values("pk")[: MAX_COUNTED + 1].count() if cursor or len(rows) > size else len(rows)
        self.count = n_rows if n_rows <= MAX_COUNTED else None
        if len(rows) > size:
            cursor = signer.sign_object([field.value_to_string(rows[size - 1]) for field in fields])
            self.next_link = replace_query_param(request.build_absolute_uri(), self.cursor_query_param, cursor)
        return rows[:size]

    def get_paginated_response(self, data: Any) -> Response:
        return Response({"count": self.count, "next": self.next_link, "results": data})

    def get_paginated_response_schema(self, schema: Any) -> dict[str, Any]:
        properties = {
            "count": {"type": "integer", "nullable": True, "description": f"Null past {MAX_COUNTED:,}."},
            "next": {"type": "string", "nullable": True, "format": "uri"},
            "results": schema,
        }
        return {"type": "object", "required": list(properties), "properties": properties}
