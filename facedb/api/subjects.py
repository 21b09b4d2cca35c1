"""Subjects, visits and consent."""

from functools import cached_property
from typing import Any
from uuid import UUID

from django.db.models import F, Q, QuerySet
from django_filters import FilterSet
from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from facedb import access
from facedb.access.datasets import CLASS_COVARIATE, hidden_covariates, shown_value
from facedb.access.sessions import blind_scans
from facedb.actions import subjects, withdrawals
from facedb.api.resources import Reference, Resource, id_filter
from facedb.api.withdrawals import (
    ConfirmationSerializer,
    ErasureDetailSerializer,
    PreviewSerializer,
    UsesSerializer,
    WithdrawalSerializer,
)
from facedb.models import Purpose, Subject, User, Visit
from facedb.queries.holdings import Holdings
from facedb.queries.subjects import with_consent
from facedb.queries.uses import uses_of


class RecordSerializer(serializers.ModelSerializer):
    @cached_property
    def _hidden(self) -> dict[UUID, frozenset[str]]:
        return hidden_covariates(self.context["request"].user)

    def to_representation(self, row: Any) -> dict[str, Any]:
        hidden = self._hidden.get(row.centre_id, frozenset())
        shown = {name: value for name, value in row.covariates.items() if name not in hidden}
        if row.centre_id in self._hidden:  # the user does not coordinate it
            shown = {name: shown_value(name, value) for name, value in shown.items()}
        return super().to_representation(row) | {"covariates": shown}


class SubjectChangeSerializer(RecordSerializer):
    class Meta:
        model = Subject
        fields: tuple[str, ...] = (
            "pseudonym",
            "sex",
            "ancestry",
            "diagnosis",
            "affected_side",
            "family",
            "zygosity",
            "covariates",
        )
        validators: list[object] = []  # the action checks that a pseudonym is free


class SubjectSerializer(SubjectChangeSerializer):
    centre = Reference(access.managed_centres)
    consent_analysis = serializers.BooleanField(read_only=True, allow_null=True, help_text="Null: not recorded.")
    consent_training = serializers.BooleanField(read_only=True, allow_null=True)
    consent_sharing = serializers.BooleanField(read_only=True, allow_null=True)

    class Meta(SubjectChangeSerializer.Meta):
        fields = ("id", "centre", *SubjectChangeSerializer.Meta.fields, *(f"consent_{each}" for each in Purpose.values))


class ConsentSerializer(serializers.Serializer):
    purposes = serializers.ListField(child=serializers.ChoiceField(Purpose.choices), min_length=1, max_length=3)
    granted = serializers.BooleanField()


class SubjectFilter(FilterSet):
    study = id_filter("centre__study")
    centre = id_filter("centre")

    class Meta:
        model = Subject
        fields = ("pseudonym", "sex", "diagnosis")


class Subjects(Resource):
    serializer_class = SubjectSerializer
    filterset_class = SubjectFilter

    def rows(self, user: User) -> QuerySet[Subject]:
        return with_consent(access.visible_subjects(user))

    def create(self, request: Request) -> Response:
        given = self.valid(SubjectSerializer)
        return self.shown(subjects.save_subject(Subject(centre=given.pop("centre")), **given, by=self.user), 201)

    @extend_schema(request=SubjectChangeSerializer)
    def partial_update(self, request: Request, pk: str) -> Response:
        """Consent is changed under `consent/`."""
        subject = self.get_object()
        return self.shown(
            subjects.save_subject(subject, **self.valid(SubjectChangeSerializer, partial=True), by=self.user)
        )

    @extend_schema(request=ConsentSerializer)
    @action(detail=True, methods=["post"])
    def consent(self, request: Request, pk: str) -> Response:
        """Record a grant or a withdrawal."""
        subject = self.get_object()
        subjects.record_consent(Subject.objects.filter(pk=subject.pk), **self.valid(ConsentSerializer), by=self.user)
        return self.shown(subject)

    def _managed(self) -> Subject:
        access.require(access.managed_subjects(self.user), subject := self.get_object())
        return subject

    @extend_schema(responses=UsesSerializer)
    @action(detail=True)
    def uses(self, request: Request, pk: str) -> Response:
        """The datasets, downloads and models that used the subject. Coordinators only."""
        return Response(UsesSerializer(uses_of(self.user, Holdings.of(self._managed()))).data)

    @extend_schema(request=WithdrawalSerializer, responses=UsesSerializer)
    @action(detail=True, methods=["post"])
    def withdraw(self, request: Request, pk: str) -> Response:
        """Record a withdrawal, by default from every purpose, under the study's policy. It erases nothing."""
        chosen = Subject.objects.filter(pk=self._managed().pk)
        subjects.record_consent(chosen, set(self.valid(WithdrawalSerializer)["purposes"]), False, by=self.user)
        return self.uses(request, pk)

    @extend_schema(responses=PreviewSerializer)
    @action(detail=True)
    def erase(self, request: Request, pk: str) -> Response:
        """What an erasure would delete, and what used the subject."""
        held = Holdings.of(self._managed())
        return Response(PreviewSerializer({"deletes": held.counts(), "uses": uses_of(self.user, held)}).data)

    @extend_schema(request=ConfirmationSerializer, responses={201: ErasureDetailSerializer})
    @erase.mapping.post
    def erase_for_good(self, request: Request, pk: str) -> Response:
        """Erase the subject. This cannot be undone."""
        erasure = withdrawals.erase(self._managed(), self.valid(ConfirmationSerializer)["confirm"], by=self.user)
        return Response(ErasureDetailSerializer(erasure, context=self.get_serializer_context()).data, 201)


class VisitChangeSerializer(RecordSerializer):
    class Meta:
        model = Visit
        fields: tuple[str, ...] = ("label", "date", "age_years", "covariates")
        validators: list[object] = []


class VisitSerializer(VisitChangeSerializer):
    subject = Reference(access.managed_subjects)

    class Meta(VisitChangeSerializer.Meta):
        fields = ("id", "subject", *VisitChangeSerializer.Meta.fields)

    @cached_property
    def _blind(self) -> set[UUID]:
        return set(blind_scans(self.context["request"].user).values_list("visit", flat=True))

    def to_representation(self, visit: Any) -> dict[str, Any]:
        shown = super().to_representation(visit)
        if CLASS_COVARIATE in shown["covariates"] and visit.pk in self._blind:
            del shown["covariates"][CLASS_COVARIATE]
        # A date and an age together give a date of birth.
        return shown | ({} if visit.is_managed else {"date": None})


class VisitFilter(FilterSet):
    study = id_filter("subject__centre__study")
    centre = id_filter("subject__centre")
    subject = id_filter("subject")


class Visits(Resource):
    """Only coordinators are given a visit's date, and covariates that are withheld."""

    serializer_class = VisitSerializer
    filterset_class = VisitFilter
    centre_path = "subject__centre"

    def rows(self, user: User) -> QuerySet[Visit]:
        is_managed = Q(subject__centre__in=access.managed_centres(user))
        return access.visible_visits(user).annotate(is_managed=is_managed, centre_id=F("subject__centre"))

    def create(self, request: Request) -> Response:
        given = self.valid(VisitSerializer)
        return self.shown(subjects.save_visit(Visit(subject=given.pop("subject")), **given, by=self.user), 201)

    @extend_schema(request=VisitChangeSerializer)
    def partial_update(self, request: Request, pk: str) -> Response:
        visit = self.get_object()
        return self.shown(subjects.save_visit(visit, **self.valid(VisitChangeSerializer, partial=True), by=self.user))
