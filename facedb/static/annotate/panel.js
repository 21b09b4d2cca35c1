// The tool's page around the views: guide, list of landmarks, messages and dialogs.

import { element } from "../viewer/elements.js";
import { commandsFor } from "./commands.js";
import { OTHERS, letterOf } from "./overlay.js";
import { setup } from "./server.js";
import { drawTemplate, templatePane } from "./template.js";

const byId = (id) => document.getElementById(id);
const SAVING = {
  saved: ["Saved"],
  saving: ["Saving…"],
  offline: ["Not saved", "The server cannot be reached. Carry on: your work is kept in this browser, and saved when it can be."],
  full: ["Not saved", "The server's disk is full: tell your coordinator. Your work is kept in this browser, and saved once there is room."],
  "signed-out": ["Not saved", "Your login has expired. Your work is kept in this browser, and saved once you are back."],
  submitted: ["Not saved", "This scan is already submitted. Any change made since is not part of it. A coordinator can reopen it."],
  gone: ["Not saved", "This scan is no longer in your queue: it was submitted or reassigned, or its session has closed."],
  refused: ["Not saved"],
};

export class Panel {
  #guidePane = null;
  #shown = null;
  #rows = new Map();
  #notice = "";

  /** @param {import("./tool.js").Tool} tool */
  constructor(tool) {
    this.tool = tool;
  }

  open() {
    const { task, work, landmarks } = this.tool;
    byId("n-left").textContent = task.mode === "correction" ? "" : `${task.n_left} to do${task.is_amendment ? " · amendment" : ""}`;
    this.#rows = new Map(
      work.names.map((name) => {
        const parts = [element("b", {}, name), element("span", {}, landmarks.get(name).label), element("i")];
        return [name, element("li", { onclick: () => work.select(name) }, ...parts)];
      }),
    );
    byId("landmarks").replaceChildren(...this.#rows.values());
    this.#shown = null;
    this.unsay();
  }

  async showTemplate() {
    if (this.#guidePane) return;
    const { guide, kind } = this.tool.task;
    const places = new Map(guide.landmarks.filter((one) => one.template_point).map((one) => [one.name, one.template_point]));
    const pane = (this.#guidePane = await templatePane(byId("template"), kind, guide, setup.urls.template));
    pane.onDraw = (context) => drawTemplate(context, pane, guide, places, this.#shown?.name);
    this.#aimTemplate();
  }

  #aimTemplate() {
    const [pane, landmark] = [this.#guidePane, this.#shown];
    pane?.reset();
    if (!pane?.look || !landmark?.template_point) return;
    pane.look(...landmark.view);
    pane.centreOn(landmark.template_point);
    pane.zoom(2.2);
  }

  update() {
    const { work, views, landmarks, task } = this.tool;
    const missing = new Set(work.missing);
    for (const [name, row] of this.#rows) {
      const status = missing.has(name) ? "missing" : work.values.get(name).status;
      row.dataset.status = status;
      row.lastChild.textContent = { placed: "✓", hidden: "not visible", suggested: "check", missing: "" }[status];
      row.ariaCurrent = name === work.current ? "step" : null;
    }
    const landmark = landmarks.get(work.current) ?? null;
    if (landmark !== this.#shown || !landmark) {
      this.#shown = landmark;
      byId("landmark-name").textContent = landmark ? `${landmark.label} (${landmark.name})` : "All done";
      byId("definition").textContent = landmark?.definition ?? "Check your points, then submit. To change one, drag it or choose it below.";
      byId("placements").replaceChildren(...(landmark ? task.placements : []).map((one, index) => legend(one[landmark.name], index)));
      this.#rows.get(landmark?.name)?.scrollIntoView({ block: "nearest" });
      this.#aimTemplate();
    }
    byId("count").textContent = `${work.names.length - work.remaining.length} of ${work.names.length}`;
    if (!this.#notice) this.#write(this.#prompt());
    const button = (command) => document.querySelector(`[data-command="${command}"]`) ?? {};
    button("undo").disabled = !work.canUndo;
    button("redo").disabled = !work.canRedo;
    button("hide").disabled = !work.current;
    button("follow").ariaPressed = this.tool.turnsView;
    button("names").ariaPressed = this.tool.showsNames;
    button("ruler").ariaPressed = Boolean(this.tool.rulerEnds);
    if (views.section) {
      byId("shading").textContent = views.shownShading[0].toUpperCase() + views.shownShading.slice(1);
      byId("plane").textContent = views.section.plane;
    }
  }

  #prompt() {
    const { work, views, rulerEnds, task, landmarks } = this.tool;
    if (rulerEnds) return `Click the ${rulerEnds.length ? "other end" : "start"} of a known length. Esc cancels.`;
    if (!work.current) return "Press Enter to submit.";
    const label = landmarks.get(work.current).label;
    if (work.needsRadius(work.current)) return `${label}: click its edge.`;
    if (work.needsMoving(work.current)) return `${label}: move it to its place with the arrow keys, then press Space.`;
    if (work.pointOf(work.current)) return `${label}: click to move it, or press Space to accept it.`;
    if (task.placements.length) return `${label}: click its place, or press Space for the annotators' mean.`;
    if (work.circles.has(work.current)) return `${label}: click its centre.`;
    return `${label}: click its place. ${work.values.size ? "" : views.hint}`;
  }

  /** Put a notice in place of the prompt, until `unsay`. */
  say(words, isProblem = true) {
    this.#notice = words;
    this.#write(words, isProblem);
  }

  unsay() {
    this.#notice = "";
  }

  #write(words, isProblem = false) {
    Object.assign(byId("prompt"), { textContent: words, className: isProblem ? "problem" : "" });
  }

  /** @param {import("./saving.js").State} state */
  showSaving(state, detail) {
    const [label, explanation = detail] = SAVING[state];
    Object.assign(byId("saving"), { textContent: label }).dataset.state = state;
    byId("trouble").hidden = state === "saved" || state === "saving";
    byId("trouble-text").textContent = explanation ?? "";
    byId("sign-in").hidden = state !== "signed-out";
    byId("to-queue").hidden = state !== "submitted" && state !== "gone";
  }

  /** Cover the views with a message, or uncover them. */
  curtain(words) {
    Object.assign(byId("curtain"), { hidden: !words, textContent: words ?? "" });
    document.body.dataset.state = words ? "loading" : "ready";
  }

  showHelp() {
    const rows = commandsFor(this.tool.task.kind).flatMap(({ keys, shown, help }) => [
      element("dt", {}, element("kbd", {}, shown ?? keys.map((key) => key[0].toUpperCase() + key.slice(1)).join(" "))),
      element("dd", {}, help),
    ]);
    byId("keys").replaceChildren(...rows);
    return ask("help");
  }

  /** @returns {Promise<string>} "submit", "swap", or "" to go back */
  askAboutWarnings(warnings, canSwap) {
    byId("warning-list").replaceChildren(...warnings.map(({ message }) => element("li", {}, message)));
    byId("swap").hidden = !canSwap;
    return ask("warnings");
  }

  async askWhetherToKeepOwn(keys) {
    byId("clashes").textContent = keys.join(", ");
    let answer;
    while (!(answer = await ask("conflict"))); // there is no safe default
    return answer === "own";
  }

  /** @returns {Promise<string>} what was typed in the dialog's field; "" if it was cancelled */
  async askForText(id) {
    const field = byId(id).querySelector("input");
    field.value = "";
    return (await ask(id)) ? field.value.trim() : "";
  }
}

function legend(mark, index) {
  const entry = element("span", {}, `● ${letterOf(index)}${mark?.point ? "" : ": not visible"}`);
  entry.style.color = OTHERS[index % OTHERS.length];
  return entry;
}

/** @returns {Promise<string>} the value of the button that closed the dialog */
function ask(id) {
  const dialog = byId(id);
  dialog.returnValue = "";
  dialog.showModal();
  // The close event waits for the next frame, so on a slow machine the next key would come before the answer took effect.
  return new Promise((resolve) => {
    new MutationObserver((_, observer) => {
      observer.disconnect();
      // Until that frame its hidden button also keeps the focus, and would take Enter and Space for itself.
      if (dialog.contains(document.activeElement)) document.activeElement.blur();
      resolve(dialog.returnValue);
    }).observe(dialog, { attributeFilter: ["open"] });
  });
}
