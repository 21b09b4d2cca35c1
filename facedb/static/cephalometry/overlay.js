// A radiograph over a photograph, moved by hand. The server fits it, and measures every residual.

import { element } from "../viewer/elements.js";
import { ImagePane } from "../viewer/image-pane.js";
import * as marks from "../viewer/marks.js";
import { apply, dragged, mirrored, shifted, sizeOf, turned } from "./similarity.js";

const [PHOTOGRAPH, RADIOGRAPH] = marks.COLOURS;
const RING_PIXELS = 11;
const NUDGE_MM = 0.2;
const TURN = (0.2 * Math.PI) / 180;
const GROWTH = 1.003;

const byId = (id) => document.getElementById(id);
const setup = JSON.parse(byId("setup").textContent);
const controls = byId("controls");
const saveButton = controls.querySelector("[data-do=save]");
const leftOut = new Set(setup.left_out);
const earlier = [];
const places = Object.values(setup.traced);
// The rings stand at the top and the bottom of the face.
const rings = [setup.traced.N ?? places[0], setup.traced.Gn ?? setup.traced.Pog ?? places.at(-1)];

export const pane = new ImagePane(byId("overlay"));
let matrix = setup.matrix;
let fit = null;
let radiograph = null;
let nAsked = 0;
let timer = 0;

async function post(url, body) {
  const headers = { "Content-Type": "application/json", "X-CSRFToken": controls.querySelector("[name=csrfmiddlewaretoken]").value };
  const options = { method: "POST", headers, body: JSON.stringify({ ...setup.pair, left_out: [...leftOut], ...body }) };
  const response = await fetch(url, options).catch(() => null);
  const answer = await response?.json().catch(() => null);
  if (response?.ok) return answer;
  warn(answer?.detail ?? (response ? "This pair has changed. Reload the page." : "The server cannot be reached. Your work is still here."));
  return null;
}

function warn(words) {
  Object.assign(byId("doubt"), { textContent: words, hidden: !words });
}

/** Have the server measure the matrix, or make one. An answer that later work has overtaken is dropped. */
async function ask(body) {
  clearTimeout(timer);
  const turn = ++nAsked;
  controls.classList.add("is-stale");
  const answer = await post(setup.urls.fit, body);
  if (!answer || turn !== nAsked) return;
  if (matrix && String(matrix) !== String(answer.matrix)) earlier.push(matrix);
  [fit, matrix] = [answer, answer.matrix];
  const mm = (value) => `${value.toFixed(2)} mm apart`;
  const share = `${Math.round(100 * fit.agreeing_share)}% within 1 mm`;
  byId("profile-residual").textContent = fit.profile_residual_mm === null ? "Not found" : `${mm(fit.profile_residual_mm)}, ${share}`;
  byId("point-residual").textContent = fit.point_residual_mm === null ? "None" : mm(fit.point_residual_mm);
  for (const label of byId("shared").children) label.lastChild.textContent = fit.misses_mm[label.title]?.toFixed(1) ?? "";
  warn(fit.doubt);
  controls.classList.remove("is-stale");
  saveButton.disabled = false;
  pane.redrawOverlay();
}

function moveTo(next) {
  matrix = next;
  nAsked++;
  controls.classList.add("is-stale");
  clearTimeout(timer);
  timer = setTimeout(() => ask({ matrix }), 300);
  pane.redrawOverlay();
}

function change(how) {
  if (!matrix) return;
  earlier.push(matrix);
  moveTo(how(apply(matrix, rings[0].map((value, k) => (value + rings[1][k]) / 2))));
}

const onScreen = (place) => pane.toScreen(apply(matrix, place));

function line(context, screenPlaces, colour) {
  context.beginPath();
  screenPlaces.forEach((at, i) => at && context[screenPlaces[i - 1] ? "lineTo" : "moveTo"](...at));
  marks.stroke(context, colour, 1.2);
}

pane.onDraw = (context) => {
  if (!matrix || !radiograph) return;
  const [origin, right, down] = [[0, 0], [1, 0], [0, 1]].map(onScreen);
  context.save();
  context.transform(...[right, down].flatMap((at) => [at[0] - origin[0], at[1] - origin[1]]), ...origin);
  context.globalAlpha = byId("opacity").valueAsNumber;
  context.drawImage(radiograph, -0.5, -0.5);
  context.restore();
  line(context, fit?.photograph_profile.map((at) => at && pane.toScreen(at)) ?? [], PHOTOGRAPH);
  line(context, fit?.radiograph_profile.map((at) => at && onScreen(at)) ?? [], RADIOGRAPH);
  for (const at of Object.values(setup.seen)) marks.dot(context, pane.toScreen(at), PHOTOGRAPH, 3);
  for (const at of places) marks.dot(context, onScreen(at), RADIOGRAPH, 2.5);
  for (const at of rings) marks.ring(context, onScreen(at), "#fff", RING_PIXELS);
  marks.labels(context, Object.entries(setup.traced).map(([name, at]) => ({ name, at: onScreen(at) })));
  marks.scaleBar(context, pane, setup.mm_per_pixel / sizeOf(matrix));
};

pane.onGrip = (x, y) => {
  if (!matrix) return null;
  const [start, from] = [matrix, pane.toImage(x, y)];
  const held = rings.findIndex((at) => Math.hypot(onScreen(at)[0] - x, onScreen(at)[1] - y) < RING_PIXELS + 4);
  earlier.push(start);
  const move = (...at) => {
    const to = pane.toImage(...at);
    moveTo(held < 0 ? shifted(start, to[0] - from[0], to[1] - from[1]) : dragged(start, apply(start, rings[1 - held]), from, to));
  };
  return { move, end() {} };
};

const commands = {
  fit: () => ask({}),
  snap: () => ask({ matrix, refine: true }),
  undo: () => earlier.length && moveTo(earlier.pop()),
  mirror: () => change((pivot) => mirrored(matrix, pivot)),
  left: () => change((pivot) => turned(matrix, pivot, -TURN)),
  right: () => change((pivot) => turned(matrix, pivot, TURN)),
  smaller: () => change((pivot) => turned(matrix, pivot, 0, 1 / GROWTH)),
  larger: () => change((pivot) => turned(matrix, pivot, 0, GROWTH)),
  async save() {
    saveButton.disabled = true;
    if (await post(setup.urls.save, { matrix })) location.assign(setup.urls.done);
    else saveButton.disabled = false;
  },
};
for (const button of controls.querySelectorAll("[data-do]")) button.onclick = commands[button.dataset.do];
byId("opacity").oninput = () => pane.redrawOverlay();
byId("overlay").onkeydown = (event) => {
  const way = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] }[event.key];
  if (event.key === "z" && (event.ctrlKey || event.metaKey)) commands.undo();
  if (!way) return;
  event.preventDefault();
  change(() => shifted(matrix, ...way.map((sign) => (sign * NUDGE_MM * sizeOf(matrix)) / setup.mm_per_pixel)));
};
for (const name of setup.shared) {
  const box = element("input", { type: "checkbox", checked: !leftOut.has(name) });
  box.onchange = () => (leftOut[box.checked ? "delete" : "add"](name), ask({ matrix }));
  byId("shared").append(element("label", { title: name }, box, `${name} `, element("span", { className: "text-secondary" })));
}

const load = async (url) => createImageBitmap(await (await fetch(url)).blob());
try {
  const [photograph, traced] = await Promise.all([load(setup.urls.photograph), load(setup.urls.radiograph), ask({ matrix })]);
  radiograph = traced;
  pane.show(photograph);
  if (matrix) {
    const [top, bottom] = rings.map((at) => apply(matrix, at));
    pane.span = Math.min(pane.span, 1.6 * Math.hypot(top[0] - bottom[0], top[1] - bottom[1]));
    pane.centreOn(apply(matrix, [0, 1].map((k) => places.reduce((sum, at) => sum + at[k], 0) / places.length)));
  }
  controls.dataset.state = "ready";
} catch {
  warn("The images cannot be shown. Reload the page.");
}
byId("loading").remove();
