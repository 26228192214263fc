"""The figures of a result's lesions: `_stats.tsv` and `_stats.json` to read, and `_stats.npz` to go on from."""

from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np

from petseg._core import PetsegError
from petseg.io.paths import existing
from petseg.io.text.sidecar import write_json
from petseg.io.text.tables import write_tsv
from petseg.spots.findings import METHOD, NOTICE, Lesion, Lesions, Recipe
from petseg.spots.measures import Measures, Samples
from petseg.spots.percist import Conditions, Visit
from petseg.spots.references import Reference, measurable_level
from petseg.store import derivatives
from petseg.store.archives import narrow, read_archive, unpacking, write_archive
from petseg.store.contents import Contents

ENDINGS = ("stats.tsv", "stats.json", "stats.npz", "desc-doubtful_stats.tsv")

_NOTHING = Lesion("", None, Measures(0, 0, 0, 0, (0, 0, 0), (0, 0, 0)))
"""Its row gives the titles of a table that has no rows."""


def write_lesions(base: Path, contents: Contents) -> None:
    if (figures := contents.lesions) is None:
        return
    table, summary, archive, doubtful = (derivatives.file(base, ending) for ending in ENDINGS)
    titles = list(figures.row(_NOTHING))
    write_tsv(table, ["index", *titles], (_rounded(row).values() for row in figures.table))
    rows = ([*_rounded(figures.row(focus)).values(), focus.doubt] for focus in figures.doubtful)
    write_tsv(doubtful, [*titles, "doubt"], rows)
    units = "g/mL" if figures.is_suv else contents.curves.units
    described = derivatives.provenance(contents.segmentation.settings, units) | _summary(figures)
    write_json(summary, described | {"Warnings": list(contents.warnings)})

    recipe, samples = figures.recipe, figures.samples
    record = {
        "frames": [recipe.frames.start, recipe.frames.stop],
        "missing": recipe.missing,
        "set_aside": [focus._replace(measures=asdict(focus.measures)) for focus in figures.set_aside],  # type: ignore[arg-type]
        "visit": asdict(figures.visit),
        "baseline": figures.baseline and asdict(figures.baseline),
    }
    arrays = {"voxels": narrow(samples.voxels), "values": samples.values, "peaks": samples.peaks}
    arrays |= {} if recipe.factors is None else {"factors": recipe.factors}
    write_archive(archive, contents.segmentation.grid, record, arrays, [])


def read_lesions(base: Path, _: list[Path], contents: Contents) -> dict[str, Any]:
    if not (path := derivatives.file(base, "stats.npz")).exists():
        return {}
    cure = "Move it away, or run petseg lesions again."
    with unpacking(path, cure):
        archive = read_archive(path, cure)
        record, arrays, visit = archive.record, archive.arrays, _visit(archive.record["visit"])
        figures = Lesions(
            Recipe(range(*record["frames"]), arrays.get("factors"), record["missing"]),
            Samples(arrays["voxels"].astype(np.int64), arrays["values"], arrays["peaks"]),
            set_aside=tuple(
                Lesion(name, organ, _measures(found), why) for name, organ, found, why in record["set_aside"]
            ),
            references=visit.references,
            conditions=visit.conditions,
            baseline=record["baseline"] and _visit(record["baseline"]),
        )
    return {"lesions": figures.following(contents.segmentation, None)}


def baseline_file(place: str | Path) -> Path:
    """The label image of the lesions at `place`, which may hold other segmentations too."""
    path = existing(place)
    found = derivatives.bases(path, "dseg.nii.gz", *ENDINGS)
    if not (own := [base for base in found if derivatives.file(base, "stats.npz").exists()]):
        raise PetsegError(f"{path} holds no result named *_seg-{METHOD}_*. Run petseg lesions on the earlier scan.")
    if len(own) > 1:
        raise PetsegError(f"{path} holds the lesions of several scans. Give the _dseg.nii.gz of the baseline.")
    return derivatives.file(own[0], "dseg.nii.gz")


def _summary(figures: Lesions) -> dict[str, Any]:
    lean, response = figures.conditions.lean_share if figures.is_suv else None, figures.response
    references = {
        name: {"Voxel": one.voxel, "Size_mm": one.size_mm, "Mean": one.mean, "SD": one.sd}
        | ({"MeanSUL": lean * one.mean, "SDSUL": lean * one.sd} if lean else {})
        for name, one in figures.references.items()
    }
    summary = {
        "Notice": NOTICE,
        "Lesions": len(figures.found),
        "DoubtfulFoci": len(figures.doubtful),
        "TotalVolume_ml": figures.volume_ml,
        "TotalTLG": figures.tlg,
        "TotalTLGLean": lean * (figures.tlg or 0) if lean else None,
        "Dmax_mm": figures.dmax_mm,
        "References": references,
        "MeasurableFrom": measurable_level(figures.references),
    }
    return summary | ({"Response": asdict(response)} if response else {})


def _rounded(row: dict[str, Any]) -> dict[str, Any]:
    return {title: float(f"{cell:.6g}") if isinstance(cell, float) else cell for title, cell in row.items()}


def _measures(stored: dict[str, Any]) -> Measures:
    return replace(Measures(**stored), voxel=tuple(stored["voxel"]), centre_mm=tuple(stored["centre_mm"]))


def _visit(stored: dict[str, Any]) -> Visit:
    references = {
        name: Reference(tuple(one["voxel"]), tuple(one["size_mm"]), one["mean"], one["sd"])
        for name, one in stored["references"].items()
    }
    lesions = {name: _measures(one) for name, one in stored["lesions"].items()}
    return Visit(lesions, list(map(_measures, stored["others"])), references, Conditions(**stored["conditions"]))
