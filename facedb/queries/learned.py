"""What was learned earlier, for an analysis to apply to new subjects: shape spaces and symmetry scorers."""

from collections.abc import Sequence
from uuid import UUID

from django.db.models import Q, QuerySet
from django.utils import timezone

from analytics.analyses import analyses
from analytics.attachments import SPACE_FILE
from facedb.access.analyses import visible_runs
from facedb.access.models import study_models
from facedb.errors import Refused
from facedb.models import Centre, ModelVersion, Study, User
from facedb.models.analyses import AnalysisRun
from facedb.queries.lineage import withdrawal_notices
from facedb.queries.model_versions import active_scorer
from landmarking.engines import SCORERS

MOST_OFFERED = 30


def space_choices(user: User, study: Study, centres: Sequence[Centre]) -> list[tuple[str, str]]:
    choices = []
    runs = _spaces(user, study, centres).select_related("dataset").defer("stored_result", "offers")
    for run in runs[:MOST_OFFERED]:
        settings = [
            str(run.parameters[key]) for key in ("method", "points", "features", "subgroup") if key in run.parameters
        ]
        words = [analyses()[run.analysis].title, *settings]
        words += [*[str(run.dataset)] * bool(run.dataset), f"{timezone.localtime(run.created_at):%d %b %Y %H:%M}"]
        choices.append((str(run.pk), ", ".join(words)))
    return choices


def stored_space(user: User, study: Study, centres: Sequence[Centre], run_id: str) -> bytes:
    """For jobs only: the space of dense fits shows faces, though the scores that it gives do not."""
    try:
        result = _spaces(user, study, centres).get(pk=UUID(run_id)).result
    except (ValueError, AnalysisRun.DoesNotExist):
        result = None
    if not result or not (attachment := result.attachment(SPACE_FILE, with_faces=True)):
        raise Refused("No run of these centres that you may see has that id and a stored space.")
    return attachment.content


def _spaces(user: User, study: Study, centres: Sequence[Centre]) -> QuerySet[AnalysisRun]:
    """A projection shows the space's own subjects to all who may see its centres, so they must be of those centres."""
    return visible_runs(user, study).filter(inputs__stores_space=True).exclude(centres__in=_others(study, centres))


def scorer_choices(user: User, study: Study, centres: Sequence[Centre]) -> list[tuple[str, str]]:
    return [(str(each.pk), str(each)) for each in _scorers(user, study, centres)]


def chosen_scorer(user: User, study: Study, centres: Sequence[Centre], version_id: str) -> ModelVersion:
    if found := next((each for each in _scorers(user, study, centres) if str(each.pk) == version_id), None):
        return found
    raise Refused("No symmetry scorer that you may use on these centres has that id.")


def _scorers(user: User, study: Study, centres: Sequence[Centre]) -> list[ModelVersion]:
    """A result names its scorer to all who may see its centres. After a withdrawal, only the one in use still runs."""
    promoted = study.promotions.exclude(model_version=None).values("model_version")
    is_known = Q(pk__in=promoted) | ~Q(centres__in=_others(study, centres))
    versions = list(study_models(user, study).filter(is_known, engine__in=SCORERS).order_by("-created_at"))
    notices, in_use = (withdrawal_notices(versions), active_scorer(study)) if versions else ({}, None)
    return [each for each in versions if each == in_use or not notices[each]]


def _others(study: Study, centres: Sequence[Centre]) -> QuerySet[Centre]:
    return study.centres.exclude(pk__in=[centre.pk for centre in centres])


# By `Parameter.offers`.
CHOICES = {"space": space_choices, "scorers": scorer_choices}
