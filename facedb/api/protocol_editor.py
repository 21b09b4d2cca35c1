"""Saving a new protocol version."""

from typing import Any
from uuid import UUID

from django.shortcuts import get_object_or_404
from drf_spectacular.utils import extend_schema, inline_serializer
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from analytics.measurements.kinds import KINDS, MAX_POINTS
from facedb import access
from facedb.actions.protocol_editor import save_protocol
from facedb.api.resources import Endpoint
from facedb.models import ScanKind
from landmarking.protocols import MAX_LANDMARKS, MAX_MEASUREMENTS


def _list(child: serializers.Field, most: int, least: int = 0, **options: Any) -> serializers.ListField:
    return serializers.ListField(child=child, min_length=least, max_length=most, **options)


def _name() -> serializers.CharField:
    return serializers.CharField(max_length=30)


def _coordinates(n: int, **options: Any) -> serializers.ListField:
    return _list(serializers.FloatField(min_value=-1000, max_value=1000), n, n, **options)


class LandmarkDefinitionSerializer(serializers.Serializer):
    name = _name()
    label = serializers.CharField(max_length=100)  # type: ignore[assignment]
    definition = serializers.CharField(max_length=1000, allow_blank=True)
    template_point = _coordinates(3, allow_null=True)
    has_radius = serializers.BooleanField(default=False)
    is_skeletal = serializers.BooleanField(default=False, help_text="On a photograph it is marked as an estimate.")


class MeasurementDefinitionSerializer(serializers.Serializer):
    name = serializers.CharField(max_length=100)
    kind = serializers.ChoiceField(list(KINDS))
    landmarks = _list(_name(), MAX_POINTS)
    region = serializers.CharField(max_length=50, allow_blank=True, default="")


class NewProtocolSerializer(serializers.Serializer):
    scan_kind = serializers.ChoiceField(ScanKind.choices)
    replaces = serializers.UUIDField(allow_null=True, help_text="The version in force for this kind of scan, if any.")
    name = serializers.SlugField(max_length=50)
    landmarks = _list(LandmarkDefinitionSerializer(), MAX_LANDMARKS)
    pairs = _list(_list(_name(), 2, 2), MAX_LANDMARKS, default=list, help_text="Each is [left, right].")
    measurements = _list(MeasurementDefinitionSerializer(), MAX_MEASUREMENTS, default=list)
    contours = _list(_list(_name(), MAX_LANDMARKS), 100, default=list)
    drawing = _list(_list(_coordinates(2), 200), 100, default=list)


class NewProtocolVersion(Endpoint):
    @extend_schema(
        tags=["protocols"],
        request=NewProtocolSerializer,
        responses={
            201: inline_serializer(
                "SavedProtocol", {"id": serializers.UUIDField(), "version": serializers.IntegerField()}
            )
        },
    )
    def post(self, request: Request, study_id: UUID) -> Response:
        """Put a protocol in force, as the next version of its name. Earlier versions and their annotations stay."""
        study = get_object_or_404(access.led_studies(self.user), pk=study_id)
        data = self.valid(NewProtocolSerializer)
        replaces = study.protocol_versions.filter(pk=data["replaces"]).first()
        version = save_protocol(study, data["scan_kind"], data, replaces, by=self.user)
        return Response({"id": version.pk, "version": version.version}, status=201)
