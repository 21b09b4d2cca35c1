"""The health endpoint, and what a request gets when the machine fails it."""

import sys
import time
from functools import lru_cache

from django.contrib.auth.decorators import login_not_required
from django.http import HttpRequest, HttpResponse, JsonResponse
from django.template.loader import render_to_string
from django.views.decorators.http import require_safe

from facedb import machines, outages

FRESH_SECONDS = 2


@lru_cache(maxsize=1)
def _checks(period: float) -> dict[str, bool]:
    """Anyone may ask, so the checks run once a period however often they do."""
    return machines.health()


@login_not_required
@require_safe
def health(request: HttpRequest) -> HttpResponse:
    checks = _checks(time.monotonic() // FRESH_SECONDS)
    is_well = all(checks.values())
    return JsonResponse({"ok": is_well, **checks}, status=200 if is_well else 503)


def server_error(request: HttpRequest) -> HttpResponse:
    """Django calls this while it handles the exception, wherever that arose. It must not use the database."""
    cause = outages.explain(sys.exception())
    status = 500 if cause is None else 507 if cause == outages.DISK_FULL else 503
    if status == 503:
        cause = f"{cause} Try again in a minute."
    if "text/html" in request.headers.get("Accept", ""):
        return HttpResponse(render_to_string("500.html", {"cause": cause}), status=status)
    return JsonResponse({"detail": cause or "Something went wrong. The server's log says where."}, status=status)
