// Draws the work over a pane.

import * as marks from "../viewer/marks.js";
import { RULER } from "./work.js";

const [PLACED, SUGGESTED, , FOCUS] = marks.COLOURS;
/** For the annotators whose placements are adjudicated. */
export const OTHERS = [1, 2, 4, 5, 6].map((index) => marks.COLOURS[index]);
export const letterOf = (index) => String.fromCharCode(65 + (index % 26));

/** @param {import("./tool.js").Tool} tool */
export function drawWork(context, pane, tool) {
  const { work, task, views } = tool;
  const isMain = pane === views.main;
  views.drawUnder(context, pane);
  for (const contour of task.guide.contours) {
    marks.curve(context, contour.map((name) => work.pointOf(name) && pane.toScreen(work.pointOf(name))), PLACED);
  }
  const named = [];
  task.placements.forEach((placement, index) => {
    const { point, radius } = placement[work.current ?? work.focus] ?? {};
    if (!point) return;
    const [at, colour] = [pane.toScreen(point), OTHERS[index % OTHERS.length]];
    marks.dot(context, at, colour);
    if (radius) marks.ring(context, at, colour, radius / pane.unitsPerPixel);
    named.push({ at, name: letterOf(index), colour });
  });
  for (const name of work.names) {
    const { point, radius, status } = work.values.get(name) ?? {};
    if (!point) continue;
    const [at, isFocus] = [pane.toScreen(point), name === work.focus];
    if (at[0] < -500 || at[1] < -500 || at[0] > pane.width + 500 || at[1] > pane.height + 500) continue;
    const isInSight = pane.shows(point);
    if (!isInSight && !isFocus) continue;
    const colour = isFocus ? FOCUS : status === "suggested" ? SUGGESTED : PLACED;
    context.globalAlpha = isInSight ? 1 : 0.45;
    marks.dot(context, at, colour, isFocus ? 2 : 3);
    if (radius) marks.ring(context, at, colour, radius / pane.unitsPerPixel);
    if (isFocus) marks.sight(context, at, colour);
    context.globalAlpha = 1;
    const clear = (radius ?? 0) / pane.unitsPerPixel; // a name within a circle would hide its edge
    if (isFocus) named.unshift({ at: [at[0] + 2, at[1] - 2 - clear], name, colour });
    else if (isMain && tool.showsNames) named.push({ at: [at[0], at[1] - clear], name });
  }
  marks.labels(context, named);
  if (isMain) drawPending(context, pane, tool);
  const ruler = work.values.get(RULER);
  if (ruler) drawRuler(context, pane, ruler.start, ruler.end, `${ruler.mm} mm`);
  if (isMain) marks.sides(context, pane);
  const mmPerUnit = ruler ? ruler.mm / Math.hypot(...ruler.start.map((value, k) => value - ruler.end[k])) : task.mm_per_unit;
  marks.scaleBar(context, pane, mmPerUnit);
}

/** What the next click will finish: a circle's edge, or the ruler. */
function drawPending(context, pane, { work, pointer, rulerEnds }) {
  if (rulerEnds) {
    marks.sight(context, [pane.width / 2, pane.height / 2], "#fff");
    if (rulerEnds.length) drawRuler(context, pane, rulerEnds[0], rulerEnds[1] ?? (pointer && pane.pick(...pointer)) ?? rulerEnds[0], "");
  } else if (pointer && work.needsRadius(work.current)) {
    const at = pane.toScreen(work.pointOf(work.current));
    marks.ring(context, at, FOCUS, Math.hypot(pointer[0] - at[0], pointer[1] - at[1]));
  }
}

function drawRuler(context, pane, start, end, words) {
  const ends = [start, end].map((point) => pane.toScreen(point));
  marks.curve(context, ends, marks.COLOURS[2], 1.5);
  for (const at of ends) marks.ring(context, at, marks.COLOURS[2], 4);
  marks.text(context, [(ends[0][0] + ends[1][0]) / 2 + 6, (ends[0][1] + ends[1][1]) / 2 - 10], words);
}
