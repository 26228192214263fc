"""The result files: BIDS derivatives, with curves as in draft BEP023.

The files of one segmentation share a `base`, such as `out/rat_seg-gmm`. Write them in a folder from `outputs.staged`.
"""

import re
from collections.abc import Mapping
from dataclasses import replace
from hashlib import sha256
from pathlib import Path
from typing import Any

import numpy as np

from petseg._core import PetsegError, __version__
from petseg.io.images.nifti import write_labels
from petseg.io.labels.loading import load_labels
from petseg.io.paths import existing
from petseg.io.text.sidecar import read_json, write_json
from petseg.io.text.tables import cell_text, read_table, write_tsv
from petseg.model.curves import Curves
from petseg.model.segmentation import Segmentation
from petseg.model.timing import Timing
from petseg.store.user_columns import read_columns

FORMAT_VERSION = 1
_LABELS = "dseg.nii.gz"
ORGAN_CURVES = "desc-organs_curves"
"""It does not end in `tacs`, since programs that gather those tables would count each voxel twice."""
BLOOD = "blood"
"""The `seg` entity of an input function's voxels."""
_OWN_KEYS = {"FormatVersion", "GeneratedBy", "Settings", "Units", "frame_start", "frame_end", "radioactivity"}
_OWN_KEYS |= {"Labels", "Names", "Organs", "Volumes", "Warnings", "PartialVolumeCorrection"}


def entity(value: str) -> str:
    """`value` with only what BIDS allows in a file name's entity."""
    if not (allowed := re.sub("[^A-Za-z0-9+]", "", value)):
        raise PetsegError(f"{value!r} cannot be part of a BIDS file name. Use letters and digits.")
    return allowed


def prefix(scan_name: str, seg: str) -> str:
    """What the names of a segmentation's files begin with."""
    return f"{scan_name}_seg-{entity(seg)}"


def seg_of(labels: Path) -> str:
    """The `seg` entity of a label file. The rest of its name might be a patient's, and is not carried along."""
    found = re.findall("(?:^|_)seg-([A-Za-z0-9+]+)[_.]", labels.name)
    return found[-1] if found else "labels"


def file(base: Path, ending: str) -> Path:
    return base.with_name(f"{base.name}_{ending}")


def bases(place: Path, *endings: str) -> list[Path]:
    """The bases of the files with one of `endings` in a folder, or of that one file."""
    pattern = re.compile(rf"([^.].*_seg-[^_]+)_(?:{'|'.join(map(re.escape, endings))})")
    files = place.iterdir() if place.is_dir() else [place]
    return sorted({path.with_name(match[1]) for path in files if (match := pattern.fullmatch(path.name))})


def scan_folders(root: Path) -> list[Path]:
    """The folder of each scan in a cohort's derivative; none if `root` is something else."""
    return sorted(folder for pattern in ("sub-*/pet", "sub-*/ses-*/pet") for folder in root.glob(pattern))


def find(place: str | Path) -> Path:
    """The base of the one segmentation in a folder, blood pools aside, or of a `_dseg.nii.gz` file."""
    path = existing(place)
    if not (found := bases(path, _LABELS)):
        own = min(scan_folders(path), default=None)
        cure = f"Give one scan's folder, like {own}." if own else "Give the folder that it wrote."
        cure = "It has curves alone, which petseg.load_curves reads." if bases(path, "tacs.tsv") else cure
        raise PetsegError(f"{path} holds no result of petseg segment, named *_seg-*_{_LABELS}. {cure}")
    found = [base for base in found if not base.name.endswith(f"_seg-{BLOOD}")] or found
    if len(found) > 1:
        listed = ", ".join(file(base, _LABELS).name for base in found)
        raise PetsegError(f"{path} holds several segmentations: {listed}. Give the path of one of them.")
    return found[0]


def is_signed(path: Path) -> bool:
    """Whether the JSON file that goes with `path` says that petseg made it."""
    sidecar = path.with_name(Path(path.name.removesuffix(".gz")).stem + ".json")
    try:
        return "petseg" in str(read_json(sidecar).get("GeneratedBy"))
    except (PetsegError, OSError):
        return False


def write_segmentation(base: Path, segmentation: Segmentation, units: str | None = None, **fields: Any) -> None:
    """Write `_dseg.nii.gz`, `_dseg.tsv` and `_dseg.json`. `units` are the scan's; `fields` go in the JSON."""
    write_labels(file(base, "dseg.nii.gz"), segmentation.narrow_labels, segmentation.grid)
    rows = ((n, segmentation.name(n), segmentation.color(n), *segmentation.row(n).values()) for n in segmentation.sizes)
    write_tsv(file(base, "dseg.tsv"), ["index", "name", "color", *segmentation.row(0)], rows)
    described = provenance(segmentation.settings, units) | {"Checksums": checksums(base)}
    write_json(file(base, "dseg.json"), described | fields)


def checksums(base: Path) -> list[str]:
    """Of the label image and its table, by which changes from other tools are noticed."""
    files = (file(base, ending) for ending in (_LABELS, "dseg.tsv"))
    return [sha256(path.read_bytes()).hexdigest() for path in files if path.exists()]


def read_description(base: Path) -> dict[str, Any]:
    """The content of `_dseg.json`."""
    return _read_provenance(file(base, "dseg.json"))


def read_segmentation(base: Path) -> Segmentation:
    """The labels as their files have them now."""
    found = load_labels(file(base, _LABELS), names=file(base, "dseg.tsv"))
    # What was written for want of a name or a colour must not stick to the number when regions change.
    plain = replace(found, names={}, colors={})
    names = {label: name for label, name in found.names.items() if name != plain.name(label)}
    colors = {label: color for label, color in found.colors.items() if color != plain.color(label)}
    settings, columns = read_description(base).get("Settings", {}), read_columns(file(base, "dseg.tsv"))
    return replace(found, names=names, colors=colors, settings=settings, columns=columns)


def write_measurements(base: Path, curves: Curves, settings: Mapping[str, Any]) -> None:
    """Write the curves of the regions and of the whole organs, and the volumes as `_morph.tsv`."""
    write_curves(base, curves, settings)
    write_organ_curves(base, curves, settings)
    write_volumes(base, curves)


def write_volumes(base: Path, curves: Curves) -> None:
    rows = zip(curves.labels, curves.names, curves.volumes_mm3, strict=True)
    write_tsv(file(base, "morph.tsv"), ["index", "name", "volume-mm3"], rows)


def write_curves(
    base: Path, curves: Curves, settings: Mapping[str, Any], ending: str = "tacs", *, gap: str = "n/a", **fields: Any
) -> None:
    """Write `_tacs.tsv` and `_tacs.json`, or those with another `ending`, such as "pvc-gtm_tacs".

    `gap` stands for a missing value, and `fields` are added to the JSON.
    """
    rows = ([gap if np.isnan(value) else value for value in row] for row in _cells(curves).tolist())
    write_tsv(file(base, f"{ending}.tsv"), ["frame_start", "frame_end", *curves.names], rows)
    columns = {
        "frame_start": {"Units": "s"},
        "frame_end": {"Units": "s"},
        # petfit looks here, and otherwise takes the values for Bq.
        "radioactivity": {"Units": curves.units or "n/a"},
        "Labels": list(curves.labels),
        "Names": list(curves.names),
        "Organs": curves.organs,
        "Warnings": list(curves.warnings),
    }
    write_json(file(base, f"{ending}.json"), provenance(settings, curves.units) | curves.metadata | columns | fields)


def write_organ_curves(base: Path, curves: Curves, settings: Mapping[str, Any], entity: str = "") -> None:
    """Write `_desc-organs_curves.tsv` and its JSON if an organ has several regions. `entity` is like "pvc-gtm_"."""
    if any(len(parts) > 1 for parts in curves.organs.values()) and (wholes := curves.of_organs()):
        write_curves(base, wholes, settings, entity + ORGAN_CURVES, Volumes=wholes.volumes_mm3.tolist())


def has_curves(base: Path, curves: Curves) -> bool:
    """Whether `_tacs.tsv` is there and holds these very curves, so that it need not be written again."""
    try:
        found = read_curve_table(file(base, "tacs.tsv"))
    except (PetsegError, OSError):
        return False
    return found.names == curves.names and same_measurements(found, curves)


def same_measurements(first: Curves, second: Curves) -> bool:
    """Whether labels, units, times and values agree, to the precision of a table."""
    if (first.labels, first.units, len(first.values)) != (second.labels, second.units, len(second.values)):
        return False
    return np.allclose(_cells(first), _cells(second), rtol=1e-5, atol=0, equal_nan=True)


def _cells(curves: Curves) -> np.ndarray:
    unknown = np.full(len(curves.values), np.nan)
    times = (curves.timing.start, curves.timing.end) if curves.timing else (unknown, unknown)
    return np.column_stack([*times, curves.values])


def read_curves(base: Path, segmentation: Segmentation, ending: str = "tacs") -> Curves:
    """The curves of `segmentation`'s regions, under their present names."""
    curves = read_curve_table(file(base, f"{ending}.tsv"))
    volumes = np.array([segmentation.sizes.get(label, 0) for label in curves.labels]) * segmentation.grid.voxel_mm3
    return replace(curves.renamed(segmentation.name), volumes_mm3=volumes, organs=segmentation.organs)


def read_curve_table(path: Path) -> Curves:
    """A table of curves with its JSON. The volumes are those in the `_morph.tsv` beside it, or else NaN."""
    sidecar, table = _read_provenance(path.with_suffix(".json")), read_table(path, ("frame_start",))
    labels = tuple(sidecar.get("Labels", ()))
    names = tuple(sidecar.get("Names", table.header[2 : 2 + len(labels)]))
    titles = {cell_text(title): column for column, title in enumerate(table.header)}
    columns = [titles.get(cell_text(title), -1) for title in ("frame_start", "frame_end", *names)]
    if -1 in columns or len(names) != len(labels):
        raise PetsegError(f"{table.source} lacks columns that petseg wrote. Restore it, or make it again.")
    cells = table.matrix(columns, missing=True)
    start, end = cells[:, :2].T
    return Curves(
        values=cells[:, 2:],
        labels=labels,
        names=names,
        volumes_mm3=np.array(sidecar.get("Volumes") or _volumes(path, labels)),
        timing=None if np.isnan(start).all() else Timing(start, end - start),
        units=None if sidecar.get("Units") == "n/a" else sidecar.get("Units"),
        organs={organ: tuple(parts) for organ, parts in sidecar.get("Organs", {}).items()},
        metadata={key: value for key, value in sidecar.items() if key not in _OWN_KEYS},
        warnings=tuple(sidecar.get("Warnings", ())),
    )


def _volumes(curve_table: Path, labels: tuple[int, ...]) -> list[float]:
    morph = curve_table.with_name(re.sub(r"(_pvc-[^_]+)?_tacs\.tsv$", "", curve_table.name) + "_morph.tsv")
    known = read_columns(morph).get("volume-mm3", {}) if morph.exists() else {}
    return [float(known.get(label, "nan").replace(",", ".")) for label in labels]


def provenance(settings: Mapping[str, Any], units: str | None) -> dict[str, Any]:
    """What every JSON file begins with."""
    return {
        "FormatVersion": FORMAT_VERSION,
        "GeneratedBy": [{"Name": "petseg", "Version": __version__}],
        "Settings": dict(settings),
        "Units": units or "n/a",
    }


def _read_provenance(path: Path) -> dict[str, Any]:
    content = read_json(path)
    if (version := content.get("FormatVersion")) != FORMAT_VERSION:
        raise PetsegError(
            f"{path.name} has format version {version}, and this petseg reads {FORMAT_VERSION}. "
            "Use the petseg that wrote it, or read the labels alone with petseg.io.load_labels."
        )
    return content
