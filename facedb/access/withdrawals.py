"""Whom a study's withdrawal policy leaves in finished work, and who may see what has been erased."""

from django.db.models import Exists, F, OuterRef, QuerySet

from facedb.access.records import managed_subjects, withdrawn
from facedb.access.roles import managed_centres
from facedb.models import Consent, Erasure, Purpose, Study, Subject, User, WithdrawalPolicy


def left_in_finished_work(*purposes: str) -> QuerySet[Subject]:
    """Those whose every withdrawal from the purposes came under the policy `keep`.

    So choosing that policy reopens nothing that an earlier withdrawal closed.
    """
    withdrawals = Consent.objects.filter(granted=False, purpose__in=purposes)
    given = Consent.objects.filter(subject=OuterRef("subject"), purpose=OuterRef("purpose"), granted=True)
    kept = withdrawals.filter(
        Exists(given.filter(pk__lt=OuterRef("pk"))),  # a refusal from the start leaves nothing to keep
        subject__centre__study__withdrawal_policy=WithdrawalPolicy.KEEP,
        created_at__gte=F("subject__centre__study__withdrawal_policy_at"),
    )
    binding = withdrawals.exclude(pk__in=kept.values("pk"))
    return Subject.objects.filter(pk__in=kept.values("subject")).exclude(pk__in=binding.values("subject"))


def withdrawn_subjects(user: User, study: Study) -> QuerySet[Subject]:
    """Those of the user's subjects who have withdrawn from analysis, and are not erased."""
    ever = Consent.objects.filter(granted=False, purpose=Purpose.ANALYSIS).values("subject")
    return managed_subjects(user).filter(withdrawn("pk"), centre__study=study, pk__in=ever)


def visible_erasures(user: User) -> QuerySet[Erasure]:
    return Erasure.objects.filter(centre__in=managed_centres(user))
