"""The kinds of response that a download is."""

from collections.abc import Iterable

from django.http import HttpResponse, HttpResponseBase, StreamingHttpResponse
from django.utils.http import content_disposition_header

BYTES = "application/octet-stream"
CSV = "text/csv; charset=utf-8"
XLSX = "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet"


def file_response(name: str, content: bytes, kind: str, *, is_simulated: bool = False) -> HttpResponse:
    disposition = content_disposition_header(True, f"{'simulated-' * is_simulated}{name}")
    return HttpResponse(content, content_type=kind, headers={"Content-Disposition": disposition})


def csv_response(stem: str, pieces: Iterable[str | bytes], is_simulated: bool) -> HttpResponseBase:
    disposition = content_disposition_header(True, f"{stem}{'-simulated' * is_simulated}.csv")
    return StreamingHttpResponse(pieces, content_type=CSV, headers={"Content-Disposition": disposition})
