"""Scans and their placements as frames. Analyses, cohorts and exports read these, from live data or a dataset alike."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from django.db.models import CharField, QuerySet
from django.db.models.functions import Cast

from analytics import groups
from analytics.arrays import BoolArray, ByteArray, FloatArray, IntArray, slices
from analytics.cohort import MEAN_OF_ANNOTATORS
from analytics.lazy import pd
from facedb.access.datasets import withheld_names
from facedb.models import MemberState, PointStatus, ProtocolVersion, Study
from facedb.models.annotations import pack
from landmarking.protocols import Protocol

Rows = slice | IntArray
EVERY = slice(None)
# What is known of a scan, by its path from the scan. All but the age are text, and "" where unknown.
DETAILS = {
    "centre": "visit__subject__centre__name",
    "subject": "visit__subject__pseudonym",
    "visit": "visit__label",
    "expression": "expression",
    "device": "device",
    "quality": "quality",
    "scale_basis": "scale__basis",
    "age_years": "visit__age_years",
    **{
        name: f"visit__subject__{name}"
        for name in ("sex", "ancestry", "diagnosis", "affected_side", "family", "zygosity")
    },
}
# Of a scan: its subject had an earlier visit than any in the records, whose scan cannot be used.
LACKS_FIRST = "lacks_first_visit"
# Live data have these of each subject's first scan, placed or not, as first_age_years and so on.
OF_FIRST = ("age_years", "expression")
BLOBS = ("points", "statuses", "radii95", "iris_radii")
MEAN = {"id": "0" * 32, "name": MEAN_OF_ANNOTATORS, "kind": "consensus", "model_version": None}


@dataclass(frozen=True, eq=False)
class Records:
    """Ids are hex text. A subject's scans come together, those at rest first and in the order of the visits.

    version: the protocol on whose landmarks the arrays are given. protocols: all that the placements were made under.
    scans: id, subject_id, scale_id, mm_per_unit, split, LACKS_FIRST and DETAILS. Live data also have is_order_guessed.
    covariates: the study's own and its clinical grades, with a row for each scan. Numbers are float, the rest text.
    sources: id, name, kind, model_version. Of several models, the first is the one that analyses take by default.
    placements: id (None where a model failed), state, repeat, frame, assisted, day, the BLOBS that were read, and the
        positions of their scan, source and protocol. They are in the order of scan, source, repeat and frame.
    """

    version: ProtocolVersion
    protocols: Sequence[Protocol]
    scans: pd.DataFrame
    covariates: pd.DataFrame
    sources: pd.DataFrame
    placements: pd.DataFrame

    def __len__(self) -> int:
        return len(self.placements)

    @property
    def protocol(self) -> Protocol:
        return self.version.protocol

    @cached_property
    def scan(self) -> IntArray:
        return self.placements["scan"].to_numpy(dtype=int)

    @cached_property
    def source(self) -> IntArray:
        return self.placements["source"].to_numpy(dtype=int)

    @cached_property
    def subject_of_scan(self) -> IntArray:
        return np.asarray(pd.factorize(self.scans["subject_id"])[0])

    @cached_property
    def is_used(self) -> BoolArray:
        return np.asarray(self.placements["state"] == MemberState.USED)

    @cached_property
    def variables(self) -> pd.DataFrame:
        """All that a cohort can be chosen or stratified by, for each scan."""
        own = self.covariates.drop(columns=list(DETAILS), errors="ignore")
        return pd.concat([self.scans[list(DETAILS)], own], axis=1)

    def keep(self, rows: BoolArray) -> Records:
        """Return some placements, and the scans that they are on."""
        if rows.all() and groups.n_distinct(self.scan) == len(self.scans):
            return self
        scans, scan = np.unique(self.scan[rows], return_inverse=True)
        return replace(
            self,
            scans=self.scans.iloc[scans].reset_index(drop=True),
            covariates=self.covariates.iloc[scans].reset_index(drop=True),
            placements=self.placements[rows].assign(scan=scan).reset_index(drop=True),
        )

    def blocks(self) -> list[slice]:
        """Cut the placements into runs whose arrays are small."""
        return slices(len(self), 100_000 // len(self.protocol.names))

    def points(self, rows: Rows = EVERY) -> FloatArray:
        """(n, n_landmarks, 2 or 3) in each scan's own frame and unit, NaN where unplaced."""
        return self._unpacked("points", rows, "<f4", np.nan, self.version.n_dimensions)

    def statuses(self, rows: Rows = EVERY) -> ByteArray:
        return self._unpacked("statuses", rows, "u1", np.uint8(PointStatus.MISSING), 1)[..., 0]

    def radii95(self, rows: Rows = EVERY) -> FloatArray:
        return self._unpacked("radii95", rows, "<f4", np.nan, 1)[..., 0]

    def circle_radii(self, rows: Rows = EVERY) -> FloatArray:
        """(n, n_landmarks), NaN but for the centres of circles."""
        return self._unpacked("iris_radii", rows, "<f4", np.nan, 1)[..., 0]

    @cached_property
    def is_placed(self) -> BoolArray:
        """(n_placements, n_landmarks), from the statuses alone."""
        statuses = self.statuses()
        return np.asarray((statuses != int(PointStatus.MISSING)) & (statuses != int(PointStatus.NOT_VISIBLE)))

    @cached_property
    def unchanged(self) -> BoolArray:
        """(n_protocols, n_landmarks): whether each protocol defines a landmark as `protocol` does."""
        return np.array([~np.isin(self.protocol.names, self.protocol.changed_since(each)) for each in self.protocols])

    def _unpacked(self, column: str, rows: Rows, dtype: str, gap: Any, width: int) -> Any:
        chosen = self.placements.iloc[rows]
        values = np.full((len(chosen), len(self.protocol.names), width), gap)
        blobs, made_under = chosen[column].to_numpy(), np.where(chosen[column].notna(), chosen["protocol"], -1)
        for position in np.unique(made_under[made_under >= 0]).tolist():
            own, landmarks = np.flatnonzero(made_under == position), self.protocols[position].landmarks
            names = [each.name for each in landmarks if column != "iris_radii" or each.has_radius]
            kept = [i for i, name in enumerate(self.protocol.names) if self.unchanged[position, i] and name in names]
            taken = [names.index(self.protocol.names[i]) for i in kept]
            is_whole = kept == taken == list(range(values.shape[1]))
            for members in (own[some] for some in slices(len(own), 5000)):
                stored = np.frombuffer(b"".join(blobs[members]), dtype=dtype).reshape(len(members), len(names), width)
                values[members if is_whole else (members[:, None], kept)] = stored[:, taken]
        return values


def released(records: Records) -> Records:
    """Return them without the covariates that are withheld now. A dataset freezes those too, for a later release."""
    withheld = withheld_names(records.version.study) & set(records.covariates)
    return replace(records, covariates=records.covariates.drop(columns=list(withheld))) if withheld else records


def averaged(records: Records) -> Records:
    """Return one placement a scan: the mean over each source's repeats, and then over the sources."""
    frame = records.placements["frame"].to_numpy(dtype=int)
    cell, first = groups.codes(records.scan, frame, records.source)
    row, first_cell = groups.codes(records.scan[first], frame[first])
    placements = records.placements.iloc[first[first_cell]].reset_index(drop=True)
    assisted = np.bincount(row[cell], records.placements["assisted"].to_numpy(dtype=float)) > 0
    placed = groups.means(records.is_placed.astype(np.float32), row[cell]) > 0
    statuses = np.where(placed, PointStatus.PLACED, PointStatus.MISSING).astype(np.uint8)
    blobs: dict[str, Any] = {"statuses": [each.tobytes() for each in statuses], "radii95": None}
    circles = [landmark.has_radius for landmark in records.protocol.landmarks]
    for name, read in (("points", records.points), ("iris_radii", lambda: records.circle_radii()[:, circles])):
        if name in placements:
            blobs[name] = [pack(mean) or None for mean in groups.means(groups.means(read(), cell), row)]
    placements = placements.assign(source=0, protocol=0, repeat=1, day=np.nan, assisted=assisted, **blobs)
    # Models stay on the list for their dense fits.
    models = records.sources[records.sources["model_version"].notna()].to_dict("records")
    sources = pd.DataFrame([MEAN, *models], dtype=object)
    return replace(records, protocols=[records.protocol], sources=sources, placements=placements)


def frame_of(
    rows: QuerySet[Any], *, ids: Sequence[str] = (), texts: Sequence[str] = (), values: Sequence[str] = ()
) -> pd.DataFrame:
    """Ids and times come as text: making objects of them would take longer than the query."""
    found = rows.values_list(*(Cast(name, CharField()) for name in (*ids, *texts)), *values)
    frame = pd.DataFrame(list(found), columns=[*ids, *texts, *values], dtype=object)
    for name in ids:
        # PostgreSQL writes ids with hyphens, and SQLite without.
        if "-" in next(filter(None, frame[name]), ""):
            frame[name] = pd.Series([key and key.replace("-", "") for key in frame[name]], dtype=object)
    return frame


def positions(keys: Any, among: Any) -> IntArray:
    """Return where each key stands among distinct others, or -1."""
    return np.asarray(pd.Index(among, dtype=object).get_indexer(pd.Index(keys, dtype=object)))


def protocols_of(study: Study) -> dict[str, Protocol]:
    """The study's protocols by their version's id, oldest first."""
    return {each.pk.hex: each.protocol for each in study.protocol_versions.order_by("created_at", "version")}


def typed(values: Sequence[Any], *, is_number: bool) -> pd.Series:
    if is_number:
        return pd.Series(np.array(values, dtype=float))
    return pd.Series([value or "" for value in values], dtype=object)
