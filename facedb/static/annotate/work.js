// The marks on one scan, which landmark comes next, and undo. It knows nothing of views or of the page.

/** @typedef {{status: "placed" | "suggested" | "hidden", point?: number[], radius?: number}} Mark */
/** @typedef {Map<string, object>} Values Marks by landmark, and the ruler under RULER. */

export const RULER = "the ruler"; // no landmark's name has a space

export const toValues = ({ marks, ruler }) => new Map([...Object.entries(marks), ...(ruler ? [[RULER, ruler]] : [])]);

export const toDraft = (values) => ({
  marks: Object.fromEntries([...values].filter(([key]) => key !== RULER)),
  ruler: values.get(RULER) ?? null,
});

export class Work {
  /** The landmark that a click places. Null once all are done, so that a stray click moves nothing. */
  current = null;
  /** The point under inspection: the current one if it has a place, or else the one just placed. */
  focus = null;
  /** @type {(edited: boolean) => void} */
  onChange = () => {};

  #undone = [];
  #done = [];

  /**
   * @param {string[]} names in the order of work
   * @param {Set<string>} circles
   * @param {Values} values
   * @param {boolean} isAssisted whether a suggested point may stay where it is
   */
  constructor(names, circles, values, isAssisted) {
    Object.assign(this, { names, circles, values, isAssisted });
    this.#moveTo(this.remaining[0] ?? null, null);
  }

  pointOf(name) {
    return this.values.get(name)?.point ?? null;
  }

  needsRadius(name) {
    return this.circles.has(name) && Boolean(this.pointOf(name)) && !this.values.get(name).radius;
  }

  /** Whether the point is only where the keyboard started it, which is nobody's judgement. */
  needsMoving(name) {
    return !this.isAssisted && this.values.get(name)?.status === "suggested";
  }

  /** The landmarks that cannot be submitted as they are. */
  get missing() {
    return this.names.filter((name) => !this.values.has(name) || this.needsRadius(name) || this.needsMoving(name));
  }

  /** Those, and the model's points that have not been looked at. */
  get remaining() {
    const missing = new Set(this.missing);
    return this.names.filter((name) => missing.has(name) || this.values.get(name).status === "suggested");
  }

  get canUndo() {
    return this.#done.length > 0;
  }

  get canRedo() {
    return this.#undone.length > 0;
  }

  select(name) {
    this.#moveTo(name, null);
    this.onChange(false);
  }

  step(by) {
    const from = this.names.indexOf(this.current ?? this.focus);
    this.select(this.names.at(from < 0 ? Math.min(by, 0) : (from + by) % this.names.length));
  }

  /** Place the current landmark and go on. A circle takes two: its centre, then a point on its edge. */
  place(point) {
    const name = this.current;
    if (!name) return;
    const mark = this.values.get(name);
    const edge = this.needsRadius(name) && Math.hypot(...point.map((value, k) => value - mark.point[k]));
    this.#edit([[name, { ...mark, status: "placed", ...(edge ? { radius: edge } : { point }) }]], { advance: true });
  }

  /** Change a mark's point or radius and stay. Changes with the same `gesture` are undone together. */
  adjust(name, change, gesture = null) {
    this.#edit([[name, { ...this.values.get(name), status: "placed", ...change }]], { gesture, focus: name });
  }

  /** Leave the current landmark where it is, and go on. */
  accept() {
    const mark = this.values.get(this.current);
    if (this.needsMoving(this.current)) return;
    if (mark?.status === "suggested") this.#edit([[this.current, { ...mark, status: "placed" }]], { advance: true });
    else if (mark) {
      this.#advance();
      this.onChange(false);
    }
  }

  hide() {
    if (this.current) this.#edit([[this.current, { status: "hidden" }]], { advance: true });
  }

  clear() {
    const name = this.values.has(this.current) ? this.current : this.focus;
    if (name) this.#edit([[name, undefined]], { current: name });
  }

  /** @param {string[][]} pairs */
  swap(pairs) {
    this.#edit(pairs.flatMap(([a, b]) => [[a, this.values.get(b)], [b, this.values.get(a)]]));
  }

  setRuler(ruler) {
    this.#edit([[RULER, ruler]]);
  }

  undo() {
    this.#replay(this.#done, this.#undone, "before");
  }

  redo() {
    this.#replay(this.#undone, this.#done, "after");
  }

  /** Take over changes that were made elsewhere. Undo leaves them alone. */
  absorb(changes) {
    const keys = new Set(changes.map(([key]) => key));
    const untouched = (step) => !step.after.changes.some(([key]) => keys.has(key));
    [this.#done, this.#undone] = [this.#done.filter(untouched), this.#undone.filter(untouched)];
    this.#apply(changes);
    const { remaining } = this;
    this.#moveTo(remaining.includes(this.current) ? this.current : (remaining[0] ?? null), this.focus);
    this.onChange(false);
  }

  #moveTo(current, lastPlaced) {
    this.current = current;
    this.focus = [current, lastPlaced].find((name) => this.pointOf(name)) ?? null;
  }

  #advance() {
    const { current, names, remaining } = this;
    if (this.needsRadius(current)) return this.#moveTo(current, null);
    const later = remaining.find((name) => names.indexOf(name) > names.indexOf(current));
    this.#moveTo(later ?? remaining[0] ?? null, current);
  }

  #apply(changes) {
    for (const [key, value] of changes) {
      if (value) this.values.set(key, value);
      else this.values.delete(key);
    }
  }

  #edit(changes, { advance = false, gesture = null, current = this.current, focus = null } = {}) {
    const state = () => ({
      changes: changes.map(([key]) => [key, this.values.get(key)]),
      current: this.current,
      focus: this.focus,
    });
    const before = gesture && this.#done.at(-1)?.gesture === gesture ? this.#done.pop().before : state();
    this.#apply(changes);
    this.#moveTo(current, this.focus);
    if (advance) this.#advance();
    this.focus = focus ?? this.focus;
    this.#done.push({ before, after: state(), gesture });
    this.#undone = [];
    this.onChange(true);
  }

  #replay(from, to, side) {
    const step = from.pop();
    if (!step) return;
    to.push(step);
    const { changes, current, focus } = step[side];
    this.#apply(changes);
    Object.assign(this, { current, focus: this.pointOf(focus) ? focus : null });
    this.onChange(true);
  }
}
