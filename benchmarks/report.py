"""What the report adds to `petseg segment`, and `petseg batch` beside a loop over that command."""

import argparse
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import harness

import petseg
from petseg.io.images.nifti import write_frames

COHORT = 8


def simulated(path, seed):
    """A rat's size: 128 x 128 x 159 voxels and 51 frames."""
    scan = petseg.phantom.make((128, 128, 159), 51, voxel_mm=0.78, fill=0.45, seed=seed).scan
    write_frames(path, scan.frames(), scan.grid, scan.n_frames)
    return path


def segment(scan, folder, *options):
    return harness.process(*harness.PETSEG, "segment", scan, "-o", folder, "--quiet", "--force", *options)


def report(scan, scratch, repeats):
    runs = [(segment(scan, scratch / "bare", "--no-report"), segment(scan, scratch / "full")) for _ in range(repeats)]
    bare, full = map(min, zip(*runs, strict=True))
    result = petseg.load(scratch / "full")
    megabytes = next(scratch.glob("full/*.html")).stat().st_size / 1e6
    drawing = harness.seconds(lambda: petseg.report.html(result), repeats)
    return [scan.name, bare.seconds, full.seconds, drawing, bare.peak_gib, full.peak_gib, megabytes]


def cohort(scratch):
    (scratch / "scans").mkdir()
    scans = [simulated(scratch / f"scans/rat{seed}_pet.nii", seed) for seed in range(COHORT)]
    yield "a loop over petseg segment", sum(segment(scan, scratch / "loop").seconds for scan in scans)
    for title in ("petseg batch", "petseg batch again, with nothing changed"):
        yield (
            title,
            harness.process(*harness.PETSEG, "batch", scratch / "scans", "-o", scratch / "out", "--quiet").seconds,
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scans", type=Path, nargs="*", help="default: a simulated rat")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--batch", action="store_true", help=f"time {COHORT} simulated rats instead (4 GB of files)")
    options = parser.parse_args()
    with TemporaryDirectory() as folder:
        if options.batch:
            harness.table([f"{COHORT} simulated rats", "seconds"], cohort(Path(folder)))
            sys.exit()
        scans = options.scans or [simulated(Path(folder, "simulated_pet.nii"), 0)]
        header = ["scan", "--no-report, s", "with it, s", "html() alone, s", "--no-report, GiB", "with it, GiB", "MB"]
        harness.table(header, (report(scan, Path(folder, str(n)), options.repeats) for n, scan in enumerate(scans)))
