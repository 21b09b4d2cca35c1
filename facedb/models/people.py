import uuid

from django.contrib.auth.models import AbstractUser
from django.db import models
from django.db.models.functions import Lower
from django.utils.crypto import salted_hmac

from facedb.models.base import Entity, fixed


class User(AbstractUser):
    """An account. A superuser is an administrator: they create studies, and see data only where they are a member."""

    id = models.UUIDField(primary_key=True, default=uuid.uuid4, editable=False)
    # Encrypted with the installation's secret. Empty: no second factor.
    totp_secret = models.TextField(blank=True)
    # The 30-second step of the last code taken, so that none works twice.
    totp_step = models.BigIntegerField(default=0)
    # The hashes of those not yet used, with spaces between.
    recovery_codes = models.TextField(blank=True)
    # "ISSUER SUBJECT" at the OpenID Connect provider.
    oidc_identity = models.TextField(null=True, blank=True, unique=True)
    reset_mailed_at = models.DateTimeField(null=True, blank=True)

    class Meta:
        constraints = [models.UniqueConstraint(Lower("username"), name="username_unique_in_any_case")]

    @property
    def has_second_factor(self) -> bool:
        return bool(self.totp_secret)

    @property
    def is_invited(self) -> bool:
        """Nobody has taken up the account yet."""
        return not self.has_usable_password() and not self.oidc_identity

    def _get_session_auth_hash(self, secret: str | None = None) -> str:
        """Any change in how the account signs in ends its sessions, as Django's does for the password alone."""
        ways_in = f"{self.password} {self.totp_secret} {self.oidc_identity}"
        return salted_hmac("facedb.session", ways_in, secret=secret, algorithm="sha256").hexdigest()


class ApiToken(Entity):
    """Only the hash is kept: the token itself is shown once."""

    guards = (fixed("user_id", "sha256"),)

    user = models.ForeignKey(User, models.CASCADE, related_name="tokens")
    name = models.CharField(max_length=100)
    sha256 = models.CharField(max_length=64, unique=True)
    expires_at = models.DateTimeField()
    # A token that was made with another goes when that one is revoked.
    made_with = models.ForeignKey("self", models.CASCADE, null=True, blank=True, related_name="+")


class RequestCount(models.Model):
    """What the web processes have told each other of a busy client's requests in one minute."""

    minute = models.BigIntegerField()
    client = models.CharField(max_length=100)
    n_requests = models.IntegerField(default=0)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["minute", "client"], name="request_count_once")]
