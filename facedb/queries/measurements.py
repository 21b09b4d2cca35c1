"""The measurements of scans, worked out from their landmarks and the protocol in force whenever they are asked for."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any
from uuid import UUID

import numpy as np

from analytics import groups
from analytics.arrays import BoolArray, FloatArray, IntArray, slices
from analytics.cohort import Cohort, in_words
from analytics.measurements import Measurement, measure
from analytics.measurements.norms import Norms
from analytics.measurements.readings import Reading
from analytics.palsy.expressions import are_at_rest
from facedb import access
from facedb.models import Centre, Scan, ScanKind, Study, Subject, User
from facedb.queries.analyses_cohort import STORED, load_cohort
from facedb.queries.current_points import current_annotations
from facedb.queries.protocols import current_protocol
from facedb.queries.records import BLOBS
from landmarking.formats.csv_writing import csv_lines

# Where no source is named, a scan is measured on the first of these kinds that has placed points on it.
PREFERENCE = {"transfer": -1, "consensus": 0, "person": 1, "assisted": 1, "model": 2, "tool": 3}
NO_NORMS = Norms({})


@dataclass(frozen=True, eq=False)
class Measured:
    """A row for each scan that has usable points. A subject's scans at rest come first, in the order of the visits.

    scans: each row's position in `cohort.scans`. values: (n_rows, n_measurements), with lengths in millimetres.
    """

    cohort: Cohort
    scans: IntArray
    values: FloatArray
    sources: list[str]
    norms: Norms

    def __len__(self) -> int:
        return len(self.scans)

    @property
    def measurements(self) -> tuple[Measurement, ...]:
        return self.cohort.measurements

    @property
    def names(self) -> list[str]:
        return [each.name for each in self.measurements]

    @cached_property
    def scan_ids(self) -> list[str]:
        return [(self.cohort.scans.keys or [])[index] for index in self.scans.tolist()]

    def factor(self, name: str) -> np.ndarray:
        return self.cohort.scans.factors.get(name, np.full(len(self.cohort.scans.subject), ""))[self.scans]

    def number(self, name: str) -> FloatArray:
        return self.cohort.scans.numbers.get(name, np.full(len(self.cohort.scans.subject), np.nan))[self.scans]

    @cached_property
    def is_at_rest(self) -> BoolArray:
        return are_at_rest(self.factor("expression"))

    @property
    def first_at_rest(self) -> IntArray:
        """One row for each subject, so that nobody counts twice."""
        rows = np.flatnonzero(self.is_at_rest)
        return rows[np.unique(self.cohort.scans.subject[self.scans[rows]], return_index=True)[1]]

    @cached_property
    def expected(self) -> tuple[FloatArray, FloatArray]:
        """The norms' means and SDs. Norms describe faces at rest."""
        ages = np.where(self.is_at_rest, self.number("age"), np.nan)
        return self.norms.expected(self.names, self.factor("sex"), ages)

    @cached_property
    def z_scores(self) -> FloatArray:
        return (self.values - self.expected[0]) / self.expected[1]

    def readings(self, row: int) -> list[Reading]:
        columns = np.array([each[row] for each in (self.values, *self.expected, self.z_scores)]).T
        found = []
        for each, numbers in zip(self.measurements, columns.tolist(), strict=True):
            value, mean, sd, z = (number if np.isfinite(number) else None for number in numbers)
            note = (
                self._why_no_value(row, each) if value is None else "" if z is not None else self._why_no_z(row, each)
            )
            found.append(Reading(each, value, mean, sd, z, note))
        return found

    def _why_no_value(self, row: int, each: Measurement) -> str:
        if each.rule.power and np.isnan(self.number("mm_per_unit")[row]):
            return "The scan has no scale"
        placed = np.isfinite(self.cohort.points[self.cohort.scan == self.scans[row], :, 0]).sum(axis=0)
        lacking = [name for name in dict.fromkeys(each.landmarks) if not placed[self.cohort.landmarks.index(name)]]
        return f"Needs {in_words(lacking)}" if lacking else "Its points coincide, or left and right are swapped"

    def _why_no_z(self, row: int, each: Measurement) -> str:
        if each.name not in self.norms.curves:
            return ""
        if not self.is_at_rest[row]:
            return "Norms are for faces at rest"
        return self.norms.why_none(each.name, str(self.factor("sex")[row]), self.number("age")[row])


def measure_scans(
    user: User,
    study: Study,
    centres: Sequence[Centre],
    *,
    subjects: Sequence[UUID] | None = None,
    kind: str = ScanKind.MESH,
    source: UUID | None = None,
    norms: Norms = NO_NORMS,
) -> Measured:
    """Measure every placement that the user may analyse, then average: over each person's repeats, then over people."""
    cohort = load_cohort(user, study, centres, kind, STORED, subjects=subjects).cohort
    wanted = np.array([not source or each.key.startswith(str(source)) for each in cohort.sources], dtype=bool)
    cohort = cohort.select(cohort.is_trusted & wanted[cohort.source] & np.isfinite(cohort.points).any(axis=(1, 2)))
    if not len(cohort):
        return Measured(cohort, cohort.scan, np.zeros((0, len(cohort.measurements))), [], norms)

    # People share a rank. Models and tools are never averaged: the first stands, and that is the active model.
    own = {each.key: (PREFERENCE[each.kind], i * each.is_automatic) for i, each in enumerate(cohort.sources)}
    places = [own[each.key.removesuffix("-assisted")] for each in cohort.sources]
    ranks = [sorted(set(places)).index(place) for place in places]
    rank = np.array(ranks)[cohort.source]
    best = np.full(len(cohort.scans.subject), rank.max())
    np.minimum.at(best, cohort.scan, rank)
    cohort = cohort.select(rank == best[cohort.scan])
    if not source:
        cohort = cohort.select(~_is_overruled(user, study, kind, cohort))

    scale = cohort.scans.numbers.get("mm_per_unit", np.full(len(best), np.nan))
    values = measure(cohort.measurements, cohort.points, cohort.landmarks, scale[cohort.scan], cohort.pairs)
    cell, first = groups.codes(cohort.scan, cohort.source)
    row, first_cell = groups.codes(cohort.scan[first])
    labels: list[list[str]] = [[] for _ in first_cell]
    for index, each in zip(row.tolist(), cohort.source[first].tolist(), strict=True):
        labels[index].append(cohort.sources[each].label)
    sources = [f"mean of {in_words(names)}" if len(names) > 1 else names[0] for names in labels]
    return Measured(
        cohort, cohort.scan[first][first_cell], groups.means(groups.means(values, cell), row), sources, norms
    )


def _is_overruled(user: User, study: Study, kind: str, cohort: Cohort) -> BoolArray:
    """Each consensus or correction is the last word on its scan, so of several only the newest stands."""
    position = {each.key.removesuffix("-assisted"): i for i, each in reversed(list(enumerate(cohort.sources)))}
    whose = np.array([position[each.key.removesuffix("-assisted")] for each in cohort.sources])[cohort.source]
    is_final = np.array([each.kind == "consensus" for each in cohort.sources])[whose]
    scans = cohort.scan[is_final][groups.codes(cohort.scan[is_final], whose[is_final])[1]]
    tied = {UUID((cohort.scans.keys or [])[scan]): scan for scan in np.flatnonzero(np.bincount(scans) > 1).tolist()}
    newest = np.full(len(cohort.scans.subject), -1)
    if tied and (version := current_protocol(study, kind)):
        for some in slices(len(tied), 5000):
            among = access.usable_annotations(user).filter(scan__in=list(tied)[some]).defer(*BLOBS)
            for key, annotation in current_annotations(among, version).items():
                newest[tied[key]] = position.get(str(annotation.source_id), -1)
    stands = whose == newest[cohort.scan]
    return np.asarray(~stands & np.isin(cohort.scan, cohort.scan[stands]))


def measure_subject(user: User, subject: Subject, **options: Any) -> Measured:
    return measure_scans(user, subject.centre.study, [subject.centre], subjects=[subject.pk], **options)


def readings_of(user: User, scan: Scan, *, source: UUID | None, norms: Norms) -> tuple[str, list[Reading]]:
    """Whose points a scan is measured on, and its readings; none where the user may analyse no points of it."""
    norms = norms if scan.kind == ScanKind.MESH else NO_NORMS
    measured = measure_subject(user, scan.visit.subject, kind=scan.kind, source=source, norms=norms)
    if str(scan.pk) not in measured.scan_ids:
        return "", []
    row = measured.scan_ids.index(str(scan.pk))
    return measured.sources[row], measured.readings(row)


def measurements_csv(measured: Measured, norms_name: str) -> Iterator[str]:
    """A row for each scan: who it is, each measurement, and the z-score of each that has norms."""
    scans, details = measured.cohort.scans, {}
    if len(measured):
        details = {"centre": measured.factor("centre"), "subject": measured.factor("subject")}
        details |= {"visit": measured.factor("visit"), "scan": np.array(measured.scan_ids)}
        details |= {name.replace(" ", "_"): measured.factor(name) for name in scans.factors if name not in details}
        details |= {"age_years" if name == "age" else name: measured.number(name) for name in scans.numbers}
    constant = {"norms": norms_name, "simulated": int(measured.cohort.is_simulated)}
    normed = [column for column, name in enumerate(measured.names) if name in measured.norms.curves]
    units = [{"°": "deg", "mm²": "mm2", "": "ratio"}.get(u := each.unit("mm"), u) for each in measured.measurements]
    headings = [f"{name} ({unit})" for name, unit in zip(measured.names, units, strict=True)]
    yield from csv_lines(
        [*details, "points_by", *constant, *headings, *(f"{measured.names[i]} (z)" for i in normed)], ()
    )
    numbers = np.column_stack([measured.values, measured.z_scores[:, normed]]).round(4) + 0.0
    pattern = ",%.4f" * numbers.shape[1] + "\r\n"
    people = zip(*(column.tolist() for column in details.values()), measured.sources, strict=True)
    for cells, row in zip(people, numbers, strict=True):
        # One format call for a row's numbers is several times faster than the csv module.
        start = next(csv_lines([*cells, *constant.values()], ()))[:-2]  # type: ignore[list-item]
        yield start + (pattern % tuple(row.tolist())).replace("nan", "")
