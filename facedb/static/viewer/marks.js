// What is drawn over a scan. Everything has a dark edge, to show on skin, bone and background alike.

/** Okabe and Ito's colours, which colour-blind people tell apart. */
export const COLOURS = ["#56b4e9", "#e69f00", "#00c48f", "#f0e442", "#cc79a7", "#d55e00", "#ffffff"];
const EDGE = "rgba(0, 0, 0, 0.75)";

export function stroke(context, colour, width = 1.5) {
  context.lineJoin = "round";
  for (const [style, lineWidth] of [[EDGE, width + 1], [colour, width]]) {
    Object.assign(context, { strokeStyle: style, lineWidth });
    context.stroke();
  }
}

export function dot(context, [x, y], colour, radius = 3.5) {
  context.beginPath();
  context.arc(x, y, radius, 0, 2 * Math.PI);
  Object.assign(context, { fillStyle: colour, strokeStyle: EDGE, lineWidth: 1 });
  context.fill();
  context.stroke();
}

export function ring(context, [x, y], colour, radius) {
  context.beginPath();
  context.arc(x, y, radius, 0, 2 * Math.PI);
  stroke(context, colour);
}

/** Four ticks about a point, which leave the point itself in sight. */
export function sight(context, [x, y], colour) {
  context.beginPath();
  for (const [dx, dy] of [[1, 0], [-1, 0], [0, 1], [0, -1]]) {
    context.moveTo(x + 5 * dx, y + 5 * dy);
    context.lineTo(x + 12 * dx, y + 12 * dy);
  }
  stroke(context, colour);
}

export function text(context, [x, y], words, colour = "#fff", align = "left") {
  Object.assign(context, { font: "12px system-ui, sans-serif", textAlign: align, textBaseline: "middle" });
  Object.assign(context, { strokeStyle: EDGE, lineWidth: 3, lineJoin: "round", fillStyle: colour });
  context.strokeText(words, x, y);
  context.fillText(words, x, y);
}

/** Write each name beside its point, leaving out those that would cover an earlier one. */
export function labels(context, entries) {
  const taken = [];
  for (const { at: [x, y], name, colour } of entries) {
    const width = 7 * name.length + 6;
    if (taken.some(([left, top, right]) => Math.abs(top - y) < 12 && x < right && x + width > left)) continue;
    taken.push([x, y, x + width]);
    text(context, [x + 7, y - 8], name, colour);
  }
}

/** A smooth curve through screen positions. It breaks at each null. */
export function curve(context, places, colour, width = 1) {
  context.beginPath();
  places.slice(1).forEach((to, i) => {
    const from = places[i];
    if (!from || !to) return;
    const before = places[i - 1] ?? from, after = places[i + 2] ?? to;
    // Catmull-Rom, with each handle held to a third of its own segment so that uneven spacing makes no loops.
    const reach = Math.hypot(to[0] - from[0], to[1] - from[1]) / 3;
    const handle = (at, a, b) => {
      const length = Math.hypot(b[0] - a[0], b[1] - a[1]) || 1;
      return [0, 1].map((k) => at[k] + ((b[k] - a[k]) * reach) / length);
    };
    context.moveTo(...from);
    context.bezierCurveTo(...handle(from, before, to), ...handle(to, after, from), ...to);
  });
  stroke(context, colour, width);
}

/** Say which side is the subject's left, where the view shows both sides. */
export function sides(context, pane) {
  if (Math.abs(pane.leftward) < 0.3) return;
  const [atLeft, atRight] = pane.leftward > 0 ? ["right", "left"] : ["left", "right"];
  text(context, [10, pane.height / 2], `Subject's ${atLeft}`);
  text(context, [pane.width - 10, pane.height / 2], `Subject's ${atRight}`, "#fff", "right");
}

export function scaleBar(context, pane, mmPerUnit) {
  if (!mmPerUnit) return;
  const mmPerPixel = mmPerUnit * pane.unitsPerPixel;
  const mm = [100, 50, 20, 10, 5, 2, 1, 0.5, 0.2].find((length) => length / mmPerPixel < 90) ?? 0.1;
  context.beginPath();
  context.moveTo(10, pane.height - 12);
  context.lineTo(10 + mm / mmPerPixel, pane.height - 12);
  stroke(context, "#fff");
  text(context, [16 + mm / mmPerPixel, pane.height - 12], `${mm} mm`);
}
