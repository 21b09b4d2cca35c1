"""Centre separation. Every other rule is built on `centres_where`."""

from typing import Any, TypeVar

from django.core.exceptions import PermissionDenied
from django.db.models import Model, Q, QuerySet
from django.utils import timezone

from facedb.access.compiled import compiled
from facedb.models import Centre, Membership, Role, Study, User

M = TypeVar("M", bound=Model)


def unended(prefix: str = "") -> Q:
    return Q(**{f"{prefix}ends_on": None}) | Q(**{f"{prefix}ends_on__gte": timezone.localdate()})


def held_memberships(user: User, *roles: Role) -> QuerySet[Membership]:
    """The roles that open anything today. All access starts here. What it reads of the user, `compiled` must too."""
    if not user.is_active:  # as an anonymous one never is
        return Membership.objects.none()
    held = Membership.objects.filter(unended(), user=user, role__in=roles or Role.values)
    return held if user.has_second_factor else held.filter(study__requires_second_factor=False)


def awaiting_second_factor(user: User) -> QuerySet[Membership]:
    """The roles that the user would hold with a second factor."""
    if not user.is_active or user.has_second_factor:
        return Membership.objects.none()
    return Membership.objects.filter(unended(), user=user, study__requires_second_factor=True).order_by("study")


@compiled
def _ids_held(user: User, roles: tuple[Role, ...], column: str, at_all_centres: bool | None) -> QuerySet[Any, Any]:
    held = held_memberships(user, *roles)
    return (held if at_all_centres is None else held.filter(centre__isnull=at_all_centres)).values(column)


def centres_where(user: User, *roles: Role) -> QuerySet[Centre]:
    """The centres at which the user has one of the roles, or any role if none is named."""
    named, everywhere = _ids_held(user, roles, "centre", False), _ids_held(user, roles, "study", True)
    return Centre.objects.filter(Q(pk__in=named) | Q(study__in=everywhere))


def managed_centres(user: User) -> QuerySet[Centre]:
    return centres_where(user, Role.COORDINATOR)


def data_centres(user: User) -> QuerySet[Centre]:
    """The centres whose records the user may read."""
    return centres_where(user, Role.COORDINATOR, Role.STATISTICIAN)


def studies_where(user: User, *roles: Role) -> QuerySet[Study]:
    return Study.objects.filter(pk__in=_ids_held(user, roles, "study", None))


def visible_studies(user: User) -> QuerySet[Study]:
    return studies_where(user)


def studies_at_all_centres(user: User, *roles: Role) -> QuerySet[Study]:
    return Study.objects.filter(pk__in=_ids_held(user, roles, "study", True))


def led_studies(user: User) -> QuerySet[Study]:
    """Where the user coordinates all centres, and so may change what they share: centres, protocols, models."""
    return studies_at_all_centres(user, Role.COORDINATOR)


def roles_in(user: User, study: Study) -> set[str]:
    return set(held_memberships(user).filter(study=study).values_list("role", flat=True))


@compiled
def _ids_beyond_reach(user: User) -> QuerySet[Any, Any]:
    studies = studies_where(user, Role.COORDINATOR, Role.STATISTICIAN)
    return Centre.objects.filter(study__in=studies).exclude(pk__in=data_centres(user)).values("pk")


def within_reach(rows: QuerySet[M], user: User) -> QuerySet[M]:
    """Of rows with a `study` and many `centres`, those all of whose centres the user may read."""
    studies = _ids_held(user, (Role.COORDINATOR, Role.STATISTICIAN), "study", None)
    return rows.filter(study__in=studies).exclude(centres__in=_ids_beyond_reach(user))


def require(allowed: QuerySet[M], row: M) -> None:
    """Stop an action unless `row` is among those that a rule allows."""
    if not allowed.filter(pk=row.pk).exists():
        raise PermissionDenied("Your role does not allow this.")
