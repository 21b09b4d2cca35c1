"""Headers that every response carries."""

from collections.abc import Callable

from django.http import HttpRequest, HttpResponseBase

# The two inline styles that Plotly writes: an empty one, which it fills by script, and a heat map's sharp cells.
PLOTLY = (
    "'unsafe-hashes' 'sha256-47DEQpj8HBSa+/TImW+5JCeuQeRkm5NMpJWZG3hSuFU=' "
    "'sha256-AR/cKIZjWPcPmBUPDA6oti9XBiTbJvz0Cro2J1VzzS8='"
)
# Textures and clips are shown from blob: addresses, and Bootstrap draws its controls with data: images.
POLICY = (
    f"default-src 'none'; script-src 'self'; style-src 'self' {PLOTLY}; img-src 'self' blob: data:; "
    "connect-src 'self' blob:; media-src blob:; font-src 'self'; worker-src 'self'; form-action 'self'; "
    "base-uri 'none'; frame-ancestors 'none'"
)


class PolicyMiddleware:
    def __init__(self, get_response: Callable[[HttpRequest], HttpResponseBase]) -> None:
        self.get_response = get_response

    def __call__(self, request: HttpRequest) -> HttpResponseBase:
        response = self.get_response(request)
        response.headers.setdefault("Content-Security-Policy", POLICY)
        # Hospital computers are shared: nothing stays in the browser's cache unless a view says so.
        response.headers.setdefault("Cache-Control", "no-store")
        return response
