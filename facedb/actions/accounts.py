"""Accounts: the first one, invitations, and API tokens."""

import hashlib
import secrets
from datetime import timedelta

from django.contrib.auth.tokens import default_token_generator
from django.db import transaction
from django.urls import reverse
from django.utils import timezone
from django.utils.crypto import salted_hmac
from django.utils.http import urlsafe_base64_encode

from facedb import access, audit
from facedb.actions.validation import save_valid
from facedb.errors import Refused
from facedb.models import ApiToken, Membership, User


def setup_key() -> str:
    """Whoever can read the server's console gets this, and with it the right to make the first account."""
    return salted_hmac("facedb.first-account", "", algorithm="sha256").hexdigest()[:32]


@transaction.atomic
def create_first_account(username: str, password: str) -> User:
    if User.objects.exists():
        raise Refused("This installation already has an account.")
    user = User.objects.create_superuser(username, password=password)
    audit.record("account.created", user, by=user)
    return user


def invitation_path(membership: Membership, *, by: User) -> str | None:
    """The address at which a new member sets their password.

    Whoever holds it can become that member. So there is none for an account in use, or with roles beyond `by`'s reach.
    """
    user = membership.user
    beyond = user.memberships.exclude(pk__in=access.visible_memberships(by))
    if user.has_usable_password() or user.is_superuser or beyond.exists():
        return None
    return reverse(
        "invitation", args=[urlsafe_base64_encode(str(user.pk).encode()), default_token_generator.make_token(user)]
    )


@transaction.atomic
def set_password(user: User, password: str) -> None:
    user.set_password(password)
    user.save(update_fields=["password"])
    audit.record("account.password_set", user, by=user)


@transaction.atomic
def create_token(name: str, n_days: int, *, by: User) -> str:
    secret = f"facedb_{secrets.token_urlsafe(32)}"
    sha256, expires_at = hashlib.sha256(secret.encode()).hexdigest(), timezone.now() + timedelta(days=n_days)
    token = save_valid(ApiToken(user=by, name=name, sha256=sha256, expires_at=expires_at, created_by=by))
    audit.record("token.created", token, by=by)
    return secret


@transaction.atomic
def revoke_token(token: ApiToken, *, by: User) -> None:
    access.require(by.tokens.all(), token)
    audit.record("token.revoked", token, by=by)
    token.delete()
