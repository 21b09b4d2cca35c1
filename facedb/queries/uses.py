"""The datasets, downloads and models that used a subject, as far as one person may know of them."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime

from django.db.models import QuerySet

from facedb import access
from facedb.access.datasets import lapse, visible_datasets, visible_exports
from facedb.access.models import open_models
from facedb.models import AuditEvent, Centre, Dataset, Erasure, ModelVersion, User
from facedb.queries.holdings import UNCERTAIN, Holdings
from facedb.queries.lineage import withdrawal_notice
from facedb.queries.model_versions import active_scorer, models_in_use
from facedb.trail.words import WORDS


@dataclass(frozen=True)
class UsedDataset:
    id: str
    name: str
    created_at: datetime
    is_closed: bool


@dataclass(frozen=True)
class UsedModel:
    id: str
    name: str
    created_at: datetime
    is_closed: bool
    is_in_use: bool


@dataclass(frozen=True)
class Download:
    """is_certain: false for live data and results, whose downloads keep no list of their subjects."""

    what: str
    by: str
    created_at: datetime
    is_certain: bool


@dataclass(frozen=True)
class Uses:
    """n_beyond: how many more there are, which span centres or studies that are not the user's."""

    datasets: list[UsedDataset]
    models: list[UsedModel]
    downloads: list[Download]
    n_beyond: int


def uses_of(user: User, held: Holdings) -> Uses:
    return _shown(user, held.centre, held.datasets, held.model_versions, held.downloads)


def uses_before(user: User, erasure: Erasure) -> Uses:
    versions = erasure.model_versions.order_by("created_at")
    return _shown(user, erasure.centre, erasure.datasets.all(), versions, erasure.downloads.all())


def _shown(
    user: User,
    centre: Centre,
    datasets: Iterable[Dataset],
    versions: Iterable[ModelVersion],
    events: QuerySet[AuditEvent],
) -> Uses:
    study, dataset_ids, version_ids = centre.study, [each.pk for each in datasets], [each.pk for each in versions]
    own_datasets = visible_datasets(user).filter(pk__in=dataset_ids)
    own_versions = open_models(user).filter(pk__in=version_ids, study=study).order_by("created_at")
    exports = visible_exports(user).filter(dataset__in=dataset_ids).select_related("dataset")
    names = {str(each.pk): str(each) for each in (*own_datasets, *own_versions)}
    names |= {str(each.pk): f"{each.dataset}, as {each.format}{' with faces' * each.shows_faces}" for each in exports}
    leads = access.led_studies(user).filter(pk=study.pk).exists()
    downloads = [
        Download(
            ": ".join(filter(None, [WORDS.get(event.verb, event.verb), names.get(event.target_id)])),
            event.actor_name or "the system",
            event.created_at,
            event.target_type not in UNCERTAIN,
        )
        for event in events.filter(study=study).order_by("-created_at", "-pk")
        if leads or event.target_id in names or event.centre_id == centre.pk or event.actor_id == user.pk
    ]
    in_use = {*models_in_use(study).values(), active_scorer(study)}
    n_all = len(dataset_ids) + len(version_ids) + events.count()
    return Uses(
        [UsedDataset(str(each.pk), each.name, each.created_at, bool(lapse(each))) for each in own_datasets],
        [
            UsedModel(str(each.pk), str(each), each.created_at, bool(withdrawal_notice(each)), each in in_use)
            for each in own_versions
        ],
        downloads,
        n_all - len(own_datasets) - len(own_versions) - len(downloads),
    )
