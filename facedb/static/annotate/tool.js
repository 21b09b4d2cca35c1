// The annotation tool: joins the work, its saving, the views and the page, for one assignment after another.

import { COMMANDS, commandFor } from "./commands.js";
import { drawWork } from "./overlay.js";
import { Panel } from "./panel.js";
import { Saver, failure } from "./saving.js";
import { download, request, setup, urlOf } from "./server.js";
import { Work, toValues } from "./work.js";

const GRIP_PIXELS = 8;
const DOUBLE_CLICK_MS = 350;
const LEAST_RULER_PIXELS = 10;
const apart = (a, b) => Math.hypot(...a.map((value, k) => value - b[k]));
const nextFrame = () => new Promise((resolve) => requestAnimationFrame(() => setTimeout(resolve)));

export class Tool {
  turnsView = true;
  showsNames = true;
  /** The ends clicked so far, while the ruler is being set. */
  rulerEnds = null;
  /** Where the mouse is in the main view. */
  pointer = null;
  panel = new Panel(this);

  #isBusy = true;
  #last = {};
  #lastClick = { at: -Infinity };
  #gesture = null;
  #prefetched = null;

  /** @param {import("./mesh-views.js").Views | import("./image-views.js").Views} views */
  constructor(views) {
    this.views = views;
    this.showsNames = setup.task.names.length <= 40;
    for (const pane of views.panes) {
      pane.onDraw = (context) => this.work && drawWork(context, pane, this);
      pane.onClick = (x, y) => this.#isBusy || this.#click(pane, x, y);
      pane.onGrip = (x, y) => (this.#isBusy ? null : this.#grip(pane, x, y));
    }
    views.main.onHover = (x, y) => {
      this.pointer = [x, y];
      if (this.rulerEnds || this.work?.needsRadius(this.work.current)) views.main.redrawOverlay();
    };
    this.#listen();
  }

  /** @param {Promise<Blob>} scan */
  async open(task, scan) {
    await this.views.open(task, await scan);
    this.task = task;
    this.landmarks = new Map(task.guide.landmarks.map((landmark) => [landmark.name, landmark]));
    const circles = new Set(task.names.filter((name) => this.landmarks.get(name).has_radius));
    this.work = new Work(task.names, circles, toValues(task.draft), task.mode === "assisted");
    this.saver = new Saver(task, this.work, {
      send: (body) => request("PUT", urlOf("draft", task.id), body),
      storage: localStorage,
      keepOwn: (keys) => this.panel.askWhetherToKeepOwn(keys),
    });
    this.saver.onState = (state, detail) => this.panel.showSaving(state, detail);
    this.work.onChange = (edited) => {
      if (edited) this.saver.changed();
      this.panel.unsay();
      this.#update();
    };
    [this.#last, this.rulerEnds] = [{}, null];
    this.panel.open();
    this.panel.showSaving("saved");
    this.#update();
    this.saver.recover();
    await nextFrame();
    this.#isBusy = false;
    this.panel.curtain(null);
    this.saver.tick(performance.now());
    this.#prefetched = null;
    this.#afterOpening(task).catch(() => this.panel.say("The guide's picture cannot be loaded."));
  }

  async #afterOpening(task) {
    await this.views.prepare();
    if (task.next && this.task === task) this.#prefetched ??= fetchTask(task.next);
    await this.panel.showTemplate();
  }

  #listen() {
    document.addEventListener("keydown", (event) => {
      if (this.#isBusy || document.querySelector("dialog[open]")) return;
      if (event.key === "Escape" && this.rulerEnds) return this.toggleRuler();
      const [command, key] = commandFor(event, this.task.kind);
      if (!command) return;
      event.preventDefault();
      if (!event.repeat || command.repeats) this.#run(command, key, event);
    });
    for (const button of document.querySelectorAll("[data-command]")) {
      // A button that kept the focus would take Enter and Space for itself.
      button.addEventListener("mousedown", (event) => event.preventDefault());
      button.addEventListener("click", (event) => {
        const isSecondSubmit = event.detail > 1 && button.dataset.command === "submit";
        if (!this.#isBusy && !isSecondSubmit) this.#run(COMMANDS[button.dataset.command], "", event);
      });
    }
    for (const type of ["pointermove", "pointerdown", "keydown", "wheel"]) {
      document.addEventListener(type, () => this.saver?.tick(performance.now()), { capture: true, passive: true });
    }
    addEventListener("online", () => this.saver?.flush());
    addEventListener("focus", () => this.#isBusy || this.#catchUp());
    addEventListener("beforeunload", (event) => {
      if (this.#isBusy || !this.saver.hasUnsavedMarks) return;
      this.saver.flush();
      event.preventDefault();
    });
  }

  #run(command, key, event) {
    this.panel.unsay();
    command.run(this, key, event);
    this.#update();
  }

  async #catchUp() {
    const { saver } = this;
    const { status, body } = await request("GET", urlOf("task", this.task.id));
    if (status === 200) await saver.catchUp(body);
  }

  /** Make the views and the page follow the work. */
  #update() {
    const { work, views } = this;
    const [current, focus, point] = [work.current, work.focus, work.pointOf(work.focus)];
    const moved = current !== this.#last.current;
    const approach = () => moved && current && this.#approach(current);
    // The point just placed is inspected from where it was placed, before the main view turns to the next one.
    const inspectsLast = focus && focus !== current && !this.task.placements.length;
    if (!inspectsLast) approach();
    if ((moved || point !== this.#last.point) && !this.#last.isHeld) {
      const name = inspectsLast ? focus : (current ?? focus);
      const place = name && this.#placeOf(name);
      if (place) views.inspect(place, this.landmarks.get(name));
    }
    if (inspectsLast) approach();
    // The last landmark may suit a view from which the others cannot be checked.
    if (moved && !current && this.turnsView) views.turnTo({ view: [0, 0] });
    Object.assign(this.#last, { current, point });
    for (const pane of views.panes) pane.redrawOverlay();
    this.panel.update();
  }

  #approach(name) {
    const { main } = this.views;
    if (this.turnsView) this.views.turnTo(this.landmarks.get(name));
    const place = this.#placeOf(name);
    const [x, y] = place ? main.toScreen(place) : [];
    if (Math.abs(x / main.width - 0.5) > 0.45 || Math.abs(y / main.height - 0.5) > 0.45) main.centreOn(place);
  }

  /** Where a landmark is, or else where the annotators under adjudication have it, or else roughly where it belongs. */
  #placeOf(name) {
    const { work, task, landmarks } = this;
    const others = task.placements.map((placement) => placement[name]?.point).filter(Boolean);
    const mean = others[0]?.map((_, k) => others.reduce((sum, point) => sum + point[k], 0) / others.length);
    const placed = work.names.filter((one) => work.pointOf(one));
    const known = placed.map((one) => ({ point: work.pointOf(one), template: landmarks.get(one).template_point }));
    return work.pointOf(name) ?? mean ?? this.views.expected(landmarks.get(name), known);
  }

  #click(pane, x, y) {
    const { work } = this;
    const previous = this.#lastClick;
    this.#lastClick = { at: performance.now(), pane, place: [x, y] };
    const isDouble = performance.now() - previous.at < DOUBLE_CLICK_MS && previous.pane === pane;
    if (isDouble && apart(previous.place, [x, y]) < 2) return;
    const point = pane.pick(x, y);
    if (!point) return this.panel.say("That is not on the scan.");
    if (this.rulerEnds) this.#extendRuler(point);
    else if (pane !== this.views.main && work.focus && !work.needsRadius(work.focus)) work.adjust(work.focus, { point });
    else if (work.current) work.place(point);
    else if (this.#markAt(pane, x, y)) work.select(this.#markAt(pane, x, y).name);
  }

  /** The nearest point or circle's edge within reach of the mouse. */
  #markAt(pane, x, y) {
    const near = this.work.names.flatMap((name) => {
      const { point, radius } = this.work.values.get(name) ?? {};
      if (!point) return [];
      const pixels = apart(pane.toScreen(point), [x, y]);
      const edge = radius ? [{ name, pixels: Math.abs(pixels - radius / pane.unitsPerPixel), isEdge: true }] : [];
      return [{ name, pixels }, ...edge];
    });
    const inReach = near.filter(({ name, pixels }) => pixels < GRIP_PIXELS && pane.shows(this.work.pointOf(name)));
    return inReach.sort((a, b) => a.pixels - b.pixels)[0];
  }

  #grip(pane, x, y) {
    const mark = !this.rulerEnds && this.#markAt(pane, x, y);
    if (!mark) return null;
    const { work } = this;
    const [centre, gesture] = [work.pointOf(mark.name), Symbol()];
    const [dx, dy] = mark.isEdge ? [0, 0] : pane.toScreen(centre).map((value, k) => value - [x, y][k]);
    // A view that followed the point while it is dragged there would run away from the mouse.
    this.#last.isHeld = pane !== this.views.main;
    return {
      move(toX, toY) {
        const point = pane.pick(toX + dx, toY + dy);
        if (point) work.adjust(mark.name, mark.isEdge ? { radius: Math.max(apart(point, centre), 1) } : { point }, gesture);
      },
      end: () => {
        Object.assign(this.#last, { isHeld: false, point: undefined });
        this.#update();
      },
    };
  }

  /** The keyboard's click. */
  confirm() {
    const { work, views } = this;
    const middle = views.main.pick(views.main.width / 2, views.main.height / 2);
    const name = work.current;
    if (this.rulerEnds) return middle && this.#extendRuler(middle);
    if (!name) return;
    if (work.pointOf(name) && !work.needsRadius(name)) return work.accept();
    const place = this.#placeOf(name) ?? middle;
    const radius = this.task.placements.find((one) => one[name]?.radius)?.[name].radius ?? views.main.span / 50;
    const status = this.task.placements.length || work.pointOf(name) ? "placed" : "suggested";
    if (place) work.adjust(name, { status, point: views.onScan(place), ...(work.circles.has(name) && { radius }) });
  }

  nudge(right, down, isHeld) {
    const { work } = this;
    if (work.focus) this.#adjustByKey({ point: this.views.nudged(work.pointOf(work.focus), right, down) }, isHeld);
  }

  resize(pixels, isHeld) {
    const radius = this.work.values.get(this.work.focus)?.radius;
    if (radius) this.#adjustByKey({ radius: Math.max(radius + pixels, 1) }, isHeld);
  }

  #adjustByKey(change, isHeld) {
    if (!isHeld) this.#gesture = Symbol();
    this.work.adjust(this.work.focus, change, this.#gesture);
  }

  zoom(factor) {
    const point = this.work.pointOf(this.work.focus);
    this.views.main.zoom(factor, ...(point ? this.views.main.toScreen(point) : []));
  }

  toggleRuler() {
    this.rulerEnds = this.rulerEnds ? null : [];
    this.#update();
  }

  async #extendRuler(point) {
    const [start] = this.rulerEnds;
    if (start && apart(start, point) < LEAST_RULER_PIXELS) return this.panel.say("Choose a longer stretch.");
    this.rulerEnds.push(point);
    this.panel.unsay();
    this.#update();
    if (!start) return;
    const mm = Number((await this.panel.askForText("ruler")).replace(",", "."));
    if (mm >= 0.01) this.work.setRuler({ start, end: point, mm });
    this.toggleRuler();
  }

  async reportUnusable() {
    const reason = !["adjudication", "correction"].includes(this.task.mode) && (await this.panel.askForText("unusable"));
    if (reason) await this.#handIn({ unusable_reason: reason });
  }

  async submit() {
    const { missing } = this.work;
    if (!missing.length) return this.#handIn({});
    this.work.select(missing[0]);
    this.panel.say(`Still to place, or to mark as not visible (X): ${missing.slice(0, 8).join(", ")}${missing.length > 8 ? "…" : ""}`);
  }

  async #handIn(options) {
    const { saver, task, panel } = this;
    this.#isBusy = true;
    panel.say("Submitting…", false);
    const seen = JSON.stringify([...this.work.values]);
    const isSaved = await saver.flush();
    let answer = { status: 0, body: {} };
    if (seen !== JSON.stringify([...this.work.values])) answer.body.code = "outdated";
    else if (isSaved) answer = await request("POST", urlOf("submit", task.id), { version: saver.version, ...options });
    // It may be this tab's own submission, whose answer was lost.
    const wasSubmitted = (isSaved ? failure(answer) : saver.state) === "submitted";
    if (answer.status === 200 || (wasSubmitted && !saver.hasUnsavedMarks)) return this.#goOn(answer.body.next);
    this.#isBusy = false;
    panel.unsay();
    panel.update();
    if (answer.status === 422) return this.#discuss(answer.body.warnings);
    if (answer.body.code === "outdated") {
      if (answer.status) await saver.catchUp(answer.body);
      panel.say("Another tab has changed the points. Check them, then submit again.");
    } else if ([400, 507].includes(answer.status)) panel.say(answer.body.detail ?? "The server refused this.");
    else {
      if (isSaved) saver.fail(answer);
      panel.say("Not submitted. Try again when the connection or your login is back.");
    }
  }

  async #discuss(warnings) {
    const { work } = this;
    const swapped = warnings.filter(({ code }) => code.startsWith("sides")).flatMap(({ landmarks }) => landmarks);
    const pairs = this.task.guide.pairs.filter((pair) => pair.every((name) => swapped.includes(name) && work.names.includes(name)));
    const choice = await this.panel.askAboutWarnings(warnings, pairs.length > 0);
    if (choice === "submit") await this.#handIn({ overrule: warnings.map(({ code }) => code) });
    else if (choice === "swap") work.swap(pairs);
    else work.select(work.names.find((name) => warnings.some(({ landmarks }) => landmarks.includes(name))));
  }

  async #goOn(nextId = this.task.next) {
    this.saver.finish();
    if (this.task.mode === "qualification") return location.assign(urlOf("feedback", this.task.id));
    if (!nextId) return location.assign(setup.urls.queue);
    this.panel.curtain("Submitted. Opening the next scan…");
    const early = await this.#prefetched;
    const next = early?.task.id === nextId ? early : await fetchTask(nextId);
    history.replaceState(null, "", urlOf("tool", nextId));
    if (!next) return location.reload();
    // The prefetched task was made while this one was still in the queue.
    const task = next === early ? { ...next.task, n_left: this.task.n_left - 1, next: null } : next.task;
    try {
      await this.open(task, next.scan);
    } catch {
      return location.reload();
    }
    const fresh = next === early && (await request("GET", urlOf("task", nextId)));
    if (fresh?.status !== 200 || this.task !== task) return;
    task.next = fresh.body.next;
    if (task.next) this.#prefetched ??= fetchTask(task.next);
    await this.saver.catchUp(fresh.body);
  }
}

/** An assignment with its scan, held in memory and never in the browser's cache. Null where it cannot be had. */
async function fetchTask(id) {
  const { status, body: task } = await request("GET", urlOf("task", id));
  const scan = status === 200 && (await download(task.scan_url).catch(() => null));
  return scan ? { task, scan } : null;
}
