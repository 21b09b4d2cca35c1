"""Stack any models, landmark by landmark (Breiman 1996; de Jong et al. 2018).

Each point is a weighted mean of the members' points. The weights are not negative, add up to 1, and give the least
squared error on the validation scans, which no member was trained on.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np
from scipy.optimize import nnls

from analytics import groups, inference
from analytics.arrays import FloatArray, IntArray
from analytics.geometry.procrustes import centroid_size, mean_shape
from landmarking.engines import ENGINES, SCAN_KINDS
from landmarking.engines.base import Example, Learner, Prediction, Progress, Scan, State, Training, positions
from landmarking.engines.calibration import radius_factors
from landmarking.engines.run import Run
from landmarking.errors import NoFace, UnreadableFile
from landmarking.protocols import MAX_LANDMARKS, Protocol

MAX_MEMBERS = 16  # counting those of any ensemble among them
# What it trains where it is given no members, with each one's share of the time.
QUICK_ENGINES = {
    "mesh": {"gabor": 0.2, "asm": 0.2, "mesh3d": 0.35},
    "image": {"gabor": 0.15, "asm": 0.15, "trees": 0.55},
}
# A landmark's own weights count as much as those of all landmarks together once this many subjects show it.
POOLED_SUBJECTS, N_FOLDS = 12, 5
HEEDED_WEIGHT = 0.1  # a member with less has no say in whether a scan is doubtful


@dataclass(frozen=True)
class Ensemble(Learner):
    name = "ensemble"
    scan_kinds = SCAN_KINDS

    names: tuple[str, ...]
    members: tuple[Learner, ...]
    weights: FloatArray  # (n_members, n_landmarks)
    factors: FloatArray

    def predict(self, scan: Scan, protocol: Protocol) -> Prediction:
        wanted = positions(self.names, protocol)
        answers, refusal = _ask(self.members, scan, protocol)
        if not any(answers):
            raise NoFace(refusal)
        weights = self.weights[:, wanted]
        points, radii, circles = _arrays(answers)
        merged, spread = _merge(weights, points, radii)
        heeded = [
            each for each, own in zip(answers, weights, strict=True) if own.mean() >= min(HEEDED_WEIGHT, weights.mean())
        ]
        doubts = {reason: each.doubt for each in heeded if each for reason in each.reasons}
        if not all(heeded):
            doubts["One of the ensemble's models found no face."] = 1.5
        first, circle_radii = next(filter(None, answers)), _mean(weights, circles[..., None])[:, 0]
        return replace(
            first,
            points=merged,
            radius95=self.factors[wanted] * spread,
            doubt=max([*doubts.values(), *(each.doubt for each in heeded if each)]),
            reasons=tuple(doubts),
            circle_radii=circle_radii if np.isfinite(circle_radii).any() else None,
        )

    @classmethod
    def fit(cls, training: Training) -> Self:
        run = Run(training)
        members = [each for each in training.members if isinstance(each, Learner)]
        if len(members) < len(training.members) or _count(members) > MAX_MEMBERS:
            raise ValueError(f"An ensemble stacks up to {MAX_MEMBERS} models, all of engines that learn.")
        done = 0.0
        if not members:
            for name, share in QUICK_ENGINES["mesh" if training.scan_kind == "mesh" else "image"].items():
                state = run.once(name, partial(_train_member, name, training, run, done, share))
                members.append(ENGINES[name].engine_class().load(state))
                done += share

        def ask(example: Example) -> State:
            try:
                answers = _ask(members, example.load(), training.protocol)[0]
            except UnreadableFile:
                answers = []
            return State(dict(zip(("points", "radii"), _arrays(answers), strict=False)) if any(answers) else {}, {})

        rows: list[tuple[FloatArray, FloatArray, FloatArray, str]] = []
        for index, example in enumerate(training.validation):
            run.report("stacking", index, done + (1 - done) * index / len(training.validation))
            if run.spent > 1 and len({row[3] for row in rows}) >= 2 and not run.recall(f"answers-{index}"):
                break
            if arrays := run.once(f"answers-{index}", partial(ask, example)).arrays:
                rows.append((arrays["points"], arrays["radii"], example.points, example.subject))
        if len({row[3] for row in rows}) < 2:
            raise ValueError("The models found a face for fewer than two validation subjects.")
        points, radii, truth, names = map(np.array, zip(*rows, strict=True))
        subjects = np.unique(names, return_inverse=True)[1]
        misses = (points - truth[:, None]) / centroid_size(mean_shape(points, axis=1))[:, None, None, None]

        # The radii are calibrated with weights that each subject had no part in.
        errors, spreads = np.zeros((2, *truth.shape[:2]))
        for fold in set(subjects % N_FOLDS):
            held = subjects % N_FOLDS == fold
            weights = stacking_weights(misses[~held], subjects[~held])
            for row in np.flatnonzero(held):
                merged, spreads[row] = _merge(weights, points[row], radii[row])
                errors[row] = np.linalg.norm(merged - truth[row], axis=1)
        factors = radius_factors(errors, spreads, names.tolist())
        run.report("stacking", len(rows), 1.0, validation_loss=float(np.nanmean(errors)))
        return cls(training.protocol.names, tuple(members), stacking_weights(misses, subjects), factors)

    def save(self) -> State:
        settings = {"names": list(self.names), "engines": [each.name for each in self.members]}
        state = State({"weights": self.weights, "factors": self.factors}, settings)
        for index, member in enumerate(self.members):
            state = state.with_part(str(index), member.save())
        return state

    @classmethod
    def load(cls, state: State) -> Self:
        names, members = tuple(map(str, state.settings["names"][:MAX_LANDMARKS])), []
        for index, engine in enumerate(state.settings["engines"]):
            if not ENGINES[engine].learns or ENGINES[engine].rates:
                raise ValueError("A member is of an engine that does not learn landmarks.")
            members.append(ENGINES[engine].engine_class().load(state.part(str(index))))
            if _count(members) > MAX_MEMBERS:
                raise ValueError("It has too many members.")
        weights = state.array("weights", max(len(members), 2), len(names))
        if len(members) < 2 or weights.min() < 0:
            raise ValueError("It is no ensemble.")
        return cls(names, tuple(members), weights, state.array("factors", len(names)))


def stacking_weights(misses: FloatArray, subjects: IntArray) -> FloatArray:
    """Return (n_members, n_landmarks), from (n_scans, n_members, n_landmarks, n_dimensions) misses with NaN gaps."""
    # In prediction the others stand in for a member that gives no point, so here too.
    misses = np.where(np.isnan(misses), mean_shape(misses, axis=1)[:, None], misses)
    by_subject = groups.means_of_each(np.einsum("nakd,nbkd->nkab", misses, misses), subjects)
    products, n_subjects = inference.mean(by_subject), np.isfinite(by_subject[:, :, :1, :1]).sum(axis=0)
    products = products / (np.einsum("kaa->k", products)[:, None, None] + 1e-300)
    products = (n_subjects * np.nan_to_num(products) + POOLED_SUBJECTS * np.nan_to_num(inference.mean(products))) / (
        n_subjects + POOLED_SUBJECTS
    )
    n_members, weights = misses.shape[1], []
    for product in products:
        # Members that err alike share their weight, unless many subjects tell them apart.
        ridge = np.diag(np.diag(product) / len(by_subject) / 2 + 1e-9)
        rows = np.vstack([np.linalg.cholesky(product + ridge).T, np.ones(n_members)])
        found = nnls(rows, np.eye(n_members + 1)[-1])[0]
        weights.append(found / found.sum())
    return np.array(weights).T


def _train_member(name: str, training: Training, run: Run, done: float, share: float) -> State:
    def report(progress: Progress) -> None:
        fraction = done + share * progress.fraction
        run.report(
            f"{name}: {progress.stage}", progress.step, fraction, progress.training_loss, progress.validation_loss
        )

    info, work = ENGINES[name], training.work and training.work / name
    own = replace(training, parameters=info.options({}), budget_s=share * training.budget_s, report=report, work=work)
    state: State = info.engine_class().fit(own).save()
    return state


def _ask(members: Sequence[Learner], scan: Scan, protocol: Protocol) -> tuple[list[Prediction | None], str]:
    answers, refusal = list[Prediction | None](), ""
    for member in members:
        try:
            answers.append(member.predict(scan, protocol))
        except NoFace as error:
            answers.append(None)
            refusal = refusal or str(error)
    return answers, refusal


def _arrays(answers: Sequence[Prediction | None]) -> tuple[FloatArray, FloatArray, FloatArray]:
    """Each member's points, radii and circles' radii; NaN where it gave none."""
    nothing = np.full(next(filter(None, answers)).points.shape, np.nan)
    return (
        np.array([each.points if each else nothing for each in answers]),
        np.array([each.radius95 if each else nothing[:, 0] for each in answers]),
        np.array([each.circle_radii if each and each.circle_radii is not None else nothing[:, 0] for each in answers]),
    )


def _merge(weights: FloatArray, points: FloatArray, radii: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Return the points, and a spread that grows with the members' own radii and with their disagreement."""
    merged = _mean(weights, points)
    squares = radii[..., None] ** 2 + 4 * ((points - merged) ** 2).sum(axis=-1, keepdims=True)
    return merged, np.sqrt(_mean(weights, squares)[:, 0])


def _mean(weights: FloatArray, values: FloatArray) -> FloatArray:
    shares = (weights[..., None] + 1e-6) * np.isfinite(values)
    return groups.ratio(np.nansum(shares * values, axis=0), shares.sum(axis=0))


def _count(members: Sequence[Learner]) -> int:
    return sum(_count(each.members) if isinstance(each, Ensemble) else 1 for each in members)
