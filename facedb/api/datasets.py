"""Cohorts, datasets, their exports, and what may leave with them."""

from dataclasses import asdict
from functools import cached_property
from typing import Any

import django_filters
from django.db import transaction
from django.db.models import QuerySet
from django.http import HttpResponseBase
from django.shortcuts import get_object_or_404
from django.urls import reverse
from drf_spectacular.types import OpenApiTypes
from drf_spectacular.utils import OpenApiParameter, extend_schema
from rest_framework import serializers
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from facedb import access
from facedb.access.datasets import export_obstacle, obstacles, visible_datasets, visible_exports, withheld_covariates
from facedb.actions import datasets, exports
from facedb.api.outdated import Outdated
from facedb.api.resources import UUID_PATTERN, Reference, Resource, file_of, id_filter, rows_shown
from facedb.api.studies import JobSerializer
from facedb.downloads.datasets import export_file, summary_file
from facedb.errors import Refused
from facedb.exports.changes import compare
from facedb.exports.flow_diagram import query_of, steps_of
from facedb.exports.orders import FORMATS, FRAMES, TABLES, Order
from facedb.models import Centre, Dataset, Export, Job, Purpose, Role, ScanKind, SourceKind, Study, Track, User
from facedb.queries.cohort_criteria import Criteria, Splitting
from facedb.queries.cohort_flow import select
from facedb.queries.cohort_summary import described
from facedb.queries.datasets import altered_parts

RETRY_SECONDS = 2


def _readable_studies(user: User) -> QuerySet[Study]:
    return access.studies_where(user, Role.COORDINATOR, Role.STATISTICIAN)


def _list_of(child: serializers.Field, help_text: str = "") -> serializers.ListField:
    return serializers.ListField(child=child, required=False, max_length=500, help_text=help_text)


class CriteriaSerializer(serializers.Serializer):
    kind = serializers.ChoiceField(ScanKind.choices, required=False, help_text="By default, mesh.")
    track = serializers.ChoiceField(Track.choices, required=False, allow_blank=True)
    protocol_version = serializers.RegexField(
        f"^{UUID_PATTERN}$", required=False, allow_blank=True, help_text="By default, the one in force."
    )
    centres = _list_of(Reference(access.data_centres), "By default, all that you may read.")
    consent = _list_of(serializers.ChoiceField(Purpose.choices), "Consent to analysis is always required.")
    where = serializers.DictField(
        child=serializers.ListField(child=serializers.CharField(allow_blank=True)),
        required=False,
        help_text='The values to keep, such as {"diagnosis": ["palsy"], "visit": ["1"]}. "" is unknown.',
    )
    ranges = serializers.DictField(
        child=serializers.ListField(child=serializers.FloatField(allow_null=True)),
        required=False,
        help_text='Least and greatest, such as {"age_years": [18, null]}.',
    )
    sources = _list_of(serializers.UUIDField(), "Ids from /sources/.")
    source_kinds = _list_of(serializers.ChoiceField(SourceKind.choices))
    mean = serializers.BooleanField(required=False, help_text="Average people's placements into one a scan.")
    complete = serializers.BooleanField(required=False, help_text="Only placements with every landmark.")
    first_scan = serializers.BooleanField(required=False, help_text="Only each subject's first scan.")

    def validate_centres(self, centres: list[Centre]) -> list[str]:
        return [str(centre.pk) for centre in centres]


class SplittingSerializer(serializers.Serializer):
    shares = _list_of(serializers.FloatField(), "For training, validation and test. By default, 70, 15 and 15.")
    stratify = _list_of(serializers.CharField(), "By default, centre and sex.")
    seed = serializers.IntegerField(required=False)
    like = serializers.RegexField(
        f"^{UUID_PATTERN}$", required=False, allow_blank=True, help_text="A dataset whose subjects keep their splits."
    )


class CohortSerializer(serializers.Serializer):
    study = Reference(_readable_studies)
    query = CriteriaSerializer(default=dict)


class NewDatasetSerializer(CohortSerializer):
    name = serializers.CharField(max_length=200)
    splitting = SplittingSerializer(default=dict)


class SuccessorSerializer(serializers.Serializer):
    name = serializers.CharField(max_length=200, default="")


class DatasetSerializer(serializers.ModelSerializer):
    scan_kind = serializers.CharField()
    notice = serializers.SerializerMethodField(help_text="Why it is closed to you. Empty where it is open.")
    outdated = Outdated()

    class Meta:
        model = Dataset
        fields = (
            "id", "study", "name", "centres", "scan_kind", "protocol_version", "n_subjects", "n_scans", "n_placements",
            "sha256", "notice", "succeeds", "query", "splitting", "provenance", "outdated", "created_at",
        )  # fmt: skip

    @cached_property
    def _notices(self) -> dict[Dataset, str]:
        return obstacles(self.context["request"].user, rows_shown(self))

    def get_notice(self, dataset: Dataset) -> str:
        return self._notices[dataset]

    def to_representation(self, dataset: Dataset) -> dict[str, Any]:
        provenance = dataset.provenance | {"flow": [asdict(step) for step in steps_of(dataset)]}
        return super().to_representation(dataset) | {"query": query_of(dataset), "provenance": provenance}


FROZEN = {201: DatasetSerializer, 202: JobSerializer}


class DatasetFilter(django_filters.FilterSet):
    study = id_filter("study")
    succeeds = id_filter("succeeds")
    name = django_filters.CharFilter(lookup_expr="iexact")


class Datasets(Resource):
    serializer_class = DatasetSerializer
    filterset_class = DatasetFilter

    def rows(self, user: User) -> QuerySet[Dataset]:
        return visible_datasets(user).select_related("study", "protocol_version").prefetch_related("centres")

    def _frozen(self, made: Dataset | Job) -> Response:
        return Response(JobSerializer(made).data, 202) if isinstance(made, Job) else self.shown(made, 201)

    @extend_schema(request=NewDatasetSerializer, responses=FROZEN)
    def create(self, request: Request) -> Response:
        """Freeze the cohort that meets the query now. In a large study the answer is 202, with the job that does."""
        asked = self.valid(NewDatasetSerializer)
        criteria, splitting = Criteria(**asked["query"]), Splitting(**asked["splitting"])
        return self._frozen(datasets.request_freeze(asked["study"], asked["name"], criteria, splitting, by=self.user))

    @extend_schema(request=CohortSerializer, responses=OpenApiTypes.OBJECT)
    @action(detail=False, methods=["post"])
    def preview(self, request: Request) -> Response:
        """A cohort's count after each exclusion, its characteristics and its missingness. Nothing is frozen."""
        asked = self.valid(CohortSerializer)
        chosen = select(self.user, asked["study"], Criteria(**asked["query"]))
        tables = {name: asdict(table) for name, table in described(chosen.records).items()}
        return Response({"flow": [asdict(step) for step in chosen.steps], **tables})

    @extend_schema(
        parameters=[
            OpenApiParameter("name", location="path", enum=["flow.svg", "characteristics.csv", "missingness.csv"])
        ],
        responses=file_of("application/octet-stream"),
    )
    @action(detail=True, url_path=r"files/(?P<name>[\w.]+)")
    def file(self, request: Request, pk: str, name: str) -> HttpResponseBase:
        """The flow diagram, the table of characteristics, or missingness by centre and device."""
        return summary_file(self.get_object(), name, by=self.user)

    @extend_schema(parameters=[OpenApiParameter("earlier", OpenApiTypes.UUID, "path")], responses=OpenApiTypes.OBJECT)
    @action(detail=True, url_path=f"changes/(?P<earlier>{UUID_PATTERN})")
    def changes(self, request: Request, pk: str, earlier: str) -> Response:
        """What differs from an earlier dataset."""
        found = compare(self.user, get_object_or_404(self.rows(self.user), pk=earlier), self.get_object())
        changes = [each._asdict() for each in found.changes]
        return Response({"counts": found.counts, "notes": found.notes, "changes": changes})

    @extend_schema(responses=OpenApiTypes.OBJECT)
    @action(detail=True)
    def verify(self, request: Request, pk: str) -> Response:
        """Work out the checksums again. `altered` lists the parts that differ from when it was frozen."""
        return Response({"altered": altered_parts(self.get_object())})

    @extend_schema(request=SuccessorSerializer, responses=FROZEN)
    @action(detail=True, methods=["post"])
    def successor(self, request: Request, pk: str) -> Response:
        """Freeze the same data and splits, less the subjects who withdrew or were erased."""
        dataset = self.get_object()
        return self._frozen(datasets.request_successor(dataset, self.valid(SuccessorSerializer)["name"], by=self.user))


class OrderSerializer(serializers.Serializer):
    dataset = Reference(visible_datasets)
    format = serializers.ChoiceField(list(FORMATS), default="archive")
    table = serializers.ChoiceField(list(TABLES), required=False, help_text="By default, the format's usual one.")
    frame = serializers.ChoiceField(list(FRAMES), required=False, help_text="Of coordinates. By default, raw.")
    with_doubted = serializers.BooleanField(default=False, help_text="Also what a model doubted or failed at.")
    with_scans = serializers.BooleanField(default=False, help_text="Images or meshes. It needs its own permission.")
    with_fits = serializers.BooleanField(default=False, help_text="Dense fits. It needs its own permission.")


class ExportSerializer(serializers.ModelSerializer):
    state = serializers.CharField(source="job.state")
    message = serializers.CharField(source="job.message", help_text="What its reader must know, or why it failed.")
    url = serializers.SerializerMethodField()

    class Meta:
        model = Export
        fields = (
            "id", "dataset", "format", "options", "covariates", "job", "state", "message", "file_name", "n_bytes",
            "sha256", "url", "created_at",
        )  # fmt: skip

    def get_url(self, export: Export) -> str:
        return str(self.context["request"].build_absolute_uri(reverse("api-export-file", args=[export.pk])))


class ExportFilter(django_filters.FilterSet):
    dataset = id_filter("dataset")


class Exports(Resource):
    serializer_class = ExportSerializer
    filterset_class = ExportFilter

    def rows(self, user: User) -> QuerySet[Export]:
        return visible_exports(user).select_related("job")

    @extend_schema(request=OrderSerializer, responses={200: ExportSerializer, 202: ExportSerializer})
    def create(self, request: Request) -> Response:
        """Ask for a file: 200 where it is ready, or 202 while a job writes it. The same order gives the same file."""
        asked = self.valid(OrderSerializer)
        export = exports.request_export(asked.pop("dataset"), Order(**asked), by=self.user)
        if export.job.is_finished and not export.sha256:
            raise Refused(export.job.message)
        return self.shown(export, 200 if export.sha256 else 202)

    @extend_schema(responses=file_of("application/octet-stream"))
    @action(detail=True)
    def file(self, request: Request, pk: str) -> HttpResponseBase:
        """The stored bytes. While they are being written: 503 with Retry-After, which HTTP clients can wait on."""
        export = self.get_object()
        if not export.job.is_finished and not export_obstacle(self.user, export):
            return Response({"detail": "It is still being written."}, 503, headers={"Retry-After": str(RETRY_SECONDS)})
        return export_file(export, by=self.user)


class RulesSerializer(serializers.Serializer):
    covariates = serializers.DictField(child=serializers.BooleanField(), default=dict, help_text="May leave, by name.")
    faces = serializers.DictField(
        child=serializers.BooleanField(), default=dict, help_text="May export faces, by the id from /members/."
    )

    def to_representation(self, study: Any) -> dict[str, Any]:
        withheld = set(withheld_covariates(study))
        members = access.visible_memberships(self.context["request"].user).filter(study=study)
        return {
            "study": str(study.pk),
            "covariates": {each.name: each not in withheld for each in study.covariates.all()},
            "faces": {str(each.pk): each.may_export_faces for each in members.exclude(role=Role.ANNOTATOR)},
        }


class ExportRules(Resource):
    """Which covariates may leave each study that you coordinate, and who may export faces. The id is the study's."""

    serializer_class = RulesSerializer

    def rows(self, user: User) -> QuerySet[Study]:
        return access.studies_where(user, Role.COORDINATOR)

    @transaction.atomic
    def partial_update(self, request: Request, pk: str) -> Response:
        study, asked = self.get_object(), self.valid(RulesSerializer)
        covariates = {each.name: each for each in study.covariates.all()}
        members = {str(each.pk): each for each in access.visible_memberships(self.user).filter(study=study)}
        if unknown := (set(asked["covariates"]) - set(covariates)) | (set(asked["faces"]) - set(members)):
            raise Refused(f"There is no covariate or member '{min(unknown)[:100]}'.")
        for name, is_released in asked["covariates"].items():
            exports.release_covariate(covariates[name], is_released, by=self.user)
        for key, is_permitted in asked["faces"].items():
            exports.permit_faces(members[key], is_permitted, by=self.user)
        return self.shown(study)
