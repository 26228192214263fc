"""How long it takes to find the organs: python benchmarks/organs.py [SCAN ...]

Without arguments it times the simulated rat. Reading the scan is not counted, and the first run includes drawing the
prior and importing SciPy.
"""

import sys
from functools import partial

from harness import seconds, table

import petseg
from petseg import bodies, organs


def row(name, scan):
    read = bodies.read(scan)
    find = partial(organs.find, read)
    first = seconds(find, repeats=1)
    return name, "x".join(map(str, scan.grid.shape)), len(read.curves), len(find().found), first, seconds(find)


if __name__ == "__main__":
    scans = {path: petseg.io.load_scan(path) for path in sys.argv[1:]} or {"rat": petseg.phantom.rodent().scan}
    table(["scan", "shape", "phases", "organs", "first run, s", "best, s"], (row(*item) for item in scans.items()))
