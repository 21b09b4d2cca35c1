// A photograph or radiograph, with a magnifier and a close-up. mesh-views.js offers the tool the same methods.

import { ImagePane } from "../viewer/image-pane.js";
import * as marks from "../viewer/marks.js";

const NUDGE_PIXELS = 0.5;
const MAGNIFICATION = 4;

export class Views {
  hint = "";

  /** @param {HTMLElement} root */
  constructor(root) {
    const pane = (name) => new ImagePane(root.querySelector(`[data-pane="${name}"]`));
    [this.main, this.magnifier, this.closeUp] = this.panes = ["main", "magnifier", "close-up"].map(pane);
    this.main.element.addEventListener("pointermove", ({ clientX, clientY }) => {
      const { left, top } = this.main.element.getBoundingClientRect();
      const side = Math.min(this.magnifier.width, this.magnifier.height);
      this.magnifier.span = (side * this.main.unitsPerPixel) / MAGNIFICATION;
      this.magnifier.centreOn(this.main.toImage(clientX - left, clientY - top));
    });
    this.sliders = Object.fromEntries([...root.querySelectorAll("input[type=range]")].map((input) => [input.name, input]));
    root.addEventListener("input", () => this.#adjust());
  }

  /** @param {Blob} scan */
  async open(task, scan) {
    const [image, previous] = [await createImageBitmap(scan), this.main.image];
    for (const pane of this.panes) pane.show(image);
    previous?.close();
    this.main.leftward = task.kind === "frontal_photo" ? 1 : 0;
    this.magnifier.span = this.closeUp.span = Math.min(image.width, image.height) / 8;
    this.#adjust();
  }

  prepare() {}

  turnTo() {}

  /** @param {"brightness" | "contrast"} name */
  stepSlider(name, steps) {
    this.sliders[name].stepUp(steps);
    this.#adjust();
  }

  #adjust() {
    for (const pane of this.panes) pane.adjust(this.sliders.brightness.value, this.sliders.contrast.value);
  }

  inspect(point) {
    this.closeUp.centreOn(point);
  }

  /** Roughly where a landmark is, from the template and the points placed so far. */
  expected(landmark, placed) {
    const known = placed.filter(({ template }) => template);
    if (known.length < 2 || !landmark.template_point) return null;
    const apart = (a, b) => Math.hypot(a[0] - b[0], a[1] - b[1]);
    const sum = (term) => known.reduce((total, entry) => total + term(entry), 0);
    const [near] = known.sort((a, b) => apart(a.template, landmark.template_point) - apart(b.template, landmark.template_point));
    const scale = sum(({ point }) => apart(point, near.point)) / (sum(({ template }) => apart(template, near.template)) || 1);
    const agreement = sum(({ point, template }) => (point[0] - near.point[0]) * (template[0] - near.template[0]));
    const facing = [agreement < 0 && !this.main.leftward ? -1 : 1, 1];
    return near.point.map((value, k) => value + facing[k] * scale * (landmark.template_point[k] - near.template[k]));
  }

  onScan(point) {
    const { width, height } = this.main.image;
    return point.map((value, k) => Math.min(Math.max(value, 0), [width, height][k] - 1));
  }

  nudged([x, y], right, down) {
    return this.onScan([x + right * NUDGE_PIXELS, y + down * NUDGE_PIXELS]);
  }

  drawUnder(context, pane) {
    if (pane === this.magnifier) marks.sight(context, [pane.width / 2, pane.height / 2], "#fff");
  }
}
