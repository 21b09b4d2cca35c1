"""Cephalometric analyses, and the norms that they are read against."""

from typing import Any
from uuid import UUID

from django.db.models import QuerySet
from django.http import HttpResponseBase
from django.shortcuts import get_object_or_404
from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from facedb import access, audit
from facedb.access.cephalometry import cephalometric_norms
from facedb.actions import norms
from facedb.actions.cephalometric_norms import load_table
from facedb.api.anthropometry import NormsTableSerializer, ReadingSerializer
from facedb.api.resources import UUID_PATTERN, Endpoint, Resource, file_of
from facedb.api.studies import StudyFilter
from facedb.downloads.cephalometry import cephalometry_file
from facedb.models import NormSet, Role, User
from facedb.queries.cephalometry import CLASSIC, KINDS, analyse_scan


class TracingChoiceSerializer(serializers.Serializer):
    source = serializers.UUIDField(  # type: ignore[assignment]
        default=None, help_text="Whose points. By default a transfer, else a consensus, a person's or the model's."
    )
    norms = serializers.RegexField(
        rf"^({CLASSIC}|{UUID_PATTERN})\Z", default=None, help_text=f"An id, or {CLASSIC}. By default the newest."
    )


class CephalometrySerializer(serializers.Serializer):
    scan = serializers.UUIDField()
    points_by = serializers.CharField(default="")
    soft_tissue_by = serializers.CharField(default="")
    skeletal_class = serializers.CharField(default="", help_text="I, II or III by ANB; empty without it.")
    is_class_estimated = serializers.BooleanField(default=False)
    scale_basis = serializers.CharField(default="", help_text="Lengths may be magnified where it is assumed.")
    transfer_outdated = serializers.BooleanField(
        default=False, help_text="The radiograph has changed, or a scan was refiled, since the transfer."
    )
    norms = serializers.CharField()
    norm_sources = serializers.DictField(child=serializers.CharField(), help_text="By the measure's name.")
    is_simulated = serializers.BooleanField()
    measurements = ReadingSerializer(many=True)


class ScanCephalometry(Endpoint):
    @extend_schema(tags=["scans"], parameters=[TracingChoiceSerializer], responses=CephalometrySerializer)
    def get(self, request: Request, scan_id: UUID) -> Response:
        """The analyses of a radiograph or lateral photograph. The list is empty where no points may be analysed."""
        user = self.user
        scan = get_object_or_404(access.visible_scans(user).filter(kind__in=KINDS), pk=scan_id)
        analysed = analyse_scan(user, scan, **self.valid(TracingChoiceSerializer))
        found: dict[str, Any] = {"scan": scan.pk, "is_simulated": analysed.study.is_simulated, "measurements": []}
        found |= {"norms": analysed.norms.name, "norm_sources": analysed.norms.sources}
        for traced in analysed.rows:
            audit.record("view.cephalometry", scan, by=user)
            found |= {
                "points_by": traced.points_by,
                "soft_tissue_by": traced.soft_tissue_by,
                "skeletal_class": analysed.tracings.classes[0],
                "is_class_estimated": analysed.tracings.is_class_estimated(0),
                "scale_basis": traced.scan.scale.basis if traced.scan.scale else "",
                "transfer_outdated": traced.annotations[0].pk in analysed.outdated,
                "measurements": analysed.tracings.readings(0),
            }
        return Response(CephalometrySerializer(found).data)


class CohortCephalometry(Endpoint):
    @extend_schema(tags=["studies"], parameters=[TracingChoiceSerializer], responses=file_of("text/csv"))
    def get(self, request: Request, study_id: UUID) -> HttpResponseBase:
        """A row for each measure of each radiograph and lateral photograph that may be analysed."""
        user = self.user
        study = get_object_or_404(access.studies_where(user, Role.COORDINATOR, Role.STATISTICIAN), pk=study_id)
        return cephalometry_file(study, **self.valid(TracingChoiceSerializer), by=user)


class CephalometricNormsSerializer(serializers.ModelSerializer):
    class Meta:
        model = NormSet
        fields = ("id", "study", "name", "citation", "mapping", "curves", "created_at")


class CephalometricNorms(Resource):
    """A study's own, which replace the classic ones. Coordinators and statisticians of all centres change them."""

    serializer_class = CephalometricNormsSerializer
    filterset_class = StudyFilter

    def rows(self, user: User) -> QuerySet[NormSet]:
        return cephalometric_norms(user)

    @extend_schema(request={"multipart/form-data": NormsTableSerializer}, responses={201: CephalometricNormsSerializer})
    def create(self, request: Request) -> Response:
        given = self.valid(NormsTableSerializer)
        return self.shown(load_table(given["study"], given["table"], given["name"], by=self.user), 201)

    def destroy(self, request: Request, pk: str) -> Response:
        """Take the norms out of use."""
        norms.retire(self.get_object(), by=self.user)
        return Response(status=204)
