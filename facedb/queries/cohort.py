"""A cohort's coordinates and covariates, as a long table with a row per landmark."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any

import numpy as np
from django.db.models import Count, Exists, OuterRef, Q, QuerySet

from facedb import access
from facedb.models import Annotation, Centre, PointStatus, Purpose, Quality, ScanKind, Source, Study, User
from facedb.models.annotations import unpack
from landmarking.formats.tables import csv_lines

SUBJECT = "scan__visit__subject__"
# An allow-list: no dates, file names or free text leave with a cohort.
COLUMNS = {
    "centre": f"{SUBJECT}centre__name",
    "subject": f"{SUBJECT}pseudonym",
    "visit": "scan__visit__label",
    "scan": "scan_id",
    "expression": "scan__expression",
    "device": "scan__device",
    "quality": "scan__quality",
    "scale_basis": "scan__scale__basis",
    "age_years": "scan__visit__age_years",
    **{name: SUBJECT + name for name in ("sex", "ancestry", "diagnosis", "affected_side", "family", "zygosity")},
    "protocol": "protocol_version__name",
    "protocol_version": "protocol_version__version",
    "rater": "source__name",
    "rater_kind": "source__kind",
    "repeat": "repeat",
}
POINT_COLUMNS = ("landmark", "x_mm", "y_mm", "z_mm", "radius95_mm", "x_px", "y_px", "mm_per_px", "status")
RESERVED = frozenset({*COLUMNS, *POINT_COLUMNS, "assisted", "simulated", "x", "y", "z", "file", "date", "age", "id"})
STATUSES = [status.name.lower() for status in PointStatus]


@dataclass(frozen=True)
class Cohort:
    """No centres, or no sources, means all that the user may see."""

    user: User
    study: Study
    centres: Sequence[Centre] = ()
    sources: Sequence[Source] = ()
    kind: str = ScanKind.MESH

    def _chosen(self, annotations: QuerySet[Annotation]) -> QuerySet[Annotation]:
        chosen = annotations.filter(protocol_version__study=self.study, scan__kind=self.kind, superseded_by=None)
        # Work that was brought up to a new protocol version counts once, in that version.
        same_work = {name: OuterRef(name) for name in ("scan", "source", "repeat", "frame")}
        redone = Annotation.objects.filter(
            **same_work, protocol_version__created_at__gt=OuterRef("protocol_version__created_at")
        )
        chosen = chosen.filter(~Exists(redone))
        if self.centres:
            chosen = chosen.filter(scan__visit__subject__centre__in=self.centres)
        return chosen.filter(source__in=self.sources) if self.sources else chosen

    @property
    def annotations(self) -> QuerySet[Annotation]:
        return self._chosen(access.usable_annotations(self.user))

    def counts(self) -> dict[str, int]:
        """How many annotations each rule leaves out, in turn, and what remains."""
        consents = Q(scan__visit__subject__in=access.consenting(Purpose.ANALYSIS))
        counts = self._chosen(access.visible_annotations(self.user)).aggregate(
            n_all=Count("pk"),
            n_without_consent=Count("pk", filter=~consents),
            n_rejected=Count("pk", filter=Q(scan__quality=Quality.REJECTED) & consents),
        )
        counts |= self.annotations.aggregate(
            n_annotations=Count("pk"),
            n_subjects=Count("scan__visit__subject", distinct=True),
            n_unscaled=Count("pk", filter=Q(scan__kind=ScanKind.MESH, scan__scale=None)),
        )
        n_doubted = counts["n_all"] - counts["n_without_consent"] - counts["n_rejected"] - counts["n_annotations"]
        return counts | {"n_doubted": n_doubted}

    def csv(self) -> Iterator[str]:
        is_mesh = self.kind == ScanKind.MESH
        covariates = [covariate.name for covariate in self.study.covariates.all()]
        measures = ["x_mm", "y_mm", "z_mm", "radius95_mm"] if is_mesh else ["x_px", "y_px", "mm_per_px"]
        yield _line([*COLUMNS, "assisted", "simulated", *covariates, "landmark", *measures, "status"]) + "\r\n"
        names = {
            version.pk: [_line([name]) for name in version.protocol.names]
            for version in self.study.protocol_versions.all()
        }
        rows = self.annotations.order_by(
            *(COLUMNS[key] for key in ("centre", "subject", "visit", "scan", "rater", "repeat"))
        )
        stored = ("assisted_by", f"{SUBJECT}covariates", "scan__visit__covariates", "protocol_version")
        stored_points = ("scan__scale__mm_per_unit", "points", "radii95", "statuses")
        numbers = ",".join(["%.4f"] * 4 if is_mesh else ["%.3f", "%.3f", "%.6g"])
        for row in rows.values_list(*stored, *stored_points, *COLUMNS.values()).iterator(chunk_size=1000):
            assisted_by, of_subject, of_visit, version, mm_per_unit, points, radii, statuses, *cells = row
            flags = (int(assisted_by is not None), int(self.study.is_simulated))
            start = _line(chain(cells, flags, map((of_subject | of_visit).get, covariates)))
            statuses, scale = bytes(statuses), mm_per_unit or np.nan
            values = np.full((len(statuses), len(measures)), np.nan)
            values[:, :-1] = unpack(points).reshape(len(statuses), -1)
            if is_mesh:
                values[:, -1] = np.nan if radii is None else unpack(radii)
                values *= scale
            else:
                values[:, -1] = scale
            # One format call for all of an annotation's numbers is several times faster than the csv module.
            lines = ((numbers + "\n") * len(values) % tuple(values.ravel().tolist())).replace("nan", "").splitlines()
            labels = ["no_scale"] * len(STATUSES) if is_mesh and not mm_per_unit else STATUSES
            yield "".join(
                f"{start},{name},{line},{labels[status]}\r\n"
                for name, line, status in zip(names[version], lines, statuses, strict=True)
            )


def _line(cells: Iterable[Any]) -> str:
    return next(csv_lines(list(cells), ()))[:-2]
