"""Scans and landmark tables on their way in."""

from typing import Any

from django.db.models import QuerySet
from django_filters import FilterSet
from drf_spectacular.types import OpenApiTypes
from drf_spectacular.utils import extend_schema, extend_schema_field
from rest_framework import serializers
from rest_framework.decorators import action
from rest_framework.parsers import MultiPartParser
from rest_framework.request import Request
from rest_framework.response import Response

from facedb import access
from facedb.actions import landmark_import, subject_import, uploads
from facedb.api.resources import Reference, Resource, id_filter
from facedb.api.studies import JobSerializer
from facedb.intake.landmark_names import KINDS
from facedb.intake.landmark_plan import FRAMES, SIDES, Choices
from facedb.intake.subject_columns import TARGETS
from facedb.intake.subject_plan import SubjectChoices
from facedb.models import Purpose, ScanKind, Upload, UploadOutcome, User
from facedb.models.scans import UNITS
from facedb.queries.uploads import outcomes
from landmarking.errors import UnreadableFile
from landmarking.formats.texts import read_json


class IntakeSerializer(serializers.Serializer):
    centre = Reference(access.managed_centres)
    unit = serializers.ChoiceField(list(UNITS), default="", help_text="Left out: inferred from the size of the face.")
    date_order = serializers.ChoiceField(["dmy", "mdy"], default=None)
    consent = serializers.ListField(
        child=serializers.ChoiceField(Purpose.choices),
        default=list,
        help_text="Recorded as granted for subjects with none on record. Analyses use only those who grant `analysis`.",
    )


class ScansSerializer(IntakeSerializer):
    files = serializers.ListField(
        child=serializers.FileField(allow_empty_file=True), min_length=1, help_text="Send folders as zips."
    )
    kind = serializers.ChoiceField(uploads.KINDS, default=ScanKind.MESH)
    pattern = serializers.CharField(default="{subject}", max_length=200)
    table = serializers.FileField(required=False, help_text="Columns file and subject, in place of the pattern.")
    device = serializers.CharField(default="", max_length=100)


@extend_schema_field(OpenApiTypes.OBJECT)
class JsonObject(serializers.JSONField):
    """In a form, JSON as text. It is an object of texts or, where it is nested, of objects of texts."""

    def __init__(self, *, nested: bool = False, **options: Any) -> None:
        texts = serializers.DictField(child=serializers.CharField(allow_blank=True))
        self.shape = serializers.DictField(child=texts) if nested else texts
        super().__init__(default=dict, **options)

    def to_internal_value(self, data: Any) -> Any:
        try:
            return self.shape.run_validation(read_json(data) if isinstance(data, str) else data)
        except UnreadableFile as error:
            raise serializers.ValidationError(str(error)) from error


class SubjectsSerializer(IntakeSerializer):
    unit = None  # type: ignore[assignment]
    table = serializers.FileField()
    dictionary = serializers.FileField(default=None, help_text="REDCap's data dictionary.")
    dry_run = serializers.BooleanField(default=False)
    columns = JsonObject(
        help_text=f"By heading: one of {', '.join(TARGETS)}; a covariate's name; `new`; or an empty text to omit it."
    )
    values = JsonObject(nested=True, help_text='What codes stand for: {"sex": {"1": "male"}}.')
    replace = serializers.BooleanField(default=False, help_text="Let the table overrule details on record.")


class LandmarksSerializer(IntakeSerializer):
    table = serializers.ListField(
        child=serializers.FileField(), min_length=1, help_text="Any number of tables, landmark files and zips."
    )
    dry_run = serializers.BooleanField(default=False)
    pattern = serializers.CharField(default="", max_length=200, help_text="Such as {subject}_{rater}_{repeat}.")
    kind = serializers.ChoiceField(KINDS, default="", help_text="Of the scans. Left out: told from the landmarks.")
    names = JsonObject(help_text="The protocol's name for each of the file's, or an empty text to omit it.")
    accept_names = serializers.BooleanField(default=False, help_text="Confirms the dry run's `suggested_names`.")
    accept_shapes = serializers.BooleanField(default=False, help_text="Import what looks nothing like a face.")
    accept_positions = serializers.BooleanField(default=False, help_text="Confirms the `doubtful_positions`.")
    frame = serializers.ChoiceField(list(FRAMES), default="", help_text="Needed where the dry run has `fixes`.")
    sides = serializers.ChoiceField(list(SIDES), default="", help_text="Needed where placements are mirror-handed.")
    unknown = serializers.ChoiceField(
        ["skip", "add"], default="", help_text="Needed where the protocol lacks landmarks."
    )
    rater = serializers.CharField(default="", max_length=200, help_text="For a table without a rater column.")
    tool = serializers.ListField(child=serializers.CharField(), default=list, help_text="Raters that are programs.")
    person = serializers.ListField(child=serializers.CharField(), default=list, help_text="Raters that are people.")
    replace = serializers.BooleanField(
        default=False, help_text="Let changed points and scales supersede the stored ones."
    )


class OutcomeSerializer(serializers.ModelSerializer):
    class Meta:
        model = UploadOutcome
        fields = ("name", "outcome", "message", "scan")


class UploadSerializer(serializers.ModelSerializer):
    job = JobSerializer(allow_null=True)

    class Meta:
        model = Upload
        fields: tuple[str, ...] = ("id", "centre", "contents", "job", "created_at")


class UploadDetailSerializer(UploadSerializer):
    outcomes = serializers.SerializerMethodField()

    class Meta(UploadSerializer.Meta):
        fields = (*UploadSerializer.Meta.fields, "outcomes")

    @extend_schema_field(OutcomeSerializer(many=True))
    def get_outcomes(self, upload: Upload) -> Any:
        return OutcomeSerializer(outcomes(upload, self.context["request"].user), many=True).data


class UploadFilter(FilterSet):
    study = id_filter("centre__study")
    centre = id_filter("centre")


class Uploads(Resource):
    """An upload is read by a job. Once that has finished, the upload says what became of each file."""

    filterset_class = UploadFilter
    parser_classes = [MultiPartParser]

    def get_serializer_class(self) -> type[serializers.Serializer]:
        return UploadSerializer if self.action == "list" else UploadDetailSerializer

    def rows(self, user: User) -> QuerySet[Upload]:
        return access.visible_uploads(user).select_related("job").prefetch_related("job__centres")

    @extend_schema(request=ScansSerializer, responses={202: UploadDetailSerializer})
    def create(self, request: Request) -> Response:
        """Add scans, and have the model landmark them."""
        given = self.valid(ScansSerializer)
        files = [(file.name, file) for file in given.pop("files")]
        return self.shown(uploads.upload_scans(given.pop("centre"), files, **given, by=self.user), 202)

    @extend_schema(request=LandmarksSerializer, responses={200: OpenApiTypes.OBJECT, 202: UploadDetailSerializer})
    @action(detail=False, methods=["post"])
    def landmarks(self, request: Request) -> Response:
        """Import a long or wide table, or the landmark files of other programs: all, or nothing.

        A dry run answers 200 with what would happen.
        """
        given = self.valid(LandmarksSerializer)
        centre, table, is_dry_run = given.pop("centre"), given.pop("table"), given.pop("dry_run")
        kinds = {name: kind for kind in ("person", "tool") for name in given.pop(kind)}
        plan = landmark_import.plan_file(centre, table, Choices(**given, kinds=kinds), by=self.user)
        if is_dry_run:
            return Response(plan.report())
        plan.check()
        upload = landmark_import.stage_table(centre, plan.found, plan.choices, by=self.user)
        landmark_import.start_import(upload, plan, by=self.user)
        return self.shown(upload, 202)

    @extend_schema(request=SubjectsSerializer, responses={200: OpenApiTypes.OBJECT, 202: UploadDetailSerializer})
    @action(detail=False, methods=["post"])
    def subjects(self, request: Request) -> Response:
        """Import subjects, visits, consent and covariates from CSV, Excel or a REDCap export: all, or nothing.

        A dry run answers 200 with what would happen, and every bad row.
        """
        given = self.valid(SubjectsSerializer)
        centre, table, dictionary, is_dry_run = map(given.pop, ("centre", "table", "dictionary", "dry_run"))
        plan = subject_import.plan_file(centre, table, dictionary, SubjectChoices(**given), by=self.user)
        if is_dry_run:
            return Response(plan.report())
        plan.check()
        upload = subject_import.stage_table(centre, table, dictionary, by=self.user)
        subject_import.start_import(upload, plan, by=self.user)
        return self.shown(upload, 202)
