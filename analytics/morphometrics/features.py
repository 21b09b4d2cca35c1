"""Turn shapes into rows of numbers, in a way that is learned on some faces and can be repeated on others."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np

from analytics import groups
from analytics.analysis import Options
from analytics.arrays import FloatArray, IntArray
from analytics.cohort import in_words, plural
from analytics.errors import NotEstimable
from analytics.geometry.procrustes import Consensus, Superimposed, align, bookstein, generalised_mean, superimpose
from analytics.geometry.splines import estimate_missing
from analytics.lazy import spatial
from analytics.morphometrics.output import adjusted_words
from analytics.morphometrics.shapes import Shapes, as_texts
from analytics.selection import MAX_LEVELS

# Beyond these numbers of points, the pairs and triples are those of a triangulation instead of all.
ALL_PAIRS, ALL_TRIPLES = 300, 40
MAX_VALUES = 250_000_000
FITS = {
    "partial": "partial generalised Procrustes analysis at unit centroid size, with projection on the tangent plane",
    "full": "full generalised Procrustes analysis",
    "size": "generalised Procrustes analysis without scaling, so that size is kept",
}
Term = tuple[str, str]
"""A column of a linear model: a covariate, and the level that it marks or "" for a number."""


def terms_of(shapes: Shapes, names: Sequence[str]) -> list[Term]:
    terms: list[Term] = []
    for name in names:
        values = shapes.column(name)
        levels = [""] if values.dtype.kind == "f" else np.unique(values).tolist()
        if len(levels) > 5 * MAX_LEVELS or 2 * len(levels) > max(len(shapes), 4):
            raise NotEstimable(f"There are too many groups by {name} for {plural(len(shapes), 'subject')}.")
        terms += [(name, level) for level in levels]
    return terms


def term_columns(shapes: Shapes, terms: Sequence[Term]) -> FloatArray:
    columns = np.empty((len(shapes), len(terms)))
    for index, (name, level) in enumerate(terms):
        columns[:, index] = as_texts(shapes.column(name)) == level if level else shapes.column(name)
    return columns


@dataclass(frozen=True)
class Adjustment:
    """The linear effects of covariates. Removing them leaves each feature's mean as it was."""

    terms: list[Term]
    centre: FloatArray
    slopes: FloatArray

    @classmethod
    def learn(cls, shapes: Shapes, names: Sequence[str], values: FloatArray) -> "Adjustment":
        terms = terms_of(shapes, names)
        columns = term_columns(shapes, terms)
        if terms and len(shapes) < len(terms) + 2:
            raise NotEstimable(f"{len(shapes)} subjects are too few to adjust for {in_words(list(names))}.")
        slopes, scale = np.zeros((len(terms), values.shape[1]), values.dtype), np.maximum(columns.std(axis=0), 1e-12)
        has_gaps = terms and np.isnan(values.sum())
        for rows, some in groups.columns_by_gaps(values) if has_gaps else [(slice(None), slice(None))] * bool(terms):
            if len(own := columns[rows]):
                inverse = np.linalg.pinv((own - own.mean(axis=0)) / scale, rcond=1e-9) / scale[:, None]
                slopes[:, some] = inverse.astype(values.dtype) @ values[rows][:, some]
        return cls(terms, columns.mean(axis=0), slopes)

    @property
    def names(self) -> list[str]:
        return list(dict.fromkeys(name for name, _ in self.terms))

    def apply(self, shapes: Shapes, values: FloatArray) -> FloatArray:
        if not self.terms:
            return values
        effects = (term_columns(shapes, self.terms) - self.centre).astype(values.dtype) @ self.slopes
        return np.subtract(values, effects, out=effects)


def adjusted(shapes: Shapes, names: Sequence[str], values: FloatArray) -> FloatArray:
    return Adjustment.learn(shapes, names, values).apply(shapes, values)


@dataclass(frozen=True)
class Recipe:
    """features: a choice of `choices.FEATURES`, or "traits". consensus: None for a table of traits.

    elements: the (n, 2 or 3) sites of each distance or triangle, or the base of Bookstein coordinates.
    size: the centroid size to which each face is scaled before it is measured; 0 keeps its own.
    """

    features: str
    consensus: Consensus | None
    elements: IntArray
    size: float
    adjustment: Adjustment

    def describe(self, shapes: Shapes) -> "Described":
        """Describe other faces, learning nothing from them."""
        fitted = self.consensus.place(estimate_missing(shapes.points, self.consensus.mean)) if self.consensus else None
        return Described(shapes, self, fitted, self.adjustment.apply(shapes, self.measure(shapes, fitted)))

    def measure(self, shapes: Shapes, fitted: Superimposed | None) -> FloatArray:
        if not fitted:
            assert shapes.traits is not None
            return shapes.traits[..., 0]
        scale = self.size / fitted.size if self.size else np.ones(len(shapes))
        root = np.sqrt(fitted.consensus.weights).astype(shapes.points.dtype)[:, None]
        if shapes.traits is not None:
            return (shapes.traits * root / scale[:, None, None].astype(root.dtype)).reshape(len(shapes), -1)
        if self.features == "coordinates":
            return (fitted.coordinates * root if np.ptp(root) else fitted.coordinates).reshape(len(shapes), -1)
        points = estimate_missing(shapes.points, fitted.consensus.mean)
        if self.features == "bookstein":
            return (bookstein(points, self.elements[0].tolist()) * root).reshape(len(shapes), -1)
        values = np.empty((len(points), len(self.elements) * (3 if self.features == "angles" else 1)), points.dtype)
        for start in range(0, len(points), step := max(500_000 // len(self.elements), 1)):
            some = slice(start, start + step)
            values[some] = _measured(points[some] * scale[some, None, None], self.elements, self.features)
        return values


@dataclass(frozen=True)
class Described:
    """values: (n, n_features), adjusted."""

    shapes: Shapes
    recipe: Recipe
    fitted: Superimposed | None
    values: FloatArray

    @property
    def per_site(self) -> int:
        """How many features in a row belong to one site; 1 where they belong to none."""
        is_sited = self.recipe.features in ("coordinates", "bookstein", "curvatures")
        return self.values.shape[1] // len(self.shapes.names) if is_sited else 1

    @property
    def names(self) -> list[str]:
        sites, features = self.shapes.names, self.recipe.features
        if features == "traits":
            return list(sites)
        if self.per_site > 1:
            ends = ("k1", "k2") if features == "curvatures" else "xyz"[: self.per_site]
            return [f"{site}_{end}" for site in sites for end in ends]
        elements = self.recipe.elements
        elements = elements[:, [[2, 0, 1], [0, 1, 2], [1, 2, 0]]].reshape(-1, 3) if features == "angles" else elements
        return ["-".join(sites[site] for site in element) for element in elements.tolist()]

    @property
    def adjusted_for(self) -> str:
        return adjusted_words(self.recipe.adjustment.names)

    @property
    def methods(self) -> str:
        shapes, recipe, sentences = self.shapes, self.recipe, []
        if recipe.consensus:
            if np.isnan(shapes.points[..., 0]).any():
                sentences.append("Missing landmarks were estimated by a thin-plate spline from the mean shape.")
            sentences.append(f"Shapes were superimposed by {FITS[recipe.consensus.method]}, without reflection.")
        if shapes.kind == "dense":
            sentences.append("Each point of the mask was weighted by the skin that it stands for.")
        if recipe.features == "bookstein":
            base = in_words([shapes.names[site] for site in recipe.elements[0]])
            sentences.append(f"They were described by Bookstein coordinates on {base}.")
        elif recipe.features not in ("coordinates", "traits"):
            at = " at the mean centroid size" * bool(recipe.size and recipe.features != "angles")
            sentences.append(f"They were described by {self.values.shape[1]:,} {recipe.features}{at}.")
        if recipe.adjustment.terms:
            sentences.append(f"The linear effects of {in_words(recipe.adjustment.names)} were removed.")
        return " ".join(sentences)

    def change(self, columns: FloatArray) -> FloatArray:
        """Return how the points move for a step of 1 in each of (n, m) columns, taken one at a time."""
        centred = columns - columns.mean(axis=0)
        return self.weighted(centred / np.maximum((centred**2).sum(axis=0), 1e-300))

    def weighted(self, weights: FloatArray) -> FloatArray:
        """Return the (m, n_sites, d) sums of the superimposed points under (n, m) weights, in their original unit."""
        assert self.fitted
        coordinates = self.fitted.coordinates
        return np.tensordot(weights.T.astype(coordinates.dtype), coordinates, 1) * np.float64(
            self.fitted.to_original_unit
        )

    @property
    def mean(self) -> FloatArray:
        """The mean of the superimposed points, in their original unit."""
        assert self.fitted
        return np.asarray(self.fitted.coordinates.mean(axis=0, dtype=float) * self.fitted.to_original_unit)


def describe(shapes: Shapes, options: Options, covariates: Sequence[str] = ()) -> Described:
    """Learn a recipe from these shapes alone, and describe them by it. They must all have the covariates."""
    features, fitted, size = options.get("features", "coordinates"), None, 0.0
    elements = np.zeros((0, 2), dtype=int)
    if shapes.kind == "traits":
        features = "traits"
    else:
        if options["fit"] == "size":
            shapes.require_scale("A fit that keeps size")
        points = shapes.points
        if np.isnan(points[..., 0]).any():
            mean = align(generalised_mean(points, tolerance=1e-9), shapes.upright)
            if np.isnan(mean).any():
                raise NotEstimable("A landmark is missing from all the scans that would have to estimate it.")
            points = estimate_missing(points, mean)
        fitted = superimpose(points, options["fit"], weights=shapes.weights, start=shapes.upright)
        size = 0.0 if options["fit"] == "size" else float(fitted.size.mean())
        elements = _elements(shapes, fitted.consensus.mean, features, options.get("base", ""))
    if len(shapes) * len(elements) * (3 if features == "angles" else 1) > MAX_VALUES:
        raise NotEstimable(f"There are too many {features} for {len(shapes):,} faces. Take fewer points or subjects.")
    none = Adjustment([], np.zeros(0), np.zeros((0, 0)))
    recipe = Recipe(features, fitted.consensus if fitted else None, elements, size, none)
    values = recipe.measure(shapes, fitted)
    adjustment = Adjustment.learn(shapes, covariates, values)
    return Described(shapes, replace(recipe, adjustment=adjustment), fitted, adjustment.apply(shapes, values))


def describe_all(shapes: Shapes, options: Options) -> Described:
    """Describe the shapes that have the covariates which the options adjust for."""
    covariates = shapes.covariates(options)
    return describe(shapes.knowing(covariates), options, covariates)


def _elements(shapes: Shapes, mean: FloatArray, features: str, base: str) -> IntArray:
    n_sites = len(mean)
    if features == "bookstein":
        return np.array([_base(shapes, mean, base)])
    if features not in ("distances", "angles", "areas"):
        return np.zeros((0, 2), dtype=int)
    if n_sites <= (ALL_PAIRS if features == "distances" else ALL_TRIPLES):
        return np.array(list(combinations(range(n_sites), 2 if features == "distances" else 3)))
    if shapes.cohort.surfaces and n_sites == len(shapes.cohort.surfaces.vertices):
        triangles = shapes.cohort.surfaces.triangles.astype(int)
    else:
        triangles = spatial.Delaunay(mean[:, :2], qhull_options="QJ").simplices.astype(int)
    if features != "distances":
        return triangles
    return np.unique(np.sort(triangles[:, [[0, 1], [1, 2], [2, 0]]].reshape(-1, 2), axis=1), axis=0)


def _base(shapes: Shapes, mean: FloatArray, base: str) -> list[int]:
    if names := [name.strip() for name in base.split(",") if name.strip()]:
        if len(set(names)) != len(names) or len(names) != mean.shape[1] or set(names) - set(shapes.anchors):
            raise NotEstimable(f"The base takes {mean.shape[1]} different landmarks of {in_words([*shapes.anchors])}.")
        return [shapes.anchors[name] for name in names]
    sites = np.array(list(shapes.anchors.values()) if len(shapes.anchors) >= 3 else range(len(mean)))[:ALL_PAIRS]
    places = mean[sites]
    apart = np.linalg.norm(places[:, None] - places, axis=2)
    first, second = sorted(np.unravel_index(apart.argmax(), apart.shape))
    if mean.shape[1] == 2:
        return [int(sites[first]), int(sites[second])]
    third = np.linalg.norm(np.cross(places - places[first], places[second] - places[first]), axis=1).argmax()
    return [int(sites[each]) for each in (first, second, third)]


def _measured(points: FloatArray, elements: IntArray, features: str) -> FloatArray:
    """Angles are in degrees, three to a triangle, at each corner in turn."""
    corners = points[:, elements]
    if features == "distances":
        return np.asarray(np.linalg.norm(corners[:, :, 0] - corners[:, :, 1], axis=2))
    sides = np.roll(corners, -1, axis=2) - corners
    (a, b), is_3d = np.moveaxis(sides[:, :, :2], 2, 0), points.shape[2] == 3
    twice = np.linalg.norm(np.cross(a, b), axis=2) if is_3d else np.abs(a[..., 0] * b[..., 1] - a[..., 1] * b[..., 0])
    if features == "areas":
        return np.asarray(twice / 2)
    dots = -np.einsum("ntcd,ntcd->ntc", sides, np.roll(sides, 1, axis=2))
    return np.asarray(np.degrees(np.arctan2(twice[..., None], dots)).reshape(len(points), -1))
