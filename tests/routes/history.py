from tests.routes.core import ADMINISTRATOR, STUDY
from tests.routes.table import COORDINATORS, LEAD, Route


def in_study(world):
    return {"study": world.study.pk}


ROUTES = {
    "history": Route({"GET": COORDINATORS}, STUDY),
    "history-export": Route({"GET": COORDINATORS}, STUDY),
    "history-check": Route({"POST": LEAD}, STUDY),
    "study-lock": Route({"GET": LEAD, "POST": LEAD}, STUDY, lambda world: {"reason": "The data is final"}),
    "accounts-history": Route({"GET": ADMINISTRATOR}),
    "accounts-history-export": Route({"GET": ADMINISTRATOR}),
    "api-history": Route({"GET": COORDINATORS}, query=in_study),
    "api-history-file": Route({"GET": COORDINATORS}, query=in_study),
    "api-history-check": Route({"POST": LEAD}, STUDY),
    "api-study-lock": Route({"POST": LEAD}, STUDY, lambda world: {"is_locked": True, "reason": "The data is final"}),
}
