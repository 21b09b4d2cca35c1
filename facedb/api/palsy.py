"""Facial palsy: a subject's sets, one photograph, and one clip."""

from contextlib import suppress
from typing import Any
from uuid import UUID

from django.http import HttpResponseBase
from django.shortcuts import get_object_or_404
from drf_spectacular.types import OpenApiTypes
from drf_spectacular.utils import OpenApiParameter, extend_schema, inline_serializer
from rest_framework import serializers
from rest_framework.parsers import MultiPartParser
from rest_framework.request import Request
from rest_framework.response import Response

from analytics.errors import NotEstimable
from analytics.palsy import rows
from analytics.palsy.expressions import EXPRESSIONS
from facedb import access, audit
from facedb.access.palsy import visible_clips
from facedb.actions import clips, palsy
from facedb.api.resources import Endpoint, Reference, file_of
from facedb.downloads.palsy import clip_file, sheet_picture, subject_file
from facedb.errors import Refused
from facedb.models import Purpose, Scan, ScanKind
from facedb.models.subjects import Side
from facedb.queries.clips import tracked_clip
from facedb.queries.palsy import PalsyReport
from facedb.queries.palsy_sets import IRIS_COVARIATE


class SetSerializer(serializers.Serializer):
    centre = Reference(access.managed_centres)
    subject = serializers.CharField(max_length=100, help_text="A pseudonym. One that the centre lacks is added.")
    visit = serializers.CharField(max_length=50, default="", help_text="By default that of the date, or a new one.")
    date = serializers.DateField(default=None)
    affected_side = serializers.ChoiceField(Side.choices, default="", allow_blank=True)
    consent = serializers.ListField(child=serializers.ChoiceField(Purpose.choices), default=list)

    def get_fields(self) -> dict[str, Any]:
        files = {key: serializers.FileField(required=False) for key in (*EXPRESSIONS, palsy.CLIP)}
        return super().get_fields() | files


class DescriptionSerializer(serializers.Serializer):
    affected_side = serializers.ChoiceField(Side.choices, required=False, allow_blank=True)
    iris_diameter_mm = serializers.FloatField(required=False, allow_null=True, help_text="Null assumes 11.77.")


class ExpressionSerializer(serializers.Serializer):
    expression = serializers.ChoiceField([*EXPRESSIONS, "other"])


class RestSerializer(serializers.Serializer):
    rest = serializers.IntegerField(min_value=0, default=0, help_text="The frame from which rest is taken.")


class FrameSerializer(serializers.Serializer):
    frame = serializers.IntegerField(min_value=0, help_text="Counted from 0.")


def _answer(name: str, **fields: serializers.Field) -> Any:
    return inline_serializer(name, fields)


def _named(description: str) -> OpenApiParameter:
    return OpenApiParameter("name", location="path", description=description)


@extend_schema(tags=["palsy"])
class PalsyView(Endpoint):
    def managed_clip(self, scan_id: UUID) -> Scan:
        return get_object_or_404(visible_clips(self.user) & access.managed_scans(self.user), pk=scan_id)


class NewSet(PalsyView):
    parser_classes = [MultiPartParser]

    @extend_schema(
        operation_id="palsy_sets_create",
        request=SetSerializer,
        responses={
            202: _answer(
                "SetSent", subject=serializers.UUIDField(), uploads=serializers.ListField(child=serializers.UUIDField())
            )
        },
    )
    def post(self, request: Request) -> Response:
        """Add up to eight photographs and a clip to one visit. Each upload says what became of its files."""
        given = self.valid(SetSerializer)
        options = {name: given[name] for name in ("visit", "date", "affected_side", "consent")}
        subject, made = palsy.add_set(given["centre"], given["subject"], given, **options, by=self.user)
        return Response({"subject": subject.pk, "uploads": [upload.pk for upload in made]}, 202)


class SubjectPalsy(PalsyView):
    @extend_schema(operation_id="subjects_palsy", responses=OpenApiTypes.OBJECT)
    def get(self, request: Request, subject_id: UUID) -> Response:
        """Each visit's measures, scores and checks, in order of time."""
        subject = get_object_or_404(access.visible_subjects(self.user), pk=subject_id)
        audit.record("view.palsy", subject, by=self.user)
        return Response(
            {
                "affected_side": subject.affected_side,
                IRIS_COVARIATE: subject.covariates.get(IRIS_COVARIATE),
                "is_simulated": subject.centre.study.is_simulated,
                "visits": [each.export() for each in PalsyReport(self.user, subject).visits],
            }
        )

    @extend_schema(operation_id="subjects_palsy_update", request=DescriptionSerializer, responses=OpenApiTypes.OBJECT)
    def patch(self, request: Request, subject_id: UUID) -> Response:
        """Record the affected side, or a measured iris."""
        subject = get_object_or_404(access.managed_subjects(self.user), pk=subject_id)
        palsy.describe(subject, **self.valid(DescriptionSerializer), by=self.user)
        return self.get(request, subject_id)


class SubjectPalsyFile(PalsyView):
    @extend_schema(
        operation_id="subjects_palsy_file", parameters=[_named("measures or scores")], responses=file_of("text/csv")
    )
    def get(self, request: Request, subject_id: UUID, name: str) -> HttpResponseBase:
        return subject_file(subject_id, name, by=self.user)


class PhotographPalsy(PalsyView):
    @extend_schema(operation_id="scans_palsy", responses=OpenApiTypes.OBJECT)
    def get(self, request: Request, scan_id: UUID) -> Response:
        """A frontal photograph's measures and, for coordinators, the regions of its asymmetry map."""
        scan = get_object_or_404(access.visible_scans(self.user), pk=scan_id, kind=ScanKind.FRONTAL_PHOTO)
        photograph, asymmetry = PalsyReport(self.user, scan.visit.subject).photograph(scan), None
        audit.record("view.palsy", scan, by=self.user)
        if access.viewable_scans(self.user).filter(pk=scan.pk).exists():
            with suppress(NotEstimable):
                found = photograph.asymmetry()
                regions = [rows.tidied(vars(each)) for each in found.regions]
                asymmetry = rows.tidied({"correlation": found.correlation, "regions": regions})
        return Response(
            {
                "expression": scan.expression,
                "points_by": photograph.points_by,
                "is_simulated": scan.visit.subject.centre.study.is_simulated,
                "warnings": photograph.sets.warnings(0) if photograph.sets else [],
                "measures": photograph.measures,
                "asymmetry": asymmetry,
            }
        )

    @extend_schema(operation_id="scans_palsy_update", request=ExpressionSerializer, responses=OpenApiTypes.OBJECT)
    def patch(self, request: Request, scan_id: UUID) -> Response:
        """Say which expression it shows."""
        scan = get_object_or_404(access.managed_scans(self.user), pk=scan_id, kind=ScanKind.FRONTAL_PHOTO)
        palsy.set_expression(scan, **self.valid(ExpressionSerializer), by=self.user)
        return self.get(request, scan_id)


class PhotographSheet(PalsyView):
    @extend_schema(operation_id="scans_palsy_picture", responses=file_of("image/jpeg"))
    def get(self, request: Request, scan_id: UUID) -> HttpResponseBase:
        """The overlay and both asymmetry maps, side by side."""
        return sheet_picture(scan_id, by=self.user)


class ClipMotion(PalsyView):
    @extend_schema(operation_id="scans_motion", parameters=[RestSerializer], responses=OpenApiTypes.OBJECT)
    def get(self, request: Request, scan_id: UUID) -> Response:
        """A clip's peaks and blinks."""
        clip = get_object_or_404(visible_clips(self.user), pk=scan_id)
        if (tracked := tracked_clip(self.user, clip, self.valid(RestSerializer)["rest"])) is None:
            raise Refused("This clip is not tracked, or you may not analyse its points.")
        audit.record("view.motion", clip, by=self.user)
        return Response(tracked.export() | {"is_simulated": clip.visit.subject.centre.study.is_simulated})

    @extend_schema(
        operation_id="scans_motion_track",
        request=None,
        responses={202: _answer("TrackingQueued", job=serializers.UUIDField())},
    )
    def post(self, request: Request, scan_id: UUID) -> Response:
        """Track it with the model now in use. A new clip is tracked without this."""
        return Response({"job": clips.track_clip(self.managed_clip(scan_id), by=self.user).pk}, 202)


class ClipMotionFile(PalsyView):
    @extend_schema(
        operation_id="scans_motion_file",
        parameters=[RestSerializer, _named("frames.csv, events.csv or points.csv")],
        responses=file_of("text/csv"),
    )
    def get(self, request: Request, scan_id: UUID, name: str) -> HttpResponseBase:
        return clip_file(scan_id, name, self.valid(RestSerializer)["rest"], by=self.user)


class ClipStills(PalsyView):
    @extend_schema(
        operation_id="scans_stills_create",
        request=FrameSerializer,
        responses={201: _answer("Still", scan=serializers.UUIDField())},
    )
    def post(self, request: Request, scan_id: UUID) -> Response:
        """Take a frame out as a frontal photograph. People's points on it replace the model's in the clip."""
        clip = self.managed_clip(scan_id)
        return Response({"scan": clips.take_still(clip, **self.valid(FrameSerializer), by=self.user).pk}, 201)
