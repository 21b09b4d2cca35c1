"""The limit on requests in a minute of the clock, for each account and, before sign-in, each address.

Each process counts in memory, and adds to the shared count in the database once in a batch of a client's requests. So
people at work cause no write at all, and several processes together overshoot by at most two batches each.
"""

import threading
import time
from collections import Counter
from collections.abc import Callable
from contextlib import suppress

from django.conf import settings
from django.contrib.auth import SESSION_KEY
from django.db import DatabaseError, transaction
from django.http import HttpRequest, HttpResponse, HttpResponseBase, JsonResponse

from facedb.access.accounts import live_tokens
from facedb.models import RequestCount

N_BATCHES = 30  # in the limit


class Tally:
    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.minute = 0
        self.n_own: Counter[str] = Counter()
        self.n_elsewhere: Counter[str] = Counter()

    def admits(self, client: str, limit: int, minute: int) -> bool:
        with self.lock:
            if minute > self.minute:
                self.minute, self.n_own, self.n_elsewhere = minute, Counter(), Counter()
            n_own, n_elsewhere = self.n_own[client] + 1, self.n_elsewhere
            if n_own + n_elsewhere[client] > limit:
                return False
            self.n_own[client] = n_own
        n_batch = max(1, limit // N_BATCHES)
        if n_own % n_batch == 0:
            with suppress(DatabaseError):  # a full disk must not stop reading: this process's own count still holds
                n_elsewhere[client] = max(0, _share(client, minute, n_batch) - n_own)
        return True


@transaction.atomic
def _share(client: str, minute: int, n_requests: int) -> int:
    row, is_new = RequestCount.objects.select_for_update().get_or_create(client=client, minute=minute)
    RequestCount.objects.filter(pk=row.pk).update(n_requests=row.n_requests + n_requests)
    if is_new:
        RequestCount.objects.filter(minute__lt=minute - 1).delete()
    return row.n_requests + n_requests


def _client(request: HttpRequest) -> tuple[str, int]:
    address, is_api = request.META.get("REMOTE_ADDR", ""), request.path.startswith("/api/")
    # Checking a password is slow by design. Being signed in already buys no more tries at other accounts.
    if request.method == "POST" and request.path.startswith(("/sign-in/", "/password/")):
        return f"sign-in {address}", settings.SIGN_INS_PER_MINUTE
    match request.headers.get("Authorization", "").split():
        case [scheme, secret] if is_api and scheme.lower() == "bearer":
            user_id = live_tokens(secret).values_list("user", flat=True).first()
        case _:
            user_id = request.session.get(SESSION_KEY)
    return str(user_id or address), settings.REQUESTS_PER_MINUTE


class RateMiddleware:
    def __init__(self, get_response: Callable[[HttpRequest], HttpResponseBase]) -> None:
        self.get_response = get_response
        self.tally = Tally()

    def __call__(self, request: HttpRequest) -> HttpResponseBase:
        (client, limit), (minute, second) = _client(request), divmod(int(time.time()), 60)
        if self.tally.admits(client, limit, minute):
            return self.get_response(request)
        words = f"Too many requests: the limit is {limit:,} a minute. Try again in {60 - second} seconds."
        is_page = "text/html" in request.headers.get("Accept", "")
        response = HttpResponse(words, "text/plain") if is_page else JsonResponse({"detail": words})
        response.status_code, response["Retry-After"] = 429, 60 - second
        return response
