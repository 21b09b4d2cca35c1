"""Who may open an account: a token's bearer, and a coordinator who helps a member back in."""

import hashlib

from django.db.models import F, Q, QuerySet
from django.utils import timezone

from facedb.access.records import visible_memberships
from facedb.models import ApiToken, Membership, User


def digest(secret: str) -> str:
    """Tokens and recovery codes are random and long, so a quick hash keeps them safe."""
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()


def live_tokens(secret: str) -> QuerySet[ApiToken]:
    return ApiToken.objects.filter(sha256=digest(secret), expires_at__gt=timezone.now(), user__is_active=True)


def recoverable_accounts(user: User) -> QuerySet[User]:
    """The accounts whose password or second factor the user may reset, and so could take over.

    They have no role, current or ended, that the user could not grant. Adding a role to an account that had none left
    does not make it one's own: its holder must have signed in since.
    """
    managed = visible_memberships(user)
    beyond = Membership.objects.exclude(pk__in=managed)
    taken_up = managed.filter(Q(user__last_login=None) | Q(user__last_login__gt=F("created_at")))
    others = User.objects.filter(is_active=True, is_superuser=False).exclude(pk=user.pk)
    return others.filter(pk__in=taken_up.values("user")).exclude(pk__in=beyond.values("user"))
