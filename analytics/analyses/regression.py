"""Regression of shape on covariates, and on size."""

from contextlib import suppress
from dataclasses import replace

import numpy as np

from analytics import results as r
from analytics.analysis import Analysis, Options, Parameter, part, shared
from analytics.arrays import FloatArray
from analytics.cohort import Cohort, in_words
from analytics.errors import NotEstimable
from analytics.figures.scores import score_plot
from analytics.figures.shapes import colouring, labels_of
from analytics.inference import bonferroni
from analytics.morphometrics import choices as c
from analytics.morphometrics import output as o
from analytics.morphometrics.effects import WITHHELD, Effect, columns_of, effect, effect_methods
from analytics.morphometrics.features import Described, adjusted, describe, terms_of
from analytics.morphometrics.loading import load
from analytics.morphometrics.shapes import MOSTLY_KNOWN, USUAL_GROUPS, Shapes
from analytics.population.design import CONTROLS, PERMUTATIONS, SEED
from analytics.selection import CENTROID_SIZE, is_known

TERMS = Parameter("test", "Test", "By default group, diagnosis, sex and age.", (), offers="traits")
USUAL_TERMS = ("group", "diagnosis", "sex", "age", "age_years")
MOST_FIGURES, FEWEST = 4, 6


@shared
def _model(cohort: Cohort, options: Options) -> tuple[Described, list[str], tuple[str, ...]]:
    """Return the unadjusted features, the covariates to test, and those only to adjust for."""
    shapes = load(cohort, options)
    usual = [
        name for name in filter(shapes.varies, USUAL_TERMS) if is_known(shapes.column(name)).mean() >= MOSTLY_KNOWN
    ]
    tested = list(options["test"]) or [name for name in usual if name not in options["adjust"]]
    others = shapes.covariates(options, *tested)
    return describe(shapes.knowing([*tested, *others]).at_least(FEWEST, "A regression"), options), tested, others


@part("effects", "Shape on covariates", TERMS, *c.DESCRIBED, c.ADJUSTED, PERMUTATIONS, SEED)
def effects(cohort: Cohort, options: Options) -> r.Section:
    described, tested, others = _model(cohort, options)
    shapes, names = described.shapes, [*tested, *others]
    if not tested:
        raise NotEstimable("Choose covariates to test: the subjects do not differ in group, diagnosis, sex or age.")
    found: dict[str, Effect] = {}
    reasons = {}
    figures: list[o.Item] = []
    contrasts: list[str] = []
    changes: list[FloatArray] = []
    for name in names:
        try:
            columns, steps = _contrasts(shapes, name)
            found[name] = effect(described, columns, columns_of(shapes, [n for n in names if n != name]), options)
        except NotEstimable as reason:
            reasons[name] = str(reason)
            continue
        if name in tested and described.fitted:
            contrasts, changes = contrasts + steps, [*changes, *found[name].changes]
            for column, step in enumerate(steps[: MOST_FIGURES - len(figures)]):
                figures.append(found[name].figure(f"effect_{len(figures) + 1}", f"Effect of {step}", column))
    if not set(tested) & set(found):
        raise NotEstimable(f"{tested[0].capitalize()}: {reasons[tested[0]]}")

    rows = {name: (e.df, e.residual_df, e.test.r_squared, e.f, e.test.p) for name, e in found.items()}
    df, residual_df, r_squared, f, p = np.array([rows.get(name, (np.nan,) * 5) for name in names]).T
    corrected = np.append(bonferroni(p[: len(tested)]), np.full(len(others), np.nan))
    findings = [
        f"{name} {'explains' if corrected[i] <= 0.05 else 'has no clear effect, at'} {r_squared[i]:.1%} "
        f"(corrected {o.p_words(corrected[i])})"
        for i, name in enumerate(tested)
        if name in found
    ]
    withheld = f" {WITHHELD}" * any(found[name].is_withheld for name in tested if name in found)
    return o.section(
        f"Of the variation in shape that the other covariates leave, {in_words(findings)}.{withheld}",
        shapes,
        *figures,
        r.table(
            "shape_effects",
            f"Effects on shape (n = {len(shapes):,})",
            r.text("covariate", "Covariate", names),
            r.number("df", "df", df, 0),
            r.number("residual_df", "Residual df", residual_df, 0),
            r.percent("partial_r_squared", "Partial R²", r_squared),
            r.number("f", "F", f),
            r.p_value("p", "p", p),
            r.p_value("p_corrected", "Corrected p", corrected),
            r.reasons([reasons.get(name, "") for name in names]),
            note="Each is adjusted for all the others. Bonferroni's correction is for those that were to be tested.",
        ),
        o.by_site("changes", f"How the points move, in {cohort.unit}", shapes, np.array(changes), {"effect": contrasts})
        if changes
        else None,
        methods=f"{described.methods} Shape was regressed on {in_words(names)}. {effect_methods(options)}",
    )


@part("allometry", "Allometry", replace(c.GROUPS, label="Slopes by", help="Whose allometries are compared."))
def allometry(cohort: Cohort, options: Options) -> r.Section:
    described, tested, others = _model(cohort, options)
    if not described.fitted:
        raise NotEstimable("Allometry needs landmarks, whose centroid size it takes.")
    if options["fit"] == "size":
        raise NotEstimable("Allometry relates shape to size, so it needs a fit that removes size.")
    described.shapes.require_scale("Allometry")
    shapes, size = described.shapes, np.log(described.fitted.size)[:, None]
    if size.std() < 1e-6:
        raise NotEstimable("The configurations are all of one size.")
    # Growth is most of allometry, and adjusting for age would remove it.
    names = [name for name in (*tested, *others) if name not in ("age", "age_years", CENTROID_SIZE)]
    covariates = columns_of(shapes, names)
    rows = {"log centroid size": effect(described, size / np.log(1.1), covariates, options)}
    group = options["compare"] or next((name for name in USUAL_GROUPS if name in tested), "")
    if group and is_known(shapes.column(group)).all():
        with suppress(NotEstimable):  # a group too small to have a slope
            levels = _contrasts(shapes, group)[0]
            given = np.column_stack([covariates, levels, size])
            rows[f"slopes differ by {group}"] = effect(described, levels * (size - size.mean()), given, options)
    main = rows["log centroid size"]
    direction = main.test.estimate.ravel() / np.linalg.norm(main.test.estimate)
    score = (described.values @ direction.astype(described.values.dtype)).astype(float)
    score = adjusted(shapes, [name for name in names if name != group], score[:, None])[:, 0]
    titles = (f"Log centroid size ({cohort.unit})", "Regression score of shape")
    slopes = "".join(f" The slopes by {group} {o.differ_words(each.test.p)}." for each in list(rows.values())[1:])
    return o.section(
        f"Size explains {main.test.r_squared:.1%} of the variation in shape{o.adjusted_words(names)} "
        f"({o.p_words(main.test.p)}).{slopes}",
        None,
        r.Figure(
            "allometry",
            "Shape against size",
            score_plot(size[:, 0], score - score.mean(), titles, labels_of(shapes), colouring(shapes, group)),
            "The score is along the fitted direction, so with few subjects it rises with size even by chance.",
        ),
        main.figure("size_effect", "Effect of a face 10% larger"),
        r.table(
            "allometry",
            "Allometry",
            r.text("term", "Term", rows),
            r.count("df", "df", [each.df for each in rows.values()]),
            r.percent("partial_r_squared", "Partial R²", [each.test.r_squared for each in rows.values()]),
            r.number("f", "F", [each.f for each in rows.values()]),
            r.p_value("p", "p", [each.test.p for each in rows.values()]),
            note="To remove allometry from any analysis of shape, adjust for size.",
        ),
        methods="Allometry was the regression of shape on log centroid size, not adjusted for age.",
    )


def _contrasts(shapes: Shapes, name: str) -> tuple[FloatArray, list[str]]:
    """Return a number in its own SDs, or each group against the controls or else the largest; and their names."""
    columns, terms = columns_of(shapes, [name]), terms_of(shapes, [name])
    if len(np.unique(columns, axis=0)) < 2:
        raise NotEstimable("It does not vary.")
    if not terms[0][1]:
        return columns / (sd := columns.std(ddof=1)), [f"{name}, per SD of {sd:.3g}"]
    levels = [level for _, level in terms]
    first = min(range(len(levels)), key=lambda i: (levels[i].casefold() not in CONTROLS, -columns[:, i].sum()))
    return np.delete(columns, first, axis=1), [
        f"{name}: {each} less {levels[first]}" for each in levels if each != levels[first]
    ]


ANALYSIS = Analysis(
    "regression",
    "Regression of shape",
    "Does shape depend on a covariate, or on size, once centre, age and sex are allowed for?",
    (effects, allometry),
    takes="shapes",
    tab=130,
    in_report=False,
    topic="association",
)
