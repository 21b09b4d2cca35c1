"""The cephalometric analyses of any number of tracings."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from analytics.arrays import BoolArray, FloatArray
from analytics.cephalometry.skeleton import ANB, CLASS_I_ANB, skeletal_classes
from analytics.cohort import in_words
from analytics.measurements import Measurement, measure
from analytics.measurements.readings import Reading
from analytics.results import plain
from landmarking.cephalometry.norms import CitedNorms, classic_norms
from landmarking.formats.csv_writing import csv_lines
from landmarking.protocols import Protocol, load_protocol

COLUMNS = ("skeletal_class", "analysis", "measure", "unit", "value", "norm_mean", "norm_sd", "z", "estimate", "note")
UNITS = {"°": "deg", "mm²": "mm2", "": "ratio"}


def measurements_for(*protocols: Protocol) -> tuple[Measurement, ...]:
    """The protocols' own measurements, and the usual ones that they lack the landmarks for, which must say so."""
    usual = load_protocol("ceph31").measurements
    own = {each.name: each for protocol in protocols for each in protocol.measurements or usual}
    declined = {each.name for each in usual if any(set(each.landmarks) <= set(p.names) for p in protocols)} - set(own)
    found = {each.name: each for each in usual if each.name not in declined} | own
    regions = list(dict.fromkeys(each.region for each in found.values()))
    return tuple(sorted(found.values(), key=lambda each: regions.index(each.region)))


@dataclass(frozen=True, eq=False)
class Tracings:
    """points: (n, n_landmarks, 2), in any frame and facing either way; NaN where unplaced.

    mm_per_unit, sexes, ages: (n,), NaN or "" where unknown. estimated: (n, n_landmarks), guessed from a photograph.
    """

    landmarks: Sequence[str]
    points: FloatArray
    mm_per_unit: FloatArray
    sexes: Sequence[str]
    ages: FloatArray
    estimated: BoolArray
    measurements: Sequence[Measurement] = field(default_factory=measurements_for)
    norms: CitedNorms = field(default_factory=classic_norms)
    class_limits: Sequence[float] = CLASS_I_ANB

    @cached_property
    def _all(self) -> tuple[list[str], FloatArray]:
        """With a column of NaN for each landmark that only the measurements name."""
        names = list(dict.fromkeys([*self.landmarks, *(n for each in self.measurements for n in each.landmarks)]))
        more = np.full((len(self.points), len(names) - len(self.landmarks), 2), np.nan)
        return names, np.concatenate([self.points, more], axis=1)

    @cached_property
    def values(self) -> FloatArray:
        """(n, n_measurements)"""
        return measure(self.measurements, self._all[1], self._all[0], self.mm_per_unit)

    @cached_property
    def classes(self) -> NDArray[np.str_]:
        return skeletal_classes(self.points, self.landmarks, self.class_limits)

    @cached_property
    def _numbers(self) -> FloatArray:
        """(n, n_measurements, 4): the value, the norm's mean and SD, and z."""
        means, sds = self.norms.norms.expected([each.name for each in self.measurements], self.sexes, self.ages)
        return np.stack([self.values, means, sds, (self.values - means) / sds], axis=-1)

    @cached_property
    def _is_estimate(self) -> BoolArray:
        uses = np.array([np.isin(self.landmarks, each.landmarks) for each in self.measurements])
        return (self.estimated @ uses.T) & np.isfinite(self.values)

    def is_class_estimated(self, row: int) -> bool:
        return bool(self.estimated[row, np.isin(self.landmarks, ANB.landmarks)].any())

    def readings(self, row: int) -> list[Reading]:
        numbers = map(plain, self._numbers[row])
        columns = zip(self.measurements, numbers, self._notes(row), self._is_estimate[row].tolist(), strict=True)
        return [Reading(each, *values, note=note, is_estimate=flag) for each, values, note, flag in columns]  # type: ignore[misc]

    def _notes(self, row: int) -> list[str]:
        """Why each value, or else its norm, is missing."""
        names, points = self._all
        placed = dict(zip(names, np.isfinite(points[row, :, 0]).tolist(), strict=True))
        notes, norms = [], self.norms.norms
        for each, (has_value, has_norm) in zip(self.measurements, np.isfinite(self._numbers[row, :, :2]), strict=True):
            if has_value:
                is_owed = not has_norm and each.name in norms.curves
                notes.append(norms.why_none(each.name, self.sexes[row], self.ages[row]) if is_owed else "")
            elif lacking := [name for name in dict.fromkeys(each.landmarks) if not placed[name]]:
                notes.append(f"Needs {in_words(lacking)}")
            else:
                notes.append(
                    "Needs a scale" if each.rule.power and np.isnan(self.mm_per_unit[row]) else "Its points coincide"
                )
        return notes

    def csv(self, header: Sequence[str], identifiers: Iterable[Sequence[Any]]) -> Iterator[str]:
        """A row for each tracing and measure, after that tracing's identifiers."""
        yield from csv_lines([*header, *COLUMNS], ())
        labels = [_cells(each.region, each.name, UNITS.get(each.unit("mm"), "mm")) for each in self.measurements]
        rounded, pattern = self._numbers.round(4) + 0.0, "%.10g,%.10g,%.10g,%.10g\n" * len(labels)
        # Tracings that lack the same things have the same notes, and working those out is most of the work.
        notes: dict[tuple[Any, ...], list[str]] = {}
        for row, cells in enumerate(identifiers):
            start, known = _cells(*cells, str(self.classes[row])), np.isfinite(rounded[row, :, :2])
            age = None if np.isnan(self.ages[row]) else self.ages[row]
            key = (known.tobytes(), np.isfinite(self.points[row, :, 0]).tobytes(), self.sexes[row], age)
            if key not in notes:
                notes[key] = [note and _cells(note) for note in self._notes(row)]
            numbers = (pattern % tuple(rounded[row].ravel().tolist())).replace("nan", "").splitlines()
            columns = zip(labels, numbers, self._is_estimate[row].tolist(), notes[key], strict=True)
            yield "".join(f"{start},{label},{line},{flag:d},{note}\r\n" for label, line, flag, note in columns)


def _cells(*cells: Any) -> str:
    return next(csv_lines(list(cells), ()))[:-2]
