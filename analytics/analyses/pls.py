"""How two blocks of variables covary: two-block PLS, sparse PLS and canonical correlation."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase

import numpy as np

from analytics import results as r
from analytics.analysis import Analysis, Options, Parameter, part, shared
from analytics.arrays import BoolArray, FloatArray
from analytics.cohort import Cohort, in_words
from analytics.errors import NotEstimable
from analytics.figures.scores import score_plot
from analytics.figures.shapes import colouring, labels_of
from analytics.morphometrics import choices as c
from analytics.morphometrics import output as o
from analytics.morphometrics.components import (
    EXACT_UP_TO,
    USUAL_SHARE,
    Components,
    Paired,
    paired,
    principal,
    sparse_paired,
)
from analytics.morphometrics.effects import columns_of
from analytics.morphometrics.features import Described, adjusted, describe, terms_of
from analytics.morphometrics.loading import load
from analytics.morphometrics.shapes import Shapes, as_key
from analytics.morphometrics.spaces import stored
from analytics.morphometrics.validation import shuffles
from analytics.population.design import PERMUTATIONS, SEED
from analytics.population.linear import p_from
from analytics.selection import CENTROID_SIZE

FIRST = Parameter(
    "first",
    "First block",
    "Landmarks or columns, or a pattern such as a*. By default the upper face.",
    (),
    offers="landmarks",
)
SECOND = Parameter(
    "second", "Second block", "Others of those, or covariates. By default, the rest.", (), offers="blocks"
)
N_SCORED, N_SPARSE, N_TESTED, SUBJECTS_PER_VARIABLE = 10, 3, 40, 10


@dataclass(frozen=True)
class Block:
    """described: None for a block of covariates."""

    title: str
    names: list[str]
    values: FloatArray
    components: Components
    described: Described | None = None

    @property
    def shows_faces(self) -> bool:
        return bool(self.described and self.described.shapes.shows_faces)


@shared
def _blocks(cohort: Cohort, options: Options) -> tuple[Shapes, Block, Block]:
    shapes = load(cohort, options)
    first, second = ([name.strip() for each in options[key] for name in each.split(",")] for key in ("first", "second"))
    recorded = {*shapes.recorded, CENTROID_SIZE}
    traits = [name for name in second if name not in shapes.names and {name, as_key(name)} & recorded]
    if traits and len(traits) < len(second):
        raise NotEstimable("The second block takes either landmarks and columns, or covariates.")
    covariates = shapes.covariates(options, *traits)
    shapes = shapes.knowing([*traits, *covariates]).at_least(5, "A comparison of two blocks")
    if traits:
        own = shapes.at(np.flatnonzero(_named(shapes, first))) if first else shapes
        values = adjusted(shapes, covariates, columns_of(shapes, traits))
        values = values / np.maximum(values.std(axis=0, ddof=1), 1e-9)
        names = [f"{name}={level}" if level else name for name, level in terms_of(shapes, traits)]
        other = Block(in_words(traits), names, values, principal(values, len(names)))
        return shapes, _block(own, "shape", options, covariates), other
    titles = [in_words(first) or "the rest", in_words(second) or "the rest"]
    if first or second:
        a = _named(shapes, first) if first else ~_named(shapes, second)
        b = _named(shapes, second) if second else ~a
    else:
        a, titles = _halves(shapes)
        b = ~a
    if (a & b).any():
        raise NotEstimable(f"Both blocks have {in_words(np.compress(a & b, shapes.names).tolist())}.")
    if min(a.sum(), b.sum()) < (fewest := 1 if shapes.kind == "traits" else 3):
        raise NotEstimable(f"Each block needs at least {fewest}; they have {a.sum()} and {b.sum()}.")
    blocks = [
        _block(shapes.at(np.flatnonzero(at)), title, options, covariates)
        for at, title in zip((a, b), titles, strict=True)
    ]
    return shapes, blocks[0], blocks[1]


@part(
    "pls", "Two-block partial least squares", FIRST, SECOND, *c.DESCRIBED, c.UNADJUSTED, c.SPARSITY, PERMUTATIONS, SEED
)
def pls(cohort: Cohort, options: Options) -> r.Section:
    shapes, a, b = _blocks(cohort, options)
    found, sparse = paired(a.components, b.components), ""
    p = _p(shapes, a.components.first(N_TESTED), b.components.first(N_TESTED), options, canonical=False)
    if options["keep"] < 1:
        per_site = [block.described.per_site if block.described else 1 for block in (a, b)]
        found = sparse_paired(found, (a.values, b.values), N_SPARSE, options["keep"], (per_site[0], per_site[1]))
        sparse = (
            f" Each axis kept {options['keep']:.1%} of its block by soft thresholding; the test is of the full axes."
        )
    shares, correlations = found.covariances**2 / found.total, found.correlations
    assert a.described
    apart = " Each block was superimposed on its own, since a joint fit would make them covary." * bool(
        a.described.fitted and b.described
    )
    names = o.numbered("PLS", min(len(shares), N_SCORED))
    axes = replace(found.axes[0], vectors=found.axes[0].vectors[:N_SCORED])
    return o.section(
        f"Between {a.title} and {b.title}, the first pair of axes holds {shares[0]:.1%} of the squared covariance, "
        f"with a correlation of {correlations[0]:.3f} ({o.p_words(p)}).",
        shapes,
        r.table(
            "pls",
            "Pairs of axes",
            r.text("axis", "Pair", o.numbered("PLS", len(shares))),
            r.precise("singular_value", "Singular value", found.covariances),
            r.number("percent", "Squared covariance, %", 100 * shares),
            r.number("correlation", "Correlation", correlations, 4),
            r.p_value("p", "p", [p] + [np.nan] * (len(shares) - 1)),
            note="The correlations are those of the subjects that the axes were fitted to, so they flatter.",
            detail=len(shares) > 15,
        ),
        *_paired_items("", "PLS", shapes, a, b, found),
        stored("PLS", a.described, axes, names, found.scores[0][:, :N_SCORED]),
        methods=f"{a.described.methods}{apart} Two-block PLS was the singular value decomposition of the covariances "
        f"between the blocks.{sparse} The first correlation was tested by {options['permutations']:,} permutations of "
        f"subjects or whole families (seed {options['seed']}).",
    )


@part("cca", "Canonical correlation", c.COMPONENTS)
def cca(cohort: Cohort, options: Options) -> r.Section:
    shapes, a, b = _blocks(cohort, options)
    kept, most = [], max(len(shapes) // SUBJECTS_PER_VARIABLE, 1)
    for block in (a, b):
        is_whole = len(block.components) <= most and not (block.described and block.described.fitted)
        usual = most if is_whole else min(block.components.n_for(USUAL_SHARE), most)
        kept.append(block.components.first(options["components"] or usual))
    if len(kept[0]) + len(kept[1]) >= len(shapes):
        raise NotEstimable(f"With {len(shapes)} subjects, so many components would correlate perfectly. Keep fewer.")
    found, p = paired(*kept, canonical=True), _p(shapes, kept[0], kept[1], options, canonical=True)
    correlations = found.correlations
    return o.section(
        f"The first canonical correlation is {correlations[0]:.3f} ({o.p_words(p)}), between {len(kept[0])} and "
        f"{len(kept[1])} principal components of the blocks.",
        None,
        r.table(
            "cca",
            "Canonical correlations",
            r.text("axis", "Pair", o.numbered("CC", len(correlations))),
            r.number("correlation", "Correlation", correlations, 4),
            r.p_value("p", "p", [p] + [np.nan] * (len(correlations) - 1)),
        ),
        *_paired_items("cca_", "CC", shapes, a, b, found),
        methods=f"Canonical correlation took {len(kept[0])} and {len(kept[1])} principal components of the blocks.",
    )


def _paired_items(key: str, prefix: str, shapes: Shapes, a: Block, b: Block, found: Paired) -> list[o.Item]:
    names = o.numbered(prefix, min(found.scores[0].shape[1], N_SCORED))
    titles = [f"{prefix}1 of {block.title}" for block in (a, b)]
    dots = score_plot(found.scores[0][:, 0], found.scores[1][:, 0], titles, labels_of(shapes), colouring(shapes))
    items: list[o.Item] = [r.Figure(f"{key}scores", f"The first pair of axes (n = {len(shapes):,})", dots)]
    for letter, block, axes, scores in zip("xy", (a, b), found.axes, found.scores, strict=True):
        features, loadings = {"feature": block.names}, axes.vectors[:N_SCORED].T
        items += [
            o.sheet(
                f"{key}{letter}_scores", f"Scores of {block.title}", o.identities(shapes), names, scores[:, :N_SCORED]
            ),
            o.sheet(
                f"{key}{letter}_loadings",
                f"Loadings of {block.title}",
                features,
                names,
                loadings,
                shows_faces=block.shows_faces,
            ),
        ]
    return items


def _p(shapes: Shapes, a: Components, b: Components, options: Options, *, canonical: bool) -> float:
    x, y = (each.scores / (each.scores.std(axis=0) if canonical else 1) for each in (a, b))
    orders = [np.arange(len(x)), *shuffles(shapes.blocks, options["permutations"], options["seed"])]
    correlations = []
    for start in range(0, len(orders), 500):
        left, singular, right = np.linalg.svd([x.T @ y[order] for order in orders[start : start + 500]], False)
        # The columns are uncorrelated, so a score's sum of squares needs no product.
        squares = (left[:, :, 0] ** 2 @ (x**2).sum(axis=0)) * (right[:, 0] ** 2 @ (y**2).sum(axis=0))
        correlations += (singular[:, 0] / np.sqrt(squares)).tolist()
    return float(p_from(np.array(correlations[1:]), correlations[0]))


def _block(shapes: Shapes, title: str, options: Options, covariates: Sequence[str]) -> Block:
    described = describe(shapes, options, covariates)
    n_most = min(described.values.shape) if min(described.values.shape) <= EXACT_UP_TO / 3 else 100
    return Block(title, described.names, described.values, principal(described.values, n_most), described)


def _named(shapes: Shapes, patterns: Sequence[str]) -> BoolArray:
    """A point of the mask goes with the landmark that is nearest to it."""
    names = list(shapes.anchors) if shapes.shows_faces else list(shapes.names)
    chosen = np.zeros(len(names), dtype=bool)
    for pattern in patterns:
        if not any(matches := [name == pattern or fnmatchcase(name, pattern) for name in names]):
            raise NotEstimable(f"Nothing is named '{pattern}'. There are: {in_words(names, 30)}.")
        chosen |= matches
    if not shapes.shows_faces:
        return chosen
    places = shapes.upright[list(shapes.anchors.values())]
    return np.asarray(chosen[np.linalg.norm(shapes.upright[:, None] - places, axis=2).argmin(axis=1)])


def _halves(shapes: Shapes) -> tuple[BoolArray, list[str]]:
    """Return the columns of a table's first prefix, as in a1, a2, b1, b2; or the upper half of a face."""
    if shapes.kind == "traits":
        prefixes = [re.sub(r"[\d\W_].*", "", name.casefold()) for name in shapes.names]
        if len(found := list(dict.fromkeys(prefixes))) != 2:
            raise NotEstimable("Name the blocks, or head their columns a1, a2, … and b1, b2, …")
        return np.array(prefixes) == found[0], [f"block {prefix}" for prefix in found]
    if shapes.cohort.frame and shapes.cohort.frame.view == "principal":
        raise NotEstimable("Name the landmarks of the first block: these have no known upper and lower face.")
    height = shapes.upright[:, 1]
    middle = shapes.upright[shapes.anchors["prn"], 1] if "prn" in shapes.anchors else np.median(height)
    return np.asarray(height >= middle), ["the upper face", "the lower face"]


ANALYSIS = Analysis(
    "pls",
    "Covariation",
    "How do two parts of the face, or shape and a set of covariates, vary together? PLS and canonical correlation.",
    (pls, cca),
    takes="shapes",
    tab=134,
    in_report=False,
    topic="association",
)
