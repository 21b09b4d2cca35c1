// One view of a scan: its zoom, its pointer gestures, and a canvas for what is drawn over it.

const DRAG_PIXELS = 4;

/**
 * @typedef {number[]} Point in the scan's own frame and unit: x, y and z, or x and y in pixels
 * @typedef {{move: (x: number, y: number) => void, end: () => void}} Grip
 */

/**
 * Subclasses say how the scan lies on the screen, with toScreen, pick, pan and centreOn.
 * Screen positions are CSS pixels from the pane's top left corner.
 */
export class Pane {
  /** Scan units across the pane's shorter side. */
  span = 1;
  spanLimits = [0, Infinity];
  /** @type {(context: CanvasRenderingContext2D) => void} */
  onDraw = () => {};
  /** @type {(x: number, y: number) => void} */
  onClick = () => {};
  /** @type {(x: number, y: number) => void} */
  onHover = () => {};
  /** Asked when a drag starts. Without a grip, the drag moves the view. @type {(x: number, y: number) => Grip | null} */
  onGrip = () => null;
  /** Called when the user has turned or zoomed the view. */
  onMove = () => {};

  /** A paused pane draws nothing until it is asked to again. */
  isPaused = false;

  #overlay = document.createElement("canvas");
  #frame = 0;
  #sceneIsStale = false;

  /** @param {HTMLElement} element */
  constructor(element) {
    this.element = element;
    this.#overlay.className = "pane-overlay";
    element.prepend(this.#overlay);
    this.#measure();
    new ResizeObserver(() => this.#measure() && this.redraw()).observe(element);
    this.#listen(this.#overlay);
  }

  #measure() {
    const { width, height } = this.element.getBoundingClientRect();
    const changed = width !== this.width || height !== this.height;
    Object.assign(this, { width, height });
    return changed;
  }

  get unitsPerPixel() {
    return this.span / Math.min(this.width, this.height);
  }

  /** Whether nothing of the scan lies in front of the point. */
  shows(_point) {
    return true;
  }

  startTurn() {}

  turn(dx, dy) {
    this.pan(dx, dy);
  }

  drawScene() {}

  /** Zoom about a screen position, which stays where it is. */
  zoom(factor, x = this.width / 2, y = this.height / 2) {
    this.pan(this.width / 2 - x, this.height / 2 - y);
    this.span = Math.min(Math.max(this.span / factor, this.spanLimits[0]), this.spanLimits[1]);
    this.pan(x - this.width / 2, y - this.height / 2);
  }

  redraw() {
    this.#sceneIsStale = true;
    this.redrawOverlay();
  }

  redrawOverlay() {
    this.#frame ||= requestAnimationFrame(() => {
      this.#frame = 0;
      if (!this.width || !this.height || this.isPaused) return;
      if (this.#sceneIsStale) this.drawScene();
      this.#sceneIsStale = false;
      this.onDraw(this.cleared(this.#overlay));
    });
  }

  /** An empty canvas at the screen's own resolution, to draw on in CSS pixels. */
  cleared(canvas) {
    canvas.width = Math.round(this.width * devicePixelRatio);
    canvas.height = Math.round(this.height * devicePixelRatio);
    const context = canvas.getContext("2d");
    context.scale(canvas.width / this.width, canvas.height / this.height);
    return context;
  }

  #listen(canvas) {
    const place = ({ clientX, clientY }) => {
      const { left, top } = this.element.getBoundingClientRect();
      return [clientX - left, clientY - top];
    };
    let press = null;
    canvas.addEventListener("pointerdown", (event) => {
      if (!event.isPrimary) return;
      canvas.setPointerCapture(event.pointerId);
      const pans = event.button !== 0 || event.shiftKey || event.ctrlKey;
      press = { start: place(event), last: place(event), pans, dragging: false, grip: null };
    });
    canvas.addEventListener("pointermove", (event) => {
      if (!event.isPrimary) return;
      const [x, y] = place(event);
      if (!press) return this.onHover(x, y);
      if (!press.dragging) {
        if (Math.hypot(x - press.start[0], y - press.start[1]) < DRAG_PIXELS) return;
        press.dragging = true;
        press.grip = press.pans ? null : this.onGrip(...press.start);
        if (!press.pans && !press.grip) this.startTurn();
      }
      if (press.grip) press.grip.move(x, y);
      else {
        this[press.pans ? "pan" : "turn"](x - press.last[0], y - press.last[1]);
        this.onMove();
      }
      press.last = [x, y];
    });
    const release = (event) => {
      if (!event.isPrimary) return;
      press?.grip?.end();
      // The point is where the button went down: a hand on a trackpad slips as it lets go.
      if (event.type === "pointerup" && press && !press.dragging && !press.pans) this.onClick(...press.start);
      press = null;
    };
    canvas.addEventListener("pointerup", release);
    canvas.addEventListener("pointercancel", release);
    canvas.addEventListener("contextmenu", (event) => event.preventDefault());
    const wheel = (event) => {
      event.preventDefault();
      // A pinch on a trackpad arrives as small steps with the control key; some mice count in lines.
      const steps = (event.deltaY * (event.deltaMode ? 30 : 1)) / (event.ctrlKey ? 100 : 500);
      this.zoom(Math.exp(-Math.max(-0.5, Math.min(0.5, steps))), ...place(event));
      this.onMove();
    };
    canvas.addEventListener("wheel", wheel, { passive: false });
  }
}
