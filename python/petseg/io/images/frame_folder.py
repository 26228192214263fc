"""A folder with one 3D image for each frame."""

import re
import warnings
from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from petseg._base.units import tidy_units
from petseg._base.wording import counted
from petseg._core import PetsegError
from petseg.io.images.joining import join
from petseg.io.images.stored import Stored
from petseg.io.paths import beside
from petseg.io.reading import Reading
from petseg.io.text.sidecar import ACQUISITION_KEYS, read_sidecar, sidecar_timing


def read(folder: Path, images: list[Path], open_file: Callable[[Path, Reading], Stored], reading: Reading) -> Stored:
    """The scan whose frames are among the folder's `images`."""
    files = _numbered([file for file in images if not file.name.lower().endswith(".seg.nrrd")], folder)
    frames = [open_file(file, reading) for file in files]
    if len(frames) == 1:
        return replace(frames[0], only_file=files[0])
    for file, frame in zip(files, frames, strict=True):
        if frame.n_frames > 1:
            raise PetsegError(f"{file.name} has {frame.n_frames} frames of its own. Give one file, not the folder.")
    joined = join(list(map(_with_sidecar, frames, files)), [file.name for file in files], reading)
    return replace(joined, origins=joined.origins | {"format": f"folder of {frames[0].origins['format']} frames"})


def _with_sidecar(frame: Stored, file: Path) -> Stored:
    fields = read_sidecar(own) if (own := beside(file, ".json")) else {}
    timing = sidecar_timing(fields) or frame.timing()
    return replace(
        frame,
        timing=lambda: timing if timing and len(timing) == 1 else None,
        units=tidy_units(str(fields.get("Units", ""))) or frame.units,
        metadata=frame.metadata | {key: fields[key] for key in ACQUISITION_KEYS if key in fields},
    )


def _numbered(files: list[Path], folder: Path) -> list[Path]:
    """The files whose names differ only in their numbers, so that a stray mask or sum is not taken for a frame."""
    if not files:
        raise PetsegError(f"{folder} holds no DICOM PET series and no images. Check the path.")
    groups = defaultdict(list)
    for file in files:
        groups[re.sub(r"(?P<keep>(?:sub|ses)-[a-z0-9]+)|[0-9]+", r"\g<keep>#", file.name.lower())].append(file)
    series = [group for group in groups.values() if len(group) > 1] or list(groups.values())
    if len(series) > 1:
        raise PetsegError(
            f"{folder} holds several scans, such as {series[0][0].name} and {series[1][0].name}. Give one file, or a "
            "folder of frames whose names differ only in a number."
        )
    if n_stray := len(files) - len(series[0]):
        warnings.warn(f"Not named like the frames, and left out: {counted(n_stray, 'image')}.", stacklevel=2)
    return series[0]
