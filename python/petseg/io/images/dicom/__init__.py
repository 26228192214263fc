"""DICOM PET, classic and enhanced: from a folder of files to one series of frames."""

from functools import partial
from pathlib import Path

from petseg._core import PetsegError
from petseg.io.images.dicom import clock, decay, facts, pixels, slices, stack
from petseg.io.images.dicom.files import File, ambiguous, choose_series, read_files, recognises, walk
from petseg.io.images.joining import follow_each_other, join
from petseg.io.images.stored import Stored
from petseg.io.reading import Reading

__all__ = ["read", "read_folder", "recognises", "series_files"]

_SMALL_SLICE = 2**16  # opening its file takes longer than reading it
# Series are frames of one scan only if they agree in these.
_OF_ONE_SCAN = (
    "PatientID", "StudyInstanceUID", "FrameOfReferenceUID", "RadionuclideTotalDose", "RadiopharmaceuticalStartTime",
    "RadiopharmaceuticalStartDateTime", "CorrectedImage", "ReconstructionMethod", "ConvolutionKernel",
)  # fmt: skip


def series_files(path: Path, series: str | None = None) -> list[list[File]]:
    """The files of each PET series in a folder, or of the one that a file belongs to. Empty if there is no DICOM."""
    if path.is_dir():
        return choose_series(read_files(walk(path)), series)
    own = read_files([str(path)])
    uids = {file.tags.SeriesInstanceUID for file in own}
    siblings = read_files(walk(path.parent, nested=False))
    return choose_series([file for file in siblings if file.tags.SeriesInstanceUID in uids] or own, series, asked=True)


def read(path: Path, reading: Reading) -> Stored:
    return _series(series_files(path)[0])[0]


def read_folder(folder: Path, reading: Reading) -> Stored | None:
    groups = series_files(folder, reading.series)
    if len(groups) < 2:
        return _series(groups[0])[0] if groups else None
    names = [f"series {group[0].tags.SeriesNumber}" for group in groups]
    if reading.series and "," in reading.series:
        return join([_series(group)[0] for group in groups], names, reading)
    try:
        parts, headers = zip(*map(_series, groups), strict=True)
        identities = {tuple(map(header.get, _OF_ONE_SCAN)) for header in headers}
        is_one_scan = len(identities) == 1 and follow_each_other(parts)
    except PetsegError as error:
        raise PetsegError(f"{ambiguous(groups, reading.series)}\nOne of them cannot be read: {error}") from error
    if not is_one_scan:
        raise ambiguous(groups, reading.series)
    return join(parts, names, reading)


def _series(files: list[File]) -> tuple[Stored, dict[str, str]]:
    """One series, and the header of its first image."""
    found = slices.of_files(files)
    attributes = slices.attributes(found[0])
    frames, grid = stack.arrange(found, attributes)
    times = clock.Clock(frames, attributes)
    correction = decay.settle(times)
    zero = decay.time_zero(times, correction)
    units, factor_tag = facts.units(attributes, found[0])
    scaling = "each slice's real-world value map" if found[0].ranges else "stored x each slice's RescaleSlope"
    stored = Stored(
        grid=grid,
        n_frames=len(frames),
        read=pixels.reader(frames, grid.shape, factor_tag),
        costly=not found[0].pixels or grid.shape[0] * grid.shape[1] <= _SMALL_SLICE,
        timing=partial(times.timing, zero),
        units=units,
        metadata=facts.acquisition(attributes) | decay.metadata(times, correction, zero),
        subject=facts.subject(attributes),
        slice_times=times.slice_times(zero),
        doubts=times.doubts | decay.doubts(correction),
        origins={
            "format": "DICOM" if found[0].index is None else "Enhanced DICOM",
            "grid": "ImagePositionPatient and ImageOrientationPatient",
            "values": f"{scaling} x {factor_tag}" if factor_tag else scaling,
            "timing": times.source,
            "ImageDecayCorrectionTime": correction.source,
        },
    )
    return stored, attributes
