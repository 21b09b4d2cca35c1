"""How well shape predicts a number in subjects that the model has not seen."""

from functools import partial

import numpy as np

from analytics import groups, inference
from analytics import results as r
from analytics.analysis import Analysis, Options, Parameter, part
from analytics.arrays import FloatArray
from analytics.cohort import Cohort, in_words
from analytics.errors import NotEstimable
from analytics.figures.scores import score_plot
from analytics.figures.shapes import colouring, labels_of
from analytics.morphometrics import choices as c
from analytics.morphometrics import classifiers
from analytics.morphometrics import output as o
from analytics.morphometrics.features import Adjustment
from analytics.morphometrics.loading import load
from analytics.morphometrics.validation import Fold, deal, fold_methods, folds
from analytics.population.design import SEED

OUTCOME = Parameter("outcome", "Outcome", "The number to predict. By default age.", offers="numbers", is_prominent=True)
NAMES = {
    "linear": "Linear (ridge)",
    "spline": "Additive splines",
    "svr": "Support-vector regression",
    "mean": "The mean",
}
FEWEST = 20


@part(
    "prediction", "Cross-validated prediction", OUTCOME, *c.DESCRIBED, c.SCANS, c.ADJUSTED, c.COMPONENTS, c.FOLDS, SEED
)
def prediction(cohort: Cohort, options: Options) -> r.Section:
    shapes = load(cohort, options)
    if not (name := options["outcome"] or next(filter(shapes.varies, ("outcome", "age", "age_years")), "")):
        raise NotEstimable("Choose the outcome to predict.")
    covariates = shapes.covariates(options, name)
    shapes = shapes.knowing([name, *covariates]).at_least(FEWEST, "Prediction")
    if (outcome := shapes.column(name)).dtype.kind != "f" or not np.ptp(outcome):
        raise NotEstimable(f"The {name} is not a number that varies. For groups, use classification.")
    parts = folds(shapes, options, covariates, deal(shapes.blocks, options["folds"], options["seed"]))
    shapes = shapes.checked(name, outcome, covariates)
    learners: dict[str, classifiers.Learner] = {
        "linear": classifiers.ridge,
        "spline": classifiers.splines,
        "svr": partial(classifiers.support_vector_regression, blocks=shapes.blocks),
        "mean": lambda fold, known: np.full(len(fold.test), known.mean()),
    }

    def beyond_covariates(learner: classifiers.Learner, fold: Fold, known: FloatArray) -> FloatArray:
        """Adjusted shape knows nothing of the covariates, so it is asked only for what they leave of the outcome."""
        adjustment = Adjustment.learn(shapes.take(fold.train), covariates, known[:, None])
        effect = -adjustment.apply(shapes, np.zeros((len(shapes), 1)))[:, 0]
        return np.asarray(learner(fold, known - effect[fold.train]) + effect[fold.test])

    predicted = np.column_stack(
        [classifiers.held_out(parts, outcome, partial(beyond_covariates, each)) for each in learners.values()]
    )
    errors = predicted - outcome[:, None]
    absolute = inference.mean_test(groups.means(np.abs(errors), shapes.blocks)).interval
    squares = (errors**2).mean(axis=0)
    # The covariates' own error on unseen subjects, or their overfitting would be laid at shape's door.
    r_squared, best = 1 - squares / (squares[-1] if covariates else outcome.var()), int(squares[:-1].argmin())
    given = in_words(list(covariates))
    titles = list((NAMES | {"mean": f"{given.capitalize()} alone"} if given else NAMES).values())
    dots = score_plot(
        outcome, predicted[:, best], (name, f"Predicted {name}"), labels_of(shapes), colouring(shapes), diagonal=True
    )
    return o.section(
        f"From shape{o.adjusted_words(covariates)}, the {name} of unseen subjects is predicted with an R² of "
        f"{r_squared[0]:z.2f} by a linear model, {r_squared[1]:z.2f} by splines and {r_squared[2]:z.2f} by support "
        f"vectors. The best is off by {absolute.estimate[best]:.3g} on average, against {absolute.estimate[-1]:.3g} "
        f"for guessing {f'from {given}' if given else 'the mean'}.",
        shapes,
        r.Figure(
            "predicted", f"{titles[best]} (n = {len(shapes):,})", dots, "The dotted line is a perfect prediction."
        ),
        r.table(
            "prediction_error",
            "Error on unseen subjects",
            r.text("method", "Method", titles),
            r.estimate("mae", "Mean absolute error", absolute, 3),
            r.precise("rmse", "RMS error", np.sqrt(squares)),
            r.number("r_squared", "R²", r_squared, 3),
            note="An R² of 0 or less means that shape predicts nothing. The best of three flatters a little."
            + f" R² is of the variation that is not due to {given}." * bool(given),
        ),
        o.sheet(
            "predictions",
            "Each subject's prediction, when unseen",
            o.identities(shapes),
            ["observed", *NAMES],
            np.column_stack([outcome, predicted]),
        ),
        methods=f"The {name} was predicted from principal components of the "
        f"{options['features'] if cohort.landmarks else 'traits'} by ridge regression, additive cubic splines and "
        f"support-vector regression with a radial kernel (scikit-learn), each tuned on training subjects alone. "
        f"{fold_methods(options)}",
    )


ANALYSIS = Analysis(
    "prediction",
    "Prediction",
    "Can shape predict a number such as age or a score? Spline and support-vector regression.",
    (prediction,),
    takes="shapes",
    tab=138,
    in_report=False,
    topic="association",
)
