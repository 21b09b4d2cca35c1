from uuid import uuid4

from django.utils import timezone

from facedb.models import Erasure, Visit
from tests.routes.core import SCAN, STUDY, SUBJECT, both, get, post
from tests.routes.table import COORDINATORS, COORDINATORS_OF_A, LEAD, SIGNED_IN, STUDY_MEMBERS, Route


def erasure(world):
    return [Erasure.objects.create(centre=world.a, subject_id=uuid4(), finished_at=timezone.now()).pk]


def confirmed(world):
    return {"confirm": world.subject_a.pseudonym}


def with_second_visit(world):
    world.second_visit = Visit.objects.get_or_create(subject=world.subject_a, label="second")[0]
    return SCAN(world)


def second_visit(world):
    return {"centre": world.a.pk, "subject": world.subject_a.pseudonym, "visit": "second", "reason": "Wrong day"}


ROUTES = {
    "withdrawals": Route(get(COORDINATORS), STUDY),
    "withdrawal-policy": Route(post(LEAD), STUDY, lambda world: {"policy": "keep"}),
    "erasure-log": Route(get(COORDINATORS), STUDY),
    "subject-withdraw": Route(both(COORDINATORS_OF_A), SUBJECT, lambda world: {"purposes": ["analysis"]}),
    "subject-erase": Route(both(COORDINATORS_OF_A), SUBJECT, confirmed),
    "erasure": Route(get(COORDINATORS_OF_A), erasure),
    "scan-refile": Route(both(COORDINATORS_OF_A), with_second_visit, second_visit),
    "api-erasure-list": Route(get(SIGNED_IN)),
    "api-erasure-detail": Route(get(COORDINATORS_OF_A), erasure),
    "api-erasure-log": Route(get(COORDINATORS), query=lambda world: {"study": world.study.pk}),
    "api-withdrawal-policy-list": Route(get(SIGNED_IN)),
    "api-withdrawal-policy-detail": Route(
        get(STUDY_MEMBERS) | {"PATCH": LEAD}, STUDY, lambda world: {"policy": "keep"}
    ),
    "api-subject-uses": Route(get(COORDINATORS_OF_A), SUBJECT),
    "api-subject-withdraw": Route(post(COORDINATORS_OF_A), SUBJECT),
    "api-subject-erase": Route(both(COORDINATORS_OF_A), SUBJECT, confirmed),
    "api-scan-refile": Route(
        post(COORDINATORS_OF_A),
        with_second_visit,
        lambda world: {"visit": str(world.second_visit.pk), "reason": "Wrong day"},
    ),
}
