"""Annotation sessions: who annotates what, how often and how blind."""

from uuid import UUID

from django.db import models

from analytics.grading import SCALES, RatingScale
from facedb.models.annotations import Annotation
from facedb.models.base import Entity, Guard, changed, fixed, oldest_first, one_of
from facedb.models.people import User
from facedb.models.protocols import ProtocolVersion
from facedb.models.scans import Scan
from facedb.models.studies import Centre, Study

__all__ = ["AnnotationSession", "Assignment", "Case", "Qualification"]


class Mode(models.TextChoices):
    BLIND = "blind", "Blind"
    ASSISTED = "assisted", "Model-assisted"
    QUALIFICATION = "qualification", "Qualification"
    RATING = "rating", "Rating"


class AnnotationSession(Entity):
    guards = (
        fixed(
            "study_id",
            "protocol_version_id",
            "mode",
            "rating_scales",
            "n_annotators",
            "repeat_share",
            "repeat_gap_days",
            "random_order",
            "tolerance_mm",
            "qualified_only",
            "seed",
            "redoes_id",
        ),
        # Closing lifts the blind, which nothing can put back.
        Guard("UPDATE", f"OLD.closed_at IS NOT NULL AND {changed('closed_at')}", "a closed session stays closed"),
    )

    study = models.ForeignKey(Study, models.PROTECT, related_name="annotation_sessions")
    centres = models.ManyToManyField(Centre, related_name="annotation_sessions")
    name = models.CharField(max_length=100)
    protocol_version = models.ForeignKey(ProtocolVersion, models.PROTECT, related_name="annotation_sessions")
    mode = models.CharField(max_length=20, choices=Mode, default=Mode.BLIND)
    rating_scales = models.JSONField(default=list, blank=True)  # what a rating session asks for instead of points
    n_annotators = models.PositiveSmallIntegerField(default=2)  # for each scan
    repeat_share = models.FloatField(default=0.2)
    repeat_gap_days = models.PositiveSmallIntegerField(default=14)
    random_order = models.BooleanField(default=True)
    # Annotators further apart than this are adjudicated. In a qualification it is the highest mean error that passes.
    tolerance_mm = models.FloatField(default=3)
    qualified_only = models.BooleanField(default=False)
    seed = models.BigIntegerField()
    # The session whose work this one brings up to a newer protocol version.
    redoes = models.OneToOneField("self", models.PROTECT, null=True, blank=True, related_name="redone_by")
    closed_at = models.DateTimeField(null=True, blank=True)

    n_left_out = 0  # not stored: tells whoever has just opened it how many of the chosen scans it could not take

    class Meta:
        ordering = ["-created_at", "id"]
        constraints = [
            one_of("mode", Mode),
            models.CheckConstraint(
                condition=models.Q(n_annotators__gte=1, repeat_share__range=(0, 1), tolerance_mm__gt=0),
                name="session_design_in_range",
            ),
        ]

    def __str__(self) -> str:
        return self.name

    @property
    def scales(self) -> list[RatingScale]:
        return [SCALES[key] for key in self.rating_scales]


class CaseState(models.TextChoices):
    OPEN = "open", "In progress"
    DONE = "done", "Done"
    DISPUTED = "disputed", "To adjudicate"
    ADJUDICATED = "adjudicated", "Adjudicated"
    SUPERSEDED = "superseded", "Superseded"  # a later round's consensus stands
    UNUSABLE = "unusable", "Reported unusable"
    LAPSED = "lapsed", "Not done"  # all its assignments were withdrawn


class Case(Entity):
    """One scan in one session, and what its annotators made of it together."""

    guards = (fixed("session_id", "scan_id", "reference_id"),)

    session = models.ForeignKey(AnnotationSession, models.PROTECT, related_name="cases")
    scan = models.ForeignKey(Scan, models.CASCADE, related_name="cases")
    # The model's points that assisted work starts from, or the answer to a qualification case.
    reference = models.ForeignKey(Annotation, models.CASCADE, null=True, blank=True, related_name="+")
    state = models.CharField(max_length=20, choices=CaseState, default=CaseState.OPEN)
    disputed = models.JSONField(default=list)  # names of landmarks that await adjudication
    referred = models.JSONField(default=list)  # those that a coordinator sent there, however well the annotators agree
    finished_at = models.DateTimeField(null=True, blank=True)  # of its first turns, before any amendment
    worst_mm = models.FloatField(null=True, blank=True)  # the largest distance between two annotators
    consensus = models.ForeignKey(Annotation, models.CASCADE, null=True, blank=True, related_name="+")

    class Meta:
        constraints = [
            one_of("state", CaseState),
            models.UniqueConstraint(fields=["session", "scan"], name="scan_once_a_session"),
        ]
        indexes = [oldest_first()]

    @property
    def study_id(self) -> UUID:
        return self.session.study_id


class Turn(models.TextChoices):
    FIRST = "first"
    REPEAT = "repeat"
    ADJUDICATION = "adjudication"


class Assignment(Entity):
    """One person's turn at a case. Its id is all that their browser learns about the scan."""

    guards = (fixed("case_id", "annotator_id", "turn", "redoes_id"),)

    case = models.ForeignKey(Case, models.CASCADE, related_name="assignments")
    annotator = models.ForeignKey(User, models.PROTECT, related_name="assignments")
    turn = models.CharField(max_length=20, choices=Turn, default=Turn.FIRST)
    position = models.FloatField()  # in the annotator's queue
    # Empty while a repeat waits for its first turn to be submitted.
    available_at = models.DateTimeField(null=True, blank=True)
    # The same turn under an earlier protocol version, whose unchanged landmarks are carried over.
    redoes = models.ForeignKey("self", models.CASCADE, null=True, blank=True, related_name="redone_by")

    draft = models.JSONField(null=True, blank=True)  # see facedb.queries.annotate_drafts
    draft_version = models.PositiveIntegerField(default=0)
    seconds = models.FloatField(default=0)  # spent working on it

    submitted_at = models.DateTimeField(null=True, blank=True)
    cancelled_at = models.DateTimeField(null=True, blank=True)
    annotation = models.ForeignKey(Annotation, models.CASCADE, null=True, blank=True, related_name="+")
    unusable_reason = models.CharField(max_length=500, blank=True)
    overruled = models.JSONField(default=list)  # the warnings that the annotator confirmed

    class Meta:
        constraints = [
            one_of("turn", Turn),
            models.UniqueConstraint(
                fields=["case", "annotator", "turn"],
                condition=models.Q(cancelled_at=None) & ~models.Q(turn="adjudication"),
                name="one_turn_an_annotator",
            ),
            models.UniqueConstraint(
                fields=["case"],
                condition=models.Q(turn="adjudication", cancelled_at=None, submitted_at=None),
                name="one_adjudication_at_a_time",
            ),
            models.CheckConstraint(
                condition=models.Q(submitted_at=None) | models.Q(cancelled_at=None), name="submitted_or_cancelled"
            ),
        ]

    @property
    def study_id(self) -> UUID:
        return self.case.study_id


class Qualification(Entity):
    """How an annotator did on all their cases of a qualification session."""

    guards = (Guard("UPDATE", "TRUE", "a result cannot change"),)

    session = models.ForeignKey(AnnotationSession, models.PROTECT, related_name="qualifications")
    annotator = models.ForeignKey(User, models.PROTECT, related_name="qualifications")
    mean_error_mm = models.FloatField(null=True)
    n_points = models.PositiveIntegerField()
    n_skipped = models.PositiveIntegerField()  # points that the reference has and the annotator left out
    passed = models.BooleanField()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["session", "annotator"], name="one_result_a_qualification")]

    @property
    def study_id(self) -> UUID:
        return self.session.study_id
