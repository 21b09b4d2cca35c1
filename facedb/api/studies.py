"""Studies, centres, protocols and jobs."""

from typing import Any

from django.db.models import QuerySet
from django_filters import FilterSet
from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from facedb import access
from facedb.actions import jobs, studies
from facedb.actions.landmarking import queue_landmarking
from facedb.api.resources import Reference, Resource, id_filter
from facedb.models import Centre, Job, ProtocolVersion, Study, User
from landmarking.protocols import builtin_protocols


class StudyFilter(FilterSet):
    study = id_filter("study")


class StudySerializer(serializers.ModelSerializer):
    class Meta:
        model = Study
        fields: tuple[str, ...] = (
            "id",
            "name",
            "description",
            "is_simulated",
            "requires_second_factor",
            "locked_at",
            "created_at",
        )
        read_only_fields = ("is_simulated", "requires_second_factor", "locked_at")


class NewStudySerializer(StudySerializer):
    centres = serializers.ListField(child=serializers.CharField(max_length=100), min_length=1, max_length=500)
    protocol = serializers.ChoiceField(builtin_protocols(), default="face20")

    class Meta(StudySerializer.Meta):
        fields = ("name", "description", "centres", "protocol")


class JobSerializer(serializers.ModelSerializer):
    class Meta:
        model = Job
        fields = (
            "id", "study", "centres", "kind", "title", "state", "attempt", "n_done", "n_total", "message",
            "created_at", "started_at", "finished_at",
        )  # fmt: skip


class Studies(Resource):
    serializer_class = StudySerializer
    filterset_fields = ("name",)

    def rows(self, user: User) -> QuerySet[Study]:
        return access.visible_studies(user)

    @extend_schema(request=NewStudySerializer)
    def create(self, request: Request) -> Response:
        """Administrators only. The creator becomes the coordinator of all its centres."""
        return self.shown(studies.create_study(**self.valid(NewStudySerializer), by=self.user), 201)

    def partial_update(self, request: Request, pk: str) -> Response:
        study = self.get_object()
        return self.shown(studies.update_study(study, **self.valid(StudySerializer, partial=True), by=self.user))

    @extend_schema(request=None, responses={202: JobSerializer(many=True)})
    @action(detail=True, methods=["post"], pagination_class=None, filter_backends=[])
    def landmark(self, request: Request, pk: str) -> Response:
        """Run the model on every scan that it has not done yet. Uploads do this by themselves."""
        return Response(JobSerializer(queue_landmarking(self.get_object(), by=self.user), many=True).data, 202)


class CentreSerializer(serializers.Serializer):
    id = serializers.UUIDField(read_only=True)
    study = Reference(access.led_studies)
    name = serializers.CharField(max_length=100)


class CentreNameSerializer(serializers.Serializer):
    name = serializers.CharField(max_length=100)


class Centres(Resource):
    serializer_class = CentreSerializer
    filterset_class = StudyFilter

    def rows(self, user: User) -> QuerySet[Centre]:
        return access.centres_where(user)

    def create(self, request: Request) -> Response:
        given = self.valid(CentreSerializer)
        return self.shown(studies.save_centre(Centre(study=given["study"]), given["name"], by=self.user), 201)

    @extend_schema(request=CentreNameSerializer)
    def partial_update(self, request: Request, pk: str) -> Response:
        return self.shown(
            studies.save_centre(self.get_object(), self.valid(CentreNameSerializer)["name"], by=self.user)
        )


class ProtocolVersionSerializer(serializers.ModelSerializer):
    class Meta:
        model = ProtocolVersion
        fields = ("id", "study", "name", "version", "scan_kind", "track", "definition", "created_at")


class ProtocolVersions(Resource):
    """For each kind of scan and track, the last in the list is in force."""

    serializer_class = ProtocolVersionSerializer
    filterset_class = StudyFilter

    def rows(self, user: User) -> QuerySet[ProtocolVersion]:
        return ProtocolVersion.objects.filter(study__in=access.visible_studies(user))


class JobFilter(StudyFilter):
    class Meta:
        model = Job
        fields = ("state", "kind")


class Jobs(Resource):
    serializer_class = JobSerializer
    filterset_class = JobFilter

    def rows(self, user: User) -> QuerySet[Any]:
        return access.visible_jobs(user).prefetch_related("centres")

    @extend_schema(request=None)
    @action(detail=True, methods=["post"])
    def cancel(self, request: Request, pk: str) -> Response:
        job = self.get_object()
        jobs.cancel(job, by=self.user)
        return self.shown(job)

    @extend_schema(request=None)
    @action(detail=True, methods=["post"])
    def retry(self, request: Request, pk: str) -> Response:
        """Queue a job that failed or was cancelled again. Its `message` says why it failed."""
        job = self.get_object()
        jobs.retry(job, by=self.user)
        return self.shown(job)
