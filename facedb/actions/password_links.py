"""Invitations and password resets: links that let their holder choose how an account signs in.

A link is signed, not stored. It dies when the account is used or changed, and when whoever made it could no longer.
An address becomes an account's only when a link that was mailed there is followed.
"""

import logging
import threading
import time
from contextlib import closing, suppress
from dataclasses import dataclass
from datetime import timedelta

from django.conf import settings
from django.core import signing
from django.core.mail import send_mail
from django.db import connection, transaction
from django.db.models import Q
from django.template.loader import render_to_string
from django.urls import reverse
from django.utils import timezone
from django.utils.crypto import constant_time_compare, salted_hmac

from facedb import access, audit
from facedb.access.accounts import recoverable_accounts
from facedb.actions import accounts
from facedb.errors import Refused
from facedb.models import Membership, User

INVITATION_LASTS = timedelta(days=7)
RESET_LASTS = timedelta(days=1)
BETWEEN_MAILS = timedelta(minutes=5)
SALT = "facedb.password-link"

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Link:
    user: User
    mailed_to: str


@dataclass(frozen=True)
class Issued:
    """A link was either mailed, or is to be handed over."""

    path: str = ""
    mailed_to: str = ""


def _state(user: User) -> str:
    used_at = user.last_login and user.last_login.timestamp()
    return salted_hmac(SALT, f"{user.password} {user.oidc_identity} {used_at} {user.email}").hexdigest()[:20]


def _path(user: User, by: User | None, mailed_to: str) -> str:
    ends_at = int(time.time() + (INVITATION_LASTS if user.is_invited else RESET_LASTS).total_seconds())
    key = signing.Signer(salt=SALT).sign_object([user.pk.hex, by and by.pk.hex, mailed_to, _state(user), ends_at])
    return reverse("password-link", args=[key])


def read(key: str) -> Link | None:
    """None: the link is forged, used, expired or void."""
    try:
        user_id, by_id, mailed_to, state, ends_at = signing.Signer(salt=SALT).unsign_object(key)
        allowed = recoverable_accounts(User.objects.get(pk=by_id)) if by_id else User.objects.filter(is_active=True)
        user = allowed.get(pk=user_id)
    except (signing.BadSignature, User.DoesNotExist):
        return None
    return Link(user, mailed_to) if time.time() < ends_at and constant_time_compare(state, _state(user)) else None


def _mail(address: str, template: str, path: str, **context: object) -> None:
    text = render_to_string(f"accounts/mail/{template}.txt", context | {"link": settings.PUBLIC_URL + path})
    subject, body = text.split("\n\n", 1)
    try:
        send_mail(subject, body, None, [address])
    except (OSError, ValueError) as error:
        logger.error("The mail server did not take a message: %s", type(error).__name__)
        raise Refused("The mail server did not take the message. Tell whoever runs this server.") from error


def issue(membership: Membership, address: str = "", *, by: User) -> Issued:
    """Invite a member, at `address` if given, or help one who has lost the password."""
    access.require(access.visible_memberships(by), membership)
    user = membership.user
    if not recoverable_accounts(by).filter(pk=user.pk).exists():
        raise Refused(f"You cannot reset {user}'s account. Whoever runs this server can.")
    template = "invitation" if user.is_invited else "reset"
    address = (address if user.is_invited else user.email) if settings.SENDS_MAIL else ""
    audit.record(f"account.{template}_made", user, by=by, study=membership.study, reason=user.username)
    if address:
        try:
            _mail(address, template, _path(user, by, address), user=user, by=by, study=membership.study)
            return Issued(mailed_to=address)
        except Refused:
            if not user.is_invited:
                raise
    return Issued(path=_path(user, by, ""))


def ask_for_reset(name_or_address: str) -> None:
    """Mail a link to each account that matches. Neither the answer nor the wait says whether there is one."""
    threading.Thread(target=_mail_resets, args=[name_or_address], name="reset-mail").start()


def _mail_resets(name_or_address: str) -> None:
    now = timezone.now()
    named = Q(username__iexact=name_or_address) | Q(email__iexact=name_or_address)
    due = User.objects.filter(named, is_active=True).exclude(email="").exclude(reset_mailed_at__gt=now - BETWEEN_MAILS)
    with closing(connection):
        for user in list(due):
            # An account that only the provider opens must close when the provider closes it.
            if user.has_usable_password() and due.filter(pk=user.pk).update(reset_mailed_at=now):
                audit.record("account.reset_asked", user, by=None)
                with suppress(Refused):
                    _mail(user.email, "reset", _path(user, None, user.email), user=user)


@transaction.atomic
def follow(key: str, *, password: str | None = None, identity: str | None = None) -> User:
    """Make a password, or an identity at the provider, the account's one way in. A second factor stays."""
    link = read(key)
    if link is None:
        raise Refused("This link no longer works.")
    user = link.user
    accounts.hold(user)
    accounts.revoke_tokens(user, by=user)
    if password:
        accounts.set_password(user, password)
    else:
        user.set_unusable_password()
        user.save(update_fields=["password"])
    if identity != user.oidc_identity:
        accounts.set_identity(user, identity)
    if link.mailed_to and link.mailed_to != user.email:
        accounts.set_email(user, link.mailed_to)
    return user


def ask_to_confirm(user: User, address: str) -> None:
    key = signing.dumps(address, salt=f"facedb.email {user.pk} {user.email}")
    _mail(address, "confirm", reverse("account-email", args=[key]), user=user)


def address_to_confirm(user: User, key: str) -> str | None:
    with suppress(signing.BadSignature):
        return str(signing.loads(key, salt=f"facedb.email {user.pk} {user.email}", max_age=RESET_LASTS))
    return None
