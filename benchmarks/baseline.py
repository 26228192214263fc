"""Whole processes: `petseg segment`, with `--preset jaakkola` and by default, beside the published pipeline.

BASELINE is run as `python BASELINE SCAN METHOD CLUSTERS OUT.nii.gz`. CASES holds CASE_pet.nii with its sidecar, and
CASE_organs.nii.gz. `union` is the mean over organs of the best Jaccard index of any union of segments.
"""

import argparse
import sys
from functools import cache
from pathlib import Path
from statistics import mean
from tempfile import TemporaryDirectory

import harness

import petseg

PRESET = ("--preset", "jaakkola")
# The case, the baseline's method and clusters, and petseg's options.
ROWS = {
    "rat": ("rat-fdg", "kmeans", "26", ()),
    "human": ("human-fdg", "kmeans", "150", ()),
    "full": ("human-fdg-full", "kmeans", "150", ()),
    "human-pseg": ("human-fdg", "kmeans", "150", ("--method", "kmeans")),
    "rat-gmm": ("rat-fdg", "gmm", "28", (*PRESET, "--segments", "28")),
    "human-kmeans": ("human-fdg", "kmeans", "150", (*PRESET, "--method", "kmeans")),
    "human-gmm": ("human-fdg", "gmm", "150", PRESET),
}


def union(labels, truth):
    return mean(score.jaccard for score in petseg.evaluate(labels, truth) if score.selection == "union")


def run(cases, case, command, output, repeats=1):
    """The seconds, peak memory and `union` of a command that writes labels under a folder that it is given."""
    with TemporaryDirectory() as folder:
        measured = harness.process(*command, Path(folder, output), repeats=repeats)
        (labels,) = Path(folder).rglob("*_dseg.nii.gz")
        return measured.seconds, measured.peak_gib, union(labels, cases / f"{case}_organs.nii.gz")


@cache
def published(baseline, cases, case, method, clusters):
    command = sys.executable, baseline, cases / f"{case}_pet.nii", method, clusters
    return run(cases, case, command, "baseline_dseg.nii.gz")


def measure(baseline, cases, case, method, clusters, options):
    command = *harness.PETSEG, "segment", cases / f"{case}_pet.nii", *options, "--no-report", "--quiet", "--force", "-o"
    ours, theirs = run(cases, case, command, "out", repeats=2), published(baseline, cases, case, method, clusters)
    return [f"{case}, {' '.join(options) or 'default'}, beside {method}", *ours, *theirs, theirs[0] / ours[0]]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("baseline", type=Path)
    parser.add_argument("cases", type=Path)
    parser.add_argument("--rows", nargs="+", choices=ROWS, default=list(ROWS))
    arguments = parser.parse_args()
    harness.table(
        ["work", "petseg s", "GiB", "union", "baseline s", "GiB", "union", "times faster"],
        (measure(arguments.baseline, arguments.cases, *ROWS[row]) for row in arguments.rows),
    )
