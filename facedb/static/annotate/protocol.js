// A protocol being edited. Pairs, contours and measurements hold the landmarks themselves, so renaming breaks nothing.

const MIDLINE_MM = 2;
const sided = (text, from, to) => text.replace(new RegExp(`${from}$`), to);

export class ProtocolDraft {
  constructor({ name, landmarks, pairs, contours, measurements, drawing }, hasSides) {
    Object.assign(this, { name, landmarks, drawing, hasSides });
    const find = (names) => names.map((one) => landmarks.find((landmark) => landmark.name === one));
    [this.pairs, this.contours] = [pairs.map(find), contours.map(find)];
    this.measurements = measurements.map((measurement) => ({ ...measurement, landmarks: find(measurement.landmarks) }));
  }

  twinOf(landmark) {
    return this.pairs.find((pair) => pair.includes(landmark))?.find((other) => other !== landmark) ?? null;
  }

  /** @returns {object} the new landmark; of a pair, the right one */
  add(isPair) {
    let stem = "new";
    for (let n = 2; this.landmarks.some(({ name }) => name.startsWith(stem)); n++) stem = `new${n}`;
    const blank = (suffix) => ({ name: stem + suffix, label: "", definition: "", template_point: null, has_radius: false });
    const added = (isPair ? ["_r", "_l"] : [""]).map(blank);
    this.landmarks.push(...added);
    if (isPair) this.pairs.push(added);
    return added[0];
  }

  remove(landmark) {
    const without = (list) => list.filter((other) => other !== landmark);
    this.landmarks = without(this.landmarks);
    this.contours = this.contours.map(without);
    this.pair(landmark, null);
    this.measurements = this.measurements.filter(({ landmarks }) => !landmarks.includes(landmark));
  }

  move(landmark, by) {
    const from = this.landmarks.indexOf(landmark);
    if (this.landmarks[from + by]) this.landmarks.splice(from + by, 0, ...this.landmarks.splice(from, 1));
  }

  pair(landmark, twin) {
    this.pairs = this.pairs.filter((pair) => !pair.includes(landmark) && !pair.includes(twin));
    if (twin) this.pairs.push([landmark, twin]);
  }

  /** Set a field, and its twin's to match. */
  set(landmark, field, value) {
    const twin = this.twinOf(landmark);
    landmark[field] = value;
    if (!twin) return;
    const sides = { name: ["_r", "_l"], label: [", right", ", left"] }[field];
    const own = sides?.find((side) => value.endsWith(side));
    if (own) twin[field] = sided(value, own, sides.find((side) => side !== own));
    else if (field !== "name") twin[field] = value;
  }

  /** A point near the midline goes onto it. A pair's points mirror each other, whichever side was clicked. */
  place(landmark, [x, y, z]) {
    const twin = this.twinOf(landmark);
    const at = (across) => [across, y, z].map((value) => Math.round(value * 100) / 100 + 0);
    if (!twin) return void (landmark.template_point = at(this.hasSides && Math.abs(x) < MIDLINE_MM ? 0 : x));
    const named = { _l: 1, _r: -1 }[landmark.name.slice(-2)];
    const side = named ?? (Math.sign(landmark.template_point?.[0] ?? x) || 1);
    [landmark.template_point, twin.template_point] = [at(side * Math.abs(x)), at(-side * Math.abs(x))];
  }

  /** The landmarks that are new or mean something else than in `earlier`, as the server will judge it. */
  changedSince(earlier) {
    const isSame = (old, { name, definition, has_radius, template_point }) =>
      old.name === name &&
      old.definition === definition.trim() &&
      old.has_radius === has_radius &&
      (!old.template_point || String(old.template_point) === String(template_point));
    return this.landmarks.filter((landmark) => !earlier.some((old) => isSame(old, landmark)));
  }

  /** The first thing that is left to fill in. @returns {{landmark?: object, measurement?: object, message: string} | null} */
  firstGap(earlier) {
    const needs = { name: "a short name", template_point: "a place on the template", label: "a label", definition: "a definition" };
    for (const landmark of this.changedSince(earlier)) {
      const field = Object.keys(needs).find((key) => !landmark[key]);
      if (field) return { landmark, message: `${landmark.name || "A landmark"} needs ${needs[field]}.` };
    }
    const open = this.measurements.find(({ name, landmarks }) => !name.trim() || !landmarks.every(Boolean));
    return open ? { measurement: open, message: "Each measurement needs a name and all its landmarks." } : null;
  }

  toJSON() {
    const names = (landmarks) => landmarks.map((landmark) => landmark?.name);
    const leftFirst = (pair) => [...pair].sort((a, b) => b.template_point?.[0] - a.template_point?.[0]);
    return {
      name: this.name,
      landmarks: this.landmarks,
      pairs: this.pairs.map((pair) => names(leftFirst(pair))),
      contours: this.contours.map(names),
      measurements: this.measurements.map((measurement) => ({ ...measurement, landmarks: names(measurement.landmarks) })),
      drawing: this.drawing,
    };
  }
}
