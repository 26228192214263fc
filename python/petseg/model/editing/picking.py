"""Finding regions, and numbering new ones."""

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from itertools import count, product

import numpy as np
from numpy.typing import NDArray

from petseg._base.arrays import Box
from petseg._base.wording import listed, suggestion
from petseg._core import PetsegError
from petseg.model.edits import POINT, Edit, Region
from petseg.model.grid import Grid
from petseg.model.label_map import LabelMap
from petseg.model.runs import Runs

_CANDIDATES = 200  # for each region's inner voxel


def point(grid: Grid, region: Region) -> int | None:
    """The voxel that `region` points at, counted in Fortran order; None if it is a number or a name."""
    if not (match := POINT.fullmatch(str(region))):
        return None
    try:
        place: NDArray = np.array(re.split(r"[,\s]+", match[2].strip(" ()")), np.float64).reshape(3)
    except ValueError:
        raise PetsegError(f"{region} is no point. Give three numbers, like mm:12.5,-3,40 or voxel:20,31,64.") from None
    if match[1].lower() == "mm":
        place = np.linalg.solve(grid.affine[:3, :3], place - grid.affine[:3, 3])
    index = np.floor(place + 0.5)
    if not ((index >= 0) & (index < grid.shape)).all():
        last = np.array(grid.shape) - 1
        corners = (",".join(f"{value:.4g}" for value in (grid.affine @ (*at, 1))[:3]) for at in (0 * last, last))
        raise PetsegError(
            f"{region} lies outside the image, which runs from voxel:0,0,0 to voxel:{','.join(map(str, last))} and "
            "from mm:{} to mm:{}. Millimetres are RAS: to the right, the front and the head.".format(*corners)
        )
    return int(np.ravel_multi_index(tuple(index.astype(int)), grid.shape, order="F"))


def matching(segmentation: LabelMap, region: Region) -> list[int]:
    """The labels that a number, a name or else an organ's word stands for. Case matters only between names."""
    if isinstance(region, int):
        return [region] if region in segmentation.sizes else []
    spellings = {label: (segmentation.name(label), segmentation.names.get(label, "")) for label in segmentation.sizes}
    exact = [label for label, names in spellings.items() if region in names]
    word = region.casefold()
    named = exact or [label for label, names in spellings.items() if word in map(str.casefold, names)]
    whole = segmentation.organs.get(word, ())
    return named or list(whole) or [label for label in segmentation.sizes if segmentation.organ(label) == word]


def every(segmentation: LabelMap, regions: Iterable[Region]) -> list[int]:
    """The labels that `regions` stand for, each once and in their order."""
    labels: list[int] = []
    for region in regions:
        if (at := point(segmentation.grid, region)) is None:
            found = matching(segmentation, region)
        elif not (found := [int(segmentation.runs.at(at))])[0]:
            raise PetsegError(f"{region} lies in no region. Choose another point, or paint a region there.")
        if not found:
            names = listed([f"{label} ({segmentation.name(label)})" for label in segmentation.sizes], 5)
            known = [*segmentation.names.values(), *segmentation.organs]
            cure = suggestion(region, known, f"Choose from {names}; petseg edit DIR lists them.")
            raise PetsegError(f"There is no region {region!r}. {cure}")
        labels += found
    return list(dict.fromkeys(labels))


def given(segmentation: LabelMap, regions: Region | Iterable[Region]) -> list[int]:
    """As `every`, for one region or several as the user gave them."""
    several = list(regions) if isinstance(regions, Iterable) and not isinstance(regions, str) else [regions]
    return every(segmentation, Edit("find", regions=several).arguments["regions"])


def one(segmentation: LabelMap, region: Region) -> int:
    """The label that `region` stands for."""
    labels = every(segmentation, [region])
    if len(labels) > 1:
        names = listed([segmentation.name(label) for label in labels])
        raise PetsegError(f"Several regions are {region!r}: {names}. Give one of these, or merge them first.")
    return labels[0]


def box(segmentation: LabelMap, label: int, margin: Iterable[int] = (0, 0, 0)) -> Box:
    """The smallest box around a region, widened by `margin` voxels along each axis."""
    runs, shape = segmentation.runs, segmentation.grid.shape
    own = runs.values == label
    ends = runs.ends[own]
    first, last = (np.array(np.unravel_index(at, shape, order="F")) for at in (ends - runs.lengths[own], ends - 1))
    wraps = [(first[axis + 1 :] != last[axis + 1 :]).any() for axis in range(3)]  # a run goes on in the next row
    low, high = np.where(wraps, 0, first.min(axis=1)), np.where(wraps, shape, last.max(axis=1) + 1)
    return tuple(slice(max(a - more, 0), b + more) for a, b, more in zip(low, high, margin, strict=True))


def centres(segmentation: LabelMap) -> NDArray[np.float64]:
    """The regions' centres of mass in voxel indices, with shape (3, highest label + 1)."""
    return _centres(*_middles(segmentation))


def _centres(labels: NDArray, lengths: NDArray, middles: NDArray) -> NDArray[np.float64]:
    sizes = np.bincount(labels, lengths).clip(1)
    return np.array([np.bincount(labels, lengths * along) / sizes for along in middles])


def inner_voxels(segmentation: LabelMap) -> dict[int, tuple[int, ...]]:
    """For each region, a voxel deep inside it. Of equally deep ones, it is the nearest to the centre."""
    runs = segmentation.runs
    # The middles of a sample of each region's runs are tried. Its last run is always among them.
    numbers, counts = np.arange(len(runs.values)), np.bincount(runs.values)
    is_tried = np.random.default_rng(0).random(len(numbers), np.float32) * counts[runs.values] < _CANDIDATES
    lasts = np.zeros(len(counts), np.intp)
    np.maximum.at(lasts, runs.values, numbers)
    is_tried[lasts] = True
    labels, lengths, middles = _middles(segmentation, is_tried)
    centre = _centres(labels, lengths, middles)[:, labels]
    away = np.linalg.norm((middles - centre) * segmentation.grid.voxel_mm[:, None], axis=0)
    scores = _depths(segmentation, labels, middles) + 1 / (2 + away)
    best = greatest(labels, np.arange(len(labels)), scores)
    return {label: tuple(middles[:, run].tolist()) for label, run in best.items()}


def _depths(segmentation: LabelMap, labels: NDArray, voxels: NDArray) -> NDArray:
    """How many probes, on ever wider spheres around each voxel, stay in its region until one leaves it."""
    directions = np.array([way for way in product((-1, 0, 1), repeat=3) if np.count_nonzero(way) in (1, 3)])
    steps = directions / np.linalg.norm(directions, axis=1, keepdims=True) / segmentation.grid.voxel_mm
    shape, depths = np.array(segmentation.shape)[:, None], np.zeros(len(labels), np.int64)
    deep, radius_mm = np.arange(len(labels)), segmentation.grid.voxel_mm.min()
    while len(deep):
        stayed = np.zeros(len(deep), np.int64)
        for step in np.rint(radius_mm * steps).astype(np.int64):
            probes = voxels[:, deep] + step[:, None]
            found = segmentation.runs.at(np.ravel_multi_index(tuple(probes), segmentation.shape, "clip", "F"))
            stayed += (found == labels[deep]) & ((probes >= 0) & (probes < shape)).all(axis=0)
        depths[deep] += stayed
        deep, radius_mm = deep[stayed == len(steps)], 1.4 * radius_mm
    return depths


def _middles(segmentation: LabelMap, among: NDArray[np.bool_] | bool = True) -> tuple[NDArray, NDArray, NDArray]:
    """The label, the length and the middle voxel of each run that is in a region."""
    runs = segmentation.runs
    inside = (runs.values > 0) & among
    labels, lengths = runs.values[inside], runs.lengths[inside]
    return labels, lengths, np.array(np.unravel_index(runs.ends[inside] - 1 - lengths // 2, segmentation.shape, "F"))


def greatest(keys: NDArray, values: NDArray, scores: NDArray) -> dict[int, int]:
    """For each key, the value beside its highest score; the first of equals."""
    order = np.lexsort((-scores, keys))
    firsts = order[np.unique(keys[order], return_index=True)[1]]
    return dict(zip(keys[firsts].tolist(), values[firsts].tolist(), strict=True))


def likest(new: NDArray, old: NDArray, shared: NDArray) -> dict[int, int]:
    """Of pairs of regions and the voxels they share, those in which each is the other's largest part."""
    heirs = greatest(old, new, shared)
    return {heir: forebear for heir, forebear in greatest(new, old, shared).items() if heirs[forebear] == heir}


def free_numbers(segmentation: LabelMap) -> Iterator[int]:
    """Numbers for new regions. They begin above those that stand for an organ in every scan."""
    used = {*segmentation.sizes, *segmentation.names, *segmentation.colors}
    first = segmentation.hierarchy.legend.first_free if segmentation.hierarchy else 1
    return (number for number in count(first) if number not in used)


def changed(
    old: LabelMap,
    runs: Runs | None = None,
    *,
    names: Mapping[int, str] | None = None,
    colors: Mapping[int, str] | None = None,
    keep: Iterable[int] = (),
) -> LabelMap:
    """`old` with other voxels, names or colours. Those of a region that is gone go with it."""
    runs = runs or old.runs
    present = frozenset(runs.sizes)
    names, colors = (
        {label: text for label, text in {**before, **(now or {})}.items() if text and label in present}
        for before, now in ((old.names, names), (old.colors, colors))
    )
    return replace(old, runs=runs, names=names, colors=colors, kept=old.kept.union(keep) & present)
