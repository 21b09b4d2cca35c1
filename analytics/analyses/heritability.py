"""Where on the face shape is heritable, which axes are most so, and which way of landmarking shows it best."""

from contextlib import suppress
from dataclasses import replace
from functools import reduce

import numpy as np

from analytics import inference
from analytics import results as r
from analytics.analysis import Analysis, Options, Parameter, part, shared
from analytics.arrays import FloatArray, slices
from analytics.attachments import Attachment
from analytics.cohort import Cohort
from analytics.errors import NotEstimable
from analytics.figures.charts import intervals
from analytics.figures.shapes import change_figure, mask_normals, share_map
from analytics.genetics.components import best_penalty, heritable_axes
from analytics.genetics.relatives import Pedigree, Relatives, relatives_of
from analytics.genetics.traits import jackknifed, pooled
from analytics.morphometrics import choices as c
from analytics.morphometrics import output as o
from analytics.morphometrics.components import Axes
from analytics.morphometrics.effects import FEWEST
from analytics.morphometrics.features import Described, describe, describe_all
from analytics.morphometrics.loading import landmarks, load
from analytics.morphometrics.shapes import Shapes
from analytics.morphometrics.spaces import stored
from analytics.morphometrics.validation import components_for, deal, fold_methods, folds
from analytics.population.design import SEED
from analytics.selection import ANNOTATORS

RELATIVES = Parameter(
    "relatives",
    "Relatives",
    "Whose likeness gives the estimate.",
    "most",
    (("most", "The commonest"), ("twins", "Twins"), ("parents", "Parents and children"), ("siblings", "Siblings")),
    is_prominent=True,
)
MODEL = Parameter(
    "model",
    "Twin model",
    "AE is more precise, and credits any shared environment to genes.",
    "ACE",
    (("ACE", "ACE"), ("AE", "AE")),
    is_prominent=True,
)
FEATURES = replace(c.FEATURES, choices=(c.FEATURES.choices[0], c.FEATURES.choices[-1]))
N_AXES, POINTS_A_REGION, MOST_SOURCES = 5, 40, 6


@shared
def _inputs(cohort: Cohort, options: Options) -> tuple[Described, Relatives]:
    shapes = load(cohort, options)
    shapes = shapes.knowing(shapes.covariates(options))
    relatives = relatives_of(Pedigree.of(shapes), options["relatives"], options["model"])
    return describe_all(shapes.at_least(FEWEST, "Heritability of shape"), options), relatives


@part(
    "map", "Heritability map", c.DENSEST, RELATIVES, MODEL, c.SPACING, c.SOURCE, c.FIT, FEATURES, c.ADJUST, c.ADJUSTED
)
def heritability_map(cohort: Cohort, options: Options) -> r.Section:
    if not cohort.landmarks:
        raise NotEstimable("A map needs landmarks or dense fits.")
    described, relatives = _inputs(cohort, options)
    shapes, what = described.shapes, "curvature" if options["features"] == "curvatures" else "position"
    values = described.values.reshape(len(shapes), -1, described.per_site)
    if shapes.shows_faces and what == "position":
        # A scan measures where the skin is. How the mask slides along it is mostly the model's guess.
        normals = mask_normals(cohort)[shapes.vertices].astype(values.dtype)
        values, what = np.einsum("nkd,kd->nk", values, normals)[..., None], "position across the skin"

    def by_site(flat: FloatArray) -> FloatArray:
        shape = (-1, values.shape[2])
        return pooled(relatives.estimate(flat).reshape(shape), inference.sd(flat).reshape(shape) ** 2)

    h2 = np.concatenate([by_site(values[:, some].reshape(len(shapes), -1)) for some in slices(values.shape[1], 2_000)])
    names, weights = _regions(shapes)
    # The intervals come from a sample of each region's points: neighbours say much the same.
    sample = np.unique(
        np.concatenate([np.flatnonzero(row)[:: -(-np.count_nonzero(row) // POINTS_A_REGION)] for row in weights[1:]])
    )
    spread = jackknifed(
        lambda flat: pooled(by_site(flat), weights[:, sample]),
        values[:, sample].reshape(len(shapes), -1),
        shapes.blocks,
    )
    mean = pooled(h2, weights)
    regional = inference.Interval(mean, mean + spread.lower - spread.estimate, mean + spread.upper - spread.estimate)
    if np.isnan(mean).all():
        raise NotEstimable("The relatives do not differ in shape.")
    high, low = 1 + np.nanargmax(mean[1:]), 1 + np.nanargmin(mean[1:])
    return o.section(
        f"In {relatives.words}, the heritability of {what} averages {r.phrase(regional[0], '')} over the face. It is "
        f"highest at the {names[high]} ({mean[high]:.2f}) and lowest at the {names[low]} ({mean[low]:z.2f}).",
        shapes,
        r.Figure(
            "heritability_map",
            f"Heritability of {what}",
            share_map(shapes, h2, "Heritability"),
            "The face is the template." + " Dark grey skin was seen on too few scans." * shapes.shows_faces,
        ),
        r.table(
            "heritability_by_place",
            "Heritability by " + ("region" if shapes.shows_faces else "landmark"),
            r.text("place", "Place", names),
            r.estimate("h2", "h²", regional),
            note="The intervals are from a jackknife over families, and are not corrected for their number.",
        ),
        Attachment.of_sheet(
            "heritability_by_point.csv", "Heritability at each point.", {"point": shapes.names}, ["h2"], h2[:, None]
        )
        if shapes.shows_faces
        else None,
        methods=f"{described.methods} {relatives.methods} It was estimated for the {what} at each point, with a "
        "point's coordinates weighted by their variances.",
        alerts=relatives.alerts,
    )


@part("pch", "Principal components of heritability", c.COMPONENTS, c.FOLDS, SEED)
def heritable_components(cohort: Cohort, options: Options) -> r.Section:
    described, relatives = _inputs(cohort, options)
    shapes, (pairs, shared) = described.shapes, relatives.pairs

    def learn(scores: FloatArray) -> tuple[FloatArray, float]:
        penalty = best_penalty(scores, pairs, shared, shapes.blocks, options["seed"])
        return heritable_axes(scores, pairs, shared, penalty), penalty

    inputs = components_for(described, options)
    parts = folds(
        shapes, options, described.recipe.adjustment.names, deal(shapes.blocks, options["folds"], options["seed"])
    )
    n = min(N_AXES, len(inputs), *(fold.train_scores.shape[1] for fold in parts))
    vectors, penalty = learn(inputs.scores)
    axes, unseen = Axes(np.zeros(len(inputs)), vectors[:n]), np.empty((len(shapes), n))
    for fold in parts:
        training = np.full((len(shapes), fold.train_scores.shape[1]), np.nan)
        training[fold.train] = fold.train_scores
        unseen[fold.test] = fold.test_scores @ learn(training)[0][:n].T
    scores, names = axes.scores(inputs.scores), o.numbered("PCH", n)
    honest, plain = relatives.interval(unseen), relatives.interval(inputs.scores[:, :n])
    change = None
    if described.fitted and not shapes.shows_faces:
        change = change_figure(
            "change_PCH1", "PCH1, from the mean to +2 SD", shapes, 2 * described.change(scores[:, :1])[0]
        )
    return o.section(
        f"The most heritable axis of shape has a heritability of {r.phrase(honest[0], '')} in families that it was not "
        f"fitted to. The first ordinary principal component has {plain.estimate[0]:z.2f}.",
        None if cohort.landmarks else shapes,
        r.table(
            "pch",
            "Heritable axes",
            r.text("axis", "Axis", names),
            r.estimate("h2_unseen", "h² in unseen families", honest),
            r.number("h2_fitted", "h² as fitted", relatives.estimate(scores)),
            r.estimate("h2_pc", "h² of the ordinary PC", plain),
            note="The axes are chosen to make these relatives alike, so h² as fitted flatters. Report the other.",
        ),
        change,
        o.sheet("pch_scores", "Scores", o.identities(shapes), names, scores),
        stored("principal components of heritability", described, inputs.axes.then(axes), names, scores),
        methods=f"Principal components of heritability combined {len(inputs)} principal components, with a ridge "
        f"penalty of {penalty:g} times their mean variance, chosen by inner folds of families. {fold_methods(options)}",
    )


@part("sources", "Landmarking methods compared")
def compare_sources(cohort: Cohort, options: Options) -> r.Section:
    keys = [ANNOTATORS] * bool(
        cohort.sources_of("person") and len(cohort.sources_of("person")) < len(cohort.sources_of())
    )
    keys += [
        cohort.sources[index].key for index in cohort.sources_of() if not keys or cohort.sources[index].kind != "person"
    ]
    found = []
    for key in keys[:MOST_SOURCES] if cohort.landmarks else ():
        with suppress(NotEstimable):  # it placed too little
            found.append(landmarks(cohort, {**options, "source": key}))
    # One that covers few scans would leave nothing to compare the others on.
    found = sorted((each for each in found if 2 * len(each) >= max(map(len, found))), key=len, reverse=True)
    if len(found) < 2:
        raise NotEstimable("This needs the same scans landmarked in two ways, such as by annotators and by a model.")
    scans = reduce(np.intersect1d, (each.scans for each in found))
    common = [name for name in found[0].names if all(name in each.names for each in found)]
    if len(common) < 3 or len(scans) < FEWEST:
        raise NotEstimable(
            f"The sources have {len(scans)} scans and {len(common)} landmarks in common, which is too few."
        )
    found = [
        each.take(np.searchsorted(each.scans, scans)).at(np.array([each.names.index(n) for n in common]))
        for each in found
    ]
    covariates = found[0].covariates(options)
    described = [describe(each.knowing(covariates), {"fit": options["fit"]}, covariates) for each in found]
    shapes = described[0].shapes
    # Error goes into E, and the AE model measures that most precisely.
    relatives = relatives_of(Pedigree.of(shapes), options["relatives"], "AE")

    def statistic(values: FloatArray) -> FloatArray:
        h2 = pooled(
            relatives.estimate(values).reshape(len(found), -1), inference.sd(values).reshape(len(found), -1) ** 2
        )
        return np.array([h2, h2 - h2[0]])

    both = jackknifed(statistic, np.hstack([each.values for each in described]), shapes.blocks)
    agreement = [np.nanmedian(inference.correlation(each.values, described[0].values).estimate) for each in described]
    labels = [each.source_name.partition(", as the mean")[0] for each in found]
    findings = " ".join(
        f"By {label} it is {both.estimate[0, i]:.2f}, a difference of {r.phrase(both[1, i], '', 3)}."
        for i, label in list(enumerate(labels))[1:]
    )
    return o.section(
        f"By {labels[0]}, the landmarks' heritability is {both.estimate[0, 0]:.2f}. {findings} Less error gives more.",
        None,
        r.Figure("sources", "Heritability by source", intervals(labels, {"Heritability": {"h²": both[0]}})),
        r.table(
            "heritability_by_source",
            f"Heritability of {len(common)} landmarks, in {relatives.words}",
            r.text("source", "Source", [each.source_name for each in found]),
            r.estimate("h2", "h²", both[0], 3),
            r.estimate("difference", "Less the first", both[1], 3),
            r.number("correlation", "Correlation with the first", agreement, 3),
            note="The correlation is the median over the coordinates. Its square is the share of a sample's power that "
            "survives a change of method. A model that smooths faces can raise heritability without being accurate.",
        ),
        methods="Sources were compared on the scans and landmarks that all had, by the genetic over the total variance "
        "of their coordinates (with twins, by the AE model), and a jackknife over families.",
    )


def _regions(shapes: Shapes) -> tuple[list[str], FloatArray]:
    """Return the places to report, the whole face first, and the weight of each site in each."""
    weights = shapes.weights
    if not shapes.shows_faces or shapes.seen is None:
        names = [shapes.cohort.label(shapes.cohort.landmarks.index(name)) for name in shapes.names]
        return ["whole face", *names], np.vstack([weights, np.eye(len(weights))])
    weights, regions = weights * (shapes.seen >= 0.5), {"whole face": np.ones(len(weights), dtype=bool)}
    regions |= {name: inside for name, inside in shapes.regions.items() if (weights * inside).any()}
    return list(regions), weights * np.array(list(regions.values()))


ANALYSIS = Analysis(
    "heritability",
    "Heritability map",
    "Where on the face is shape inherited, which axes are most heritable, and which landmarking shows it best?",
    (heritability_map, heritable_components, compare_sources),
    takes="shapes",
    tab=150,
    in_report=False,
    topic="genetics",
)
