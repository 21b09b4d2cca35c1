from typing import Any

from django import template
from django.conf import settings
from django.utils import timezone

from facedb.access.roles import awaiting_second_factor
from facedb.models import User

register = template.Library()
register.filter(awaiting_second_factor)


@register.filter
def ended_roles(user: User) -> Any:
    return user.memberships.filter(ends_on__lt=timezone.localdate()).select_related("study").order_by("ends_on")


@register.inclusion_tag("accounts/signed_out.html")
def idle_cover(user: User) -> dict[str, Any]:
    return {"user": user, "seconds": settings.IDLE_SECONDS, "cookie": settings.CSRF_COOKIE_NAME}
