"""Which model a study uses, and which landmarks a model can find. Nothing here imports torch."""

from dataclasses import replace
from functools import cache
from typing import Any

from django.db.models import Case, Exists, OuterRef, QuerySet, When

from facedb import __version__
from facedb.models import ModelVersion, Promotion, ProtocolVersion, ScanKind, Study
from facedb.models.protocols import RATING_TRACK
from facedb.queries.protocols import protocols_in_force
from landmarking import engines
from landmarking.engines.model_file import read_about
from landmarking.protocols import Protocol, builtin_protocols, load_protocol

LEAST_LANDMARKS = 3


def builtin_model_version(kind: str = ScanKind.MESH) -> ModelVersion:
    """The row of the installed release's model, which is made when it is first asked for."""
    identity = engines.builtin_identity(kind)
    model, _ = ModelVersion.objects.get_or_create(
        study=None,
        engine=identity["engine"],
        version=identity["version"],
        weights_sha256=identity["sha256"],
        defaults={"scan_kind": kind, "card": identity["card"], "code_version": __version__},
    )
    return model


def has_builtin(kind: str) -> bool:
    return kind in engines.SCAN_KINDS and kind in engines.builtin_kinds()


def is_installed(model: ModelVersion) -> bool:
    """An earlier release's built-in model left its points, and not its weights."""
    if model.study_id:
        return True
    return has_builtin(model.scan_kind) and engines.builtin_identity(model.scan_kind)["sha256"] == model.weights_sha256


@cache
def builtin_protocol(kind: str) -> Protocol:
    """The protocol that the built-in model for a kind of image was trained on."""
    path = engines.builtin_file(kind)
    assert path
    learned = read_about(path.read_bytes()).protocol
    return load_protocol(learned.name) if learned.name in builtin_protocols() else learned


def findable(model: ModelVersion, protocol: Protocol) -> Protocol:
    """The part of a protocol that a model can find: what it learned under the same definition.

    The built-in 3D model finds whatever has a place on the template.
    """
    if model.study_id is None and model.scan_kind == ScanKind.MESH:
        names = {landmark.name for landmark in protocol.landmarks if landmark.template_point}
    else:
        learned = Protocol.from_dict(model.about["protocol"]) if model.study_id else builtin_protocol(model.scan_kind)
        names = set(protocol.names) - set(protocol.changed_since(learned))
    return part_of(protocol, names)


def part_of(protocol: Protocol, names: set[str]) -> Protocol:
    return replace(
        protocol,
        landmarks=tuple(landmark for landmark in protocol.landmarks if landmark.name in names),
        pairs=tuple(pair for pair in protocol.pairs if names >= set(pair)),
        contours=tuple(contour for contour in protocol.contours if names >= set(contour)),
        measurements=tuple(each for each in protocol.measurements if names >= set(each.landmarks)),
    )


def serves(model: ModelVersion, version: ProtocolVersion) -> bool:
    """Whether the model can be run under this protocol version."""
    if (model.scan_kind, model.track) != (version.scan_kind, version.track) or not is_installed(model):
        return False
    return version.protocol.is_rating or len(findable(model, version.protocol).landmarks) >= LEAST_LANDMARKS


def protocol_served(model: ModelVersion, study: Study) -> ProtocolVersion | None:
    """The protocol version in force under which the model could be used."""
    in_force = (each.for_engine(model.engine) for each in protocols_in_force(study, model.scan_kind))
    return next((each for each in in_force if serves(model, each)), None)


def promotable_uses(study: Study) -> list[ProtocolVersion]:
    """All that a model can be promoted for: each protocol in force, and the symmetry score once one has been."""
    in_force = list(protocols_in_force(study))
    has_scorer = study.promotions.filter(track=RATING_TRACK).exists()
    return in_force + [each.for_ratings() for each in in_force if has_scorer and each.scan_kind == ScanKind.MESH]


def active_scorer(study: Study) -> ModelVersion | None:
    promotion = standing_promotions().filter(study=study, track=RATING_TRACK).select_related("model_version").first()
    return promotion.model_version if promotion else None


def is_proven(scorer: ModelVersion) -> bool:
    """Whether an evaluation here has shown it to be better than giving everyone the same score."""
    return scorer.evaluations.filter(against=None, run__inputs__beats_one_score=True).exists()


def standing_promotions() -> QuerySet[Promotion]:
    same = {field: OuterRef(field) for field in ("study", "scan_kind", "track")}
    return Promotion.objects.filter(~Exists(Promotion.objects.filter(**same, pk__gt=OuterRef("pk"))))


def standing_promotion(version: ProtocolVersion) -> Promotion | None:
    moves = Promotion.objects.filter(study=version.study_id, scan_kind=version.scan_kind, track=version.track)
    return moves.select_related("model_version__protocol_version").order_by("pk").last()


def builtin_for(version: ProtocolVersion) -> ModelVersion | None:
    if has_builtin(version.scan_kind) and serves(builtin := builtin_model_version(version.scan_kind), version):
        return builtin
    return None


def active_model(version: ProtocolVersion | None) -> ModelVersion | None:
    """The model that landmarks new scans under a protocol version: the promoted one, or else the built-in one."""
    if version is None:
        return None
    promotion = standing_promotion(version)
    if promotion and promotion.model_version and serves(promotion.model_version, version):
        return promotion.model_version
    return builtin_for(version)


def models_in_use(study: Study, kind: str | None = None) -> dict[ProtocolVersion, ModelVersion]:
    return {version: model for version in protocols_in_force(study, kind) if (model := active_model(version))}


def active_first(path: str) -> tuple[Any, ...]:
    """An ordering of rows by the model version at this path: the promoted, the built-in, then the newest."""
    promoted = standing_promotions().exclude(model_version=None).values("model_version")
    rank = Case(When(**{f"{path}__in": promoted}, then=0), When(**{f"{path}__study": None}, then=1), default=2)
    return rank, f"-{path}__created_at"
