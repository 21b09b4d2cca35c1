from facedb.actions import accounts
from tests.routes.core import STUDY, at_a, both, get, post
from tests.routes.table import COORDINATORS, COORDINATORS_OF_A, LEAD, PUBLIC, SIGNED_IN, Route


def member(world):
    return [world.annotator_a.memberships.get().pk]


def token(world):
    return [world.coordinator.tokens.get().pk]


ROUTES = {
    "sign-in": Route(both(PUBLIC)),
    "sign-in-code": Route(both(PUBLIC)),
    # No provider is set.
    "oidc-start": Route(post(set())),
    "oidc-return": Route(get(set())),
    "sign-out": Route(post(SIGNED_IN)),
    "signed-in": Route(both(PUBLIC)),
    # Once there is an account, even the right key opens nothing.
    "first-account": Route(both(set()), lambda world: [accounts.setup_key()]),
    "password-forgotten": Route(both(PUBLIC)),
    "password-link": Route(both(PUBLIC), lambda world: ["no-key"]),
    "account": Route(both(SIGNED_IN)),
    "account-email": Route(both(SIGNED_IN), lambda world: ["no-key"]),
    "second-factor": Route(both(SIGNED_IN)),
    "token-revoke": Route(post(LEAD), token),
    "members": Route(both(COORDINATORS), STUDY, at_a(username="new", account="new", role="annotator")),
    "second-factor-rule": Route(post(LEAD), STUDY),
    "member": Route(both(COORDINATORS_OF_A), member, lambda world: {"part": "end", "ends_on": "2020-01-01"}),
    "member-remove": Route(post(COORDINATORS_OF_A), member),
    "api-second-factor-rule": Route(post(LEAD), STUDY, lambda world: {"is_required": False}),
    "api-member-list": Route(
        get(SIGNED_IN) | post(COORDINATORS_OF_A),
        data=lambda world: {"study": world.study.pk, "centre": world.a.pk, "username": "outsider", "role": "annotator"},
    ),
    "api-member-detail": Route(
        dict.fromkeys(("GET", "PATCH", "DELETE"), COORDINATORS_OF_A), member, lambda world: {"ends_on": "2020-01-01"}
    ),
    "api-member-password-link": Route(post(COORDINATORS_OF_A), member),
    "api-member-reset-second-factor": Route(post(COORDINATORS_OF_A), member),
    "api-token-list": Route(get(SIGNED_IN) | {"POST": frozenset()}),  # only a token may
    "api-token-detail": Route(get(LEAD) | {"DELETE": LEAD}, token),
}
