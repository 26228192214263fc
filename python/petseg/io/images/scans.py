"""One way from anything that holds a scan to a Scan."""

import os
import re
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

import numpy as np

from petseg._base import notes
from petseg._base.units import tidy_units
from petseg._base.wording import suggestion
from petseg._core import PetsegError
from petseg.io.images import streaming
from petseg.io.images.decay_reference import with_decay_reference
from petseg.io.images.formats import open_image
from petseg.io.images.nifti import MILLIMETRES
from petseg.io.images.stored import Stored
from petseg.io.images.unmeasured import as_missing
from petseg.io.paths import beside, existing, find, stem
from petseg.io.reading import Reading
from petseg.io.text.sidecar import ACQUISITION_KEYS, read_sidecars, sidecar_timing
from petseg.io.text.subjects import with_subject
from petseg.io.text.timing_files import Frames, blaming, load_timing, read_timing
from petseg.model.grid import Grid
from petseg.model.scan import Scan, Selective
from petseg.model.settings import SettingsError
from petseg.model.timing import Timing

ScanSource = Any
"""A path, an array of shape (x, y, z) or (x, y, z, frames), a nibabel image or a Scan."""


def load_scan(
    source: ScanSource,
    *,
    frames: Frames | None = None,
    name: str | None = None,
    keep: bool = True,
    **options: Any,
) -> Scan:
    """Open a scan. Only headers are read now; the frames are read in each pass over them.

    Args:
        source: A file or folder in any format of docs/formats.md, an array, a nibabel image or a Scan.
        frames: The frame times, in place of those found: "30x10,15x60", a timing file, a Timing or durations.
        name: What output files are named after. Default: the file's name less "_pet"; "scan" for DICOM and folders.
        keep: Keep the frames of a compressed or DICOM scan for later passes. False saves memory in a single pass.
        options: The fields of `petseg.io.Reading`, such as `series` and `calibration`.
    """
    known = [option.name for option in fields(Reading)]
    if wrong := sorted(options.keys() - set(known)):
        raise SettingsError(f"There is no option {wrong[0]!r}. {suggestion(wrong[0], known)}")
    reading = Reading(**options)
    timing = None if frames is None else load_timing(frames)
    with notes.recorded() as heard:
        scan = _open(source, reading, find_timing=timing is None, keep=keep)
    scan = replace(scan, warnings=notes.joined(scan.warnings, heard))
    if timing is not None:
        if len(timing) != scan.n_frames:
            raise PetsegError(f"--frames gives {len(timing)} frames but {scan.name} has {scan.n_frames}. Correct it.")
        scan = replace(scan, timing=timing, origins=scan.origins | {"timing": "--frames"})
    if reading.decay_reference:
        scan = with_decay_reference(scan, reading.decay_reference)
    if reading.pair_labels:
        scan = replace(scan, grid=replace(scan.grid, pairing=reading.pair_labels))
    if reading.suv_check:
        scan = replace(scan, bounds_suv=reading.suv_check == "image")
    if name is not None:
        if not re.fullmatch(r'[^./\\:*?"<>|\x00-\x1f][^/\\:*?"<>|\x00-\x1f]{0,150}', name):
            raise PetsegError(f"{name!r} cannot begin a file name. Give a name like sub-01, without a folder.")
        scan = replace(scan, name=name)
    return scan


def _open(source: ScanSource, reading: Reading, *, find_timing: bool, keep: bool) -> Scan:
    if isinstance(source, str | os.PathLike):
        path = existing(source)
        stored = _recalibrated(open_image(path, reading), reading.calibration)
        scan = _from_file(path, stored, find_timing, keep)
    elif hasattr(source, "dataobj"):
        scan = _from_nibabel(source, reading, find_timing, keep)
    elif isinstance(source, Scan):
        return source
    else:
        scan = Scan.from_array(source)
    if scan.n_frames == 1 or reading.empty_slices == "zero":
        return scan
    return replace(scan, read=as_missing(scan.read, scan.grid, always=reading.empty_slices == "missing"))


def _recalibrated(stored: Stored, factor: float | None) -> Stored:
    if factor is None:
        return stored
    if stored.calibration is None:
        raise PetsegError("--calibration applies only to ECAT and Inveon files. Leave it out.")
    ratio = np.float32(factor / stored.calibration)
    return replace(
        stored,
        read=lambda: (frame * ratio for frame in stored.read()),
        calibration=factor,
        origins=stored.origins | {"values": f"stored x frame scale x --calibration {factor:g}"},
    )


def _from_file(path: Path, stored: Stored, find_timing: bool, keep: bool) -> Scan:
    # A folder, or a DICOM file, is often named after the patient.
    is_dicom = "DICOM" in stored.origins["format"]
    name = "scan" if is_dicom or path.is_dir() else re.sub("(?<=.)_pet$", "", stem(path))
    path = stored.only_file or path
    # After a conversion, the sidecar of that name describes the NIfTI file and not the original beside it.
    converted = stored.origins["format"] != "NIfTI" and beside(path, ".nii", ".nii.gz")
    fields, files = ({}, {}) if is_dicom or converted else read_sidecars(path)
    timing, timing_origin = _find_timing(path, stored, fields, files) if find_timing else (None, "")
    stated = {key: fields[key] for key in ACQUISITION_KEYS if key in fields}
    units = tidy_units(str(fields.get("Units", "")))
    origins = dict.fromkeys([*stored.metadata, "units", "weight"], "header") | stored.origins
    origins |= dict.fromkeys([*stated, *["units"] * bool(units)], "BIDS sidecar")
    read = streaming.passes(stored, keep=keep)
    scan = Scan(
        grid=stored.grid,
        n_frames=stored.n_frames,
        read=read,
        timing=timing,
        units=units or tidy_units(stored.units),
        name=name,
        metadata=stored.metadata | stated,
        subject=stored.subject,
        slice_times=stored.slice_times if timing_origin == stored.origins.get("timing") else None,
        doubts={key: doubt for key, doubt in stored.doubts.items() if key not in stated},
        quick_parts=isinstance(read, Selective),
        reading_bytes=streaming.memory(stored, keep=keep),
        origins=origins | {"timing": timing_origin},
    )
    return with_subject(scan, path, fields)


def _find_timing(
    path: Path, stored: Stored, fields: dict[str, Any], files: dict[str, Path]
) -> tuple[Timing | None, str]:
    """The times from a sidecar, else from the header, else from a timing file beside the scan; and which it was."""
    source = files.get("FrameDuration") or files.get("FrameTimesStart") or path
    with blaming(source.name):
        timing, origin = sidecar_timing(fields), "BIDS sidecar"
        if timing is None:
            timing, origin = stored.timing(), stored.origins.get("timing", "header")
    if timing is None:
        table = _timing_file(path, stored.n_frames)
        if table is None:
            return None, "not found"
        source, timing, origin = table, read_timing(table), f"{table.suffix.lower()} file"
    if len(timing) != stored.n_frames:
        cure = "FrameTimesStart and FrameDuration" if origin == "BIDS sidecar" else "it"
        raise PetsegError(
            f"{source.name} lists {len(timing)} frames but {path.name} has {stored.n_frames}. "
            f"Correct {cure}, or give the times with --frames."
        )
    return timing, origin


def _timing_file(path: Path, n_frames: int) -> Path | None:
    inside = [file for extension in ("sif", "acqtimes") for file in path.glob(f"*.{extension}")]
    if len(inside) == 1:
        return inside[0]
    own = beside(path, ".sif", ".acqtimes") or find(path.parent, f"{path.name}.sif")
    return own or (find(path.parent, "FrameInfo.sif") if n_frames > 1 else None)


def _from_nibabel(image: Any, reading: Reading, find_timing: bool, keep: bool) -> Scan:
    """An image whose voxels are still on disk is streamed from there, and its sidecar is found."""
    import nibabel

    affine = image.affine
    if affine is not None and hasattr(image.header, "get_xyzt_units"):
        scale = MILLIMETRES.get(image.header.get_xyzt_units()[0], 1.0)
        affine = np.diag([scale, scale, scale, 1]) @ affine
    file = getattr(image.dataobj, "file_like", None)
    if isinstance(image, nibabel.AnalyzeImage) and isinstance(file, str | os.PathLike):
        path = existing(file)
        stored = open_image(path, reading)
        if image.shape[:3] == stored.grid.shape:
            given = stored.grid if affine is None or reading.form else Grid(stored.grid.shape, affine)
            grid = stored.grid if given.matches(stored.grid) else given
            return _from_file(path, replace(stored, grid=grid), find_timing, keep)
    return Scan.from_array(np.asanyarray(image.dataobj), affine)
