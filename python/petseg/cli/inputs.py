"""The options of every command that reads a scan."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from cyclopts import Parameter

if TYPE_CHECKING:
    from petseg.model.scan import Scan


@Parameter(name="*", group="Scan options", negative=())
@dataclass(frozen=True, kw_only=True)
class ScanOptions:
    """How a scan is read.

    Attributes:
        frames: Frame times as count x seconds, like 30x10,15x60,4x300, or a .json, .sif, .acqtimes or table.
            Default: those found with the scan.
        name: What output files are named after. Default: the file's name less _pet; "scan" for DICOM and folders.
        series: Which series to read, by number or UID, where a DICOM folder holds several.
        calibration: The factor to use in place of the one in an ECAT or Inveon header; 1 applies none.
    """

    frames: str | None = None
    name: str | None = None
    series: str | None = None
    calibration: float | None = None

    def load(self, path: Path, *, keep: bool = True) -> "Scan":
        """Open the scan. A command that makes one pass over the frames saves memory with `keep=False`."""
        from petseg.io.images.scans import load_scan

        return load_scan(path, **asdict(self), keep=keep)


@Parameter(name="*", group="Scan options", negative=())
@dataclass(frozen=True, kw_only=True)
class ScanAgain:
    """The scan of a saved result, which records no path to it.

    Attributes:
        scan: The scan that was segmented. Default: STEM_pet.nii.gz, if it is beside the results.
        series: Which series to read, as for petseg segment.
        calibration: The factor in place of the header's, as for petseg segment.
    """

    scan: Path | None = None
    series: str | None = None
    calibration: float | None = None
