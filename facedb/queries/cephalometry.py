"""The cephalometric analyses of a study's radiographs and lateral photographs, worked out when they are asked for."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any
from uuid import UUID

import numpy as np
from django.db.models import Q, QuerySet
from django.shortcuts import get_object_or_404

from analytics.measurements import Measurement
from analytics.measurements.norms import Curve
from facedb import access
from facedb.access.cephalometry import cephalometric_norms
from facedb.models import Annotation, NormSet, ProtocolVersion, Scan, ScanKind, Study, Track, User
from facedb.queries.annotate_drafts import Placement
from facedb.queries.current_points import current_annotations
from facedb.queries.protocols import protocols_in_force
from facedb.queries.transfers import outdated_transfers
from landmarking.cephalometry.norms import CitedNorms, classic_norms, own_norms
from landmarking.cephalometry.tracings import Tracings, measurements_for

KINDS = (ScanKind.RADIOGRAPH, ScanKind.LATERAL_PHOTO)
CLASSIC = "classic"
MAX_NAMED = 500
CSV_HEADER = (
    "centre", "subject", "visit", "scan", "kind", "expression", "sex", "age_years", "points_by", "soft_tissue_by",
    "scale_basis", "norms", "simulated", "transfer_outdated",
)  # fmt: skip


def lateral_protocols(study: Study) -> list[ProtocolVersion]:
    return [version for version in protocols_in_force(study) if version.scan_kind in KINDS]


def study_measurements(study: Study) -> tuple[Measurement, ...]:
    return measurements_for(*(version.protocol for version in lateral_protocols(study)))


def cited(norm_set: NormSet | None) -> CitedNorms:
    if norm_set is None:
        return classic_norms()
    return own_norms(norm_set.name, norm_set.citation, (Curve(**each) for each in norm_set.curves), norm_set.mapping)


def chosen_norms(user: User, study: Study, choice: UUID | str | None) -> CitedNorms:
    """The norms that were asked for by id or as CLASSIC; or else the study's newest, or else the classic ones."""
    own = cephalometric_norms(user).filter(study=study)
    return cited(None if choice == CLASSIC else get_object_or_404(own, pk=choice) if choice else own.first())


@dataclass(frozen=True)
class Traced:
    """A scan's points. A photograph has `soft` ones of its own, which go before those of its skeletal annotation."""

    scan: Scan
    skeletal: Annotation | None
    soft: Annotation | None

    @property
    def annotations(self) -> list[Annotation]:
        return [each for each in (self.skeletal, self.soft) if each]

    @property
    def points_by(self) -> str:
        return str(self.annotations[0].source)

    @property
    def soft_tissue_by(self) -> str:
        return str(self.annotations[-1].source)


@dataclass(frozen=True)
class Analysed:
    """Scans of one kind, each on the points that stand for it now. source: whose skeletal points to take instead."""

    user: User
    study: Study
    kind: str
    scans: QuerySet[Scan]
    norms: CitedNorms = field(default_factory=classic_norms)
    source: UUID | None = None

    @cached_property
    def versions(self) -> tuple[ProtocolVersion | None, ProtocolVersion | None]:
        """The protocols in force for the skeleton, and for a photograph's soft tissue."""
        by_track = {version.track: version for version in protocols_in_force(self.study, self.kind)}
        if self.kind == ScanKind.RADIOGRAPH:
            return by_track.get(""), None
        return by_track.get(Track.SKELETAL), by_track.get("")

    @cached_property
    def rows(self) -> list[Traced]:
        scans = self.scans.filter(kind=self.kind, visit__subject__centre__study=self.study)
        order = ("visit__subject__centre__name", "visit__subject__pseudonym", "visit__label", "created_at")
        listed = list(scans.select_related("visit__subject__centre", "scale").order_by(*order))
        # Given a few ids, PostgreSQL starts from them.
        usable = access.usable_annotations(self.user).filter(scan__in=listed if len(listed) <= MAX_NAMED else scans)
        chosen = usable.filter(Q(source=self.source) if self.source else Q())
        skeletal, soft = (
            current_annotations(annotations, version) if version else {}
            for annotations, version in zip((chosen, usable), self.versions, strict=True)
        )
        return [
            Traced(scan, skeletal.get(scan.pk), soft.get(scan.pk))
            for scan in listed
            if scan.pk in skeletal or (scan.pk in soft and not self.source)
        ]

    @cached_property
    def tracings(self) -> Tracings:
        protocols = [version.protocol for version in self.versions if version]
        names = list(dict.fromkeys(name for protocol in protocols for name in protocol.names))
        points = np.full((len(self.rows), len(names), 2), np.nan)
        estimated = np.zeros(points.shape[:2], dtype=bool)
        for version, role in zip(self.versions, ("skeletal", "soft"), strict=True):
            if version:
                self._fill(version, [getattr(each, role) for each in self.rows], names, points, estimated)
        visits = [each.scan.visit for each in self.rows]
        return Tracings(
            names,
            points,
            np.array([each.scan.scale and each.scan.scale.mm_per_unit for each in self.rows], dtype=float),
            [visit.subject.sex for visit in visits],
            np.array([visit.age_years for visit in visits], dtype=float),
            estimated,
            measurements_for(*protocols),
            self.norms,
        )

    def _fill(
        self, version: ProtocolVersion, found: list[Annotation | None], names: list[str], *into: np.ndarray
    ) -> None:
        protocol, (points, estimated) = version.protocol, into
        columns = np.array([names.index(name) for name in protocol.names])
        marked: dict[str, np.ndarray] = {}
        for row, annotation in enumerate(found):
            if annotation is None:
                continue
            is_same = annotation.protocol_version_id == version.pk
            own = annotation.point_array if is_same else Placement.of(annotation, protocol).points
            if (kind := annotation.source.kind) not in marked:
                marked[kind] = np.isin(protocol.names, protocol.estimates(self.kind, kind))
            is_placed = np.isfinite(own[:, 0])
            points[row, columns[is_placed]], estimated[row, columns[is_placed]] = (
                own[is_placed],
                marked[kind][is_placed],
            )

    @cached_property
    def outdated(self) -> set[UUID]:
        """The annotations whose radiograph has changed since they were transferred from it."""
        of_study = outdated_transfers().filter(annotation__scan__in=self.scans, annotation__source__study=self.study)
        return set(of_study.values_list("annotation", flat=True))

    def csv(self) -> Iterator[str]:
        return self.tracings.csv(CSV_HEADER, map(self._identifiers, self.rows))

    def _identifiers(self, traced: Traced) -> list[Any]:
        scan, visit, subject = traced.scan, traced.scan.visit, traced.scan.visit.subject
        return [
            *(subject.centre.name, subject.pseudonym, visit.label, str(scan.pk), scan.kind, scan.expression),
            *(subject.sex, visit.age_years, traced.points_by, traced.soft_tissue_by, scan.scale and scan.scale.basis),
            *(self.norms.name, int(self.study.is_simulated)),
            int(traced.annotations[0].pk in self.outdated),
        ]


def analyse_scan(user: User, scan: Scan, *, source: UUID | None = None, norms: UUID | str | None = None) -> Analysed:
    study = scan.visit.subject.centre.study
    return Analysed(user, study, scan.kind, Scan.objects.filter(pk=scan.pk), chosen_norms(user, study, norms), source)
