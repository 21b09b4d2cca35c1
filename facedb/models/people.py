import uuid

from django.contrib.auth.models import AbstractUser
from django.db import models
from django.db.models.functions import Lower

from facedb.models.base import Entity, fixed


class User(AbstractUser):
    """An account. A superuser is an administrator: they create studies, and see data only where they are a member."""

    id = models.UUIDField(primary_key=True, default=uuid.uuid4, editable=False)

    class Meta:
        constraints = [models.UniqueConstraint(Lower("username"), name="username_unique_in_any_case")]


class ApiToken(Entity):
    """Only the hash is kept: the token itself is shown once."""

    guards = (fixed("user_id", "sha256"),)

    user = models.ForeignKey(User, models.CASCADE, related_name="tokens")
    name = models.CharField(max_length=100)
    sha256 = models.CharField(max_length=64, unique=True)
    expires_at = models.DateTimeField()
