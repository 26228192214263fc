"""Finding the files that belong together."""

import os
import re
from pathlib import Path, PureWindowsPath

from petseg._core import PetsegError

_EXTENSIONS = re.compile(r"(\.seg)?(\.(img|i|v)\.hdr|\.[a-z][a-z0-9]{0,4})?(\.gz)?$", re.IGNORECASE)


def existing(source: str | os.PathLike[str]) -> Path:
    path = Path(os.path.expanduser(source))  # noqa: PTH111 - Path raises on a name like "~x.nii"
    if not path.exists():
        raise PetsegError(f"{path} does not exist. Check the path, and put it in quotes if it has spaces.")
    if not (path.is_file() or path.is_dir()):
        raise PetsegError(f"{path} is a pipe or a device. Save it as a file first.")
    return path


def names_file(folder: Path, text: str) -> bool:
    """Whether text that may be anything, such as a long list of frame times, is the path of a file from `folder`."""
    return os.path.isfile(folder / text)  # noqa: PTH113 - Path raises on a name that is too long


def stem(path: Path) -> str:
    """The file's name without ".nii.gz", ".img.hdr" and the like."""
    return path.name if path.is_dir() else _EXTENSIONS.sub("", path.name, count=1) or path.name


def find(folder: Path, *names: str) -> Path | None:
    """The first of `names` that is a file in `folder`. Case is ignored, as it was where the files were made."""
    try:
        present = sorted(os.listdir(folder))  # noqa: PTH208 - a Path for each of 40,000 files is slow
    except PermissionError:
        present = list(names)
    for name in names:
        for candidate in (name, *(other for other in present if other.lower() == name.lower())):
            if os.path.isfile(folder / candidate):  # noqa: PTH113 - Path raises on a name that is too long
                return folder / candidate
    return None


def beside(path: Path, *extensions: str) -> Path | None:
    """The file with the same stem and one of `extensions`."""
    return find(path.parent, *(stem(path) + extension for extension in extensions))


def companion(header: Path, *extensions: str, named: str = "") -> Path:
    """A header's data file: the one it names, or else the one with its stem. Always in the header's own folder."""
    name = PureWindowsPath(named).name
    renamed = [PureWindowsPath(name).suffix] if name else extensions
    found = find(header.parent, *filter(None, [name]), *(stem(header) + extension for extension in renamed))
    if found is None or found == header:
        raise PetsegError(
            f"{header.name} is only a header, and its data file {name or stem(header) + extensions[0]!r} is not in "
            "the same folder. Put the two together; data in other folders are not read."
        )
    return found


def natural_order(path: Path) -> list[tuple[int, str]]:
    """A sort key that puts frame2 before frame10."""
    return [(int(digits or -1), text) for digits, text in re.findall(r"([0-9]+)|([^0-9]+)", path.name.lower())]


def visible_files(folder: Path) -> list[Path]:
    return sorted((file for file in folder.iterdir() if file.name[0] != "." and file.is_file()), key=natural_order)


def bids_folders(path: Path) -> list[Path]:
    """The folders from the root of a BIDS data set down to the file's own; that alone outside a data set."""
    folders = [Path(os.path.normpath(path.absolute())).parent]
    while re.fullmatch("pet|anat|s(ub|es)-.+", folders[0].name) and not find(folders[0], "dataset_description.json"):
        folders.insert(0, folders[0].parent)
    return folders


def inherited(path: Path, extension: str) -> list[Path]:
    """The files that describe `path` by BIDS inheritance, from the most general to its own."""
    *entities, suffix = stem(path).split("_")
    own, found = beside(path, extension), []
    for folder in bids_folders(path) if entities and all("-" in entity for entity in entities) else ():
        general = {file: file.name.split("_") for file in folder.glob(f"*{extension}")}
        fitting = [f for f, (*keys, last) in general.items() if last == suffix + extension and {*keys} <= {*entities}]
        others = [file for file in fitting if file.is_file() and not (own and file.samefile(own))]
        found += sorted(others, key=lambda file: (len(general[file]), file.name))
    return [*found, own] if own else found
