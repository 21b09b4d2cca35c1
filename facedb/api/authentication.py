from typing import Any

from rest_framework.authentication import TokenAuthentication
from rest_framework.exceptions import AuthenticationFailed, PermissionDenied
from rest_framework.permissions import IsAuthenticated

from facedb.access.accounts import live_tokens
from facedb.access.roles import awaiting_second_factor
from facedb.models import ApiToken, User


class BearerToken(TokenAuthentication):
    keyword = "Bearer"

    def authenticate_credentials(self, key: str) -> tuple[User, ApiToken]:
        token = live_tokens(key).select_related("user").first()
        if token is None:
            raise AuthenticationFailed("This token is unknown, expired or revoked. Make one on your account page.")
        return token.user, token


class SignedIn(IsAuthenticated):
    """The access rules hide a study from whoever lacks its second factor. A script would take that for no data."""

    def has_permission(self, request: Any, view: Any) -> bool:
        if not super().has_permission(request, view):
            return False
        if awaiting_second_factor(request.user).exists():
            raise PermissionDenied(
                "One of your studies requires two-factor sign-in. Turn it on at your account page; then make a token."
            )
        return True
