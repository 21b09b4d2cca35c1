"""Learners that take a fold's training scores and answer for its test scores."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from analytics.arrays import FloatArray, IntArray
from analytics.errors import NotEstimable
from analytics.morphometrics.discriminant import canonical_variates
from analytics.morphometrics.validation import Fold, deal

Learner = Callable[[Fold, np.ndarray], FloatArray]
TUNING_ROWS = 500


def held_out(folds: Sequence[Fold], outcome: np.ndarray, learner: Learner) -> FloatArray:
    """Return each row's answer from the fold that did not learn from it. Whole numbers are groups."""
    answers = []
    for fold in folds:
        if outcome.dtype.kind == "i" and not np.bincount(outcome[fold.train], minlength=outcome.max() + 1).all():
            raise NotEstimable("A group lies wholly in one fold, as when it is one family. It needs more subjects.")
        answers.append(learner(fold, outcome[fold.train]))
    return np.concatenate(answers)[np.argsort(np.concatenate([fold.test for fold in folds]))]


def linear(fold: Fold, group: IntArray, priors: IntArray | None = None) -> FloatArray:
    """Return (n_test, n_groups) posteriors. Without priors, the groups count alike whatever their sizes."""
    found = canonical_variates(fold.train_scores, group, fold.scatter)
    return found.posterior(fold.test_scores, np.ones(len(found.means)) if priors is None else priors * 1.0)


def logistic(fold: Fold, group: IntArray) -> FloatArray:
    from sklearn.linear_model import LogisticRegression  # slow to import, like the others below

    train, test = _standardised(fold)
    return np.asarray(LogisticRegression(class_weight="balanced", max_iter=500).fit(train, group).predict_proba(test))


def support_vectors(fold: Fold, group: IntArray) -> FloatArray:
    """Return margins, which rank the groups as posteriors would."""
    from sklearn.svm import SVC

    train, test = _standardised(fold)
    margins = SVC(class_weight="balanced").fit(train, group).decision_function(test)
    return np.asarray(margins if margins.ndim == 2 else np.column_stack([-margins, margins]))


def ridge(fold: Fold, outcome: FloatArray) -> FloatArray:
    train, test = _standardised(fold)
    return np.asarray(_ridge().fit(train, outcome).predict(test))


def splines(fold: Fold, outcome: FloatArray) -> FloatArray:
    """An additive model: a straight line and a penalised cubic spline for each component."""
    from sklearn.preprocessing import SplineTransformer

    train, test = _standardised(fold)
    basis = SplineTransformer(n_knots=5, extrapolation="constant").fit(train)
    train, test = (np.column_stack([each / 3, basis.transform(each)]) for each in (train, test))
    return np.asarray(_ridge().fit(train, outcome).predict(test))


def support_vector_regression(fold: Fold, outcome: FloatArray, blocks: IntArray) -> FloatArray:
    """Its cost and its kernel's width are chosen by inner folds of the training rows."""
    from sklearn.model_selection import GridSearchCV, PredefinedSplit
    from sklearn.svm import SVR

    (train, test), mean, sd = _standardised(fold), outcome.mean(), outcome.std() or 1
    some, target = slice(None, None, -(-len(train) // TUNING_ROWS)), (outcome - mean) / sd
    grid = {"C": [0.3, 3, 30], "gamma": [each / train.shape[1] for each in (0.03, 0.3)]}
    inner = PredefinedSplit(deal(blocks[fold.train][some], 3, 0))
    search = GridSearchCV(SVR(), grid, cv=inner, scoring="neg_mean_squared_error", refit=False)
    best = search.fit(train[some], target[some]).best_params_
    return np.asarray(mean + sd * SVR(**best).fit(train, target).predict(test))


def _ridge() -> Any:
    from sklearn.linear_model import RidgeCV

    return RidgeCV(alphas=np.logspace(-3, 4, 15), gcv_mode="svd")  # on many subjects, thrice as fast as its own choice


def _standardised(fold: Fold) -> tuple[FloatArray, FloatArray]:
    sd = fold.train_scores.std(axis=0)
    return fold.train_scores / sd, fold.test_scores / sd
