"""Who placed what on whose scans, and what else a table says of those scans."""

import re
from collections.abc import Collection, Iterator, Sequence
from typing import Any, cast, get_args

import numpy as np
from numpy.typing import NDArray

from analytics import groups
from analytics.arrays import BoolArray, FloatArray, IntArray
from analytics.cohort import Cohort, Scans, Source, SourceKind, in_words, plural
from analytics.lazy import pd
from analytics.palsy.expressions import are_at_rest
from analytics.visits import places_in_time
from landmarking.errors import UnreadableFile
from landmarking.formats.cells import MISSING, PLAIN_NUMBER, plain_spelling
from landmarking.formats.landmark_table import Placements, placing_dates
from landmarking.formats.tables import Problem, Table

# Raters with such names are software, unless the caller or a `rater_kind` column says who is.
TOOL_NAMES = re.compile(
    r"(?<![a-z])(meshmonk|cliniface|facedb|emotrics|dlib|mediapipe|alpaca|cnn|model|tool|auto(matic|mated)?)(?![a-z])",
    re.IGNORECASE,
)
SCAN_ID = re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}")
YES = ("1", "true", "yes")
# Columns that describe a placement or a file rather than a subject.
NOT_COVARIATES = frozenset(
    {"rater_kind", "assisted", "simulated", "placed_on", "protocol", "protocol_version", "mm_per_px", "radius95_mm"}
    | {"status", "specimen", "file", "estimate", "has_estimates", "seen_in_training", "lacks_first_visit"}
)
# What FaceDB's own column `state` holds. Another table's may be a place.
STATES = frozenset({"used", "doubted", "failed"})
# As subgroups of such a table, these would add tests to the dashboards', and so change each corrected p.
NOT_ON_DASHBOARDS = ("quality", "scale_basis")
# These name groups even where they are coded as numbers, as REDCap and SPSS export them.
CATEGORIES = frozenset(
    {"centre", "visit", "site", "device", "family", "group", "diagnosis", "sex", "gender", "ancestry", "ethnicity"}
)


def placed_cohort(table: Table, found: Placements, tools: Collection[str] | None, **fields: Any) -> Cohort:
    subject = groups.codes(_codes(found.centres), _codes(found.subjects))[0]
    visit, is_guessed = _visits(table, found, subject)
    scan, first = _scans(found, subject, visit)
    kinds, cautions = _kinds(found, tools)
    source, first_of_source = groups.codes(_codes(found.raters, sort=False), _codes(kinds))
    sources = []
    for row in first_of_source:
        label = found.raters[row] or "the rater"
        label = assisted_label(label) if kinds[row] == "assisted" else label
        is_consensus = "rater_kind" in found.extra and found.extra["rater_kind"][row].casefold() == "consensus"
        sources.append(Source(label, label, cast(SourceKind, kinds[row]), is_consensus and kinds[row] == "assisted"))

    doubted, extra = None, dict(found.extra)
    if "state" in extra and set(extra["state"]) <= STATES:
        doubted = np.array(extra.pop("state")) == "doubted"
    if "scale_basis" in extra:  # which only FaceDB's exports have
        extra = {key: texts for key, texts in extra.items() if key not in NOT_ON_DASHBOARDS}
        cautions = (*cautions, *(_without_doubted(sources, source, scan) if doubted is None else ()))
    factors, numbers = {}, {}
    for key, texts in {"centre": found.centres, "visit": found.visits, **extra}.items():
        column = np.array(texts)
        if key in found.extra:
            column = np.where(np.isin(np.char.lower(column), list(MISSING)), "", column)
            if key not in NOT_COVARIATES:
                column, merged = _in_one_spelling(key, column)
                cautions += merged
        if (
            key not in NOT_COVARIATES
            and (known := set(column.tolist()) - {""})
            and (column == column[first][scan]).all()
        ):
            if key in CATEGORIES or len(known) <= 2 or (as_numbers := numbers_of(table, key, found)) is None:
                factors[key] = column[first]
                words = sorted(text for text in known if not PLAIN_NUMBER.fullmatch(text.replace(",", ".")))
                if key in found.extra and key not in CATEGORIES and 0 < 2 * len(words) < len(known):
                    cautions += (f"The column {key} counts as subgroups, because '{words[0][:40]}' is not a number.",)
            else:
                numbers[key] = as_numbers[first]
    labels = [
        " ".join(filter(None, (found.centres[i], found.subjects[i], found.visits[i], found.scans[i]))) for i in first
    ]
    order = np.argsort(_codes(found.repeats), kind="stable")
    placed_on = None
    if "placed_on" in found.extra:
        days = np.array(placing_dates(table, found), dtype="datetime64[D]")
        placed_on = np.where(np.isnat(days), np.nan, days.astype(float))[order]
    is_seen = _flags(found, "seen_in_training")
    trained_on = {
        sources[index].key: np.isin(np.arange(len(first)), scan[is_seen & (source == index)])
        for index in np.unique(source[is_seen])
    }
    fields["points"] = fields["points"][order]
    fields["values"] = {name: values[order] for name, values in fields.get("values", {}).items()}
    pseudonyms, lacking = [found.subjects[i] for i in first], _flags(found, "lacks_first_visit")[first]
    return Cohort(
        Scans(subject[first], labels, None, factors, numbers, pseudonyms, is_guessed[first], lacking),
        tuple(sources),
        scan[order],
        source[order],
        doubted=None if doubted is None else doubted[order],
        placed_on=placed_on,
        trained_on=trained_on,
        cautions=cautions,
        is_simulated="1" in found.extra.get("simulated", ()),
        **fields,
    )


def _without_doubted(sources: Sequence[Source], source: IntArray, scan: IntArray) -> Iterator[str]:
    for index, each in enumerate(sources):
        if each.kind == "model" and (n_scans := len(np.setdiff1d(scan, scan[source == index]))):
            yield (
                f"{each.label} has no points on {plural(n_scans, 'scan')}. If it doubted or failed there, its error "
                "from this file is too good: export with the doubted points."
            )


def _in_one_spelling(key: str, column: NDArray[np.str_]) -> tuple[NDArray[np.str_], tuple[str, ...]]:
    """Female and female are one subgroup. Codes such as Aa and AA may be two."""
    texts, codes, counts = np.unique(column, return_inverse=True, return_counts=True)
    usual: dict[str, str] = {}
    spelt, caution = texts.copy(), list[str]()
    for index in np.argsort(-counts, kind="stable").tolist():
        plain = plain_spelling(text := str(texts[index]))
        if key in ("sex", "affected_side", "zygosity") or (len(plain) > 2 and not re.search(r"\d", plain)):
            spelt[index] = usual.setdefault(plain, text)
            if spelt[index] != text and not caution:
                caution.append(f"In the column {key}, spellings such as '{text[:40]}' count as '{spelt[index][:40]}'.")
    return spelt[codes], tuple(caution)


def assisted_label(name: str) -> str:
    return f"{name.removesuffix(' (assisted)')} (assisted)"


def _kinds(found: Placements, tools: Collection[str] | None) -> tuple[list[str], tuple[str, ...]]:
    """Return each placement's kind of source, and what was assumed to get it."""
    raters, cautions = dict.fromkeys(found.raters), []
    if unknown := sorted(set(tools or ()) - set(raters)):
        raise UnreadableFile(f"The table has no rater '{unknown[0]}'. Its raters are {in_words(list(raters))}.")
    kinds = [kind.casefold() for kind in found.extra.get("rater_kind", [])]
    if tools is not None or not kinds:
        if tools is None and (tools := [rater for rater in raters if TOOL_NAMES.search(rater)]):
            # Where nobody else is left, the question must be how well the tools agree.
            tools = tools if len(tools) < len(raters) else []
            cautions += [f"Going by the name, {in_words(tools)} counts as software, not as an annotator."] * bool(tools)
        kinds = ["tool" if rater in tools else "person" for rater in found.raters]
    kinds = [
        "assisted" if is_assisted else kind if kind in get_args(SourceKind) else "tool"
        for kind, is_assisted in zip(kinds, _flags(found, "assisted"), strict=True)
    ]
    return kinds, tuple(cautions)


def _flags(found: Placements, key: str) -> BoolArray:
    return np.array([text.casefold() in YES for text in found.extra.get(key, [""] * len(found.raters))], dtype=bool)


def numbers_of(table: Table, key: str, found: Placements) -> FloatArray | None:
    """Return each placement's value in a column, if the table has it and it holds only numbers."""
    if key not in found.extra:
        return None
    code, first = groups.codes(_codes(found.extra[key], sort=False))
    problems: list[Problem] = []
    values = table.take(np.searchsorted(table.row_numbers, found.rows[first])).numbers(key, problems=problems)
    return None if problems else values[code]


def _visits(table: Table, found: Placements, subject: IntArray) -> tuple[IntArray, BoolArray]:
    """Number the visits by subject and in order of time: an analysis that takes one scan of each takes the first.

    Returns each placement's visit, and whether its place is a guess.
    """
    visit, first = groups.codes(subject, _codes(found.visits))
    if len(first) == groups.n_distinct(subject):
        return visit, np.zeros(len(visit), dtype=bool)
    years = np.full(len(first), np.nan)
    for key in ("age", "age_years"):
        if (column := numbers_of(table, key, found)) is not None:
            years = np.where(np.isnan(column[first]), years, column[first])
    labels, ages = [found.visits[row] for row in first], [None if age != age else age for age in years.tolist()]
    dates: Sequence[Any] = [None] * len(first)
    if table.find("visit_date"):
        dates = table.take(np.searchsorted(table.row_numbers, found.rows[first])).dates("visit_date")
    ends = np.cumsum(np.bincount(subject[first])).tolist()
    places = [
        place for own in map(slice, [0, *ends], ends) for place in places_in_time(labels[own], dates[own], ages[own])
    ]
    number = groups.codes(subject[first], np.array([place.rank for place in places]))[0]
    return number[visit], np.array([bool(place.unsure) for place in places])[visit]


def _scans(found: Placements, subject: IntArray, visit: IntArray) -> tuple[IntArray, IntArray]:
    """Number the scans by visit and name. Returns each placement's scan, and each scan's first placement.

    FaceDB's ids are random. Those scans go as on its dashboards: at rest first, and within a visit as the rows come.
    """
    if not all(map(SCAN_ID.fullmatch, set(found.scans))):
        return groups.codes(visit, _codes(found.scans))
    is_moving = ~are_at_rest(found.extra["expression"]) if "expression" in found.extra else np.zeros(len(visit))
    return groups.codes(subject, is_moving.astype(int), visit, _codes(found.scans, sort=False))


def _codes(texts: Sequence[str], *, sort: bool = True) -> IntArray:
    """Number texts in natural order, so that repeat 10 follows repeat 9, whatever the order of the rows."""
    codes, distinct = pd.factorize(np.array(texts, dtype=object))
    if not sort:
        return codes
    padded = [re.sub(r"\d+", lambda match: match[0].zfill(20), text) for text in distinct]
    return np.argsort(np.lexsort((distinct.astype(str), np.array(padded))))[codes]
