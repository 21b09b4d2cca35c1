from facedb.actions.datasets import freeze
from facedb.actions.exports import request_export
from facedb.exports.orders import Order
from facedb.queries.cohort_criteria import Criteria
from tests.routes.table import COORDINATORS, READERS, READERS_OF_A, SIGNED_IN, Route, shared


def frozen(world, name):
    """A dataset of centre A, which names that centre's subject and rater."""
    return freeze(world.study, name, Criteria(centres=[world.a.pk]), by=world.coordinator)


@shared
def at_a(world):
    return frozen(world, "Frozen")


@shared
def later(world):
    return frozen(world, "Later")


@shared
def export_at_a(world):
    return [request_export(at_a(world), Order("csv"), by=world.coordinator).pk]


def order(world):
    return {"dataset": str(world.study.datasets.get(name="Frozen").pk), "format": "tps"}


def cohort_at_a(world):
    return {"study": str(world.study.pk), "query": {"centres": [str(world.a.pk)]}}


def in_study(world):
    at_a(world)
    return [world.study.pk]


def one(world):
    return [world.study.pk, at_a(world).pk]


FREEZING = {"protocol": "mesh", "name": "New", "train": 70, "validation": 15, "test": 15, "seed": 0}
ROUTES = {
    "datasets": Route({"GET": READERS}, in_study),
    "cohort": Route({"GET": READERS, "POST": READERS}, in_study, lambda w: FREEZING),
    "export-rules": Route({"GET": COORDINATORS, "POST": COORDINATORS}, in_study),
    "dataset": Route({"GET": READERS_OF_A, "POST": READERS_OF_A}, one, lambda w: {"format": "tps"}),
    "dataset-successor": Route({"POST": READERS_OF_A}, one),
    "dataset-changes": Route({"GET": READERS_OF_A}, lambda w: [*one(w), later(w).pk]),
    "dataset-file": Route({"GET": READERS_OF_A}, lambda w: [*one(w), "characteristics.csv"]),
    "export-file": Route({"GET": READERS_OF_A}, export_at_a),
    "api-dataset-list": Route(
        {"GET": SIGNED_IN, "POST": READERS_OF_A}, lambda w: in_study(w)[1:], lambda w: cohort_at_a(w) | {"name": "New"}
    ),
    "api-dataset-preview": Route({"POST": READERS_OF_A}, data=cohort_at_a),
    "api-dataset-detail": Route({"GET": READERS_OF_A}, lambda w: [at_a(w).pk]),
    "api-dataset-file": Route({"GET": READERS_OF_A}, lambda w: [at_a(w).pk, "missingness.csv"]),
    "api-dataset-changes": Route({"GET": READERS_OF_A}, lambda w: [at_a(w).pk, later(w).pk]),
    "api-dataset-verify": Route({"GET": READERS_OF_A}, lambda w: [at_a(w).pk]),
    "api-dataset-successor": Route({"POST": READERS_OF_A}, lambda w: [at_a(w).pk]),
    "api-export-list": Route({"GET": SIGNED_IN, "POST": READERS_OF_A}, lambda w: export_at_a(w)[1:], order),
    "api-export-detail": Route({"GET": READERS_OF_A}, export_at_a),
    "api-export-file": Route({"GET": READERS_OF_A}, export_at_a),
    "api-export-rules-list": Route({"GET": SIGNED_IN}),
    "api-export-rules-detail": Route({"GET": COORDINATORS, "PATCH": COORDINATORS}, lambda w: [w.study.pk]),
}
