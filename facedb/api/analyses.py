"""Analyses and their runs."""

from collections.abc import Callable
from functools import cache, cached_property
from typing import Any

import django_filters
from django.db.models import QuerySet
from django.http import Http404, HttpResponse
from django.shortcuts import get_object_or_404
from drf_spectacular.types import OpenApiTypes
from drf_spectacular.utils import OpenApiParameter, extend_schema
from rest_framework import serializers, status, viewsets
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from analytics.analyses import analyses
from analytics.errors import BadParameter
from facedb import access
from facedb.access.analyses import visible_runs
from facedb.access.datasets import visible_datasets
from facedb.actions.analyses import request_run
from facedb.api.outdated import Outdated
from facedb.api.resources import Resource, file_of, id_filter
from facedb.downloads.analyses import run_file
from facedb.models import Role, ScanKind, Study, Track, User
from facedb.models.analyses import AnalysisRun
from facedb.queries.analyses import Question, data_version, default_kind, is_stale, on_dataset


class ParameterSerializer(serializers.Serializer):
    name = serializers.CharField()
    help = serializers.CharField()
    default = serializers.JSONField()
    choices = serializers.ListField(child=serializers.ListField(child=serializers.CharField()))
    offers = serializers.CharField(help_text="The list in a run's `offers` that has this parameter's values.")


class AnalysisSerializer(serializers.Serializer):
    name = serializers.CharField()
    title = serializers.CharField()
    question = serializers.CharField()
    parameters = ParameterSerializer(many=True)


class AnalysisViewSet(viewsets.GenericViewSet):
    serializer_class = AnalysisSerializer
    filter_backends = ()

    def list(self, request: Request) -> Response:
        """The analyses that can be run, with their parameters."""
        page = self.paginate_queryset([*analyses().values()])
        return self.get_paginated_response(self.get_serializer(page, many=True).data)


class NewRunSerializer(serializers.Serializer):
    study = serializers.UUIDField()
    analysis = serializers.ChoiceField(list(analyses()))
    centres = serializers.ListField(
        child=serializers.UUIDField(), max_length=500, default=list, help_text="By default, all that you may read."
    )
    dataset = serializers.UUIDField(required=False, help_text="Analyse it, and not the live data of some centres.")
    scan_kind = serializers.ChoiceField(ScanKind.choices, required=False)
    track = serializers.ChoiceField(Track.choices, default="", help_text="For lateral photographs.")
    unit = serializers.ChoiceField(["mm", "px"], required=False, help_text="For images. By default, what most have.")
    parameters = serializers.DictField(default=dict, help_text="A source is named by its name or its id.")
    again = serializers.BooleanField(default=False, help_text="Compute it even if a fresh result is stored.")


class AnalysisRunSerializer(serializers.ModelSerializer):
    state = serializers.CharField(source="job.state")
    message = serializers.CharField(source="job.message")
    is_stale = serializers.SerializerMethodField()
    outdated = Outdated("dataset")

    class Meta:
        model = AnalysisRun
        fields = ["id", "study", "centres", "dataset", "analysis", "scan_kind", "unit", "parameters", "job", "state"]
        fields += ["track", "message", "is_stale", "outdated", "inputs", "code_version", "created_at", "finished_at"]

    def get_is_stale(self, run: AnalysisRun) -> bool:
        return is_stale(run, self._data_version(run.study))

    @cached_property
    def _data_version(self) -> Callable[[Study], int]:
        return cache(data_version)


class AnalysisResultSerializer(AnalysisRunSerializer):
    result = serializers.SerializerMethodField(help_text="As `facedb analyse --json` prints it. Null until it is done.")

    class Meta(AnalysisRunSerializer.Meta):
        fields = [*AnalysisRunSerializer.Meta.fields, "offers", "result"]

    def get_result(self, run: AnalysisRun) -> dict[str, Any] | None:
        return run.result.export() if run.result else None


class RunFilter(django_filters.FilterSet):
    study = id_filter("study")
    dataset = id_filter("dataset")
    analysis = django_filters.CharFilter()


class AnalysisRunViewSet(Resource):
    """Results that you may see now. One from before a withdrawal of consent is no longer among them."""

    filterset_class = RunFilter

    def rows(self, user: User) -> QuerySet[AnalysisRun]:
        runs = visible_runs(user).select_related("job", "study").prefetch_related("centres")
        return runs.defer("stored_result", "offers") if self.action == "list" else runs

    def get_serializer_class(self) -> type[serializers.BaseSerializer]:
        return AnalysisResultSerializer if self.action == "retrieve" else AnalysisRunSerializer

    @extend_schema(request=NewRunSerializer, responses={200: AnalysisRunSerializer, 202: AnalysisRunSerializer})
    def create(self, request: Request) -> Response:
        """Ask for an analysis: 200 where a fresh result is stored, or 202 and a run to poll."""
        asked = self.valid(NewRunSerializer)
        study = get_object_or_404(
            access.studies_where(self.user, Role.COORDINATOR, Role.STATISTICIAN), pk=asked["study"]
        )
        centres = access.data_centres(self.user).filter(study=study)
        if asked["centres"] and len(centres := centres.filter(pk__in=asked["centres"])) < len(set(asked["centres"])):
            raise Http404
        analysis = analyses()[asked["analysis"]]
        kind, track = analysis.scans or (asked.get("scan_kind") or default_kind(study), asked["track"])
        try:
            parameters = analysis.changed(asked["parameters"])
        except BadParameter as error:
            raise serializers.ValidationError({"parameters": [str(error)]}) from error
        unit = "" if kind == ScanKind.MESH else asked.get("unit", "")
        question = Question(study, analysis, list(centres), kind, unit, parameters, track=track)
        if "dataset" in asked:
            if asked["centres"]:
                raise serializers.ValidationError({"centres": ["A dataset has its own. Use the subgroup centre=NAME."]})
            dataset = get_object_or_404(visible_datasets(self.user), study=study, pk=asked["dataset"])
            question = on_dataset(dataset, analysis, asked.get("unit", ""), parameters)
        run = request_run(question, by=self.user, again=asked["again"])
        return Response(
            self.get_serializer(run).data, status.HTTP_200_OK if run.finished_at else status.HTTP_202_ACCEPTED
        )

    @extend_schema(
        parameters=[OpenApiParameter("name", location="path", description="report.html, tables.xlsx or TABLE.csv")],
        responses=file_of("application/octet-stream"),
    )
    @action(detail=True, url_path=r"files/(?P<name>[\w.]+)")
    def file(self, request: Request, pk: str, name: str) -> HttpResponse:
        """The printable report, all the tables as xlsx, or one table as CSV."""
        return run_file(pk, name, by=self.user)

    @extend_schema(responses=OpenApiTypes.OBJECT)
    @action(detail=True)
    def figures(self, request: Request, pk: str) -> Response:
        """The figures by name, as Plotly's JSON."""
        if (result := self.get_object().result) is None:
            raise Http404
        return Response({figure.key: figure.plot for section in result.sections for figure in section.figures})
