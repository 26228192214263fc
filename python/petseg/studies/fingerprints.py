"""Telling whether files or values have changed, from digests that give away neither their names nor their content."""

import json
from collections.abc import Iterable
from hashlib import sha256
from pathlib import Path
from typing import Any

from isal.isal_zlib import crc32

from petseg.io.images.dicom.files import walk
from petseg.io.images.formats import identify
from petseg.io.paths import existing, stem, visible_files


def digest(value: Any) -> str:
    """Of anything that JSON can hold."""
    return sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:24]


def files_of(image: Path) -> list[Path]:
    """The files that an image may be read from, such as a header's data or the rest of a DICOM series."""
    if existing(image).is_dir():
        return list(map(Path, walk(image)))
    reader = (identify(image) or ("",))[0]
    if reader == "dicom":
        return list(map(Path, walk(image.parent, nested=image.name.upper() == "DICOMDIR")))
    if image.suffix.lower() == ".mhdr":  # it lists files of other names
        return visible_files(image.parent)
    if reader == "nifti" and ".nii" in image.name.lower():
        return [image]
    return sorted(file for file in image.parent.iterdir() if stem(file) == stem(image) and file.is_file())


def stamp(files: Iterable[Path]) -> str:
    """Of their sizes and times, which is quick."""
    return digest([(status.st_size, status.st_mtime_ns) for status in map(Path.stat, files)])


def checksums(files: Iterable[Path]) -> list[tuple[int, int]]:
    """Each one's size and CRC. A CRC is several times faster than a hash, and nobody is forging scans."""
    sums, block = [], memoryview(bytearray(2**20))
    for path in files:
        total = 0
        with path.open("rb", buffering=0) as file:
            while size := file.readinto(block):
                total = crc32(block[:size], total)
            sums.append((file.tell(), total))
    return sums
