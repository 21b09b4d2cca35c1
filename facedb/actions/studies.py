"""Studies, their centres, covariates and members."""

from collections.abc import Sequence
from datetime import date
from typing import Any

from django.core.exceptions import PermissionDenied
from django.db import transaction
from django.db.models import Q
from django.utils import timezone

from facedb import access, audit
from facedb.access.roles import held_memberships
from facedb.actions.protocols import adopt_protocol
from facedb.actions.validation import save_valid
from facedb.errors import Refused
from facedb.exports.allow_list import RESERVED
from facedb.models import Centre, Covariate, Membership, Role, Study, User
from landmarking.formats.tables import column_key
from landmarking.protocols import load_protocol


@transaction.atomic
def create_study(name: str, centres: Sequence[str], protocol: str = "face20", *, by: User, **fields: Any) -> Study:
    """An administrator creates a study, and becomes its coordinator at all centres."""
    if not by.is_superuser:
        raise PermissionDenied("Only an administrator can create a study.")
    study = save_valid(Study(name=name, created_by=by, **fields))
    audit.record("study.created", study, by=by)
    membership = Membership.objects.create(study=study, user=by, role=Role.COORDINATOR, created_by=by)
    audit.record("member.added", membership, by=by)
    for centre in centres:
        save_centre(Centre(study=study), centre, by=by)
    adopt_protocol(study, load_protocol(protocol), by=by)
    return study


@transaction.atomic
def update_study(study: Study, *, by: User, **fields: Any) -> Study:
    access.require(access.led_studies(by), study)
    save_valid(study, **fields)
    audit.record("study.changed", study, by=by)
    return study


@transaction.atomic
def save_centre(centre: Centre, name: str, *, by: User) -> Centre:
    """Add a centre, or rename one."""
    access.require(access.led_studies(by), centre.study)
    if centre.study.centres.filter(name__iexact=name).exclude(pk=centre.pk).exists():
        raise Refused(f"This study already has a centre named {name}.")
    verb = "centre.created" if centre._state.adding else "centre.renamed"
    save_valid(centre, name=name, created_by=centre.created_by or by)
    audit.record(verb, centre, by=by)
    return centre


@transaction.atomic
def add_covariate(study: Study, name: str, type: str, per_visit: bool, *, by: User) -> Covariate:
    access.require(access.led_studies(by), study)
    name = column_key(name)
    if name in RESERVED or study.covariates.filter(name=name).exists():
        raise Refused(f"There is already a column named {name}.")
    covariate = save_valid(Covariate(study=study, name=name, type=type, per_visit=per_visit, created_by=by))
    audit.record("covariate.created", covariate, by=by)
    return covariate


@transaction.atomic
def add_member(
    study: Study,
    username: str,
    role: str,
    centre: Centre | None,
    *,
    new_account: bool,
    by: User,
    ends_on: date | None = None,
) -> Membership:
    """Give an account a role. A new account has no password until its invitation is followed.

    The caller says which it means, so that a name taken by a stranger is never let in by accident.
    """
    if centre is None:
        access.require(access.led_studies(by), study)
    else:
        access.require(access.managed_centres(by).filter(study=study), centre)
    user = User.objects.filter(username__iexact=username).first()
    if new_account and user:
        raise Refused(f"The user name {username} is taken. Choose another, or add it as an existing account.")
    if user is None:
        if not new_account:
            raise Refused(f"There is no account named {username}.")
        user = User(username=username)
        user.set_unusable_password()
        save_valid(user)
        audit.record("account.created", user, by=by, study=study)
    if study.memberships.filter(user=user, role=role, centre=centre).exists():
        raise Refused(f"{user} already has that role there. If it has ended, change its last day.")
    membership = Membership(study=study, user=user, role=role, centre=centre, created_by=by)
    if ends_on and ends_on < timezone.localdate():
        raise Refused("That last day is already past.")
    _refuse_own_extension(membership, ends_on, by)
    save_valid(membership, ends_on=ends_on)
    audit.record("member.added", membership, by=by, reason=_described(membership))
    return membership


@transaction.atomic
def remove_member(membership: Membership, *, by: User) -> None:
    access.require(access.visible_memberships(by), membership)
    _keep_a_lead(membership)
    audit.record("member.removed", membership, by=by, reason=_described(membership))
    membership.delete()


@transaction.atomic
def set_end(membership: Membership, ends_on: date | None, *, by: User) -> None:
    """Set the role's last day, which may be past, or give it none."""
    access.require(access.visible_memberships(by), membership)
    if ends_on:
        _keep_a_lead(membership)
    _refuse_own_extension(membership, ends_on, by)
    membership.ends_on = ends_on
    membership.save(update_fields=["ends_on"])
    audit.record("member.end_set", membership, by=by, reason=_described(membership))


def is_last_lead(membership: Membership) -> bool:
    leads = membership.study.memberships.select_for_update().filter(role=Role.COORDINATOR, centre=None, ends_on=None)
    return list(leads) == [membership]


def _keep_a_lead(leaving: Membership) -> None:
    if is_last_lead(leaving):
        raise Refused("A study needs a coordinator of all centres whose role does not end. Add another one first.")


def _refuse_own_extension(membership: Membership, ends_on: date | None, by: User) -> None:
    if membership.user != by:
        return
    own = held_memberships(by, Role.COORDINATOR).filter(study=membership.study)
    ends = own.filter(Q(centre=None) | Q(centre=membership.centre)).values_list("ends_on", flat=True)
    if all((end or date.max) < (ends_on or date.max) for end in ends):
        raise Refused("Only another coordinator can give you a role that lasts longer than your own.")


def _described(membership: Membership) -> str:
    until = f", until {membership.ends_on}" if membership.ends_on else ""
    return f"{membership.user}, {membership.role} at {membership.centre or 'all centres'}{until}"
