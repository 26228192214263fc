"""Time the stages of Local Means Analysis on a scan, without the organs."""

import argparse
from pathlib import Path

import harness

from petseg import bodies, lma
from petseg.io.images.scans import load_scan

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scan", type=Path)
    scan = load_scan(parser.parse_args().scan)
    found = bodies.read(scan)
    stages = {
        "one pass over the file": lambda: sum(1 for _ in scan.frames()),
        "bodies.read": lambda: bodies.read(scan),
        "lma.build": lambda: lma.build(scan, found),
    }
    harness.table(["stage", "seconds"], ([name, harness.seconds(call, 2)] for name, call in stages.items()))
