"""The table of a result's files. Saving, loading, staleness and `.bidsignore` all follow from it."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from enum import Flag, auto
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from petseg.io import outputs
from petseg.store import (
    blood,
    corrections,
    derivatives,
    extras,
    fits,
    hierarchy,
    history,
    lesions,
    manual_work,
    maps,
    overviews,
)
from petseg.store.contents import Contents


class Dependency(Flag):
    """What a product is made from, and so goes out of date with."""

    NOTHING = 0
    RUN = auto()
    VOXELS = auto()
    NAMES = auto()
    CORRECTION = auto()
    BLOOD = auto()
    SAVE = auto()
    """It changes with every save: the product is written anew or removed."""


OF_VOXELS = Dependency.RUN | Dependency.VOXELS
OF_REGIONS = OF_VOXELS | Dependency.NAMES
EVERYTHING = ~Dependency.NOTHING


def _is_signed(_: Path, file: Path) -> bool:
    return derivatives.is_signed(file)


@dataclass(frozen=True)
class Product:
    """One kind of output.

    Attributes:
        endings: What follows the base in its files' names. `*` stands for the value of an entity.
        depends: A change in any of these removes the files that are not written anew.
        write: Writes what the contents have of it, if anything, at a base.
        read: Gives fields of the contents, from the base, the product's files and what the rows above have read.
        defines: The dependency that has changed when its files have.
        stays_on_disk: A loaded result does not write it again, and copies its files to another folder.
        is_ours: Tells petseg's file from a user's of the same form, where the ending has a `*` or `always_asks`.
        is_superseded: Whether what is being written at a base contradicts an earlier file, whatever `depends` says.
    """

    endings: tuple[str, ...]
    depends: Dependency
    write: Callable[[Path, Contents], None] | None = None
    read: Callable[[Path, list[Path], Contents], dict[str, Any]] | None = None
    defines: Dependency = Dependency.NOTHING
    stays_on_disk: bool = False
    is_ours: Callable[[Path, Path], bool] = _is_signed
    always_asks: bool = False
    is_superseded: Callable[[Path, Path], bool] = lambda *_: False

    def is_stale(self, file: Path, changed: Dependency, scratch: Path) -> bool:
        """Whether a file that is not written anew no longer holds beside the new ones at `scratch`."""
        return bool(self.depends & changed) or self.is_superseded(scratch, file)

    def owns(self, base: Path, file: Path) -> bool:
        ending = file.name.removeprefix(f"{base.name}_")
        if ending in self.endings and not self.always_asks:
            return True
        fits = (fnmatchcase(ending, form) and ending.count("_") == form.count("_") for form in self.endings)
        return any(fits) and self.is_ours(base, file)


def _write_labels(base: Path, contents: Contents) -> None:
    facts = {"Warnings": contents.warnings, "Outdated": contents.outdated, "Manual": bool(contents.segmentation.edits)}
    derivatives.write_segmentation(base, contents.segmentation, contents.curves.units, **facts)


def _read_labels(base: Path, _: list[Path], contents: Contents) -> dict[str, Any]:
    """The voxels and names come from the history, so that changes to these files can be told."""
    described = derivatives.read_description(base)
    return {
        "segmentation": replace(contents.segmentation, settings=described.get("Settings", {})),
        "warnings": tuple(described.get("Warnings", ())),
        "outdated": described.get("Outdated", {}),
    }


def _write_curves(base: Path, contents: Contents) -> None:
    derivatives.write_measurements(base, contents.curves, contents.segmentation.settings)


def _write_hierarchy(base: Path, contents: Contents) -> None:
    if tree := contents.segmentation.hierarchy:
        hierarchy.write_hierarchy(derivatives.file(base, "hierarchy.npz"), tree)


def _read_hierarchy(_: Path, files: list[Path], contents: Contents) -> dict[str, Any]:
    labels = contents.segmentation
    return {"segmentation": replace(labels, hierarchy=hierarchy.read_hierarchy(files[0], labels.shape))}


def _write_overview(base: Path, contents: Contents) -> None:
    if contents.overview:
        overviews.write_overview(base, contents.overview)


def _pairs(*stems: str) -> tuple[str, ...]:
    """Tables with their JSON files."""
    return tuple(f"{stem}.{extension}" for stem in stems for extension in ("tsv", "json"))


def _exports(*stems: str) -> tuple[str, ...]:
    return tuple(f"{stem}.{extension}" for stem in stems for extension in ("tac", "dft"))


_ORGANS = derivatives.ORGAN_CURVES

PRODUCTS = (
    Product(("dseg.nii.gz", *_pairs("dseg")), OF_REGIONS, _write_labels, _read_labels),
    Product(("history.npz", "edits.json"), Dependency.SAVE, history.write_history),
    Product(("morph.tsv", *_pairs("tacs", _ORGANS)), OF_REGIONS, _write_curves),
    Product(("hierarchy.npz",), Dependency.RUN, _write_hierarchy, _read_hierarchy),
    Product(
        ("overview.npz",), Dependency.RUN, _write_overview, lambda base, *_: {"overview": overviews.read_overview(base)}
    ),
    Product(("report.html",), Dependency.SAVE),
    Product(
        (*_pairs("pvc-*_tacs", f"pvc-*_{_ORGANS}"), *corrections.QUALITY_TABLES),
        OF_REGIONS,
        corrections.write_corrections,
        corrections.read_corrections,
        defines=Dependency.CORRECTION,
    ),
    Product(("pvc-*_pet.nii.gz", "pvc-*_pet.json"), OF_VOXELS, stays_on_disk=True),
    Product(
        blood.ENDINGS,
        Dependency.RUN,
        blood.write_input_functions,
        blood.read_input_functions,
        defines=Dependency.BLOOD,
        is_ours=lambda *_: True,
    ),
    Product(
        _pairs("desc-*_tacs"),
        Dependency.RUN,
        extras.write_other_curves,
        lambda base, files, _: {"other_curves": extras.read_other_curves(base, files)},
    ),
    Product(
        ("label-*_probseg.nii.gz", "label-*_probseg.json", "desc-*_mimap.nii.gz", "desc-*_mimap.json"),
        Dependency.RUN,
        extras.write_images,
        lambda base, files, _: {"images": extras.read_images(base, files)},
        stays_on_disk=True,
        is_ours=extras.is_method_image,
    ),
    Product(lesions.ENDINGS, OF_REGIONS, lesions.write_lesions, lesions.read_lesions),
    Product(fits.TABLES, OF_REGIONS | Dependency.CORRECTION | Dependency.BLOOD, fits.write_fits, fits.read_fits),
    Product(
        fits.MAPS,
        Dependency.RUN,
        read=lambda _, files, contents: {"made_maps": maps.read_maps(files, contents.segmentation.grid)},
        stays_on_disk=True,
        is_superseded=maps.is_superseded,
    ),
    # What petseg export writes.
    Product((*_exports("tacs", _ORGANS), "dseg.dcm"), OF_REGIONS),
    Product(_exports("pvc-*_tacs", f"pvc-*_{_ORGANS}"), OF_REGIONS | Dependency.CORRECTION),
    Product(_exports("desc-*_tacs"), Dependency.RUN),
    Product(("dseg.ctbl", "dseg.label"), OF_REGIONS, is_ours=manual_work.is_plain_export, always_asks=True),
    # The labels before a drawing was undone, and tables whose added columns fit no new one.
    Product(
        ("desc-*_undone.nii.gz", "desc-*_earlier.tsv"), Dependency.NOTHING, stays_on_disk=True, is_ours=lambda *_: True
    ),
)


def inventory(base: Path) -> dict[Path, Product | None]:
    """Each file at `base` with its product; None for a file that is not petseg's."""
    files = (file for file in outputs.named(base.parent, base.name) if file.is_file())
    return {file: next((product for product in PRODUCTS if product.owns(base, file)), None) for file in files}


def outside_bids() -> list[str]:
    """Patterns for `.bidsignore`, by the files' suffixes: BIDS has no rule yet for PET's labels and curves."""
    return sorted({f"*_{ending.rpartition('_')[2]}" for product in PRODUCTS for ending in product.endings})
