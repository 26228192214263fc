"""Search for the merge costs in petseg/lma/parameters.py, on folders of cases. See scoring.py for what a case is.

Each case is divided into parcels once. An evolution strategy then varies the cost that fuses them, from the present
one, and prints what it arrives at. With --ablate it prints instead what the score would be without each term.
"""

import argparse
from collections import defaultdict
from dataclasses import asdict, replace
from pathlib import Path
from typing import NamedTuple

import harness
import numpy as np
import scoring

from petseg import bodies
from petseg.io.images.scans import load_scan
from petseg.lma import parcels, zones
from petseg.lma.graph import Graph
from petseg.lma.parameters import FITTED
from petseg.model.hierarchy import owners_after

SCALES = (
    "bulk_share",
    "speck_volume",
    "least_distance",
    "least_steepness",
    "unevenness",
    "doubt",
    "clear_fall",
    "noisy_fall",
)
"""These vary by factors. The others are powers, and vary by sums."""

LEVELS = (0.7, 1, 1.4)
"""The score is the mean over levels around the default one, since a single cut is at the mercy of noise."""

LARGEST_FIVE = 0.55
"""The five largest regions may hold this share of the body. More is a sign that they swallow their neighbours."""


class Sample(NamedTuple):
    """A case, as far as the fusion needs it."""

    kind: str
    graph: Graph
    subjects: np.ndarray
    regions: int
    overlaps: scoring.Overlaps


def sample_of(path):
    scan = load_scan(path)
    found = bodies.read(scan)
    unrefined = replace(FITTED, voxelwise=replace(FITTED.voxelwise, refinements=0))
    parts = parcels.split(parcels.draft(found, 0, unrefined), found, zones.divide(found, None).runs)
    overlaps = scoring.Overlaps.of(parts.runs.image(scan.grid.shape), scoring.truth_of(path, scan.grid))
    return Sample(scoring.kind_of(scoring.name_of(path)), parts.graph, parts.compartments, parts.suitable, overlaps)


def scores(samples, cost):
    """For each kind of case: pick3 of the large organs, that of the small ones, and the five largest regions' share."""
    kinds = defaultdict(list)
    for sample in samples:
        merges, count = sample.graph.fuse(sample.subjects, cost), len(sample.graph)
        for level in LEVELS:
            cut = sample.overlaps.grouped(owners_after(merges[: max(count - int(level * sample.regions), 0)], count))
            largest = np.sort(cut.region_sizes)[-5:].sum() / cut.region_sizes.sum()
            kinds[sample.kind].append([*scoring.large_and_small(cut.pick3()), largest])
    return {kind: np.ma.masked_invalid(rows).mean(axis=0).filled(0) for kind, rows in kinds.items()}


def merit(samples, cost):
    """Each kind of case weighs by the root of its number, so that a few real scans count beside many simulated ones."""
    kinds = scores(samples, cost)
    weights = [sum(sample.kind == kind for sample in samples) ** 0.5 for kind in kinds]
    merits = [large + 0.7 * small - max(largest - LARGEST_FIVE, 0) / 8 for large, small, largest in kinds.values()]
    return float(np.average(merits, weights=weights))


def moved(cost, steps):
    """The terms that are 0 stay so."""
    changes = {}
    for (name, value), step in zip(asdict(cost).items(), steps.tolist(), strict=True):
        wide = name in ("peak", "bulk", "twin_peaks", "speck", "local_noise")
        changes[name] = value * np.exp(6 * step) if name in SCALES else value + (4 if wide else 1) * step * (value != 0)
    return replace(cost, **{name: float(f"{value:.3g}") for name, value in changes.items()})


def search(samples, cost, generations, spread=0.06, pairs=6, seed=0):
    """Yield the cost after each generation, which moves it towards the better of some mirrored random steps."""
    random = np.random.default_rng(seed)
    weights = np.log(pairs + 0.5) - np.log(np.arange(1, pairs + 1))
    for generation in range(generations):
        steps = spread * (1 - 0.6 * generation / generations) * random.standard_normal((pairs, len(asdict(cost))))
        steps = np.concatenate([steps, -steps])
        best = np.argsort([-merit(samples, moved(cost, step)) for step in steps])[:pairs]
        cost = moved(cost, weights @ steps[best] / weights.sum())
        yield cost


def ablations(samples, cost):
    yield ["none", merit(samples, cost)]
    for name in asdict(cost):
        if name not in ("bulk_share", "speck_volume", "least_distance", "least_steepness", "doubt"):
            yield [name, merit(samples, replace(cost, **{name: 0}))]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cost", choices=["dynamic", "static"])
    parser.add_argument("folders", type=Path, nargs="+")
    parser.add_argument("--only", default="*", help='the cases whose names match this, such as "clinic-*"')
    parser.add_argument("--generations", type=int, default=40)
    parser.add_argument("--ablate", action="store_true")
    given = parser.parse_args()
    paths = scoring.cases(given.folders, given.only)
    samples = [sample_of(path) for path in paths if (load_scan(path).n_frames > 2) == (given.cost == "dynamic")]
    if given.ablate:
        harness.table(["term left out", "merit"], ablations(samples, getattr(FITTED, given.cost)))
    else:
        for cost in search(samples, getattr(FITTED, given.cost), given.generations):
            print(f"{merit(samples, cost):.4f} {cost}", flush=True)
