"""An overview as a NumPy archive of plain arrays, so that a report can be made again without the scan."""

from dataclasses import fields
from pathlib import Path

import numpy as np

from petseg.qc.overview import Overview
from petseg.store import derivatives
from petseg.store.archives import read_arrays, unpacking

FORMAT_VERSION = 1
_ENDING = "overview.npz"


def write_overview(base: Path, overview: Overview) -> None:
    """Write `_overview.npz`."""
    arrays = {field.name: np.asarray(getattr(overview, field.name)) for field in fields(overview)}
    np.savez(derivatives.file(base, _ENDING), allow_pickle=False, version=FORMAT_VERSION, **arrays)


def read_overview(base: Path) -> Overview | None:
    """None for a result that was saved without a report."""
    path = derivatives.file(base, _ENDING)
    if not path.exists():
        return None
    with unpacking(path, "Only the report needs it: move it away."):
        arrays = read_arrays(path, FORMAT_VERSION)
        image, start, step = arrays["image"], arrays["start"], arrays["step"]
        if (image.ndim, *start.shape, *step.shape) != (3, 3, 3):
            raise ValueError("another format")
        warnings = tuple(arrays["warnings"].tolist())
        return Overview(image, tuple(start.tolist()), tuple(step.tolist()), float(arrays["top"]), warnings)
