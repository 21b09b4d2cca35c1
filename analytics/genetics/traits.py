"""The traits whose heritability is tabulated, and intervals for summaries of many."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from analytics import groups, inference
from analytics.analysis import Options, Parameter, shared
from analytics.arrays import FloatArray, IntArray
from analytics.cohort import Cohort, in_words
from analytics.genetics.relatives import Pedigree
from analytics.inference import Interval
from analytics.morphometrics import choices as c
from analytics.morphometrics.components import principal
from analytics.morphometrics.features import adjusted, describe
from analytics.morphometrics.loading import load_with_gaps
from analytics.morphometrics.output import numbered
from analytics.morphometrics.shapes import Shapes
from analytics.morphometrics.validation import deal

COMPONENTS = Parameter("components", "Components", "Principal components to take as traits.", 10, bounds=(1, 200))
PARAMETERS = (*c.DESCRIBED, c.ADJUSTED, COMPONENTS)
MOST_FEATURES, N_JACKKNIFE_GROUPS = 1_000, 12


@dataclass(frozen=True)
class Traits:
    """values: (n, n_traits), adjusted, with gaps."""

    shapes: Shapes
    pedigree: Pedigree
    names: list[str]
    values: FloatArray
    methods: str


@shared
def traits_of(cohort: Cohort, options: Options) -> Traits:
    """Return a table's own columns. Of faces, return the components, the size, and the measurements or features."""
    shapes = load_with_gaps(cohort, options)
    covariates = shapes.covariates(options)
    pedigree = Pedigree.of(shapes := shapes.knowing(covariates))
    if shapes.kind == "traits" and shapes.traits is not None:
        methods = f"The linear effects of {in_words(list(covariates))} were removed." * bool(covariates)
        return Traits(
            shapes, pedigree, list(shapes.names), adjusted(shapes, covariates, shapes.traits[..., 0]), methods
        )
    described = describe(shapes, options, covariates)
    scores = principal(described.values, options["components"]).scores
    plain = {"centroid size": shapes.size} if shapes.has_scale else {}
    for each in cohort.measurements if shapes.vertices is None else ():
        if set(each.landmarks) <= set(shapes.names) and (shapes.has_scale or not each.rule.power):
            plain[each.name] = each.of(shapes.points, shapes.names)
    names = [*numbered("PC", scores.shape[1]), *plain]
    columns = [scores, adjusted(shapes, covariates, np.column_stack(list(plain.values())))] if plain else [scores]
    if options["features"] != "coordinates" and described.values.shape[1] <= MOST_FEATURES:
        is_new = ~np.isin(described.names, names)
        names, columns = names + np.array(described.names)[is_new].tolist(), [*columns, described.values[:, is_new]]
    if not shapes.has_scale:
        shapes = replace(
            shapes, dropped=(*shapes.dropped, "size, lengths and areas, since pixels have no common scale")
        )
    return Traits(shapes, pedigree, names, np.column_stack(columns), described.methods)


def pooled(heritability: FloatArray, variance: FloatArray) -> FloatArray:
    """Return the heritability of the traits along the last axis together: their genetic over their total variance."""
    return groups.ratio(
        np.nansum(heritability * variance, axis=-1), (variance * np.isfinite(heritability)).sum(axis=-1)
    )


def jackknifed(statistic: Callable[[FloatArray], FloatArray], values: FloatArray, blocks: IntArray) -> Interval:
    """Return a statistic of (n, n_traits) values, with an interval from leaving out a group of families at a time."""
    n = min(N_JACKKNIFE_GROUPS, int(blocks.max()) + 1)
    part, whole = deal(blocks, n, 0), statistic(values)
    others = np.array([statistic(np.where(part[:, None] == index, np.nan, values)) for index in range(n)])
    half = inference.t_quantile(np.array(n - 1)) * np.sqrt((n - 1) * others.var(axis=0))
    return Interval(whole, whole - half, whole + half)
