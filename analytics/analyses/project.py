"""Scores of new subjects in a space that an earlier analysis stored."""

from dataclasses import replace

import numpy as np

from analytics import results as r
from analytics.analysis import Analysis, Options, Parameter, part
from analytics.cohort import Cohort, in_words, plural
from analytics.errors import NotEstimable
from analytics.figures.scores import score_plot
from analytics.figures.shapes import labels_of
from analytics.morphometrics import choices as c
from analytics.morphometrics import loading
from analytics.morphometrics import output as o
from analytics.morphometrics.shapes import Shapes, as_texts
from analytics.morphometrics.spaces import FILE, Space, read_space

SPACE = Parameter(
    "space",
    "Space",
    f"An earlier run, or on the command line the {FILE} that it wrote.",
    offers="space",
    is_prominent=True,
    blank="Choose an earlier run",
)
FAR_SDS = 4


@part("projection", "New subjects in a stored space", SPACE, c.SOURCE, c.SCANS)
def projection(cohort: Cohort, options: Options) -> r.Section:
    if not cohort.stored:
        raise NotEstimable(
            "Choose a space. Principal components, canonical variates, PLS and the nonlinear maps each store one."
        )
    space = read_space(cohort.stored)
    adjustment = space.recipe.adjustment
    shapes = _shapes(cohort, options, space).knowing(adjustment.names)
    alerts = []
    for name in adjustment.names:
        if levels := {level for each, level in adjustment.terms if each == name and level}:
            new = sorted(set(as_texts(shapes.column(name)).tolist()) - levels)
            alerts += [f"The space knows no {name} {in_words(new)}, so nothing was removed for it."] * bool(new)
    described = space.recipe.describe(shapes)
    scores = space.project(described.values)
    z = (scores - space.scores.mean(axis=0)) / space.scores.std(axis=0, ddof=1)
    n_far, figure = int((np.abs(z).max(axis=1) > FAR_SDS).sum()), None
    if scores.shape[1] > 1:
        both, n = np.vstack([space.scores, scores]), len(space.scores)
        colour = ("", np.repeat(["In the space", "Projected"], [n, len(scores)]))
        dots = score_plot(both[:, 0], both[:, 1], space.labels, [""] * n + labels_of(shapes), colour)
        figure = r.Figure("projection", f"Projected into the {space.title}", dots)
    return o.section(
        f"Projected {plural(len(shapes), 'face' if cohort.landmarks else 'row')} into the {space.title} of "
        f"{len(space.scores):,}. On some axis, {n_far or 'none'} of them lie over {FAR_SDS} SD from its mean.",
        shapes,
        figure,
        o.sheet("scores", "Scores", o.identities(shapes), space.labels, scores),
        o.sheet("z_scores", "Scores in SDs of the space's own subjects", o.identities(shapes), space.labels, z),
        methods=f"{described.methods} The mean shape, any adjustment and the axes came from a stored {space.title}; "
        "nothing was fitted to these subjects.",
        alerts=alerts,
    )


def _shapes(cohort: Cohort, options: Options, space: Space) -> Shapes:
    if (space.kind == "traits") == bool(cohort.landmarks):
        raise NotEstimable(f"The space takes a table of {'traits' if space.kind == 'traits' else 'landmarks'}.")
    if space.kind == "traits":
        shapes = loading.load_with_gaps(cohort, options)
        if absent := [name for name in space.sites if name not in shapes.names]:
            raise NotEstimable(f"The space needs the columns {in_words(absent)}.")
        return shapes.at(np.array([shapes.names.index(name) for name in space.sites])).without_gaps()
    consensus = space.recipe.consensus
    assert consensus
    if consensus.mean.shape[1] != len(cohort.axes):
        raise NotEstimable(f"The space is of {consensus.mean.shape[1]}D landmarks, and these are {len(cohort.axes)}D.")
    if consensus.method == "size" and space.unit != cohort.unit:
        raise NotEstimable(f"The space keeps size in {space.unit}, and these points are in {cohort.unit}.")
    if space.vertices is None:
        shapes = loading.landmarks(cohort, options, names=space.sites)
    else:
        asked = {**options, "features": space.recipe.features}
        shapes = loading.surfaces(cohort, asked, space.kind, vertices=space.vertices)
    return replace(shapes, upright=consensus.mean)


ANALYSIS = Analysis(
    "project",
    "Project new subjects",
    "Where do new subjects fall in the space of an earlier analysis?",
    (projection,),
    takes="shapes",
    tab=119,
    in_report=False,
    topic="shape",
)
