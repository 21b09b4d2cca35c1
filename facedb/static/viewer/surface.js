// A scan as three.js draws it, and the questions that the views ask of its geometry.

import * as THREE from "../vendor/three/three.min.js";
import { readPreview } from "./glb.js";
import { Shape, section } from "./shape.js";

const VERTEX_SHADER = `
  attribute vec4 tint;
  attribute float bend;
  varying vec3 vNormal, vValue;
  void main() {
    vNormal = normalMatrix * normal;
    #if defined(IMAGE)
      vValue = vec3(uv, 0.0);
    #elif defined(TINT)
      vValue = tint.rgb;
    #elif defined(BEND)
      vValue = vec3(bend);
    #endif
    gl_Position = projectionMatrix * (modelViewMatrix * vec4(position, 1.0));
  }`;

// Lit from the camera and from both sides of the surface, so that a scan with inverted winding looks the same.
const FRAGMENT_SHADER = `
  uniform sampler2D image;
  varying vec3 vNormal, vValue;
  void main() {
    float side = gl_FrontFacing ? 1.0 : -1.0;
    vec3 n = side * normalize(vNormal);
    float light = 0.6 * max(n.z, 0.0) + 0.4 * max(dot(n, vec3(0.0, 0.7, 0.7)), 0.0);
    #if defined(IMAGE)
      vec3 colour = texture2D(image, vValue.xy).rgb * (0.8 + 0.25 * light);
    #elif defined(TINT)
      vec3 colour = vValue * (0.55 + 0.5 * light);
    #elif defined(BEND)
      float bend = clamp(side * vValue.x, -1.0, 1.0);
      vec3 hue = bend > 0.0 ? vec3(0.88, 0.42, 0.08) : vec3(0.08, 0.42, 0.78);
      vec3 colour = mix(vec3(0.92), hue, abs(bend)) * (0.6 + 0.42 * light);
    #else
      vec3 colour = vec3(0.84, 0.81, 0.78) * (0.16 + 0.92 * light * light);
    #endif
    gl_FragColor = vec4(colour, 1.0);
  }`;

function material(kind, image = null) {
  return new THREE.ShaderMaterial({
    vertexShader: VERTEX_SHADER,
    fragmentShader: FRAGMENT_SHADER,
    defines: { [kind]: 1 },
    uniforms: { image: { value: image } },
    side: THREE.DoubleSide,
  });
}

export class Surface {
  /** @param {ArrayBuffer} buffer a preview GLB */
  static async load(buffer) {
    const { patches, images } = readPreview(buffer);
    const decoding = Promise.all(images.map((blob) => createImageBitmap(blob)));
    const surface = new Surface(patches);
    surface.#dress(await decoding);
    return surface;
  }

  #patches;
  #shape;
  #meshes;
  #textures = [];
  #materials = { plain: material("PLAIN"), curvature: material("BEND"), tint: material("TINT"), images: [] };

  constructor(patches) {
    this.#patches = patches;
    this.#shape = new Shape(patches);
    this.scene = new THREE.Scene();
    this.box = new THREE.Box3();
    this.hasColour = patches.some((patch) => patch.uv || patch.colours);
    this.#meshes = patches.map(({ positions, indices, uv, colours }, patch) => {
      const geometry = new THREE.BufferGeometry();
      geometry.setIndex(new THREE.BufferAttribute(indices, 1));
      geometry.setAttribute("position", new THREE.BufferAttribute(positions, 3));
      geometry.setAttribute("normal", new THREE.BufferAttribute(this.#shape.forPatch(patch, this.#shape.normals, 3), 3));
      if (uv) geometry.setAttribute("uv", new THREE.BufferAttribute(uv, 2, uv instanceof Uint16Array));
      if (colours) geometry.setAttribute("tint", new THREE.BufferAttribute(colours, 4, true));
      geometry.boundingBox = new THREE.Box3().setFromArray(positions);
      geometry.boundingSphere = geometry.boundingBox.getBoundingSphere(new THREE.Sphere());
      this.box.union(geometry.boundingBox);
      return new THREE.Mesh(geometry, this.#materials.plain);
    });
    this.scene.add(...this.#meshes);
    this.sphere = this.box.getBoundingSphere(new THREE.Sphere());
  }

  #dress(bitmaps) {
    this.#textures = bitmaps.map((bitmap) =>
      Object.assign(new THREE.Texture(bitmap), {
        flipY: false,
        wrapS: THREE.RepeatWrapping,
        wrapT: THREE.RepeatWrapping,
        // Mipmaps of a texture atlas bleed along its seams, and take long to make without a graphics card.
        generateMipmaps: false,
        minFilter: THREE.LinearFilter,
        needsUpdate: true,
      }),
    );
    this.#materials.images = this.#textures.map((texture) => material("IMAGE", texture));
    this.shade("texture");
  }

  /** @param {"texture" | "plain" | "curvature"} shading */
  shade(shading) {
    if (shading === "curvature" && !this.#meshes[0].geometry.hasAttribute("bend")) {
      const values = this.#shape.curvature();
      this.#meshes.forEach(({ geometry }, patch) => {
        geometry.setAttribute("bend", new THREE.BufferAttribute(this.#shape.forPatch(patch, values, 1), 1));
      });
    }
    const { images, tint, plain } = this.#materials;
    this.#meshes.forEach((mesh, patch) => {
      const { image, colours } = this.#patches[patch];
      mesh.material = shading === "texture" ? (images[image] ?? (colours ? tint : plain)) : this.#materials[shading];
    });
  }

  /** Draw only the patches whose box is in sight, which for a close-up is a small part of the scan. */
  render(renderer, camera) {
    camera.updateMatrixWorld();
    const sight = new THREE.Frustum().setFromProjectionMatrix(camera.projectionMatrix.clone().multiply(camera.matrixWorldInverse));
    for (const mesh of this.#meshes) mesh.visible = sight.intersectsBox(mesh.geometry.boundingBox);
    renderer.render(this.scene, camera);
  }

  #tree(mesh) {
    return (mesh.geometry.boundsTree ??= new THREE.MeshBVH(mesh.geometry, { targetLeafSize: 64, setBoundingBox: false }));
  }

  /** Build the search trees in the pauses, so that the first click waits for none. */
  async prepare() {
    for (const mesh of this.#meshes) {
      await new Promise((resolve) => setTimeout(resolve));
      this.#tree(mesh);
    }
  }

  /** The first point of the surface along a ray. @returns {THREE.Vector3 | null} */
  cast(origin, direction) {
    const ray = new THREE.Ray(origin, direction);
    const entry = new THREE.Vector3();
    const crossed = this.#meshes
      .map((mesh) => ({ mesh, from: ray.intersectBox(mesh.geometry.boundingBox, entry)?.distanceTo(origin) }))
      .filter(({ from }) => from !== undefined)
      .sort((a, b) => a.from - b.from);
    let nearest = null;
    for (const { mesh, from } of crossed) {
      if (nearest && nearest.distance < from) break;
      const hit = this.#tree(mesh).raycastFirst(ray, THREE.DoubleSide);
      if (hit && (!nearest || hit.distance < nearest.distance)) nearest = hit;
    }
    return nearest?.point ?? null;
  }

  /** The point of the surface nearest to a point in space. @returns {number[]} */
  closest(point) {
    const from = new THREE.Vector3(...point);
    const candidates = this.#meshes
      .map((mesh) => ({ mesh, least: mesh.geometry.boundingBox.distanceToPoint(from) }))
      .sort((a, b) => a.least - b.least);
    let nearest = { distance: Infinity };
    for (const { mesh, least } of candidates) {
      if (nearest.distance < least) break;
      const hit = this.#tree(mesh).closestPointToPoint(from);
      if (hit.distance < nearest.distance) nearest = hit;
    }
    return nearest.point.toArray();
  }

  /** The segments in which a plane cuts the surface, at least as far as `reach` from the point. */
  section(point, normal, reach) {
    const centre = new THREE.Vector3(...point);
    const near = (_, patch) => this.#meshes[patch].geometry.boundingBox.distanceToPoint(centre) < reach;
    return this.#patches.filter(near).flatMap((patch) => section(patch, point, normal));
  }

  dispose() {
    const { images, ...others } = this.#materials;
    const owned = [...this.#meshes.map((mesh) => mesh.geometry), ...this.#textures, ...images, ...Object.values(others)];
    for (const item of owned) item.dispose();
    for (const texture of this.#textures) texture.image.close();
  }
}
