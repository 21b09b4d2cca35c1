from typing import Any

from facedb.models import Study, User


def home_context(user: User, study: Study) -> dict[str, Any]:
    """What `home/analyses.html` shows on the study's overview."""
    return {}
