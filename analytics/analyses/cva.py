"""Canonical variates of groups, and how well a linear discriminant tells them apart."""

from functools import partial

import numpy as np

from analytics import groups
from analytics import results as r
from analytics.analyses.classification import assignment_items
from analytics.analysis import Analysis, Options, part, shared
from analytics.cohort import Cohort
from analytics.figures.charts import boxes
from analytics.figures.scores import score_plot
from analytics.figures.shapes import change_figure, labels_of
from analytics.morphometrics import choices as c
from analytics.morphometrics import output as o
from analytics.morphometrics.classifiers import held_out, linear
from analytics.morphometrics.components import Components
from analytics.morphometrics.discriminant import canonical_variates, leave_one_out, pillai
from analytics.morphometrics.features import Described, describe
from analytics.morphometrics.loading import load
from analytics.morphometrics.shapes import Grouping, grouped
from analytics.morphometrics.spaces import stored
from analytics.morphometrics.validation import components_for, deal, fold_methods, folds, shuffles
from analytics.population.design import PERMUTATIONS, SEED
from analytics.population.linear import p_from


@shared
def _inputs(cohort: Cohort, options: Options) -> tuple[Grouping, Described, Components]:
    grouping = grouped(load(cohort, options), options, smallest=2)
    described = describe(grouping.shapes, options, grouping.covariates)
    return grouping, described, components_for(described, options, len(grouping.levels))


@part("variates", "Canonical variates", c.GROUPS, *c.DESCRIBED, c.UNADJUSTED, c.COMPONENTS, PERMUTATIONS, SEED)
def variates(cohort: Cohort, options: Options) -> r.Section:
    grouping, described, inputs = _inputs(cohort, options)
    shapes, group, levels = grouping.shapes, grouping.group, np.array(grouping.levels)
    found = canonical_variates(inputs.scores, group)
    scores, names, shares = (
        found.axes.scores(inputs.scores),
        o.numbered("CV", len(found.roots)),
        found.roots / found.roots.sum(),
    )
    basis = inputs.scores / np.linalg.norm(inputs.scores, axis=0)
    null = [pillai(basis, group[order]) for order in shuffles(shapes.blocks, options["permutations"], options["seed"])]
    p = float(p_from(np.array(null), pillai(basis, group)))
    first, second = np.triu_indices(len(levels), 1)
    distances = found.mahalanobis[first, second]
    if len(names) > 1:
        titles = [f"{name} ({share:.1%})" for name, share in zip(names[:2], shares, strict=False)]
        picture = score_plot(scores[:, 0], scores[:, 1], titles, labels_of(shapes), (grouping.name, levels[group]))
    else:
        picture = boxes({level: scores[group == i, 0] for i, level in enumerate(grouping.levels)}, grouping.name, "CV1")
    change = None
    if described.fitted and not shapes.shows_faces:
        change = change_figure("change_CV1", "CV1, from the mean to +2", shapes, 2 * described.change(scores[:, :1])[0])
    axes, far = inputs.axes.then(found.axes), distances.argmax()
    taken = (
        f"the first {len(inputs)} principal components" if len(inputs) < described.values.shape[1] else "all variables"
    )
    return o.section(
        f"By {grouping.name}{described.adjusted_for}, {grouping.sizes} {o.differ_words(p)}. "
        f"Furthest apart are {levels[first[far]]} and {levels[second[far]]}, at a Mahalanobis "
        f"distance of {distances[far]:.2f}.",
        shapes,
        r.Figure(
            "scores",
            "Scores",
            picture,
            "The axes were fitted to separate these very subjects. Trust the cross-validated classes instead.",
        ),
        change,
        r.table(
            "roots",
            "Canonical roots",
            r.text("axis", "Variate", names),
            r.precise("root", "Root", found.roots),
            r.percent("share", "Share", shares),
            r.p_value("p", "p, all together", [p] + [np.nan] * (len(names) - 1)),
            note="A root is the sum of squares between the groups over that within them.",
        ),
        r.table(
            "mahalanobis",
            "Mahalanobis distances between the groups' means",
            r.text("first", "Group", levels[first]),
            r.text("second", "Other group", levels[second]),
            r.precise("distance", "Distance", distances),
            detail=len(distances) > 15,
        ),
        o.sheet("scores", "Scores", o.identities(shapes) | {"group": levels[group].tolist()}, names, scores),
        o.sheet(
            "loadings",
            "Coefficients",
            {"feature": described.names},
            names,
            axes.vectors.T,
            shows_faces=shapes.shows_faces,
        ),
        stored("CVA", described, axes, names, scores),
        methods=f"{described.methods} Canonical variates of {taken} were scaled to unit pooled variance within the "
        f"groups. Pillai's trace was tested by {options['permutations']:,} permutations of subjects or whole families "
        f"(seed {options['seed']}).",
    )


@part("lda", "Linear discriminant analysis", c.FOLDS)
def lda(cohort: Cohort, options: Options) -> r.Section:
    grouping, described, inputs = _inputs(cohort, options)
    shapes, group = grouping.shapes, grouping.group
    # Leaving one out of the discriminant alone is honest only where nothing else was learned from the subjects.
    is_whole = not described.fitted and not grouping.covariates and len(inputs) == len(inputs.variances)
    if is_whole and groups.n_distinct(shapes.blocks) == len(shapes):
        posterior, how = leave_one_out(inputs.scores, group), "Left out one at a time"
        methods = "Each subject was classified by a discriminant fitted to all the others."
    else:
        fold = deal(shapes.blocks, options["folds"], options["seed"], group)
        parts = folds(shapes, options, grouping.covariates, fold, len(grouping.levels))
        posterior = held_out(parts, group, partial(linear, priors=grouping.counts))
        how, methods = f"In {options['folds']}-fold cross-validation", fold_methods(options)
    right = posterior.argmax(axis=1) == group
    return o.section(
        f"{how}, {right.sum():,} of {len(right):,} subjects ({right.mean():.1%}) are classified rightly. Always "
        f"guessing the largest group would give {grouping.counts.max() / len(right):.1%}.",
        None,
        *assignment_items(grouping, posterior, "posterior"),
        methods=f"{methods} Priors were the groups' shares of the whole sample.",
    )


ANALYSIS = Analysis(
    "cva",
    "Canonical variates",
    "Which axes of shape separate the groups best? CVA and linear discriminant analysis.",
    (variates, lda),
    takes="shapes",
    tab=132,
    in_report=False,
    topic="association",
)
