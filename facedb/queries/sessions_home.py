from typing import Any

from facedb.access.sessions import open_assignments
from facedb.models import Study, User
from facedb.queries.sessions_progress import disputed_cases


def home_context(user: User, study: Study) -> dict[str, Any]:
    """What `home/sessions.html` shows on the study's overview."""
    return {
        "n_to_annotate": open_assignments(user).filter(case__session__study=study).count(),
        "n_to_adjudicate": disputed_cases(user, study).count(),
    }
