"""Superimposed coordinates, the landmarks that had to be estimated, and the scans that lie far from the rest."""

from contextlib import suppress

import numpy as np

from analytics import results as r
from analytics.analysis import Analysis, Options, part, shared
from analytics.arrays import FloatArray
from analytics.cohort import Cohort, in_words, plural
from analytics.errors import NotEstimable
from analytics.geometry.splines import Spline
from analytics.morphometrics import choices as c
from analytics.morphometrics import output as o
from analytics.morphometrics.features import Described, describe_all
from analytics.morphometrics.loading import load

# Limits for an outlier: robust standard deviations of the log distance, and multiples of a landmark's median residual.
FAR_SDS, SLIP_TIMES = 3.5, 6.0
N_LISTED, FEWEST = 10, 8


@shared
def described_of(cohort: Cohort, options: Options) -> Described:
    return describe_all(load(cohort, options).at_least(2, "A comparison of shapes"), options)


@part("superimposition", "Superimposition", *c.SHAPE, c.SCANS)
def superimposition(cohort: Cohort, options: Options) -> r.Section:
    described = _of_points(cohort, options)
    shapes, fitted = described.shapes, described.fitted
    assert fitted
    estimated = np.isnan(shapes.points[..., 0])
    n_estimated, energy = estimated.sum(axis=1), np.full(len(shapes), np.nan)
    if shapes.kind == "landmarks" and len(shapes.names) <= 1_000:
        with suppress(NotEstimable):  # too few landmarks to bend
            energy = Spline(fitted.consensus.mean).bending_energy(fitted.coordinates / fitted.consensus.gain)
    filled = f" In {plural(int((n_estimated > 0).sum()), 'scan')}, missing landmarks were estimated."
    answer = (
        f"The {len(shapes):,} shapes lie {np.sqrt(np.mean(fitted.distance**2)):.4f} from their mean (root mean square "
        f"Procrustes distance). Centroid size is {fitted.size.mean():.4g} ± {fitted.size.std(ddof=1):.3g} "
        f"{cohort.unit}."
    )
    coordinates = None
    if fitted.coordinates.size <= o.FILE_VALUES / 10:
        texts = {name: np.repeat(each, len(shapes.names)).tolist() for name, each in o.identities(shapes).items()}
        coordinates = o.sheet(
            "coordinates",
            "Superimposed coordinates",
            texts | {"landmark": list(shapes.names) * len(shapes)},
            [*cohort.axes, "estimated"],
            np.column_stack([fitted.coordinates.reshape(-1, len(cohort.axes)), estimated.ravel()]),
            shows_faces=shapes.shows_faces,
            note="Estimated is 1 for a landmark that was missing.",
        )
    return o.section(
        answer + filled * bool(n_estimated.any()) + " The coordinates are too many to keep." * (coordinates is None),
        shapes if "components" not in options else None,
        r.table(
            "sizes",
            "Size, and distance from the mean shape",
            *o.who(shapes),
            r.precise("centroid_size", f"Centroid size, {cohort.unit}", fitted.size),
            r.precise("procrustes_distance", "Procrustes distance", fitted.distance),
            r.precise("bending_energy", "Bending energy", energy),
            r.text(
                "estimated",
                "Estimated landmarks",
                [" ".join(np.compress(row, shapes.names)) if row.any() else "" for row in estimated],
            ),
            note="The distance is Riemannian, in radians. The energy is that of the spline from the mean shape.",
            detail=True,
        ),
        o.by_site("mean_shape", "Mean shape", shapes, fitted.coordinates.mean(axis=0, dtype=float)[None], {}),
        coordinates,
        methods=described.methods * ("components" not in options),
    )


@part("shape_outliers", "Outliers")
def outliers(cohort: Cohort, options: Options) -> r.Section:
    described = _of_points(cohort, options)
    shapes, fitted = described.shapes.at_least(FEWEST, "A search for outliers"), described.fitted
    assert fitted
    names, sites = list(shapes.anchors or shapes.names), list(shapes.anchors.values()) or slice(None)
    residual = fitted.coordinates[:, sites] * fitted.to_original_unit - described.mean[sites]
    off = np.linalg.norm(residual, axis=2)
    times = off / np.maximum(np.median(off, axis=0), 1e-12)
    far, worst = _robust_sds(np.log(np.maximum(fitted.distance, 1e-12))), times.argmax(axis=1)
    oddness = np.maximum(far / FAR_SDS, times.max(axis=1) / SLIP_TIMES)
    rows = np.argsort(-oddness, kind="stable")[: max(N_LISTED, n_odd := int((oddness > 1).sum()))]
    labels = [cohort.scans.labels[scan] for scan in shapes.scans[rows[:n_odd]]]
    alert = f"Check the landmarks of {in_words(labels)}. An outlier is analysed until it is corrected or left out."
    return o.section(
        f"Of {plural(len(shapes), 'scan')}, {n_odd or 'none'} {'lie' if n_odd > 1 else 'lies'} far from the rest.",
        None,
        r.table(
            "outliers",
            "The most unusual scans",
            r.scan_link(cohort.scans, shapes.scans[rows]),
            r.text("outlier", "Outlier", np.where(oddness[rows] > 1, "yes", "no")),
            r.number("procrustes_distance", "Procrustes distance", fitted.distance[rows], 4),
            r.number("robust_z", "Robust z", far[rows], 1),
            r.text("landmark", "Most unusual landmark", [names[site] for site in worst[rows]]),
            r.number("residual", f"From its mean, {cohort.unit}", off[rows, worst[rows]]),
            r.number("times_median", "Times the median", times[rows, worst[rows]], 1),
            note=f"An outlier's log distance has a robust z over {FAR_SDS:g}, or one landmark lies over "
            f"{SLIP_TIMES:g} times as far from its mean as is usual. It may be a mistake, or a truly unusual face.",
        ),
        alerts=[alert] * bool(n_odd),
    )


def _of_points(cohort: Cohort, options: Options) -> Described:
    if not cohort.landmarks:
        raise NotEstimable("A table of traits has no landmarks to superimpose.")
    return described_of(cohort, options)


def _robust_sds(values: FloatArray) -> FloatArray:
    away = values - np.median(values)
    return np.asarray(away / max(1.4826 * float(np.median(np.abs(away))), 1e-6))


ANALYSIS = Analysis(
    "procrustes",
    "Procrustes fit",
    "What are the faces' shapes once position and size are removed, and which scans are outliers?",
    (superimposition, outliers),
    takes="shapes",
    tab=110,
    in_report=False,
    topic="shape",
)
