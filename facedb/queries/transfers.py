"""Pairs of a radiograph and a photograph, and how far their transfer has come."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from django.db.models import Exists, OuterRef, Q, QuerySet

from analytics.arrays import FloatArray
from analytics.palsy.expressions import SPELLINGS
from facedb import access
from facedb.access.cephalometry import transfer_targets, transferable_tracings
from facedb.errors import Refused
from facedb.models import (
    Annotation,
    Job,
    JobState,
    Quality,
    Refiling,
    Scan,
    ScanKind,
    SourceKind,
    Study,
    Transfer,
    User,
)
from facedb.queries.current_points import current_annotations
from facedb.queries.protocols import current_protocol
from facedb.store import files
from landmarking.cephalometry.superimposition import Pair
from landmarking.formats.image import read_image

JOB = "transfers"
AT_REST = "^({})$".format("|".join(name for name, key in SPELLINGS.items() if key == "rest"))


def placed(annotation: Annotation | None) -> dict[str, FloatArray]:
    """The points that it has, by name."""
    if annotation is None:
        return {}
    named = zip(annotation.protocol_version.protocol.names, annotation.point_array, strict=True)
    return {name: point for name, point in named if np.isfinite(point).all()}


def standing_transfers() -> QuerySet[Transfer]:
    return Transfer.objects.filter(access.is_current("annotation"))


def _is_refiled() -> Exists:
    """Of transfers: that either scan has been refiled since."""
    of_pair = Q(scan=OuterRef("tracing__scan")) | Q(scan=OuterRef("annotation__scan"))
    return Exists(Refiling.objects.filter(of_pair, created_at__gt=OuterRef("created_at")))


def fresh_transfers() -> QuerySet[Transfer]:
    """Those with no correction, consensus, new scale or rejection of the radiograph since, and no refiling."""
    settled_later = Annotation.objects.filter(
        scan=OuterRef("tracing__scan"), source__kind=SourceKind.CONSENSUS, created_at__gt=OuterRef("created_at")
    )
    return (
        standing_transfers()
        .filter(~Exists(settled_later), ~_is_refiled(), access.is_current("tracing"))
        .filter(Exists(Scan.objects.filter(pk=OuterRef("tracing__scan"), scale=OuterRef("scale"))))
        .exclude(tracing__scan__quality=Quality.REJECTED)
    )


def outdated_transfers() -> QuerySet[Transfer]:
    return Transfer.objects.exclude(pk__in=fresh_transfers().values("pk"))


def paired_photographs(user: User, study: Study) -> QuerySet[Any]:
    """The photographs at rest whose visit has a traced radiograph, and any other that has had a transfer."""
    return (
        transfer_targets(user)
        .filter(visit__subject__centre__study=study)
        .annotate(
            is_transferred=Q(pk__in=standing_transfers().values("annotation__scan")),
            is_fresh=Q(pk__in=fresh_transfers().values("annotation__scan")),
            has_tracing=Q(visit__in=transferable_tracings(user).values("scan__visit")),
        )
        .filter(Q(is_transferred=True) | Q(has_tracing=True, expression__iregex=AT_REST))
    )


def latest_job(user: User, study: Study) -> Job | None:
    return access.visible_jobs(user).filter(study=study, kind=JOB).order_by("created_at").last()


def doubts_of(job: Job | None) -> dict[str, str]:
    """Why a job left each photograph to a person, by its id."""
    return job.result.get("doubts", {}) if job and job.state == JobState.DONE else {}


@dataclass(frozen=True)
class Pairing:
    """A photograph with the tracing to lay over it: the one that was chosen, or else the likeliest."""

    user: User
    photograph: Scan
    chosen: Annotation | None = None
    left_out: Collection[str] = ()

    @cached_property
    def study(self) -> Study:
        return self.photograph.visit.subject.centre.study

    @cached_property
    def tracings(self) -> QuerySet[Annotation]:
        """All of the subject's: a radiograph may be filed under another visit than the photograph of the same day."""
        return transferable_tracings(self.user).filter(scan__visit__subject=self.photograph.visit.subject_id)

    @cached_property
    def standing(self) -> Transfer | None:
        return standing_transfers().filter(annotation__scan=self.photograph).select_related("tracing").first()

    @cached_property
    def tracing(self) -> Annotation:
        """Raises Refused."""
        if self.chosen:
            if not self.tracings.filter(pk=self.chosen.pk).exists():
                raise Refused("That is not a current tracing of a radiograph of this photograph's subject.")
            return self.chosen
        version = current_protocol(self.study, ScanKind.RADIOGRAPH)
        current = current_annotations(self.tracings, version) if version else {}
        if self.standing and (earlier := current.get(self.standing.tracing.scan_id)):
            # A person may have paired two visits, but not those that a refiling has parted.
            is_apart = earlier.scan.visit_id != self.photograph.visit_id
            if not (is_apart and Transfer.objects.filter(_is_refiled(), pk=self.standing.pk).exists()):
                return earlier
        of_visit = [each for each in current.values() if each.scan.visit_id == self.photograph.visit_id]
        if not of_visit:
            raise Refused("No radiograph of this visit has been traced. A model's points count once you correct them.")
        return max(of_visit, key=lambda each: each.scan.created_at)

    @cached_property
    def profile(self) -> Annotation | None:
        version = current_protocol(self.study, ScanKind.LATERAL_PHOTO)
        usable = access.usable_annotations(self.user).filter(scan=self.photograph)
        return current_annotations(usable, version).get(self.photograph.pk) if version else None

    @cached_property
    def pair(self) -> Pair:
        """Raises Refused. The previews have the originals' pixels, and are safe to decode in the web process."""
        radiograph = self.tracing.scan
        if radiograph.scale is None:
            raise Refused("The radiograph has no scale. Measure its ruler first.")
        if not set(traced := placed(self.tracing)) & set(self.tracing.protocol_version.protocol.skeletal):
            raise Refused("The tracing has no point on bone or a tooth.")
        own, other = (read_image(files.read(scan.preview_sha256)) for scan in (radiograph, self.photograph))
        return Pair(own, traced, radiograph.scale.mm_per_unit, other, placed(self.profile), self.left_out)
