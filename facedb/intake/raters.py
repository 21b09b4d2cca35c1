"""The raters and repeats that a table names."""

import re

from facedb.errors import Refused
from facedb.models import Source, SourceKind
from landmarking.formats.cells import as_code
from landmarking.formats.landmark_table import Placements
from landmarking.placed import TOOL_NAMES, YES, assisted_label

LETTERS = "abcdefgh"
_COUNTED = re.compile(rf"(?P<word>[^\W\d_]*)[ _.#]*0*(?P<number>[1-9][0-9]{{0,5}})(st|nd|rd|th)?|[{LETTERS}]")


def named_raters(table: Placements, default: str) -> tuple[list[str], dict[str, str]]:
    """Each placement's rater, and each rater's likely kind. Only an independent annotator counts as a person."""
    names, kinds = [], {}
    stated = table.extra.get("rater_kind", [""] * len(table.raters))
    assisted = table.extra.get("assisted", [""] * len(table.raters))
    for rater, kind, flag in zip(table.raters, stated, assisted, strict=True):
        name, is_assisted = rater or default, flag.casefold() in YES
        names.append(name := assisted_label(name) if is_assisted else name)
        is_person = kind.casefold() == SourceKind.PERSON if kind else not TOOL_NAMES.search(name)
        kinds[name] = SourceKind.PERSON.value if is_person and not is_assisted else SourceKind.TOOL.value
    return names, kinds


def check_free(source: Source, kind: str) -> None:
    """A name stays with its kind of source, and only an account's own work goes under its name."""
    if source.kind != kind or source.user_id:
        taken = "an account" if source.user_id else f"a {source.kind}"
        raise Refused(f"'{source.name}' already names {taken} in this study. Give this {kind} another name.")


def repeat_numbers(texts: list[str]) -> tuple[list[int], dict[str, int]]:
    """Repeats by what they say where they count from 1: 2, T2 and b are all the second, with or without a first.

    Others, such as test and retest, or 0 and 1, have only their order among these. That is returned too.
    """
    distinct = sorted(set(texts), key=lambda text: (len(text), text))
    counted = {text: _COUNTED.fullmatch(as_code(text).casefold()) for text in distinct if text}
    if all(counted.values()) and len({match["word"] for match in counted.values() if match}) <= 1:
        said = {text: int(m["number"] or LETTERS.index(m[0]) + 1) for text, m in counted.items() if m}
        return [said.get(text, 1) for text in texts], {}
    rank = {text: number for number, text in enumerate(distinct, start=1)}
    return [rank[text] for text in texts], rank
