"""Refuse an address that holds NUL. PostgreSQL cannot even be asked for such a text."""

from collections.abc import Callable

from django.http import HttpRequest, HttpResponseBadRequest, HttpResponseBase


class AddressMiddleware:
    def __init__(self, get_response: Callable[[HttpRequest], HttpResponseBase]) -> None:
        self.get_response = get_response

    def __call__(self, request: HttpRequest) -> HttpResponseBase:
        if "\0" in request.path or "%00" in request.GET.urlencode():
            return HttpResponseBadRequest("The address holds a character that is not text.", "text/plain")
        return self.get_response(request)
