"""Charts of a palsy: recovery across visits, and the two sides through a clip."""

from collections.abc import Mapping, Sequence

import numpy as np

from analytics.arrays import FloatArray
from analytics.figures.theme import COLOURS, INK, RULE, SYMBOLS, Plot, axis, plot, rule
from analytics.inference import Interval
from analytics.palsy.face import SIDES
from analytics.palsy.motion import PEAKS, SERIES, Motion

RATIO = "Affected side, % of healthy"
MOST_LINES = 200


def recovery(visits: Sequence[str], series: Mapping[str, FloatArray]) -> Plot:
    """One subject's ratios at each visit. The first series is drawn heavier."""
    traces = [
        {
            "type": "scatter",
            "mode": "lines+markers",
            "name": name,
            "x": list(visits),
            "y": values,
            "line": {"color": COLOURS[index - 1] if index else INK, "width": 1.5 if index else 3},
            "marker": {"symbol": SYMBOLS[index], "size": 8},
            "hovertemplate": "%{y:.0f}%",
        }
        for index, (name, values) in enumerate(series.items())
    ]
    x, y = axis("Visit", type="category"), axis(RATIO, rangemode="tozero")
    return plot(traces, height=300, xaxis=x, yaxis=y, shapes=[rule("y", 100)], showlegend=True)


def cohort_recovery(scores: FloatArray, means: Interval) -> Plot:
    """scores: (n_subjects, n_visits), by each subject's first visit, second visit and so on."""
    places = np.arange(1, scores.shape[1] + 1)
    shown = scores[:: -(-len(scores) // MOST_LINES)]
    each = {
        "name": "Each subject" if len(shown) == len(scores) else f"{len(shown)} of the subjects",
        "x": np.tile(np.append(places, np.nan), len(shown)),
        "y": np.pad(shown, ((0, 0), (0, 1)), constant_values=np.nan).ravel(),
        "line": {"color": RULE, "width": 1},
        "marker": {"size": 4},
        "opacity": 0.5,
    }
    bars = {"array": means.upper - means.estimate, "arrayminus": means.estimate - means.lower}
    mean = {"name": "Mean, with 95% CI", "x": places, "y": means.estimate, "error_y": bars}
    traces = [{"type": "scatter", "mode": "lines+markers"} | trace for trace in (each, mean)]
    traces[1] |= {"line": {"color": COLOURS[0], "width": 3}}
    x, y = axis("Each subject's visits, in order", dtick=1), axis("Overall score, %", range=[0, 105])
    return plot(traces, xaxis=x, yaxis=y, shapes=[rule("y", 100)], showlegend=True)


def through_a_clip(motion: Motion, affected: int) -> Plot:
    """A panel for each series on one axis of time, with the peaks marked. affected: 0 right, 1 left, -1 neither."""
    traces: list[Plot] = []
    layout, panels = {}, {each.key: f"y{index + 1}".replace("y1", "y") for index, each in enumerate(SERIES)}
    for index, each in enumerate(SERIES):
        top, panel = 1 - index / len(SERIES), panels[each.key]
        title = f"{each.key.capitalize()}, {each.unit}".replace("Closure", "Eye closure")
        # A still face must look still, not like its own jitter enlarged.
        least = {"%": [-5, 100], "mm/s": [-20, 20]}.get(each.unit, [-2, 5])
        layout[panel.replace("y", "yaxis")] = axis(
            title,
            domain=[top - 1 / len(SERIES) + 0.035, top],
            zeroline=True,
            zerolinecolor=RULE,
            fixedrange=True,
            autorangeoptions={"include": least},
        )
        traces += [
            {
                "type": "scatter",
                "mode": "lines",
                "name": side.capitalize() + " (affected)" * (position == affected),
                "legendgroup": side,
                "showlegend": index == 0,
                "yaxis": panel,
                "y": motion.series[each.key][:, position].round(2),
                "line": {"color": COLOURS[position], "width": 1.6, "dash": ("solid", "4px,2px")[position]},
                "hovertemplate": f"%{{y:.1f}} {each.unit}",
            }
            for position, side in enumerate(SIDES)
        ]
    figure = plot(
        traces,
        height=540,
        xaxis=axis("Time, s", anchor=panels[SERIES[-1].key], range=[0, max(motion.times[-1], 0.1)]),
        hovermode="x",
        **layout,
    )
    # Added afterwards, since `plot` keeps five digits, which past 100 s would lose the milliseconds.
    for trace in figure["data"]:
        trace["x"] = motion.times.tolist()
    for key, panel in panels.items():
        if peaks := [event for event in motion.events if event.series == key]:
            frames = [event.frame for event in peaks]
            values = motion.series[key][frames]
            signs = np.array([PEAKS.get(event.kind, (key, 1))[1] for event in peaks])
            furthest = signs * np.fmax(*(values.T * signs))
            marks = {"x": motion.times[frames].tolist(), "y": furthest.round(2).tolist(), "yaxis": panel}
            style = {"marker": {"color": INK, "symbol": "diamond", "size": 7}, "showlegend": False, "hoverinfo": "skip"}
            figure["data"].append({"type": "scatter", "mode": "markers"} | marks | style)
    return figure
