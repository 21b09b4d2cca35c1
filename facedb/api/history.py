"""The audit trail, and the lock of a study."""

from typing import Any
from uuid import UUID

from django.core.exceptions import PermissionDenied
from django.http import HttpResponseBase
from django.shortcuts import get_object_or_404
from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.utils.urls import replace_query_param

from facedb import access
from facedb.access.history import oversees
from facedb.actions.history import request_check
from facedb.actions.lock import MAX_REASON, set_lock
from facedb.api.resources import Endpoint, file_of
from facedb.api.studies import JobSerializer, StudySerializer
from facedb.downloads.history import history_file
from facedb.models import Role, Study
from facedb.queries.history import MAX_ID, Search, described
from facedb.trail import chain, words


class SearchSerializer(serializers.Serializer):
    study = serializers.UUIDField(default=None, help_text="Without it: the history of accounts, for administrators.")
    who = serializers.CharField(default="", max_length=150, help_text="A user name, or `the system`.")
    what = serializers.ChoiceField([*words.KINDS, *words.WORDS], required=False, help_text="A kind, or one verb.")
    since = serializers.DateField(default=None)
    until = serializers.DateField(default=None, help_text="That day is included.")
    record = serializers.CharField(default="", max_length=100, help_text="A subject's pseudonym, or any record's id.")


class PagedSearchSerializer(SearchSerializer):
    before = serializers.IntegerField(default=None, min_value=0, max_value=MAX_ID, help_text="As `next` gives it.")
    page_size = serializers.IntegerField(default=100, min_value=1, max_value=1000)


class EventSerializer(serializers.Serializer):
    when = serializers.DateTimeField()
    who = serializers.CharField()
    what = serializers.CharField()
    verb = serializers.CharField()
    centre = serializers.CharField(allow_blank=True)
    subject = serializers.CharField(allow_blank=True)
    subject_id = serializers.UUIDField(allow_null=True)
    record = serializers.CharField()
    target_id = serializers.CharField()
    note = serializers.CharField(allow_blank=True)


class EventsSerializer(serializers.Serializer):
    next = serializers.URLField(allow_null=True)
    fingerprint = serializers.CharField(allow_null=True, help_text="Of the whole history, for those who may see it.")
    results = EventSerializer(many=True)


class LockSerializer(serializers.Serializer):
    is_locked = serializers.BooleanField()
    reason = serializers.CharField(max_length=MAX_REASON)


class HistoryView(Endpoint):
    def asked(self, serializer: type[SearchSerializer]) -> tuple[Study | None, dict[str, Any]]:
        asked = self.valid(serializer)
        if study_id := asked.pop("study"):
            return get_object_or_404(access.studies_where(self.user, Role.COORDINATOR), pk=study_id), asked
        if not oversees(self.user, None):
            raise PermissionDenied("Give a study. The history of accounts is for administrators.")
        return None, asked


@extend_schema(tags=["history"])
class Events(HistoryView):
    @extend_schema(parameters=[PagedSearchSerializer], responses=EventsSerializer)
    def get(self, request: Request) -> Response:
        """Who did what, newest first. A coordinator of some centres gets the events of those."""
        study, asked = self.asked(PagedSearchSerializer)
        before, count = asked.pop("before"), asked.pop("page_size")
        events, following = Search(**asked).page(self.user, study, before, count)
        found = {
            "next": following and replace_query_param(request.build_absolute_uri(), "before", following),
            "fingerprint": chain.head(study.pk if study else None) if oversees(self.user, study) else None,
            "results": described(events),
        }
        return Response(EventsSerializer(found).data)


@extend_schema(tags=["history"])
class EventsFile(HistoryView):
    @extend_schema(parameters=[SearchSerializer], responses=file_of("text/csv"))
    def get(self, request: Request) -> HttpResponseBase:
        """As CSV. The whole history of a study comes with the digests by which anyone can check it."""
        study, asked = self.asked(SearchSerializer)
        return history_file(study, Search(**asked), by=self.user)


@extend_schema(tags=["history"])
class Check(Endpoint):
    @extend_schema(request=None, responses={202: JobSerializer})
    def post(self, request: Request, study_id: UUID) -> Response:
        """Check the whole history for tampering. The job fails, and its message says where, if there was any."""
        study = get_object_or_404(access.visible_studies(self.user), pk=study_id)
        return Response(JobSerializer(request_check(study, by=self.user)).data, 202)


@extend_schema(tags=["studies"])
class Lock(Endpoint):
    @extend_schema(request=LockSerializer, responses=StudySerializer)
    def post(self, request: Request, study_id: UUID) -> Response:
        """Lock the study, so that its data cannot change, or unlock it."""
        study = get_object_or_404(access.led_studies(self.user), pk=study_id)
        return Response(StudySerializer(set_lock(study, **self.valid(LockSerializer), by=self.user)).data)
