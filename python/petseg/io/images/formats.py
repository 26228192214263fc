"""Which reader an image file or folder belongs to, told from its content."""

from importlib import import_module
from pathlib import Path

from petseg._core import PetsegError
from petseg.io.images import raw
from petseg.io.images.stored import Stored
from petseg.io.paths import find, stem

# Each is a module here with `recognises(head)` and `read(path)`, imported only when those before it decline.
READERS = ("nifti", "ecat", "interfile", "inveon", "analyze", "dicom")


def identify(path: Path) -> tuple[str, Path] | None:
    """The file's reader and the file to give it, which for headerless voxels is the header beside them."""
    candidates: list[Path | None] = [path]
    if path.name.lower().removesuffix(".gz").endswith(raw.HEADERLESS):
        headers = (f"{path.name}.hdr", *(stem(path) + ending for ending in (".hdr", ".hdr.gz", ".h33", ".hv")))
        candidates += [find(path.parent, name) for name in headers]
    for file in filter(None, candidates):
        head = raw.head(file, 2**14)
        for name in READERS:
            if import_module(f"petseg.io.images.{name}").recognises(head):
                return name, file
    return None


def open_image(path: Path, series: str | None = None) -> Stored:
    """The image in a file or a folder. `series` chooses among DICOM series."""
    if path.is_dir():
        from petseg.io.images import dicom, frame_folder

        return dicom.read_folder(path, series) or frame_folder.read(path)
    found = identify(path)
    if found and found[0] == "dicom" and (series or path.name.upper() == "DICOMDIR"):
        return open_image(path.parent, series)
    if found is None:
        raise PetsegError(
            f"{path.name} is empty, truncated or not an image in a format that petseg reads: NIfTI, DICOM, Inveon, "
            "ECAT7, Interfile or Analyze. If it has a separate header, put that beside it."
        )
    return import_module(f"petseg.io.images.{found[0]}").read(found[1])
