from functools import cache
from typing import Any

from drf_spectacular.generators import SchemaGenerator
from drf_spectacular.utils import extend_schema
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.views import APIView


@cache
def _schema() -> dict[str, Any]:
    """It is the same for everyone, and slow to generate."""
    return SchemaGenerator().get_schema(public=True)


class Schema(APIView):
    @extend_schema(exclude=True)
    def get(self, request: Request) -> Response:
        return Response(_schema())
