"""The files of an input function, in a result or on their own."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from petseg._base.arrays import Box
from petseg._core import PetsegError
from petseg.io.images.nifti import write_frames, write_labels
from petseg.io.images.scans import load_scan
from petseg.io.labels.loading import load_labels
from petseg.io.text.blood import load_blood, write_blood
from petseg.io.text.sidecar import read_json
from petseg.io.text.tables import read_table
from petseg.kinetics.input_function.curve import InputFunction
from petseg.model.segmentation import Segmentation
from petseg.store import corrections, derivatives
from petseg.store.contents import Contents

__all__ = ["ENDINGS", "read_input_functions", "write_input_function", "write_input_functions"]

TABLE = "inputfunction.tsv"
_FILES = (TABLE, "inputfunction.json", "inputfunction.bld", "bloodpool.nii.gz", "firstpass.nii.gz")
ENDINGS = (*_FILES, *(f"desc-subject*_{ending}" for ending in _FILES))


def write_input_functions(base: Path, contents: Contents) -> None:
    """Each subject's curve, with the voxels that were averaged and the image that they were chosen in."""
    for found in contents.input_functions:
        own = base if found.subject is None else derivatives.file(base, f"desc-subject{found.subject}")
        write_input_function(own, found)
        if found.backdrop is not None:
            grid = found.voxels.grid.cropped(found.box)
            write_labels(derivatives.file(own, "bloodpool.nii.gz"), found.voxels.labels[found.box].astype("u1"), grid)
            write_frames(derivatives.file(own, "firstpass.nii.gz"), [found.backdrop], grid, None)


def write_input_function(base: Path, found: InputFunction) -> None:
    """Write the curve as a BIDS table with its JSON, and in PMOD's format."""
    uncorrected = np.full(len(found.blood.times), np.nan)
    uncorrected[found.rows] = found.uncorrected
    sidecar = derivatives.provenance(found.voxels.settings, found.blood.units) | found.facts
    sidecar |= {"ShowsBolus": found.shows_bolus, "Warnings": list(found.notes)}
    if found.subject is not None:
        sidecar["Subject"] = found.subject
    if found.correction:
        sidecar |= corrections.describe(found.correction)
    write_blood(derivatives.file(base, TABLE), found.blood, {"uncorrected": uncorrected}, sidecar)
    write_blood(derivatives.file(base, "inputfunction.bld"), found.blood)


def read_input_functions(_: Path, files: list[Path], contents: Contents) -> dict[str, Any]:
    tables = [file for file in files if file.name.endswith(TABLE)]
    found = (_read(table.with_name(table.name.removesuffix(f"_{TABLE}")), contents) for table in tables)
    return {"input_functions": tuple(sorted(found, key=lambda each: each.subject or 0))}


def _read(base: Path, contents: Contents) -> InputFunction:
    path, grid, timing = derivatives.file(base, TABLE), contents.segmentation.grid, contents.curves.timing
    sidecar, blood = read_json(path.with_suffix(".json")), replace(load_blood(path), source="the image")
    if timing is None or blood.whole_blood is None or "ShowsBolus" not in sidecar:
        raise PetsegError(f"{path.name} lacks what petseg wrote there. Remove it, and make it again.")
    labels, backdrop = np.zeros(grid.shape, np.uint32, order="F"), None
    box: Box = ()
    if derivatives.file(base, "firstpass.nii.gz").exists():
        image = load_scan(derivatives.file(base, "firstpass.nii.gz"))
        corner = np.rint(np.linalg.solve(grid.affine, image.grid.affine[:, 3])[:3]).astype(int).tolist()
        backdrop, box = next(image.frames()), tuple(map(slice, corner, np.add(corner, image.grid.shape).tolist()))
        labels[box] = load_labels(derivatives.file(base, "bloodpool.nii.gz")).labels > 0
    table = read_table(path)
    found = InputFunction(
        blood=blood,
        uncorrected=table.numbers(table.header.index("uncorrected"), missing=True),
        timing=timing,
        voxels=Segmentation(labels, grid, {1: "blood"}, settings=sidecar.get("Settings", {})),
        correction=None,
        shows_bolus=sidecar["ShowsBolus"],
        notes=tuple(sidecar.get("Warnings", ())),
        name=contents.name,
        subject=sidecar.get("Subject"),
        backdrop=backdrop,
        box=box,
        facts={key: sidecar[key] for key in (corrections.KEY, "InjectionStart") if key in sidecar},
    )
    return replace(found, uncorrected=found.uncorrected[found.rows])
