"""Move a study's active pointer. Every earlier result stays, under the name of the version that made it."""

from typing import Any

from django.db import transaction

from facedb import access, audit
from facedb.access.models import promotable_models
from facedb.actions.landmarking import queue_at
from facedb.errors import Refused
from facedb.models import ModelVersion, Promotion, ProtocolVersion, Study, User
from facedb.queries.lineage import withdrawal_notice
from facedb.queries.model_versions import active_model, protocol_served, standing_promotion
from facedb.queries.protocols import current_protocol


@transaction.atomic
def promote(model: ModelVersion, *, by: User, reason: str = "", study: Study | None = None) -> Promotion:
    """Have the version landmark, or score, every scan of its kind. A built-in one needs the `study` named."""
    study = study or model.study
    if study is None or model.study_id not in (None, study.pk):
        raise Refused("Name the study in which to use this model.")
    _lock(study, reason, by)
    access.require(promotable_models(by), model)
    if (version := protocol_served(model, study)) is None:
        raise Refused(f"{model} cannot find the landmarks of the protocol in force.")
    if active_model(version) == model:
        raise Refused(f"{model} is in use already.")
    if notice := withdrawal_notice(model):
        raise Refused(notice)
    # Naming no row lets the built-in model follow an upgrade.
    return _move(
        version, by, reason, model_version=model if model.study_id else None, previous=standing_promotion(version)
    )


@transaction.atomic
def roll_back(version: ProtocolVersion, *, by: User, reason: str = "", of_scorer: bool = False) -> Promotion:
    """Undo the last promotion that stands for this protocol's kind of scan. Doing it again goes further back."""
    _lock(version.study, reason, by)
    version = version.for_ratings() if of_scorer else version
    standing = standing_promotion(version)
    if standing is None or not can_roll_back(standing):
        raise Refused("No promotion is left to undo.")
    earlier = standing.previous
    # One that could not be promoted any more must not come back this way either.
    while earlier and earlier.model_version and withdrawal_notice(earlier.model_version):
        earlier = earlier.previous
    restored = {"model_version": earlier.model_version, "previous": earlier.previous} if earlier else {}
    in_force = current_protocol(version.study, version.scan_kind, version.track) or version
    return _move(in_force, by, reason, is_rollback=True, **restored)


def can_roll_back(standing: Promotion) -> bool:
    return bool(standing.model_version_id or standing.previous_id)


def _lock(study: Study, reason: str, by: User) -> None:
    access.require(access.led_studies(by), study)
    if len(reason) > 500 or not reason.isprintable():
        raise Refused("The reason must be one line of at most 500 characters.")
    Study.objects.select_for_update(no_key=True).get(pk=study.pk)


def _move(version: ProtocolVersion, by: User, reason: str, **fields: Any) -> Promotion:
    study, before = version.study, active_model(version)
    promotion = Promotion.objects.create(
        study=study, scan_kind=version.scan_kind, track=version.track, reason=reason.strip(), created_by=by, **fields
    )
    # The user's own words stay with the promotion, since free text may say too much for the trail.
    change = f"{version.use}: from {before or 'no model'} to {active_model(version) or 'no model'}"
    audit.record("model.rolled_back" if promotion.is_rollback else "model.promoted", promotion, by=by, reason=change)
    if not version.protocol.is_rating:  # a scorer's dashboard computes itself
        queue_at(study.centres.all(), by=by, kind=version.scan_kind, anew=True)
    return promotion
