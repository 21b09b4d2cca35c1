from django.core.files.base import ContentFile
from django.utils import timezone

from facedb.actions import norms
from facedb.models import NormSet
from tests.routes.table import READERS, READERS_OF_A, SIGNED_IN, Route
from tests.routes.world import RECORD_MARKER

KEEPERS = frozenset({"coordinator", "statistician"})
MAPPING = {"Mouth width": "ch-ch"}


def table():
    return ContentFile(b"measure,age,mean,sd\nch-ch,0-99,50,4\n", name="norms.csv")


def draft(world):
    return [norms.load_table(world.study, table(), by=world.coordinator).pk]


def of_controls_at_a(world):
    curve = {"measure": "ch-ch", "sex": "", "starts": [0], "ends": [99], "means": [50], "sds": [4]}
    norm_set = NormSet.objects.create(
        study=world.study,
        name=RECORD_MARKER,
        protocol_version=world.protocol_version,
        curves=[curve],
        mapping=MAPPING,
        n_controls=1,
        confirmed_at=timezone.now(),
    )
    norm_set.centres.add(world.a)
    norm_set.controls.add(world.scan_a)
    return [norm_set.pk]


def beside_norms(*args):
    return lambda world: of_controls_at_a(world) and [getattr(world, name).pk for name in args]


ROUTES = {
    "anthropometry": Route({"GET": READERS}, beside_norms("study")),
    "norms-load": Route({"GET": KEEPERS, "POST": KEEPERS}, lambda w: [w.study.pk], lambda w: {"table": table()}),
    "norms-derive": Route({"GET": KEEPERS, "POST": KEEPERS}, lambda w: [w.study.pk]),
    "norms-match": Route({"GET": KEEPERS, "POST": KEEPERS}, draft, lambda w: {"measure_0": "Mouth width"}),
    "norms": Route({"GET": READERS_OF_A}, of_controls_at_a),
    "norms-csv": Route({"GET": READERS_OF_A}, of_controls_at_a),
    "norms-retire": Route({"POST": KEEPERS}, of_controls_at_a),
    "measurements-csv": Route({"GET": READERS}, beside_norms("study")),
    "scan-measurements": Route({"GET": READERS_OF_A}, beside_norms("scan_a")),
    "subject-report": Route({"GET": READERS_OF_A}, beside_norms("subject_a")),
    "api-scan-measurements": Route({"GET": READERS_OF_A}, lambda w: [w.scan_a.pk]),
    "api-study-measurements": Route({"GET": READERS}, beside_norms("study")),
    "api-norms-list": Route(
        {"GET": SIGNED_IN, "POST": KEEPERS},
        beside_norms(),
        lambda w: {"study": str(w.study.pk), "table": table()},
        multipart=True,
    ),
    "api-norms-detail": Route({"GET": READERS_OF_A, "DELETE": KEEPERS}, of_controls_at_a),
    "api-norms-confirm": Route({"POST": KEEPERS}, draft, lambda w: {"mapping": MAPPING}),
    "api-norms-derive": Route(
        {"POST": KEEPERS}, data=lambda w: {"study": str(w.study.pk), "name": "Ours", "controls": ["all"]}
    ),
    "api-norms-table": Route({"GET": READERS_OF_A}, of_controls_at_a),
}
