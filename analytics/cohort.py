"""What every analysis starts from: who placed which points on whose scans."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal, TypeVar

import numpy as np
from numpy.typing import NDArray

from analytics import groups
from analytics.arrays import BoolArray, FloatArray, IntArray
from analytics.errors import NotEstimable
from analytics.measurements import Measurement

T = TypeVar("T")
SourceKind = Literal["person", "assisted", "model", "tool", "consensus", "transfer"]
Fit = Callable[[], tuple[FloatArray, BoolArray]]
# The names of two sources, which also tell them apart in an exported table.
CORRECTIONS, MEAN_OF_ANNOTATORS = "Corrections", "Mean of annotators"


@dataclass(frozen=True)
class Source:
    """Only a "person" is an independent annotator: "assisted" is a person's correction of a model's points.

    is_consensus: of assisted work, that it is several people's together.
    """

    key: str
    label: str
    kind: SourceKind = "person"
    is_consensus: bool = False

    @property
    def name(self) -> str:
        """The same for a source's own work and its assisted work."""
        return self.label.removesuffix(" (assisted)")

    @property
    def is_automatic(self) -> bool:
        return self.kind in ("model", "tool")


@dataclass(frozen=True)
class Scans:
    """Every array has an entry per scan.

    subject: integer codes. factors: texts such as centre, device and sex, "" where unknown. numbers: such as age.
    keys: what a page needs to link to each scan. pseudonyms: of each scan's subject, unique within a centre.
    is_order_guessed: nothing shows that the scan's visit came after an earlier-listed one of its subject.
    lacks_first_visit: the subject had an earlier visit than any here, whose scan cannot be used.
    """

    subject: IntArray
    labels: list[str]
    keys: list[str] | None = None
    factors: Mapping[str, NDArray[np.str_]] = field(default_factory=dict)
    numbers: Mapping[str, FloatArray] = field(default_factory=dict)
    pseudonyms: list[str] | None = None
    is_order_guessed: BoolArray | None = None
    lacks_first_visit: BoolArray | None = None


@dataclass(frozen=True)
class Template:
    """A face in the head frame, in mm, with the place of each landmark on it (NaN where it has none).

    In 3D it is drawn from its triangles, and in 2D from the points that its outlines pass through.
    """

    points: FloatArray
    vertices: FloatArray | None = None
    triangles: IntArray | None = None
    outlines: tuple[FloatArray, ...] = ()


@dataclass(frozen=True)
class Surfaces:
    """A symmetric mask in the head frame, and its fits to the scans. They are read one at a time, being large.

    twins: each vertex's on the other side. areas: the skin that each stands for.
    fits: by scan and source, what reads the vertices, in mm and with x = 0 as their plane of symmetry, and which of
    them the scan showed. as_fitted: the same in each scan's own frame, which is quicker to read.
    """

    vertices: FloatArray
    triangles: IntArray
    twins: IntArray
    areas: FloatArray
    regions: Mapping[str, BoolArray]
    fits: Mapping[tuple[int, int], Fit]
    progress: Callable[[int, int], None]
    as_fitted: Mapping[tuple[int, int], Fit]


@dataclass(frozen=True)
class Scorer:
    """A trained symmetry scorer. score: of a fit in any frame. has_seen: the scans of those whom it learned from.

    is_proven: an evaluation has shown it to be better than giving everyone the same score.
    """

    label: str
    score: Callable[[FloatArray, BoolArray], float]
    radius95: float
    has_seen: BoolArray
    is_proven: bool


@dataclass(frozen=True)
class Frame:
    """The common frame into which the scans were moved.

    directions: for each axis, the words for its negative and its positive side.
    weights: 0 for the landmarks that took no part in the fit. each_placement: partial Procrustes.
    """

    mean: FloatArray
    view: Literal["head", "frontal", "lateral", "principal"]
    directions: tuple[tuple[str, str], ...]
    weights: FloatArray
    each_placement: bool


@dataclass(frozen=True)
class Variable:
    """A coordinate, a derived measurement or a value that was given as it is."""

    name: str
    unit: str
    landmark: int | None = None
    axis: int | None = None


@dataclass(frozen=True, eq=False)
class Cohort:
    """A placement is one source's set of points on one scan; repeats come in the order in which they were made.

    points: (n_placements, n_landmarks, 2 or 3), NaN where unplaced. A model's failure is a placement of NaN alone.
    scan, source: each placement's position in `scans` and in `sources`.
    pairs: (left, right) positions. unpaired: landmarks on one side whose twin is absent. The rest lie on the midline.
    sources: of several models, the first is the one that analyses take by default.
    measurements: those that need a landmark which the cohort lacks are ignored.
    values: ratings that need no landmarks, by name, with an entry per placement.
    asked: (n_placements, n_landmarks), False where a placement's protocol version lacked the point: that is no failure.
    doubted: where a model doubted its own points. They count for its accuracy, and for nothing else.
    placed_on: days since 1970, NaN where unknown.
    stored: the shape space that an earlier run learned, and this one is to apply.
    estimates: the skeletal landmarks, where some were placed on photographs.
    trained_on: by the key of a model, the scans of the subjects whom it has seen.
    dropped, cautions: what a reader must know of how the cohort was put together, in sentences.
    """

    scans: Scans
    sources: tuple[Source, ...]
    scan: IntArray
    source: IntArray
    points: FloatArray
    landmarks: tuple[str, ...] = ()
    pairs: tuple[tuple[int, int], ...] = ()
    unpaired: tuple[int, ...] = ()
    unit: str = "mm"
    labels: Mapping[str, str] = field(default_factory=dict)
    measurements: tuple[Measurement, ...] = ()
    values: Mapping[str, FloatArray] = field(default_factory=dict)
    asked: BoolArray | None = None
    doubted: BoolArray | None = None
    placed_on: FloatArray | None = None
    template: Template | None = None
    surfaces: Surfaces | None = None
    stored: bytes = b""
    scorer: Scorer | None = None
    frame: Frame | None = None
    estimates: tuple[str, ...] = ()
    trained_on: Mapping[str, BoolArray] = field(default_factory=dict)
    dropped: tuple[str, ...] = ()
    cautions: tuple[str, ...] = ()
    is_simulated: bool = False
    noun: str = "rating"  # what a placement is called where there are no landmarks

    def __post_init__(self) -> None:
        possible = [each for each in self.measurements if set(each.landmarks) <= set(self.landmarks)]
        is_solid = self.points.shape[2] == 3
        object.__setattr__(self, "measurements", tuple(m for m in possible if is_solid or not m.rule.needs_3d))

    @classmethod
    def empty(cls) -> "Cohort":
        none = np.zeros(0, dtype=int)
        return cls(Scans(none, []), (), none, none, np.zeros((0, 0, 3)))

    def __len__(self) -> int:
        return len(self.scan)

    @cached_property
    def subject(self) -> IntArray:
        return self.scans.subject[self.scan]

    @property
    def _row_noun(self) -> str:
        return "placement" if self.landmarks and len(self.axes) > 1 else self.noun

    @property
    def axes(self) -> str:
        return "xyz"[: self.points.shape[2]]

    @cached_property
    def is_person(self) -> BoolArray:
        return np.array([source.kind == "person" for source in self.sources], dtype=bool)[self.source]

    @property
    def is_trusted(self) -> BoolArray:
        return np.ones(len(self), dtype=bool) if self.doubted is None else ~self.doubted

    @cached_property
    def repeat(self) -> IntArray:
        """0 for a source's first placement on a scan, 1 for its second, and so on."""
        return groups.positions(self.scan * len(self.sources) + self.source)

    def sources_of(self, *kinds: SourceKind) -> list[int]:
        """Return the sources of these kinds (of any, if none is named) that have placements, the busiest first."""
        counts = np.bincount(self.source, minlength=len(self.sources))
        found = [i for i, source in enumerate(self.sources) if counts[i] and (not kinds or source.kind in kinds)]
        return sorted(found, key=lambda index: -counts[index])

    def find_source(self, key: str) -> int:
        for index in self.sources_of():
            if key in (self.sources[index].key, self.sources[index].label):
                return index
        known = ", ".join(self.sources[index].label for index in self.sources_of())
        raise NotEstimable(f"The selection has no placements by '{key}'. It has some by: {known}.")

    def select(self, keep: BoolArray, *, because: str = "") -> "Cohort":
        """Return the cohort of some placements. With a reason, the others are reported as dropped."""
        if keep.all():
            return self
        n_dropped = plural(int((~keep).sum()), self._row_noun)
        return replace(
            self,
            scan=self.scan[keep],
            source=self.source[keep],
            points=self.points[keep],
            values={name: values[keep] for name, values in self.values.items()},
            asked=None if self.asked is None else self.asked[keep],
            doubted=None if self.doubted is None else self.doubted[keep],
            placed_on=None if self.placed_on is None else self.placed_on[keep],
            dropped=(*self.dropped, f"{n_dropped} {because}.") if because else self.dropped,
        )

    def lacking_first_visit(self, scans: BoolArray | None) -> "Cohort":
        return replace(self, scans=replace(self.scans, lacks_first_visit=scans))

    def unseen(self) -> "Cohort":
        """Return the cohort on which models can be scored fairly."""
        seen = np.zeros(len(self), dtype=bool)
        for index, source in enumerate(self.sources):
            if source.key in self.trained_on:
                seen |= (self.source == index) & self.trained_on[source.key][self.scan]
        return self.select(~seen, because="by a model on subjects whom it has seen in training")

    def describe(self, rows: IntArray | BoolArray | slice) -> str:
        """Count some placements, their scans and their subjects, in words."""
        scans = self.scan[rows]
        n_scans, n_subjects = groups.n_distinct(scans), groups.n_distinct(self.scans.subject[scans])
        placements = plural(len(scans), self._row_noun)
        on = (
            f" on {plural(n_scans, 'scan')}"
            if self.landmarks or (n_scans != n_subjects and self.noun == "rating")
            else ""
        )
        return f"{placements}{on} of {plural(n_subjects, 'subject')}"

    def label(self, landmark: int) -> str:
        """Name a landmark within a sentence: 'left subalare (sbal_l)'."""
        name = self.landmarks[landmark]
        words = " ".join(reversed(self.labels.get(name, name).split(", ")))
        words = re.sub(r"\b[A-Z](?=[a-z])", lambda capital: capital[0].lower(), words)  # but "point B"
        return name if words.lower() == name.lower() else f"{words} ({name})"

    @cached_property
    def variables(self) -> list[Variable]:
        coordinates = [
            Variable(f"{name} {letter}", self.unit, landmark, axis)
            for landmark, name in enumerate(self.landmarks)
            for axis, letter in enumerate(self.axes)
        ]
        derived = [Variable(each.name, each.unit(self.unit)) for each in self.measurements]
        return coordinates + derived + [Variable(name, "") for name in self.values]

    @cached_property
    def ratings(self) -> FloatArray:
        """(n_placements, n_variables), in the order of `variables`."""
        coordinates = self.points.reshape(len(self), len(self.landmarks) * len(self.axes))
        derived = [each.of(self.points, self.landmarks) for each in self.measurements]
        return np.column_stack([coordinates, *derived, *self.values.values()])

    def once(self, compute: Callable[..., T], *arguments: Any) -> T:
        """Return `compute(self, *arguments)`, worked out once however many sections ask for it."""
        results: dict[Any, T] = self.__dict__.setdefault("_results", {})
        if (compute, arguments) not in results:
            results[compute, arguments] = compute(self, *arguments)
        return results[compute, arguments]


def plural(n: int, noun: str) -> str:
    return f"{n:,} {noun}{'' if n == 1 else 's'}"


def in_words(items: list[str], most: int = 8, joint: str = "and") -> str:
    """Join as 'a, b and c'."""
    if len(items) > most:
        items = [*items[: most - 1], f"{len(items) - most + 1} more"]
    return f" {joint} ".join(filter(None, [", ".join(items[:-1]), *items[-1:]]))
