"""Who asks for a route.

More roles never open less. So one account with the roles of several people stands in for them all where they must be
turned away, or must be shown nothing of centre A. Those who may read A ask in person.
"""

from facedb.models import Membership, User
from tests.routes.table import COORDINATORS, SIGNED_IN

AT_A = ("coordinator_a", "statistician_a", "annotator_a")
STRANGERS = frozenset({"coordinator_b", "statistician_b", "annotator_b", "annotator_a2", "outsider", "administrator"})


def served_askers(served):
    """Of two people with the same role, the one with fewer centres asks. The first of them may do most."""
    found = []
    if "coordinator_a" in served or "coordinator" in served:
        found.append("coordinator_a" if "coordinator_a" in served else "coordinator")
    if "statistician" in served:
        found.append("statistician_a" if "coordinator_a" in served else "statistician")
    found += [name for name in ("annotator_a", "anonymous") if name in served]
    return [group for group in (*({name} for name in found), STRANGERS & served) if group]


def refused_askers(served):
    """Coordinators are apart from the rest, since views often branch on that role."""
    refused = SIGNED_IN - served - {"coordinator"}
    alone = ({name} - served for name in ("coordinator", "anonymous"))
    return [group for group in (refused & COORDINATORS, refused - COORDINATORS, *alone) if group]


def account_of(cast, group):
    if len(group) == 1:
        return getattr(cast, *group)
    members = [getattr(cast, name) for name in group]
    user = User.objects.create(username="+".join(sorted(group)), is_superuser="administrator" in group)
    roles = Membership.objects.filter(user__in=members).order_by().values("study_id", "role", "centre_id").distinct()
    Membership.objects.bulk_create(Membership(user=user, **role) for role in roles)
    return user
