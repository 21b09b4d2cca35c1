from typing import Any

from analytics.analyses import analyses
from facedb import access
from facedb.access.analyses import visible_runs
from facedb.models import Study, User
from facedb.queries.analyses import Question, default_kind


def home_context(user: User, study: Study) -> dict[str, Any]:
    """What `home/analyses.html` shows on the study's overview: what the last check for bias found."""
    centres = list(access.data_centres(user).filter(study=study))
    if not centres:
        return {}
    key = Question(study, analyses()["bias"], centres, default_kind(study)).key
    run = visible_runs(user, study).filter(key=key).exclude(finished_at=None).first()
    return {"bias_alerts": run.result.alerts if run and run.result else []}
