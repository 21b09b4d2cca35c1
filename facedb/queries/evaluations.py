"""Turn models' held-out predictions and a dataset's reference points into the cohort that a card analyses."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from analytics.accuracy import scorer_cards
from analytics.accuracy.cards import AUDITED, EYE_WIDTHS, REFERENCE
from analytics.accuracy.errors import outer_eye_width
from analytics.arrays import FloatArray
from analytics.cohort import Cohort, Source, in_words, plural
from facedb.errors import Refused
from facedb.models import HeldOutPrediction, ModelVersion, ScanKind, TrainingRun
from facedb.models.annotations import unpack
from facedb.queries.analyses_cohort import STORED, cohort_of
from facedb.queries.baselines import baselines
from facedb.queries.model_versions import findable
from facedb.queries.records import Records
from facedb.queries.training_data import reference_of
from landmarking.cohorts import template_of


@dataclass(frozen=True, eq=False)
class Trial:
    """tested: the placements on the scans that are scored. rest: the dataset's others, from which baselines learn."""

    versions: Sequence[ModelVersion]
    tested: Records
    rest: Records
    dropped: Sequence[str]

    @cached_property
    def reference(self) -> Records:
        return reference_of(self.tested)

    @cached_property
    def predictions(self) -> list[list[HeldOutPrediction]]:
        """For each version, a row for each scan."""
        stored = HeldOutPrediction.objects.filter(model_version__in=self.versions, protocol_version=self.tested.version)
        rows = {(row.model_version_id, row.scan_id.hex): row for row in stored}
        return [[rows[version.pk, key] for key in self.tested.scans["id"]] for version in self.versions]

    @cached_property
    def scale(self) -> tuple[str, FloatArray]:
        """The unit, and each scan's factor to it, or NaN. Pixels are the last resort, since cameras differ."""
        mm_per_unit, names = self.tested.scans["mm_per_unit"].to_numpy(dtype=float), self.tested.protocol.names
        if self.tested.protocol.is_rating:
            return scorer_cards.UNIT, np.ones(len(mm_per_unit))
        if self.tested.version.scan_kind == ScanKind.MESH or np.isfinite(mm_per_unit).all():
            return "mm", mm_per_unit
        if (width := outer_eye_width(self.reference.points(), names)) is not None:
            return EYE_WIDTHS, 100 / width
        return ("mm", mm_per_unit) if np.isfinite(mm_per_unit).mean() >= 0.5 else ("px", np.ones(len(mm_per_unit)))

    @property
    def radii95(self) -> FloatArray:
        """(n_scans, n_landmarks) of the first version, in the cohort's unit."""
        return np.array([unpack(row.radii95) for row in self.predictions[0]]) * self.scale[1][:, None]

    @cached_property
    def cohort(self) -> Cohort:
        """Its sources are the versions, any baselines, the reference, and then the independent annotators."""
        placed, truth = cohort_of(self.tested, STORED).cohort, self.reference.points()
        sets = {
            Source(str(version.pk), str(version), "model"): np.reshape(
                [unpack(row.points) for row in rows], truth.shape
            )
            for version, rows in zip(self.versions, self.predictions, strict=True)
        }
        if len(self.rest):
            guesses = baselines(self.tested.version, reference_of(self.rest).points(), truth)
            sets |= {Source(label, label, "tool"): points for label, points in guesses.items()}
        sets[REFERENCE] = truth
        people, (unit, scale), n_scans = placed.select(placed.is_person), self.scale, len(truth)
        scan = np.concatenate([np.tile(np.arange(n_scans), len(sets)), people.scan])
        doubted = np.zeros(len(scan), dtype=bool)
        doubted[: n_scans * len(self.versions)] = [(row.doubt or 0) >= 1 for rows in self.predictions for row in rows]
        audited = [*AUDITED, *self._narrowed_by()]
        cohort = replace(
            placed,
            scans=replace(
                placed.scans,
                factors={name: placed.scans.factors[name] for name in audited if name in placed.scans.factors},
                numbers={name: values for name, values in placed.scans.numbers.items() if name == "age"},
            ),
            sources=(*sets, *people.sources),
            scan=scan,
            source=np.concatenate([np.repeat(np.arange(len(sets)), n_scans), len(sets) + people.source]),
            points=np.concatenate([*sets.values(), people.points]) * scale[scan, None, None],
            unit=unit,
            estimates=self.tested.protocol.estimates(self.tested.version.scan_kind, "model"),
            asked=None,
            doubted=doubted,
            placed_on=None,
            template=template_of(self.tested.protocol, placed.landmarks, with_face=True),
            dropped=(*self.dropped, *placed.dropped),
            cautions=tuple(self._cautions()),
        )
        cohort = cohort.select(np.isfinite(scale[scan]), because=f"on scans whose size in {unit} is unknown")
        if not len(cohort):
            raise Refused("None of these scans has a scale, so the error cannot be given in millimetres.")
        return cohort

    def _narrowed_by(self) -> list[str]:
        """A model that was trained on one subgroup is audited across that covariate too."""
        runs = TrainingRun.objects.filter(model_version__in=self.versions).exclude(subgroup="")
        names = [subgroup.partition("=")[0] for subgroup in runs.values_list("subgroup", flat=True)]
        return [name if name in self.tested.covariates else name.replace("_", " ") for name in names]

    def _cautions(self) -> list[str]:
        protocol, cautions = self.tested.protocol, []
        if n_assisted := int(self.reference.placements["assisted"].sum()):
            cautions.append(
                f"On {plural(n_assisted, 'scan')} the reference began as a model's points, which annotators corrected. "
                "That flatters the model that assisted, and any that resembles it."
            )
        kinds, kind = self.tested.sources["kind"].to_numpy()[self.tested.source], self.tested.version.scan_kind
        is_traced = [not protocol.estimates(kind, each) for each in kinds]
        if n_guessed := len(self.tested.scans) - len(set(self.tested.scan[is_traced])):
            cautions.append(
                f"On {plural(n_guessed, 'scan')} the reference is no transferred tracing, but was placed on the "
                "photograph. Its skeletal points are estimates too, so the error from the true bone is unknown."
            )
        for version in self.versions:
            if lacking := [name for name in protocol.names if name not in findable(version, protocol).names]:
                cautions.append(f"{version} has not learned {in_words(lacking)} as this protocol defines them.")
            if version.study_id and not version.dataset_id:
                cautions.append(
                    f"{version} was trained elsewhere. It recognises the very files that it saw, but not another scan "
                    "of the same person."
                )
        return cautions
