from analytics.analyses import analyses
from facedb.actions.analyses import request_run
from facedb.jobs import runner
from facedb.queries.analyses import Question
from tests.routes.table import READERS, READERS_OF_A, SIGNED_IN, Route, shared


@shared
def run_at_a(world):
    """A finished run of centre A, whose result names that centre's subject and rater."""
    run = request_run(Question(world.study, analyses()["accuracy"], [world.a]), by=world.coordinator)
    runner.run(str(run.job_id))
    return run.pk


def dashboard(world):
    run_at_a(world)
    return [world.study.pk, "accuracy"]


ROUTES = {
    "analyses": Route({"GET": READERS}, lambda w: [w.study.pk]),
    "analysis": Route({"GET": READERS, "POST": READERS}, dashboard),
    "analysis-download": Route({"GET": READERS_OF_A}, lambda w: [run_at_a(w), "outliers.csv"]),
    "api-analysis-list": Route({"GET": SIGNED_IN}),
    "api-analysis-run-list": Route(
        {"GET": SIGNED_IN, "POST": READERS_OF_A},
        data=lambda w: {"study": str(w.study.pk), "analysis": "icc", "centres": [str(w.a.pk)]},
    ),
    "api-analysis-run-detail": Route({"GET": READERS_OF_A}, lambda w: [run_at_a(w)]),
    "api-analysis-run-file": Route({"GET": READERS_OF_A}, lambda w: [run_at_a(w), "outliers.csv"]),
    "api-analysis-run-figures": Route({"GET": READERS_OF_A}, lambda w: [run_at_a(w)]),
}
