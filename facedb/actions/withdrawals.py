"""A study's withdrawal policy, and the erasure of a subject."""

from django.db import transaction
from django.utils import timezone

from facedb import access, audit
from facedb.actions import erasing, erasure_log, sweep
from facedb.errors import Refused
from facedb.models import Erasure, Study, Subject, User, WithdrawalPolicy
from facedb.queries.holdings import Holdings

_LIVE = "The subject leaves all dashboards, queues, cohorts and training at once."
_RESULTS = "Stored results are no longer shown, and are computed again."
_CLOSED = {
    "Frozen datasets": "Those that hold the subject can no longer be analysed or downloaded. Each gets a successor.",
    "Results": _RESULTS,
    "Models": "Those that learned from the subject can no longer be promoted, exported or built on. One that is in use "
    "runs until you replace it.",
}
EFFECTS: dict[str, dict[str, str]] = {
    WithdrawalPolicy.CLOSE: {"Live data": f"{_LIVE} Coordinators keep the record.", **_CLOSED},
    WithdrawalPolicy.KEEP: {
        "Live data": f"{_LIVE} Coordinators keep the record.",
        "Frozen datasets": "Those frozen before the withdrawal stay open, with the subject in them. Their face leaves "
        "in no export once they withdraw from sharing.",
        "Results": f"{_RESULTS} Those of a frozen dataset come out as before.",
        "Models": "Those already trained stay usable.",
    },
    WithdrawalPolicy.ERASE: {"Live data": f"{_LIVE} They are listed as due for erasure, which you confirm.", **_CLOSED},
}


@transaction.atomic
def set_policy(study: Study, policy: str, *, by: User) -> Study:
    access.require(access.led_studies(by), study)
    if policy not in WithdrawalPolicy.values:
        raise Refused(f"The policy must be one of {', '.join(WithdrawalPolicy.values)}.")
    changing = Study.objects.filter(pk=study.pk).exclude(withdrawal_policy=policy)
    if changing.update(withdrawal_policy=policy, withdrawal_policy_at=timezone.now()):
        audit.record("study.withdrawal_policy_changed", study, by=by, reason=WithdrawalPolicy(policy).label)
    study.refresh_from_db()
    return study


def erase(subject: Subject, confirmation: str, *, by: User) -> Erasure:
    """Remove the subject for good. confirmation: their pseudonym, typed by whoever asks."""
    access.require(access.managed_subjects(by), subject)
    if confirmation.strip() != subject.pseudonym.strip():
        raise Refused("Nothing was erased. To confirm, type the subject's pseudonym exactly.")
    erasure = erasing.carry_out(Holdings.of(subject), by=by)
    # Should either fail, or this process die, the watcher does it within a minute.
    transaction.on_commit(erasure_log.keep, robust=True)
    transaction.on_commit(sweep.tidy, robust=True)
    erasure.refresh_from_db()
    return erasure
