"""A scan's asymmetry, and its change since another scan."""

from typing import cast
from uuid import UUID

from django.http import HttpResponse
from django.shortcuts import get_object_or_404
from drf_spectacular.types import OpenApiTypes
from drf_spectacular.utils import OpenApiParameter, extend_schema
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.views import APIView

from facedb.api.resources import AlwaysJson, file_of
from facedb.downloads.asymmetry import asymmetry_file
from facedb.models import User
from facedb.queries.asymmetry import Measured, comparable_scans, measure, scans_of
from landmarking.asymmetry.face import DEFAULT_METHOD, METHODS
from landmarking.asymmetry.regions import DEFAULT_STABLE, STABLE_REGIONS

FILES = "numbers.csv, tables.xlsx, TABLE.csv, or for coordinators map.csv"


class AsymmetryOptionsSerializer(serializers.Serializer):
    method = serializers.ChoiceField(
        list(METHODS), default=DEFAULT_METHOD, help_text="Whose plane the landmarks are measured from."
    )
    stable = serializers.ChoiceField(
        list(STABLE_REGIONS),
        default=DEFAULT_STABLE,
        help_text="What the regional methods, or two scans, are aligned on.",
    )
    against = serializers.UUIDField(
        required=False,
        help_text="Another scan of the subject. The answer is then the change from the earlier to the later.",
    )


def _measured(request: Request, scan_id: UUID) -> Measured:
    user = cast(User, request.user)
    scan = get_object_or_404(scans_of(user), pk=scan_id)
    options = AsymmetryOptionsSerializer(data=request.query_params)
    options.is_valid(raise_exception=True)
    chosen = dict(options.validated_data)
    if "against" in chosen:
        chosen["against"] = get_object_or_404(comparable_scans(user, scan), pk=chosen["against"])
    return measure(user, scan, **chosen)


class ScanAsymmetry(APIView):
    content_negotiation_class = AlwaysJson

    @extend_schema(
        operation_id="scans_asymmetry", parameters=[AsymmetryOptionsSerializer], responses=OpenApiTypes.OBJECT
    )
    def get(self, request: Request, scan_id: UUID) -> Response:
        """Every measure, as words and tables. Millimetres are null where the scan has no scale."""
        return Response(_measured(request, scan_id).result.export())


class ScanAsymmetryFile(APIView):
    content_negotiation_class = AlwaysJson

    @extend_schema(
        operation_id="scans_asymmetry_file",
        parameters=[AsymmetryOptionsSerializer, OpenApiParameter("name", location="path", description=FILES)],
        responses=file_of("application/octet-stream"),
    )
    def get(self, request: Request, scan_id: UUID, name: str) -> HttpResponse:
        """The same numbers as a file, or the value of each colour map at each vertex of the dense fit."""
        return asymmetry_file(_measured(request, scan_id), name, by=cast(User, request.user))
