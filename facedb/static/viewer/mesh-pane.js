// Orthographic views of a mesh. Any number of them share one WebGL canvas, and each is drawn only when it changes.

import * as THREE from "../vendor/three/three.min.js";
import { Pane } from "./pane.js";

const X = new THREE.Vector3(1, 0, 0), Y = new THREE.Vector3(0, 1, 0), Z = new THREE.Vector3(0, 0, 1);
const RADIANS = Math.PI / 180;
const DEGREES_PER_PIXEL = 0.4;
const about = (axis, degrees) => new THREE.Quaternion().setFromAxisAngle(axis, degrees * RADIANS);

/**
 * @typedef {object} Frame How the face lies in the scan.
 * @property {number[][]} [rotation] from the scan's frame to the head's; its rows are the head's left, up and forward
 * @property {number[]} [centre]
 * @property {number} [span] scan units that the face fills
 */

export class MeshStage {
  /** @type {MeshPane[]} */
  panes = [];

  /** @param {HTMLElement} host an element that contains every pane */
  constructor(host) {
    this.host = host;
    this.renderer = new THREE.WebGLRenderer({ preserveDrawingBuffer: true, alpha: true });
    this.renderer.setScissorTest(true);
    this.renderer.domElement.className = "pane-scene";
    this.renderer.domElement.addEventListener("webglcontextrestored", () => this.redraw());
    host.prepend(this.renderer.domElement);
  }

  addPane(element) {
    this.panes.push(new MeshPane(element, this));
    return this.panes.at(-1);
  }

  /** @param {import("./surface.js").Surface} surface @param {Frame | null} frame */
  show(surface, frame) {
    this.surface?.dispose();
    this.surface = surface;
    this.isOriented = Boolean(frame?.rotation);
    const axes = (frame?.rotation ?? [X, Y, Z]).map((axis) => new THREE.Vector3(...axis));
    this.head = new THREE.Quaternion().setFromRotationMatrix(new THREE.Matrix4().makeBasis(...axes)).normalize();
    this.centre = frame?.centre ?? surface.sphere.center.toArray();
    this.span = frame?.span ?? 1.1 * Math.max(...surface.box.getSize(new THREE.Vector3()));
    for (const pane of this.panes) pane.reset();
  }

  /** A direction of the head frame, in the scan's. @param {number[]} direction */
  fromHead(direction) {
    return new THREE.Vector3(...direction).applyQuaternion(this.head).toArray();
  }

  shade(shading) {
    this.surface.shade(shading);
    this.redraw();
  }

  redraw() {
    for (const pane of this.panes) pane.redraw();
  }

  /** @param {MeshPane} pane */
  draw(pane) {
    const { renderer, surface } = this;
    if (!surface) return;
    const host = this.host.getBoundingClientRect(), box = pane.element.getBoundingClientRect();
    const width = Math.round(host.width * devicePixelRatio), height = Math.round(host.height * devicePixelRatio);
    if (renderer.domElement.width !== width || renderer.domElement.height !== height) {
      renderer.setSize(width, height, false);
      for (const other of this.panes) if (other !== pane) other.redraw();
    }
    // The viewport is in whole device pixels. The camera is fitted to it, so that what is drawn is what is picked.
    const sx = width / host.width, sy = height / host.height;
    const [left, right] = [box.left, box.right].map((x) => Math.round((x - host.left) * sx));
    const [bottom, top] = [box.bottom, box.top].map((y) => Math.round((host.bottom - y) * sy));
    const across = (x) => (x / sx + host.left - box.left - box.width / 2) * pane.unitsPerPixel;
    const up = (y) => (y / sy + box.bottom - host.bottom - box.height / 2) * pane.unitsPerPixel;
    const camera = new THREE.OrthographicCamera(across(left), across(right), up(top), up(bottom), 0, 2 * pane.depth);
    camera.quaternion.copy(pane.rotation);
    camera.position.copy(pane.axis(Z).multiplyScalar(pane.depth).add(pane.target));
    renderer.setViewport(left, bottom, right - left, top - bottom);
    renderer.setScissor(left, bottom, right - left, top - bottom);
    surface.render(renderer, camera);
  }
}

export class MeshPane extends Pane {
  target = new THREE.Vector3();
  rotation = new THREE.Quaternion();

  constructor(element, stage) {
    super(element);
    this.stage = stage;
  }

  reset() {
    this.span = this.stage.span;
    this.spanLimits = [this.span / 200, 4 * Math.max(this.span, this.stage.surface.sphere.radius)];
    this.centreOn(this.stage.centre);
    this.look(0, 0);
  }

  /** Look at the head from `yaw` degrees towards its left and `pitch` degrees above. */
  look(yaw, pitch) {
    this.rotation.copy(this.stage.head).multiply(about(Y, yaw)).multiply(about(X, -pitch));
    this.redraw();
  }

  /** Look from so many degrees to the right of another pane's view, and above it. */
  lookBeside(other, yaw, pitch) {
    const rotation = other.rotation.clone().multiply(about(Y, yaw)).multiply(about(X, -pitch));
    if (rotation.equals(this.rotation)) return;
    this.rotation = rotation;
    this.redraw();
  }

  axis(direction) {
    return direction.clone().applyQuaternion(this.rotation);
  }

  /** A distance from the target that is beyond all of the scan. */
  get depth() {
    const { center, radius } = this.stage.surface.sphere;
    return 1.01 * (radius + center.distanceTo(this.target));
  }

  /** How far the subject's left points to the right of the screen, from -1 to 1; 0 where that is not known. */
  get leftward() {
    return this.stage.isOriented ? this.axis(X).dot(X.clone().applyQuaternion(this.stage.head)) : 0;
  }

  toScreen(point) {
    const { x, y } = new THREE.Vector3(...point).sub(this.target).applyQuaternion(this.rotation.clone().invert());
    return [this.width / 2 + x / this.unitsPerPixel, this.height / 2 - y / this.unitsPerPixel];
  }

  #offset(dx, dy) {
    return new THREE.Vector3(dx, -dy, 0).multiplyScalar(this.unitsPerPixel).applyQuaternion(this.rotation);
  }

  /** The point, moved parallel to the screen by so many pixels. */
  moved(point, dx, dy) {
    return this.#offset(dx, dy).add(new THREE.Vector3(...point)).toArray();
  }

  /** The visible point of the scan at a screen position, if there is one. */
  pick(x, y) {
    if (!this.stage.surface) return null;
    const origin = this.#offset(x - this.width / 2, y - this.height / 2).add(this.target);
    origin.addScaledVector(this.axis(Z), this.depth);
    return this.stage.surface.cast(origin, this.axis(Z).negate())?.toArray() ?? null;
  }

  shows(point) {
    const front = this.pick(...this.toScreen(point));
    if (!front) return true;
    return new THREE.Vector3(...front).sub(new THREE.Vector3(...point)).dot(this.axis(Z)) < this.stage.span / 60;
  }

  centreOn(point) {
    if (this.target.equals(new THREE.Vector3(...point))) return;
    this.target.set(...point);
    this.redraw();
  }

  pan(dx, dy) {
    this.target.sub(this.#offset(dx, dy));
    this.redraw();
  }

  startTurn() {
    // Close up, turn about the surface in the middle of the view, or it would swing out of sight.
    const middle = this.span < 0.7 * this.stage.span && this.pick(this.width / 2, this.height / 2);
    if (middle) this.target.set(...middle);
  }

  turn(dx, dy) {
    // A head that is known to be upright stays so. Any other must be free to roll.
    const up = this.stage.isOriented ? Y.clone().applyQuaternion(this.stage.head) : this.axis(Y);
    this.rotation.premultiply(about(up, -dx * DEGREES_PER_PIXEL)).multiply(about(X, -dy * DEGREES_PER_PIXEL));
    this.rotation.normalize();
    this.redraw();
  }

  roll(degrees) {
    this.rotation.multiply(about(Z, degrees));
    this.redraw();
  }

  drawScene() {
    this.stage.draw(this);
  }
}
