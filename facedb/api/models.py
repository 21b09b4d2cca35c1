"""Model versions, their training, evaluation and promotion."""

from functools import cached_property
from typing import Any
from uuid import UUID

from django.db.models import QuerySet
from django.http import HttpResponseBase
from django_filters import CharFilter, FilterSet
from drf_spectacular.utils import extend_schema
from rest_framework import serializers, viewsets
from rest_framework.decorators import action
from rest_framework.parsers import MultiPartParser
from rest_framework.request import Request
from rest_framework.response import Response

from facedb import access
from facedb.access import models as rules
from facedb.access.datasets import shown_subgroup, visible_datasets
from facedb.actions import briefs, promotions
from facedb.actions.evaluations import SPLITS, request_evaluation
from facedb.actions.model_versions import import_model
from facedb.actions.training import MAX_MEMBERS, start_training
from facedb.api.analyses import ParameterSerializer
from facedb.api.outdated import Outdated
from facedb.api.resources import Endpoint, Reference, Resource, file_of, id_filter, rows_shown
from facedb.api.studies import JobSerializer, StudyFilter
from facedb.downloads.models import model_file
from facedb.models import Evaluation, ModelVersion, Promotion, ProtocolVersion, Role, TrainingRun, User
from facedb.queries.lineage import withdrawal_notices
from facedb.queries.model_versions import active_model, promotable_uses
from facedb.queries.worth_annotating import MAX_SUGGESTIONS
from landmarking.engines import ENGINES


class EngineSerializer(serializers.Serializer):
    name = serializers.CharField()
    label = serializers.CharField()  # type: ignore[assignment]
    summary = serializers.CharField()
    scan_kinds = serializers.ListField(child=serializers.CharField())
    starts_from = serializers.ListField(child=serializers.CharField(), help_text="The engines that it can fine-tune.")
    stacks = serializers.BooleanField()
    rates = serializers.BooleanField(help_text="It learns symmetry ratings, and finds no landmarks.")
    least_subjects = serializers.IntegerField()
    parameters = ParameterSerializer(many=True)


class Engines(viewsets.GenericViewSet):
    serializer_class = EngineSerializer
    filter_backends = ()

    def list(self, request: Request) -> Response:
        """The engines that can be trained, with their parameters."""
        page = self.paginate_queryset([info for info in ENGINES.values() if info.learns])
        return self.get_paginated_response(self.get_serializer(page, many=True).data)


class ProvenanceSerializer(serializers.ModelSerializer):
    ancestors = serializers.JSONField(source="about.ancestors", default=list)
    n_subjects = serializers.IntegerField(source="about.n_subjects", allow_null=True)
    n_scans = serializers.IntegerField(source="about.n_scans", allow_null=True)
    is_simulated = serializers.BooleanField(source="about.is_simulated", default=False)
    notice = serializers.SerializerMethodField(help_text="Why it may no longer be exported or fine-tuned, if so.")
    outdated = Outdated()

    class Meta:
        model = ModelVersion
        fields = (
            "note", "dataset", "centres", "parameters", "seed", "ancestors", "n_subjects", "n_scans", "is_simulated",
            "notice", "outdated",
        )  # fmt: skip

    @cached_property
    def _notices(self) -> dict[ModelVersion, str]:
        return withdrawal_notices(rows_shown(self))

    def get_notice(self, version: ModelVersion) -> str:
        return self._notices[version]


class ModelVersionSerializer(serializers.ModelSerializer):
    name = serializers.CharField(source="__str__")
    provenance = ProvenanceSerializer(source="*", allow_null=True, help_text="Null unless you may see all its centres.")

    class Meta:
        model = ModelVersion
        fields = (
            "id", "study", "name", "engine", "version", "scan_kind", "protocol_version", "weights_sha256",
            "code_version", "card", "provenance", "created_at",
        )  # fmt: skip

    @cached_property
    def _open(self) -> set[UUID]:
        return set(rules.open_models(self.context["request"].user).values_list("pk", flat=True))

    def to_representation(self, version: ModelVersion) -> dict[str, Any]:
        is_open = version.pk in self._open
        return super().to_representation(version) | ({} if is_open else {"provenance": None, "card": ""})


class ModelFileSerializer(serializers.Serializer):
    study = Reference(access.led_studies)
    file = serializers.FileField()
    note = serializers.CharField(max_length=200, default="", allow_blank=True)
    adopt_protocol = serializers.BooleanField(default=False, help_text="Where the study's own does not suit the model.")


class ModelVersionFilter(StudyFilter):
    engine = CharFilter()
    weights_sha256 = CharFilter()


class ModelVersions(Resource):
    serializer_class = ModelVersionSerializer
    filterset_class = ModelVersionFilter

    def rows(self, user: User) -> QuerySet[ModelVersion]:
        return access.visible_model_versions(user).prefetch_related("centres")

    @extend_schema(responses=file_of("application/octet-stream"))
    @action(detail=True)
    def file(self, request: Request, pk: str) -> HttpResponseBase:
        """The model as one safetensors file, with no subject's image or identifier in it."""
        return model_file(pk, by=self.user)

    @extend_schema(request=ModelFileSerializer, responses={202: JobSerializer})
    @action(detail=False, methods=["post"], url_path="import", url_name="import", parser_classes=[MultiPartParser])
    def upload(self, request: Request) -> Response:
        """Add a model from its file. It is on the list once the job is done."""
        return Response(JobSerializer(import_model(**self.valid(ModelFileSerializer), by=self.user)).data, 202)


class NewTrainingSerializer(serializers.Serializer):
    dataset = Reference(rules.trainable_datasets)
    engine = serializers.CharField(max_length=50, help_text="A name from /engines/.")
    start = Reference(rules.starting_models, default=None, allow_null=True, help_text="The version to fine-tune.")
    members = serializers.ListField(
        child=Reference(rules.starting_models), max_length=MAX_MEMBERS, default=list, help_text="Of an ensemble."
    )
    subgroup = serializers.CharField(max_length=300, default="", allow_blank=True, help_text="As diagnosis=healthy.")
    parameters = serializers.DictField(default=dict)
    budget_s = serializers.IntegerField(default=600)
    seed = serializers.IntegerField(default=0)
    note = serializers.CharField(max_length=200, default="", allow_blank=True)


class TrainingRunSerializer(serializers.ModelSerializer):
    state = serializers.CharField(source="job.state")
    message = serializers.CharField(source="job.message")
    curves = serializers.JSONField(help_text="Each point is [stage, step, training loss, validation loss].")
    subgroup = serializers.SerializerMethodField()

    class Meta:
        model = TrainingRun
        fields = (
            "id", "study", "centres", "dataset", "subgroup", "engine", "start", "members", "parameters", "seed",
            "budget_s", "note", "job", "state", "message", "spent_s", "counts", "curves", "model_version", "created_at",
        )  # fmt: skip

    def get_subgroup(self, run: TrainingRun) -> str:
        return shown_subgroup(run)


class TrainingRuns(Resource):
    """Cancel one through its job."""

    serializer_class = TrainingRunSerializer
    filterset_class = StudyFilter

    def rows(self, user: User) -> QuerySet[TrainingRun]:
        return rules.visible_training_runs(user).select_related("job").prefetch_related("centres", "members")

    @extend_schema(request=NewTrainingSerializer, responses={202: TrainingRunSerializer})
    def create(self, request: Request) -> Response:
        """Train on the dataset's training and validation splits, as far as their subjects consent to training."""
        return self.shown(start_training(**self.valid(NewTrainingSerializer), by=self.user), 202)


class NewEvaluationSerializer(serializers.Serializer):
    model_version = Reference(access.visible_model_versions)
    against = Reference(access.visible_model_versions, default=None, allow_null=True)
    dataset = Reference(visible_datasets)
    split = serializers.ChoiceField(list(SPLITS), default="test", help_text="Empty: every subject that is unseen.")


class EvaluationSerializer(serializers.ModelSerializer):
    dataset = serializers.UUIDField(source="run.dataset_id")
    job = serializers.UUIDField(source="run.job_id")
    state = serializers.CharField(source="run.job.state")
    message = serializers.CharField(source="run.job.message")
    summary = serializers.JSONField(source="run.inputs")
    analysis_run = serializers.UUIDField(source="run_id", help_text="It has the result, the figures and the files.")
    outdated = Outdated("run.dataset")

    class Meta:
        model = Evaluation
        fields = (
            "id", "model_version", "against", "dataset", "split", "job", "state", "message", "summary", "analysis_run",
            "outdated", "created_at",
        )  # fmt: skip


class EvaluationFilter(FilterSet):
    study = id_filter("run__study")
    model_version = id_filter("model_version")


class Evaluations(Resource):
    serializer_class = EvaluationSerializer
    filterset_class = EvaluationFilter

    def rows(self, user: User) -> QuerySet[Evaluation]:
        return rules.visible_evaluations(user).select_related("run__job").defer("run__stored_result")

    @extend_schema(request=NewEvaluationSerializer, responses={200: EvaluationSerializer, 202: EvaluationSerializer})
    def create(self, request: Request) -> Response:
        """Score a version, or compare two, on unseen subjects: 200 where that is stored, or 202 and one to poll."""
        given = self.valid(NewEvaluationSerializer)
        evaluation = request_evaluation(given.pop("model_version"), **given, by=self.user)
        return self.shown(evaluation, 200 if evaluation.run.finished_at else 202)


class PromotionSerializer(serializers.ModelSerializer):
    class Meta:
        model = Promotion
        fields = ("id", "study", "scan_kind", "track", "model_version", "is_rollback", "reason", "created_at")


class NewPromotionSerializer(serializers.Serializer):
    study = Reference(access.led_studies)
    model_version = Reference(rules.promotable_models)
    reason = serializers.CharField(max_length=500, default="", allow_blank=True)


class RollbackSerializer(serializers.Serializer):
    protocol_version = Reference(rules.led_protocols)
    of_scorer = serializers.BooleanField(default=False, help_text="That of the symmetry scorer; name a 3D protocol.")
    reason = serializers.CharField(max_length=500, default="", allow_blank=True)


class StudyQuery(serializers.Serializer):
    study = Reference(lambda user: access.studies_where(user, Role.COORDINATOR, Role.STATISTICIAN))


class InUseSerializer(serializers.Serializer):
    protocol_version = serializers.UUIDField(source="pk")
    scan_kind = serializers.CharField()
    track = serializers.CharField()
    model_version = serializers.SerializerMethodField()

    def get_model_version(self, version: ProtocolVersion) -> str | None:
        return str(model.pk) if (model := active_model(version)) else None


class Promotions(Resource):
    """Each move of a study's active model. A null version is the built-in one, if there is one."""

    serializer_class = PromotionSerializer
    filterset_class = StudyFilter
    lookup_value_regex = r"\d{1,18}"

    def rows(self, user: User) -> QuerySet[Promotion]:
        return rules.visible_promotions(user)

    @extend_schema(request=NewPromotionSerializer)
    def create(self, request: Request) -> Response:
        """Put a version in use. It landmarks, or scores, every scan of its kind, and earlier results are kept."""
        given = self.valid(NewPromotionSerializer)
        return self.shown(promotions.promote(given.pop("model_version"), **given, by=self.user), 201)

    @extend_schema(request=RollbackSerializer, responses={201: PromotionSerializer})
    @action(detail=False, methods=["post"], url_path="roll-back")
    def roll_back(self, request: Request) -> Response:
        """Undo the last promotion for a protocol's kind of scan."""
        given = self.valid(RollbackSerializer)
        return self.shown(promotions.roll_back(given.pop("protocol_version"), **given, by=self.user), 201)

    @extend_schema(parameters=[StudyQuery], responses=InUseSerializer(many=True))
    @action(detail=False, url_path="in-use", pagination_class=None, filter_backends=[])
    def in_use(self, request: Request) -> Response:
        """The model in use under each protocol in force, and on the track `symmetry` the scorer."""
        return Response(InUseSerializer(promotable_uses(self.valid(StudyQuery)["study"]), many=True).data)


class SuggestionQuery(serializers.Serializer):
    protocol_version = Reference(rules.coordinated_protocols)
    n = serializers.IntegerField(min_value=1, max_value=MAX_SUGGESTIONS, default=20)


class SuggestionSerializer(serializers.Serializer):
    scan = serializers.UUIDField(source="scan.pk")
    score = serializers.FloatField()
    reasons = serializers.ListField(child=serializers.CharField())


class WorthAnnotating(Endpoint, viewsets.GenericViewSet):
    serializer_class = SuggestionSerializer
    filter_backends = ()
    pagination_class = None

    @extend_schema(parameters=[SuggestionQuery], responses={200: SuggestionSerializer(many=True), 202: JobSerializer})
    def list(self, request: Request) -> Response:
        """The scans whose annotation would help a model most, the best first.

        In a large study a job finds them: after a 202, ask again until the answer is 200.
        """
        asked = self.valid(SuggestionQuery)
        found, answer = briefs.suggestions(asked["protocol_version"], asked["n"], by=self.user)
        if answer.job:
            return Response(JobSerializer(answer.job).data, 202)
        return Response(self.get_serializer(found, many=True).data)
