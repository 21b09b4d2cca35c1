"""A subject's measurements across visits, side by side."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from analytics.errors import NotEstimable
from analytics.figures import growth
from analytics.measurements import Measurement
from analytics.measurements.readings import Reading
from analytics.results import Figure
from facedb import access
from facedb.access.asymmetry import measurable_fits
from facedb.models import Scan, ScanKind, SourceKind, Subject, User
from facedb.queries.measurements import Measured
from facedb.queries.model_versions import active_first
from facedb.queries.scans import dense_arrays

VISITS_A_TABLE, DEFAULT_CHARTS, MAX_CHARTS, MAX_PROFILE = 4, 6, 24, 30


@dataclass(frozen=True)
class Column:
    """One scan at rest."""

    scan: Scan
    label: str
    source: str
    readings: list[Reading]
    asymmetry_mm: float | None

    @property
    def n_scored(self) -> int:
        return sum(each.z is not None for each in self.readings)

    @property
    def unusual(self) -> list[Reading]:
        return sorted((each for each in self.readings if each.is_unusual), key=lambda each: -abs(each.z or 0))

    @property
    def notes(self) -> list[str]:
        return list(dict.fromkeys(each.note for each in self.readings if each.note))


@dataclass(frozen=True)
class Row:
    measurement: Measurement
    readings: list[Reading]
    change: float | None  # from the first scan of all to the last


@dataclass(frozen=True)
class SubjectReport:
    user: User
    subject: Subject
    measured: Measured

    @cached_property
    def _scans(self) -> list[Scan]:
        scans = access.visible_scans(self.user).filter(visit__subject=self.subject, kind=ScanKind.MESH)
        return list(scans.select_related("visit", "scale"))

    @cached_property
    def _rows(self) -> list[int]:
        return np.flatnonzero(self.measured.is_at_rest).tolist()

    @cached_property
    def columns(self) -> list[Column]:
        by_id, columns = {str(scan.pk): scan for scan in self._scans}, list[Column]()
        for row in self._rows:
            scan = by_id[self.measured.scan_ids[row]]
            n_before = sum(each.scan.visit_id == scan.visit_id for each in columns)
            label = f"Visit {scan.visit.label}" + f", scan {n_before + 1}" * bool(n_before)
            source, readings = self.measured.sources[row], self.measured.readings(row)
            columns.append(Column(scan, label, source, readings, _asymmetry_mm(self.user, scan)))
        return columns

    @property
    def has_mixed_sources(self) -> bool:
        return len({column.source for column in self.columns}) > 1

    @property
    def n_left_out(self) -> int:
        return len(self._scans) - len(self.columns)

    @cached_property
    def tables(self) -> list[tuple[list[Column], list[Row]]]:
        """As many visits to a table as fit on paper."""
        values = self.measured.values[self._rows]
        changes = [float(each) if np.isfinite(each) else None for each in values[-1] - values[0]]
        tables = []
        for start in range(0, len(self.columns), VISITS_A_TABLE):
            columns = self.columns[start : start + VISITS_A_TABLE]
            cells = zip(self.measured.measurements, changes, *(column.readings for column in columns), strict=True)
            rows = [Row(each, readings, change) for each, change, *readings in cells]
            regions = [row.measurement.region for row in rows]
            tables.append((columns, sorted(rows, key=lambda row: regions.index(row.measurement.region))))
        return tables

    @cached_property
    def _most_unusual(self) -> list[int]:
        """The measurements that have a z-score, by its greatest size at any visit."""
        size = np.fmax.reduce(np.abs(self.measured.z_scores[self._rows]), axis=0)
        return np.argsort(-size, kind="stable")[: np.isfinite(size).sum()].tolist()

    @cached_property
    def profile(self) -> Figure | None:
        if not (shown := sorted(self._most_unusual[:MAX_PROFILE])):
            return None
        z = {each.label: self.measured.z_scores[row, shown] for each, row in zip(self.columns, self._rows, strict=True)}
        n_scored = len(self._most_unusual)
        title = "Z-scores" + f": the {len(shown)} largest of {n_scored}" * (len(shown) < n_scored)
        return Figure("z_scores", title, growth.z_profile([self.measured.names[index] for index in shown], z))

    def charts(self, names: Sequence[str] = ()) -> list[Figure]:
        """Growth charts of the named measurements; by default of the most unusual, or of one for each region."""
        measured, ages = self.measured, self.measured.number("age")[self._rows]
        if not np.isfinite(ages).any():
            return []
        values = measured.values[self._rows]
        shown = [index for index, name in enumerate(measured.names) if name in names][:MAX_CHARTS]
        shown = shown or self._most_unusual[:DEFAULT_CHARTS]
        if not shown and len(ages) > 1:
            firsts: dict[str, int] = {}
            for index in np.flatnonzero(np.isfinite(values).sum(axis=0) > 1).tolist():
                firsts.setdefault(measured.measurements[index].region, index)
            shown = list(firsts.values())[:DEFAULT_CHARTS]
        figures = []
        for index in shown:
            each = measured.measurements[index]
            curve = measured.norms.curve(each.name, self.subject.sex)
            plot = growth.growth_chart(curve, ages, values[:, index], each.unit("mm"), is_one_person=True)
            figures.append(Figure(f"growth_{index}", each.name, plot))
        return figures


def _asymmetry_mm(user: User, scan: Scan) -> float | None:
    """From the newest dense fit by a model whose points on this scan the user may analyse."""
    from landmarking.asymmetry.mapping import mirror_map  # slow to import
    from landmarking.mask import load_mask

    trusted = access.usable_annotations(user).filter(scan=scan, source__kind=SourceKind.MODEL)
    fits = measurable_fits(user).filter(scan=scan, model_version__in=trusted.values("source__model_version"))
    if scan.scale is None or (fit := fits.order_by(*active_first("model_version")).first()) is None:
        return None
    points, seen, triangles = dense_arrays(fit)
    if not np.array_equal(triangles, load_mask().triangles):
        return None
    try:
        return float(mirror_map(points * scan.scale.mm_per_unit, seen).rms())
    except NotEstimable:
        return None
