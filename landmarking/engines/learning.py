"""Train any engine: the checks that all share, and the lineage of the result."""

import hashlib
from collections.abc import Sequence
from dataclasses import replace
from importlib.metadata import version

import numpy as np

from landmarking.engines import ENGINES, EngineInfo, builtin_file, builtin_identity
from landmarking.engines.base import Example, Training
from landmarking.engines.model_file import MAX_ANCESTORS, About, Ancestor, Marks, Model, load_model, model_bytes
from landmarking.protocols import RATING_RANGE, load_protocol

VALIDATION_SHARE, LEAST_VALIDATION, LEAST_PLACED = 0.2, 2, 3


def builtin_model(kind: str) -> Model:
    """The model that ships for a kind of scan, as something to start from, stack or evaluate."""
    if path := builtin_file(kind):
        return load_model(path.read_bytes())
    identity = builtin_identity(kind)
    untaught = ENGINES[identity["engine"]].engine_class()()
    return Model(untaught, About(identity["engine"], kind, load_protocol("face37")), identity["sha256"])


def train_model(engine: str, training: Training, *, start: Model | None = None, members: Sequence[Model] = ()) -> Model:
    """Raises ValueError, in words for the user. `model_bytes(model.engine, model.about)` gives the file.

    Where fewer than two subjects are given for validation, a fifth are set aside from the others.
    """
    info = ENGINES.get(engine)
    if not info or not info.learns or training.scan_kind not in info.scan_kinds:
        raise ValueError(f"The engine '{engine[:50]}' cannot be trained on a {training.scan_kind.replace('_', ' ')}.")
    parents = [start, *members] if start else list(members)
    _check_parents(info, training, start, members)
    training = _split(info, training, parents)
    options = info.options(training.parameters)
    if training.work:
        training.work.mkdir(parents=True, exist_ok=True)
    unused = set[int]()

    def leave_out(example: Example, reason: str) -> None:
        if id(example) not in unused:
            unused.add(id(example))
            training.left_out(example, reason)

    engines = [each.engine for each in members]
    fitted = info.engine_class().fit(
        replace(
            training, parameters=options, start=start.engine if start else None, members=engines, left_out=leave_out
        )
    )
    examples = [each for each in (*training.train, *training.validation) if id(each) not in unused]
    ancestors = [Ancestor(each.about.engine, each.sha256) for each in parents]
    seen = [
        Marks.of(each.sha256 for each in training.train),
        Marks.of((each.sha256 for each in training.validation), trained=False),
        *(marks for each in parents for marks in each.about.seen),
    ]
    about = About(
        engine,
        training.scan_kind,
        training.protocol,
        {name: list(value) if isinstance(value, tuple) else value for name, value in options.items()},
        training.seed,
        len(_subjects(examples)),
        len(examples),
        version("facedb"),
        tuple(dict.fromkeys([*ancestors, *(older for each in parents for older in each.about.ancestors)])),
        tuple(dict.fromkeys(seen)),
    )
    return Model(fitted, about, hashlib.sha256(model_bytes(fitted, about)).hexdigest())


def _check_parents(info: EngineInfo, training: Training, start: Model | None, members: Sequence[Model]) -> None:
    if training.scan_kind not in training.protocol.scan_kinds:
        raise ValueError(f"Protocol '{training.protocol.name}' is not for a {training.scan_kind.replace('_', ' ')}.")
    if info.rates != training.protocol.is_rating:
        raise ValueError(f"The engine {info.name} learns from {info.learns_from}.")
    if start and start.about.engine not in info.starts_from:
        raise ValueError(f"The engine {info.name} cannot start from a model of engine {start.about.engine}.")
    if members and not info.stacks:
        raise ValueError("Only an ensemble takes members.")
    if len({each.sha256 for each in members}) == 1:
        raise ValueError("An ensemble needs two different models or more.")
    if any(each.about.scan_kind != training.scan_kind or each.about.protocol.is_rating for each in members):
        raise ValueError("An ensemble's members must all find landmarks on the kind of scan that it is trained on.")
    if sum(1 + len(each.about.ancestors) for each in (*members, start) if each) >= MAX_ANCESTORS:
        raise ValueError(f"A model may have up to {MAX_ANCESTORS} ancestors. Start from an earlier one.")


def _split(info: EngineInfo, training: Training, parents: Sequence[Model]) -> Training:
    """Return the training with usable examples only, each with a subject, and enough of them for validation."""
    shape = (len(training.protocol.names), training.protocol.n_dimensions(training.scan_kind))
    everything = [*training.train, *training.validation]
    if any(each.points.shape != shape for each in everything):
        raise ValueError(f"Each scan needs {shape[0]} points of {shape[1]} coordinates, as the protocol has.")
    if info.rates and any(each.points < RATING_RANGE[0] or each.points > RATING_RANGE[1] for each in everything):
        raise ValueError("A symmetry rating runs from {} to {}.".format(*RATING_RANGE))
    least, unfit = (
        (1, "It has no rating.") if info.rates else (LEAST_PLACED, f"It has fewer than {LEAST_PLACED} points.")
    )
    named = [replace(each, subject=each.subject or f"scan {row + 1}") for row, each in enumerate(everything)]
    train, validation = list[Example](), list[Example]()
    for row, each in enumerate(named):
        if len(np.unique(each.points[np.isfinite(each.points).all(axis=1)], axis=0)) < least:
            training.left_out(each, unfit)
        else:
            (train if row < len(training.train) else validation).append(each)
    if both := _subjects(train) & _subjects(validation):
        raise ValueError(f"{len(both)} subjects are in both the training and the validation split. Split by subject.")
    if ({each.sha256 for each in train} & {each.sha256 for each in validation}) - {""}:
        raise ValueError("The same file is in both the training and the validation split, under two subjects.")
    n_subjects = len(_subjects(train + validation))
    if n_subjects < info.least_subjects or len(_subjects(train)) < info.least_subjects - LEAST_VALIDATION:
        raise ValueError(
            f"The engine {info.name} needs {info.learns_from} on {info.least_subjects} subjects or more, "
            f"{info.least_subjects - LEAST_VALIDATION} of them for training. There are {n_subjects}, "
            f"and {len(_subjects(train))} for training."
        )
    # A parent does too well on what it was trained on, so radii calibrated there would be too small.
    trained = [marks for parent in parents for marks in parent.about.seen if marks.trained]
    familiar = {each.subject for each in train + validation if any(each.sha256 in marks for marks in trained)}
    if n_subjects - len(familiar) < LEAST_VALIDATION:
        raise ValueError(
            "The models to start from were trained on nearly all of these subjects, so none is left to validate on. "
            "Add subjects, or start from an earlier model."
        )
    train += [each for each in validation if each.subject in familiar]
    validation = [each for each in validation if each.subject not in familiar]
    if len(_subjects(validation)) < LEAST_VALIDATION:
        order = np.random.default_rng(training.seed).permutation(sorted(_subjects(train))).tolist()
        n_wanted = max(LEAST_VALIDATION, round(VALIDATION_SHARE * n_subjects)) - len(_subjects(validation))
        moved = [subject for subject in order if subject not in familiar][:n_wanted]
        validation += [each for each in train if each.subject in moved]
        train = [each for each in train if each.subject not in moved]
    placed = np.isfinite([each.points[:, 0] for each in train]).any(axis=0)
    if not placed.all():
        raise ValueError(f"No training scan has the landmark '{training.protocol.names[placed.argmin()]}'.")
    return replace(training, train=train, validation=validation)


def _subjects(examples: Sequence[Example]) -> set[str]:
    return {each.subject for each in examples}
