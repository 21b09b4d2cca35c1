"""Growth charts, and the profile of a face's z-scores."""

from collections.abc import Mapping, Sequence

import numpy as np

from analytics.arrays import FloatArray
from analytics.figures.theme import COLOURS, RULE, SYMBOLS, Plot, axis, plot, rule
from analytics.measurements.norms import UNUSUAL_Z, Curve

BAND = "rgba(0, 114, 178, 0.12)"


def growth_chart(curve: Curve | None, ages: FloatArray, values: FloatArray, unit: str, *, is_one_person: bool) -> Plot:
    """Draw values by age over the norm's mean and its bands of 1 and 2 SD, which stop where the norms do."""
    traces: list[Plot] = []
    for x, mean, sd in _stretches(curve) if curve else ():
        for width in (2, 1):
            outline = {"x": np.r_[x, x[::-1]], "y": np.r_[mean + width * sd, (mean - width * sd)[::-1]]}
            look = {"fill": "toself", "fillcolor": BAND, "line": {"width": 8 * (len(x) == 1), "color": BAND}}
            traces.append({"type": "scatter", "mode": "lines", "hoverinfo": "skip"} | outline | look)
        line = {"line": {"color": COLOURS[0], "width": 1.5}, "hovertemplate": "Mean at %{x:.1f}: %{y}<extra></extra>"}
        traces.append({"type": "scatter", "mode": "lines", "x": x, "y": mean} | line)
    known = np.flatnonzero(np.isfinite(ages + values))
    known = known[np.argsort(ages[known], kind="stable")]
    traces.append(
        {
            "type": "scatter",
            "mode": "lines+markers" if is_one_person else "markers",
            "x": ages[known],
            "y": values[known],
            "marker": {"color": COLOURS[1], "size": 8 if is_one_person else 5},
            "line": {"color": COLOURS[1], "width": 1.5},
            "hovertemplate": "%{y} at %{x:.1f} years<extra></extra>",
        }
    )
    margin = {"l": 45, "r": 8, "t": 18, "b": 38}
    layout = {"xaxis": axis("Age, years"), "yaxis": axis(unit or "Ratio"), "showlegend": False, "margin": margin}
    return plot(traces, height=220 if is_one_person else 360, **layout)


def _stretches(curve: Curve) -> list[tuple[FloatArray, FloatArray, FloatArray]]:
    """Return the (ages, means, SDs) of each unbroken stretch of a curve."""
    starts, ends = np.asarray(curve.starts), np.asarray(curve.ends)
    breaks = np.flatnonzero(np.isnan(curve.at((ends[:-1] + starts[1:]) / 2)[0])) + 1
    stretches = []
    for rows in np.split(np.arange(len(starts)), breaks):
        repeats = np.where(ends[rows] > starts[rows], 2, 1)
        ages = np.concatenate([np.unique([starts[row], ends[row]]) for row in rows])
        means, sds = (np.repeat(np.asarray(each)[rows], repeats) for each in (curve.means, curve.sds))
        stretches.append((ages, means, sds))
    return stretches


def z_profile(names: Sequence[str], visits: Mapping[str, FloatArray]) -> Plot:
    """Draw each visit's z-score for each measurement, over the usual range."""
    traces = [
        {
            "type": "scatter",
            "mode": "markers",
            "name": visit,
            "x": z,
            "y": np.arange(len(names)),
            "text": list(names),
            "marker": {"color": COLOURS[index % 7], "symbol": SYMBOLS[index % 7], "size": 7},
            "hovertemplate": "%{text}: %{x:+.1f}",
        }
        for index, (visit, z) in enumerate(visits.items())
        if np.isfinite(z).any()
    ]
    reach = max(3.0, float(np.nanmax(np.abs(list(visits.values()))))) + 0.4
    usual = rule("x", 0) | {"type": "rect", "x0": -UNUSUAL_Z, "x1": UNUSUAL_Z, "fillcolor": BAND, "line": {"width": 0}}
    ticks: Plot = {"tickvals": np.arange(len(names)), "ticktext": list(names), "tickfont": {"size": 11}}
    return plot(
        traces,
        height=90 + 15 * len(names),
        xaxis=axis("z-score, in SDs from the norm's mean", range=[-reach, reach], zeroline=True, zerolinecolor=RULE),
        yaxis=axis(range=[len(names) - 0.4, -0.6], **ticks),
        shapes=[usual],
        showlegend=len(visits) > 1,
    )
