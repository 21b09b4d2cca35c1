"""Scans and annotations."""

import math
from typing import Any

from django.db.models import Q, QuerySet
from django.http import HttpResponseBase
from django_filters import BooleanFilter, ChoiceFilter, FilterSet
from drf_spectacular.utils import extend_schema, extend_schema_field
from rest_framework import serializers
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from facedb import access
from facedb.actions import refiling, scans
from facedb.api.resources import Reference, Resource, file_of, id_filter
from facedb.api.studies import StudyFilter
from facedb.downloads.scans import dense_fit_file, original_file, preview_file
from facedb.models import Annotation, ScaleBasis, Scan, Source, SourceKind, User, Visit
from facedb.models.annotations import STATUSES


class ScanSerializer(serializers.ModelSerializer):
    """Only coordinators are given the file's name and hash, and the reason for its quality."""

    subject = serializers.UUIDField(source="visit.subject_id")
    pseudonym = serializers.CharField(source="visit.subject.pseudonym")
    centre = serializers.UUIDField(source="visit.subject.centre_id")
    mm_per_unit = serializers.FloatField(source="scale.mm_per_unit", allow_null=True)
    scale_basis = serializers.ChoiceField(ScaleBasis.choices, source="scale.basis", allow_null=True)

    class Meta:
        model = Scan
        fields = (
            "id", "centre", "subject", "pseudonym", "visit", "kind", "expression", "device", "quality",
            "quality_reason", "mm_per_unit", "scale_basis", "file_name", "sha256", "n_vertices", "is_textured",
            "width_px", "height_px", "created_at",
        )  # fmt: skip

    def to_representation(self, scan: Any) -> dict[str, Any]:
        withheld = () if scan.is_managed else ("file_name", "sha256", "quality_reason")
        return super().to_representation(scan) | dict.fromkeys(withheld, "")


class ScaleSerializer(serializers.Serializer):
    """Either the scale itself, or a ruler in an image with its length."""

    mm_per_unit = serializers.FloatField(required=False)
    ruler = serializers.ListField(
        child=serializers.ListField(child=serializers.FloatField(), min_length=2, max_length=2),
        min_length=2,
        max_length=2,
        required=False,
        help_text="Its two ends, in pixels.",
    )
    distance_mm = serializers.FloatField(required=False)

    def validate(self, given: dict[str, Any]) -> dict[str, Any]:
        if set(given) not in ({"mm_per_unit"}, {"ruler", "distance_mm"}):
            raise serializers.ValidationError("Give either mm_per_unit, or ruler and distance_mm.")
        return given


class ReviewSerializer(serializers.Serializer):
    decision = serializers.ChoiceField([decision.value for decision in scans.DECISIONS])
    reason = serializers.CharField(default="", allow_blank=True, max_length=500, help_text="Needed for a rejection.")


class RefilingSerializer(serializers.Serializer):
    visit = Reference(lambda user: Visit.objects.filter(subject__in=access.managed_subjects(user)))
    reason = serializers.CharField(max_length=refiling.MAX_REASON)


class ScanFilter(FilterSet):
    study = id_filter("visit__subject__centre__study")
    centre = id_filter("visit__subject__centre")
    subject = id_filter("visit__subject")
    visit = id_filter("visit")

    class Meta:
        model = Scan
        fields = ("kind", "quality", "expression")


class Scans(Resource):
    """Scans come in through /uploads/."""

    serializer_class = ScanSerializer
    filterset_class = ScanFilter
    centre_path = "visit__subject__centre"

    def rows(self, user: User) -> QuerySet[Scan]:
        is_managed = Q(visit__subject__centre__in=access.managed_centres(user))
        return access.visible_scans(user).select_related("visit__subject", "scale").annotate(is_managed=is_managed)

    @extend_schema(responses=file_of("application/octet-stream"))
    @action(detail=True)
    def original(self, request: Request, pk: str) -> HttpResponseBase:
        """A mesh as it was uploaded; a zip where it has materials or textures.

        For coordinators who may export faces, where the subject consents to sharing.
        """
        return original_file(pk, by=self.user)

    @extend_schema(responses=file_of("application/octet-stream"))
    @action(detail=True)
    def preview(self, request: Request, pk: str) -> HttpResponseBase:
        """The mesh as GLB, or the upright image, without the original's metadata. Coordinators only."""
        return preview_file(pk, by=self.user)

    @extend_schema(responses=file_of("application/octet-stream"))
    @action(detail=True, url_path="dense-fit")
    def dense_fit(self, request: Request, pk: str) -> HttpResponseBase:
        """The template fitted to this face, as PLY in the scan's own frame and unit. Allowed as the original is."""
        return dense_fit_file(pk, by=self.user)

    @extend_schema(request=ScaleSerializer)
    @action(detail=True, methods=["post"])
    def scale(self, request: Request, pk: str) -> Response:
        scan = self.get_object()
        given = self.valid(ScaleSerializer)
        (scans.rule_scale if "ruler" in given else scans.set_scale)(scan, **given, by=self.user)
        return self.shown(scan)

    @extend_schema(request=ReviewSerializer)
    @action(detail=True, methods=["post"])
    def review(self, request: Request, pk: str) -> Response:
        """Accept the model's landmarks, have the scan landmarked by hand, or reject it."""
        scan = self.get_object()
        scans.review(scan, **self.valid(ReviewSerializer), by=self.user)
        return self.shown(scan)

    @extend_schema(request=RefilingSerializer)
    @action(detail=True, methods=["post"])
    def refile(self, request: Request, pk: str) -> Response:
        """Move the scan to another visit, of any subject at your centres. What depends on it is marked out of date."""
        return self.shown(refiling.refile(self.get_object(), **self.valid(RefilingSerializer), by=self.user))


class SourceSerializer(serializers.ModelSerializer):
    class Meta:
        model = Source
        fields = ("id", "study", "name", "kind", "model_version")


class Sources(Resource):
    """The people, models and tools that have placed points."""

    serializer_class = SourceSerializer
    filterset_class = StudyFilter

    def rows(self, user: User) -> QuerySet[Source]:
        return access.visible_sources(user)


class PointSerializer(serializers.Serializer):
    landmark = serializers.CharField()
    position = serializers.ListField(child=serializers.FloatField(), allow_null=True)
    radius95 = serializers.FloatField(
        allow_null=True, help_text="A model expects the true point this near 95% of times."
    )
    status = serializers.ChoiceField(STATUSES)
    is_estimate = serializers.BooleanField(help_text="A skeletal point on a photograph, which does not show it.")


class AnnotationSerializer(serializers.ModelSerializer):
    """Positions and radii are in the scan's own frame and unit. Times `mm_per_unit`, they are millimetres."""

    rater = serializers.CharField(source="source.name")
    rater_kind = serializers.ChoiceField(SourceKind.choices, source="source.kind")
    model_version = serializers.UUIDField(source="source.model_version_id", allow_null=True)
    mm_per_unit = serializers.FloatField(source="scan.scale.mm_per_unit", allow_null=True)
    points = serializers.SerializerMethodField()

    class Meta:
        model = Annotation
        fields = (
            "id", "scan", "protocol_version", "source", "rater", "rater_kind", "model_version", "repeat",
            "assisted_by", "supersedes", "mm_per_unit", "points", "created_at",
        )  # fmt: skip

    @extend_schema_field(PointSerializer(many=True))
    def get_points(self, annotation: Annotation) -> list[dict[str, Any]]:
        points, radii = annotation.point_array, annotation.radius95_array
        names, statuses = annotation.protocol_version.protocol.names, bytes(annotation.statuses)
        return [
            {
                "landmark": name,
                "position": None if math.isnan(point[0]) else point,
                "radius95": radius if math.isfinite(radius) else None,
                "status": STATUSES[status],
                "is_estimate": name in annotation.estimates,
            }
            for name, point, radius, status in zip(names, points.tolist(), radii.tolist(), statuses, strict=True)
        ]


class AnnotationFilter(FilterSet):
    study = id_filter("protocol_version__study")
    centre = id_filter("scan__visit__subject__centre")
    subject = id_filter("scan__visit__subject")
    scan = id_filter("scan")
    source = id_filter("source")
    protocol_version = id_filter("protocol_version")
    rater_kind = ChoiceFilter(field_name="source__kind", choices=SourceKind.choices)
    current = BooleanFilter(method="by_currency", label="Whether nothing supersedes it")

    def by_currency(self, rows: QuerySet[Annotation], name: str, is_current: bool) -> QuerySet[Annotation]:
        return rows.filter(access.is_current() if is_current else ~access.is_current())


class Annotations(Resource):
    """Annotations of the subjects who consent to analysis; a coordinator gets all of their own centres'.

    They come in through /uploads/landmarks/, annotation sessions and the model.
    """

    serializer_class = AnnotationSerializer
    filterset_class = AnnotationFilter
    centre_path = "scan__visit__subject__centre"

    def rows(self, user: User) -> QuerySet[Annotation]:
        return (
            access.readable_annotations(user)
            .select_related("source", "scan__scale")
            .prefetch_related("protocol_version")
        )
