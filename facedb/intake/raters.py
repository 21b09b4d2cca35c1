"""The raters and repeats that a table names."""

from facedb.errors import Refused
from facedb.models import Source, SourceKind

KNOWN_TOOLS = ("meshmonk", "cliniface", "emotrics", "dlib", "mediapipe", "alpaca", "facedb", "model", "auto")


def likely_kind(name: str) -> str:
    return SourceKind.TOOL if name.casefold().startswith(KNOWN_TOOLS) else SourceKind.PERSON


def check_free(source: Source, kind: str) -> None:
    """A name stays with its kind of source, and only an account's own work goes under its name."""
    if source.kind != kind or source.user_id:
        taken = "an account" if source.user_id else f"a {source.kind}"
        raise Refused(f"'{source.name}' already names {taken} in this study. Give this {kind} another name.")


def repeat_numbers(texts: list[str]) -> list[int]:
    """Repeats as typed where they count from 1, and otherwise by their order: 0, 1, 2 or a, b, c."""
    distinct = sorted(set(texts), key=lambda text: (len(text), text))
    if all(text == "" or (text.isdecimal() and len(text) < 7 and int(text) > 0) for text in distinct):
        return [int(text or 1) for text in texts]
    rank = {text: number for number, text in enumerate(distinct, start=1)}
    return [rank[text] for text in texts]
