// The images that volumes.py packed, and planes cut from them. Axes run to the feet, the back and the left.
// A volume has `values`, a `shape`, and cells that are `step` voxels long and begin at the voxel `start`.

const scene = JSON.parse($("#volumes").textContent);

async function unpackPicture(picture) {
  const values = new Uint8Array(picture.shape.reduce((a, b) => a * b));
  let filled = 0;
  for (const src of picture.parts) {
    const strip = await new Promise((loaded) => Object.assign(new Image(), { src, onload: (event) => loaded(event.target) }));
    const context = blank(strip.width, strip.height).getContext("2d", { willReadFrequently: true });
    context.drawImage(strip, 0, 0);
    const pixels = context.getImageData(0, 0, strip.width, strip.height).data;
    for (let i = 0; i < pixels.length; i += 4) values[filled++] = pixels[i];
  }
  return Object.assign(picture, { values, maxima: {} });
}

async function unpackLabels(labels) {
  const inflate = (text) => {
    const bytes = new Blob([Uint8Array.from(atob(text), (letter) => letter.charCodeAt(0))]);
    return new Response(bytes.stream().pipeThrough(new DecompressionStream("deflate"))).arrayBuffer();
  };
  const [rows, lengths] = await Promise.all(labels.parts.map(inflate));
  const [values, runRows] = [new Uint16Array(labels.shape.reduce((a, b) => a * b)), new Uint16Array(rows)];
  let filled = 0;
  new Uint32Array(lengths).forEach((length, run) => values.fill(runRows[run], filled, (filled += length)));
  return Object.assign(labels, { values, shadows: {} });
}

const blank = (width, height) => Object.assign(document.createElement("canvas"), { width, height });
const clamp = (value, low, high) => Math.min(Math.max(value, low), high);
const strides = ({ shape }) => [shape[1] * shape[2], shape[2], 1];
const cell = ({ shape, start, step }, axis, voxel) => clamp(Math.floor((voxel + 0.5 - start[axis]) / step[axis]), 0, shape[axis] - 1);
const offset = (volume, point) => strides(volume).reduce((sum, stride, axis) => sum + stride * cell(volume, axis, point[axis]), 0);
const valueAt = (volume, point) => volume.values[offset(volume, point)];

// The cells of one plane, row by row.
function cut(volume, [down, into, across], index) {
  const [height, width, stride] = [volume.shape[down], volume.shape[across], strides(volume)];
  const values = new volume.values.constructor(height * width);
  for (let y = 0, i = 0; y < height; y++) {
    const first = index * stride[into] + y * stride[down];
    for (let x = 0; x < width; x++) values[i++] = volume.values[first + x * stride[across]];
  }
  return values;
}

function maximum(picture, axes) {
  if (picture.maxima[axes]) return picture.maxima[axes];
  const greatest = cut(picture, axes, 0);
  for (let index = 1; index < picture.shape[axes[1]]; index++) {
    const plane = cut(picture, axes, index);
    for (let i = 0; i < plane.length; i++) if (plane[i] > greatest[i]) greatest[i] = plane[i];
  }
  return (picture.maxima[axes] = greatest);
}

// The silhouettes of some regions in a projection, each with its `mask`, `area` and `outline`. They are kept.
function shadows(labels, axes, rows) {
  const [height, width] = [labels.shape[axes[0]], labels.shape[axes[2]]];
  const known = (labels.shadows[axes] ??= []);
  const lacking = rows.filter((row) => !known[row]);
  const masks = Array(65536).fill(null);
  for (const row of lacking) masks[row] = new Uint8Array(height * width);
  for (let index = 0; lacking.length && index < labels.shape[axes[1]]; index++) {
    const plane = cut(labels, axes, index);
    for (let i = 0; i < plane.length; i++) if (masks[plane[i]]) masks[plane[i]][i] = 1;
  }
  for (const row of lacking) {
    const mask = masks[row];
    known[row] = { row, mask, area: mask.reduce((a, b) => a + b, 0), outline: outlines(mask, width, 0.5).get(1) };
  }
  return rows.map((row) => known[row]).filter(({ area }) => area);
}

// Marching squares: a path around each label, in cells. It runs `reach` cells from the centres of the label's own
// cells, so that below 0.5 the outlines of two neighbours lie side by side.
function outlines(plane, width, reach) {
  const [paths, height] = [new Map(), plane.length / width];
  const at = (x, y) => (x < 0 || y < 0 || x >= width || y >= height ? 0 : plane[y * width + x]);
  const [dx, dy] = [[0, 1, 1, 0], [0, 0, 1, 1]];
  for (let y = -1; y < height; y++) {
    for (let x = -1; x < width; x++) {
      const [a, b, c, d] = [at(x, y), at(x + 1, y), at(x + 1, y + 1), at(x, y + 1)];
      if (a === b && b === c && c === d) continue;
      const corners = [a, b, c, d];
      const between = (own, other) => [x + 0.5 + dx[own] + reach * (dx[other] - dx[own]), y + 0.5 + dy[own] + reach * (dy[other] - dy[own])];
      // One line cuts off each stretch of corners that have the same label.
      corners.forEach((label, first) => {
        if (!label || corners[(first + 3) % 4] === label) return;
        let last = first;
        while (corners[(last + 1) % 4] === label) last = (last + 1) % 4;
        if (!paths.has(label)) paths.set(label, new Path2D());
        paths.get(label).moveTo(...between(first, (first + 3) % 4));
        paths.get(label).lineTo(...between(last, (last + 1) % 4));
      });
    }
  }
  return paths;
}
