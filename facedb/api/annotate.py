"""An annotator's own assignments. The annotation tool uses nothing else."""

from collections.abc import Callable
from dataclasses import asdict
from typing import Any

from django.db.models import QuerySet
from django.http import Http404, HttpResponseBase
from django.shortcuts import get_object_or_404
from drf_spectacular.types import OpenApiTypes
from drf_spectacular.utils import OpenApiParameter, OpenApiResponse, extend_schema, inline_serializer
from rest_framework import serializers
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from facedb import audit
from facedb.access import sessions as access
from facedb.actions import annotate
from facedb.actions.grades import submit_grades
from facedb.api.conventions import Paging
from facedb.api.resources import Resource, file_of
from facedb.downloads.scans import preview_response
from facedb.models import User
from facedb.models.sessions import Assignment
from facedb.queries import annotate_tasks as tasks
from facedb.queries.grades import grading_task, views_of

CONFLICT = OpenApiResponse(
    OpenApiTypes.OBJECT, "`code` is `submitted`, or `outdated` with the saved `draft`, `version` and `seconds`."
)
DOUBTED = OpenApiResponse(OpenApiTypes.OBJECT, "`warnings`, each with a `code`, a `message` and its `landmarks`.")
NEXT = inline_serializer("Submitted", {"next": serializers.UUIDField(allow_null=True)})
VIEW = "In a rating session, which of the task's `views`, from 0."


class QueueEntrySerializer(serializers.Serializer):
    id = serializers.UUIDField()
    session_name = serializers.CharField(source="case.session.name")
    mode = serializers.SerializerMethodField()

    def get_mode(self, assignment: Assignment) -> str:
        return tasks.mode_of(assignment)


class DraftSerializer(serializers.Serializer):
    version = serializers.IntegerField(min_value=0, help_text="The version that this draft replaces.")
    draft = serializers.JSONField(
        help_text='`{"marks": {"prn": {"status": "placed", "point": [x, y, z]}, "gn": {"status": "hidden"}}}`'
    )
    seconds = serializers.FloatField(min_value=0, default=0, help_text="Time on task so far.")


class SubmissionSerializer(serializers.Serializer):
    version = serializers.IntegerField(min_value=0, help_text="The version of the draft to submit.")
    overrule = serializers.ListField(child=serializers.CharField(max_length=50), max_length=1000, default=list)
    unusable_reason = serializers.CharField(max_length=500, default="", allow_blank=True)


class GradesSerializer(serializers.Serializer):
    answers = serializers.JSONField(default=dict, help_text='A whole number for each item: `{"house_brackmann": 3}`.')
    unusable_reason = serializers.CharField(max_length=500, default="", allow_blank=True)


def draft_refusal(exc: Exception, saved_state: Callable[[Any], dict[str, Any]]) -> Response | None:
    if isinstance(exc, annotate.Outdated):
        return Response({"detail": str(exc), "code": "outdated", **saved_state(exc.holder)}, status=409)
    if isinstance(exc, annotate.Submitted):
        return Response({"detail": str(exc), "code": "submitted"}, status=409)
    if isinstance(exc, annotate.Doubted):
        return Response({"detail": str(exc), "warnings": [asdict(doubt) for doubt in exc.doubts]}, status=422)
    return None


@extend_schema(tags=["assignments"])
class AssignmentViewSet(Resource):
    """Your own queue, in order."""

    serializer_class = QueueEntrySerializer
    http_method_names = ["get", "post", "put"]
    ordering = access.QUEUE_ORDER
    pagination_class = Paging  # a cursor would tell an assignment's position

    def rows(self, user: User) -> QuerySet[Assignment]:
        queue = access.open_assignments(user)
        return queue.select_related("case__session").defer("draft") if self.action == "list" else tasks.loaded(queue)

    def handle_exception(self, exc: Exception) -> Response:
        return draft_refusal(exc, tasks.saved_state) or super().handle_exception(exc)

    @extend_schema(responses=OpenApiTypes.OBJECT)
    def retrieve(self, request: Request, pk: str) -> Response:
        """The landmarks to place or the scales to grade by, and the saved draft. Submitted work is not shown again."""
        assignment = self.get_object()
        return Response(grading_task(assignment) if assignment.case.session.scales else tasks.task(assignment))

    @extend_schema(responses=file_of("*/*"), parameters=[OpenApiParameter("view", int, description=VIEW)])
    @action(detail=True)
    def scan(self, request: Request, pk: str) -> HttpResponseBase:
        """The scan, as a GLB, JPEG or PNG without metadata."""
        assignment = access.own_assignment(self.user, pk)
        if assignment is None or assignment.submitted_at:
            assignment = get_object_or_404(access.practised_assignments(self.user), pk=pk)
        views = views_of(assignment) if assignment.case.session.scales else [assignment.case.scan]
        if not (scan := {str(index): view for index, view in enumerate(views)}.get(request.GET.get("view", "0"))):
            raise Http404
        audit.record("view.assignment", assignment, by=self.user)
        return preview_response(scan)

    @extend_schema(request=GradesSerializer, responses={200: NEXT, 409: CONFLICT})
    @action(detail=True, methods=["post"])
    def grade(self, request: Request, pk: str) -> Response:
        """In a rating session, submit the answers, or report that none can be given."""
        return self._next(submit_grades(pk, **self.valid(GradesSerializer), by=self.user))

    def _next(self, assignment: Assignment) -> Response:
        return Response({"next": tasks.rest_of_queue(assignment).values_list("pk", flat=True).first()})

    @extend_schema(
        request=DraftSerializer,
        responses={200: inline_serializer("SavedDraft", {"version": serializers.IntegerField()}), 409: CONFLICT},
    )
    @action(detail=True, methods=["put"])
    def draft(self, request: Request, pk: str) -> Response:
        """Save the draft."""
        return Response({"version": annotate.save_draft(pk, **self.valid(DraftSerializer), by=self.user).draft_version})

    @extend_schema(
        request=SubmissionSerializer,
        responses={
            200: NEXT,
            409: CONFLICT,
            422: DOUBTED,
        },
    )
    @action(detail=True, methods=["post"])
    def submit(self, request: Request, pk: str) -> Response:
        """Submit the saved draft, or report the scan as unusable. To overrule warnings, send their codes."""
        return self._next(annotate.submit(pk, **self.valid(SubmissionSerializer), by=self.user))
