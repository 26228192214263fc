"""The options of every command that reads a scan."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from cyclopts import Parameter

from petseg.io.reading import Reading

if TYPE_CHECKING:
    from petseg.model.scan import Scan


@Parameter(name="*", group="Scan options", negative=())
@dataclass(frozen=True, kw_only=True)
class ScanOptions(Reading):
    """How a scan is read.

    Attributes:
        frames: Frame times as count x seconds, like 30x10,15x60,4x300, or a .json, .sif, .acqtimes or table.
            Default: those found with the scan.
        name: What output files are named after. Default: the file's name less _pet; "scan" for DICOM and folders.
    """

    frames: str | None = None
    name: str | None = None

    def load(self, path: Path, *, keep: bool = True) -> "Scan":
        """Open the scan. A command that makes one pass over the frames saves memory with `keep=False`."""
        from petseg.io.images.scans import load_scan

        return load_scan(path, frames=self.frames, name=self.name, keep=keep, **self.given())


@Parameter(name="*", group="Scan options", negative=())
@dataclass(frozen=True, kw_only=True)
class ScanAgain(Reading):
    """The scan of a saved result, which records no path to it.

    Attributes:
        scan: The scan that was segmented. Default: STEM_pet.nii.gz, if it is beside the results.
    """

    scan: Path | None = None
