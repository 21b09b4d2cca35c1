// The outline in which a plane through the current point cuts the scan, seen square on.

import * as marks from "../viewer/marks.js";
import { Pane } from "../viewer/pane.js";

const dot = (a, b) => a[0] * b[0] + a[1] * b[1] + a[2] * b[2];
const PICK_PIXELS = 25;
/** Head axes: the plane's normal, the screen's right and the screen's up. */
const PLANES = {
  Profile: [[1, 0, 0], [0, 0, 1], [0, 1, 0]],
  "Horizontal section": [[0, 1, 0], [1, 0, 0], [0, 0, 1]],
};

export class SectionPane extends Pane {
  leftward = 0;
  plane = "Profile";
  #offset = [0, 0];
  #segments = [];

  /** @param {import("../viewer/mesh-pane.js").MeshStage} stage */
  constructor(element, stage) {
    super(element);
    this.stage = stage;
  }

  reset() {
    this.span = this.stage.span / 4;
    this.spanLimits = [this.span / 20, 4 * this.span];
    this.centreOn(this.stage.centre);
  }

  togglePlane() {
    this.plane = Object.keys(PLANES).find((name) => name !== this.plane);
    this.centreOn(this.point);
  }

  centreOn(point) {
    [this.normal, this.right, this.up] = PLANES[this.plane].map((axis) => this.stage.fromHead(axis));
    [this.point, this.#offset] = [point, [0, 0]];
    this.redraw();
  }

  pan(dx, dy) {
    this.#offset = [this.#offset[0] + dx, this.#offset[1] + dy];
    this.redraw();
  }

  zoom(factor) {
    super.zoom(factor, this.width / 2 + this.#offset[0], this.height / 2 + this.#offset[1]);
  }

  #from(point) {
    return point.map((value, k) => value - this.point[k]);
  }

  toScreen(point) {
    const [from, step] = [this.#from(point), this.unitsPerPixel];
    return [
      this.width / 2 + this.#offset[0] + dot(from, this.right) / step,
      this.height / 2 + this.#offset[1] - dot(from, this.up) / step,
    ];
  }

  shows(point) {
    return Math.abs(dot(this.#from(point), this.normal)) < this.stage.span / 50;
  }

  /** The nearest point of the outline. */
  pick(x, y) {
    let nearest = { pixels: PICK_PIXELS, point: null };
    for (const [a, b] of this.#segments) {
      const [[ax, ay], [bx, by]] = [this.toScreen(a), this.toScreen(b)];
      const along = ((x - ax) * (bx - ax) + (y - ay) * (by - ay)) / ((bx - ax) ** 2 + (by - ay) ** 2 || 1);
      const share = Math.min(Math.max(along, 0), 1);
      const pixels = Math.hypot(ax + share * (bx - ax) - x, ay + share * (by - ay) - y);
      if (pixels < nearest.pixels) nearest = { pixels, point: a.map((value, k) => value + share * (b[k] - value)) };
    }
    return nearest.point;
  }

  drawScene() {
    const reach = (Math.hypot(this.width, this.height) / 2 + Math.hypot(...this.#offset)) * this.unitsPerPixel;
    this.#segments = this.point ? this.stage.surface.section(this.point, this.normal, reach) : [];
  }

  drawOutline(context) {
    context.beginPath();
    for (const [a, b] of this.#segments) {
      context.moveTo(...this.toScreen(a));
      context.lineTo(...this.toScreen(b));
    }
    marks.stroke(context, "#e8e2da");
  }
}
