from django.core.files.base import ContentFile

from facedb.actions import corrections
from tests.palsy import planted
from tests.routes.table import COORDINATORS, COORDINATORS_OF_A, LEAD, READERS_OF_A, SIGNED_IN, Route


def photograph(world):
    return [planted.photograph(world, world.subject_a).pk]


def subject(world):
    return photograph(world) and [world.subject_a.pk]


def clip(world):
    return [planted.tracked(world, world.subject_a).pk]


def correction(world):
    world.photograph_a = planted.photograph(world, world.subject_a)
    return [corrections.begin(world.photograph_a, by=world.coordinator).pk]


def a_set(world):
    return {"centre": str(world.a.pk), "subject": "1", "rest": ContentFile(planted.jpeg(0), name="rest.jpg")}


ROUTES = {
    "palsy-add": Route({"GET": COORDINATORS, "POST": COORDINATORS}, lambda w: [w.study.pk], a_set),
    "subject-palsy": Route({"GET": READERS_OF_A}, subject),
    "subject-palsy-describe": Route({"POST": COORDINATORS_OF_A}, subject, lambda w: {"affected_side": "left"}),
    "subject-palsy-download": Route({"GET": READERS_OF_A}, lambda w: [*subject(w), "scores"]),
    "scan-palsy": Route({"GET": READERS_OF_A}, photograph),
    "scan-expression": Route({"POST": COORDINATORS_OF_A}, photograph, lambda w: {"expression": "pucker"}),
    "scan-face": Route({"GET": COORDINATORS_OF_A}, photograph),
    "scan-motion": Route({"GET": READERS_OF_A}, clip),
    "scan-motion-download": Route({"GET": READERS_OF_A}, lambda w: [*clip(w), "events.csv"]),
    "scan-track": Route({"POST": COORDINATORS_OF_A}, clip),
    "scan-still": Route({"POST": COORDINATORS_OF_A}, clip, lambda w: {"frame": 3}),
    "correction-new": Route({"POST": COORDINATORS_OF_A}, photograph),
    "correction": Route({"GET": LEAD}, correction),
    "api-palsy-sets": Route({"POST": COORDINATORS_OF_A}, data=a_set, multipart=True),
    "api-subject-palsy": Route(
        {"GET": READERS_OF_A, "PATCH": COORDINATORS_OF_A}, subject, lambda w: {"affected_side": "left"}
    ),
    "api-subject-palsy-file": Route({"GET": READERS_OF_A}, lambda w: [*subject(w), "measures"]),
    "api-scan-palsy": Route(
        {"GET": READERS_OF_A, "PATCH": COORDINATORS_OF_A}, photograph, lambda w: {"expression": "other"}
    ),
    "api-scan-palsy-picture": Route({"GET": COORDINATORS_OF_A}, photograph),
    "api-scan-motion": Route({"GET": READERS_OF_A, "POST": COORDINATORS_OF_A}, clip),
    "api-scan-motion-file": Route({"GET": READERS_OF_A}, lambda w: [*clip(w), "points.csv"]),
    "api-scan-stills": Route({"POST": COORDINATORS_OF_A}, clip, lambda w: {"frame": 3}),
    "api-correction-list": Route(
        {"GET": SIGNED_IN, "POST": COORDINATORS_OF_A},
        lambda w: correction(w) and [],
        lambda w: {"scan": str(w.photograph_a.pk)},
    ),
    "api-correction-detail": Route({"GET": LEAD}, correction),
    "api-correction-draft": Route({"PUT": LEAD}, correction, lambda w: {"version": 0, "draft": {"marks": {}}}),
    "api-correction-submit": Route({"POST": LEAD}, correction, lambda w: {"version": 0}),
}
