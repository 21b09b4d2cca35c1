from django.core.files.base import ContentFile

from facedb.actions import cephalometric_norms, transfers
from facedb.queries.transfers import Pairing
from landmarking.cephalometry.superimposition import Superimposition
from tests.cephalometry.pairs import in_force, stored_pair
from tests.routes.anthropometry import KEEPERS
from tests.routes.table import COORDINATORS, COORDINATORS_OF_A, READERS, READERS_OF_A, SIGNED_IN, Route, shared


def pair(world):
    world.pair = stored_pair(world, world.subject_a)
    return world.pair


@shared
def transferred(world):
    made = pair(world)
    fit = Superimposition(made.truth.matrix, "hand", {}, 0, [], [])
    return transfers.record(Pairing(world.coordinator, made.photograph), fit)


def study(world):
    return transferred(world) and [world.study.pk]


def photograph(world):
    return [transferred(world).annotation.scan_id]


def table():
    return ContentFile(b"measure,age,mean,sd\nSNA,0-130,81,3\n", name="norms.csv")


def norms(world):
    in_force(world, "ceph31", "radiograph")
    return [cephalometric_norms.load_table(world.study, table(), by=world.coordinator).pk]


def of_pair(world):
    return {"photograph": str(world.pair.photograph.pk)}


ROUTES = {
    "cephalometry": Route({"GET": READERS}, study),
    "cephalometry-csv": Route({"GET": READERS}, study),
    "cephalometric-norms-load": Route({"GET": KEEPERS, "POST": KEEPERS}, study, lambda w: {"table": table()}),
    "cephalometric-norms-retire": Route({"POST": KEEPERS}, norms),
    "transfers": Route({"GET": COORDINATORS, "POST": COORDINATORS}, study),
    "scan-cephalometry": Route({"GET": READERS_OF_A}, photograph),
    "scan-transfer": Route({"GET": COORDINATORS_OF_A}, photograph),
    "api-scan-cephalometry": Route({"GET": READERS_OF_A}, photograph),
    "api-study-cephalometry": Route({"GET": READERS}, study),
    "api-transfer-list": Route({"GET": SIGNED_IN, "POST": COORDINATORS_OF_A}, lambda w: study(w)[:0], of_pair),
    "api-transfer-detail": Route({"GET": READERS_OF_A}, lambda w: [transferred(w).pk]),
    "api-transfer-fit": Route({"POST": COORDINATORS_OF_A}, lambda w: study(w)[:0], of_pair),
    "api-transfer-queue": Route({"POST": COORDINATORS}, data=lambda w: {"study": str(w.study.pk)}),
    "api-cephalometric-norms-list": Route(
        {"GET": SIGNED_IN, "POST": KEEPERS},
        lambda w: norms(w)[:0],
        lambda w: {"study": str(w.study.pk), "table": table()},
        multipart=True,
    ),
    "api-cephalometric-norms-detail": Route({"GET": READERS, "DELETE": KEEPERS}, norms),
}
