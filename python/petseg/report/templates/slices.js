// The projection and the three slices, which cross at `state.point`. report.js says which regions are chosen.

const state = { point: [...data.start], centre: scene.shape.map((length) => length / 2), picture: null, labels: null };
const panes = $$("#bench figure").map((figure) => {
  return { figure, canvas: $("canvas", figure), slider: $("input", figure), isProjection: !figure.dataset.plane };
});
const planeOf = (pane) => data.planes[pane.figure.dataset.plane ?? $("#view").value];
const extent = (axis) => scene.shape[axis] * scene.mm[axis];
const scanIndex = (axis, index) => scene.axes[axis].first + scene.axes[axis].way * index;
const fromScan = (voxel) => scene.axes.map(({ axis, first, way }) => (voxel[axis] - first) * way);
const toScan = (point) => [0, 1, 2].map((wanted) => scene.axes.findIndex(({ axis }) => axis === wanted)).map((axis) => scanIndex(axis, point[axis]));

// From voxels to the canvas's CSS pixels. A picture that is larger than its pane is kept from leaving it.
function placement(pane) {
  const [[down, , across]] = planeOf(pane);
  const size = [pane.canvas.clientWidth, pane.canvas.clientHeight];
  const perMm = 2 ** $("#zoom").value * Math.min(size[0] / extent(across), size[1] / extent(down));
  const shift = [across, down].map((axis, i) => {
    const slack = size[i] - perMm * extent(axis);
    return slack >= 0 ? slack / 2 : clamp(size[i] / 2 - state.centre[axis] * scene.mm[axis] * perMm, slack, 0);
  });
  return { perMm, matrix: new DOMMatrix([perMm * scene.mm[across], 0, 0, perMm * scene.mm[down], ...shift]) };
}

function greys() {
  const [low, high] = [$("#low").valueAsNumber || 0, $("#high").valueAsNumber || 0];
  return state.picture.levels.map((level) => {
    const share = clamp((level - low) / (high - low) || 0, 0, 1) ** ($("#root").checked ? 0.5 : 1);
    return 0x010101 * Math.round(255 * ($("#invert").checked ? 1 - share : share)) + 0xff000000;
  });
}

function paint(pane, shades) {
  const { canvas, isProjection } = pane;
  const [axes, sides] = planeOf(pane);
  const [down, into, across] = axes;
  const { picture, labels, point } = state;
  Object.assign(canvas, { width: canvas.clientWidth * devicePixelRatio, height: canvas.clientHeight * devicePixelRatio });
  const context = canvas.getContext("2d");
  const { matrix, perMm } = placement(pane);
  const cells = ({ start, step }) => matrix.translate(start[across], start[down]).scale(step[across], step[down]);
  const stamp = (volume, values, colours, opacity = 1) => {
    const sheet = blank(volume.shape[across], volume.shape[down]);
    const image = new ImageData(sheet.width, sheet.height);
    const pixels = new Uint32Array(image.data.buffer);
    for (let i = 0; i < values.length; i++) pixels[i] = colours[values[i]];
    sheet.getContext("2d").putImageData(image, 0, 0);
    const { a, d, e, f } = cells(volume);
    context.globalAlpha = opacity;
    context.drawImage(sheet, e, f, a * sheet.width, d * sheet.height);
  };
  const stroke = (outline, row) => {
    const path = new Path2D();
    path.addPath(outline, cells(labels));
    const { color, emphasis } = look(row);
    Object.assign(context, { strokeStyle: color, lineWidth: emphasis > 1 ? 2.2 : 1.3, globalAlpha: Math.min(emphasis, 1) });
    if (emphasis) context.stroke(path);
  };
  context.scale(devicePixelRatio, devicePixelRatio);
  Object.assign(context, { lineCap: "round", imageSmoothingQuality: "high" });
  stamp(picture, isProjection ? maximum(picture, axes) : cut(picture, axes, cell(picture, into, point[into])), shades);
  if ($("#outlines").value !== "none" && isProjection) {
    for (const { row, mask, area, outline } of projected(axes)) {
      const { color, emphasis, isFilled } = look(row);
      const tint = 0xff000000 + parseInt(color.slice(5, 7) + color.slice(3, 5) + color.slice(1, 3), 16);
      if (isFilled) stamp(labels, mask, [0, tint], (area > mask.length / 5 ? 0.08 : 0.3) * emphasis);
      stroke(outline, row);
    }
  } else if ($("#outlines").value !== "none") {
    const plane = cut(labels, axes, cell(labels, into, point[into]));
    const paths = [...outlines(plane, labels.shape[across], Math.max(0.5 - 0.6 / cells(labels).a, 0.2))];
    for (const [row, outline] of paths.sort(([a], [b]) => look(a).emphasis - look(b).emphasis)) stroke(outline, row);
  }
  annotate(context, canvas, matrix.transformPoint({ x: point[across] + 0.5, y: point[down] + 0.5 }), sides, perMm);
  if (isProjection) return numberSubjects(context, matrix, axes);
  Object.assign(pane.slider, { max: scene.shape[into] - 1, value: point[into] });
  $("output", pane.figure).textContent = `${pane.figure.dataset.plane}, ${"xyz"[scene.axes[into].axis]} = ${scanIndex(into, point[into])}`;
}

// The silhouettes in a projection, from the largest to the smallest.
const projected = (axes) => shadows(state.labels, axes, projectedRows()).sort((a, b) => b.area - a.area);

// Where there are several animals, each one's number stands on its first organ.
function numberSubjects(context, matrix, [down, , across]) {
  Object.assign(context, { font: "bold 15px sans-serif", textAlign: "center" });
  for (const { value } of $$("#subject option")) {
    const point = fromScan(data.entries.find(({ subject }) => subject === value).point);
    const { x, y } = matrix.transformPoint({ x: point[across] + 0.5, y: point[down] + 0.5 });
    context.fillText(value, x, y);
  }
}

// The crosshair, the sides and a scale bar.
function annotate(context, { clientWidth: width, clientHeight: height }, { x, y }, sides, perMm) {
  const ink = $("#invert").checked ? "#222" : "#fff";
  Object.assign(context, { globalAlpha: 0.85, strokeStyle: ink, fillStyle: ink, lineWidth: 1, font: "bold 12px sans-serif" });
  const decade = 10 ** Math.floor(Math.log10(width / 4 / perMm));
  const mm = +(decade * [5, 2, 1].find((factor) => factor * decade * perMm <= width / 3.99)).toPrecision(1);
  const ticks = [[1, 0], [-1, 0], [0, 1], [0, -1]].map(([u, v]) => `M${x + 6 * u} ${y + 6 * v}l${9 * u} ${9 * v}`);
  context.stroke(new Path2D(`${ticks.join("")}M6 ${height - 5}h${mm * perMm}`));
  context.fillText(sides[0], 6, 15);
  context.fillText(sides[1], width - 6 - context.measureText(sides[1]).width, 15);
  context.font = "10px sans-serif";
  context.fillText(`${mm} mm`, 6, height - 9);
}

function repaint() {
  if (!state.picture) return;
  const shades = greys();
  $("#bench").classList.toggle("inverted", $("#invert").checked);
  for (const pane of panes) if (pane.canvas.clientWidth && pane.canvas.clientHeight) paint(pane, shades);
  $("#point").textContent = `voxel:${toScan(state.point)}`;
  $("#value").textContent = describe(state.point);
}

// The region and the activity at a point. The picture was compressed, so two digits are all that it knows.
function describe(point) {
  const code = valueAt(state.picture, point);
  const value = `${code === 255 ? "≥" : "≈"} ${Number(state.picture.levels[code].toPrecision(2)).toLocaleString("en", { maximumSignificantDigits: 2 })}`;
  return `${regionAt(valueAt(state.labels, point))?.name ?? "no listed region"}, ${data.y} ${value}`;
}

// The voxel under the pointer. In a projection it is the hottest on the ray, within the smallest region outlined there.
function pointAt(pane, { offsetX, offsetY }) {
  const [axes] = planeOf(pane);
  const [down, into, across] = axes;
  const { x, y } = placement(pane).matrix.inverse().transformPoint({ x: offsetX, y: offsetY });
  const point = state.point.with(across, clamp(Math.floor(x), 0, scene.shape[across] - 1)).with(down, clamp(Math.floor(y), 0, scene.shape[down] - 1));
  if (!pane.isProjection) return point;
  const { labels, picture } = state;
  const pixel = cell(labels, down, point[down]) * labels.shape[across] + cell(labels, across, point[across]);
  const row = $("#outlines").value === "none" ? null : projected(axes).findLast(({ mask }) => mask[pixel])?.row;
  const ray = Array.from({ length: scene.shape[into] }, (_, depth) => point.with(into, depth));
  const merit = (voxel) => valueAt(picture, voxel) + 256 * (valueAt(labels, voxel) === row);
  return ray.reduce((best, voxel) => (merit(voxel) > merit(best) ? voxel : best));
}

function goTo(point) {
  state.point = point.map((index, axis) => clamp(index, 0, scene.shape[axis] - 1));
  state.centre = state.point.map((index) => index + 0.5);
}

function advance(pane, slices) {
  const into = planeOf(pane)[0][1];
  moveAlong(into, state.point[into] + slices);
}

function moveAlong(axis, index) {
  state.point[axis] = clamp(index, 0, scene.shape[axis] - 1);
  state.centre[axis] = state.point[axis] + 0.5;
  repaint();
}

function enliven(pane) {
  const { canvas, slider } = pane;
  canvas.oncontextmenu = (event) => event.preventDefault();
  canvas.onpointerleave = tip;
  canvas.onpointerdown = (event) => {
    if (event.button) return;
    const [down, into, across] = planeOf(pane)[0];
    state.point = pointAt(pane, event);
    // The other planes follow, while this one stays under the pointer.
    for (const axis of +$("#zoom").value ? [into] : [down, into, across]) state.centre[axis] = state.point[axis] + 0.5;
    choose(regionAt(valueAt(state.labels, state.point)), event.shiftKey);
  };
  canvas.onpointermove = (event) => {
    const [[down, , across], { matrix }] = [planeOf(pane)[0], placement(pane)];
    if (event.buttons === 1) state.point = pointAt(pane, event);
    if (event.buttons > 1) {
      const middle = matrix.inverse().transformPoint({ x: canvas.clientWidth / 2 - event.movementX, y: canvas.clientHeight / 2 - event.movementY });
      [state.centre[across], state.centre[down]] = [middle.x, middle.y];
    }
    if (event.buttons) repaint();
    tip(event, describe(pointAt(pane, event)));
  };
  canvas.onwheel = (event) => {
    const way = Math.sign(event.deltaY);
    if (event.ctrlKey || event.metaKey) {
      if (!+$("#zoom").value) state.centre = pointAt(pane, event).map((index) => index + 0.5);
      $("#zoom").value -= way / 5;
      repaint();
    } else if (slider) advance(pane, way);
    else return;
    event.preventDefault();
  };
  if (!slider) return;
  slider.oninput = () => moveAlong(planeOf(pane)[0][1], slider.valueAsNumber);
  canvas.onkeydown = (event) => {
    const slices = { ArrowUp: -1, ArrowDown: 1, PageUp: -10, PageDown: 10 }[event.key];
    if (slices) advance(pane, slices), event.preventDefault();
  };
}

function setWindow(high) {
  $("#high").value = high;
  $("#level").value = state.picture.levels.findLastIndex((level) => level <= high);
}

async function showFrames() {
  const picture = scene.pictures[$("#frames").selectedIndex];
  await (picture.unpacked ??= unpackPicture(picture));
  if (picture !== scene.pictures[$("#frames").selectedIndex]) return;
  state.picture = picture;
  $("#low").value = 0;
  setWindow(picture.white);
  repaint();
}

// Each pane is as wide as its picture asks, so that the upright ones share a scale.
function sizePanes() {
  const aspect = (pane) => clamp(extent(planeOf(pane)[0][2]) / extent(planeOf(pane)[0][0]), 0.3, 1.2);
  const upright = panes.filter((pane) => pane.figure.dataset.plane !== "Transaxial" || panes.length < 4);
  $("#bench").style.setProperty("--columns", upright.map((pane) => `${aspect(pane) * 10}fr`).join(" "));
  $("#bench").classList.toggle("whole", panes.length === 4);
}

async function startSlices() {
  sizePanes();
  state.labels = await unpackLabels(scene.labels);
  await showFrames();
  panes.forEach(enliven);
  for (const id of ["low", "root", "invert", "outlines", "zoom"]) $(`#${id}`).oninput = repaint;
  $("#view").onchange = () => (sizePanes(), repaint());
  $("#frames").onchange = showFrames;
  $("#level").oninput = ({ target }) => (($("#high").value = +state.picture.levels[target.value].toPrecision(3)), repaint());
  $("#high").oninput = () => (($("#level").value = state.picture.levels.findLastIndex((level) => level <= $("#high").value)), repaint());
  $("#controls").onsubmit = (event) => event.preventDefault();
  $("#reset").onclick = () => ($("#controls").reset(), goTo(data.start), choose(null), showFrames());
  $("#bench").dataset.ready = "";
}
