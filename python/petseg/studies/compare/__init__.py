"""Scoring a grid of methods and preprocessing against reference organs."""

import os
import time
import warnings
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from itertools import product
from math import prod
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from isal.isal_zlib import crc32

from petseg import methods
from petseg._base import runtime
from petseg._base.limits import MAX_RUNS
from petseg._core import PetsegError, __version__
from petseg.api.evaluate import evaluate
from petseg.api.segment import run
from petseg.io.images.scans import ScanSource, load_scan
from petseg.io.labels.loading import LabelSource, load_labels
from petseg.io.text.timing_files import Frames
from petseg.methods.kinds import Guides, Method
from petseg.methods.memory import Memory, sharing_order
from petseg.metrics import SELECTIONS
from petseg.model.scan import Scan
from petseg.model.segmentation import Segmentation
from petseg.model.settings import CorrectionSettings, FitSettings, Settings, SettingsError, choose, names, option
from petseg.qc.comparison import Cell, Comparison
from petseg.store import derivatives
from petseg.studies import fingerprints
from petseg.studies.compare import files

Place = tuple[int, ...]
_ALWAYS_SHOWN = {"method": ("kmeans", "minibatch", "fuzzy", "gmm")} | dict.fromkeys(
    ("denoise", "scale", "reduce", "segments")
)


class Case(NamedTuple):
    """A scan and its reference organs. The statistics keep apart the organs of each `group`, such as a tracer."""

    scan: ScanSource
    truth: LabelSource
    mask: LabelSource | None = None
    group: str | None = None
    frames: Frames | None = None


class _Plan(NamedTuple):
    """One place in the grid: what is run, and the factors' values that are in force, by name."""

    method: Method
    settings: Settings
    shown: dict[str, Any]


def compare(
    cases: Iterable[Case | tuple[ScanSource, LabelSource]] | str | os.PathLike[str],
    output: str | Path | None = None,
    *,
    selection: str = "union",
    force: bool = False,
    threads: int | None = None,
    **grid: Any,
) -> Comparison:
    """Segment each scan with every combination of the settings, and score it. A run that fails stops no other.

    Args:
        cases: Pairs of a scan and its reference labels, `Case`s, or a table with a column for each field of `Case`.
        output: A folder for the tables and figures. Runs that are finished there are not done again.
        selection: The statistics take each organ's best "single" segment, best "three" or best "union".
        force: Do every run again.
        threads: How many to use. Default: every CPU allowed.
        grid: Fields of `Settings`, each with a value or a list of them. `method` is at first the four fast ones.
            Your own objects can be named in a dictionary, such as `denoise={"none": "none", "bm4d": function}`.

    Example:
        >>> found = petseg.compare([("rat_pet.nii.gz", "organs.nii.gz")], "out", denoise=["gaussian", "median"])
        >>> found.wilcoxon()
    """
    choose(SELECTIONS, "selection", selection)
    factors = {name: _levels(name, given) for name, given in (_ALWAYS_SHOWN | grid).items()}
    plans = _plan(factors)
    if isinstance(cases, str | os.PathLike):
        cases = [Case(**row) for row in files.read_cases(Path(cases))]
    if not (listed := [Case(*case) for case in cases]):
        raise PetsegError("There is no scan to compare on. Give at least one, with its reference labels.")
    folder = None if output is None else Path(output).expanduser()
    with runtime.threads(threads):
        scans = _unique([_open(case)[0].name for case in listed])  # so a wrong path shows before the work
        journal = files.Journal(folder, force=force) if folder else None
        cells = {
            (index, *place): cell
            for index, (name, case) in enumerate(zip(scans, listed, strict=True))
            for place, cell in _run_scan(name, case, plans, journal)
        }
    shown = {place: plan.shown for place, plan in plans.items()}
    found = Comparison(scans, {name: list(levels) for name, levels in factors.items()}, shown, cells, selection)
    if folder:
        _save(found, folder)
    if errors := [row["error"] for row in found.scores() if row["error"]]:
        if not found.organs:
            raise PetsegError(f"Every run failed. The first: {errors[0]}")
        warnings.warn(f"{len(errors)} runs failed; the table of scores says why. The first: {errors[0]}", stacklevel=2)
    return found


def _levels(name: str, given: Any) -> dict[Any, Any]:
    """A factor's values by what the tables call them."""
    # Class curves would be called by their path in the tables, and the others change no region.
    idle = ("classes", "suv", *names(CorrectionSettings, FitSettings))
    if name not in (known := [setting for setting in names(Settings) if setting not in idle]):
        raise SettingsError(f"There is no setting {name} to compare. Choose from {', '.join(known)}.")
    if isinstance(given, Mapping) and given:
        return dict(given)
    several = isinstance(given, list | tuple | range | np.ndarray | Mapping)
    values = list(dict.fromkeys(v.item() if isinstance(v, np.generic) else v for v in (given if several else [given])))
    if not values:
        raise SettingsError(f"{option(name)} lists no value. Give one, or leave it out.")
    if name == "segments" and len(values) > 1:
        if not all(isinstance(value, int) for value in values):
            raise SettingsError(f"Cannot compare --segments {values}. Give whole numbers.")
        values.sort()
    plain = str | int | float | None
    titles = (
        value if isinstance(value, plain) else getattr(value, "__name__", type(value).__name__) for value in values
    )
    return dict(zip(_unique(titles), values, strict=True))


def _unique(titles: Iterable[Any]) -> list[Any]:
    unique: list[Any] = []
    for number, name in enumerate(titles, 1):
        while name in unique:
            name = f"{name}-{number}"
        unique.append(name)
    return unique


def _plan(factors: dict[str, dict[Any, Any]]) -> dict[Place, _Plan]:
    if (count := prod(map(len, factors.values()))) > MAX_RUNS:
        raise SettingsError(f"The grid has {count} combinations, past the limit of {MAX_RUNS}. Vary fewer at once.")
    plans = {}
    for choice in product(*(enumerate(levels.items()) for levels in factors.values())):
        place, pairs = zip(*choice, strict=True)
        titles, values = (dict(zip(factors, column, strict=True)) for column in zip(*pairs, strict=True))
        wanted = values.pop("method")
        asked = Settings(**{name: value for name, value in values.items() if value is not None})
        method, settings = methods.resolve(asked, wanted, lenient=True)
        used = settings.record()
        shown = {
            name: title if title is not None and name in used else used.get(name) for name, title in titles.items()
        }
        plans[place] = _Plan(method, settings, shown)
    for name, levels in factors.items():
        if list(levels) != [None] and all(plan.shown[name] is None for plan in plans.values()):
            raise SettingsError(f"{option(name)} does nothing for these methods and steps. Leave it out.")
    return plans


def _open(case: Case) -> tuple[Scan, Guides, Segmentation]:
    scan = load_scan(case.scan, frames=case.frames)
    truth = load_labels(case.truth, scan.grid if isinstance(case.truth, np.ndarray) else None)
    if not truth.sizes:
        raise PetsegError(f"The truth for {scan.name} holds no organ: every voxel is 0. Give the right label image.")
    if case.group:
        truth = replace(truth, names={label: f"{case.group} {truth.name(label)}" for label in truth.sizes})
    return scan, Guides(None if case.mask is None else load_labels(case.mask, scan.grid).labels > 0), truth


def _run_scan(
    name: str, case: Case, plans: dict[Place, _Plan], journal: files.Journal | None
) -> Iterator[tuple[Place, Cell]]:
    scan, guides, truth = _open(case)
    try:
        with runtime.stage(f"Reading {name}"):
            inputs = _digest(scan, guides.mask, truth)
    except (PetsegError, OSError) as error:
        # The cause stays out of the table, since the names of files may be a patient's.
        warnings.warn(f"Skipping {name}: {error}", stacklevel=4)
        yield from dict.fromkeys(plans, Cell(error="The scan cannot be read.")).items()
        return
    memory, done = Memory(), dict[str, Cell]()
    ordered = sorted(plans.items(), key=lambda item: sharing_order(item[1].settings))
    for number, (place, plan) in enumerate(ordered, 1):
        key, record = repr(plan.shown), plan.settings.record()
        # There is no telling whether the user's own object is the same as last time.
        lasting = journal if "custom" not in record.values() else None
        digest = fingerprints.digest(repr((__version__, inputs, record)))
        if not (cell := done.get(key) or (lasting and lasting.read(digest))):
            title = " ".join(str(value) for value in plan.shown.values() if value is not None)
            with runtime.stage(f"{name}, {number} of {len(plans)}: {title}"):
                runtime.advance(number / len(plans))
                cell = _run(scan, guides, plan, truth, memory)
            if lasting and not cell.error:
                lasting.write(digest, cell)
        done[key] = cell
        yield place, cell


def _run(scan: Scan, guides: Guides, plan: _Plan, truth: Segmentation, memory: Memory) -> Cell:
    start = time.perf_counter()
    try:
        with runtime.progress(None):
            found = run(scan, plan.method, plan.settings, guides, memory=memory).segmentation
        seconds = round(time.perf_counter() - start, 3)
        return Cell(tuple(evaluate(found, truth)), len(found.sizes), seconds)
    except OSError as error:  # its own text has the path, which may name a patient
        return Cell(error=f"{type(error).__name__}: {error.strerror}")
    except Exception as error:
        return Cell(error=str(error) if isinstance(error, PetsegError) else f"{type(error).__name__}: {error}")


def _digest(scan: Scan, mask: np.ndarray | None, truth: Segmentation) -> list[Any]:
    """What tells these inputs from others, wherever their files lie."""
    arrays: list[Any] = [scan.grid.affine, truth.grid.affine, truth.labels, mask, scan.timing and scan.timing.duration]
    sums = [crc32(array.ravel("F")) for array in arrays if array is not None]
    return [
        scan.grid.shape,
        truth.labels.shape,
        truth.names,
        sums,
        [crc32(frame.ravel("F")) for frame in scan.frames(borrow=True)],
    ]


def _save(found: Comparison, folder: Path) -> None:
    from petseg.report.comparison import figures

    with runtime.stage("Writing"):
        tables = {name: getattr(found, name)() for name in ("scores", "medians", "wilcoxon", "plateaus")}
        about = derivatives.provenance(found.factors, None) | {"Scans": found.scans, "Selection": found.selection}
        files.write(folder, tables, figures(found), about)
