"""The look of every figure. Colours are Okabe and Ito's, which colour-blind readers can tell apart."""

import html
from typing import Any

import numpy as np

COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000")
SYMBOLS = ("circle", "diamond", "square", "triangle-up", "x", "star", "cross")
DIVERGING = [[0, "#0072b2"], [0.5, "#f7f7f7"], [1, "#d55e00"]]
INK, GRID, RULE = "#1f2933", "#e6e9ed", "#7b8794"

Plot = dict[str, Any]


def plot(traces: list[Plot], *, height: int = 380, **layout: Any) -> Plot:
    """Return a figure as Plotly's JSON. Arrays are rounded, and text is escaped, since Plotly reads tags in it."""
    base = {
        "height": height,
        "font": {"family": "Helvetica, Arial, sans-serif", "size": 12, "color": INK},
        "paper_bgcolor": "white",
        "plot_bgcolor": "white",
        "colorway": COLOURS,
        "margin": {"l": 50, "r": 15, "t": 30, "b": 45},
        "legend": {"orientation": "h", "x": 0, "y": 1, "yanchor": "bottom"},
        "hovermode": "closest",
    }
    figure: Plot = _clean({"data": traces, "layout": base | layout})
    return figure


def axis(title: str = "", **settings: Any) -> Plot:
    return {"title": {"text": title}, "gridcolor": GRID, "zeroline": False, "automargin": True} | settings


def rule(along: str, at: float, dash: str = "dot") -> Plot:
    """Return a line across the plot at one value of an axis such as 'x2' or 'y'."""
    own, other = ("x", "y") if along[0] == "x" else ("y", "x")
    ends = {f"{own}ref": along, f"{own}0": at, f"{own}1": at, f"{other}ref": "paper", f"{other}0": 0, f"{other}1": 1}
    return {"type": "line", "layer": "below", "line": {"color": RULE, "width": 1, "dash": dash}} | ends


def _clean(value: Any, key: str = "") -> Any:
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, dict):
        return {name: _clean(each, name) for name, each in value.items()}
    if isinstance(value, list | tuple):
        return [_clean(each, key) for each in value]
    if isinstance(value, float):
        return float(f"{value:.5g}") if abs(value) < np.inf else None
    return html.escape(value, quote=False) if isinstance(value, str) and key != "hovertemplate" else value
