"""A dataset as it may leave: who each placement is, and its coordinates in each frame."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import replace
from functools import cached_property
from typing import Any
from uuid import UUID

import numpy as np

from analytics import groups
from analytics.arrays import BoolArray, FloatArray
from analytics.cephalometry.skeleton import ESTIMATE_NOTE
from analytics.cohort import plural
from analytics.lazy import pd
from analytics.results import SIMULATED
from facedb.exports.allow_list import COLUMNS, RESERVED, Column, undated_visits
from facedb.exports.orders import slug
from facedb.exports.superimposed import Superimposed
from facedb.models import Dataset, ScanKind
from facedb.queries.analyses_cohort import trained_on
from facedb.queries.records import LACKS_FIRST, Records, Rows
from landmarking.cohorts import usual_unit

SPECIMEN = Column("specimen", "string", "The placement's name, the same in every file of this dataset")
HAS_ESTIMATES = Column("has_estimates", "integer", f"1 where some points are estimates. {ESTIMATE_NOTE}")


class Contents:
    """`records` are the placements that are written. `notes` gathers what their reader must know.

    covariates: the names of those that may leave. progress: told of each share of a table that has been written.
    """

    def __init__(
        self,
        dataset: Dataset,
        records: Records,
        covariates: Collection[str],
        *,
        with_doubted: bool = False,
        progress: Callable[[float], None] = lambda share: None,
    ) -> None:
        self.dataset, self.protocol, self.progress = dataset, records.protocol, progress
        self.is_mesh, self.with_doubted = dataset.scan_kind == ScanKind.MESH, with_doubted
        self._everything, self._shown = records, records.is_used | with_doubted
        records = records.keep(self._shown)
        self.records = replace(
            records,
            scans=records.scans.assign(visit=undated_visits(records)),
            covariates=records.covariates[[name for name in records.covariates if name in covariates]],
        )
        self.mm_per_unit = records.scans["mm_per_unit"].to_numpy(dtype=float)[records.scan]
        self.notes = [SIMULATED] * dataset.study.is_simulated + [ESTIMATE_NOTE] * self.has_estimates
        if n_doubted := int((~self._everything.is_used).sum()):
            doubted = f"{plural(n_doubted, 'placement')} that a model doubted or failed at"
            self.notes.append(
                f"Included: {doubted}. For anything but its accuracy, keep only the rows whose state is used."
                if with_doubted
                else f"Left out: {doubted}, so its accuracy from this file is too good. Ask for them to score it."
            )

    def __len__(self) -> int:
        return len(self.records)

    def blocks(self) -> Iterator[slice]:
        for rows in self.records.blocks():
            yield rows
            self.progress((rows.stop - rows.start) / len(self))

    @cached_property
    def estimates(self) -> BoolArray:
        """(n_sources, n_landmarks): the points that a photograph cannot show."""
        named = (self.protocol.estimates(self.dataset.scan_kind, kind) for kind in self.records.sources["kind"])
        return np.array([[name in names for name in self.protocol.names] for names in named], dtype=bool)

    @cached_property
    def has_estimates(self) -> bool:
        return bool(self.estimates[np.unique(self.records.source)].any())

    @cached_property
    def columns(self) -> list[Column]:
        """Those that say who and what a placement is."""
        absent = {
            "state": not self.with_doubted,
            LACKS_FIRST: not self.records.scans[LACKS_FIRST].any(),
            "frame": not self.records.placements["frame"].any(),
            "seen_in_training": self.records.sources["model_version"].iloc[self.records.source].isna().all(),
        }
        own = [
            Column(name, "number" if values.dtype.kind == "f" else "string", f"The study's covariate or grade {title}")
            for name, (title, values) in zip(self._covariate_names, self.records.covariates.items(), strict=True)
        ]
        return [*(column for column in COLUMNS.values() if not absent.get(column.name)), *own]

    @cached_property
    def _covariate_names(self) -> list[str]:
        return distinct((slug(str(name), "_").lower() or "grade" for name in self.records.covariates), taken=RESERVED)

    @cached_property
    def _of_scans(self) -> dict[str, Any]:
        scans, covariates = self.records.scans, self.records.covariates
        found = {column.name: scans[column.name].to_numpy() for column in COLUMNS.values() if column.name in scans}
        keys = [f"{k[:8]}-{k[8:12]}-{k[12:16]}-{k[16:20]}-{k[20:]}" for k in scans["id"].tolist()]
        found |= {"scan": np.array(keys, dtype=object), LACKS_FIRST: scans[LACKS_FIRST].to_numpy(dtype=int)}
        return found | {
            name: covariates[own].to_numpy() for name, own in zip(self._covariate_names, covariates, strict=True)
        }

    @cached_property
    def _is_seen(self) -> BoolArray:
        """Which placements are a model's, on a subject whom it has seen in training."""
        records, seen = self.records, np.zeros(len(self), dtype=bool)
        keys = [str(UUID(key)) for key in records.sources["id"]]
        for key, scans in trained_on(records).items():
            seen |= (records.source == keys.index(key)) & scans[records.scan]
        return seen

    def who(self, columns: Iterable[Column], rows: Rows) -> dict[str, Any]:
        """Return some of `columns`, SPECIMEN and HAS_ESTIMATES for some placements, as arrays."""
        records, placements = self.records, self.records.placements.iloc[rows]
        scan, source, n = records.scan[rows], records.source[rows], len(placements)
        values: dict[str, Callable[[], Any]] = {
            "specimen": lambda: self.specimens[rows],
            "protocol": lambda: np.full(n, records.version.name, dtype=object),
            "protocol_version": lambda: np.full(n, records.version.version),
            "rater": lambda: records.sources["name"].to_numpy()[source],
            "rater_kind": lambda: records.sources["kind"].to_numpy()[source],
            "assisted": lambda: placements["assisted"].to_numpy(dtype=int),
            "seen_in_training": lambda: self._is_seen[rows].astype(int),
            "simulated": lambda: np.full(n, int(self.dataset.study.is_simulated)),
            "has_estimates": lambda: self.estimates.any(axis=1).astype(int)[source],
            **{name: placements[name].to_numpy for name in ("repeat", "frame", "state")},
        }
        return {
            column.name: values[column.name]() if column.name in values else self._of_scans[column.name][scan]
            for column in columns
        }

    @cached_property
    def specimens(self) -> np.ndarray:
        """Such as A_007_scan1_R1_2. In some formats, only this name can say what is simulated or estimated."""
        records = self.records
        numbers = groups.positions(records.subject_of_scan) + 1
        parts = zip(records.scans["centre"], records.scans["subject"], numbers.tolist(), strict=True)
        start = "simulated_" * self.dataset.study.is_simulated
        scans = distinct(f"{start}{slug(centre) or 'centre'}_{slug(subject)}_scan{n}" for centre, subject, n in parts)
        raters = distinct(slug(name) or "rater" for name in records.sources["name"])
        ends = ["_estimate" * bool(marks.any()) for marks in self.estimates]
        rows = records.placements[["scan", "source", "repeat", "frame"]].itertuples(index=False)
        names = (f"{scans[a]}_{raters[b]}_{repeat}{f'_f{f}' * bool(f)}{ends[b]}" for a, b, repeat, f in rows)
        return np.fromiter(names, dtype=object, count=len(records))

    def unit(self, frame: str) -> str:
        """Images are superimposed in the dashboards' unit."""
        if frame == "procrustes":
            return ""
        if self.is_mesh:
            return "mm"
        return "px" if frame == "raw" else usual_unit(self._everything.scans["mm_per_unit"].to_numpy(dtype=float))

    def decimals(self, frame: str) -> int:
        return 8 if frame == "procrustes" else 3 if frame == "raw" and not self.is_mesh else 4

    def points(self, frame: str, rows: Rows) -> FloatArray:
        """Raises NotEstimable where the placements cannot be superimposed."""
        if frame == "head":
            return self.superimposed.in_head_frame(rows)
        if frame == "procrustes":
            return self.superimposed.shapes(rows)
        points = self.records.points(rows)
        return np.multiply(points, self.mm_per_unit[rows, None, None], out=points) if self.is_mesh else points

    @cached_property
    def superimposed(self) -> Superimposed:
        return Superimposed(self._everything, self._shown, self.unit("head"), self.notes)


def distinct(names: Iterable[str], *, taken: Collection[str] = ()) -> list[str]:
    """Number the names that repeat in any letter case, which SPSS and many file systems do not tell apart."""
    seen, found = {name.casefold() for name in taken}, []
    for name in names:
        free, number = name, 1
        while free.casefold() in seen:
            free = f"{name}_{(number := number + 1)}"
        seen.add(free.casefold())
        found.append(free)
    return found


def frame_from(columns: Iterable[Column], arrays: dict[str, Any]) -> pd.DataFrame:
    kinds: dict[str, Any] = {"string": object, "integer": "int64", "number": "float64"}
    return pd.DataFrame({each.name: pd.Series(arrays[each.name], dtype=kinds[each.type]) for each in columns})
