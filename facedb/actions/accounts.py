"""Accounts: the first one, what their holders change, and API tokens."""

import secrets
from datetime import timedelta

from django.core.exceptions import PermissionDenied
from django.db import transaction
from django.utils import timezone
from django.utils.crypto import salted_hmac

from facedb import access, audit
from facedb.access.accounts import digest
from facedb.actions.validation import save_valid
from facedb.errors import Refused
from facedb.models import ApiToken, User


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


def hold(user: User) -> None:
    """Lock the account and read it afresh. Stop if the way in which it signs in has changed since it was read."""
    before = user.get_session_auth_hash()
    user.refresh_from_db(from_queryset=User.objects.select_for_update(no_key=True))
    if user.get_session_auth_hash() != before:
        raise PermissionDenied("This account has just been changed. Sign in again.")


@transaction.atomic
def set_password(user: User, password: str) -> None:
    user.set_password(password)
    user.save(update_fields=["password"])
    audit.record("account.password_set", user, by=user)


@transaction.atomic
def set_email(user: User, address: str) -> None:
    """Only for an address whose mail the holder has shown that they get."""
    user.email = address
    user.save(update_fields=["email"])
    audit.record("account.email_set", user, by=user)


@transaction.atomic
def set_identity(user: User, identity: str | None) -> None:
    """Connect the account to an identity at the provider, which its holder has just proved, or disconnect it."""
    if identity is None and not user.has_usable_password():
        raise Refused("This account has no password, so it could no longer sign in.")
    if identity and User.objects.filter(oidc_identity=identity).exclude(pk=user.pk).exists():
        raise Refused("That identity already opens another account here.")
    user.oidc_identity = identity
    user.save(update_fields=["oidc_identity"])
    audit.record("account.connected" if identity else "account.disconnected", user, by=user)


@transaction.atomic
def create_token(name: str, n_days: int, *, by: User, made_with: ApiToken | None = None) -> str:
    """Return the token itself, which is not kept. One that is made with another never outlives it."""
    hold(by)
    secret, expires_at = f"facedb_{secrets.token_urlsafe(32)}", timezone.now() + timedelta(days=n_days)
    if made_with:
        access.require(by.tokens.all(), made_with)
        expires_at = min(expires_at, made_with.expires_at)
    token = ApiToken(user=by, name=name, sha256=digest(secret), expires_at=expires_at, made_with=made_with)
    audit.record("token.created", save_valid(token, created_by=by), by=by)
    return secret


@transaction.atomic
def revoke_token(token: ApiToken, *, by: User) -> None:
    hold(by)
    access.require(by.tokens.all(), token)
    audit.record("token.revoked", token, by=by)
    token.delete()


@transaction.atomic
def revoke_tokens(user: User, *, by: User | None) -> None:
    audit.record_many("token.revoked", list(user.tokens.all()), by=by)
    user.tokens.all().delete()
