"""Listing the scans of a BIDS dataset, a folder or a table, each under a BIDS name."""

import re
import unicodedata
import warnings
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from hashlib import sha256
from pathlib import Path

from petseg._base.wording import listed
from petseg._core import PetsegError
from petseg.io.images.dicom.files import read_files, walk
from petseg.io.images.formats import identify
from petseg.io.images.interfile import is_second_header
from petseg.io.paths import existing, natural_order, stem, visible_files
from petseg.io.text.sidecar import read_sidecars
from petseg.io.text.subjects import describe
from petseg.studies.scan_tables import read_scan_table

GUIDES = ("mask", "anatomy", "reference_mask", "blood")
"""The label images and the blood file that may go with a scan, by their names in `segment`."""

_BIDS_NAME = re.compile(r"sub-[A-Za-z0-9+]+(_[a-z]+-[A-Za-z0-9+]+)*")
_IMAGE_ENDINGS = (".nii", ".nii.gz", ".v", ".img", ".hdr", ".hv", ".nrrd", ".nhdr", ".mha", ".mhd")
_NOT_PET = re.compile(r"(.*[_-])?(d?seg|probseg|segmentation|mask|labels?|ct|t1w|t2w)", re.IGNORECASE)


@dataclass(frozen=True)
class Entry:
    """One scan of a cohort.

    Attributes:
        name: BIDS entities, like sub-01_ses-2. It is never taken from a folder that could be named after a patient.
        scan: The file or folder.
        guides: Its label images and blood file, by the names in `GUIDES`.
        reading: Its own `frames` or `series`, in place of the protocol's.
        weight_kg, dose_mbq, group: From the table of scans, or else from BIDS. None where neither says.
    """

    name: str
    scan: Path
    guides: dict[str, Path] = field(default_factory=dict)
    reading: dict[str, str] = field(default_factory=dict)
    weight_kg: float | None = None
    dose_mbq: float | None = None
    group: str | None = None

    @property
    def subject(self) -> str:
        return self.name.partition("_")[0]

    @property
    def session(self) -> str | None:
        return next((part for part in self.name.split("_") if part.startswith("ses-")), None)

    @property
    def folder(self) -> Path:
        """Where its results go in the derivative."""
        return Path(self.subject, self.session or "", "pet")


def find_scans(root: str | Path, patterns: Mapping[str, str], output: Path) -> list[Entry]:
    """The scans under `root`, with the guides that `patterns` name for them. `output` is not searched."""
    root = existing(root).absolute()
    if root.resolve() == output.resolve():
        raise PetsegError(f"The results cannot go among the scans. Choose a folder like {root / 'derivatives/petseg'}.")
    entries = (_from_bids(root) or _from_folder(root, output)) if root.is_dir() else _from_table(root)
    entries = [replace(entry, guides=_guides(entry, patterns) | entry.guides) for entry in entries]
    guides = {path for entry in entries for path in entry.guides.values()}
    entries = [entry for entry in entries if entry.scan not in guides or not root.is_dir()]
    if not entries:
        raise PetsegError(f"{root} holds no scans. Give a BIDS dataset, a folder of scans, or a table of them.")
    seen: dict[str, Entry] = {}
    for entry in entries:
        if (first := seen.setdefault(entry.name.lower(), entry)) is not entry:
            raise PetsegError(
                f"{first.scan} and {entry.scan} would both be called {entry.name}. Remove one if it is a copy, or "
                "tell them apart in a table with the columns scan, participant_id and session."
            )
    return sorted(_one_spelling(list(map(_described, entries))), key=lambda entry: natural_order(Path(entry.name)))


def choose(entries: list[Entry], participants: Iterable[str]) -> list[Entry]:
    """Those of some participants, given with or without "sub-", or as their files or their table spell them."""
    present = list(dict.fromkeys(entry.subject for entry in entries))
    labels = (str(label).removeprefix("sub-") for label in participants)
    wanted = {"sub-" + (label if f"sub-{label}" in present else _label(label)) for label in labels}
    if unknown := sorted(wanted - {*present}):
        raise PetsegError(f"There is no scan of {listed(unknown)}. Choose from {listed(present)}.")
    return [entry for entry in entries if entry.subject in wanted]


def _described(entry: Entry) -> Entry:
    """With the weight, dose and group from BIDS where the entry has none."""
    try:
        fields = {} if entry.scan.is_dir() or _is_dicom(entry.scan) else read_sidecars(entry.scan)[0]
        found = describe(entry.scan, fields)
    except (PetsegError, OSError):  # the scan fails for the same reason when it is opened, and the others still run
        return entry
    if "group" in found.doubts and entry.group is None:
        warnings.warn(f"No group is read. {found.doubts['group']}", stacklevel=2)
    return replace(
        entry,
        weight_kg=entry.weight_kg or found.weight,
        dose_mbq=entry.dose_mbq or found.dose,
        group=entry.group or found.group,
    )


def _one_spelling(entries: list[Entry]) -> list[Entry]:
    """Groups that differ only in case are one, under the first spelling."""
    spellings = {entry.group.casefold(): entry.group for entry in reversed(entries) if entry.group}
    return [replace(entry, group=spellings.get((entry.group or "").casefold())) for entry in entries]


def _guides(entry: Entry, patterns: Mapping[str, str]) -> dict[str, Path]:
    words = {"subject": entry.subject, "session": entry.session or "", "scan": _own_name(entry.scan)}

    def fill(found: re.Match[str]) -> str:
        if found[1] not in words:
            raise PetsegError(f"Cannot fill in {found[0]}. Use {{subject}}, {{session}} or {{scan}}.")
        return words[found[1]]

    return {kind: Path(re.sub(r"\{(\w*)\}", fill, text)).expanduser().absolute() for kind, text in patterns.items()}


def _from_bids(root: Path) -> list[Entry]:
    folders = [*root.glob("sub-*/pet"), *root.glob("sub-*/ses-*/pet")]
    files = [file for folder in folders for file in folder.glob("sub-*_pet.nii*") if file.name.endswith(_IMAGE_ENDINGS)]
    found = {file.relative_to(root).parts[0] for file in files}
    if files and (others := sorted({folder.name for folder in root.glob("sub-*/")} - found)):
        warnings.warn(f"Left out, as they have no pet/sub-*_pet.nii[.gz]: {listed(others)}.", stacklevel=2)
    return [Entry(_bids_name(_own_name(file)), file) for file in files]


def _from_folder(root: Path, output: Path) -> list[Entry]:
    files = list(dict.fromkeys(image for file in visible_files(root) if (image := _image(file))))
    if any(map(_is_dicom, files)):
        raise PetsegError(f"{root} holds DICOM files itself. Give the folder above it, with one folder for each scan.")
    marked = [file for file in files if stem(file).lower().endswith("_pet")]
    scans = marked or [file for file in files if not _NOT_PET.fullmatch(stem(file))]
    if others := [file.name for file in files if file not in scans]:
        warnings.warn(f"Not taken for PET scans, by their names: {listed(others)}.", stacklevel=2)
    entries = [Entry(_bids_name(_own_name(file)), file) for file in scans]
    for folder in sorted(root.iterdir()):
        ours = folder.name == "derivatives" or (folder / "dataset_description.json").exists()
        if (
            folder.is_dir()
            and folder.name[0] != "."
            and not ours
            and not output.resolve().is_relative_to(folder.resolve())
        ):
            if name := _unnamed(folder):
                entries.append(Entry(name, folder))
            else:
                warnings.warn(f"The folder {folder.name} holds no scan, and is left out.", stacklevel=2)
    return entries


def _from_table(path: Path) -> list[Entry]:
    if _image(path):
        raise PetsegError(f"{path.name} is one scan. Use petseg segment, or give its folder or a table of scans.")
    entries = []
    rows = read_scan_table(path, ["scan"], GUIDES, ["participant_id", "session", "series", "group"], ["weight", "dose"])
    for number, cells in enumerate(rows):
        scan, subject = cells["scan"], cells.get("participant_id")
        files = {kind: cells[kind] for kind in GUIDES if kind in cells}
        name = "sub-" + _label(subject.removeprefix("sub-")) if subject else _unnamed(scan)
        name = name or f"sub-row{number + 1}"
        if "session" in cells:
            subject, *rest = (part for part in name.split("_") if not part.startswith("ses-"))
            name = "_".join([subject, "ses-" + _label(cells["session"].removeprefix("ses-")), *rest])
        reading: dict[str, str] = {key: cells[key] for key in ("frames", "series") if key in cells}
        entries.append(Entry(name, scan, files, reading, cells.get("weight"), cells.get("dose"), cells.get("group")))
    return entries


def _image(file: Path) -> Path | None:
    """The file that stands for an image. A damaged one counts, so that it fails rather than goes missing."""
    with suppress(PetsegError, OSError):
        if file.name.lower().endswith(".seg.nrrd") or is_second_header(file):
            return None
        if found := identify(file):
            return found[1]
    return file if file.name.lower().endswith(_IMAGE_ENDINGS) else None


def _is_dicom(file: Path) -> bool:
    with suppress(PetsegError, OSError):
        return (identify(file) or ("",))[0] == "dicom"
    return False


def _own_name(scan: Path) -> str:
    return re.sub("(?<=.)_pet$", "", stem(scan), flags=re.IGNORECASE)


def _bids_name(name: str) -> str:
    return name if _BIDS_NAME.fullmatch(name) else "sub-" + _label(name.removeprefix("sub-"))


def _label(text: str) -> str:
    """Letters and digits alone, or a digest where none is Latin."""
    return re.sub("[^A-Za-z0-9]", "", unicodedata.normalize("NFKD", text)) or _digest(text.encode())


def _unnamed(scan: Path) -> str | None:
    """A file's own name. DICOM and folders, often named after the patient, get one from their content instead."""
    if _BIDS_NAME.fullmatch(_own_name(scan)) or (scan.name.lower().endswith(_IMAGE_ENDINGS) and not scan.is_dir()):
        return _bids_name(_own_name(scan))
    with suppress(OSError):
        files = map(Path, walk(scan)[::-1] if scan.is_dir() else [scan])
        if (image := next((file for file in files if _image(file)), None)) is None:
            return None
        if _is_dicom(image):
            uids = [file.tags.SeriesInstanceUID for file in read_files([str(image)])]
            return "sub-" + _digest(uids[0].encode() if uids and uids[0] else _samples(image))
        if not scan.is_dir():
            return _bids_name(_own_name(scan))
        return "sub-" + _digest(_samples(max(visible_files(image.parent)[::-1], key=lambda f: f.stat().st_size)))
    return None


def _samples(path: Path) -> bytes:
    """Enough of an image, from all over it, to tell it from any other."""
    size, parts = path.stat().st_size, []
    with path.open("rb") as file:
        for start in range(0, size, size // 61 + 1):
            file.seek(start)
            parts.append(file.read(2**14))
    return b"".join(parts)


def _digest(content: bytes) -> str:
    return sha256(content).hexdigest()[:8]
