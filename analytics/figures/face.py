"""Draw errors and displacements where they lie on the face, from the front and from the side."""

import base64
import io
from dataclasses import replace

import numpy as np

from analytics.arrays import FloatArray, IntArray
from analytics.cohort import Cohort
from analytics.figures.theme import COLOURS, INK, Plot, axis, plot
from analytics.geometry.procrustes import align
from analytics.lazy import Image, ImageDraw

# The radius of the ellipse that holds 95% of a normal scatter in two dimensions, in standard deviations.
ELLIPSE_95 = np.sqrt(-2 * np.log(0.05))
_PIXELS = 520
_GAP = "\u00a0" * 3  # keeps a label clear of its ellipse


def on_face(cohort: Cohort, shift: FloatArray, covariance: FloatArray, names: tuple[str, str]) -> tuple[Plot, int]:
    """Draw each landmark's mean shift as a line, and its scatter as a 95% ellipse about the end of that line.

    shift: (n_landmarks, d). covariance: (n_landmarks, d, d). names: of the two, for the legend.
    Returns the figure, and how many times shifts and ellipses were enlarged.
    """
    frame, template = cohort.frame, cohort.template
    if frame is None:
        raise ValueError("Move the cohort to its common frame first.")
    drawn = ~np.isnan(shift[:, 0])
    places, surface, traces = frame.mean, None, []
    if template and frame.view != "principal" and cohort.unit == "mm":
        places = np.where(np.isnan(template.points), align(frame.mean, template.points, scale=True), template.points)
        if np.isnan(places[drawn]).any():
            return on_face(replace(cohort, template=None), shift, covariance, names)
        traces = [outline_trace(curve) for curve in template.outlines]
        if template.vertices is not None and template.triangles is not None:
            surface = template.vertices, template.triangles
    extent = float(np.ptp(places[np.isfinite(places[:, 0])], axis=0).max())
    spread = ELLIPSE_95 * np.sqrt(np.nan_to_num(np.einsum("kdd->kd", covariance)).max(axis=1))
    typical = np.median((spread + np.linalg.norm(shift, axis=1))[drawn]) if drawn.any() else 0
    enlarged = int(np.clip(0.045 * extent / max(typical, 1e-9), 1, 10))

    views = [(0, 1)] if len(cohort.axes) == 2 else [(0, 1), (2, 1)]
    images, layout = [], {}
    for position, view in enumerate(views):
        suffix = str(position + 1) if position else ""
        # From the side, the far half of the face is hidden.
        hidden = [right for _, right in cohort.pairs] if position else []
        shown = np.setdiff1d(np.flatnonzero(drawn), hidden)
        start, end = places[shown][:, view], (places + enlarged * shift)[shown][:, view]
        outlines = end[:, None] + enlarged * _ellipses(covariance[shown][:, view][:, :, view])
        leftward = [pair[0 if position else 1] for pair in cohort.pairs]
        common = {"type": "scatter", "xaxis": f"x{suffix}", "showlegend": not position}
        lines = common | {"mode": "lines", "hoverinfo": "skip"}
        traces += [
            lines | joined_lines(outlines) | {"name": names[1], "line": {"color": COLOURS[0], "width": 1.3}},
            lines
            | joined_lines(np.stack([start, end], axis=1))
            | {"name": names[0], "line": {"color": COLOURS[1], "width": 3}},
            common
            | {
                "mode": "markers+text",
                "x": start[:, 0],
                "y": start[:, 1],
                "text": [f"{_GAP}{cohort.landmarks[index]}{_GAP}" for index in shown],
                "textposition": np.where(np.isin(shown, leftward), "middle left", "middle right"),
                "textfont": {"size": 10},
                "customdata": np.linalg.norm(shift[shown], axis=1),
                "hovertemplate": "%{text}: shift %{customdata:.2f}<extra></extra>",
                "marker": {"color": INK, "size": 3},
                "showlegend": False,
            },
        ]
        titles = [f"{cohort.axes[i]}, {frame.directions[i][1]} ({cohort.unit})" for i in view]
        domain = [0, 1] if len(views) == 1 else [[0, 0.55], [0.6, 1]][position]
        low, high = np.nanmin(places[:, view], axis=0) - 0.2 * extent, np.nanmax(places[:, view], axis=0) + 0.2 * extent
        limits = [{"range": [low[i], high[i]]} if surface else {} for i in (0, 1)]
        layout[f"xaxis{suffix}"] = axis(titles[0], domain=domain, scaleanchor="y", showgrid=False, **limits[0])
        layout["yaxis"] = axis(titles[1], showgrid=False, **limits[1])
        if surface:
            images.append(backdrop(*surface, view) | {"xref": f"x{suffix}", "yref": "y"})
    return plot(traces, height=600, images=images, **layout), enlarged


def covariances(vectors: FloatArray) -> FloatArray:
    """Return (n_landmarks, d, d) from (n_rows, n_landmarks, d) vectors with gaps."""
    n = (~np.isnan(vectors[..., 0])).sum(axis=0)
    centred = np.nan_to_num(vectors - np.nansum(vectors, axis=0) / np.maximum(n, 1)[:, None], copy=False)
    return np.einsum("nkd,nke->kde", centred, centred, optimize=True) / np.where(n > 2, n - 1, np.nan)[:, None, None]


def _ellipses(covariance: FloatArray) -> FloatArray:
    variances, directions = np.linalg.eigh(np.nan_to_num(covariance))
    root = (directions * np.sqrt(np.maximum(variances, 0))[:, None]) @ directions.swapaxes(1, 2)
    angle = np.linspace(0, 2 * np.pi, 33)
    return ELLIPSE_95 * np.column_stack([np.cos(angle), np.sin(angle)]) @ root


def outline_trace(curve: FloatArray) -> Plot:
    line = {"color": "#b9c4cc", "width": 1.5, "shape": "spline"}
    return {"type": "scatter", "mode": "lines", "line": line, "showlegend": False, "hoverinfo": "skip"} | joined_lines(
        curve[None]
    )


def joined_lines(lines: FloatArray) -> Plot:
    """Join (n_lines, n_points, 2) into one trace, with a break after each line."""
    x, y = np.pad(lines, ((0, 0), (0, 1), (0, 0)), constant_values=np.nan).reshape(-1, 2).T
    return {"x": x, "y": y}


def backdrop(vertices: FloatArray, triangles: IntArray, view: tuple[int, int], tints: FloatArray | None = None) -> Plot:
    """Paint a face's triangles from back to front, in pale grey or in their (n_triangles, 3) tints from 0 to 1."""
    depth = 2 - view[0]
    corners = vertices[triangles]
    normals = np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0])
    light = np.array([0.3, 0.35, 0.3]) + 0.6 * np.eye(3)[depth]
    facing = normals @ light / np.maximum(np.linalg.norm(normals, axis=1) * np.linalg.norm(light), 1e-12)
    shades = ((170 + 78 * np.clip(facing, 0, 1))[:, None] * (np.ones(3) if tints is None else tints)).astype(int)
    low, size = vertices[:, view].min(axis=0), np.ptp(vertices[:, view], axis=0)
    zoom = 2 * _PIXELS / size.max()
    pixels = (corners[..., view] - low) * [zoom, -zoom] + [0, size[1] * zoom]
    image = Image.new("RGB", (int(size[0] * zoom), int(size[1] * zoom)), "white")
    draw, order = ImageDraw.Draw(image), np.argsort(corners[..., depth].sum(axis=1))
    for outline, shade in zip(pixels[order].reshape(-1, 6).tolist(), shades[order].tolist(), strict=True):
        draw.polygon(outline, fill=tuple(shade))
    image.reduce(2).save(encoded := io.BytesIO(), "JPEG", quality=85)
    source = "data:image/jpeg;base64," + base64.b64encode(encoded.getvalue()).decode()
    box = {"x": low[0], "y": low[1] + size[1], "sizex": size[0], "sizey": size[1]}
    return {"source": source, "layer": "below", "sizing": "stretch"} | box
