// Everything that the tool does, with its keys. The help overlay and the buttons are made from this one table.

const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };
const STEERING = { a: [-1, 0], d: [1, 0], w: [0, -1], s: [0, 1] };
const LOOKS = { 1: [0, 0], 2: [-90, 0], 3: [90, 0], 4: [0, -60] };
const STEER_PIXELS = 25;
const either = (event) => (event.shiftKey ? -1 : 1);

/**
 * @typedef {object} Command
 * @property {string[]} keys as KeyboardEvent.key gives them, letters in lower case
 * @property {string} [shown] how the help writes the keys
 * @property {"mesh" | "image"} [only]
 * @property {boolean} [repeats] whether holding the key repeats it
 * @property {(tool: import("./tool.js").Tool, key: string, event: Event) => void} run
 */

/** @type {Record<string, Command & {help: string}>} */
export const COMMANDS = {
  next: { keys: ["n"], help: "Next landmark", repeats: true, run: (tool) => tool.work.step(1) },
  previous: { keys: ["p"], help: "Previous landmark", repeats: true, run: (tool) => tool.work.step(-1) },
  confirm: { keys: [" "], shown: "Space", help: "Start a point for the arrow keys to move, or accept one", run: (tool) => tool.confirm() },
  nudge: {
    keys: Object.keys(ARROWS), shown: "← ↑ → ↓", help: "Nudge the yellow point; with Shift, ten times as far", repeats: true,
    run: (tool, key, event) => tool.nudge(...ARROWS[key].map((step) => step * (event.shiftKey ? 10 : 1)), event.repeat),
  },
  radius: {
    keys: ["[", "]"], only: "image", help: "Shrink or grow the circle", repeats: true,
    run: (tool, key, event) => tool.resize(key === "[" ? -0.5 : 0.5, event.repeat),
  },
  hide: { keys: ["x"], help: "Mark the landmark as not visible", run: (tool) => tool.work.hide() },
  clear: { keys: ["Delete", "Backspace"], shown: "Delete", help: "Remove the point", run: (tool) => tool.work.clear() },
  undo: { keys: ["z"], shown: "Z, Ctrl+Z", help: "Undo", repeats: true, run: (tool, _, event) => tool.work[event.shiftKey ? "redo" : "undo"]() },
  redo: { keys: ["y"], shown: "Y, Ctrl+Y", help: "Redo", repeats: true, run: (tool) => tool.work.redo() },
  steer: {
    keys: Object.keys(STEERING), shown: "W A S D", help: "Turn the view; with Shift, or on an image, move it", repeats: true,
    run({ views: { main } }, key, event) {
      main.startTurn();
      main[event.shiftKey ? "pan" : "turn"](...STEERING[key].map((step) => step * STEER_PIXELS));
      main.onMove();
    },
  },
  roll: {
    keys: ["q", "e"], only: "mesh", help: "Roll the view, as for a scan that lies on its side", repeats: true,
    run: ({ views: { main } }, key) => (main.roll(key === "q" ? -15 : 15), main.onMove()),
  },
  zoom: { keys: ["+", "=", "-"], shown: "+ −", help: "Zoom, about the yellow point", repeats: true, run: (tool, key) => tool.zoom(key === "-" ? 0.8 : 1.25) },
  reset: { keys: ["0"], help: "Show the whole face", run: ({ views: { main } }) => (main.reset(), main.onMove()) },
  look: { keys: Object.keys(LOOKS), only: "mesh", help: "From the front, the right, the left, below", run: (tool, key) => tool.views.look(...LOOKS[key]) },
  shade: { keys: ["t"], only: "mesh", help: "Texture, plain or curvature", run: (tool) => tool.views.shade() },
  section: { keys: ["o"], only: "mesh", help: "Profile or horizontal section", run: (tool) => tool.views.section.togglePlane() },
  follow: { keys: ["v"], only: "mesh", help: "Whether the view turns to suit each landmark", run: (tool) => (tool.turnsView = !tool.turnsView) },
  brightness: { keys: ["b"], only: "image", help: "Brighter; with Shift, darker", repeats: true, run: (tool, _, event) => tool.views.stepSlider("brightness", 2 * either(event)) },
  contrast: { keys: ["c"], only: "image", help: "More contrast; with Shift, less", repeats: true, run: (tool, _, event) => tool.views.stepSlider("contrast", 2 * either(event)) },
  ruler: { keys: ["r"], only: "image", help: "Set the scale: click, or press Space, at both ends of a known length", run: (tool) => tool.toggleRuler() },
  names: { keys: ["l"], help: "Show or hide the points' names", run: (tool) => (tool.showsNames = !tool.showsNames) },
  unusable: { keys: ["u"], help: "Report the scan as unusable", run: (tool) => tool.reportUnusable() },
  submit: { keys: ["Enter"], help: "Submit, and open the next scan", run: (tool) => tool.submit() },
  help: { keys: ["?", "h"], shown: "?", help: "This help", run: (tool) => tool.panel.showHelp() },
};

export const commandsFor = (kind) =>
  Object.values(COMMANDS).filter(({ only }) => !only || only === (kind === "mesh" ? "mesh" : "image"));

/** The command for a key press, and the key's name. Keys that belong to the browser or to a control are left to them. */
export function commandFor(event, kind) {
  const key = event.key.length === 1 ? event.key.toLowerCase() : event.key;
  const needsAlt = "[]".includes(key); // on many keyboards
  if (event.altKey ? !needsAlt : (event.ctrlKey || event.metaKey) && !"zy".includes(key)) return [];
  if (event.target.matches("button, a") && (key === "Enter" || key === " ")) return [];
  if (event.target.matches("input:focus-visible") && key in ARROWS) return [];
  return [commandsFor(kind).find(({ keys }) => keys.includes(key)), key];
}
