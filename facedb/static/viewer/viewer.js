// A scan with labelled sets of points over it. Starts in every element that templates/annotate/viewer.html makes.

import { element } from "./elements.js";
import { ImagePane } from "./image-pane.js";
import * as marks from "./marks.js";

/**
 * @typedef {object} Config
 * @property {string} kind "mesh", or any kind of image
 * @property {string} url of the preview
 * @property {import("./mesh-pane.js").Frame | null} [frame]
 * @property {number | null} [mm_per_unit]
 * @property {{label: string, names: string[], points: (number[] | null)[]}[]} [sets]
 */

/** Fill in the centre and size of the view from the points, which are on the face wherever the shoulders are. */
function framed(frame, sets) {
  const points = sets.flatMap((set) => set.points).filter(Boolean);
  if (points.length < 5) return frame;
  const range = [0, 1, 2].map((k) => [Math.min, Math.max].map((end) => end(...points.map((point) => point[k]))));
  const span = 1.9 * Math.max(...range.map(([low, high]) => high - low));
  return { centre: range.map(([low, high]) => (low + high) / 2), span, ...frame };
}

class Viewer {
  hidden = new Set();
  showsNames = true;

  /** @param {HTMLElement} root @param {Config} config */
  constructor(root, config) {
    Object.assign(this, { root, config, sets: config.sets ?? [] });
    this.bar = root.querySelector(".viewer-bar");
  }

  async start() {
    const { root, config } = this;
    const [host, status] = [root.querySelector(".viewer-stage"), root.querySelector(".viewer-status")];
    try {
      const response = await fetch(config.url);
      if (!response.ok) throw new Error(`the server answered ${response.status}`);
      await (config.kind === "mesh" ? this.#showMesh(host, response) : this.#showImage(host, response));
    } catch (error) {
      status.textContent = `The scan cannot be shown: ${error.message}.`;
      return this;
    }
    this.#button("Reset view", () => this.pane.reset());
    this.#toggle("Names", (on) => (this.showsNames = on));
    this.sets.forEach((set, index) => {
      const label = this.#toggle(set.label, (on) => this.hidden[on ? "delete" : "add"](index));
      label.querySelector("input").style.accentColor = marks.COLOURS[index % marks.COLOURS.length];
    });
    this.pane.onDraw = (context) => this.#draw(context);
    status.hidden = true;
    root.dataset.state = "ready";
    return this;
  }

  async #showMesh(host, response) {
    const [{ MeshStage }, { Surface }] = await Promise.all([import("./mesh-pane.js"), import("./surface.js")]);
    const stage = new MeshStage(host);
    this.pane = stage.addPane(host.querySelector(".pane"));
    stage.show(await Surface.load(await response.arrayBuffer()), framed(this.config.frame, this.sets));
    const shadings = [...(stage.surface.hasColour ? ["Texture"] : []), "Plain", "Curvature"];
    const choice = element("select", { ariaLabel: "Shading" }, ...shadings.map((name) => new Option(name)));
    choice.onchange = () => stage.shade(choice.value.toLowerCase());
    this.bar.append(choice);
  }

  async #showImage(host, response) {
    this.pane = new ImagePane(host.querySelector(".pane"));
    this.pane.leftward = this.config.kind === "frontal_photo" ? 1 : 0;
    this.pane.show(await createImageBitmap(await response.blob()));
  }

  #button(name, onclick) {
    this.bar.append(element("button", { type: "button", onclick }, name));
  }

  #toggle(name, change) {
    const box = element("input", { type: "checkbox", checked: true });
    box.onchange = () => (change(box.checked), this.pane.redrawOverlay());
    return this.bar.appendChild(element("label", {}, box, name));
  }

  /** Bring one point to the middle, close up. */
  focus(point) {
    this.pane.reset();
    this.pane.centreOn(point);
    this.pane.zoom(4);
  }

  #draw(context) {
    const { pane } = this;
    const named = new Map();
    this.sets.forEach((set, index) => {
      if (this.hidden.has(index)) return;
      set.points.forEach((point, i) => {
        if (!point || !pane.shows(point)) return;
        const at = pane.toScreen(point);
        marks.dot(context, at, marks.COLOURS[index % marks.COLOURS.length]);
        if (!named.has(set.names[i])) named.set(set.names[i], { at, name: set.names[i] });
      });
    });
    if (this.showsNames) marks.labels(context, [...named.values()]);
    marks.sides(context, pane);
    marks.scaleBar(context, pane, this.config.mm_per_unit);
  }
}

/** The page's viewers, each ready once its promise is. @type {Promise<Viewer>[]} */
export const viewers = [...document.querySelectorAll(".viewer")].map((root) =>
  new Viewer(root, JSON.parse(root.querySelector("script[type='application/json']").textContent)).start(),
);
