"""Read what is sent for a landmark import, whether one table or many files, into one table of placements."""

import io
import json
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, fields, replace
from itertools import accumulate, chain
from typing import IO, Any

import numpy as np
from django.core.files import File

from analytics.arrays import FloatArray
from facedb import limits
from facedb.errors import Refused
from facedb.intake import paths
from facedb.intake.paths import DEFAULT_PATTERN, clean_path, compile_pattern, stem
from facedb.intake.refusals import listing, refusing
from facedb.intake.staged import StagedFiles
from landmarking.errors import UnreadableFile
from landmarking.formats.landmark_table import (
    COLUMNS,
    IDENTIFIERS,
    LandmarkTable,
    has_subjects,
    joined_pieces,
    one_a_row,
)
from landmarking.formats.landmarks import HEAD_BYTES, SUFFIXES, Specimens, is_table, read_landmarks, tps
from landmarking.formats.landmarks.specimens import bare_name, combined
from landmarking.formats.landmarks.table import specimens_of
from landmarking.formats.tables import BadRows, Problem, Table, column_key, read_pieces
from landmarking.isolation import Lent, ReaderStopped, isolated, lent_file, stop_helpers

PARTS = (*paths.PARTS, "rater", "repeat")
TOOLS = {"cliniface": "Cliniface", "emotrics": "Emotrics"}
LARGE_BYTES = 20 * 10**6
CANNOT_READ = "Nothing was imported, because of these files:"


@dataclass(frozen=True)
class Found:
    """For landmark files, the lists and arrays have an entry for each placement. A table has none of them.

    places: what to call it in messages. hints: the scan that its file names, or None for a row of a table that names
    its subjects. The others are those of Specimens.
    """

    table: LandmarkTable
    formats: list[str]
    places: list[str] = field(default_factory=list)
    hints: list[str | None] = field(default_factory=list)
    descriptions: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    is_named: bool = True
    radii: FloatArray | None = None
    scales: FloatArray | None = None
    starts: Sequence[int] = (0,)  # the first placement of each file

    @property
    def tool(self) -> str:
        """The program that placed the points, where the format tells it."""
        return TOOLS.get(self.formats[0], "") if len(self.formats) == 1 else ""

    def located(self, problems: list[Problem]) -> list[Problem]:
        return sorted(_located(problems, self.places) if self.places else problems)

    def save(self, file: IO[bytes]) -> None:
        """Reading a large table takes longer than all else, so what was read is kept in place of the table."""
        table = self.table
        arrays: dict[str, Any] = {
            "radii": self.radii,
            "scales": self.scales,
            "points": table.points,
            "rows": table.rows,
            "is_absent": table.is_absent,
        }
        about = {each.name: getattr(self, each.name) for each in fields(self) if each.name not in {"table", *arrays}}
        of_table = {name: getattr(table, name) for name in ("columns", "landmarks", "unit")}
        conflicts = {key: [(p.row, p.message) for p in problems] for key, problems in table.conflicts.items()}
        details = table.details
        cells = {key: column.tolist() for key, column in details.cells.items()}
        texts = [about, of_table, conflicts, list(table.extra), details.name, details.headings, cells]
        arrays["texts"] = np.frombuffer(json.dumps([*texts, details.comma_is_decimal]).encode(), dtype=np.uint8)
        np.savez(file, allow_pickle=False, **{name: array for name, array in arrays.items() if array is not None})

    @classmethod
    def load(cls, file: IO[bytes]) -> "Found":
        with np.load(file) as stored:
            about, of_table, conflicts, extra, name, headings, cells, comma = json.loads(stored["texts"].tobytes())
            rows, shared = stored["rows"], dict[str, str]()
            cells = {key: [shared.setdefault(text, text) for text in texts] for key, texts in cells.items()}
            table = LandmarkTable(
                **{f"{role}s": cells.get(of_table["columns"].get(role), [""] * len(rows)) for role in IDENTIFIERS},
                **of_table,
                rows=rows,
                extra={key: cells[key] for key in extra},
                of_row=rows[:0],
                points=stored["points"],
                is_absent=stored.get("is_absent"),
                details=Table(name, headings, rows, {k: np.array(v, dtype=object) for k, v in cells.items()}, comma),
                conflicts={key: [Problem(*each) for each in problems] for key, problems in conflicts.items()},
            )
            return cls(table, **about, radii=stored.get("radii"), scales=stored.get("scales"))


def read_files(files: Sequence[File], pattern: str = "", rater: str = "") -> Found:
    """Raises Refused.

    pattern: what the names of the files, or of the specimens in them, are made of. rater: of those that name none.
    """
    if not files:
        raise Refused("Choose at least one file.")
    reached = [files[0].name or "The file"]
    try:
        sent = [(file.name, lent_file(file)) for file in files]
        return isolated(read_sent, sent, pattern, Lent(reached.append), rater)
    except ReaderStopped as error:
        raise Refused(f"{CANNOT_READ}\n{reached[-1]}: {error}") from error
    finally:
        if sum(file.size for file in files) > LARGE_BYTES:
            stop_helpers()  # the import needs the memory that the reader would keep


def read_sent(sent: list[tuple[str, IO[bytes]]], pattern: str, reach: Callable[[str], None], rater: str = "") -> Found:
    """Runs in a helper. reach: is told each file before it is read."""
    files = [File(file, name) for name, file in sent]
    expression = compile_pattern(pattern or DEFAULT_PATTERN, PARTS)
    if len(files) == 1 and (found := _one_table(files[0], pattern)):
        return found
    parts, places, problems = [], list[str](), list[Problem]()
    hints: list[str | None] = []
    conflicts: dict[str, list[Problem]] = defaultdict(list)
    for path, read in _each(files, pattern, reach):
        try:
            if isinstance(read, str):
                raise UnreadableFile(read)
            if isinstance(read, LandmarkTable):
                names, part = read.subjects, specimens_of(read)
                part = replace(part, ids=[path] * len(names), columns=part.columns | {"subject": names})
                hints += [None] * len(names)
                for key, found_in in read.conflicts.items():
                    conflicts[key] += [Problem(len(places) + 1, str(problem)) for problem in found_in]
            else:
                names, part = list(read.ids), _filed(path, read, expression, pattern)
                hints += part.columns.pop("file", [""] * len(names))
            parts.append(part)
            places += [path if len(names) == 1 else f"{path}, {name[:50]}" for name in names]
            if part.n_dimensions != parts[0].n_dimensions:
                raise UnreadableFile(f"It is in {part.n_dimensions}D, unlike {places[0]}. Import them apart.")
        except UnreadableFile as error:
            problems.append(Problem(len(problems), str(error), path))
    if problems:
        raise Refused(listing(CANNOT_READ, problems))
    if not parts:
        raise Refused("There is no landmark file among these.")
    with refusing(""):
        joined = combined(parts)
    rows = Table("The files", {}, np.arange(1, len(places) + 1), {}, comma_is_decimal=False)
    if "rater" in joined.columns:
        rater = rater or TOOLS.get(joined.format, "Imported")
        joined.columns["rater"] = [named or rater for named in joined.columns["rater"]]
    for key, texts in ({key: [""] * len(places) for key in conflicts} | joined.columns).items():
        rows = rows.with_column(key, texts)
    try:
        table = one_a_row(rows, joined.landmarks, joined.points, joined.unit, by_expression=True)
    except BadRows as error:
        raise Refused(listing(CANNOT_READ, _located(error.problems, places))) from error
    table = replace(table, conflicts=table.conflicts | conflicts, is_absent=joined.is_absent)
    formats = list(dict.fromkeys(part.format for part in parts))
    descriptions, notes = list(joined.descriptions), list(joined.notes[:20])
    starts = [0, *accumulate(len(part.ids) for part in parts[:-1])]
    return Found(
        table, formats, places, hints, descriptions, notes, joined.is_named, joined.radii, joined.scales, starts
    )


def _one_table(file: File, pattern: str) -> Found | None:
    """A table that names its subjects may be far larger than any other file, and is read piece by piece."""
    name = clean_path(file.name or "").rpartition("/")[2]
    if file.size > limits.MAX_TABLE_BYTES:
        if name.lower().endswith(".zip"):
            return None
        raise Refused(f"A table may be {limits.MAX_TABLE_BYTES // 10**6} MB at most. Split it.")
    with refusing(name):
        table = None if name.lower().endswith(".zip") else _of_subjects(name, file, pattern)
    return Found(table, ["csv"]) if table else None


def _of_subjects(name: str, file: IO[bytes], pattern: str) -> LandmarkTable | None:
    """None for a landmark file. That may be a table too, if it names no subject or only repeats its name."""
    file.seek(0)
    if not is_table(file.read(HEAD_BYTES)):
        return None
    file.seek(0)
    pieces = read_pieces(name, file, expect=COLUMNS, twins=True)
    first = next(pieces)
    if not has_subjects(first):
        return None
    table = joined_pieces(chain([first], pieces), dtype=np.float32, by_expression=True)
    if pattern and set(table.subjects) == {bare_name(name)}:
        return None
    return replace(table, of_row=table.of_row[:0].copy())


def _each(
    sent: Sequence[File], pattern: str, reach: Callable[[str], None]
) -> Iterator[tuple[str, LandmarkTable | Specimens | str]]:
    """Each file's table or specimens, or why it has none. In a zip, what is plainly no landmark file is passed over."""
    files = StagedFiles.at_hand(sent)
    yield from files.faults.items()
    named = {clean_path(file.name or "") for file in sent}
    chosen = [path for path in sorted(files) if path in named or path.lower().endswith(SUFFIXES)]
    # A .3df is mostly its mesh, which is not kept.
    if (
        sum(files.size(path) // (100 if path.lower().endswith(".3df") else 1) for path in chosen)
        > limits.MAX_TABLE_BYTES
    ):
        raise Refused(f"The files hold more than {limits.MAX_TABLE_BYTES // 10**6} MB. Split them.")
    for path in chosen:
        reach(path)
        try:
            data = files[path]
            yield path, _of_subjects(path.rpartition("/")[2], io.BytesIO(data), pattern) or read_landmarks(path, data)
        except UnreadableFile as error:
            yield path, str(error)


def _filed(path: str, found: Specimens, expression: re.Pattern[str], pattern: str) -> Specimens:
    """Say in columns whose each specimen is."""
    columns = {column_key(key): texts for key, texts in found.columns.items() if column_key(key)}
    names, bare = list(found.ids), bare_name(path)
    if images := tps.naming_images(found):
        names = [stem(clean_path(image)) for image in images]
    elif set(names) == {bare.rpartition("/")[2]} or (
        found.format == "tps" and len(names) == 1 and tps.only_counts(names)
    ):
        names = [bare] * len(names)  # its folders may be part of the pattern
    elif len(names) == 1 and found.format == "slicer":  # a point list's name is more often F than a subject's
        names = [bare]
    if found.format == "cliniface":  # an assessor who corrects its points is not an independent annotator
        assessors = columns.pop("rater", [])
        if len(names) > 1 and assessors:
            columns["rater"] = [f"Cliniface ({assessor})" if assessor else "Cliniface" for assessor in assessors]
    matches = [expression.search(name) for name in names]
    if None in matches:
        raise UnreadableFile(f"The name '{names[matches.index(None)][:100]}' does not fit the pattern {pattern}.")
    for part in expression.groupindex:
        columns[part] = [match[part].strip() for match in matches if match]
    return replace(found, ids=[path] * len(names), columns=columns)


def _located(problems: list[Problem], places: list[str]) -> list[Problem]:
    return [replace(problem, place=places[problem.row - 1]) for problem in problems]
