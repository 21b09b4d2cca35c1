"""The raters and repeats that a table names."""

from facedb.errors import Refused
from facedb.models import Source, SourceKind
from landmarking.formats.landmark_table import Placements
from landmarking.placed import TOOL_NAMES, YES, assisted_label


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


def repeat_numbers(texts: list[str]) -> list[int]:
    """Repeats as typed where they count from 1, and otherwise by their order: 0, 1, 2 or a, b, c."""
    distinct = sorted(set(texts), key=lambda text: (len(text), text))
    if all(text == "" or (text.isdecimal() and len(text) < 7 and int(text) > 0) for text in distinct):
        return [int(text or 1) for text in texts]
    rank = {text: number for number, text in enumerate(distinct, start=1)}
    return [rank[text] for text in texts]
