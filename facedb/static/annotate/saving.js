// Keeps the server's draft up to date with the work, through lost networks, expired logins and other tabs.
// What the server has not confirmed is also kept in `storage`, until it has. It knows nothing of the page.

import { toDraft, toValues } from "./work.js";

const PAUSE_MS = 250;
const RETRY_MS = 2000;
const IDLE_SECONDS = 30; // a longer pause between two inputs is not time on task
const KEEP_MS = 30 * 24 * 3600 * 1000;
const PREFIX = "facedb-draft ";

const text = (value) => JSON.stringify(value ?? null, ["status", "point", "radius", "start", "end", "mm"]);
const differing = (a, b) => [...new Set([...a.keys(), ...b.keys()])].filter((key) => text(a.get(key)) !== text(b.get(key)));

/**
 * @typedef {"saved" | "saving" | "offline" | "full" | "signed-out" | "submitted" | "gone" | "refused"} State
 * @typedef {{status: number, body: any}} Answer status 0: the server was not reached
 */

/** @param {Answer} answer @returns {State} */
export function failure({ status, body }) {
  if (status === 409 && body.code === "submitted") return "submitted";
  return { 400: "refused", 401: "signed-out", 403: "signed-out", 404: "gone", 507: "full" }[status] ?? "offline";
}

export class Saver {
  /** @type {State} */
  state = "saved";
  /** @type {(state: State, detail?: string) => void} */
  onState = () => {};

  #base;
  #seconds;
  #unsavedSeconds = 0;
  #lastInputAt = null;
  #sent = new Set(); // changes that may have arrived although no answer did
  #timer;
  #queue = Promise.resolve();
  #key;
  #isStopped = false;

  /**
   * @param {{id: string, draft: object, version: number, seconds: number}} task
   * @param {import("./work.js").Work} work
   * @param {object} means
   * @param {(body: object) => Promise<Answer>} means.send
   * @param {Storage} means.storage
   * @param {(keys: string[]) => Promise<boolean>} means.keepOwn asks whether this tab's marks win over another's
   */
  constructor(task, work, means) {
    Object.assign(this, { work, version: task.version, prefix: `${PREFIX}${task.id} `, ...means });
    this.#base = toValues(task.draft);
    this.#seconds = task.seconds;
    this.#key = this.prefix + Math.random();
  }

  get hasUnsavedMarks() {
    return differing(this.#base, this.work.values).length > 0;
  }

  /** Note that the annotator is at work. @param {number} now in milliseconds */
  tick(now) {
    const seconds = (now - (this.#lastInputAt ?? now)) / 1000;
    if (seconds <= IDLE_SECONDS) this.#unsavedSeconds += seconds;
    this.#lastInputAt = now;
  }

  /** Take up what a closed or crashed tab could not save. */
  recover() {
    return this.#inTurn(async () => {
      for (const key of Object.keys(this.storage).filter((name) => name.startsWith(PREFIX) && name !== this.#key)) {
        const kept = JSON.parse(this.storage.getItem(key));
        if (kept && key.startsWith(this.prefix)) {
          const [base, theirs, sent] = [toValues(kept.base), toValues(kept.draft), new Set(kept.sent)];
          const isTheirEcho = (name) => sent.has(`${name} ${text(this.work.values.get(name))}`);
          for (const name of [...this.work.values.keys()].filter(isTheirEcho)) base.set(name, this.work.values.get(name));
          await this.#merge(base, theirs);
          this.changed();
        }
        if (key.startsWith(this.prefix) || Date.now() - kept?.at > KEEP_MS) this.storage.removeItem(key);
      }
    });
  }

  changed() {
    this.#backUp();
    if (this.state === "saved") this.#become("saving");
    this.#later(PAUSE_MS);
  }

  /** Save now. @returns {Promise<boolean>} whether the server has everything */
  flush() {
    return this.#inTurn(async () => {
      clearTimeout(this.#timer);
      // After a failure only an answer from the server shows that all is well again.
      let isOwed = this.#unsavedSeconds > 0.5 || this.#sent.size > 0 || !["saved", "saving"].includes(this.state);
      while (!this.#isStopped && (isOwed || this.hasUnsavedMarks)) {
        if (!(await this.#saveOnce())) return false;
        isOwed = false;
      }
      this.#backUp();
      this.#become("saved");
      return true;
    });
  }

  /** Bring in the server's draft, where another tab has moved it on. */
  catchUp(saved) {
    return this.#inTurn(async () => {
      if (saved.version > this.version) await this.#adopt(saved);
    });
  }

  /** Show a failure that another request met, until a save works. @param {Answer} answer */
  fail(answer) {
    const state = failure(answer);
    this.#become(state, answer.body?.detail);
    if (state !== "submitted" && state !== "refused") this.#later(RETRY_MS);
  }

  /** The work is submitted: nothing of it may stay in this browser. */
  finish() {
    this.#isStopped = true;
    this.onState = () => {};
    clearTimeout(this.#timer);
    for (const key of Object.keys(this.storage)) if (key.startsWith(this.prefix)) this.storage.removeItem(key);
  }

  async #saveOnce() {
    const [values, seconds] = [new Map(this.work.values), this.#unsavedSeconds];
    for (const key of differing(this.#base, values)) this.#sent.add(`${key} ${text(values.get(key))}`);
    this.#backUp();
    const answer = await this.send({ version: this.version, draft: toDraft(values), seconds: this.#seconds + seconds });
    if (answer.status === 200) {
      [this.#base, this.version] = [values, answer.body.version];
      this.#seconds += seconds;
      this.#unsavedSeconds -= seconds;
      this.#sent.clear();
    } else if (answer.body?.code === "outdated") await this.#adopt(answer.body);
    else {
      this.fail(answer);
      return false;
    }
    return true;
  }

  async #adopt({ draft, version, seconds }) {
    const theirs = toValues(draft);
    const base = new Map(this.#base);
    // Our own change coming back is no news, even if we have changed that mark again since.
    for (const key of differing(base, theirs)) {
      if (this.#sent.has(`${key} ${text(theirs.get(key))}`)) base.set(key, theirs.get(key));
    }
    await this.#merge(base, theirs);
    [this.#base, this.version, this.#seconds] = [theirs, version, seconds];
    this.#sent.clear();
    this.#backUp();
  }

  /** Add to the work what `theirs` changed since `base`. Where both changed a mark, the annotator chooses. */
  async #merge(base, theirs) {
    const own = this.work.values;
    const news = differing(base, theirs).filter((key) => text(theirs.get(key)) !== text(own.get(key)));
    const clashes = news.filter((key) => text(own.get(key)) !== text(base.get(key)));
    const kept = clashes.length && (await this.keepOwn(clashes)) ? clashes : [];
    const taken = news.filter((key) => !kept.includes(key));
    if (taken.length) this.work.absorb(taken.map((key) => [key, theirs.get(key)]));
  }

  #backUp() {
    if (this.#isStopped) return;
    if (!this.hasUnsavedMarks && !this.#sent.size) return this.storage.removeItem(this.#key);
    const kept = { base: toDraft(this.#base), draft: toDraft(this.work.values), sent: [...this.#sent], at: Date.now() };
    this.storage.setItem(this.#key, JSON.stringify(kept));
  }

  #later(ms) {
    clearTimeout(this.#timer);
    this.#timer = setTimeout(() => this.flush(), ms);
  }

  #become(state, detail) {
    this.state = state;
    this.onState(state, detail);
  }

  #inTurn(job) {
    const result = this.#queue.then(job);
    this.#queue = result.catch(() => {});
    return result;
  }
}
