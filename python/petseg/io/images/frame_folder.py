"""A folder with one 3D image for each frame."""

import re
import warnings
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import numpy as np

from petseg._base.limits import check_size
from petseg._base.units import tidy_units
from petseg._base.wording import listed
from petseg._core import PetsegError
from petseg.io.images.formats import identify, open_image
from petseg.io.images.stored import Stored
from petseg.io.paths import beside, visible_files
from petseg.io.text.sidecar import ACQUISITION_KEYS, read_sidecar, sidecar_timing
from petseg.model.timing import Timing


def images_in(folder: Path) -> list[Path]:
    """One file for each image, in the order of their names with numbers read as numbers."""
    return list(dict.fromkeys(found[1] for file in visible_files(folder) if (found := identify(file))))


def read(folder: Path) -> Stored:
    files = _numbered(images_in(folder), folder)
    frames = [open_image(file) for file in files]
    if len(frames) == 1:
        return replace(frames[0], only_file=files[0])
    first = frames[0]
    check_size(first.grid.shape, len(frames), folder.name)
    sidecars = [read_sidecar(own) if (own := beside(file, ".json")) else {} for file in files]
    units = [tidy_units(str(own.get("Units", ""))) or frame.units for own, frame in zip(sidecars, frames, strict=True)]
    for file, frame, unit in zip(files, frames, units, strict=True):
        if frame.n_frames > 1:
            raise PetsegError(f"{file.name} has {frame.n_frames} frames of its own. Give one file, not the folder.")
        if not frame.grid.matches(first.grid) or unit != units[0]:
            raise PetsegError(
                f"{file.name} and {files[0].name} differ in size, position or units, so they are not frames of one "
                "scan. Resample them to one grid, or move what does not belong."
            )
    times = [_own_time(own, frame) for own, frame in zip(sidecars, frames, strict=True)]
    known = np.array([(time.start[0], time.duration[0]) for time in times if time])
    timed = len(known) == len(frames) and len(set(known[:, 0])) == len(frames)
    # Facts that differ between the frames, such as a decay reference of their own, describe no single scan.
    facts = [frame.metadata | own for own, frame in zip(sidecars, frames, strict=True)]
    shared = {k: v for k, v in facts[0].items() if k in ACQUISITION_KEYS and all(own.get(k) == v for own in facts)}
    if len({str(own.get("TimeZero")) for own in facts}) > 1:
        warnings.warn(
            "The frames each count from their own TimeZero, so they are taken in the order of their names, without "
            "times and without a common decay correction. Give the times with --frames.",
            stacklevel=2,
        )
        timed = False
        shared = {key: value for key, value in shared.items() if not key.endswith(("Start", "Time", "End"))}
    order = known[:, 0].argsort() if timed else np.arange(len(frames))
    return replace(
        first,
        n_frames=len(frames),
        read=lambda: (volume for index in order for volume in frames[index].read()),
        costly=any(frame.costly for frame in frames),
        timing=lambda: Timing(*known[order].T) if timed else None,
        units=units[0],
        metadata=shared,
        calibration=first.calibration if len({frame.calibration for frame in frames}) == 1 else None,
        origins=first.origins | {"format": f"folder of {first.origins['format']} frames", "timing": "each frame's own"},
    )


def _own_time(sidecar: dict[str, object], frame: Stored) -> Timing | None:
    timing = sidecar_timing(sidecar) or frame.timing()
    return timing if timing and len(timing) == 1 else None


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
    if stray := [file.name for file in files if file not in series[0]]:
        warnings.warn(f"Not named like the frames, and left out: {listed(stray, 5)}.", stacklevel=2)
    return series[0]
