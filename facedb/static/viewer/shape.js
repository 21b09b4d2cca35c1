// Normals, curvature and plane sections of a surface in patches. Plain arrays only.

/** Patches and texture seams repeat vertices. This joins them, so that no border shows in the shading. */
export class Shape {
  /** @param {import("./glb.js").Patch[]} patches */
  constructor(patches) {
    const total = patches.reduce((sum, patch) => sum + patch.positions.length / 3, 0);
    const shift = Math.clz32(total) - 1;
    const slots = new Int32Array(2 ** (32 - shift)).fill(-1);
    const positions = new Float32Array(3 * total);
    const joined = new Int32Array(positions.buffer);
    let count = 0;
    this.ids = patches.map((patch) => {
      const bits = new Int32Array(patch.positions.buffer);
      const ids = new Uint32Array(bits.length / 3);
      for (let i = 0; i < ids.length; i++) {
        const x = bits[3 * i], y = bits[3 * i + 1], z = bits[3 * i + 2];
        let slot = Math.imul(Math.imul(Math.imul(x, 0x9e3779b1) ^ y, 0x85ebca6b) ^ z, 0xc2b2ae35) >>> shift;
        let id = slots[slot];
        while (id >= 0 && (joined[3 * id] !== x || joined[3 * id + 1] !== y || joined[3 * id + 2] !== z)) {
          slot = (slot + 1) & (slots.length - 1);
          id = slots[slot];
        }
        if (id < 0) {
          id = slots[slot] = count++;
          joined[3 * id] = x, joined[3 * id + 1] = y, joined[3 * id + 2] = z;
        }
        ids[i] = id;
      }
      return ids;
    });
    this.positions = positions.subarray(0, 3 * count);
    this.corners = new Uint32Array(patches.reduce((sum, patch) => sum + patch.indices.length, 0));
    let at = 0;
    patches.forEach(({ indices }, patch) => {
      const { corners } = this, ids = this.ids[patch];
      for (let i = 0; i < indices.length; i++) corners[at++] = ids[indices[i]];
    });
    this.normals = vertexNormals(this.positions, this.corners);
  }

  /** One patch's share of values that are held for the joined vertices. */
  forPatch(patch, values, width) {
    const ids = this.ids[patch];
    const own = new Float32Array(width * ids.length);
    for (let i = 0; i < ids.length; i++) {
      for (let k = 0; k < width; k++) own[width * i + k] = values[width * ids[i] + k];
    }
    return own;
  }

  /** Mean curvature, scaled so that a tenth of the surface lies beyond -1 (hollow) or 1 (ridge). */
  curvature() {
    const { positions: p, corners } = this;
    const count = p.length / 3;
    // Finer scans need more smoothing to show anatomy rather than noise.
    let n = this.normals;
    for (let round = Math.min(10, 1 + count / 25000); round >= 1; round--) {
      const next = new Float32Array(n.length);
      for (let t = 0; t < corners.length; t += 3) {
        const a = 3 * corners[t], b = 3 * corners[t + 1], c = 3 * corners[t + 2];
        for (let k = 0; k < 3; k++) {
          const sum = n[a + k] + n[b + k] + n[c + k];
          next[a + k] += sum, next[b + k] += sum, next[c + k] += sum;
        }
      }
      n = normalise(next);
    }
    const bend = new Float32Array(count), weight = new Float32Array(count);
    for (let i = 0; i < corners.length; i++) {
      const a = corners[i], b = corners[i % 3 === 2 ? i - 2 : i + 1];
      let turn = 0, length = 0;
      for (let k = 0; k < 3; k++) {
        const step = p[3 * a + k] - p[3 * b + k];
        turn += step * (n[3 * a + k] - n[3 * b + k]);
        length += step * step;
      }
      if (!length) continue;
      bend[a] += turn / length, bend[b] += turn / length;
      weight[a]++, weight[b]++;
    }
    const values = bend.map((sum, i) => sum / (weight[i] || 1));
    const typical = values.map(Math.abs).sort()[Math.floor(0.9 * count)] || 1;
    return values.map((value) => value / typical);
  }
}

function vertexNormals(p, corners) {
  const normals = new Float32Array(p.length);
  for (let t = 0; t < corners.length; t += 3) {
    const a = 3 * corners[t], b = 3 * corners[t + 1], c = 3 * corners[t + 2];
    const ux = p[b] - p[a], uy = p[b + 1] - p[a + 1], uz = p[b + 2] - p[a + 2];
    const vx = p[c] - p[a], vy = p[c + 1] - p[a + 1], vz = p[c + 2] - p[a + 2];
    const x = uy * vz - uz * vy, y = uz * vx - ux * vz, z = ux * vy - uy * vx;
    normals[a] += x, normals[a + 1] += y, normals[a + 2] += z;
    normals[b] += x, normals[b + 1] += y, normals[b + 2] += z;
    normals[c] += x, normals[c + 1] += y, normals[c + 2] += z;
  }
  return normalise(normals);
}

function normalise(vectors) {
  for (let i = 0; i < vectors.length; i += 3) {
    const x = vectors[i], y = vectors[i + 1], z = vectors[i + 2];
    const factor = 1 / (Math.sqrt(x * x + y * y + z * z) || 1);
    vectors[i] *= factor, vectors[i + 1] *= factor, vectors[i + 2] *= factor;
  }
  return vectors;
}

/**
 * Where a plane cuts a patch.
 * @param {import("./glb.js").Patch} patch
 * @param {number[]} point on the plane
 * @param {number[]} normal
 * @returns {number[][][]} segments, each a pair of points
 */
export function section({ positions: p, indices }, [x, y, z], [nx, ny, nz]) {
  const height = new Float32Array(p.length / 3);
  for (let i = 0; i < height.length; i++) {
    height[i] = (p[3 * i] - x) * nx + (p[3 * i + 1] - y) * ny + (p[3 * i + 2] - z) * nz;
  }
  const segments = [];
  for (let t = 0; t < indices.length; t += 3) {
    const above = height[indices[t]] > 0;
    if (above === height[indices[t + 1]] > 0 && above === height[indices[t + 2]] > 0) continue;
    const ends = [];
    for (let corner = 0; corner < 3; corner++) {
      const a = indices[t + corner], b = indices[t + ((corner + 1) % 3)];
      if (height[a] > 0 === height[b] > 0) continue;
      const share = height[a] / (height[a] - height[b]);
      ends.push([0, 1, 2].map((k) => p[3 * a + k] + share * (p[3 * b + k] - p[3 * a + k])));
    }
    segments.push(ends);
  }
  return segments;
}
