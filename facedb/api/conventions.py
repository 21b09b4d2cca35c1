"""Paging and errors, alike on every resource."""

from typing import Any

from rest_framework.pagination import PageNumberPagination
from rest_framework.response import Response

from facedb.errors import Refused


class Paging(PageNumberPagination):
    page_size = 100
    page_size_query_param = "page_size"
    max_page_size = 1000


def handle_exception(error: Exception, context: dict[str, Any]) -> Response | None:
    # Importing the framework's views loads its settings, which name this module.
    from rest_framework.views import exception_handler

    if isinstance(error, Refused):
        return Response({"detail": str(error)}, status=400)
    return exception_handler(error, context)
