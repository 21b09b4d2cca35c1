// Reads the previews of landmarking/formats/preview.py, and no other glTF.

const ARRAYS = { 5121: Uint8Array, 5123: Uint16Array, 5126: Float32Array };
const WIDTHS = { SCALAR: 1, VEC2: 2, VEC3: 3 };

/**
 * @typedef {object} Patch A few thousand neighbouring triangles.
 * @property {Float32Array} positions in the scan's own frame and unit
 * @property {Uint16Array} indices
 * @property {Uint16Array | Float32Array} [uv]
 * @property {Uint8Array} [colours] four bytes a vertex
 * @property {number} [image]
 */

/** @param {ArrayBuffer} buffer @returns {{patches: Patch[], images: Blob[]}} */
export function readPreview(buffer) {
  const textLength = new DataView(buffer).getUint32(12, true);
  const tree = JSON.parse(new TextDecoder().decode(new Uint8Array(buffer, 20, textLength)));
  const start = (view) => 28 + textLength + tree.bufferViews[view].byteOffset;

  function array(index) {
    if (index === undefined) return undefined;
    const { componentType, type, count, bufferView } = tree.accessors[index];
    const Values = ARRAYS[componentType];
    const stride = tree.bufferViews[bufferView].byteStride / Values.BYTES_PER_ELEMENT || WIDTHS[type];
    return new Values(buffer, start(bufferView), count * stride);
  }

  const { translation, scale } = tree.nodes[0];
  const patches = tree.meshes[0].primitives.map(({ attributes, indices, material }) => {
    const stored = array(attributes.POSITION);
    const count = tree.accessors[attributes.POSITION].count;
    const stride = stored.length / count;
    const positions = new Float32Array(3 * count);
    for (let i = 0; i < count; i++) {
      for (let axis = 0; axis < 3; axis++) {
        positions[3 * i + axis] = stored[stride * i + axis] * scale[axis] + translation[axis];
      }
    }
    const [uv, colours] = [array(attributes.TEXCOORD_0), array(attributes.COLOR_0)];
    // Some scanners paint every vertex white. Shown as colour, that would wash out the shape.
    const varies = colours?.some((value, k) => value !== colours[k % 4]);
    return { positions, indices: array(indices), uv, colours: varies ? colours : undefined, image: material };
  });
  const images = (tree.images ?? []).map(({ bufferView, mimeType }) => {
    const bytes = new Uint8Array(buffer, start(bufferView), tree.bufferViews[bufferView].byteLength);
    return new Blob([bytes], { type: mimeType });
  });
  return { patches, images };
}
