"""A result as one HTML page that needs no other file and no network."""

import shlex
from itertools import groupby
from typing import Any

import numpy as np

from petseg._base.units import SUV_UNITS
from petseg.model.editing.picking import inner_voxels
from petseg.model.edits import voxel
from petseg.organs.names import NAMES
from petseg.report import blood, charts, fits, lesions, listing, markup, methods, text, volumes
from petseg.report.findings import Findings
from petseg.report.scene import Scene

# The images get what the rest of the page leaves, within these bounds.
_PAGE_BYTES = 9_500_000
_IMAGE_BYTES = (200_000, 5_000_000)
_IMAGES_PLACE = '<script id="volumes" type="application/json">'
_EVIDENCE = {
    "seen": "It stands out from the tissue around it.",
    "inferred": "It was placed from its neighbours, and is not seen by itself.",
    "cut_off": "Part of it is out of view.",
    "named": "It was named by hand or from a label image.",
}


def html(result: Findings) -> str:
    """The report that `Result.save` writes."""
    scene, curves = Scene(result), result.curves
    rows, axis = _rows(result, scene), charts.time_axis(curves)
    groups = [
        (kind, listing.TITLES[kind], list(members)) for kind, members in groupby(rows, lambda row: row["entry"].kind)
    ]
    page = markup.render(
        "report.html",
        name=result.name,
        facts=_facts(result, scene),
        warnings=[*(() if result.overview else scene.overview.warnings), *text.warnings_of(result)],
        planes=scene.planes,
        views=scene.views,
        pictures=scene.overview.pictures,
        basis=scene.orientation.basis,
        groups=groups,
        subjects=list(dict.fromkeys(entry.subject for entry in scene.listing.charted if entry.subject)),
        evidence=_EVIDENCE,
        unlisted=len(curves.labels) - len(scene.listing.regions),
        units="SUV" if curves.units == SUV_UNITS else curves.units,
        dynamic=len(curves.values) > 1,
        timed=curves.timing is not None,
        corrected=result.correction is not None,
        lesions=lesions.section(result),
        models=[section for section in (blood.section(result), fits.section(result)) if section],
        methods=methods.methods_paragraph(result),
        data={
            "times": charts.plain(charts.thinned(axis.values, len(rows))),
            "x": axis.title,
            "y": charts.activity_title(curves.units),
            "entries": [row["data"] for row in rows],
            "planes": {plane.name: [plane.axes, scene.orientation.sides(plane)] for plane in scene.planes},
            "start": _start(scene),
        },
    )
    images = volumes.packed(scene, int(np.clip(_PAGE_BYTES - len(page.encode()), *_IMAGE_BYTES)))
    return page.replace(_IMAGES_PLACE, _IMAGES_PLACE + markup.script_json(images))


def _facts(result: Findings, scene: Scene) -> dict[str, Any]:
    curves, grid, correction = result.curves, result.segmentation.grid, result.correction
    facts = {
        "Tracer": text.tracer(curves.metadata),
        "Values": "SUV" if curves.units == SUV_UNITS else curves.units,
        "Organs": sum(entry.kind == "organ" and not entry.is_part for entry in scene.listing.entries),
        "Regions": len(curves.labels),
        "Method": result.segmentation.settings.get("method"),
        "Frames": len(curves.values),
        "Duration": curves.timing and text.duration(curves.timing.end[-1] - curves.timing.start[0]),
        "Matrix": text.product(grid.shape),
        "Voxel": f"{text.product(grid.voxel_mm)} mm",
        "Correction": correction and f"{correction.options.method}, {correction.options}",
    }
    return {name: value for name, value in facts.items() if value}


def _start(scene: Scene) -> list[int]:
    """The voxel at which the slices first cross: where they cut most of the featured regions."""
    merits = (scene.merit(axis) for axis in range(3))
    return [
        length // 2 if merit is None else int(merit.argmax() * step)
        for merit, length, step in zip(merits, scene.labels.shape, scene.rows.step, strict=True)
    ]


def _rows(result: Findings, scene: Scene) -> list[dict[str, Any]]:
    """For each entry, what its line of a table shows, and under "data" what the scripts need."""
    segmentation, correction, entries = result.segmentation, result.correction, scene.listing.entries
    raw = listing.measured(result.curves, entries)
    fixed = listing.measured(correction.curves, entries) if correction else [None] * len(entries)
    volumes_ml = dict(zip(result.curves.labels, result.curves.volumes_mm3 / 1000, strict=True))
    numbers = {entry.labels[0]: number for number, entry in enumerate(scene.listing.regions, 1)}
    points = inner_voxels(segmentation) if entries else {}
    featured, charted = set(scene.listing.featured), set(scene.listing.charted)
    rows: list[dict[str, Any]] = []
    for entry, plain, corrected in zip(entries, raw, fixed, strict=True):
        assert plain
        first = entry.labels[0]
        qualities = [correction.quality[n] for n in entry.labels if n in correction.quality] if correction else []
        doubts = [f"{q.name}: {q.reason}" if entry.is_whole else q.reason for q in qualities if q.reason]
        whole_colour = entry.is_whole and NAMES.get(segmentation.organ(first) or "")
        data = {
            "color": whole_colour.color if whole_colour else scene.colours[first],
            "rows": [numbers[label] for label in entry.labels],
            "point": points[first],
            "featured": entry in featured,
            "charted": entry in charted,
            "kind": entry.kind,
            "urine": entry.holds_urine,
            "mean": charts.plain(np.array([(corrected or plain)[1]]))[0],
            "raw": charts.plain(charts.thinned(plain[0], len(entries))),
            "fixed": corrected and charts.plain(charts.thinned(corrected[0], len(entries))),
        }
        rows.append(
            {
                "number": len(rows),
                "entry": entry,
                "ml": sum(volumes_ml[label] for label in entry.labels),
                "mean": plain[1],
                "last": plain[0][-1],
                "corrected": corrected and corrected[1],
                "quality": qualities[0] if qualities and not entry.is_whole else None,
                "doubt": text.shortened("; ".join(doubts), 200),
                "paste": shlex.quote(entry.name) if entry.is_whole else voxel(*points[first]),
                "data": data,
            }
        )
    return rows
