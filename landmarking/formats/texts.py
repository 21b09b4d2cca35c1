"""Bytes as text, and text as JSON."""

import json
import math
import re
from typing import Any

from analytics.lazy import dammit
from landmarking.errors import UnreadableFile
from landmarking.formats.polygons import check_count

MAX_DOCUMENT_BYTES = 50_000_000  # of JSON or XML, which take up to thirty times their size in memory
MAX_DEPTH = 32
# No database stores these, and no page can show them.
NOT_TEXT = re.compile("[\0\ud800-\udfff]")


def decoded(data: bytes) -> str:
    if not data:
        return ""  # the library would log a warning
    return dammit.UnicodeDammit(data, user_encodings=["utf-8", "windows-1252"]).unicode_markup or ""


def read_json(text: str | bytes, *, allow_nan: bool = False) -> Any:
    """Refuses what Python's reader lets through, but a database or a page cannot hold."""
    check_count(len(text), MAX_DOCUMENT_BYTES, "bytes of JSON")
    too_deep = UnreadableFile(f"Its JSON is nested more than {MAX_DEPTH} deep, which is the limit.")
    try:
        document = json.loads(text)
    except RecursionError:
        raise too_deep from None
    except ValueError as error:
        raise UnreadableFile(f"Its JSON is damaged or cut short ({error}).") from error
    level = [document]
    for _ in range(MAX_DEPTH + 1):
        below: list[Any] = []
        for value in level:
            if isinstance(value, dict | list):
                below += [*value, *value.values()] if isinstance(value, dict) else value
            elif isinstance(value, str):
                if NOT_TEXT.search(value):
                    raise UnreadableFile("Its JSON holds a character that is not text.")
            elif isinstance(value, float) and not (allow_nan or math.isfinite(value)):
                raise UnreadableFile("Its JSON holds a number that is not finite.")
        if not (level := below):
            return document
    raise too_deep
