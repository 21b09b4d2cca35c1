from uuid import UUID

from django.core.validators import MaxValueValidator, MinValueValidator
from django.db import models
from django.utils import timezone

from facedb.models.base import FROZEN, ONLY_ERASED, Entity, fixed, oldest_first, one_of
from facedb.models.people import User
from facedb.models.studies import Centre, Study


class Sex(models.TextChoices):
    FEMALE = "female"
    MALE = "male"
    OTHER = "other"


class Side(models.TextChoices):
    LEFT = "left"
    RIGHT = "right"
    BOTH = "both"
    NONE = "none"


class Zygosity(models.TextChoices):
    MONOZYGOTIC = "mz"
    DIZYGOTIC = "dz"


class CovariateType(models.TextChoices):
    NUMBER = "number"
    TEXT = "text"


class Covariate(Entity):
    """A variable that the study defines. Its values are in `Subject.covariates` and `Visit.covariates`."""

    guards = (fixed("study_id", "name", "type"),)

    study = models.ForeignKey(Study, models.PROTECT, related_name="covariates")
    name = models.SlugField(max_length=50)
    type = models.CharField(max_length=10, choices=CovariateType)
    per_visit = models.BooleanField(default=False)
    # Whether it may leave in exports. Empty: numbers may, and text, which could hold anything, may not.
    is_released = models.BooleanField(null=True, blank=True)

    class Meta:
        ordering = ["name"]
        constraints = [
            one_of("type", CovariateType),
            models.UniqueConstraint(fields=["study", "name"], name="covariate_name_unique_in_study"),
        ]


class Subject(Entity):
    """A person, known only by a pseudonym. Their age belongs to each visit."""

    guards = (fixed("centre_id"), ONLY_ERASED)

    centre = models.ForeignKey(Centre, models.PROTECT, related_name="subjects")
    pseudonym = models.CharField(max_length=100)
    sex = models.CharField(max_length=10, choices=Sex, blank=True)
    ancestry = models.CharField(max_length=100, blank=True)
    diagnosis = models.CharField(max_length=200, blank=True)
    affected_side = models.CharField(max_length=10, choices=Side, blank=True)
    family = models.CharField(max_length=100, blank=True)
    zygosity = models.CharField(max_length=2, choices=Zygosity, blank=True)
    covariates = models.JSONField(default=dict, blank=True)

    class Meta:
        constraints = [
            one_of("sex", Sex, blank=True),
            one_of("affected_side", Side, blank=True),
            one_of("zygosity", Zygosity, blank=True),
            models.CheckConstraint(condition=~models.Q(pseudonym=""), name="subject_has_pseudonym"),
            models.UniqueConstraint(fields=["centre", "pseudonym"], name="pseudonym_unique_in_centre"),
        ]
        indexes = [oldest_first()]

    @property
    def study_id(self) -> UUID:
        return self.centre.study_id


class Purpose(models.TextChoices):
    ANALYSIS = "analysis"
    TRAINING = "training"
    SHARING = "sharing"


class Consent(models.Model):
    """One grant or withdrawal. For each subject and purpose, the row with the highest id is in force."""

    guards = FROZEN

    subject = models.ForeignKey(Subject, models.CASCADE, related_name="consents", db_index=False)
    purpose = models.CharField(max_length=10, choices=Purpose)
    granted = models.BooleanField()
    created_at = models.DateTimeField(default=timezone.now)
    created_by = models.ForeignKey(User, models.PROTECT, null=True, related_name="+", db_index=False)

    class Meta:
        constraints = [one_of("purpose", Purpose)]
        indexes = [
            models.Index(fields=["subject", "purpose", "-id"], name="consent_in_force"),
            models.Index(fields=["purpose", "subject", "id"], condition=models.Q(granted=False), name="withdrawals"),
        ]


class Visit(Entity):
    guards = (fixed("subject_id"), ONLY_ERASED)

    subject = models.ForeignKey(Subject, models.CASCADE, related_name="visits")
    label = models.CharField(max_length=50, default="1")
    date = models.DateField(null=True, blank=True)
    age_years = models.FloatField(null=True, blank=True, validators=[MinValueValidator(0), MaxValueValidator(130)])
    covariates = models.JSONField(default=dict, blank=True)

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["subject", "label"], name="visit_label_unique_for_subject"),
            models.CheckConstraint(condition=models.Q(age_years__range=(0, 130)), name="visit_age_is_human"),
        ]
        indexes = [oldest_first()]

    @property
    def study_id(self) -> UUID:
        return self.subject.study_id
