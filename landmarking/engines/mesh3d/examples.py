"""Fit the mask to a training's meshes, for any engine that learns from them."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial

from landmarking.engines import builtin_engine
from landmarking.engines.base import Example, State, Training
from landmarking.engines.mesh3d.pipeline import Survey
from landmarking.engines.mesh3d.views import Subject
from landmarking.engines.run import OUT_OF_TIME, Run
from landmarking.errors import NoFace, UnreadableFile
from landmarking.mesh import Mesh

ENOUGH_SUBJECTS = 6  # with these, it stops at the time


def surveyed(
    training: Training,
    examples: Sequence[Example],
    keep: Callable[[Example, Subject, Survey], State],
    run: Run,
    split: str,
    shares: tuple[float, float],
) -> Iterator[tuple[Example, State]]:
    """Yield what `keep` takes from each usable example. shares: of the training, where this starts and must end."""

    def survey(example: Example) -> State:
        try:
            mesh = example.load()
            assert isinstance(mesh, Mesh)
            subject = Subject(mesh)
            found = builtin_engine().survey(subject)
        except (NoFace, UnreadableFile) as error:
            return State({}, {"fault": str(error)})
        if not training.protocol.is_rating and not subject.bears(example.points, found.found.pose):
            return State({}, {"fault": "Its points do not lie on its surface. They must be in its own frame and unit."})
        return keep(example, subject, found)

    (start, end), subjects = shares, set[str]()
    for index, example in enumerate(examples):
        run.report("fitting the mask", index, start + (end - start) * index / len(examples))
        name = f"survey-{split}-{index}"
        if run.spent > end and len(subjects) >= ENOUGH_SUBJECTS and not run.recall(name):
            training.left_out(example, OUT_OF_TIME)
        elif fault := (state := run.once(name, partial(survey, example))).settings.get("fault"):
            training.left_out(example, fault)
        else:
            subjects.add(example.subject)
            yield example, state
    if len(subjects) < 2:
        raise ValueError(f"Fewer than two subjects of the {split} split have a scan that can be used.")
