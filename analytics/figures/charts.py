"""The kinds of chart that analyses draw."""

from collections.abc import Mapping, Sequence

import numpy as np

from analytics.arrays import FloatArray
from analytics.figures.theme import COLOURS, DIVERGING, GRID, RULE, SYMBOLS, Plot, axis, plot, rule
from analytics.inference import Interval
from analytics.reliability.agreement import Agreement

MAX_DOTS = 1_500


def intervals(
    labels: Sequence[str], panels: Mapping[str, Mapping[str, Interval]], *, rules: Sequence[float] = ()
) -> Plot:
    """Draw a dot and its interval for each label. `panels` maps the title of an axis to its named series."""
    traces, layout, shapes = [], {}, []
    rows = np.arange(len(labels))
    for position, (title, series) in enumerate(panels.items()):
        suffix = str(position + 1) if position else ""
        domain = [position / len(panels) + 0.015, (position + 1) / len(panels) - 0.015]
        layout[f"xaxis{suffix}"] = axis(title, domain=domain, anchor="y", **({"matches": "x"} if position else {}))
        shapes += [rule(f"x{suffix}", at) for at in rules]
        for index, (name, values) in enumerate(series.items()):
            bars = {"array": values.upper - values.estimate, "arrayminus": values.estimate - values.lower}
            traces.append(
                {
                    "type": "scatter",
                    "mode": "markers",
                    "name": name,
                    "legendgroup": name,
                    "showlegend": position == 0 and len(series) > 1,
                    "xaxis": f"x{suffix}",
                    "x": values.estimate,
                    "y": rows + 0.6 * ((index + 0.5) / len(series) - 0.5),
                    "text": list(labels),
                    "error_x": bars | {"width": 0, "thickness": 1.3},
                    "marker": {"color": COLOURS[index % 7], "symbol": SYMBOLS[index % 7], "size": 7},
                    "hovertemplate": "%{text}: %{x:.3f}",
                }
            )
    n_series = max(len(series) for series in panels.values())
    return plot(
        traces,
        height=100 + len(labels) * (14 + 6 * n_series),
        yaxis=axis(tickvals=rows, ticktext=list(labels), range=[len(labels) - 0.4, -0.6]),
        shapes=shapes,
        **layout,
    )


def curves(x: FloatArray, series: Mapping[str, FloatArray], x_title: str, y_title: str, rules: Sequence[float]) -> Plot:
    """Draw shares, in per cent, as lines."""
    dashes = ("solid", "dash", "dot")
    traces = [
        {"type": "scatter", "mode": "lines", "name": name, "x": x, "y": 100 * y, "line": {"dash": dashes[index % 3]}}
        for index, (name, y) in enumerate(series.items())
    ]
    shapes = [rule("x", at) for at in rules if at <= x.max()]
    return plot(traces, xaxis=axis(x_title), yaxis=axis(y_title, range=[0, 101]), shapes=shapes, showlegend=True)


def scatter(
    x: FloatArray, y: FloatArray, x_title: str, y_title: str, *, levels: Mapping[str, Interval] | None = None
) -> Plot:
    """Draw dots with their least-squares line, and labelled horizontal lines at `levels`."""
    known = ~np.isnan(x + y)
    x, y = x[known], y[known]
    shown = _thinned(len(x))
    marker = {"color": COLOURS[0], "opacity": 0.65, "size": 6}
    traces: list[Plot] = [{"type": "scatter", "mode": "markers", "x": x[shown], "y": y[shown], "marker": marker}]
    if len(x) > 2 and np.ptp(x) > 1e-9:
        ends = np.array([x.min(), x.max()])
        line = np.polynomial.Polynomial.fit(x, y, 1)(ends)
        traces.append({"type": "scatter", "mode": "lines", "x": ends, "y": line, "line": {"color": COLOURS[1]}})
    notes, shapes = [], []
    for name, level in (levels or {}).items():
        label = {"text": f"{name} {level.estimate:z.2f}", "yanchor": "bottom", "showarrow": False}
        notes.append(label | {"xref": "paper", "x": 1, "y": level.estimate})
        line_shape = rule("y", float(level.estimate), "dash")
        band = {"type": "rect", "y0": level.lower, "y1": level.upper, "fillcolor": GRID, "opacity": 0.6}
        shapes += [line_shape | band | {"line": {"width": 0}}, line_shape]
    return plot(traces, xaxis=axis(x_title), yaxis=axis(y_title), shapes=shapes, annotations=notes, showlegend=False)


def bland_altman(
    first: FloatArray, second: FloatArray, found: Agreement, column: int, x_title: str, y_title: str
) -> Plot:
    """Draw one column of two methods' (n_subjects, n_variables) values."""
    lines = {"Upper limit": found.upper_limit, "Bias": found.bias.interval, "Lower limit": found.lower_limit}
    a, b = first[:, column], second[:, column]
    return scatter((a + b) / 2, a - b, x_title, y_title, levels={name: line[column] for name, line in lines.items()})


def boxes(samples: Mapping[str, FloatArray], x_title: str, y_title: str) -> Plot:
    """Draw each sample's median, quartiles and 5th and 95th centiles."""
    names = [f"{name} (n = {len(values)})" for name, values in samples.items()]
    low, q1, median, q3, high = np.array([np.percentile(v, [5, 25, 50, 75, 95]) for v in samples.values()]).T
    trace = {"type": "box", "x": names, "lowerfence": low, "q1": q1, "median": median, "q3": q3, "upperfence": high}
    return plot([trace], xaxis=axis(x_title, type="category"), yaxis=axis(y_title, rangemode="tozero"))


def heatmap(
    values: FloatArray,
    rows: Sequence[str],
    columns: Sequence[str],
    scale: str,
    limit: float,
    titles: Sequence[str] = ("", ""),
) -> Plot:
    """Draw (n_rows, n_columns) signed values. `titles` are those of the columns and of the rows."""
    trace = {
        "type": "heatmap",
        "z": np.round(values, 2),
        "x": list(columns),
        "y": list(rows),
        "colorscale": DIVERGING,
        "zmin": -limit,
        "zmax": limit,
        "colorbar": {"title": {"text": scale}, "thickness": 12, "outlinecolor": RULE, "outlinewidth": 0.5},
        "hovertemplate": "%{y}, %{x}: %{z}<extra></extra>",
    } | ({"texttemplate": "%{z:.2f}"} if len(columns) <= 12 else {})
    ticks = {"type": "category", "showgrid": False, "dtick": 1}
    return plot(
        [trace],
        height=170 + len(rows) * (11 if len(rows) > 20 else 30),
        xaxis=axis(titles[0], tickfont={"size": 9 if len(columns) > 20 else 12}, **ticks),
        yaxis=axis(titles[1], tickfont={"size": 9 if len(rows) > 20 else 12}, autorange="reversed", **ticks),
    )


def _thinned(n: int) -> slice:
    return slice(None, None, -(-n // MAX_DOTS) or 1)
