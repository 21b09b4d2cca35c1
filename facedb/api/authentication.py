import hashlib

from django.utils import timezone
from rest_framework.authentication import TokenAuthentication
from rest_framework.exceptions import AuthenticationFailed

from facedb.models import ApiToken, User


class BearerToken(TokenAuthentication):
    keyword = "Bearer"

    def authenticate_credentials(self, key: str) -> tuple[User, ApiToken]:
        live = ApiToken.objects.filter(expires_at__gt=timezone.now(), user__is_active=True).select_related("user")
        token = live.filter(sha256=hashlib.sha256(key.encode()).hexdigest()).first()
        if token is None:
            raise AuthenticationFailed("This token is unknown, expired or revoked. Make one on your account page.")
        return token.user, token
