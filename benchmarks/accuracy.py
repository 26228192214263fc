"""How well the default settings find the organs of every case in some folders. See scoring.py for what a case is.

"by name" is the mean Dice coefficient of the regions that petseg names after each organ. "large" and "small" are the
mean Jaccard index of the best union of at most three regions (pick3), which the truth chooses.
"""

import argparse
from collections import defaultdict
from pathlib import Path

import harness
import numpy as np
import scoring

import petseg


def measure(scan, **options):
    found = petseg.segment(scan, report=False, **options).segmentation
    overlaps = scoring.Overlaps.of(found.labels, scoring.truth_of(scan, found.grid))
    dice, pick3 = overlaps.dice_by_name(found), overlaps.pick3()
    each = (f"{name} {dice[name]:.2f}" if name in dice else f"{name} ({pick3[name]:.2f})" for name in pick3)
    by_name = float(np.mean(list(dice.values()))) if dice else np.nan
    return [len(found.sizes), by_name, *scoring.large_and_small(pick3)], ", ".join(each)


def rows(scans, **options):
    """One for each case, and then the means of each kind of case."""
    kinds = defaultdict(list)
    for scan in scans:
        name, (scores, organs) = scoring.name_of(scan), measure(scan, **options)
        kinds[scoring.kind_of(name)].append(scores)
        yield [name, *scores, organs]
    for kind, scores in kinds.items():
        yield [f"**{kind}**", *np.ma.masked_invalid(scores).mean(axis=0).filled(np.nan), f"mean of {len(scores)}"]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", type=Path, nargs="+")
    parser.add_argument("--only", default="*", help='the cases whose names match this, such as "clinic-*"')
    parser.add_argument("--no-organs", action="store_true", help="measure Local Means Analysis alone")
    parser.add_argument("--threads", type=int)
    given = parser.parse_args()
    options = {"threads": given.threads} | ({"organs": False} if given.no_organs else {})
    header = ["case", "regions", "by name", "large", "small", "Dice by name, or (pick3)"]
    harness.table(header, rows(scoring.cases(given.folders, given.only), **options))
