"""Gather the frontal photographs of each visit into a set of eight, on the points that stand for each now."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any
from uuid import UUID

import numpy as np

from analytics.arrays import FloatArray, IntArray
from analytics.lazy import pd
from analytics.palsy.expressions import SLOT, expression_named
from analytics.palsy.face import IRISES, NAMES, SIDES
from analytics.palsy.sets import Sets
from facedb.models import Annotation, Centre, ScaleBasis, Scan, ScanKind, SourceKind, Study, User
from facedb.queries.current_points import PREFERENCE
from facedb.queries.protocols import current_protocol
from facedb.queries.records import Records
from facedb.queries.records_live import live_records

IRIS_COVARIATE = "iris_diameter_mm"


@dataclass(frozen=True, eq=False)
class Photographs:
    """One set of points for each of the records' scans. Every array has an entry for each scan.

    placement: its row in the records, or -1 where the scan has no usable points.
    """

    records: Records
    placement: IntArray
    faces: FloatArray
    iris_radii: FloatArray

    @classmethod
    def of(cls, records: Records) -> "Photographs | None":
        """None unless the records are of frontal photographs with the 68 points and both irises."""
        names = records.protocol.names
        if not len(records) or records.version.scan_kind != ScanKind.FRONTAL_PHOTO or not set(NAMES) <= set(names):
            return None
        order = [names.index(name) for name in NAMES]
        points = records.points()[:, order]
        rows = _best_first(records, np.flatnonzero(records.is_used & np.isfinite(points).any(axis=(1, 2))))
        placement = np.full(len(records.scans), -1)
        placement[records.scan[rows[::-1]]] = rows[::-1]
        faces, radii = points[placement], records.circle_radii(placement)[:, order][:, IRISES]
        faces[placement < 0] = np.nan
        return cls(records, placement, faces, radii)

    def position(self, scan_id: UUID) -> int | None:
        """Of a scan that has usable points."""
        found = np.flatnonzero((self.records.scans["id"] == scan_id.hex) & (self.placement >= 0))
        return int(found[0]) if len(found) else None

    def source(self, position: int) -> "pd.Series[Any]":
        """The `name` and `kind` of whoever placed a scan's points."""
        return self.records.sources.iloc[self.records.source[self.placement[position]]]

    def by_visit(self) -> dict[tuple[str, str], IntArray]:
        """By subject's id and visit's label, the position of each expression's scan, or -1. A retake wins."""
        found: dict[tuple[str, str], IntArray] = defaultdict(lambda: np.full(len(SLOT), -1))
        scans = self.records.scans[self.placement >= 0]
        slots = {name: SLOT.get(expression_named(name) or "") for name in scans["expression"].unique()}
        table = scans[["subject_id", "visit"]].assign(slot=scans["expression"].map(slots)).dropna()
        retaken = scans["id"][table.index[table.duplicated(keep=False)]]
        made = Scan.objects.only("created_at").in_bulk(retaken.tolist())
        moments = retaken.map({pk.hex: each.created_at.timestamp() for pk, each in made.items()})
        for position, subject, visit, slot in table.loc[moments.reindex(table.index).sort_values().index].itertuples():
            found[subject, visit][int(slot)] = position
        return dict(found)

    def sets(self, members: Sequence[IntArray]) -> Sets:
        """members: for each set, what `by_visit` gives."""
        positions, scans = np.array(members, dtype=int).reshape(-1, len(SLOT)), self.records.scans
        is_there, any_one = positions >= 0, positions.max(axis=1)
        is_measured = scans["scale_basis"].isin([ScaleBasis.MEASURED, ScaleBasis.DECLARED]).to_numpy()
        scale = np.where(is_measured, scans["mm_per_unit"].to_numpy(dtype=float), np.nan)
        iris_mm = self.records.covariates.get(IRIS_COVARIATE, pd.Series(np.nan, index=scans.index))
        iris_mm = pd.to_numeric(iris_mm, errors="coerce").where(lambda mm: mm > 0)
        return Sets(
            faces=np.where(is_there[..., None, None], self.faces[positions], np.nan),
            iris_radii=np.where(is_there[..., None], self.iris_radii[positions], np.nan),
            mm_per_pixel=np.where(is_there, scale[positions], np.nan),
            iris_mm=iris_mm.to_numpy(dtype=float)[any_one],
            affected=pd.Index(SIDES).get_indexer(pd.Index(scans["affected_side"]))[any_one],
        )


def _best_first(records: Records, rows: IntArray) -> IntArray:
    """In the order of `current_annotations`: by kind of source, the active model first, and else the newest."""
    kinds = records.sources["kind"].to_numpy()[records.source[rows]]
    table = pd.DataFrame({"scan": records.scan[rows], "rank": pd.Index(PREFERENCE).get_indexer(pd.Index(kinds))})
    table["model"] = np.where(kinds == SourceKind.MODEL, records.source[rows], 0)
    tied = records.placements["id"].iloc[rows][table.duplicated(keep=False).to_numpy()].tolist()
    made = {pk.hex: each.created_at for pk, each in Annotation.objects.only("created_at").in_bulk(tied).items()}
    table["age"] = [-made[key].timestamp() if key in made else 0 for key in records.placements["id"].iloc[rows]]
    return rows[table.sort_values(["rank", "model", "age"]).index]


def live_photographs(
    user: User, study: Study, centres: Sequence[Centre], subjects: Sequence[UUID] | None = None
) -> Photographs | None:
    if (version := current_protocol(study, ScanKind.FRONTAL_PHOTO)) is None:
        return None
    return Photographs.of(live_records(user, version, centres, blobs=("points", "iris_radii"), subjects=subjects))
