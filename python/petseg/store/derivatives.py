"""The result files: BIDS derivatives, with curves as in draft BEP023.

The files of one segmentation share a `base`, such as `out/rat_seg-gmm`. Write them in a folder from `outputs.staged`.
"""

import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

import numpy as np

from petseg._core import PetsegError, __version__
from petseg.io.images.nifti import write_labels
from petseg.io.labels.loading import load_labels
from petseg.io.paths import existing
from petseg.io.text.sidecar import read_json, write_json
from petseg.io.text.tables import read_table, write_tsv
from petseg.model.curves import Curves
from petseg.model.segmentation import Segmentation
from petseg.model.timing import Timing

FORMAT_VERSION = 1
_LABELS = "dseg.nii.gz"
_OF_REGIONS = re.compile(
    r"(_pvc-\w+)?_tacs\.(tsv|json|tac|dft)|_pvc-\w+_(quality\.tsv|pet\.nii\.gz|pet\.json)|_edits\.json|_report\.html"
    r"|_dseg\.(dcm|ctbl|label)"
)
_OF_RUN = re.compile(
    r"_desc-\w+_(tacs\.(tsv|json|tac|dft)|mimap\.nii\.gz)|_label-\w+_probseg\.nii\.gz|_(hierarchy|overview)\.npz"
)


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


def find(place: str | Path) -> Path:
    """The base of the one segmentation in a folder, or of a `_dseg.nii.gz` file."""
    path = existing(place)
    if not (found := bases(path, _LABELS)):
        own = min(path.glob("sub-*/**/pet"), default=None)
        cure = f"Give one scan's folder, like {own}." if own else "Give the folder that it wrote."
        raise PetsegError(f"{path} holds no result of petseg segment, named *_seg-*_{_LABELS}. {cure}")
    if len(found) > 1:
        listed = ", ".join(file(base, _LABELS).name for base in found)
        raise PetsegError(f"{path} holds several segmentations: {listed}. Give the path of one of them.")
    return found[0]


def made_from(base: Path, path: Path) -> Literal["regions", "run"] | None:
    """What a file of a result goes out of date with; None if petseg does not write such a file."""
    ending = path.name.removeprefix(base.name)
    return "regions" if _OF_REGIONS.fullmatch(ending) else "run" if _OF_RUN.fullmatch(ending) else None


def write_segmentation(base: Path, segmentation: Segmentation, units: str | None = None) -> None:
    """Write `_dseg.nii.gz`, `_dseg.tsv` and `_dseg.json`. `units` are those of the scan."""
    narrow = segmentation.runs.image(segmentation.shape, np.min_scalar_type(max(segmentation.sizes, default=0)))
    write_labels(file(base, "dseg.nii.gz"), narrow, segmentation.grid)
    rows = ((n, segmentation.name(n), segmentation.color(n), *segmentation.row(n).values()) for n in segmentation.sizes)
    write_tsv(file(base, "dseg.tsv"), ["index", "name", "color", *segmentation.row(0)], rows)
    write_json(file(base, "dseg.json"), provenance(segmentation.settings, units))


def read_settings(base: Path) -> dict[str, Any]:
    return _read_provenance(file(base, "dseg.json")).get("Settings", {})


def read_segmentation(base: Path) -> Segmentation:
    found = load_labels(file(base, "dseg.nii.gz"), names=file(base, "dseg.tsv"))
    # What was written for want of a name or a colour must not stick to the number when regions change.
    plain = replace(found, names={}, colors={})
    names = {label: name for label, name in found.names.items() if name != plain.name(label)}
    colors = {label: color for label, color in found.colors.items() if color != plain.color(label)}
    return replace(found, names=names, colors=colors, settings=read_settings(base))


def write_volumes(base: Path, curves: Curves) -> None:
    """Write `_morph.tsv`."""
    rows = zip(curves.labels, curves.names, curves.volumes_mm3, strict=True)
    write_tsv(file(base, "morph.tsv"), ["index", "name", "volume-mm3"], rows)


def write_curves(base: Path, curves: Curves, settings: Mapping[str, Any], ending: str = "tacs", **fields: Any) -> None:
    """Write `_tacs.tsv` and `_tacs.json`, or those with another `ending`, such as "pvc-gtm_tacs".

    `fields` are added to the JSON.
    """
    write_tsv(file(base, f"{ending}.tsv"), ["frame_start", "frame_end", *curves.names], _cells(curves).tolist())
    columns = {
        "frame_start": {"Units": "s"},
        "frame_end": {"Units": "s"},
        # petfit looks here, and otherwise takes the values for Bq.
        "radioactivity": {"Units": curves.units or "n/a"},
        "Labels": list(curves.labels),
    }
    write_json(file(base, f"{ending}.json"), provenance(settings, curves.units) | columns | fields)


def has_curves(base: Path, curves: Curves) -> bool:
    """Whether `_tacs.tsv` is there and holds these very curves, so that it need not be written again."""
    try:
        table = read_table(file(base, "tacs.tsv"))
        cells, labels = table.matrix(missing=True), read_json(file(base, "tacs.json")).get("Labels")
    except (PetsegError, OSError):
        return False
    if (table.header[2:], labels, len(cells)) != (list(curves.names), list(curves.labels), len(curves.values)):
        return False
    return np.allclose(cells, _cells(curves), rtol=1e-5, atol=0, equal_nan=True)


def _cells(curves: Curves) -> np.ndarray:
    unknown = np.full(len(curves.values), np.nan)
    times = (curves.timing.start, curves.timing.end) if curves.timing else (unknown, unknown)
    return np.column_stack([*times, curves.values])


def read_curves(base: Path, segmentation: Segmentation, ending: str = "tacs") -> Curves:
    """The curves of `segmentation`'s regions, under their present names."""
    curves = read_curve_table(file(base, f"{ending}.tsv"))
    volumes = np.array([segmentation.sizes.get(label, 0) for label in curves.labels]) * segmentation.grid.voxel_mm3
    return replace(curves, names=tuple(map(segmentation.name, curves.labels)), volumes_mm3=volumes)


def read_curve_table(path: Path) -> Curves:
    """A `_tacs.tsv` with its JSON. The volumes are those in the `_morph.tsv` beside it, or else NaN."""
    sidecar = _read_provenance(path.with_suffix(".json"))
    table = read_table(path)
    labels = tuple(sidecar.get("Labels", ()))
    if table.header[:2] != ["frame_start", "frame_end"] or table.width != 2 + len(labels):
        raise PetsegError(f"{table.source} lacks columns that petseg wrote. Make it again with petseg tacs.")
    cells = table.matrix(missing=True)
    start, end = cells[:, :2].T
    morph = path.with_name(re.sub(r"(_(pvc|desc)-[^_]+)*_tacs\.tsv$", "", path.name) + "_morph.tsv")
    volumes = dict(read_table(morph).matrix((0, 2)).tolist()) if morph.exists() else {}
    return Curves(
        values=cells[:, 2:],
        labels=labels,
        names=tuple(table.header[2:]),
        volumes_mm3=np.array([volumes.get(label, np.nan) for label in labels]),
        timing=None if np.isnan(start).all() else Timing(start, end - start),
        units=None if sidecar.get("Units") == "n/a" else sidecar.get("Units"),
    )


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
