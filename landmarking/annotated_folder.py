"""A folder of scans and a table of their landmarks or ratings, as examples to train or evaluate on."""

import hashlib
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path, PurePosixPath

import numpy as np

from analytics.arrays import FloatArray
from analytics.cohort import in_words
from analytics.geometry.anatomy import pairs_by_suffix
from analytics.geometry.procrustes import mean_shape
from landmarking.engines.base import Example
from landmarking.errors import UnreadableFile
from landmarking.formats.landmark_table import COLUMNS, LandmarkTable, landmark_table, one_a_row
from landmarking.formats.scans import read_scan, suffixes_of
from landmarking.formats.tables import MISSING, BadRows, Problem, Table, read_table
from landmarking.placed import TOOL_NAMES
from landmarking.protocols import RATING, RATING_RANGE, Landmark, Protocol, builtin_protocols, load_protocol

SPLITS = {
    "": "", "train": "train", "training": "train", "validation": "validation", "val": "validation",
    "valid": "validation", "test": "test", "testing": "test", "dev": "test",
}  # fmt: skip
RATING_COLUMNS = ("symmetry", "rating")
SCALE_COLUMNS = ("mm_per_unit", "mm_per_px")


@dataclass(frozen=True)
class Annotated:
    file: Path
    example: Example
    split: str  # train, validation or test; "" where the table does not say


@dataclass(frozen=True)
class AnnotatedFolder:
    folder: Path
    table: Table
    found: LandmarkTable

    @classmethod
    def read(cls, folder: Path, table_file: Path, *, rated: bool = False) -> "AnnotatedFolder":
        """rated: the table has symmetry ratings, a row for each, in place of landmarks."""
        if not folder.is_dir():
            raise UnreadableFile(f"{folder} is not a folder.")
        table = read_table(table_file.name, table_file.read_bytes(), expect={*COLUMNS, *RATING_COLUMNS}, twins=True)
        return cls(folder, table, _ratings(table) if rated else landmark_table(table))

    def own_protocol(self, kind: str | None) -> Protocol:
        """The built-in protocol with the table's landmarks, or else a new one of just their names."""
        names, is_solid = self.found.landmarks, self.found.points.shape[2] == 3
        if self.found.points.shape[2] == 1:
            return RATING
        kind = kind or ("mesh" if is_solid else None)
        for protocol in map(load_protocol, builtin_protocols()):
            suits = kind in protocol.scan_kinds if kind else "mesh" not in protocol.scan_kinds
            if suits and set(protocol.names) == set(names):
                return protocol
        if not kind:
            raise ValueError("Say with --kind what the images are.")
        pairs = tuple((names[left], names[right]) for left, right in pairs_by_suffix(names))
        protocol = Protocol("own", (kind,), tuple(Landmark(name, name, "") for name in names), pairs)
        protocol.check()
        return protocol

    def raters(self, chosen: Collection[str] = ()) -> list[str]:
        """Whose points are averaged: those chosen, or everyone but software, unless there is nobody else."""
        found, everyone = self.found, list(dict.fromkeys(self.found.raters))
        if unknown := sorted(set(chosen) - set(everyone)):
            raise ValueError(f"The table has no rater '{unknown[0]}'. It has {in_words(everyone) or 'none'}.")
        kinds = dict(zip(found.raters, found.extra.get("rater_kind", ()), strict=False))
        people = [
            rater
            for rater in everyone
            if (kinds[rater].casefold() not in ("model", "tool") if kinds else not TOOL_NAMES.search(rater))
        ]
        return [rater for rater in everyone if rater in chosen] or people or everyone

    def scans(
        self, protocol: Protocol, kind: str, raters: Collection[str], mm_per_unit: float | None = None
    ) -> list[Annotated]:
        """One entry for each file, with the mean of the raters, who weigh equally. Raises BadRows with every fault."""
        found, name = self.found, self.table.name
        if found.points.shape[2] != protocol.n_dimensions(kind):
            raise UnreadableFile(
                f"{name} has {found.points.shape[2]} coordinates, which a {kind.replace('_', ' ')} has not."
            )
        if absent := [each for each in protocol.names if each not in found.landmarks]:
            raise UnreadableFile(f"{name} has no landmark '{absent[0]}' of protocol '{protocol.name}'.")
        problems: list[Problem] = []
        scales, columns = self._scales(kind, mm_per_unit, problems), [found.landmarks.index(n) for n in protocol.names]
        # A radius rides along as a last coordinate.
        values = np.concatenate([found.points, self._circle_radii(problems)[..., None]], axis=-1)[:, columns]
        if found.unit == "mm":
            values = values / scales[:, None, None]
        splits = self._splits(problems)
        subjects = [" ".join(filter(None, pair)) for pair in zip(found.centres, found.subjects, strict=True)]
        placements = defaultdict(list)
        for index, file in enumerate(self._files(kind, problems)):
            if file and found.raters[index] in raters:
                placements[file].append(index)

        scans, split_of, owner_of = [], dict[str, str](), dict[str, str]()
        for file, indices in placements.items():
            with file.open("rb") as opened:
                sha256 = hashlib.file_digest(opened, "sha256").hexdigest()
            for index in indices:
                row, subject = int(found.rows[index]), subjects[index]
                if owner_of.setdefault(sha256, subject) != subject:
                    problems.append(Problem(row, f"{file.name} is also a scan of {owner_of[sha256][:40]}"))
                elif split_of.setdefault(subject, splits[index]) != splits[index]:
                    problems.append(Problem(row, f"{subject[:40]} is in two splits; split by subject"))
            by_rater = [[index for index in indices if found.raters[index] == rater] for rater in raters]
            mean = mean_shape(np.array([mean_shape(values[own]) for own in by_rater if own]))
            first = indices[0]
            scale = float(scales[first]) if np.isfinite(scales[first]) else None
            example = Example(partial(read_scan, file, kind), mean[:, :-1], subjects[first], scale, mean[:, -1], sha256)
            scans.append(Annotated(file, example, splits[first]))
        if problems:
            raise BadRows(name, problems)
        return scans

    def _files(self, kind: str, problems: list[Problem]) -> list[Path | None]:
        """Find each placement's file in the folder, and never outside it, by as much of its path as tells it apart."""
        inside = defaultdict(list)
        for path in sorted(self.folder.rglob("[!.]*")):
            if path.suffix.lower() in suffixes_of(kind) and path.is_file():
                for key in {path.name.casefold(), path.stem.casefold()}:
                    inside[key].append(path)
        details, files, folders = self.found.details, list[Path | None](), dict[Path, tuple[str, ...]]()
        column = details.find("file", "filename", "file_name", "image", "path") or self.found.columns.get("scan")
        for row, text in zip(
            self.found.rows.tolist(), details.text(column) if column else self.found.subjects, strict=True
        ):
            parts = PurePosixPath(text.replace("\\", "/").casefold()).parts
            matches = inside.get(parts[-1], []) if parts else []
            for depth in range(2, len(parts) + 1):
                deeper = [m for m in matches if m.parts[-depth:][0].casefold() == parts[-depth]]
                matches = deeper or matches
            # A table may come from another machine, with other folders. Two of its paths are still two files.
            above = parts[-2::-1]
            if len(matches) == 1 and any(map(str.__ne__, folders.setdefault(matches[0], above), above)):
                problems.append(Problem(row, f"'{text[:80]}' and another path both lead to {matches[0]}"))
            elif len(matches) != 1:
                how_many = "several files" if matches else f"no {kind.replace('_', ' ')}"
                problems.append(Problem(row, f"{self.folder} has {how_many} named '{text[:80]}'"))
            files.append(matches[0] if len(matches) == 1 else None)
        return files

    def _scales(self, kind: str, given: float | None, problems: list[Problem]) -> FloatArray:
        found = self.found
        scales = np.full(len(found.rows), given or np.nan)
        if column := found.details.find(*SCALE_COLUMNS):
            stated = found.details.numbers(column, problems=problems)
            problems += [Problem(row, f"{column} must be above 0") for row in found.rows[stated <= 0].tolist()]
            problems += found.conflicts.get(column, [])
            scales = np.where(stated > 0, stated, scales)
        if found.unit == "mm" and kind == "mesh":
            return np.nan_to_num(scales, nan=1.0)
        if found.unit == "mm" and np.isnan(scales).any():
            raise UnreadableFile(
                f"{self.table.name} is in millimetres, and images are in pixels. "
                "Give the scale with --mm-per-unit, or in a column mm_per_px."
            )
        return scales

    def _splits(self, problems: list[Problem]) -> list[str]:
        details = self.found.details
        texts = details.text("split") if details.find("split") else [""] * len(details)
        texts = ["" if text.casefold() in MISSING else text.casefold() for text in texts]
        problems += self.found.conflicts.get("split", [])
        for row, text in zip(self.found.rows.tolist(), texts, strict=True):
            if text not in SPLITS or (not text and any(texts)):
                problems.append(Problem(row, f"split is '{text[:40]}', and must be train, validation or test"))
        return [SPLITS.get(text, "") for text in texts]

    def _circle_radii(self, problems: list[Problem]) -> FloatArray:
        found, table = self.found, self.table
        radii = np.full(found.points.shape[:2], np.nan)
        if table.find("circle_radius") and table.find("landmark"):
            codes, names = table.levels("landmark")
            columns = np.array([found.landmarks.index(name) for name in names])[codes]
            radii[found.of_row, columns] = table.numbers("circle_radius", problems=problems)
        return radii


def _ratings(table: Table) -> LandmarkTable:
    problems: list[Problem] = []
    ratings, (least, most) = table.numbers(table.require(*RATING_COLUMNS), problems=problems), RATING_RANGE
    beyond = table.row_numbers[(ratings < least) | (ratings > most)].tolist()
    table.report(problems + [Problem(row, f"a symmetry rating runs from {least} to {most}") for row in beyond], None)
    return one_a_row(table, RATING.names, ratings[:, None, None], "", remedy="a rater or a repeat column")


def subjects_of(scans: Sequence[Annotated]) -> set[str]:
    return {each.example.subject for each in scans}
