"""How often each kind of 95% interval holds the planted truth. Each function yields (name, share covered)."""

import numpy as np

from analytics import groups, inference
from analytics.accuracy.comparisons import spearman
from analytics.inference import Interval
from analytics.reliability.agreement import agreement
from analytics.reliability.icc import icc
from analytics.reliability.likelihood import COMPONENTS
from analytics.reliability.variance_components import quantity, variance_components
from tests.analytics.studies import design


def covered(interval, truth):
    return float(np.mean((interval.lower <= truth) & (truth <= interval.upper)))


def classical_icc(rng, n_studies, n=30, k=3, rater_variance=0.1):
    subjects, noise = rng.normal(0, 2, (n, 1, n_studies)), rng.normal(0, 1, (n, k, n_studies))
    one_way = icc(subjects + noise).forms
    two_way = icc(subjects + noise + rng.normal(0, np.sqrt(rater_variance), (1, k, n_studies))).forms
    for name, forms, error in (("ICC1", one_way, 1), ("ICC2", two_way, 1 + rater_variance), ("ICC3", two_way, 1)):
        yield name, covered(forms[name].icc, 4 / (4 + error))
        yield f"{name}k", covered(forms[f"{name}k"].icc, 4 / (4 + error / k))


def reml(rng, n_studies, n_subjects=40, n_annotators=3, annotator_variance=0.3, **layout):
    subject, scan, annotator, cell = design(rng, n_subjects, n_annotators, **{"most_scans": 2} | layout)
    keys = (subject[scan] % 3, annotator, subject[scan], scan, cell, np.arange(len(scan)))
    truth = dict(zip(COMPONENTS, (0.3, annotator_variance, 4, 0.5, 0.3, 0.5), strict=True))
    effects = [
        rng.normal(0, np.sqrt(v), (key.max() + 1, n_studies)) for key, v in zip(keys, truth.values(), strict=True)
    ]
    values = sum(effect[key] for effect, key in zip(effects, keys, strict=True))
    fits = variance_components(values, centre=keys[0], annotator=annotator, subject=keys[2], scan=scan)
    errors = {"within": 0.5, "between": effects[1].var(axis=0, ddof=1) + 0.8, "any": annotator_variance + 0.8}
    for name, error in errors.items():
        signal = 4.8 if name == "within" else 4.5
        truth |= {f"icc_{name}": signal / (signal + error), f"sem_{name}": np.sqrt(error)}
    for name, value in truth.items():
        yield name, covered(quantity(fits, name), value)


def bland_altman(rng, n_studies, n=40):
    true, first, second = rng.normal(0, [[[3]], [[1]], [[1]]], (3, n, n_studies))
    found = agreement(true + first + 0.5, true + second)
    yield "bias", covered(found.bias.interval, 0.5)
    yield "lower limit", covered(found.lower_limit, 0.5 - 1.96 * np.sqrt(2))
    yield "upper limit", covered(found.upper_limit, 0.5 + 1.96 * np.sqrt(2))
    yield "proportional bias", covered(found.slope.interval, 0)
    yield "concordance", covered(found.concordance, 18 / 20.25)
    yield "correlation", covered(found.correlation, 0.9)
    yield "Dahlberg", covered(agreement(true + first, true + second).dahlberg, 1)


def accuracy(rng, n_studies, n=40):
    """Each subject has 1 to 4 scans, whose errors share most of their variance."""
    subject = np.repeat(np.arange(n), rng.integers(1, 5, n))
    offsets = rng.normal(0, 0.8, (n, n_studies, 3))[subject] + rng.normal(0, 0.6, (len(subject), n_studies, 3))
    distance = np.linalg.norm(offsets, axis=2)
    # The length of a standard normal vector in 3D is Maxwell's distribution.
    yield "mean error", covered(inference.mean_test(groups.means(distance, subject)).interval, np.sqrt(8 / np.pi))
    yield "signed error", covered(inference.mean_test(groups.means(offsets[..., 0], subject)).interval, 0)
    for limit, share in ((1, 0.198748), (2, 0.738536)):
        yield f"share within {limit}", covered(inference.share(1.0 * (distance <= limit), subject), share)
    x, noise = rng.normal(size=(2, n, n_studies))
    yield "slope", covered(inference.slope_test(x, x + noise * (1 + np.abs(x) / 2), robust=True).interval, 1)
    yield "difference of groups", covered(inference.welch_test(3 * x[:10], noise).interval, 0)
    rho = Interval.stack([spearman(a, a + b)[0] for a, b in zip(x.T, noise.T, strict=True)])
    yield "Spearman", covered(rho, 6 / np.pi * np.arcsin(np.sqrt(0.5) / 2))
