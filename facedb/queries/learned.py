"""What earlier runs learned and stored, for later ones to apply to new subjects: shape spaces and symmetry scorers."""

from collections.abc import Sequence
from uuid import UUID

from django.db.models import QuerySet
from django.utils import timezone

from analytics.analyses import analyses
from analytics.attachments import LEARNED
from facedb.access.analyses import visible_runs
from facedb.errors import Refused
from facedb.models import Centre, Study, User
from facedb.models.analyses import AnalysisRun

MOST_OFFERED = 30


def learned_choices(user: User, study: Study, centres: Sequence[Centre], kind: str) -> list[tuple[str, str]]:
    choices = []
    runs = _runs(user, study, centres, kind).select_related("dataset").defer("stored_result", "offers")
    for run in runs[:MOST_OFFERED]:
        settings = [
            str(run.parameters[key]) for key in ("method", "points", "features", "subgroup") if key in run.parameters
        ]
        # Only spaces come from several analyses.
        words = [*[analyses()[run.analysis].title] * (kind == "space"), *settings]
        words += [*[str(run.dataset)] * bool(run.dataset), f"{timezone.localtime(run.created_at):%d %b %Y %H:%M}"]
        choices.append((str(run.pk), ", ".join(words)))
    return choices


def learned_file(user: User, study: Study, centres: Sequence[Centre], kind: str, run_id: str) -> bytes:
    """For jobs only: the space of dense fits shows faces, though the scores that it gives do not."""
    try:
        result = _runs(user, study, centres, kind).get(pk=UUID(run_id)).result
    except (ValueError, AnalysisRun.DoesNotExist):
        result = None
    if not result or not (attachment := result.attachment(LEARNED[kind], with_faces=True)):
        raise Refused(f"No run of these centres that you may see has that id and a stored {kind}.")
    return attachment.content


def _runs(user: User, study: Study, centres: Sequence[Centre], kind: str) -> QuerySet[AnalysisRun]:
    """A projection shows the space's own subjects to all who may see its centres, so they must be of those centres."""
    others = study.centres.exclude(pk__in=[centre.pk for centre in centres])
    return visible_runs(user, study).filter(**{f"inputs__stores_{kind}": True}).exclude(centres__in=others)
