"""A result as one HTML page that needs no other file and no network."""

from typing import Any

import numpy as np
from PIL import Image

from petseg._base.arrays import Doubles
from petseg.report import charts, markup, text
from petseg.report.findings import Findings
from petseg.report.scene import Panel, Plane, Scene, ruler_mm

_SLICES = {"Coronal": 4, "Sagittal": 2, "Transaxial": 8}
# With the limits on regions, points and JPEG images, these keep the worst page under 10 MB.
_SHADOW_PIXELS = 3_000_000
_LOOKUP_CHARACTERS = 80_000


def html(result: Findings) -> str:
    """The report that `Result.save` writes."""
    scene, curves, grid = Scene(result), result.curves, result.segmentation.grid
    axis = charts.time_axis(curves)
    times = charts.thinned(axis.values, len(scene.listed))
    projections = scene.projections()
    rows = _rows(result, scene, times)
    slices = [[_panel(panel, scene) for panel in scene.slices(plane, _SLICES[plane.name])] for plane in scene.planes]
    facts = {
        "Regions": len(curves.labels),
        "Method": result.segmentation.settings.get("method"),
        "Frames": len(curves.values),
        "Duration": curves.timing and text.duration(curves.timing.end[-1] - curves.timing.start[0]),
        "Matrix": text.product(grid.shape),
        "Voxel": f"{text.product(grid.voxel_mm)} mm",
        "Correction": result.correction and result.correction.options.method,
        "Condition number": result.correction and text.figure(result.correction.condition_number),
    }
    chart = {"times": charts.plain(times), "x": axis.title, "y": charts.activity_title(curves.units)}
    warnings = [*(() if result.overview else scene.overview.warnings), *text.warnings_of(result)]
    return markup.render(
        "report.html",
        name=result.name,
        facts={name: value for name, value in facts.items() if value},
        warnings=warnings,
        projections=[_panel(panel, scene) for panel in projections],
        slices=[[panel for plane in slices[:2] for panel in plane], *slices[2:]],
        backdrops=[_backdrop(panel) for panel in projections[: len(scene.views)]],
        ramp=[scene.overview.top * share**2 for share in (0, 0.5, 1)],
        units=curves.units,
        # Named regions first, and then the most active.
        rows=sorted(rows, key=lambda row: 0 if row["label"] in result.segmentation.names else 1 / (row["rank"] + 1)),
        unlisted=len(curves.labels) - len(rows),
        dynamic=len(curves.values) > 1,
        corrected=result.correction is not None,
        methods=text.methods_paragraph(result),
        data=chart | {"regions": [{key: row[key] for key in ("name", "color", "ml", "raw", "fixed")} for row in rows]},
    )


def _rows(result: Findings, scene: Scene, times: Doubles) -> list[dict[str, Any]]:
    curves, correction = result.curves, result.correction
    measured, means = charts.thinned(curves.values, len(scene.listed)), curves.means
    corrected = {}
    if correction:
        fixed = correction.curves
        columns = zip(charts.thinned(fixed.values, len(scene.listed)).T, fixed.means, strict=True)
        corrected = dict(zip(fixed.labels, columns, strict=True))
    peaks = np.fmax.reduce(curves.values, axis=0)
    ranks = np.nan_to_num(means).argsort(kind="stable").argsort()
    shadows = zip(*(_shadows(scene, plane) for plane in scene.views), strict=True)
    rows: list[dict[str, Any]] = []
    for column, label, shadow in zip(scene.columns, scene.listed, shadows, strict=True):
        curve, mean = corrected.get(label, (None, None))
        rows.append(
            {
                "row": len(rows),
                "label": label,
                "rank": ranks[column],
                "name": curves.names[column],
                "color": result.segmentation.color(label),
                "shadows": shadow,
                "ml": curves.volumes_mm3[column] / 1000,
                "mean": means[column],
                "peak": peaks[column],
                "corrected_mean": mean,
                "quality": correction.quality.get(label) if correction else None,
                "raw": charts.plain(measured[:, column]),
                "fixed": None if curve is None else charts.plain(curve),
                "paths": charts.sparklines(times, [measured[:, column], *([] if curve is None else [curve])]),
            }
        )
    return rows


def _shadows(scene: Scene, plane: Plane) -> list[dict[str, Any]]:
    """Each region's silhouette in its colour, and its place in percent of the projection."""
    rows, columns = scene.shadow_shape(plane)
    step = int(np.ceil(np.sqrt(sum(s.thickness.size for s in scene.shadows[plane]) / _SHADOW_PIXELS))) or 1
    found = []
    for label, (top, left, thickness) in zip(scene.listed, scene.shadows[plane], strict=True):
        image = Image.fromarray(np.ceil(3 * np.sqrt(thickness[::step, ::step])).astype(np.uint8))
        image.putpalette(bytes.fromhex(scene.segmentation.color(label)[1:7]) * 4)
        place = 100 * np.array([left, top, *thickness.shape[::-1]]) / (columns, rows, columns, rows)
        source = markup.png(image, bits=2, transparency=bytes([0, 130, 205, 255]))
        found.append({"source": source, "place": place.round(2).tolist(), "small": place[2] * place[3] < 60})
    return found


def _backdrop(panel: Panel) -> dict[str, Any]:
    image = panel.image.reduce(2).point(lambda value: value * 3 // 4)
    return {"source": markup.jpeg(image), "size": panel.size_mm, "sides": panel.sides}


def _panel(panel: Panel, scene: Scene) -> dict[str, Any]:
    ruler = ruler_mm(panel.size_mm[0])
    return {
        "source": markup.jpeg(panel.image),
        "caption": panel.caption,
        "sides": panel.sides,
        "size": panel.size_mm,
        "ruler": (ruler, round(100 * ruler / panel.size_mm[0], 2)),
        "lookup": None if panel.labels is None or not scene.listed else _lookup(panel.labels, scene.listed),
    }


def _lookup(labels: np.ndarray, listed: list[int]) -> str:
    """An image from which the page reads what is under the pointer: red + 256 * green is the row, from 1."""
    rows = np.searchsorted(listed, labels)
    numbers = (rows + 1) * (np.take(listed, rows, mode="clip") == labels)
    if len(listed) < 256:
        image = Image.fromarray(numbers.astype(np.uint8, order="C"))
        image.putpalette(bytes(value for red in range(256) for value in (red, 0, 0)))
    else:
        image = Image.fromarray(np.dstack([numbers % 256, numbers // 256, 0 * numbers]).astype(np.uint8))
    source = markup.png(image)
    return source if len(source) <= _LOOKUP_CHARACTERS else _lookup(labels[::2, ::2], listed)
