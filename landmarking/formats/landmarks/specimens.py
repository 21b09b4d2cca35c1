"""What a landmark file holds, whatever its format."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from analytics.arrays import BoolArray, FloatArray
from landmarking.errors import UnreadableFile

MAX_COORDINATES = 100_000_000


@dataclass(frozen=True)
class Specimens:
    """points: (n_specimens, n_landmarks, 2 or 3), NaN where missing. Slicer's are in LPS, and pixels count from 0.

    ids: "" where the file names no specimen.
    columns: further text about each specimen: covariates, or `rater` and `file`.
    radii: (n_specimens, n_landmarks) of landmarks that are the centre of a circle, and otherwise NaN.
    scales: (n_specimens,) real lengths for one unit of `points`, as TPS gives them.
    descriptions: a second name for each landmark, where the format has one.
    is_named: false where the landmarks' names only count them, so that their order is all that identifies them.
    sides_from_viewer: the format is known to call the subject's right "left".
    notes: what a user should know about how the file was read.
    is_absent: (n_specimens, n_landmarks), where a specimen says nothing of a point, not even that it is missing.
    """

    ids: Sequence[str]
    landmarks: Sequence[str]
    points: FloatArray
    columns: dict[str, list[str]] = field(default_factory=dict)
    radii: FloatArray | None = None
    scales: FloatArray | None = None
    descriptions: Sequence[str] = ()
    is_named: bool = True
    sides_from_viewer: bool = False
    format: str = ""
    unit: str = ""
    notes: tuple[str, ...] = ()
    is_absent: BoolArray | None = None

    @property
    def n_dimensions(self) -> int:
        return self.points.shape[-1]

    def scaled(self) -> "Specimens":
        if self.scales is None:
            return self
        # Products of decimals would otherwise end in ...0000001.
        exact = [float(f"{value:.15g}") for value in (self.points * self.scales[:, None, None]).ravel().tolist()]
        return replace(self, points=np.reshape(exact, self.points.shape), scales=None)

    def in_3d(self) -> FloatArray:
        """For formats that know only 3D, a picture lies in the plane z = 0."""
        return self.points if self.n_dimensions == 3 else np.dstack([self.points, 0 * np.abs(self.points[..., 0])])

    def one(self, index: int) -> "Specimens":
        part = slice(index, index + 1)
        return replace(
            self,
            ids=self.ids[part],
            points=self.points[part],
            columns={name: values[part] for name, values in self.columns.items()},
            radii=None if self.radii is None else self.radii[part],
            scales=None if self.scales is None else self.scales[part],
            is_absent=None if self.is_absent is None else self.is_absent[part],
        )


def bare_name(path: str) -> str:
    """Without its ending."""
    return re.sub(r"(?i)(\.mrk)?\.\w+$", "", path)


def numbered(n_landmarks: int) -> list[str]:
    return [str(number) for number in range(1, n_landmarks + 1)]


def distinct(names: Sequence[str]) -> list[str]:
    """Names that are empty become their position, and a second `a` becomes `a_2`."""
    counts: Counter[str] = Counter()
    taken, result = set(names), []
    for position, name in enumerate(names, start=1):
        base = free = name or str(position)
        counts[base] += 1
        if counts[base] > 1 or (not name and base in taken):
            while free in taken:
                free = f"{base}_{max(counts[base], 2)}"
                counts[base] += free in taken
        taken.add(free)
        result.append(free)
    return result


def single(points: Any, names: Sequence[str] = (), *, name: str = "", **more: Any) -> Specimens:
    """One specimen. Without names, its landmarks are numbered from 1."""
    if not len(points):
        raise UnreadableFile("It holds no landmarks.")
    if {len(point) for point in points} not in ({2}, {3}):
        raise UnreadableFile("Its points must all have two coordinates, or all three.")
    more.setdefault("is_named", any(names))
    return Specimens([name], distinct(names or [""] * len(points)), np.array(points, dtype=float)[None], **more)


def _renumbered(parts: Sequence[Specimens]) -> list[Specimens]:
    """Number the counted points: by their labels where files have the same in different orders, else by position."""
    labels = [tuple(re.sub(r"^.*\D", "", name).zfill(9) for name in part.landmarks) for part in parts]
    orders = defaultdict(set)
    for part, own in zip(parts, labels, strict=True):
        if not part.is_named and len(set(own)) == len(own):
            orders[frozenset(own)].add(own)
    result = []
    for part, own in zip(parts, labels, strict=True):
        if part.is_named:
            result.append(part)
        elif len(set(own)) == len(own) and len(orders[frozenset(own)]) > 1:
            ranks = dict(zip(sorted(own), numbered(len(own)), strict=True))
            note = "Some files list the same numbered points in another order, so they are joined by their numbers."
            result.append(replace(part, landmarks=[ranks[label] for label in own], notes=(*part.notes, note)))
        else:
            result.append(replace(part, landmarks=numbered(len(own))))
    return result


def combined(parts: Sequence[Specimens]) -> Specimens:
    """Join specimens by their landmarks' names or, where those only count, by position unless the counts disagree."""
    first = parts[0]
    if len(parts) == 1:
        return first
    for part in parts:
        if part.n_dimensions != first.n_dimensions or part.unit != first.unit:
            raise UnreadableFile(f"{first.ids[0]} and {part.ids[0]} differ in their dimensions or unit.")
        if (part.scales is None) != (first.scales is None):
            raise UnreadableFile(f"Only one of {first.ids[0]} and {part.ids[0]} has a scale.")
    names: Iterable[str] = first.landmarks
    if len({tuple(part.landmarks) for part in parts}) > 1:
        counted = [part for part in parts if not part.is_named]
        if odd := next((part for part in counted if len(part.landmarks) != len(counted[0].landmarks)), None):
            raise UnreadableFile(
                f"{counted[0].ids[0]} has {len(counted[0].landmarks)} landmarks and {odd.ids[0]} has "
                f"{len(odd.landmarks)}, and they have no names that would tell which are missing."
            )
        parts = _renumbered(parts)
        names = (n for part in parts for n in (part.landmarks if part.is_named else numbered(len(part.landmarks))))
    places = {name: place for place, name in enumerate(dict.fromkeys(names))}
    ids = [each for part in parts for each in part.ids]
    if len(ids) * len(places) * first.n_dimensions > MAX_COORDINATES:
        raise UnreadableFile(f"The files name {len(places):,} different landmarks. They cannot be of one protocol.")
    points = np.full((len(ids), len(places), first.n_dimensions), np.nan)
    radii = np.full(points.shape[:2], np.nan) if any(part.radii is not None for part in parts) else None
    is_absent = np.ones(points.shape[:2], dtype=bool)
    descriptions, start = dict.fromkeys(places, ""), 0
    for part in parts:
        block = slice(start, start := start + len(part.ids)), [places[name] for name in part.landmarks]
        points[block], is_absent[block] = part.points, False if part.is_absent is None else part.is_absent
        if radii is not None and part.radii is not None:
            radii[block] = part.radii
        descriptions |= zip(part.landmarks, part.descriptions, strict=False)
    keys = dict.fromkeys(key for part in parts for key in part.columns)
    return Specimens(
        ids,
        list(places),
        points,
        {key: [text for part in parts for text in part.columns.get(key, [""] * len(part.ids))] for key in keys},
        radii,
        None if first.scales is None else np.concatenate([part.scales for part in parts if part.scales is not None]),
        list(descriptions.values()),
        is_named=any(part.is_named for part in parts),
        format=first.format if all(part.format == first.format for part in parts) else "",
        unit=first.unit,
        notes=tuple(dict.fromkeys(note for part in parts for note in part.notes)),
        is_absent=is_absent,
    )
