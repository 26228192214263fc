// What both pages need: the tooltip, charts and sortable tables. Users' text is only ever set as textContent.

const $ = (selector, within = document) => within.querySelector(selector);
const $$ = (selector, within = document) => [...within.querySelectorAll(selector)];
const data = JSON.parse($("#data").textContent);

function tip(event, text) {
  const box = $("#tip");
  box.hidden = !text;
  box.textContent = text || "";
  box.style.left = `${Math.min(event.clientX + 14, innerWidth - box.offsetWidth - 20)}px`;
  box.style.top = `${event.clientY + 14}px`;
}

function draw(parent, tag, attributes, text = "") {
  const shape = parent.appendChild(document.createElementNS(parent.namespaceURI, tag));
  for (const [name, value] of Object.entries(attributes)) shape.setAttribute(name, value);
  shape.textContent = text;
  return shape;
}

// An axis from zero, or from below it, with round ticks. To `stretch` its start, it follows the square root.
function scale(values, from, to, stretch = false) {
  const low = values.reduce((a, b) => Math.min(a, b ?? 0), 0);
  const high = values.reduce((a, b) => Math.max(a, b ?? 0), 0) || 1;
  const decade = 10 ** Math.floor(Math.log10((high - low) / 6));
  const step = [1, 2, 5, 10].map((factor) => factor * decade).find((size) => (high - low) / size <= 6.01);
  const end = Math.ceil(high / step) * step;
  const ticks = stretch && !low ? [step / 10, step / 2] : [];
  for (let n = Math.ceil(low / step); n * step <= end + step / 2; n++) ticks.push(n * step + 0);
  const share = (value) => (value - low) / (end - low);
  return { ticks, at: (value) => (from + (stretch ? Math.sqrt(share(value)) : share(value)) * (to - from)).toFixed(1) };
}

// A point after a gap begins with a step of no length, so that it shows even alone.
function pathThrough(values, point) {
  return values.map((v, i) => (v === null ? "" : values[i - 1] == null ? `M${point(v, i)}h0` : `L${point(v, i)}`)).join("");
}

// Each line has times, values and a color. It may have a name, a class as `kind` and an onclick, and be `offScale`,
// so that it is cut off at the top. Returns their paths.
function chart(svg, lines, xTitle, yTitle, { stretch = false } = {}) {
  const { width, height } = svg.getBoundingClientRect();
  const [left, right, top, bottom] = [48, width - 14, 30, height - 40];
  svg.replaceChildren();
  svg.setAttribute("viewBox", `0 0 ${width} ${height}`);
  const x = scale(lines.flatMap((line) => line.times), left, right, stretch);
  const y = scale(lines.flatMap((line) => (line.offScale ? [] : line.values)), bottom, top);
  const short = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 }).format;
  for (const tick of y.ticks) {
    draw(svg, "line", { x1: left, x2: right, y1: y.at(tick), y2: y.at(tick) });
    draw(svg, "text", { x: left - 8, y: y.at(tick), dy: 4, "text-anchor": "end" }, short(tick));
  }
  for (const tick of x.ticks) draw(svg, "text", { x: x.at(tick), y: bottom + 17, "text-anchor": "middle" }, short(tick));
  draw(svg, "text", { x: (left + right) / 2, y: height - 5, "text-anchor": "middle" }, xTitle);
  draw(svg, "text", { x: 8, y: 13 }, yTitle);
  const box = [0, top - 6, width, Math.max(bottom - top + 12, 0)];
  const plot = draw(svg, "svg", { y: box[1], width, height: box[3], viewBox: box.join(" ") });
  return lines.map(({ times, values, color, name, onclick, kind = "" }) => {
    const d = pathThrough(values, (value, i) => `${x.at(times[i])} ${y.at(value)}`);
    const path = draw(plot, "path", { d, stroke: color, class: values.length > 1 ? kind : `${kind} dot` });
    path.onpointermove = (event) => tip(event, name);
    path.onpointerleave = tip;
    path.onclick = onclick;
    return path;
  });
}

const collator = new Intl.Collator("en", { numeric: true });
for (const button of $$(".sortable th button")) {
  const heading = button.closest("th");
  heading.onclick = () => {
    const body = heading.closest("table").tBodies[0];
    const sign = heading.ariaSort === "ascending" ? -1 : 1;
    for (const other of heading.parentNode.cells) other.ariaSort = null;
    heading.ariaSort = sign > 0 ? "ascending" : "descending";
    const order = (...rows) => {
      const cells = rows.map((row) => row.cells[heading.cellIndex]);
      if (!heading.matches(".number")) return sign * collator.compare(cells[0].textContent, cells[1].textContent);
      const [a, b] = cells.map((cell) => parseFloat(cell.dataset.value));
      return isNaN(a) - isNaN(b) || sign * (a - b) || 0;
    };
    body.append(...[...body.rows].sort(order));
  };
}
