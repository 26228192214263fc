// A scan's picture and its curves light up together.

function point(scan) {
  for (const shape of $$(".pointed")) shape.classList.remove("pointed");
  for (const shape of $$(`[data-scan="${scan}"]`)) shape.classList.add("pointed");
}

function layOut() {
  const view = data.views[$("#view").selectedIndex];
  for (const [index, svg] of $$(".organs .chart").entries()) {
    const lines = view.charts[index].filter(({ scan }) => scan === undefined || $("#singles").checked);
    const paths = chart(svg, lines, view.x, view.y);
    for (const [line, { scan }] of lines.entries()) if (scan !== undefined) paths[line].dataset.scan = scan;
  }
}

addEventListener("pointerover", ({ target }) => point(target.closest("[data-scan]")?.dataset.scan));
addEventListener("resize", layOut);
$("#view").onchange = $("#singles").onchange = layOut;
layOut();
