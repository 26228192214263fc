"""An overview as a NumPy archive of plain arrays, so that a report can be made again without the scan."""

import json
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from petseg.qc.overview import WHOLE_SCAN, Overview, Picture
from petseg.store import derivatives
from petseg.store.archives import read_arrays, unpacking

FORMAT_VERSION = 2
_ENDING = "overview.npz"


def write_overview(base: Path, overview: Overview) -> None:
    """Write `_overview.npz`."""
    arrays: dict[str, Any] = {"start": overview.start, "step": overview.step, "warnings": overview.warnings}
    arrays["poses"] = json.dumps(overview.poses)
    for name in ("title", "levels", "white"):
        arrays[name] = [getattr(picture, name) for picture in overview.pictures]
    arrays |= {f"codes_{number}": picture.codes for number, picture in enumerate(overview.pictures)}
    np.savez(derivatives.file(base, _ENDING), allow_pickle=False, version=FORMAT_VERSION, **arrays)


def read_overview(base: Path) -> Overview | None:
    """None for a result that was saved without a report."""
    path = derivatives.file(base, _ENDING)
    if not path.exists():
        return None
    with unpacking(path, "Only the report needs it: move it away."):
        arrays = read_arrays(path, FORMAT_VERSION)
        pictures, start, step = _pictures(arrays), arrays["start"], arrays["step"]
        (form,) = {(one.codes.shape, one.codes.dtype.name, one.levels.shape) for one in pictures}
        if (len(form[0]), *form[1:], start.shape, step.shape) != (3, "uint8", (256,), (3,), (3,)):
            raise ValueError("another format")
        warnings, poses = tuple(arrays["warnings"].tolist()), tuple(json.loads(str(arrays.get("poses", "[]"))))
        return Overview(pictures, tuple(start.tolist()), tuple(step.tolist()), warnings, poses)


def _pictures(arrays: dict[str, NDArray]) -> tuple[Picture, ...]:
    if arrays["version"] == 1:  # one image, 255 * sqrt(mean / top)
        top = float(arrays["top"])
        return (Picture(WHOLE_SCAN, arrays["image"], top * np.linspace(0, 1, 256) ** 2, top),)
    rows = zip(arrays["title"].tolist(), arrays["levels"], arrays["white"].tolist(), strict=True)
    return tuple(Picture(title, arrays[f"codes_{n}"], levels, white) for n, (title, levels, white) in enumerate(rows))
