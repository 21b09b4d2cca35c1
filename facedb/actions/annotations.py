"""Store annotations. The callers authorise: each has its own ground (an assignment, an import, a job)."""

from collections.abc import Mapping
from datetime import date
from itertools import count
from typing import Any

import numpy as np
from django.db import transaction
from numpy.typing import ArrayLike

from facedb import audit
from facedb.errors import Refused
from facedb.intake.raters import check_free
from facedb.models import Annotation, ModelVersion, PointStatus, ProtocolVersion, Scan, Source, SourceKind, Study, User
from facedb.models.annotations import pack

MAX_COORDINATE = 1e9


def _free_name(study: Study, name: str) -> str:
    candidates = (name if n == 1 else f"{name} ({n})" for n in count(1))
    return next(free for free in candidates if not study.sources.filter(name=free).exists())


def source_of(study: Study, maker: User | ModelVersion) -> Source:
    """The source under which an account or a model version places points in the study."""
    link = {"user": maker} if isinstance(maker, User) else {"model_version": maker}
    kind = SourceKind.PERSON if isinstance(maker, User) else SourceKind.MODEL
    if source := Source.objects.filter(study=study, **link).first():
        return source
    return _get_or_make(study, link, {"kind": kind, "name": _free_name(study, str(maker))}, by=None)


def named_source(study: Study, name: str, kind: SourceKind, *, by: User | None) -> Source:
    """The source of a person without an account, another tool, a consensus or a transfer."""
    source = _get_or_make(study, {"name": name}, {"kind": kind}, by=by)
    check_free(source, kind)
    return source


@transaction.atomic
def _get_or_make(study: Study, key: Mapping[str, Any], rest: dict[str, Any], *, by: User | None) -> Source:
    source, is_new = Source.objects.get_or_create(study=study, **key, defaults=rest | {"created_by": by})
    if is_new:
        audit.record("source.created", source, by=by)
    return source


def build(
    scan: Scan,
    protocol_version: ProtocolVersion,
    source: Source,
    points: ArrayLike,
    *,
    by: User | None,
    repeat: int = 1,
    statuses: ArrayLike | None = None,
    radii95: ArrayLike | None = None,
    iris_radii: ArrayLike | None = None,
    assisted_by: ModelVersion | None = None,
    supersedes: Annotation | None = None,
    placed_on: date | None = None,
) -> Annotation:
    """Check the points against the protocol and return the unsaved row.

    points: (n_landmarks, 2 or 3), NaN where unplaced. Statuses default to placed or missing.
    """
    array = np.array(points, dtype=float)
    shape = (len(protocol_version.protocol.landmarks), scan.n_dimensions)
    if array.shape != shape or protocol_version.n_dimensions != scan.n_dimensions:
        raise Refused(f"{protocol_version} needs {shape[0]} points of {protocol_version.n_dimensions} coordinates.")
    if (np.abs(array) > MAX_COORDINATE).any():
        raise Refused("A coordinate is too large to be a place on a scan.")
    unplaced = np.isnan(array).any(axis=1)
    array[unplaced] = np.nan
    if statuses is None:
        statuses = np.where(unplaced, PointStatus.MISSING, PointStatus.PLACED)
    return Annotation(
        scan=scan,
        protocol_version=protocol_version,
        source=source,
        repeat=repeat,
        points=pack(array),
        statuses=np.asarray(statuses, dtype=np.uint8).tobytes(),
        radii95=None if radii95 is None else pack(radii95),
        iris_radii=None if iris_radii is None else pack(iris_radii),
        assisted_by=assisted_by,
        supersedes=supersedes,
        placed_on=placed_on,
        created_by=by,
    )


@transaction.atomic
def store(*annotations: Annotation, by: User | None, reason: str = "") -> None:
    Annotation.objects.bulk_create(annotations, batch_size=1000)
    audit.record_many("annotation.created", annotations, by=by, reason=reason)
