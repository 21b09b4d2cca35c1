"""Annotation sessions and their cases, for coordinators."""

from dataclasses import fields as fields_of

import django_filters
from django.db.models import Prefetch, QuerySet
from django.shortcuts import get_object_or_404
from drf_spectacular.types import OpenApiTypes
from drf_spectacular.utils import extend_schema, inline_serializer
from rest_framework import serializers
from rest_framework.decorators import action
from rest_framework.exceptions import PermissionDenied
from rest_framework.request import Request
from rest_framework.response import Response

from analytics.grading import SCALES
from facedb import access
from facedb.access import sessions as session_access
from facedb.actions import sessions, sessions_planning
from facedb.api.outdated import Outdated
from facedb.api.resources import Reference, Resource
from facedb.models import ProtocolVersion, Role, User
from facedb.models.sessions import AnnotationSession, Assignment, Case, CaseState, Mode
from facedb.queries.sessions_progress import progress

DESIGN = ["name", "mode", "n_annotators", "repeat_share", "repeat_gap_days", "random_order", "tolerance_mm"]
DESIGN += ["rating_scales"]


def _staff(user: User) -> QuerySet[User]:
    return session_access.staff_at(access.managed_centres(user), Role.ANNOTATOR, Role.COORDINATOR)


def _ever_assigned(user: User) -> QuerySet[User]:
    return User.objects.filter(pk__in=session_access.counted_assignments(user).values("annotator"))


def _protocol_versions(user: User) -> QuerySet[ProtocolVersion]:
    return ProtocolVersion.objects.filter(study__in=access.studies_where(user, Role.COORDINATOR))


class AnnotationSessionSerializer(serializers.ModelSerializer):
    outdated = Outdated()

    class Meta:
        model = AnnotationSession
        fields = ["id", "study", "protocol_version", *DESIGN, "qualified_only", "redoes", "created_at", "closed_at"]
        fields += ["outdated"]


class OpenedSessionSerializer(AnnotationSessionSerializer):
    n_left_out = serializers.IntegerField(
        help_text="Chosen scans that lack the points which the mode needs, or for which too few annotators were free."
    )

    class Meta(AnnotationSessionSerializer.Meta):
        fields = [*AnnotationSessionSerializer.Meta.fields, "n_left_out"]


class NewSessionSerializer(serializers.ModelSerializer):
    protocol_version = Reference(_protocol_versions)
    annotators = serializers.ListField(child=Reference(_staff), min_length=1, max_length=200)
    reference = Reference(access.visible_sources, required=False, help_text="The source of a qualification's answers.")
    centres = serializers.ListField(child=Reference(access.managed_centres), max_length=200, default=list)
    scans = serializers.ListField(child=serializers.UUIDField(), max_length=10_000, default=list)
    subjects = serializers.ListField(
        child=serializers.CharField(), max_length=10_000, default=list, help_text="Pseudonyms."
    )
    rating_scales = serializers.ListField(child=serializers.ChoiceField(list(SCALES)), max_length=20, default=list)
    visit = serializers.CharField(default="", allow_blank=True)
    doubted_only = serializers.BooleanField(default=False)
    new_only = serializers.BooleanField(default=False)
    sample_size = serializers.IntegerField(min_value=1, default=None, allow_null=True)

    class Meta:
        model = AnnotationSession
        fields = [*DESIGN, "protocol_version", "annotators", "reference", "qualified_only"]
        fields += [field.name for field in fields_of(sessions_planning.Selection)]


class ReassignmentSerializer(serializers.Serializer):
    annotator = Reference(_ever_assigned)
    to = serializers.ListField(child=Reference(_staff), min_length=1, max_length=200)


class DisputeSerializer(serializers.Serializer):
    landmarks = serializers.ListField(child=serializers.CharField(), min_length=1, max_length=500)
    centre = Reference(access.managed_centres, default=None, allow_null=True)


class AdjudicatorSerializer(serializers.Serializer):
    adjudicator = Reference(_staff, required=False, help_text="You, by default.")


class ReopeningSerializer(serializers.Serializer):
    assignment = serializers.UUIDField()
    reason = serializers.CharField(max_length=500)


class TurnSerializer(serializers.ModelSerializer):
    class Meta:
        model = Assignment
        fields = ["id", "annotator", "turn", "available_at", "submitted_at", "seconds", "annotation"]
        fields += ["unusable_reason", "overruled"]


class CaseSerializer(serializers.ModelSerializer):
    assignments = TurnSerializer(many=True)

    class Meta:
        model = Case
        fields = ["id", "session", "scan", "state", "disputed", "worst_mm", "consensus", "assignments"]


class SessionFilter(django_filters.FilterSet):
    study = django_filters.UUIDFilter()
    mode = django_filters.ChoiceFilter(choices=Mode.choices)


class CaseFilter(django_filters.FilterSet):
    session = django_filters.UUIDFilter()
    scan = django_filters.UUIDFilter()
    state = django_filters.ChoiceFilter(choices=CaseState.choices)


def _counts(name: str, *keys: str) -> serializers.Serializer:
    return inline_serializer(name, {key: serializers.IntegerField() for key in keys})


@extend_schema(tags=["sessions"])
class SessionViewSet(Resource):
    """The annotation sessions at the centres that you coordinate."""

    serializer_class = AnnotationSessionSerializer
    filterset_class = SessionFilter

    def rows(self, user: User) -> QuerySet[AnnotationSession]:
        return session_access.visible_sessions(user)

    @extend_schema(request=NewSessionSerializer, responses={201: OpenedSessionSerializer})
    def create(self, request: Request) -> Response:
        """Open a session and deal out its scans. Its design cannot change afterwards."""
        if not access.managed_centres(self.user).exists():
            raise PermissionDenied
        data = self.valid(NewSessionSerializer)
        chosen = {field.name: data.pop(field.name) for field in fields_of(sessions_planning.Selection)}
        session = sessions_planning.open_session(selection=sessions_planning.Selection(**chosen), by=self.user, **data)
        return Response(OpenedSessionSerializer(session, context=self.get_serializer_context()).data, 201)

    @extend_schema(responses=OpenApiTypes.OBJECT)
    @action(detail=True)
    def progress(self, request: Request, pk: str) -> Response:
        """Counts of assignments in all, by centre and by annotator, and of cases by state."""
        return Response(progress(self.user, self.get_object()))

    @extend_schema(request=None)
    @action(detail=True, methods=["post"])
    def close(self, request: Request, pk: str) -> Response:
        """End the round and lift its blind. Unsubmitted work is withdrawn."""
        sessions.close_session(self.get_object(), by=self.user)
        return self.shown(self.get_object())

    @extend_schema(request=None, responses={201: AnnotationSessionSerializer})
    @action(detail=True, methods=["post"])
    def redo(self, request: Request, pk: str) -> Response:
        """Open a session for just the landmarks that the protocol in force has changed."""
        redo = sessions_planning.redo_session(self.get_object(), by=self.user)
        return self.shown(redo, 201)

    @extend_schema(request=ReassignmentSerializer, responses=_counts("Reassigned", "n_moved", "n_kept"))
    @action(detail=True, methods=["post"])
    def reassign(self, request: Request, pk: str) -> Response:
        """Share out an annotator's unsubmitted scans."""
        session, data = self.get_object(), self.valid(ReassignmentSerializer)
        n_moved, n_kept = sessions.reassign(session, data["annotator"], data["to"], by=self.user)
        return Response({"n_moved": n_moved, "n_kept": n_kept})

    @extend_schema(request=DisputeSerializer, responses=_counts("Disputed", "n_cases"))
    @action(detail=True, methods=["post"])
    def dispute(self, request: Request, pk: str) -> Response:
        """Send landmarks to adjudication on every finished case, at one centre or at all."""
        session, data = self.get_object(), self.valid(DisputeSerializer)
        return Response({"n_cases": sessions.dispute(session, data["landmarks"], data["centre"], by=self.user)})


@extend_schema(tags=["sessions"])
class CaseViewSet(Resource):
    """Each scan of a session, with its assignments. Scans that you annotate blind are left out."""

    serializer_class = CaseSerializer
    filterset_class = CaseFilter
    centre_path = "scan__visit__subject__centre"

    def rows(self, user: User) -> QuerySet[Case]:
        live = Prefetch(
            "assignments", Assignment.objects.filter(cancelled_at=None).defer("draft").order_by("created_at")
        )
        return session_access.managed_cases(user).prefetch_related(live)

    @extend_schema(request=AdjudicatorSerializer, responses=TurnSerializer)
    @action(detail=True, methods=["post"])
    def adjudicate(self, request: Request, pk: str) -> Response:
        """Put a disputed case in someone's queue of assignments."""
        case = Case.objects.filter(pk=self.get_object().pk)
        adjudicator = self.valid(AdjudicatorSerializer).get("adjudicator", self.user)
        return Response(TurnSerializer(sessions.adjudicate(case, adjudicator, by=self.user)[0]).data)

    @extend_schema(request=ReopeningSerializer)
    @action(detail=True, methods=["post"])
    def reopen(self, request: Request, pk: str) -> Response:
        """Give a submitted assignment back to its annotator, for an amendment."""
        case, data = self.get_object(), self.valid(ReopeningSerializer)
        sessions.reopen(get_object_or_404(case.assignments.all(), pk=data["assignment"]), data["reason"], by=self.user)
        return self.shown(case)
