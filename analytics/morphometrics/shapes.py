"""The faces that an analysis of shape takes, with what is recorded about each."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from analytics import groups
from analytics.analysis import Options
from analytics.arrays import BoolArray, FloatArray, IntArray
from analytics.cohort import Cohort, in_words, plural
from analytics.errors import NotEstimable
from analytics.geometry.procrustes import Consensus
from analytics.geometry.splines import estimate_missing
from analytics.population.confounding import confounding
from analytics.population.design import CONTROLS
from analytics.population.sample import dropped_words
from analytics.selection import CENTROID_SIZE, MAX_LEVELS, check_spelling, covariate, is_known, unrelated

Kind = Literal["landmarks", "pseudo", "dense", "traits"]
NOUNS = {"landmarks": "landmark", "pseudo": "pseudo-landmark", "dense": "mask point", "traits": "variable"}
USUAL_GROUPS = ("group", "diagnosis", "sex", "centre")
USUAL_COVARIATES = ("centre", "age", "age_years", "sex")
# A usual covariate that fewer subjects than this have is not worth losing the others for.
MOSTLY_KNOWN = 0.8


@dataclass(frozen=True, eq=False)
class Shapes:
    """A row for each scan. A site is a landmark, a point of the mask, or a column of a table of traits.

    points: (n, n_sites, d), NaN where unplaced; d is 0 for traits. upright: a complete mean, as it should lie.
    traits: (n, n_sites, m) values that need no superimposition: a table's columns, or curvatures.
    vertices: each site's place in the mask. weights: the skin that each stands for. seen: on what share of the scans.
    anchors: by name, the sites that are landmarks, or nearest to one.
    """

    cohort: Cohort
    kind: Kind
    source_name: str
    scans: IntArray
    names: tuple[str, ...]
    points: FloatArray
    upright: FloatArray
    weights: FloatArray
    anchors: dict[str, int]
    traits: FloatArray | None = None
    vertices: IntArray | None = None
    seen: FloatArray | None = None
    dropped: tuple[str, ...] = ()
    alerts: tuple[str, ...] = ()

    def __len__(self) -> int:
        return len(self.scans)

    @property
    def shows_faces(self) -> bool:
        """Whether values for each site would show more of a face than its landmarks do."""
        return self.kind in ("pseudo", "dense")

    @property
    def used(self) -> str:
        n_subjects = groups.n_distinct(self.cohort.scans.subject[self.scans])
        scans = f"{plural(len(self), 'scan')} of " * (n_subjects < len(self))
        by = f", by {self.source_name}" * (self.kind != "traits" and len(self.cohort.sources) > 1)
        sites = plural(len(self.names), NOUNS[self.kind])
        return f"Used {sites} on {scans}{plural(n_subjects, 'subject')}{by}.{dropped_words(list(self.dropped))}"

    @cached_property
    def blocks(self) -> IntArray:
        return unrelated(self.cohort, self.scans)

    @cached_property
    def size(self) -> FloatArray:
        """Centroid size, with any gaps estimated."""
        complete = estimate_missing(self.points, self.upright)
        return Consensus("size", self.upright, self.weights / self.weights.mean()).place(complete).size

    @property
    def has_scale(self) -> bool:
        return self.cohort.unit != "px"

    def require_scale(self, what: str) -> None:
        if not self.has_scale:
            raise NotEstimable(f"{what} needs scans with a scale: in pixels, size is the camera's zoom.")

    @property
    def regions(self) -> dict[str, BoolArray]:
        """The sites in each region of the mask, where they are its points. A region and its twin are one."""
        found: dict[str, BoolArray] = {}
        for name, inside in self.cohort.surfaces.regions.items() if self.cohort.surfaces and self.shows_faces else ():
            name = name.removesuffix("_l").removesuffix("_r").replace("_", " ")
            found[name] = inside[self.vertices] | found.get(name, False)
        return found

    def take(self, rows: IntArray) -> "Shapes":
        traits = None if self.traits is None else self.traits[rows]
        return replace(self, scans=self.scans[rows], points=self.points[rows], traits=traits)

    def where(self, keep: BoolArray, because: str) -> "Shapes":
        if keep.all():
            return self
        if not keep.any():
            raise NotEstimable(f"Nothing is left without the scans {because}.")
        dropped = f"{plural(int((~keep).sum()), 'row' if self.kind == 'traits' else 'scan')} {because}"
        return replace(self.take(np.flatnonzero(keep)), dropped=(*self.dropped, dropped))

    def without_gaps(self) -> "Shapes":
        """Landmarks can be estimated, but a table's missing traits cannot."""
        if self.kind != "traits" or self.traits is None:
            return self
        return self.where(np.asarray(~np.isnan(self.traits).any(axis=(1, 2))), "with a missing value")

    def at(self, sites: IntArray) -> "Shapes":
        """Return the same faces at some of their sites."""
        position = {site: index for index, site in enumerate(sites.tolist())}
        return replace(
            self,
            names=tuple(self.names[site] for site in position),
            points=self.points[:, sites],
            upright=self.upright[sites],
            weights=self.weights[sites],
            anchors={name: position[site] for name, site in self.anchors.items() if site in position},
            traits=None if self.traits is None else self.traits[:, sites],
            vertices=None if self.vertices is None else self.vertices[sites],
            seen=None if self.seen is None else self.seen[sites],
        )

    def at_least(self, n: int, what: str) -> "Shapes":
        if (found := groups.n_distinct(self.cohort.scans.subject[self.scans])) < n:
            raise NotEstimable(f"{what} needs {n} subjects; there are {found}.{dropped_words(list(self.dropped))}")
        return self

    @property
    def recorded(self) -> list[str]:
        return [*self.cohort.scans.factors, *self.cohort.scans.numbers]

    def column(self, name: str) -> NDArray:
        """Return a covariate: texts with "" for unknown, or numbers with NaN."""
        if name == CENTROID_SIZE and self.kind != "traits" and name not in self.recorded:
            self.require_scale("A covariate of size")
            return self.size
        return np.asarray(covariate(self.cohort, name, as_key(name))[self.scans])

    def optional(self, name: str) -> NDArray[np.str_]:
        """Return a covariate as texts, all empty if it is not recorded."""
        return as_texts(self.column(name)) if name in self.recorded else np.full(len(self), "")

    def knowing(self, names: Sequence[str]) -> "Shapes":
        """Return the rows that have these covariates. Such a column of a table is no longer one of its traits."""
        shapes = self
        for name in names:
            shapes = shapes.where(is_known(shapes.column(name)), f"whose {name} is unknown")
        if self.kind == "traits" and (named := np.isin([*map(as_key, self.names)], [*map(as_key, names)])).any():
            if named.all():
                raise NotEstimable(f"The table has no numbers besides {in_words(list(names))}.")
            shapes = shapes.at(np.flatnonzero(~named))
        return shapes

    def varies(self, name: str) -> bool:
        if name not in self.recorded:
            return False
        values = self.column(name)
        return len(np.unique(values[is_known(values)])) > 1

    def covariates(self, options: Options, *besides: str) -> tuple[str, ...]:
        """Return what the options say to adjust for."""
        usual = USUAL_COVARIATES if options.get("usual") == "yes" else ()
        found = [name for name in usual if self.varies(name) and is_known(self.column(name)).mean() >= MOSTLY_KNOWN]
        return tuple(name for name in dict.fromkeys([*found, *options.get("adjust", ())]) if name not in besides)

    def checked(self, name: str, outcome: NDArray, covariates: Sequence[str]) -> "Shapes":
        """Return them with alerts where the outcome goes with the covariates or the centre."""
        alerts = confounding(self.cohort, self.scans, name, outcome, {each: self.column(each) for each in covariates})
        return replace(self, alerts=(*self.alerts, *alerts))


@dataclass(frozen=True)
class Grouping:
    """levels: in sorted order. group: each row's position among them."""

    shapes: Shapes
    name: str
    levels: list[str]
    group: IntArray
    covariates: tuple[str, ...]

    @property
    def counts(self) -> IntArray:
        return np.bincount(self.group)

    @property
    def sizes(self) -> str:
        return in_words([f"{name} (n = {n:,})" for name, n in zip(self.levels, self.counts, strict=True)], MAX_LEVELS)

    @property
    def by_standing(self) -> list[int]:
        """The groups with the controls first, and then by falling size."""
        return sorted(
            range(len(self.levels)), key=lambda i: (self.levels[i].casefold() not in CONTROLS, -self.counts[i])
        )

    def two(self, first: str, second: str) -> tuple[int, int]:
        """Return the groups with these names. Where a name is empty, the next by standing."""
        if unknown := [level for level in (first, second) if level and level not in self.levels]:
            raise NotEstimable(f"No usable {self.name} is '{unknown[0]}'. There are: {in_words(self.levels, 30)}.")
        if first and first == second:
            raise NotEstimable("Choose two groups that differ.")
        rest = (index for index in self.by_standing if self.levels[index] not in (first, second))
        a, b = (self.levels.index(level) if level else next(rest) for level in (first, second))
        return a, b


def grouped(shapes: Shapes, options: Options, *, smallest: int) -> Grouping:
    """Return the groups that the options ask for, on the rows that have them and the covariates to adjust for."""
    usual = [name for name in USUAL_GROUPS if shapes.varies(name) and name not in options.get("adjust", ())]
    if not (name := options["compare"] or next(iter(usual), "")):
        raise NotEstimable("There are no groups: the subjects do not differ in any group, diagnosis, sex or centre.")
    covariates = shapes.covariates(options, name)
    shapes = shapes.knowing([name, *covariates])
    levels, group = np.unique(as_texts(shapes.column(name)), return_inverse=True)
    check_spelling(name, levels.tolist())
    counts = np.bincount(group[groups.codes(group, shapes.cohort.scans.subject[shapes.scans])[1]])
    if not 2 <= (kept := counts >= smallest).sum() <= MAX_LEVELS:
        found = in_words([f"{level} has {n}" for level, n in zip(levels, counts, strict=True)])
        raise NotEstimable(f"This needs 2 to {MAX_LEVELS} groups of {smallest} subjects. By {name}, {found}.")
    shapes = shapes.where(kept[group], f"in groups of under {smallest} ({in_words(levels[~kept].tolist())})")
    group = (np.cumsum(kept) - 1)[group[kept[group]]]
    return Grouping(shapes.checked(name, group, covariates), name, levels[kept].tolist(), group, covariates)


def as_texts(values: NDArray) -> NDArray[np.str_]:
    """Groups may be coded as numbers."""
    if values.dtype.kind != "f":
        return values
    return np.array(["" if np.isnan(value) else f"{value:.15g}" for value in values.tolist()], dtype=str)


def as_key(name: str) -> str:
    """A table's covariates go by their headings in lower case, with underscores."""
    return "_".join("".join(letter if letter.isalnum() else " " for letter in name.casefold()).split())
