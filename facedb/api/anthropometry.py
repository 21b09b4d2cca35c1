"""Measurements and norms."""

from uuid import UUID

from django.db.models import QuerySet
from django.http import HttpResponseBase
from django.shortcuts import get_object_or_404
from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from facedb import access
from facedb.access.norms import listed_norms, norm_keeping_studies, readable_norms
from facedb.actions import norms
from facedb.api.resources import Endpoint, Reference, Resource, file_of
from facedb.api.studies import StudyFilter
from facedb.downloads.measurements import measurements_file, norms_file
from facedb.models import NormSet, Role, ScanKind, User
from facedb.queries.measurements import readings_of
from facedb.queries.norms import chosen_norms, guesses, in_force
from facedb.queries.protocols import current_protocol


class MeasuringSerializer(serializers.Serializer):
    source = serializers.UUIDField(  # type: ignore[assignment]
        default=None, help_text="Whose points. By default a consensus, else people's mean, else the model's."
    )
    norms = serializers.UUIDField(default=None, help_text="By default the study's newest.")


class CohortMeasuringSerializer(MeasuringSerializer):
    centre = Reference(access.data_centres, many=True, required=False)
    subject = serializers.UUIDField(default=None)


class ReadingSerializer(serializers.Serializer):
    name = serializers.CharField(source="measurement.name")
    region = serializers.CharField(source="measurement.region")
    kind = serializers.CharField(source="measurement.kind")
    landmarks = serializers.ListField(source="measurement.landmarks", child=serializers.CharField())
    unit = serializers.CharField()
    value = serializers.FloatField(allow_null=True)
    norm_mean = serializers.FloatField(source="mean", allow_null=True)
    norm_sd = serializers.FloatField(source="sd", allow_null=True)
    z = serializers.FloatField(allow_null=True)
    centile = serializers.FloatField(allow_null=True)
    is_estimate = serializers.BooleanField(help_text="It uses a skeletal point that was placed on a photograph.")
    note = serializers.CharField(help_text="Why the value or the z-score is missing.")


class ScanMeasurementsSerializer(serializers.Serializer):
    scan = serializers.UUIDField()
    points_by = serializers.CharField()
    norms = serializers.UUIDField(allow_null=True)
    is_simulated = serializers.BooleanField()
    measurements = ReadingSerializer(many=True)


class ScanMeasurements(Endpoint):
    @extend_schema(tags=["scans"], parameters=[MeasuringSerializer], responses=ScanMeasurementsSerializer)
    def get(self, request: Request, scan_id: UUID) -> Response:
        """The protocol's measurements with their z-scores. The list is empty where no points may be analysed."""
        user, asked = self.user, self.valid(MeasuringSerializer)
        scan = get_object_or_404(access.visible_scans(user).select_related("visit__subject__centre__study"), pk=scan_id)
        study = scan.visit.subject.centre.study
        norm_set = chosen_norms(user, study, asked["norms"]) if scan.kind == ScanKind.MESH else None
        source, readings = readings_of(user, scan, source=asked["source"], norms=in_force(norm_set))
        found = {"scan": scan.pk, "points_by": source, "norms": norm_set and norm_set.pk, "measurements": readings}
        return Response(ScanMeasurementsSerializer(found | {"is_simulated": study.is_simulated}).data)


class CohortMeasurements(Endpoint):
    @extend_schema(tags=["studies"], parameters=[CohortMeasuringSerializer], responses=file_of("text/csv"))
    def get(self, request: Request, study_id: UUID) -> HttpResponseBase:
        """A row for each 3D scan that may be analysed, with its covariates, measurements and z-scores."""
        user = self.user
        study = get_object_or_404(access.studies_where(user, Role.COORDINATOR, Role.STATISTICIAN), pk=study_id)
        asked = self.valid(CohortMeasuringSerializer)
        centres = asked.pop("centre", ())
        if any(centre.study_id != study.pk for centre in centres):
            raise serializers.ValidationError({"centre": "It belongs to another study."})
        return measurements_file(study, centres, **asked, by=user)


class NormSetSerializer(serializers.ModelSerializer):
    measures = serializers.SerializerMethodField()
    suggested_mapping = serializers.SerializerMethodField(help_text="For a draft: to check, and then to confirm.")

    class Meta:
        model = NormSet
        fields = (
            "id", "study", "name", "citation", "protocol_version", "centres", "n_controls", "measures", "mapping",
            "suggested_mapping", "created_at", "confirmed_at",
        )  # fmt: skip

    def get_measures(self, norm_set: NormSet) -> list[str]:
        return list(norm_set.by_measure)

    def get_suggested_mapping(self, norm_set: NormSet) -> dict[str, str]:
        version = None if norm_set.confirmed_at else current_protocol(norm_set.study)
        return guesses(norm_set, version)[0] if version else {}


class NormsTableSerializer(serializers.Serializer):
    study = Reference(norm_keeping_studies)
    table = serializers.FileField()
    name = serializers.CharField(max_length=100, default="", allow_blank=True)


class NormsMappingSerializer(serializers.Serializer):
    mapping = serializers.DictField(
        child=serializers.CharField(), help_text="From the name of a protocol's measurement to the table's measure."
    )


class NormsControlsSerializer(serializers.Serializer):
    study = Reference(norm_keeping_studies)
    name = serializers.CharField(max_length=100)
    controls = serializers.ListField(
        child=serializers.CharField(), max_length=200, help_text='Such as "diagnosis=none"; or "all" alone.'
    )
    centres = Reference(access.data_centres, many=True, required=False)
    by_sex = serializers.BooleanField(default=True)


class NormSets(Resource):
    """Coordinators and statisticians of all centres change them."""

    serializer_class = NormSetSerializer
    filterset_class = StudyFilter

    def rows(self, user: User) -> QuerySet[NormSet]:
        return listed_norms(user) if self.action == "destroy" else readable_norms(user).prefetch_related("centres")

    @extend_schema(request={"multipart/form-data": NormsTableSerializer}, responses={201: NormSetSerializer})
    def create(self, request: Request) -> Response:
        """Load a table as a draft, which gives no z-scores until its mapping is confirmed."""
        given = self.valid(NormsTableSerializer)
        return self.shown(norms.load_table(given["study"], given["table"], given["name"], by=self.user), 201)

    @extend_schema(request=NormsMappingSerializer)
    @action(detail=True, methods=["post"])
    def confirm(self, request: Request, pk: str) -> Response:
        return self.shown(norms.confirm(self.get_object(), **self.valid(NormsMappingSerializer), by=self.user))

    @extend_schema(request=NormsControlsSerializer, responses={201: NormSetSerializer})
    @action(detail=False, methods=["post"])
    def derive(self, request: Request) -> Response:
        """Derive norms from the study's own controls."""
        return self.shown(norms.derive(**self.valid(NormsControlsSerializer), by=self.user), 201)

    @extend_schema(responses=file_of("text/csv"))
    @action(detail=True)
    def table(self, request: Request, pk: str) -> HttpResponseBase:
        return norms_file(pk, by=self.user)

    def destroy(self, request: Request, pk: str) -> Response:
        """Take the norms out of use."""
        norms.retire(self.get_object(), by=self.user)
        return Response(status=204)
