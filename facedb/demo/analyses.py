"""The demo study's analyses."""

from analytics.analyses import analyses
from facedb.actions.analyses import request_run
from facedb.models import Study, User
from facedb.queries.analyses import Question


def fill(study: Study, accounts: dict[str, User]) -> None:
    """Have the main dashboards ready. The others are computed when they are first opened."""
    for name in ("accuracy", "reliability", "bias", "symmetry"):
        request_run(Question(study, analyses()[name], list(study.centres.all())), by=accounts["statistician"])
