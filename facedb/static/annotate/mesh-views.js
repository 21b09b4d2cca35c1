// A mesh in three linked views and a section. image-views.js offers the tool the same methods.

import { MeshStage } from "../viewer/mesh-pane.js";
import { Surface } from "../viewer/surface.js";
import { SectionPane } from "./section-pane.js";

const NUDGES_ACROSS = 1000; // of the face's span: about 0.2 mm
const SIDE_DEGREES = 45;

export class Views {
  shading = "texture";
  #side = 1;

  /** @param {HTMLElement} root */
  constructor(root) {
    const pane = (name) => root.querySelector(`[data-pane="${name}"]`);
    this.stage = new MeshStage(root);
    [this.main, this.beside, this.below] = ["main", "beside", "below"].map((name) => this.stage.addPane(pane(name)));
    this.section = new SectionPane(pane("section"), this.stage);
    this.panes = [this.main, this.beside, this.below, this.section];
    this.main.onMove = () => this.#link();
  }

  /** @param {Blob} scan */
  async open(task, scan) {
    const surface = await Surface.load(await scan.arrayBuffer());
    this.template = task.guide.frame;
    this.stage.show(surface, task.frame);
    this.stage.shade(this.shading);
    this.section.reset();
    for (const pane of [this.beside, this.below]) pane.span = this.stage.span / 4;
    for (const pane of this.panes.slice(1)) pane.isPaused = true;
    this.#link();
  }

  /** Work that may wait until the scan is on the screen. */
  prepare() {
    for (const pane of this.panes.slice(1)) Object.assign(pane, { isPaused: false }).redraw();
    return this.stage.surface.prepare();
  }

  get hint() {
    return this.stage.isOriented ? "" : "The face's direction is not known for this scan. Drag to turn it; Q and E roll it.";
  }

  get shadings() {
    return [...(this.stage.surface.hasColour ? ["texture"] : []), "plain", "curvature"];
  }

  /** What the scan shows now: a scan without colour is plain. */
  get shownShading() {
    return this.shadings.includes(this.shading) ? this.shading : "plain";
  }

  shade(shading = this.shadings[(this.shadings.indexOf(this.shownShading) + 1) % this.shadings.length]) {
    this.shading = shading;
    this.stage.shade(shading);
  }

  #link() {
    this.beside.lookBeside(this.main, this.#side * SIDE_DEGREES, 0);
    this.below.lookBeside(this.main, 0, -SIDE_DEGREES);
  }

  look(yaw, pitch) {
    this.main.look(yaw, pitch);
    this.#link();
  }

  /** Turn the main view to suit a landmark. */
  turnTo(landmark) {
    if (this.stage.isOriented) this.main.look(...landmark.view);
  }

  /** Show a point close up in the other views, from around the main view's direction. */
  inspect(point, landmark) {
    this.#side = landmark.template_point?.[0] < -1 ? -1 : 1;
    this.#link();
    for (const pane of this.panes.slice(1)) pane.centreOn(point);
  }

  /** Roughly where a landmark is, from the template alone. */
  expected(landmark) {
    const { stage, template } = this;
    if (!stage.isOriented || !landmark.template_point) return null;
    const inHead = landmark.template_point.map((value, k) => ((value - template.centre[k]) * stage.span) / template.span);
    return stage.fromHead(inHead).map((value, k) => value + stage.centre[k]);
  }

  onScan(point) {
    return this.stage.surface.closest(point);
  }

  /** The point so many steps to the right and down in the main view, on the surface. */
  nudged(point, right, down) {
    const { main } = this;
    const step = this.stage.span / NUDGES_ACROSS;
    const [x, y] = main.toScreen(point);
    const [dx, dy] = [right, down].map((steps) => (steps * step) / main.unitsPerPixel);
    const seen = main.pick(x + dx, y + dy);
    // At an edge, or behind something, the next visible point is far away. Then it slides along the surface.
    const isNear = seen && Math.hypot(...seen.map((value, k) => value - point[k])) < 6 * step * Math.hypot(right, down);
    return isNear ? seen : this.onScan(main.moved(point, dx, dy));
  }

  drawUnder(context, pane) {
    if (pane === this.section) pane.drawOutline(context);
  }
}
