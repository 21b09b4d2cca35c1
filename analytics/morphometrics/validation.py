"""Cross-validation and permutation that keep a subject's scans, and a family's members, together."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from analytics import groups
from analytics.analysis import Options
from analytics.arrays import FloatArray, IntArray
from analytics.errors import NotEstimable
from analytics.morphometrics.components import MOST, Components, reduced
from analytics.morphometrics.discriminant import scatter_of
from analytics.morphometrics.features import Described, describe
from analytics.morphometrics.shapes import Shapes

SUBJECTS_PER_COMPONENT = 3


@dataclass(frozen=True)
class Fold:
    """Rows, and their scores in a space that was learned from the training rows alone."""

    train: IntArray
    test: IntArray
    train_scores: FloatArray
    test_scores: FloatArray

    @cached_property
    def scatter(self) -> FloatArray:
        return scatter_of(self.train_scores)


def deal(blocks: IntArray, n_folds: int, seed: int, strata: IntArray | None = None) -> IntArray:
    """Return each row's fold. Blocks are dealt out like cards, stratum by stratum, so that the folds are alike."""
    code, first = groups.codes(blocks)
    if len(first) < n_folds:
        raise NotEstimable(f"{n_folds} folds need as many unrelated subjects or families; there are {len(first)}.")
    stratum = np.zeros(len(first)) if strata is None else strata[first]
    order = np.lexsort((np.random.default_rng(seed).random(len(first)), np.bincount(code), stratum))
    return (np.argsort(order) % n_folds)[code]


def components_for(described: Described, options: Options, n_groups: int = 1) -> Components:
    """Reduce features for a method that is then fitted to an outcome, and so must not have too many.

    A table's traits were chosen by someone, so they all stay while there are subjects enough.
    """
    n = groups.n_distinct(described.shapes.cohort.scans.subject[described.shapes.scans])
    if is_whole := described.shapes.kind == "traits" and described.values.shape[1] < n - n_groups:
        return reduced(described.values, options["components"], most=described.values.shape[1], whole=is_whole)
    return reduced(described.values, options["components"], most=min(MOST, n // SUBJECTS_PER_COMPONENT))


def folds(shapes: Shapes, options: Options, covariates: Sequence[str], fold: IntArray, n_groups: int = 1) -> list[Fold]:
    """Estimate gaps, superimpose, adjust and reduce inside each fold. Nothing is learned from its test rows."""
    found = []
    for index in range(fold.max() + 1):
        train, test = np.flatnonzero(fold != index), np.flatnonzero(fold == index)
        described = describe(shapes.take(train), options, covariates)
        components, recipe = components_for(described, options, n_groups), described.recipe
        del described
        found.append(
            Fold(train, test, components.scores, components.axes.scores(recipe.describe(shapes.take(test)).values))
        )
    return found


def shuffles(blocks: IntArray, n: int, seed: int, within: IntArray | None = None) -> Iterator[IntArray]:
    """Yield orders of the rows that exchange whole blocks of the same size, each within its own stratum."""
    rng, size = np.random.default_rng(seed), np.bincount(blocks)[blocks]
    kind = groups.codes(0 * blocks if within is None else within, size)[0]
    places = np.argsort(np.lexsort((blocks, kind)))
    for _ in range(n):
        yield np.lexsort((rng.random(blocks.max() + 1)[blocks], kind))[places]


def fold_methods(options: Options) -> str:
    return (
        f"Cross-validation used {options['folds']} folds (seed {options['seed']}) that kept each subject and family "
        "together. Superimposition, adjustment and principal components were fitted on each fold's training part alone."
    )
