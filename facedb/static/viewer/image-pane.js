// A view of a photograph or radiograph. (0, 0) is the centre of its top left pixel.

import { Pane } from "./pane.js";

export class ImagePane extends Pane {
  centre = [0, 0];
  leftward = 0;
  #canvas = document.createElement("canvas");

  constructor(element) {
    super(element);
    this.#canvas.className = "pane-scene";
    element.prepend(this.#canvas);
  }

  /** @param {ImageBitmap} image */
  show(image) {
    this.image = image;
    this.reset();
  }

  reset() {
    const { width, height } = this.image;
    this.span = Math.max(width / this.width, height / this.height) * Math.min(this.width, this.height);
    this.spanLimits = [8, 3 * this.span];
    this.centreOn([(width - 1) / 2, (height - 1) / 2]);
  }

  adjust(brightness, contrast) {
    this.#canvas.style.filter = `brightness(${brightness}) contrast(${contrast})`;
  }

  toScreen([x, y]) {
    const step = this.unitsPerPixel;
    return [this.width / 2 + (x - this.centre[0]) / step, this.height / 2 + (y - this.centre[1]) / step];
  }

  toImage(x, y) {
    const step = this.unitsPerPixel;
    return [this.centre[0] + (x - this.width / 2) * step, this.centre[1] + (y - this.height / 2) * step];
  }

  pick(x, y) {
    if (!this.image) return null;
    const point = this.toImage(x, y);
    const size = [this.image.width, this.image.height];
    return point.every((value, axis) => value >= -0.5 && value <= size[axis] - 0.5) ? point : null;
  }

  centreOn(point) {
    this.centre = point.slice(0, 2);
    this.redraw();
  }

  pan(dx, dy) {
    this.centreOn(this.toImage(this.width / 2 - dx, this.height / 2 - dy));
  }

  drawScene() {
    const context = this.cleared(this.#canvas);
    if (!this.image) return;
    const step = this.unitsPerPixel;
    context.imageSmoothingQuality = "medium";
    context.drawImage(this.image, ...this.toScreen([-0.5, -0.5]), this.image.width / step, this.image.height / step);
  }
}
