"""Tell the access rules which requests only read."""

from collections.abc import Callable

from django.http import HttpRequest, HttpResponseBase

from facedb.access.reading import remembering


class ReadingMiddleware:
    def __init__(self, get_response: Callable[[HttpRequest], HttpResponseBase]) -> None:
        self.get_response = get_response

    def __call__(self, request: HttpRequest) -> HttpResponseBase:
        with remembering(request.method in ("GET", "HEAD")):
            return self.get_response(request)
