"""Colour maps on a face, as pictures from three sides. They hold bands of colour, and no number for any vertex."""

import base64
import io

import numpy as np

from analytics.arrays import BoolArray, FloatArray, IntArray
from analytics.figures.theme import Plot, plot
from analytics.geometry.surface import vertex_normals
from analytics.lazy import Image, ImageDraw, ndimage, spatial

# ColorBrewer's RdBu and YlGnBu (Cynthia Brewer), which colour-blind readers can follow.
SIGNED = ("#2166ac", "#4393c3", "#92c5de", "#d1e5f0", "#f7f7f7", "#fddbc7", "#f4a582", "#d6604d", "#b2182b")
UNSIGNED = ("#ffffd9", "#edf8b1", "#c7e9b4", "#7fcdbb", "#41b6c4", "#1d91c0", "#225ea8", "#253494")
UNKNOWN, INK = (105, 105, 105), (25, 25, 25)
TURNS_DEGREES = (55, 0, -55)
PIXELS_PER_MM, MARGIN = 2.2, 8
LIGHT = np.array([0.0, 0.35, 0.94])  # from no side, or it would look like asymmetry


class Canvas:
    """A face, drawn once. Each map then only looks up its colours."""

    def __init__(self, vertices: FloatArray, triangles: IntArray) -> None:
        normals = vertex_normals(vertices, triangles)
        turns = [spatial.transform.Rotation.from_euler("y", turn, degrees=True) for turn in TURNS_DEGREES]
        views, left, self._middles = [], MARGIN, []
        for turn in turns:
            view = turn.apply(vertices) * PIXELS_PER_MM * [1, -1, 1]
            view += np.array([left, MARGIN, 0]) - view.min(axis=0)
            left = view[:, 0].max() + 3 * MARGIN
            views.append(view)
            self._middles.append(float(view[:, 0].min() + view[:, 0].max()) / 2)
        placed = np.concatenate(views)
        corners = np.concatenate([triangles + index * len(vertices) for index in range(len(views))])
        self._size = width, height = int(left) - 2 * MARGIN, int(placed[:, 1].max()) + MARGIN
        image, order = Image.new("I", (width, height), -1), np.argsort(placed[corners, 2].sum(axis=1))
        draw = ImageDraw.Draw(image)
        for index, outline in zip(order.tolist(), placed[corners[order], :2].reshape(-1, 6).tolist(), strict=True):
            draw.polygon(outline, fill=index)
        self._skin = np.asarray(image) >= 0
        corners = corners[np.asarray(image)[self._skin]]
        a, b, c = np.moveaxis(placed[corners, :2] - np.argwhere(self._skin)[:, None, ::-1] - 0.5, 1, 0)
        weights = np.stack([p[:, 0] * q[:, 1] - p[:, 1] * q[:, 0] for p, q in ((b, c), (c, a), (a, b))], axis=1)
        weights = np.maximum(weights * np.sign(weights.sum(axis=1, keepdims=True)), 1e-9)
        self._corners, self._weights = corners % len(vertices), weights / weights.sum(axis=1, keepdims=True)
        light = np.concatenate([np.abs(turn.apply(normals) @ LIGHT) for turn in turns])
        self._shade = 0.5 + 0.5 * (light[corners] * self._weights).sum(axis=1)

    def map(
        self,
        values: FloatArray,
        title: str,
        sides: tuple[str, str],
        *,
        signed: bool,
        significant: BoolArray | None = None,
        limit: float = 0,
    ) -> Plot:
        """values: one a vertex, NaN for grey. sides: the words for right and left. Significant skin is dotted."""
        colours = SIGNED if signed else UNSIGNED
        limit = limit or _round_up(float(np.nanpercentile(np.abs(values), 99.9)))
        low = -limit if signed else 0
        shares = (self._at_pixels(values) - low) / (limit - low)
        band = np.where(np.isnan(shares), len(colours), np.clip(shares * len(colours), 0, len(colours) - 1))
        palette = np.array([*(tuple(bytes.fromhex(colour[1:])) for colour in colours), UNKNOWN])
        picture = np.full((*self._skin.shape, 3), 255, dtype=np.uint8)
        picture[self._skin] = palette[band.astype(int)] * self._shade[:, None]
        if significant is not None:
            inside = np.zeros_like(self._skin)
            inside[self._skin] = self._at_pixels(significant * 1.0) > 0.5
            rows, columns = np.indices(inside.shape)
            dots = (rows % 7 < 2) & ((columns + 4 * (rows // 7)) % 8 < 2)
            picture[inside & (dots | ~ndimage.binary_erosion(inside))] = INK
        Image.fromarray(picture).save(encoded := io.BytesIO(), "JPEG", quality=88)

        width, height = self._size
        source = "data:image/jpeg;base64," + base64.b64encode(encoded.getvalue()).decode()
        image = {"source": source, "xref": "x", "yref": "y", "x": 0, "y": height, "sizex": width, "sizey": height}
        steps = [[(i + end) / len(colours), colour] for i, colour in enumerate(colours) for end in (0, 1)]
        bar = {"title": {"text": title, "side": "right"}, "thickness": 14, "outlinewidth": 0, "len": 0.9}
        marker = {"color": [low], "cmin": low, "cmax": limit, "colorscale": steps, "colorbar": bar}
        key = {"type": "scatter", "mode": "markers", "x": [None], "y": [None], "marker": marker, "hoverinfo": "skip"}
        plain = {"fixedrange": True, "showgrid": False, "zeroline": False, "constrain": "domain"}
        return plot(
            [key],
            height=440,
            images=[image | {"sizing": "stretch"}],
            xaxis=plain | {"range": [0, width], "tickvals": self._middles, "ticktext": [sides[0], "Front", sides[1]]},
            yaxis=plain | {"range": [0, height], "scaleanchor": "x", "visible": False},
            margin={"l": 5, "r": 15, "t": 25, "b": 30},
            showlegend=False,
        )

    def _at_pixels(self, values: FloatArray) -> FloatArray:
        return np.asarray((values[self._corners] * self._weights).sum(axis=1))


def _round_up(value: float) -> float:
    step = 10.0 ** np.floor(np.log10(max(value, 0.1)))
    return float(next(each * step for each in (1, 1.5, 2, 3, 4, 6, 8, 10, 11) if each * step >= value))
