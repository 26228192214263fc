"""Every method and denoiser as a whole process at its defaults, and the grid of Jaakkola et al. 2025.

A CASE is the start of the paths CASE_pet.nii and CASE_organs.nii.gz; without any, a phantom of a rat's size is used.
"""

import argparse
from pathlib import Path
from statistics import mean
from tempfile import TemporaryDirectory

import harness

import petseg
from petseg.io.images.nifti import write_frames, write_labels
from petseg.methods import METHODS
from petseg.methods.clustering.preprocessing import DENOISERS

LINKAGES = [f"hierarchical --linkage {linkage}" for linkage in ("average", "single")]
GRID = (
    "--method kmeans,minibatch,fuzzy,gmm --denoise none,gaussian,median,wavelet,tv,nlmeans "
    "--scale none,zscore,logistic,sum-to-one --reduce pca,svd,ica"
)


def simulate(folder):
    phantom = petseg.phantom.make((128, 128, 159), 51, voxel_mm=0.8, fill=0.55)
    write_frames(folder / "phantom_pet.nii", phantom.scan.frames(), phantom.scan.grid, phantom.scan.n_frames)
    write_labels(folder / "phantom_organs.nii.gz", phantom.truth.labels, phantom.truth.grid)
    return folder / "phantom", ["--frames", ",".join(f"1x{seconds:g}" for seconds in phantom.scan.timing.duration)]


def segment(case, timing, method):
    with TemporaryDirectory() as folder:
        options = ["--quiet", "--no-report", *timing, "--method", *method.split()]
        run = harness.process(*harness.PETSEG, "segment", f"{case}_pet.nii", "-o", folder, *options)
        result = petseg.load(folder)
        union = mean(s.jaccard for s in petseg.evaluate(result, f"{case}_organs.nii.gz") if s.selection == "union")
    return case.name, method, len(result.curves.labels), union, run.seconds, run.peak_gib


def grid(case, timing):
    with TemporaryDirectory() as folder:
        files = f"{case}_pet.nii", f"{case}_organs.nii.gz"
        run = harness.process(*harness.PETSEG, "compare", *files, "-o", folder, "--quiet", *timing, *GRID.split())
        finished = len(list(Path(folder, "compare_cells").iterdir()))
    return case.name, f"compare, {finished} of 288 runs finished", "", "", run.seconds, run.peak_gib


def rows(cases, parts, methods):
    for case, timing in cases:
        if "methods" in parts:
            yield from (segment(case, timing, method) for method in methods)
        if "denoisers" in parts:
            yield from (segment(case, timing, f"minibatch --denoise {name}") for name in DENOISERS)
        if "grid" in parts:
            yield grid(case, timing)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", type=Path, metavar="CASE")
    parser.add_argument("--parts", nargs="+", choices=["methods", "denoisers", "grid"], default=["methods"])
    parser.add_argument("--methods", nargs="+", default=[name for name in METHODS if name != "supervised"] + LINKAGES)
    arguments = parser.parse_args()
    with TemporaryDirectory() as scratch:
        cases = [(case, []) for case in arguments.cases] or [simulate(Path(scratch))]
        harness.table(
            ["case", "work", "segments", "union", "s", "GiB"], rows(cases, arguments.parts, arguments.methods)
        )
