"""Carry a radiograph's tracing and scale over to a profile photograph."""

from collections.abc import Sequence

import numpy as np
from django.db import transaction

from analytics.arrays import FloatArray
from analytics.cephalometry.skeleton import skeletal_classes
from facedb import access, audit
from facedb.access.cephalometry import transfer_targets, transferable_tracings
from facedb.access.datasets import CLASS_COVARIATE
from facedb.access.records import void_transfers
from facedb.actions import annotations
from facedb.actions.protocols import skeletal_protocol
from facedb.actions.scans import record_scale
from facedb.errors import Refused
from facedb.jobs.queue import enqueue
from facedb.models import (
    Covariate,
    Job,
    PointStatus,
    Role,
    Scale,
    ScaleBasis,
    Scan,
    SourceKind,
    Study,
    Transfer,
    User,
    Visit,
)
from facedb.models.jobs import UNFINISHED
from facedb.models.subjects import CovariateType
from facedb.queries.annotate_drafts import Placement
from facedb.queries.transfers import JOB, Pairing, standing_transfers
from landmarking.cephalometry.superimposition import Superimposition, is_similarity, magnification, moved

SOURCE_NAME = "Transfer from radiograph"


def checked_matrix(matrix: Sequence[Sequence[float]]) -> FloatArray:
    if not is_similarity(array := np.array(matrix, dtype=float)):
        raise Refused("The matrix may only turn, mirror, scale and shift the radiograph.")
    return array


def transfer(pairing: Pairing, matrix: Sequence[Sequence[float]] | None = None) -> Transfer:
    """Without a matrix the fit is automatic, and is refused where it is doubtful. With one, its giver has looked."""
    access.require(transfer_targets(pairing.user), pairing.photograph)
    given = None if matrix is None else checked_matrix(matrix)
    fit = pairing.pair.superimpose()
    if given is None and fit.doubt:
        raise Refused(f"{fit.doubt} Check it in the overlay.")
    if given is not None and not np.allclose(given, fit.matrix, rtol=0, atol=1e-6):
        fit = pairing.pair.judge(given)
    return record(pairing, fit)


@transaction.atomic
def record(pairing: Pairing, fit: Superimposition) -> Transfer:
    """Make the fit the photograph's reference annotation and scale. It supersedes an earlier transfer."""
    by, tracing, scale = pairing.user, pairing.tracing, pairing.tracing.scan.scale
    assert scale
    photograph = Scan.objects.select_for_update(no_key=True).get(pk=pairing.photograph.pk)
    access.require(transfer_targets(by), photograph)
    access.require(transferable_tracings(by), tracing)
    version = skeletal_protocol(pairing.study, tracing.protocol_version.protocol)
    own = Placement.of(tracing, version.protocol)
    is_placed = np.isfinite(own.points[:, 0])
    if not is_placed[np.isin(version.protocol.names, version.protocol.skeletal)].any():
        raise Refused(f"{version} for photographs defines none of the tracing's skeletal landmarks in the same way.")
    source = annotations.named_source(pairing.study, SOURCE_NAME, SourceKind.TRANSFER, by=by)
    reference = annotations.build(
        photograph,
        version,
        source,
        moved(own.points, fit.matrix),
        statuses=np.where(is_placed, PointStatus.PLACED, own.statuses),
        supersedes=photograph.annotations.filter(source=source, superseded_by=None).first(),
        by=by,
    )
    annotations.store(reference, by=by)
    made = Transfer.objects.create(
        annotation=reference,
        tracing=tracing,
        scale=scale,
        profile=pairing.profile,
        matrix=fit.matrix.tolist(),
        method=fit.method,
        left_out=sorted(set(pairing.left_out) & set(tracing.protocol_version.protocol.names)),
        n_shared_points=len(fit.misses_mm),
        point_residual_mm=fit.point_residual_mm,
        profile_residual_mm=fit.profile_residual_mm,
        created_by=by,
    )
    _lend_scale(made, photograph, by)
    record_class(photograph.visit, by)
    audit.record("annotation.transferred", made, by=by)
    return made


def follow_rejection(radiograph: Scan, *, by: User) -> None:
    """A rejected radiograph takes its scale and class back from its photographs, and a restored one returns them."""
    for each in standing_transfers().filter(tracing__scan=radiograph):
        follow(each, by=by)


def is_void(made: Transfer) -> bool:
    return void_transfers().filter(pk=made.pk).exists()


def follow(made: Transfer, *, by: User | None) -> None:
    """Give a photograph its transfer's scale and class, or take them back if the transfer is void."""
    photograph = Scan.objects.select_for_update(no_key=True).get(pk=made.annotation.scan_id)
    if is_void(made):
        _return_to(_own_scale(photograph), photograph, by)
    else:
        _lend_scale(made, photograph, by)
    record_class(photograph.visit, by)


def _own_scale(photograph: Scan) -> Scale | None:
    return photograph.scales.filter(basis__in=(ScaleBasis.MEASURED, ScaleBasis.DECLARED)).order_by("created_at").last()


def _return_to(scale: Scale | None, photograph: Scan, by: User | None) -> None:
    if photograph.scale != scale:
        photograph.scale = scale
        photograph.save(update_fields=["scale"])
        audit.record("scan.scaled", photograph, by=by)


def _lend_scale(made: Transfer, photograph: Scan, by: User | None) -> None:
    """An assumed scale is magnified, so it does not displace the photograph's own."""
    basis = ScaleBasis.ASSUMED if made.scale.basis == ScaleBasis.ASSUMED else ScaleBasis.INFERRED
    if basis == ScaleBasis.ASSUMED and (own := _own_scale(photograph)):
        _return_to(own, photograph, by)
    else:
        record_scale(photograph, made.scale.mm_per_unit / magnification(np.array(made.matrix)), basis, by=by)


def record_class(visit: Visit, by: User | None) -> None:
    """As a covariate, the class can choose a dataset, stratify its split, and be a training's subgroup."""
    defaults = {"type": CovariateType.TEXT, "per_visit": True, "is_released": True}
    covariate, is_new = Covariate.objects.get_or_create(
        study_id=visit.study_id, name=CLASS_COVARIATE, defaults=defaults
    )
    if is_new:
        audit.record("covariate.created", covariate, by=None)
    visit = Visit.objects.select_for_update(no_key=True).get(pk=visit.pk)
    standing = standing_transfers().filter(annotation__scan__visit=visit)
    level = ""
    if newest := standing.exclude(pk__in=void_transfers()).order_by("created_at").last():
        level = str(skeletal_classes(newest.tracing.point_array, newest.tracing.protocol_version.protocol.names))
    if (
        covariate.per_visit
        and covariate.type == CovariateType.TEXT
        and visit.covariates.get(CLASS_COVARIATE, "") != level
    ):
        visit.covariates[CLASS_COVARIATE] = level
        if not level:
            del visit.covariates[CLASS_COVARIATE]
        visit.save(update_fields=["covariates"])
        audit.record("visit.changed", visit, by=by)


@transaction.atomic
def queue_transfers(study: Study, *, left_out: Sequence[str] = (), by: User) -> Job:
    """Have a job transfer every pair at the user's centres that is owed and fits beyond doubt."""
    access.require(access.studies_where(by, Role.COORDINATOR), study)
    parameters = {"left_out": sorted(set(left_out))}
    waiting = study.jobs.filter(kind=JOB, state__in=UNFINISHED, created_by=by, parameters=parameters).first()
    centres = access.managed_centres(by).filter(study=study)
    return waiting or enqueue(JOB, "Transfer tracings to photographs", parameters, study=study, centres=centres, by=by)
