"""DICOM PET, classic and enhanced: from a folder of files to one series of frames."""

from functools import partial
from pathlib import Path

from petseg.io.images.dicom.files import File, choose_series, read_files, recognises, walk
from petseg.io.images.stored import Stored

__all__ = ["read", "read_folder", "recognises", "series_files"]

_SMALL_SLICE = 2**16  # opening its file takes longer than reading it


def series_files(path: Path, series: str | None = None) -> list[File]:
    """The files of the series in a folder, or of the one that a file belongs to. Empty if there is no DICOM."""
    if path.is_dir():
        return choose_series(read_files(walk(path)), series)
    own = read_files([str(path)])
    uids = {file.tags.SeriesInstanceUID for file in own}
    siblings = read_files(walk(path.parent, nested=False))
    return choose_series([file for file in siblings if file.tags.SeriesInstanceUID in uids] or own, series, asked=True)


def read(path: Path) -> Stored:
    return _stored(series_files(path))


def read_folder(folder: Path, series: str | None) -> Stored | None:
    files = series_files(folder, series)
    return _stored(files) if files else None


def _stored(files: list[File]) -> Stored:
    from petseg.io.images.dicom import clock, facts, pixels, slices, stack

    found = slices.of_files(files)
    dataset = slices.attributes(found[0])
    frames, grid = stack.arrange(found, dataset)
    times = clock.Clock(frames, dataset)
    units, factor_tag = facts.units(dataset, found[0])
    multi_frame = found[0].index is not None
    return Stored(
        grid=grid,
        n_frames=len(frames),
        read=partial(pixels.read_frames, frames, grid.shape, factor_tag),
        costly=not found[0].pixels or grid.shape[0] * grid.shape[1] <= _SMALL_SLICE,
        timing=times.timing,
        units=units,
        metadata=facts.acquisition(dataset) | times.metadata(),
        subject=facts.subject(dataset),
        slice_times=times.slice_times(),
        origins={
            "format": "Enhanced DICOM" if multi_frame else "DICOM",
            "grid": "ImagePositionPatient and ImageOrientationPatient",
            "values": ("each slice's real-world value map" if found[0].ranges else "stored x each slice's RescaleSlope")
            + (f" x {factor_tag}" if factor_tag else ""),
            "timing": times.source,
            "ImageDecayCorrectionTime": times.reference_source,
        },
    )
