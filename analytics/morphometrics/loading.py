"""Take a cohort's landmarks, dense fits or traits as shapes."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from analytics import groups
from analytics.analysis import Options, shared
from analytics.arrays import FloatArray, IntArray
from analytics.cohort import Cohort, Surfaces, in_words, plural
from analytics.errors import NotEstimable
from analytics.geometry.common_frame import to_common_frame
from analytics.geometry.curvature import Curvatures
from analytics.morphometrics.shapes import Kind, Shapes
from analytics.population.design import Chosen, at_rest, first_scans
from analytics.population.source import chosen_source, unused_corrections
from analytics.selection import ANNOTATORS, placed_landmarks

# A scan that lacks more than this share of the landmarks is dropped, and so is a landmark that most scans lack.
MOST_MISSING = 0.3
LEAST_SEEN = 0.4
MAX_DENSE_FACES = 10_000
MIRRORED = "mirror-handed"


@shared
def load(cohort: Cohort, options: Options) -> Shapes:
    """Return the shapes that the options choose. A table's rows with gaps are left out."""
    return load_with_gaps(cohort, options).without_gaps()


@shared
def load_with_gaps(cohort: Cohort, options: Options) -> Shapes:
    if not cohort.landmarks:
        return _traits(cohort, options)
    kind = options.get("points", "landmarks")
    if kind == "densest":
        n_fitted = groups.n_distinct(cohort.scans.subject[_fitted_scans(cohort, options["source"])[1]])
        kind = "dense" if 2 * n_fitted >= groups.n_distinct(cohort.subject) else "landmarks"
    if kind == "landmarks" and options.get("features") != "curvatures":
        return landmarks(cohort, options)
    return surfaces(cohort, options, kind)


def landmarks(cohort: Cohort, options: Options, *, names: Sequence[str] = (), as_placed: bool = False) -> Shapes:
    """names: take exactly these landmarks, as gaps where the cohort has none. as_placed: in each scan's own frame."""
    cohort = placed_landmarks(cohort, options)
    taken = chosen_source(cohort, options["source"])
    source_name, own = taken.name, taken.rows
    if np.isnan(cohort.points[own]).all():
        raise NotEstimable(f"There are no usable placements by {source_name}.")
    # The frame turns every scan upright, and mirrors those that face the other way.
    framed = to_common_frame(cohort.select(own))
    moved = cohort.select(own) if as_placed else framed
    assert framed.frame
    scans, scan = np.unique(moved.scan, return_inverse=True)
    points = groups.means(moved.points, scan)
    placed = ~np.isnan(points[..., 0])
    sites = np.flatnonzero(placed[placed.any(axis=1)].mean(axis=0) >= 0.5)
    dropped = taken.dropped + [f"the landmarks {in_words(list(options['without']), 40)}, on request"] * bool(
        options["without"]
    )
    if len(rare := np.delete(np.array(cohort.landmarks), sites)) and not names:
        dropped.append(f"the landmarks {in_words(rare.tolist(), 40)}, which most scans lack")
    if names:
        sites = np.array([cohort.landmarks.index(name) if name in cohort.landmarks else -1 for name in names])
    names = tuple(names) or tuple(cohort.landmarks[site] for site in sites)
    if (sites >= 0).sum() < 3:
        raise NotEstimable(f"A shape needs 3 of its landmarks on most scans; {source_name} placed fewer.")
    points, upright = points[:, sites], framed.frame.mean[sites]
    points[:, sites < 0] = np.nan
    if len(moved) > len(scans):
        source_name += ", as the mean of each scan's placements"
    shapes = Shapes(
        framed,
        "landmarks",
        source_name,
        scans,
        names,
        points,
        upright,
        np.ones(len(names)),
        {name: site for site, name in enumerate(names)},
        dropped=tuple(dropped),
        alerts=tuple(caution for caution in framed.cautions[len(cohort.cautions) :] if MIRRORED in caution),
    )
    n_missing = np.isnan(points[..., 0]).sum(axis=1)
    enough = n_missing <= min(MOST_MISSING * len(names), len(names) - 3)
    return _chosen(cohort, shapes.where(enough, f"lacking over {MOST_MISSING:.0%} of the landmarks"), options)


def surfaces(cohort: Cohort, options: Options, kind: Kind, *, vertices: IntArray | None = None) -> Shapes:
    """Read the fitted masks: whole, at pseudo-landmarks, or at the landmarks. vertices: take exactly these instead."""
    source, scans = _fitted_scans(cohort, options["source"])
    if not (mask := cohort.surfaces) or not len(scans):
        whose = "that source has none" if options["source"] and mask and mask.fits else "there are none"
        raise NotEstimable(f"This needs 3D scans to which a model has fitted the mask, and {whose}.")
    n_without, chosen = groups.n_distinct(cohort.scan) - len(scans), _choose(cohort, scans, options)
    places = _landmark_vertices(cohort, mask, options["without"])
    if vertices is None:
        vertices = np.arange(len(mask.vertices)) if kind == "dense" else np.array(list(places.values()), dtype=int)
        vertices = spread_out(mask, vertices, options["spacing"]) if kind == "pseudo" else vertices
    if len(chosen.scans) * len(vertices) > MAX_DENSE_FACES * len(mask.vertices):
        raise NotEstimable(f"At most {MAX_DENSE_FACES:,} dense faces fit in memory. Take pseudo-landmarks instead.")
    if len(vertices) < 3:
        raise NotEstimable("Fewer than 3 of the landmarks have a place on the mask.")
    is_curved = options.get("features") == "curvatures"
    curvatures = Curvatures(mask.vertices, mask.triangles, vertices) if is_curved else None
    points = np.empty((len(chosen.scans), len(vertices), 3), dtype=np.float32)
    traits = np.empty((len(points), len(vertices), 2), dtype=np.float32) if curvatures else None
    seen = np.zeros(len(vertices))
    read: list[int] = []
    for n_done, scan in enumerate(chosen.scans.tolist()):
        mask.progress(n_done, len(points))
        fitted, showed = mask.as_fitted[scan, source]()
        if fitted.shape == mask.vertices.shape and showed @ mask.areas >= LEAST_SEEN * mask.areas.sum():
            points[len(read)] = fitted[vertices] - fitted[0]
            if curvatures and traits is not None:
                traits[len(read)] = curvatures.of(fitted)
            seen += showed[vertices]
            read.append(scan)
    if not read:
        raise NotEstimable("No scan shows enough of the face.")
    chosen = chosen.where(np.isin(chosen.scans, read), "that show too little of the face")
    unfitted = [f"{plural(n_without, 'scan')} with no fit, or a doubted one"] * bool(n_without)
    site, named = {vertex: i for i, vertex in enumerate(vertices.tolist())}, {v: name for name, v in places.items()}
    return Shapes(
        cohort,
        kind,
        cohort.sources[source].label,
        chosen.scans,
        tuple(named.get(vertex, f"v{vertex}") for vertex in site),
        points[: len(read)],
        mask.vertices[vertices],
        # The mask is finer round the eyes and lips, which must not count for more.
        mask.areas[vertices] if kind == "dense" else np.ones(len(vertices)),
        {name: site[vertex] for name, vertex in places.items() if vertex in site},
        None if traits is None else traits[: len(read)],
        vertices,
        seen / len(read),
        (*unfitted, *unused_corrections(cohort, cohort.source == source), *chosen.words),
    )


def spread_out(mask: Surfaces, seeds: IntArray, spacing: float) -> IntArray:
    """Return the seeds, and mirror pairs of vertices added wherever the skin is furthest from those so far."""

    def distances(vertex: int) -> FloatArray:
        return np.asarray(np.linalg.norm(mask.vertices - mask.vertices[vertex], axis=1))

    chosen = seeds.tolist() or [int(mask.vertices[:, 2].argmax())]
    nearest = np.min([distances(vertex) for vertex in chosen], axis=0)
    midline = np.flatnonzero(mask.twins == np.arange(len(mask.twins)))
    while nearest.max() > 0.75 * spacing:
        vertex = int(nearest.argmax())
        on_midline = int(midline[distances(vertex)[midline].argmin()])
        if distances(vertex)[on_midline] < 0.3 * spacing:  # its twin would be almost the same point
            vertex = on_midline
        for each in {vertex, int(mask.twins[vertex])} - set(chosen):
            chosen.append(each)
            nearest = np.minimum(nearest, distances(each))
    return np.array(chosen)


def _landmark_vertices(cohort: Cohort, mask: Surfaces, without: Sequence[str]) -> dict[str, int]:
    found: dict[int, str] = {}
    for name, place in zip(cohort.landmarks, cohort.template.points if cohort.template else (), strict=False):
        if np.isfinite(place).all() and name not in without:
            found.setdefault(int(np.linalg.norm(mask.vertices - place, axis=1).argmin()), name)
    return {name: vertex for vertex, name in found.items()}


def _fitted_scans(cohort: Cohort, key: str) -> tuple[int, IntArray]:
    """Return the model that is asked for, or else the one that fitted most, and the selected scans that it fitted."""
    scan, source = np.array(list(cohort.surfaces.fits if cohort.surfaces else ()), dtype=int).reshape(-1, 2).T
    selected = np.isin(scan, cohort.scan)
    chosen = int(np.bincount(source[selected], minlength=1).argmax())
    if key:
        named = [index for index, each in enumerate(cohort.sources) if key in (each.key, each.label)]
        chosen = -1 if key == ANNOTATORS else named[0] if named else cohort.find_source(key)
    return chosen, np.sort(scan[selected & (source == chosen)])


def _traits(cohort: Cohort, options: Options) -> Shapes:
    if not cohort.values or options.get("points") in ("pseudo", "dense"):
        raise NotEstimable("This needs a study with 3D scans, to which a model has fitted the mask.")
    if options.get("features", "coordinates") != "coordinates":
        raise NotEstimable(f"The {options['features']} need a table of landmarks, and this one holds traits.")
    if unknown := sorted(set(options["without"]) - set(cohort.values)):
        raise NotEstimable(f"There is no column '{unknown[0]}' to leave out.")
    names = tuple(name for name in cohort.values if name not in options["without"])
    if not names:
        raise NotEstimable("Every column is left out.")
    source_name, own = "", np.ones(len(cohort), dtype=bool)
    if options.get("source") not in ("", None, ANNOTATORS):
        own = cohort.source == cohort.find_source(options["source"])
    scans, scan = np.unique(cohort.scan[own], return_inverse=True)
    traits = groups.means(np.column_stack([cohort.values[name][own] for name in names]), scan)[..., None]
    alerts = ("Each subject's rows by several raters or repeats were averaged.",) * bool(own.sum() > len(scans))
    none = np.zeros((len(scans), len(names), 0))
    shapes = Shapes(cohort, "traits", source_name, scans, names, none, none[0], np.ones(len(names)), {}, traits)
    return _chosen(cohort, replace(shapes, alerts=alerts), options)


def _choose(cohort: Cohort, scans: IntArray, options: Options) -> Chosen:
    return Chosen.of(scans) if options.get("scans") == "all" else first_scans(cohort, at_rest(cohort, scans))


def _chosen(cohort: Cohort, shapes: Shapes, options: Options) -> Shapes:
    chosen = _choose(cohort, shapes.scans, options)
    kept = shapes.take(np.searchsorted(shapes.scans, chosen.scans))
    return replace(kept, dropped=(*shapes.dropped, *chosen.words))
