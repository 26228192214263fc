// Regions are chosen in a table, a picture, the legend or the chart, and all of these show them.

const entries = data.entries;
for (const row of $$("tr[data-entry]")) {
  Object.assign(entries[row.dataset.entry], { row, name: $("bdi", row).textContent, subject: row.dataset.subject });
}
const regions = new Map(entries.filter(({ rows }) => rows.length === 1).map((entry) => [entry.rows[0], entry]));
const regionAt = (row) => regions.get(row);
const isShown = ({ subject }) => !subject || !$("#subject") || subject === $("#subject").value;
const isCorrected = entries.some(({ fixed }) => fixed);
let chosen = [];

const projectedRows = () => [...new Set([...entries.filter(({ featured }) => featured), ...chosen].flatMap(({ rows }) => rows))];

// A region's colour in the pictures, and its emphasis: 0 hides it, 1 is ordinary, and more singles it out.
function look(row) {
  const { color = "#8892a0", featured, charted } = regionAt(row) ?? {};
  if (chosen.some(({ rows }) => rows.includes(row))) return { color, emphasis: 1.6, isFilled: true };
  const usual = featured ? 1 : $("#outlines").value === "all" ? 0.65 : 0;
  return { color, emphasis: chosen.length ? 0.45 * usual : usual, isFilled: charted };
}

function choose(entry, adding = false) {
  const others = adding ? chosen.filter((other) => other !== entry) : [];
  chosen = !entry || (adding && chosen.includes(entry)) ? others : [...others, entry];
  if (entry && !isShown(entry) && $$("#subject option").some(({ value }) => value === entry.subject)) $("#subject").value = entry.subject;
  show();
}

function visit(entry, event) {
  goTo(fromScan(entry.point));
  choose(entry, event.shiftKey);
}

function show() {
  for (const entry of entries) entry.row.classList.toggle("chosen", chosen.includes(entry));
  $("#chosen").textContent = chosen.map(({ name }) => name).join(", ");
  const listed = (wanted) => entries.filter((entry) => chosen.includes(entry) || (entry[wanted] && isShown(entry)));
  drawLegend(listed("featured"));
  if ($("#chart")) drawCurves(listed("charted"));
  else drawBars(listed("charted"));
  repaint();
}

function chip(entry) {
  const button = Object.assign(document.createElement("button"), { textContent: entry.name.replace(`_subject${entry.subject}`, "") });
  button.style.setProperty("--color", entry.color);
  button.ariaPressed = chosen.includes(entry);
  button.onclick = (event) => visit(entry, event);
  return button;
}

// Hot spots go by their numbers alone.
function drawLegend(shown) {
  const spots = shown.filter(({ kind }) => kind === "spot").map(chip);
  for (const button of spots) button.textContent = (button.ariaLabel = button.textContent).replace("hot_spot_", "");
  const title = Object.assign(document.createElement("span"), { textContent: "Hot spots:" });
  $("#legend").replaceChildren(...shown.filter(({ kind }) => kind !== "spot").map(chip), ...(spots.length ? [title, ...spots] : []));
}

// The entries to which a chart is scaled: the chosen ones, or else all but urine.
function scaling(shown) {
  const tissues = shown.filter(({ urine }) => !urine);
  return chosen.length ? chosen : tissues.length ? tissues : shown;
}

function drawCurves(shown) {
  const scaled = scaling(shown);
  const lines = shown.flatMap((entry) => {
    const { name, color, raw, fixed } = entry;
    const line = { times: data.times, name, color, offScale: !scaled.includes(entry), onclick: (event) => visit(entry, event) };
    const faint = chosen.length && !chosen.includes(entry) ? "minor" : "";
    const measured = { ...line, values: raw, kind: `${faint} ${isCorrected ? "raw" : ""}` };
    return !fixed ? [measured] : [...(chosen.includes(entry) ? [measured] : []), { ...line, values: fixed, kind: faint }];
  });
  const note = !isCorrected ? "" : chosen.length ? ", corrected; raw is dashed" : ", corrected";
  chart($("#chart"), lines, data.x, data.y + note, { stretch: $("#stretch").checked });
}

function drawBars(shown) {
  const longest = Math.max(...scaling(shown).map(({ mean }) => mean), ...shown.filter(({ urine }) => !urine).map(({ mean }) => mean));
  const bars = shown.map((entry) => {
    const [button, bar] = [chip(entry), document.createElement("span")];
    button.style.setProperty("--share", clamp(entry.mean / longest || 0, 0, 1));
    bar.textContent = (entry.mean > longest ? "» " : "") + (entry.mean?.toLocaleString("en", { maximumSignificantDigits: 3 }) ?? "–");
    button.append(bar);
    return button;
  });
  const title = `Mean ${data.y.replace("Activity", "activity")}${isCorrected ? ", corrected" : ""}`;
  $("#bars").replaceChildren(bars.length ? title : "", ...bars);
}

function drawSparklines() {
  const warp = $("#stretch").checked ? Math.sqrt : (share) => share;
  const [first, last] = [data.times[0], data.times.at(-1)];
  for (const { row, raw, fixed } of entries) {
    const [svg, y] = [$(".spark", row), scale([...raw, ...(fixed ?? [])], 80, 0)];
    const point = (value, i) => `${Math.round(300 * warp((data.times[i] - first) / (last - first) || 0))} ${y.at(value)}`;
    svg.replaceChildren();
    draw(svg, "path", { d: pathThrough(raw, point), class: fixed ? "raw" : "" });
    if (fixed) draw(svg, "path", { d: pathThrough(fixed, point) });
  }
}

// Where the clipboard is closed to a page, the text is at least selected.
function copy(element) {
  getSelection().selectAllChildren(element);
  return navigator.clipboard?.writeText(element.textContent).then(() => true, () => false);
}

for (const entry of entries) {
  entry.row.onclick = (event) => {
    if (event.target.matches("code")) return;
    visit(entry, event);
    if (!event.shiftKey) $("#overview").scrollIntoView({ block: "nearest" });
  };
  entry.row.onkeydown = (event) => event.key === "Enter" && entry.row.onclick(event);
}
for (const code of $$("code")) code.onclick = async (event) => tip(event, (await copy(code)) && "Copied");
for (const code of $$("code")) code.onpointerleave = tip;
$("#copy").onclick = async () => (await copy($("#paragraph"))) && ($("#copy").textContent = "Copied");
$("#filter")?.addEventListener("input", ({ target }) => {
  const sought = target.value.trim().toLowerCase();
  for (const { row, name } of entries) row.hidden = !name.toLowerCase().includes(sought);
  for (const folded of $$("#other-regions details")) folded.open = Boolean(sought);
});
$("#subject")?.addEventListener("input", () => choose(null));
$("#stretch")?.addEventListener("input", () => (show(), drawSparklines()));
addEventListener("keydown", (event) => event.key === "Escape" && choose(null));
addEventListener("resize", show);
if ($("#stretch")) drawSparklines();
startSlices().then(show);
