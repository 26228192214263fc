"""Which reader an image file or folder belongs to, told from its content."""

from importlib import import_module
from pathlib import Path

from petseg._core import PetsegError
from petseg.io.images import raw
from petseg.io.images.reading import Reading
from petseg.io.images.stored import Stored
from petseg.io.paths import find, stem

# Each is a module here with `recognises(head)` and `read(path, reading)`, imported only when those before it decline.
READERS = ("nifti", "nrrd", "metaimage", "ecat", "interfile", "inveon", "analyze", "dicom")


def identify(path: Path) -> tuple[str, Path] | None:
    """The file's reader and the file to give it, which for headerless voxels is the header beside them."""
    candidates: list[Path | None] = [path]
    if path.name.lower().removesuffix(".gz").endswith(raw.HEADERLESS):
        headers = (
            f"{path.name}.hdr",
            *(stem(path) + ending for ending in (".hdr", ".hdr.gz", ".h33", ".hv", ".mhd", ".nhdr")),
        )
        candidates += [find(path.parent, name) for name in headers]
    for file in filter(None, candidates):
        head = raw.head(file, 2**14)
        for name in READERS:
            if import_module(f"petseg.io.images.{name}").recognises(head):
                return name, file
    return None


def open_image(path: Path, reading: Reading = Reading()) -> Stored:  # noqa: B008 - it is frozen
    """The image in a file or a folder."""
    if path.is_dir():
        from petseg.io.images import dicom, frame_folder

        return dicom.read_folder(path, reading) or frame_folder.read(path, reading)
    found = identify(path)
    if found and found[0] == "dicom" and (reading.series or path.name.upper() == "DICOMDIR"):
        return open_image(path.parent, reading)
    if found is None:
        raise PetsegError(
            f"{path.name} is empty, truncated or not an image in a format that petseg reads: NIfTI, DICOM, Inveon, "
            "ECAT7, Interfile, NRRD, MetaImage or Analyze. If it has a separate header, put that beside it."
        )
    return import_module(f"petseg.io.images.{found[0]}").read(found[1], reading)
