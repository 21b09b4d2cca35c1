"""Estimated points beside their reference, and beside the baseline, on subjects whom the model has not seen."""

from dataclasses import dataclass, fields, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from analytics import groups, inference
from analytics.accuracy.choice import choose
from analytics.accuracy.errors import Errors
from analytics.arrays import BoolArray, FloatArray, IntArray
from analytics.cephalometry.skeleton import (
    BASELINE,
    LEAST_SOFT_POINTS,
    SKELETAL_NAMES,
    cross_validated_baseline,
    skeletal_classes,
)
from analytics.cohort import Cohort, in_words, plural
from analytics.errors import NotEstimable
from analytics.measurements import Measurement


@dataclass(frozen=True, eq=False)
class Validation:
    """`baseline` has the rows of `model`, and skeletal points alone: it is given the soft-tissue ones."""

    cohort: Cohort
    name: str
    reference_name: str
    model: Errors
    baseline: Errors
    is_skeletal: BoolArray
    classes: NDArray[np.str_]  # of each row, by the reference
    n_seen: int

    @cached_property
    def firsts(self) -> IntArray:
        """One row for each subject: their first on which the source gave points."""
        rows = np.flatnonzero(np.isfinite(self.model.distance).any(axis=1))
        return rows[groups.positions(self.model.subject[rows]) == 0]

    def skeletal_mean(self, values: FloatArray) -> FloatArray:
        return inference.mean(values[:, self.is_skeletal].T)

    def measured(self, each: Measurement) -> tuple[FloatArray, FloatArray, FloatArray]:
        """The reference's, the source's and the baseline's value on each row."""
        names, truth = self.cohort.landmarks, self.model.reference
        guessed = np.where(self.is_skeletal[:, None], self.baseline.placed, truth)
        uses_bone = self.is_skeletal[np.isin(names, each.landmarks)].any()
        return each.of(truth, names), each.of(self.model.placed, names), each.of(guessed, names) * (uses_bone or np.nan)

    @property
    def used(self) -> str:
        n_subjects, n_failed = groups.n_distinct(self.model.subject), int(self.model.failed.all(axis=1).sum())
        words = [f"Used {plural(groups.n_distinct(self.model.scan), 'scan')} of {plural(n_subjects, 'subject')}."]
        words += [f"Left out {plural(self.n_seen, 'subject')} whom the model has seen in training."] * bool(self.n_seen)
        return " ".join(words + [f"The source failed on {plural(n_failed, 'scan')}."] * bool(n_failed))

    @property
    def soft_names(self) -> str:
        is_used = ~self.is_skeletal & np.isfinite(self.model.reference[..., 0]).any(axis=0)
        return in_words(np.array(self.cohort.landmarks)[is_used].tolist(), most=20)


def validate(cohort: Cohort, source: str, reference: str, class_limits: tuple[float, ...]) -> Validation:
    """source, reference: keys, or empty for the first model or tool and for the transfers. Raises NotEstimable."""
    is_skeletal = np.isin(cohort.landmarks, [*SKELETAL_NAMES, *cohort.estimates])
    if len(cohort.axes) != 2 or not is_skeletal.any():
        raise NotEstimable("It takes lateral images with skeletal landmarks, such as those of ceph19.")
    if cohort.frame and cohort.frame.each_placement:
        raise NotEstimable("Partial Procrustes would fit the estimates to the reference, which flatters them.")
    if len(class_limits) != 2:
        raise NotEstimable("Class I takes two limits of ANB.")
    given = [index for index in cohort.sources_of() if cohort.sources[index].label == BASELINE]
    machines = [i for i in (*sorted(cohort.sources_of("model")), *cohort.sources_of("tool")) if i not in given]
    if not source and not machines:
        raise NotEstimable(
            "No model has estimated the skeleton yet. Train one on transferred tracings, and promote it."
        )
    reference = reference or next((cohort.sources[index].key for index in cohort.sources_of("transfer")), "")
    options = {"source": source or cohort.sources[machines[0]].key, "reference": reference, "absent": "ignored"}
    choice = choose(cohort, options)
    errors, n_seen = choice.errors(), 0
    if choice.source is not None and (seen := cohort.trained_on.get(cohort.sources[choice.source].key)) is not None:
        n_seen = groups.n_distinct(errors.subject[seen[errors.scan]])
        errors = _rows(errors, ~seen[errors.scan])
        if not len(errors):
            raise NotEstimable("The model has seen every subject who has a reference, so its error would flatter it.")

    if given:
        rows = cohort.source == given[0]
        guessed = groups.means(cohort.points[rows], cohort.scan[rows], len(cohort.scans.subject))[errors.scan]
    else:
        rows = cohort.is_person if choice.reference is None else cohort.source == choice.reference
        known = cohort.points[rows], cohort.subject[rows]
        guessed = cross_validated_baseline(*known, errors.reference, errors.subject, ~is_skeletal)
    # Paired with the source: where that gave no point, the baseline is not scored either.
    guessed = np.where(is_skeletal[:, None] & np.isfinite(errors.placed), guessed, np.nan)
    if np.isnan(guessed).all():
        raise NotEstimable(
            f"Estimates are shown only beside their baseline. That takes {LEAST_SOFT_POINTS} soft-tissue points in the "
            "reference, two subjects, and a skeletal point from the source."
        )
    classes = skeletal_classes(errors.reference, cohort.landmarks, class_limits)
    baseline = replace(errors, placed=guessed, failed=np.zeros_like(errors.failed))
    return Validation(cohort, choice.source_name, choice.reference_name, errors, baseline, is_skeletal, classes, n_seen)


def _rows(errors: Errors, keep: BoolArray) -> Errors:
    return Errors(**{each.name: getattr(errors, each.name)[keep] for each in fields(errors)})
