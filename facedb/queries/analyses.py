"""Find the stored run that answers a request, and tell whether it is still fresh."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, reduce
from operator import or_
from typing import Any

from django.db.models import Q, QuerySet

from analytics.analysis import Analysis
from facedb import __version__
from facedb.access.analyses import visible_runs
from facedb.models import AuditEvent, Centre, Dataset, ScanKind, Study, User
from facedb.models.analyses import AnalysisRun
from facedb.queries.datasets import digest
from facedb.queries.model_versions import active_scorer

# Audit verbs that start with these change what an analysis reads.
DATA = ("annotation", "scan", "subject", "visit", "consent", "protocol", "covariate", "rating", "source", "centre")
# The default source follows the model in use.
MODEL_IN_USE = ("model.promoted", "model.rolled_back")


@dataclass(frozen=True)
class Question:
    """An analysis of some centres. `parameters` are checked, and hold only what differs from the defaults."""

    study: Study
    analysis: Analysis
    centres: Sequence[Centre]
    scan_kind: str = ScanKind.MESH
    unit: str = ""
    parameters: Mapping[str, Any] = field(default_factory=dict)
    dataset: Dataset | None = None  # or else the live data
    track: str = ""

    @cached_property
    def scope(self) -> str:
        data = self.dataset.pk.hex if self.dataset else sorted(centre.pk.hex for centre in self.centres)
        return digest([data, self.scan_kind, self.track, self.unit])

    @cached_property
    def settled(self) -> Mapping[str, Any]:
        """The parameters, with the scorer in use named. So each version's results are kept, and shown as its own."""
        takes_scorer = any(each.offers == "scorers" for each in self.analysis.parameters)
        in_use = active_scorer(self.study) if takes_scorer else None
        return {"scorer": str(in_use.pk), **self.parameters} if in_use else self.parameters

    @cached_property
    def key(self) -> str:
        return digest([self.scope, self.analysis.name, self.settled])


def on_dataset(dataset: Dataset, analysis: Analysis, unit: str, parameters: Mapping[str, Any]) -> Question:
    unit = "" if dataset.scan_kind == ScanKind.MESH else unit
    centres, track = list(dataset.centres.all()), dataset.protocol_version.track
    return Question(dataset.study, analysis, centres, dataset.scan_kind, unit, parameters, dataset, track)


@dataclass(frozen=True)
class Standing:
    """latest: the newest run for a question, finished or not. shown: the newest that has a result."""

    latest: AnalysisRun | None
    shown: AnalysisRun | None
    offers: dict[str, list[tuple[str, str]]]


def standing(user: User, question: Question) -> Standing:
    runs = visible_runs(user, question.study).filter(scope=question.scope)
    asked = runs.filter(key=question.key).select_related("job").defer("stored_result", "offers")
    latest = asked.first()
    shown = latest if latest is None or latest.finished_at else asked.exclude(finished_at=None).first()
    offers = runs.exclude(offers={}).values_list("offers", flat=True).first()
    return Standing(latest, shown, offers or {})


def data_changes(study: Study) -> QuerySet[AuditEvent]:
    """The events that changed what an analysis reads, newest first."""
    changes = reduce(or_, (Q(verb__startswith=f"{noun}.") for noun in DATA), Q(verb__in=MODEL_IN_USE))
    return study.audit_events.filter(changes).order_by("-id")


def data_version(study: Study) -> int:
    return data_changes(study).values_list("id", flat=True).first() or 0


def is_stale(run: AnalysisRun, version: int) -> bool:
    return (run.dataset_id is None and run.data_version != version) or run.code_version != __version__


def default_kind(study: Study) -> str:
    """Meshes, unless the study has annotated only images."""
    annotated = [v.scan_kind for v in study.protocol_versions.order_by("created_at") if v.annotations.exists()]
    return annotated[0] if annotated and ScanKind.MESH not in annotated else ScanKind.MESH
