"""A sign-in ends when nobody is there: after the idle time, and in any case after `SESSION_COOKIE_AGE`.

Opening a page counts as being there, and so do the keys and clicks that `js/idle.js` reports. What a page asks for by
itself does not. The deadline is the session's own expiry, so checking it costs nothing.
"""

import time
from collections.abc import Callable
from datetime import UTC, datetime

from django.conf import settings
from django.contrib.auth import SESSION_KEY
from django.contrib.auth.decorators import login_not_required
from django.http import HttpRequest, HttpResponse, HttpResponseBase, JsonResponse
from django.urls import reverse
from django.views.decorators.http import require_http_methods

SLACK_SECONDS = 30  # pages opened in quick succession write the session once


def renew(request: HttpRequest, slack_seconds: float = 0) -> None:
    session, now = request.session, time.time()
    deadline = min(now + settings.IDLE_SECONDS, session.setdefault("ends_at", now + settings.SESSION_COOKIE_AGE))
    if abs(deadline - session.get_expiry_date().timestamp()) > slack_seconds:
        session.set_expiry(datetime.fromtimestamp(deadline, UTC))


class IdleMiddleware:
    def __init__(self, get_response: Callable[[HttpRequest], HttpResponseBase]) -> None:
        self.get_response = get_response

    def __call__(self, request: HttpRequest) -> HttpResponseBase:
        # Browsers ask for HTML by name only when they open a page.
        if "text/html" in request.headers.get("Accept", "") and SESSION_KEY in request.session:
            renew(request, SLACK_SECONDS)
        response = self.get_response(request)
        if "HX-Request" in request.headers and response.get("Location", "").startswith(reverse("sign-in")):
            return HttpResponse(status=401)  # or htmx would put the sign-in page inside a panel
        return response


@login_not_required
@require_http_methods(["GET", "POST"])
def state(request: HttpRequest) -> HttpResponse:
    """Who is signed in, and for how much longer. A POST says that they are still there."""
    if not request.user.is_authenticated:
        return JsonResponse({"user": None})
    if request.method == "POST":
        renew(request)
    return JsonResponse({"user": request.user.pk, "seconds_left": request.session.get_expiry_age()})
