"""Twin models of each trait."""

import numpy as np

from analytics import results as r
from analytics.analysis import Analysis, Options, part
from analytics.cohort import Cohort, plural
from analytics.errors import NotEstimable
from analytics.figures.charts import intervals
from analytics.genetics.relatives import Twins
from analytics.genetics.traits import PARAMETERS, traits_of
from analytics.genetics.twins import MODELS, p_of_dropping
from analytics.inference import Interval, interleaved
from analytics.morphometrics import output as o

MOST_DRAWN = 30


@part("twin_models", "ACE and AE models", *PARAMETERS)
def twin_models(cohort: Cohort, options: Options) -> r.Section:
    traits = traits_of(cohort, options)
    twins = Twins.of(traits.pedigree, "AE")
    data, names = twins.data(traits.values), traits.names
    fits = {model: data.fit(model) for model in MODELS}
    ace, ae = fits["ACE"], fits["AE"]
    if np.isnan(ae.deviance).all():
        raise NotEstimable("No trait varies among two complete pairs of twins.")
    shares = {model: [data.interval(fit, index) for index in range(3)] for model, fit in fits.items()}
    p = {"ACE": np.nan * ace.deviance} | {model: p_of_dropping(ace, fits[model]) for model in ("AE", "CE")}
    p["E"] = p_of_dropping(ae, fits["E"])
    se = {model: data.standard_error(fit) if "A" in model else np.nan * fit.mean for model, fit in fits.items()}

    def rows(by_model: list[np.ndarray]) -> np.ndarray:
        """Each trait's models in turn."""
        return np.array(by_model).T.ravel()

    def share(index: int) -> Interval:
        return interleaved([shares[model][index] for model in MODELS])

    has_ace = np.isfinite(ace.deviance).any()
    model = "ACE" if has_ace else "AE"
    h2, top = shares[model][0], int(np.nanargmax(fits[model].shares[0]))
    answer = f"In {twins.words}, the heritability of {names[top]} is {r.phrase(h2[top], '')} by the {model} model"
    answer += f", and {r.phrase(shares['AE'][0][top], '')} by the AE model." if has_ace else "."
    if len(names) > 1:
        answer += (
            f" It is the highest of {plural(len(names), 'trait')}, whose median is {np.nanmedian(h2.estimate):.2f}."
        )
    drawn = {model: shares[model][0][:MOST_DRAWN] for model in ("ACE", "AE")}
    correlations = data.correlations()
    alert = "Without pairs of both kinds, the AE model credits to genes whatever twins owe to a shared environment."
    return o.section(
        answer,
        traits.shapes,
        r.Figure(
            "heritability",
            "Heritability" + f" of the first {MOST_DRAWN} traits" * (len(names) > MOST_DRAWN),
            intervals(names[:MOST_DRAWN], {"Share of the variance": drawn}, rules=(0, 1)),
        ),
        r.table(
            "twin_correlations",
            "Likeness of twins, and heritability",
            r.text("trait", "Trait", names),
            r.count("n_mz", "MZ pairs", data.n_mz),
            r.count("n_dz", "DZ pairs", data.n_dz),
            r.count("n_lone", "Lone twins", data.n_lone),
            r.number("r_mz", "MZ correlation", correlations[0], 3),
            r.number("r_dz", "DZ correlation", correlations[1], 3),
            r.estimate("h2_ace", "h², ACE", shares["ACE"][0], 3),
            r.estimate("h2_ae", "h², AE", shares["AE"][0], 3),
            note="Pairs are complete ones. A twin whose co-twin lacks the trait still informs its mean and variance.",
            detail=len(names) > 100,
        ),
        r.table(
            "twin_models",
            "Models",
            r.text("trait", "Trait", np.repeat(names, len(MODELS))),
            r.text("model", "Model", list(MODELS) * len(names)),
            *(
                r.precise(x, x, rows([fit.shares[i] * fit.variance for fit in fits.values()]))
                for i, x in enumerate("ACE")
            ),
            r.estimate("h2", "h²", share(0), 4),
            r.number("h2_se", "SE", rows(list(se.values())), 4),
            r.estimate("c2", "c²", share(1), 4),
            r.estimate("e2", "e²", share(2), 4),
            r.precise("mean", "Mean", rows([fit.mean for fit in fits.values()])),
            r.number("minus2LL", "−2 log L", rows([fit.deviance for fit in fits.values()]), 3),
            r.number("aic", "AIC", rows([fit.deviance + 2 * (len(fit.model) + 1) for fit in fits.values()])),
            r.p_value("p", "p", rows(list(p.values()))),
            note="A is the variance from additive genes, C from the shared environment, and E from all else, error "
            "included. The p is for dropping a component: from ACE for AE and CE, and from AE for E.",
            detail=len(names) > 3,
        ),
        methods=f"{traits.methods} Twin models were fitted by full-information maximum likelihood, with one mean and "
        "variance for all twins and no component below zero. Intervals are from the profile likelihood, and tests from "
        "the likelihood ratio on the boundary.",
        alerts=twins.alerts + [alert] * (not has_ace),
    )


ANALYSIS = Analysis(
    "twins",
    "Twin models",
    "How much of each trait do twins owe to their genes, and how much to a shared environment?",
    (twin_models,),
    takes="shapes",
    tab=152,
    in_report=False,
    topic="genetics",
)
