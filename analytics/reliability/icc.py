"""The six intraclass correlations of a complete table, as R's psych::ICC(lmer=FALSE) gives them."""

from dataclasses import dataclass

import numpy as np

from analytics.arrays import FloatArray
from analytics.errors import NotEstimable
from analytics.inference import CONFIDENCE, Interval
from analytics.lazy import special

FORMS = {
    "ICC1": "one-way, single",
    "ICC2": "absolute agreement, single",
    "ICC3": "consistency, single",
    "ICC1k": "one-way, mean of k",
    "ICC2k": "absolute agreement, mean of k",
    "ICC3k": "consistency, mean of k",
}


@dataclass(frozen=True)
class IccForm:
    icc: Interval
    f: FloatArray
    df1: int
    df2: int
    p: FloatArray


@dataclass(frozen=True)
class IccTable:
    """`forms` has the keys of FORMS. Every array has an entry per variable, NaN for one that never varies."""

    forms: dict[str, IccForm]
    ms_subjects: FloatArray
    ms_raters: FloatArray
    ms_error: FloatArray
    ms_within: FloatArray


def icc(ratings: FloatArray, *, confidence: float = CONFIDENCE) -> IccTable:
    """Return the intraclass correlations of Shrout & Fleiss (1979) with the intervals of McGraw & Wong (1996).

    ratings: (n_subjects, n_raters, n_variables), with no gaps. Estimates are not truncated at zero.
    """
    n, k, _ = ratings.shape
    if n < 2 or k < 2:
        raise NotEstimable(f"ICC needs 2 subjects and 2 raters; got {n} and {k}.")
    by_rater = ratings.mean(axis=0, dtype=float)
    if not np.isfinite(by_rater).all():
        raise NotEstimable("These forms of ICC need a table without gaps. Use variance components.")
    residual = ratings - by_rater
    by_subject = np.einsum("nkv->nv", residual) / k
    residual -= by_subject[:, None]
    subjects = k * np.einsum("nv,nv->v", by_subject, by_subject) / (n - 1)
    raters = n * by_rater.var(axis=0, ddof=1)
    error = np.einsum("nkv,nkv->v", residual, residual) / ((n - 1) * (k - 1))
    # What is left of a constant after subtracting its mean is rounding, not variation.
    rounding = (1e-13 * np.abs(by_rater).max(axis=0)) ** 2 * n
    subjects, raters, error = (np.where(ms > rounding, ms, 0.0) for ms in (subjects, raters, error))
    within = (raters + (n - 1) * error) / n
    quantile = (1 + confidence) / 2

    forms = {}
    with np.errstate(divide="ignore", invalid="ignore"):
        for name, noise, df2 in (("ICC1", within, n * (k - 1)), ("ICC3", error, (n - 1) * (k - 1))):
            f = subjects / noise
            bounds = (f, f / special.fdtri(n - 1, df2, quantile), f * special.fdtri(df2, n - 1, quantile))
            test = (f, n - 1, df2, special.fdtrc(n - 1, df2, f))
            forms[name] = IccForm(Interval(*(1 - k / (bound + k - 1) for bound in bounds)), *test)
            forms[name + "k"] = IccForm(Interval(*(1 - 1 / bound for bound in bounds)), *test)
        single = agreement_icc(subjects, raters, error, n, k, confidence)
        # Below -1/(k - 1), Spearman-Brown's formula would wrap round to above 1.
        mean_of_k = (k * x / np.maximum(1 + (k - 1) * x, 0) for x in (single.estimate, single.lower, single.upper))
        forms["ICC2"] = IccForm(single, *test)
        forms["ICC2k"] = IccForm(Interval(*mean_of_k), *test)
    return IccTable({name: forms[name] for name in FORMS}, subjects, raters, error, within)


def agreement_icc(
    subjects: FloatArray, raters: FloatArray, error: FloatArray, n: int, k: int, confidence: float
) -> Interval:
    """Return ICC(2,1) from the three mean squares, with Satterthwaite's degrees of freedom."""
    noise = k * raters + (k * n - k - n) * error
    estimate = n * (subjects - error) / (noise + n * subjects)
    from_raters, from_error = k * estimate * raters, (n * (1 + (k - 1) * estimate) - k * estimate) * error
    df = (k - 1) * (n - 1) * (from_raters + from_error) ** 2 / ((n - 1) * from_raters**2 + from_error**2)
    df = np.where(noise > 0, df, 1)
    low, high = special.fdtri(n - 1, df, (1 + confidence) / 2), special.fdtri(df, n - 1, (1 + confidence) / 2)
    return Interval(
        estimate,
        n * (subjects - low * error) / (low * noise + n * subjects),
        n * (high * subjects - error) / (noise + n * high * subjects),
    )
