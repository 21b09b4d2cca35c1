from uuid import UUID

from django.db import models

from facedb.models.base import Entity, Guard, fixed, one_of
from facedb.models.people import User


class Role(models.TextChoices):
    COORDINATOR = "coordinator"
    ANNOTATOR = "annotator"
    STATISTICIAN = "statistician"


class WithdrawalPolicy(models.TextChoices):
    CLOSE = "close", "Stop all use"
    KEEP = "keep", "Stop new use"
    ERASE = "erase", "Stop all use, and erase"


class Study(Entity):
    name = models.CharField(max_length=200)
    description = models.TextField(blank=True, max_length=2000)
    is_simulated = models.BooleanField(default=False)
    locked_at = models.DateTimeField(null=True, blank=True)  # see facedb.models.lock
    withdrawal_policy = models.CharField(max_length=10, choices=WithdrawalPolicy, default=WithdrawalPolicy.CLOSE)
    withdrawal_policy_at = models.DateTimeField(null=True, blank=True)  # when it was chosen
    requires_second_factor = models.BooleanField(default=False)

    class Meta:
        ordering = ["name", "id"]

    def __str__(self) -> str:
        return self.name

    @property
    def study_id(self) -> UUID:
        return self.pk


class Centre(Entity):
    guards = (fixed("study_id"),)

    study = models.ForeignKey(Study, models.PROTECT, related_name="centres")
    name = models.CharField(max_length=100)

    class Meta:
        ordering = ["name", "id"]
        constraints = [models.UniqueConstraint(fields=["study", "name"], name="centre_name_unique_in_study")]

    def __str__(self) -> str:
        return self.name


CENTRE_OF_ANOTHER_STUDY = "EXISTS (SELECT 1 FROM facedb_centre WHERE id = NEW.centre_id AND study_id <> NEW.study_id)"


class Membership(Entity):
    guards = (
        Guard("INSERT", CENTRE_OF_ANOTHER_STUDY, "the centre belongs to another study"),
        fixed("study_id", "centre_id", "user_id", "role"),
    )

    study = models.ForeignKey(Study, models.PROTECT, related_name="memberships")
    user = models.ForeignKey(User, models.PROTECT, related_name="memberships")
    role = models.CharField(max_length=20, choices=Role)
    # Empty: at all centres, present and future.
    centre = models.ForeignKey(Centre, models.PROTECT, null=True, blank=True, related_name="memberships")
    # A face identifies, so no role brings this with it.
    may_export_faces = models.BooleanField(default=False)
    # The last day on which it holds, in the installation's time zone.
    ends_on = models.DateField(null=True, blank=True)

    class Meta:
        constraints = [
            one_of("role", Role),
            models.UniqueConstraint(fields=["study", "user", "role", "centre"], name="membership_once_at_centre"),
            models.UniqueConstraint(
                fields=["study", "user", "role"], condition=models.Q(centre=None), name="membership_once_at_all"
            ),
        ]
