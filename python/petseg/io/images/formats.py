"""Which reader an image file or folder belongs to, told from its content."""

from pathlib import Path
from typing import Any

from petseg._core import PetsegError
from petseg.io.images import analyze, dicom, ecat, frame_folder, interfile, inveon, metaimage, nifti, nrrd, raw
from petseg.io.images.stored import Stored
from petseg.io.paths import find, stem, visible_files
from petseg.io.reading import Reading

# Each has `recognises(head)` and `read(path, reading)`, and imports its library only to read. The first to answer wins.
READERS: dict[str, Any] = {
    reader.__name__.rpartition(".")[2]: reader
    for reader in (nifti, nrrd, metaimage, ecat, interfile, inveon, analyze, dicom)
}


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
        for name, reader in READERS.items():
            if reader.recognises(head):
                return name, file
    return None


def images_in(folder: Path) -> list[Path]:
    """One file for each image, in the order of their names with numbers read as numbers."""
    readers = {found[1]: found[0] for file in visible_files(folder) if (found := identify(file))}
    return [file for file, reader in readers.items() if reader != "interfile" or not interfile.is_second_header(file)]


def open_image(path: Path, reading: Reading = Reading()) -> Stored:  # noqa: B008 - it is frozen
    """The image in a file or a folder."""
    if path.is_dir():
        return dicom.read_folder(path, reading) or frame_folder.read(path, images_in(path), open_image, reading)
    found = identify(path)
    if found and found[0] == "dicom" and (reading.series or path.name.upper() == "DICOMDIR"):
        return open_image(path.parent, reading)
    if found is None:
        raise PetsegError(
            f"{path.name} is empty, truncated or not an image in a format that petseg reads: NIfTI, DICOM, Inveon, "
            "ECAT7, Interfile, NRRD, MetaImage or Analyze. If it has a separate header, put that beside it."
        )
    return READERS[found[0]].read(found[1], reading)
