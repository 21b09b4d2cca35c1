"""The paths of uploaded files, and the patterns that say what they are made of."""

import re
import unicodedata
from collections.abc import Sequence
from pathlib import PurePosixPath

from facedb.errors import Refused
from landmarking.formats import IMAGE_SUFFIXES, MESH_SUFFIXES, VIDEO_SUFFIXES

DEFAULT_PATTERN = "{subject}"
PARTS = ("subject", "visit", "expression")
MAX_WILDCARDS = 4  # each more multiplies the time that a name which does not match can take


def clean_path(name: str) -> str:
    """One spelling of a relative path, whichever system wrote it."""
    parts = unicodedata.normalize("NFC", name).replace("\\", "/").split("/")
    return "/".join(part for part in parts if part not in ("", ".", ".."))


def is_clutter(name: str) -> bool:
    """What operating systems leave in folders."""
    return any(part.startswith(".") or part in ("__MACOSX", "Thumbs.db", "desktop.ini") for part in name.split("/"))


def stem(name: str) -> str:
    path = PurePosixPath(name)
    return name[: -len(path.suffix)] if path.suffix.lower() in MESH_SUFFIXES + IMAGE_SUFFIXES + VIDEO_SUFFIXES else name


def tails(name: str) -> list[str]:
    """The ways a table may call a file, from its whole path down to its bare name."""
    parts = clean_path(name).casefold().split("/")
    paths = ["/".join(parts[start:]) for start in range(len(parts))]
    return list(dict.fromkeys(form for path in paths for form in (path, stem(path))))


def compile_pattern(pattern: str, parts: Sequence[str] = PARTS) -> re.Pattern[str]:
    """`{subject}`, `{visit}` and `{expression}` stand for parts of the end of a path, and `*` for any other part."""
    pieces = re.split(r"(\{[^{}]*\}|\*+)", stem(clean_path(pattern)))
    names = [piece[1:-1].strip().lower() for piece in pieces[1::2] if piece[0] == "{"]
    if "subject" not in names or len(set(names)) < len(names) or not set(names) <= set(parts):
        *others, last = (f"{{{part}}}" for part in parts[1:])
        raise Refused(f"The pattern needs {{subject}}, and may hold {', '.join(others)} and {last}, each once.")
    if len(pieces) // 2 > MAX_WILDCARDS:
        raise Refused(f"The pattern may have at most {MAX_WILDCARDS} placeholders and stars.")
    if "" in pieces[2:-1:2]:
        raise Refused("Put what separates the parts of a name, such as _ or /, between the pattern's placeholders.")
    expression = re.escape(pieces[0])
    for wildcard, literal in zip(pieces[1::2], pieces[2::2], strict=True):
        # The subject takes any extra separators: MM_118_2 is visit 2 of MM_118.
        name = wildcard[1:-1].strip().lower()
        greed = "" if name == "subject" else "?"
        expression += ("[^/]*?" if wildcard[0] == "*" else f"(?P<{name}>[^/]{{1,100}}{greed})") + re.escape(literal)
    return re.compile(rf"(?:^|/){expression}$", re.IGNORECASE)
