"""What a user may read of a study's model versions. Pages, the API and exported files all take it from here."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

from django.db.models import OuterRef, Q, QuerySet, Subquery

from analytics.analyses.learned_symmetry import UNPROVEN
from analytics.cephalometry.skeleton import ESTIMATE_NOTE
from analytics.cohort import plural
from analytics.reports.cells import cells
from facedb import access
from facedb.access.models import open_models, study_models, visible_evaluations, visible_training_runs
from facedb.models import Evaluation, ModelVersion, ProtocolVersion, Study, TrainingRun, User
from facedb.queries.lineage import withdrawal_notice
from facedb.queries.model_versions import active_model, builtin_for, findable, is_proven, protocol_served
from facedb.queries.protocols import protocols_in_force
from landmarking.engines import ENGINES, SCORERS


def evaluations_of(user: User, study: Study) -> QuerySet[Evaluation]:
    rows = visible_evaluations(user, study).select_related("run__job", "run__dataset", "model_version", "against")
    return rows.defer("run__stored_result", "run__dataset__provenance")


def listed_models(user: User, study: Study) -> QuerySet[ModelVersion]:
    """The study's own versions, and the built-in ones that serve it or once did. The newest comes first."""
    serving = [model.pk for version in protocols_in_force(study) if (model := builtin_for(version))]
    earlier = study.sources.filter(model_version__isnull=False, model_version__study=None).exclude(
        model_version__in=serving
    )
    # Given the centres' ids, PostgreSQL starts from a small centre's scans, and otherwise stops at the first it finds.
    centres = [each.pk for each in access.data_centres(user).filter(study=study)] if earlier else []
    seen = access.visible_annotations(user).filter(source=OuterRef("pk"), scan__visit__subject__centre__in=centres)
    first = Subquery(seen.values("source")[:1])
    used = list(earlier.filter(pk=first).values_list("model_version", flat=True)) if centres else []
    listed = study_models(user, study).filter(Q(study=study) | Q(pk__in=serving) | Q(pk__in=used))
    return listed.select_related("protocol_version", "dataset", "created_by").order_by("-created_at")


@dataclass(frozen=True)
class Card:
    """A version that the user may know of. Unless `is_open`, they may read no more than its name and what it serves."""

    user: User
    study: Study
    version: ModelVersion

    @property
    def engine_label(self) -> str:
        return info.label if (info := ENGINES.get(self.version.engine)) else self.version.engine

    @property
    def is_scorer(self) -> bool:
        return self.version.engine in SCORERS

    @cached_property
    def caution(self) -> str:
        return UNPROVEN if self.is_scorer and not is_proven(self.version) else ""

    @property
    def origin(self) -> str:
        return "built-in" if not self.version.study_id else "trained" if self.version.dataset_id else "imported"

    @cached_property
    def is_open(self) -> bool:
        return open_models(self.user).filter(pk=self.version.pk).exists()

    @cached_property
    def protocol_version(self) -> ProtocolVersion | None:
        """The one in force under which it can be used."""
        return protocol_served(self.version, self.study)

    @cached_property
    def is_in_use(self) -> bool:
        return active_model(self.protocol_version) == self.version

    @property
    def lacking(self) -> list[str]:
        """The landmarks of the protocol in force that it cannot find."""
        if self.protocol_version is None:
            return []
        protocol = self.protocol_version.protocol
        found = findable(self.version, protocol).names
        return [name for name in protocol.names if name not in found]

    @cached_property
    def training(self) -> TrainingRun | None:
        return visible_training_runs(self.user).filter(model_version=self.version).select_related("dataset").first()

    @cached_property
    def notice(self) -> str:
        return withdrawal_notice(self.version) if self.is_open else ""

    @cached_property
    def lineage(self) -> list[dict[str, Any]]:
        """Its ancestors, the nearest first, each with its `version` here if the user may know of one."""
        ancestors = self.version.about.get("ancestors", []) if self.is_open else []
        known = study_models(self.user, self.study).filter(weights_sha256__in=[each["sha256"] for each in ancestors])
        by_sha256 = {each.weights_sha256: each for each in known.order_by("-created_at")}
        return [each | {"version": by_sha256.get(each["sha256"])} for each in ancestors]

    @cached_property
    def evaluations(self) -> list[Evaluation]:
        """Its own and its comparisons, the newest first."""
        return list(
            evaluations_of(self.user, self.study).filter(Q(model_version=self.version) | Q(against=self.version))
        )

    @cached_property
    def evaluation(self) -> Evaluation | None:
        """The one on the card: that on its own dataset's test split, else the newest. A result goes before none."""
        own = [each for each in self.evaluations if not each.against_id]

        def rank(each: Evaluation) -> tuple[bool, bool]:
            return not each.run.finished_at, (each.run.dataset_id, each.split) != (self.version.dataset_id, "test")

        return min(own, key=rank, default=None)

    def text(self) -> str:
        """The card that travels with its file: figures of all the subjects together, and no name of anything here."""
        version, about = self.version, self.version.about
        if self.origin == "imported":
            return version.card
        lines = [
            f"{self.engine_label} for {about['protocol']['name']} on a {version.get_scan_kind_display().lower()}.",
            f"Trained with FaceDB {version.code_version} on {about['n_scans']:,} scans of {about['n_subjects']:,} "
            f"subjects{', which were simulated' * about['is_simulated']}.",
        ]
        result = self.evaluation.run.result if self.evaluation else None
        if result and (table := result.tables.get("error")):
            names, counts, means = (cells(column, table.rows) for column in table.columns[:3])
            lines.append(f"\nError on {counts[-1]} subjects that it had not seen. {table.columns[2].label}:")
            lines += [f"  {name}: {mean}" for name, mean in zip(names, means, strict=True)]
            lines += self._reservations()
        if result and result.has_estimates:
            beside = next(each for each in result.sections if each.key == "radial_error")
            row = beside.tables[0].rows[-1] if beside.tables else None
            baseline = row and f"They miss by {row['error']:.2f}, and the baseline by {row['baseline_error']:.2f}."
            lines.append(f"\n{ESTIMATE_NOTE} {baseline or 'No baseline could be set beside them.'}")
        return "\n".join([*lines, self.caution]).rstrip()

    def _reservations(self) -> list[str]:
        """What the means do not show."""
        assert self.evaluation
        found, said = self.evaluation.run.inputs, []
        if n_failed := found.get("n_failed"):
            said.append(f"It failed to give {plural(n_failed, 'point')}, which those means leave out.")
        if found.get("is_biased"):
            said.append("Its audit found that it is more accurate for some subjects than for others.")
        if n_assisted := found.get("n_assisted"):
            said.append(f"On {plural(n_assisted, 'scan')} the reference began as a model's points.")
        return said
