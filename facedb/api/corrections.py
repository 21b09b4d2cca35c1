"""A coordinator's corrections of the points on images. The annotation tool uses these as it does assignments."""

from django.db.models import QuerySet
from drf_spectacular.types import OpenApiTypes
from drf_spectacular.utils import extend_schema, inline_serializer
from rest_framework import serializers
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from facedb.access.palsy import correctable_scans, own_corrections
from facedb.actions import corrections
from facedb.api.annotate import CONFLICT, DOUBTED, DraftSerializer, SubmissionSerializer, draft_refusal
from facedb.api.resources import Reference, Resource
from facedb.models import Correction, User
from facedb.queries.corrections import saved_state, task


class CorrectionSerializer(serializers.Serializer):
    id = serializers.UUIDField(read_only=True)
    scan = Reference(correctable_scans)


class CorrectionSubmissionSerializer(SubmissionSerializer):
    unusable_reason = None  # type: ignore[assignment]


@extend_schema(tags=["corrections"])
class Corrections(Resource):
    """Your own corrections that are under way."""

    serializer_class = CorrectionSerializer
    http_method_names = ["get", "post", "put"]

    def rows(self, user: User) -> QuerySet[Correction]:
        return own_corrections(user)

    def handle_exception(self, exc: Exception) -> Response:
        return draft_refusal(exc, saved_state) or super().handle_exception(exc)

    @extend_schema(responses={201: OpenApiTypes.OBJECT})
    def create(self, request: Request) -> Response:
        """Begin from an image's current points. The answer holds the `draft` and its `version`."""
        return Response(task(corrections.begin(self.valid(CorrectionSerializer)["scan"], by=self.user)), 201)

    @extend_schema(responses=OpenApiTypes.OBJECT)
    def retrieve(self, request: Request, pk: str) -> Response:
        return Response(task(self.get_object()))

    @extend_schema(
        request=DraftSerializer,
        responses={200: inline_serializer("SavedCorrection", {"version": serializers.IntegerField()}), 409: CONFLICT},
    )
    @action(detail=True, methods=["put"])
    def draft(self, request: Request, pk: str) -> Response:
        """Save the whole draft."""
        self.get_object()
        given = self.valid(DraftSerializer)
        saved = corrections.save_draft(pk, given["draft"], given["version"], by=self.user)
        return Response({"version": saved.draft_version})

    @extend_schema(
        request=CorrectionSubmissionSerializer,
        responses={
            200: inline_serializer("Corrected", {"annotation": serializers.UUIDField()}),
            409: CONFLICT,
            422: DOUBTED,
        },
    )
    @action(detail=True, methods=["post"])
    def submit(self, request: Request, pk: str) -> Response:
        """Make the saved draft the scan's points. To overrule warnings, send their codes."""
        self.get_object()
        stored = corrections.submit(pk, **self.valid(CorrectionSubmissionSerializer), by=self.user)
        return Response({"annotation": stored.pk})
