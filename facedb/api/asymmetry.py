"""A scan's asymmetry, and its change since another scan."""

from uuid import UUID

from django.http import HttpResponse
from django.shortcuts import get_object_or_404
from drf_spectacular.types import OpenApiTypes
from drf_spectacular.utils import OpenApiParameter, extend_schema
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from facedb.api.resources import Endpoint, file_of
from facedb.downloads.asymmetry import asymmetry_file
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


class AsymmetryView(Endpoint):
    def measured(self, scan_id: UUID) -> Measured:
        scan = get_object_or_404(scans_of(self.user), pk=scan_id)
        chosen = self.valid(AsymmetryOptionsSerializer)
        if "against" in chosen:
            chosen["against"] = get_object_or_404(comparable_scans(self.user, scan), pk=chosen["against"])
        return measure(self.user, scan, **chosen)


class ScanAsymmetry(AsymmetryView):
    @extend_schema(
        operation_id="scans_asymmetry", parameters=[AsymmetryOptionsSerializer], responses=OpenApiTypes.OBJECT
    )
    def get(self, request: Request, scan_id: UUID) -> Response:
        """Every measure, as words and tables. Millimetres are null where the scan has no scale."""
        return Response(self.measured(scan_id).result.export())


class ScanAsymmetryFile(AsymmetryView):
    @extend_schema(
        operation_id="scans_asymmetry_file",
        parameters=[AsymmetryOptionsSerializer, OpenApiParameter("name", location="path", description=FILES)],
        responses=file_of("application/octet-stream"),
    )
    def get(self, request: Request, scan_id: UUID, name: str) -> HttpResponse:
        """The same numbers as a file, or the value of each colour map at each vertex of the dense fit."""
        return asymmetry_file(self.measured(scan_id), name, by=self.user)
