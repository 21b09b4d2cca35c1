// A protocol's template in a pane: the average face for meshes, a drawing for images.

import { ImagePane } from "../viewer/image-pane.js";
import * as marks from "../viewer/marks.js";
import { download } from "./server.js";

class DrawingPane extends ImagePane {
  constructor(element, guide) {
    super(element);
    this.places = [...guide.drawing.flat(), ...guide.landmarks.map((landmark) => landmark.template_point).filter(Boolean)];
    this.reset();
  }

  reset() {
    const ends = [0, 1].map((k) => [Math.min, Math.max].map((end) => end(...this.places.map((place) => place[k]))));
    this.span = 1.12 * Math.max(...ends.map(([low, high]) => high - low));
    this.spanLimits = [this.span / 20, 2 * this.span];
    this.centreOn(ends.map(([low, high]) => (low + high) / 2));
  }

  pick(x, y) {
    return this.toImage(x, y);
  }
}

/** @param {HTMLElement} host with a .pane inside @returns {Promise<import("../viewer/pane.js").Pane>} */
export async function templatePane(host, kind, guide, url) {
  const element = host.querySelector(".pane");
  if (kind !== "mesh") return Object.assign(new DrawingPane(element, guide), { leftward: +(kind === "frontal_photo") });
  const [{ MeshStage }, { Surface }, file] = await Promise.all([
    import("../viewer/mesh-pane.js"),
    import("../viewer/surface.js"),
    download(url),
  ]);
  const stage = new MeshStage(host);
  const pane = stage.addPane(element);
  stage.show(await Surface.load(await file.arrayBuffer()), guide.frame);
  return pane;
}

/** @param {Map<string, number[]>} places of the landmarks on the template @param {string | null} chosen */
export function drawTemplate(context, pane, { drawing, contours }, places, chosen) {
  const curves = [...drawing, ...contours.map((contour) => contour.map((name) => places.get(name)))];
  for (const curve of curves) marks.curve(context, curve.map((place) => place && pane.toScreen(place)), "#aab4bf");
  for (const [name, place] of places) {
    if (name !== chosen && pane.shows(place)) marks.dot(context, pane.toScreen(place), "#dfe4ea", 2);
  }
  if (!places.has(chosen)) return;
  const at = pane.toScreen(places.get(chosen));
  marks.dot(context, at, marks.COLOURS[3]);
  marks.ring(context, at, marks.COLOURS[3], 9);
}
