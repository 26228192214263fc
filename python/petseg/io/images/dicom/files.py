"""Finding the DICOM files in a folder, and the series that is wanted among them."""

import os
import warnings
from collections import defaultdict, namedtuple
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from petseg import _core
from petseg._base.wording import counted
from petseg._core import PetsegError

# What is taken from every file. All else is read from one file of the series, by pydicom.
_TEXTS = {
    "SOPInstanceUID": 0x00080018, "AcquisitionDate": 0x00080022, "AcquisitionDateTime": 0x0008002A,
    "AcquisitionTime": 0x00080032, "Modality": 0x00080060, "ActualFrameDuration": 0x00181242,
    "SeriesInstanceUID": 0x0020000E, "SeriesNumber": 0x00200011, "ImagePositionPatient": 0x00200032,
    "ImageOrientationPatient": 0x00200037, "NumberOfFrames": 0x00280008, "PixelSpacing": 0x00280030,
    "RescaleIntercept": 0x00281052, "RescaleSlope": 0x00281053, "SeriesType": 0x00541000, "Units": 0x00541001,
    "FrameReferenceTime": 0x00541300, "DecayFactor": 0x00541321, "PhilipsSUVScale": 0x70531000,
    "PhilipsActivityScale": 0x70531009,
}  # fmt: skip
_SHORTS = {
    "SamplesPerPixel": 0x00280002, "Rows": 0x00280010, "Columns": 0x00280011, "BitsAllocated": 0x00280100,
    "BitsStored": 0x00280101, "PixelRepresentation": 0x00280103, "ImageIndex": 0x00541330,
}  # fmt: skip
TAGS = _TEXTS | _SHORTS
Tags = namedtuple("Tags", TAGS)  # type: ignore[misc]
"""Each value as DICOM writes it in text, with backslashes between its parts; empty where it is absent."""


class File(NamedTuple):
    """`pixels` is the offset and size of the pixel data, where they are plain little-endian numbers."""

    path: str
    tags: Any
    pixels: tuple[int, int] | None


def recognises(head: bytes) -> bool:
    # Old files have no preamble, and begin with the first elements of group 2 or 8.
    return head[128:132] == b"DICM" or (head[:4:3] in (b"\2\0", b"\10\0") and not head[1] and b"1.2.840.10008" in head)


def walk(folder: Path, *, nested: bool = True) -> list[str]:
    with os.scandir(folder) as listing:
        entries = [entry for entry in listing if not entry.name.startswith(".")]
    inner = [Path(entry) for entry in entries if nested and entry.is_dir(follow_symlinks=False)]
    return sorted([entry.path for entry in entries if entry.is_file()] + [path for one in inner for path in walk(one)])


@contextmanager
def parsing(path: str | Path) -> Iterator[None]:
    """Quiet pydicom's remarks on the standard, and turn the many errors that a damaged file gives into ours."""
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", module="pydicom|highdicom")
            yield
    except PetsegError:
        raise
    except Exception as error:
        raise PetsegError(
            f"{Path(path).name} is truncated or damaged DICOM ({str(error)[:200]}). Copy or export it again."
        ) from error


def read_header(path: str | Path) -> Any:
    from pydicom import dcmread

    with parsing(path):
        return dcmread(path, stop_before_pixels=True, force=True)


def text(element: Any) -> str:
    """A pydicom element's value in DICOM's text form."""
    if element is None or element.value is None:
        return ""
    if isinstance(element.value, bytes):  # a private element whose type the file does not state
        return element.value.decode("latin-1").strip(" \0")
    return "\\".join(map(str, element.value if element.VM > 1 else [element.value])).strip()


def tags_of(elements: Mapping[int, Any]) -> Any:
    return Tags(*(text(elements.get(tag)) for tag in TAGS.values()))


def read_files(paths: list[str]) -> list[File]:
    """Those of `paths` that are DICOM."""
    files, n_damaged = [], 0
    headers = _core.dicom_headers(paths, list(TAGS.values()), [name in _SHORTS for name in TAGS])
    for path, header in zip(paths, headers, strict=True):
        if header:
            files.append(File(path, Tags._make(header[0].split("\0")), header[1]))
            continue
        with open(path, "rb") as file:  # noqa: PTH123
            if not recognises(file.read(1024)):
                continue
        try:
            with parsing(path):
                files.append(File(path, tags_of(read_header(path)), None))
        except PetsegError:
            n_damaged += 1
    if n_damaged:
        # Warnings reach the results, and a file's name may be the patient's.
        warnings.warn(f"Left out as truncated or damaged: {counted(n_damaged, 'DICOM file')}.", stacklevel=2)
    return files


def _is_volume(file: File) -> bool:
    """Not a screenshot, a rotating projection or a report."""
    placed = file.tags.ImagePositionPatient or file.tags.NumberOfFrames not in ("", "1")
    return bool(placed) and "REPROJECTION" not in file.tags.SeriesType and file.tags.SamplesPerPixel in ("", "1")


def choose_series(files: list[File], wanted: str | None, *, asked: bool = False) -> list[list[File]]:
    """The PET series, or those with the numbers or UIDs `wanted`. Empty if there is no DICOM and none was `asked`."""
    groups: dict[str, list[File]] = defaultdict(list)
    for file in files:
        groups[file.tags.SeriesInstanceUID].append(file)
    if wanted is None:
        kinds = ("PT", "", "NM", "OT")
        volumes = [group for group in groups.values() if any(map(_is_volume, group))]
        by_kind = ([group for group in volumes if group[0].tags.Modality == kind] for kind in kinds)
        fitting = next(filter(None, by_kind), [])
        problem = "There is DICOM but no whole PET image series. Check the path; what is there"
    else:
        words = {word.strip() for word in str(wanted).split(",")}
        fitting = [group for uid, group in groups.items() if words & {uid, group[0].tags.SeriesNumber}]
        known = {*groups, *(group[0].tags.SeriesNumber for group in fitting)}
        fitting = fitting if words <= known else []
        problem = f"0 series match --series {', '.join(sorted(words - known))}. Choose by number or UID"
    if fitting or not (files or asked):
        return fitting
    raise _listing(problem, list(groups.values()))


def ambiguous(groups: list[list[File]], wanted: str | None) -> PetsegError:
    """The refusal of several series that are not the frames of one scan."""
    if wanted is None:
        return _listing(f"There are {len(groups)} PET series. Choose one with --series, by its number or UID", groups)
    return _listing(f"{len(groups)} series match --series {wanted}. Choose one by its UID", groups)


def _listing(problem: str, groups: list[list[File]]) -> PetsegError:
    return PetsegError("\n  ".join([f"{problem}:", *map(_describe, groups[:50])]))


def _describe(group: list[File]) -> str:
    tags = group[0].tags
    with parsing(group[0].path):
        description = str(read_header(group[0].path).get("SeriesDescription", ""))
    return f"{tags.SeriesNumber or '-'}: {tags.Modality} {description!r}, {len(group)} files, {tags.SeriesInstanceUID}"
