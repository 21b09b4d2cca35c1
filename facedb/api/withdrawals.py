"""Withdrawal policies, what used a subject, and erasures."""

from typing import Any

from django.db.models import QuerySet
from django.http import HttpResponseBase
from django_filters import FilterSet
from drf_spectacular.utils import extend_schema, extend_schema_field
from rest_framework import serializers
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from facedb import access
from facedb.access.withdrawals import visible_erasures
from facedb.actions import withdrawals
from facedb.api.resources import Reference, Resource, file_of, id_filter
from facedb.downloads.erasures import LOG_TYPE, log_file
from facedb.models import Erasure, Purpose, Role, Study, User, WithdrawalPolicy
from facedb.queries.uses import uses_before


class UsedSerializer(serializers.Serializer):
    id = serializers.UUIDField()
    name = serializers.CharField()
    created_at = serializers.DateTimeField()
    is_closed = serializers.BooleanField()


class UsedModelSerializer(UsedSerializer):
    is_in_use = serializers.BooleanField()


class DownloadSerializer(serializers.Serializer):
    what = serializers.CharField()
    by = serializers.CharField()
    created_at = serializers.DateTimeField()
    is_certain = serializers.BooleanField(help_text="False for live data and results, which may have held the subject.")


class UsesSerializer(serializers.Serializer):
    datasets = UsedSerializer(many=True)
    models = UsedModelSerializer(many=True)
    downloads = DownloadSerializer(many=True)
    n_beyond = serializers.IntegerField(help_text="How many more span centres or studies that are not yours.")


class PreviewSerializer(serializers.Serializer):
    deletes = serializers.DictField(child=serializers.IntegerField())
    uses = UsesSerializer()


class WithdrawalSerializer(serializers.Serializer):
    purposes = serializers.ListField(
        child=serializers.ChoiceField(Purpose.choices), min_length=1, max_length=3, default=Purpose.values
    )


class ConfirmationSerializer(serializers.Serializer):
    confirm = serializers.CharField(max_length=200, help_text="The subject's pseudonym.")


class ErasureSerializer(serializers.ModelSerializer):
    subject = serializers.UUIDField(source="subject_id")

    class Meta:
        model = Erasure
        fields: tuple[str, ...] = ("id", "centre", "subject", "created_at", "cleaned_at")


class ErasureDetailSerializer(ErasureSerializer):
    uses = serializers.SerializerMethodField()

    class Meta(ErasureSerializer.Meta):
        fields = (*ErasureSerializer.Meta.fields, "uses")

    @extend_schema_field(UsesSerializer)
    def get_uses(self, erasure: Erasure) -> Any:
        return UsesSerializer(uses_before(self.context["request"].user, erasure)).data


class ErasureFilter(FilterSet):
    study = id_filter("centre__study")
    subject = id_filter("subject_id")


class LogSerializer(serializers.Serializer):
    study = Reference(lambda user: access.studies_where(user, Role.COORDINATOR))


class Erasures(Resource):
    """They are made through /subjects/{id}/erase/. `cleaned_at` is null until the subject's files are gone too."""

    filterset_class = ErasureFilter

    def get_serializer_class(self) -> type[ErasureSerializer]:
        return ErasureSerializer if self.action == "list" else ErasureDetailSerializer

    def rows(self, user: User) -> QuerySet[Erasure]:
        return visible_erasures(user)

    @extend_schema(parameters=[LogSerializer], responses=file_of(LOG_TYPE))
    @action(detail=False, pagination_class=None, filter_backends=[])
    def log(self, request: Request) -> HttpResponseBase:
        """Ids and times, to apply again after a restore."""
        return log_file(self.valid(LogSerializer)["study"], by=self.user)


class PolicySerializer(serializers.Serializer):
    study = serializers.UUIDField(source="pk", read_only=True)
    policy = serializers.ChoiceField(WithdrawalPolicy.choices, source="withdrawal_policy")
    effects = serializers.SerializerMethodField()

    def get_effects(self, study: Study) -> dict[str, str]:
        return withdrawals.EFFECTS[study.withdrawal_policy]


class WithdrawalPolicies(Resource):
    """One for each study, under the study's id."""

    serializer_class = PolicySerializer

    def rows(self, user: User) -> QuerySet[Study]:
        return access.visible_studies(user)

    def partial_update(self, request: Request, pk: str) -> Response:
        study = self.get_object()
        access.require(access.led_studies(self.user), study)
        return self.shown(
            withdrawals.set_policy(study, self.valid(PolicySerializer)["withdrawal_policy"], by=self.user)
        )
