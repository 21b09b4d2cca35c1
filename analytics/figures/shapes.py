"""Shapes, their changes and their segments, drawn on a face. No picture here holds a number for each vertex."""

from collections.abc import Mapping, Sequence

import numpy as np

from analytics.arrays import BoolArray, FloatArray, IntArray
from analytics.cohort import Cohort
from analytics.figures.face import backdrop, joined_lines, on_face, outline_trace
from analytics.figures.maps import Canvas
from analytics.figures.theme import COLOURS, INK, RULE, Plot, axis, plot
from analytics.geometry.splines import Spline
from analytics.geometry.surface import vertex_normals
from analytics.lazy import spatial
from analytics.morphometrics.shapes import USUAL_GROUPS, Shapes
from analytics.morphometrics.skins import Skin, landmark_skin, own_skin
from analytics.results import Figure

SIDES = ("Right side", "Left side")
BARE: Plot = {"visible": False, "fixedrange": True}
SEGMENT_TINTS = ("#56b4e9", "#e69f00", "#2fbf9a", "#f0e442", "#cc79a7", "#ee7f35", "#4a90d0", "#b9c4cc")


def colouring(shapes: Shapes, name: str = "") -> tuple[str, np.ndarray] | None:
    """Return the covariate to colour scores by: the one named, or else the first usual group."""
    name = name or next(filter(shapes.varies, USUAL_GROUPS), "")
    return (name, shapes.column(name)) if name else None


def labels_of(shapes: Shapes) -> list[str]:
    return [shapes.cohort.scans.labels[scan] for scan in shapes.scans]


def change_figure(
    key: str, title: str, shapes: Shapes, change: FloatArray, significant: BoolArray | None = None
) -> Figure | None:
    """Draw how (n_sites, d) points move: landmarks as lines, and the skin by how far it moves across itself."""
    cohort = shapes.cohort
    if shapes.shows_faces:
        across = (own_skin(shapes).on(change) * mask_normals(cohort)).sum(axis=1)
        marked = None if significant is None else significant[nearest_sites(shapes)]
        picture = cohort.once(_canvas).map(
            _where_seen(shapes, across), "Outward, mm", SIDES, signed=True, significant=marked
        )
        dots = " Dots mark skin that is significant at 5% after correction for all points." * (marked is not None)
        return Figure(key, title, picture, f"Red skin moves outward and blue skin inward, on the template.{dots}")
    if not cohort.frame:
        return None
    shift = np.full(cohort.frame.mean.shape, np.nan)
    shift[[cohort.landmarks.index(name) for name in shapes.names]] = change
    picture, enlarged = on_face(cohort, shift, np.zeros((*shift.shape, len(cohort.axes))), ("Change", ""))
    picture["data"] = [trace for trace in picture["data"] if trace.get("name") != ""]
    picture["layout"]["showlegend"] = False
    return Figure(
        key, title, picture, f"Lines show how each landmark moves{f', {enlarged} times enlarged' * (enlarged > 1)}."
    )


def share_map(shapes: Shapes, shares: FloatArray, title: str) -> Plot:
    """Colour the skin, or a dot for each landmark, by a value from 0 to 1 at each site."""
    shares = np.clip(shares, 0, 1)
    if shapes.shows_faces:
        values = _where_seen(shapes, shares[nearest_sites(shapes)])
        return shapes.cohort.once(_canvas).map(values, title, SIDES, signed=False, limit=1)
    traces, images = _face(landmark_skin(shapes), shapes.upright)
    bar = {"title": {"text": title, "side": "right"}, "thickness": 14, "outlinewidth": 0}
    marker = {"color": shares, "cmin": 0, "cmax": 1, "colorscale": "YlGnBu", "reversescale": True, "colorbar": bar}
    traces.append(
        _dots(shapes.upright)
        | {"marker": marker | {"size": 13, "line": {"color": INK, "width": 1}}, "text": shapes.names}
        | {"hovertemplate": "%{text}: %{marker.color:.2f}<extra></extra>"}
    )
    return _panels(traces, images, [], 520)


def mean_faces(shapes: Shapes, means: Mapping[str, FloatArray]) -> Plot:
    """Draw the template as it follows each mean's landmarks, from the front and, in 3D, from the side."""
    skin, traces, images, notes = landmark_skin(shapes), [], [], []
    faces = np.array([skin.on(mean) for mean in means.values()])
    views, left = [(0, 1), (2, 1)][: faces.shape[2] - 1], 0.0
    for view in views:
        low, size = faces[..., view].min(axis=(0, 1)), np.ptp(faces[..., view], axis=(0, 1))
        for name, mean in means.items():
            shift = np.eye(faces.shape[2])[view[0]] * (left - low[0])
            lines, pictures = _face(skin, mean + shift, view)
            traces += [*lines, *[_dots((mean + shift)[skin.sites][:, view])] * (not pictures)]
            images += pictures
            notes.append({"text": name, "x": left + size[0] / 2, "y": low[1], "yanchor": "top"})
            left += 1.1 * size[0]
    return _panels(traces, images, notes, 380)


def grid(start: FloatArray, end: FloatArray, names: Sequence[str]) -> Plot:
    """Draw a square grid through the start's centroid as the spline to the end bends it."""
    spline, traces, left = Spline(start), [], 0.0
    step = np.ptp(start, axis=0).max() / 14
    for view in [[0, 1], [2, 1]][: start.shape[1] - 1]:
        ticks = [np.arange(start[:, i].min() - step, start[:, i].max() + 2 * step, step) for i in view]
        points = np.tile(start.mean(axis=0), (len(ticks[1]), len(ticks[0]), 1))
        points[..., view] = np.stack(np.meshgrid(*ticks), axis=2)
        bent = spline.warp(points.reshape(-1, start.shape[1]), end)[:, view].reshape(*points.shape[:2], 2)
        shift = np.array([left - bent[..., 0].min(), 0])
        line = {"type": "scatter", "mode": "lines", "hoverinfo": "skip", "line": {"color": RULE, "width": 0.7}}
        traces += [line | joined_lines(lines + shift) for lines in (bent, bent.swapaxes(0, 1))]
        traces.append(_dots(end[:, view] + shift) | {"text": list(names), "hoverinfo": "text"})
        left += np.ptp(bent[..., 0]) + 2 * step
    return _panels(traces, [], [], 500)


def segment_map(shapes: Shapes, by_level: Sequence[IntArray]) -> Plot:
    """Draw the face once for each level, three to a row. by_level: each site's segment."""
    mask, traces, images, notes = shapes.cohort.surfaces, [], [], []
    palette = np.array([list(bytes.fromhex(tint[1:])) for tint in SEGMENT_TINTS]) / 255
    skin = own_skin(shapes) if shapes.shows_faces else landmark_skin(shapes)
    face = skin.on(shapes.upright)
    size = 1.15 * np.ptp(face, axis=0)
    for index, segment in enumerate(by_level):
        shift = size * np.array([index % 3, -(index // 3), 0][: len(size)])
        numbers, code = np.unique(segment, return_inverse=True)
        tint, places = (code + code // 8) % 8, shapes.upright + shift
        if mask and shapes.shows_faces:
            tints = palette[tint[nearest_sites(shapes)[mask.triangles[:, 0]]]]
            images.append(backdrop(face + shift, mask.triangles, (0, 1), tints) | {"xref": "x", "yref": "y"})
            traces.append(_frame(face + shift))
        else:
            lines, pictures = _face(skin, places)
            marker = {"color": np.array(SEGMENT_TINTS)[tint], "size": 10, "line": {"color": INK, "width": 1}}
            words = [f"{name}: segment {number}" for name, number in zip(shapes.names, segment, strict=True)]
            traces += [*lines, _dots(places) | {"marker": marker, "text": words, "hoverinfo": "text"}]
            images += pictures
        for number in numbers.tolist() * shapes.shows_faces:
            own = places[segment == number, :2]
            half = own[own[:, 0] >= np.median(own[:, 0])]
            x, y = half[np.linalg.norm(half - np.median(half, axis=0), axis=1).argmin()]
            notes.append({"text": str(number), "x": x, "y": y, "font": {"size": 10}})
        x, y = face[:, 0].mean() + shift[0], face[:, 1].min() + shift[1]
        notes.append({"text": f"Level {index + 1}", "x": x, "y": y, "yanchor": "top"})
    return _panels(traces, images, notes, 380 * -(-len(by_level) // 3))


def mask_normals(cohort: Cohort) -> FloatArray:
    assert cohort.surfaces
    return vertex_normals(cohort.surfaces.vertices, cohort.surfaces.triangles)


def nearest_sites(shapes: Shapes) -> IntArray:
    """Return the site that lies nearest to each vertex of the mask."""
    assert shapes.cohort.surfaces
    return np.asarray(spatial.KDTree(shapes.upright).query(shapes.cohort.surfaces.vertices)[1])


def _where_seen(shapes: Shapes, values: FloatArray) -> FloatArray:
    assert shapes.seen is not None
    return np.where(shapes.seen[nearest_sites(shapes)] >= 0.5, values, np.nan)


def _canvas(cohort: Cohort) -> Canvas:
    assert cohort.surfaces
    return Canvas(cohort.surfaces.vertices, cohort.surfaces.triangles)


def _face(skin: Skin, points: FloatArray, view: tuple[int, int] = (0, 1)) -> tuple[list[Plot], list[Plot]]:
    """Return the traces and the images that draw the skin on these points."""
    face = skin.on(points)
    if skin.triangles is not None:
        return [_frame(face[:, view])], [backdrop(face, skin.triangles, view) | {"xref": "x", "yref": "y"}]
    return [outline_trace(curve) for curve in np.split(face, np.cumsum(skin.outlines, dtype=int))[:-1]], []


def _dots(points: FloatArray) -> Plot:
    return {"type": "scatter", "mode": "markers", "x": points[:, 0], "y": points[:, 1], "marker": {"color": COLOURS[1]}}


def _frame(points: FloatArray) -> Plot:
    """An image does not stretch the axes, so two invisible dots do."""
    return _dots(np.array([points.min(axis=0), points.max(axis=0)])) | {"opacity": 0, "hoverinfo": "skip"}


def _panels(traces: list[Plot], images: list[Plot], notes: list[Plot], height: int) -> Plot:
    return plot(
        traces,
        height=height,
        images=images,
        annotations=[note | {"showarrow": False} for note in notes],
        xaxis=axis(**BARE),
        yaxis=axis(scaleanchor="x", **BARE),
        margin={"l": 5, "r": 5, "t": 25, "b": 15},
        showlegend=False,
    )
