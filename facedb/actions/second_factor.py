"""Two-factor sign-in.

Turning it on ends the account's other sessions and revokes its tokens. So whatever acts as an account that has a second
factor has passed it, and the access rules need only ask whether the account has one.
"""

import secrets
import time

from django.db import transaction

from facedb import access, audit, totp
from facedb.access.accounts import digest, recoverable_accounts
from facedb.actions import accounts
from facedb.errors import Refused
from facedb.models import Membership, Study, User

N_RECOVERY_CODES = 10
LETTERS = "abcdefghjkmnpqrstuvwxyz23456789"  # none that look alike


def _as_stored(code: str) -> str:
    return "".join(code.replace("-", " ").lower().split())


@transaction.atomic
def turn_on(user: User, sealed_secret: str, code: str) -> list[str]:
    """`code` shows that the app has the secret. Returns the recovery codes."""
    accounts.hold(user)
    if user.has_second_factor:
        raise Refused("Two-factor sign-in is already on.")
    step = totp.step_of(sealed_secret, _as_stored(code), time.time())
    if step is None:
        raise Refused("That is not the code that the app should show now. Check that the phone's clock is right.")
    user.totp_secret, user.totp_step = sealed_secret, step
    user.save(update_fields=["totp_secret", "totp_step"])
    accounts.revoke_tokens(user, by=user)
    audit.record("account.second_factor_on", user, by=user)
    return new_recovery_codes(user)


@transaction.atomic
def new_recovery_codes(user: User) -> list[str]:
    codes = [
        "-".join("".join(secrets.choice(LETTERS) for _ in range(4)) for _ in range(4)) for _ in range(N_RECOVERY_CODES)
    ]
    user.recovery_codes = " ".join(digest(_as_stored(code)) for code in codes)
    user.save(update_fields=["recovery_codes"])
    audit.record("account.recovery_codes_made", user, by=user)
    return codes


@transaction.atomic
def use_code(user: User, code: str) -> bool:
    """Whether it is the app's code or a recovery code. Each works once."""
    accounts.hold(user)
    code, unused = _as_stored(code), user.recovery_codes.split()
    if digest(code) in unused:
        user.recovery_codes = " ".join(each for each in unused if each != digest(code))
        audit.record("account.recovery_code_used", user, by=user)
    elif (step := totp.step_of(user.totp_secret, code, time.time())) and step > user.totp_step:
        user.totp_step = step
    else:
        return False
    user.save(update_fields=["recovery_codes", "totp_step"])
    return True


@transaction.atomic
def turn_off(user: User, *, by: User | None, study: Study | None = None) -> None:
    """For the holder, who has just given a code, and for the console (`by` is None)."""
    if not user.has_second_factor:
        raise Refused(f"{user} has no second factor.")
    user.totp_secret = user.recovery_codes = ""
    user.save(update_fields=["totp_secret", "recovery_codes"])
    audit.record("account.second_factor_off", user, by=by, study=study, reason=user.username)


def reset(membership: Membership, *, by: User) -> None:
    """For a member who has lost both the phone and the recovery codes."""
    access.require(access.visible_memberships(by), membership)
    if not recoverable_accounts(by).filter(pk=membership.user_id).exists():
        raise Refused(f"You cannot reset {membership.user}'s account. Whoever runs this server can.")
    turn_off(membership.user, by=by, study=membership.study)


@transaction.atomic
def set_rule(study: Study, is_required: bool, *, by: User) -> None:
    access.require(access.led_studies(by), study)
    if is_required and not by.has_second_factor:
        raise Refused("Turn on two-factor sign-in for your own account first, or this would shut you out.")
    study.requires_second_factor = is_required
    study.save(update_fields=["requires_second_factor"])
    audit.record("study.second_factor_required" if is_required else "study.second_factor_optional", study, by=by)
