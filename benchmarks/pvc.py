"""Partial-volume correction: speed, memory and accuracy.

    python benchmarks/pvc.py speed CASE_STEM:FWHM
    python benchmarks/pvc.py memory CASE_STEM:FWHM
    python benchmarks/pvc.py accuracy CASE_STEM:FWHM ...          with the true tissues as labels
    python benchmarks/pvc.py reference FOLDER:FWHM                pet.nii.gz, labels.nii.gz and petpvc_means.tsv
    python benchmarks/pvc.py nema DICOM_FOLDER:FWHM               a scan of the NEMA phantom; FWHM may be "auto"

A case is a simulated STEM_pet.nii with STEM_tissues.nii.gz and STEM_true_tacs.tsv.
"""

import argparse
import tempfile
import warnings
from dataclasses import replace
from pathlib import Path

import numpy as np
from harness import PETSEG, process, seconds, table
from scipy import ndimage
from scipy.spatial import KDTree

import petseg
from petseg.filters import SIGMA_PER_FWHM
from petseg.io.text.tables import read_table

VARIANTS = {"gtm": {}, "gtm, inner 20%": {"inner_percent": 20}} | {m: {"method": m} for m in ("sgtm", "rbv", "yang")}


def load(stem):
    """The scan, held in memory, its tissues, and the true area under each tissue's curve."""
    scan = petseg.io.load_scan(f"{stem}_pet.nii", keep=False)
    frames, truth = list(scan.frames()), read_table(f"{stem}_true_tacs.tsv")
    areas = dict(zip(truth.header, scan.timing.duration @ truth.matrix(), strict=True))
    return replace(scan, read=lambda: iter(frames)), petseg.io.load_labels(f"{stem}_tissues.nii.gz", scan.grid), areas


def scipy_gtm(frames, labels, sigma):
    """Each region blurred once, and the unlabelled voxels as one more."""
    present, flat = np.flatnonzero(np.bincount(labels.ravel())), labels.ravel().astype(np.intp)
    blurred = (ndimage.gaussian_filter((labels == label).astype(np.float32), sigma) for label in present)
    spread = np.transpose([np.bincount(flat, mask.ravel())[present] for mask in blurred])
    return np.linalg.solve(spread, np.transpose([np.bincount(flat, frame.ravel())[present] for frame in frames]))


def speed(stem, fwhm):
    scan, tissues, _ = load(stem)
    sigma = float(fwhm) * SIGMA_PER_FWHM / scan.grid.voxel_mm[::-1]
    peer = seconds(lambda: scipy_gtm([frame.T for frame in scan.frames()], tissues.labels.T, sigma), repeats=1)
    for name, options in VARIANTS.items():
        ours = seconds(lambda o=options: petseg.correct(scan, tissues.labels, fwhm, **o), 1 if options else 5)
        yield name, peer, ours, peer / ours


def memory(stem, fwhm):
    tissues = petseg.io.load_labels(f"{stem}_tissues.nii.gz")
    body, random = tissues.labels.T > 0, np.random.default_rng(0)
    brightness = petseg.features.mean_image(petseg.io.load_scan(f"{stem}_pet.nii", keep=False)).T[body]
    shells = np.searchsorted(np.quantile(brightness[::100], np.arange(1, 150) / 150), brightness)
    places = np.argwhere(body).astype(np.float32)
    cells = KDTree(random.choice(places, 1000, replace=False)).query(places, workers=-1)[1]
    for name, numbers in {"150 scattered clusters": shells, "1,000 regions": cells}.items():
        labels = np.zeros_like(tissues.labels)
        labels.T[body] = numbers + 1
        with tempfile.TemporaryDirectory() as out:
            petseg.io.write_labels(f"{out}/labels.nii.gz", labels, tissues.grid)
            run = process(
                *PETSEG, "pvc", f"{stem}_pet.nii", f"{out}/labels.nii.gz", "--fwhm", fwhm, "-o", out, "--quiet"
            )
        yield name, run.seconds, run.peak_gib


def errors(correction, matches, areas):
    """The median error of the area in percent, before and after, over `matches` of tissue name to label."""
    return [
        100 * float(np.median([abs(c.timing.duration @ c[label] / areas[name] - 1) for name, label in matches.items()]))
        for c in (correction.uncorrected, correction.curves)
    ]


def accuracy(stem, fwhm):
    scan, tissues, areas = load(stem)
    matches = {tissues.name(label): label for label in tissues.sizes}
    for name, options in VARIANTS.items():
        yield name, *errors(petseg.correct(scan, tissues, fwhm, **options), matches, areas)


def reference(folder, fwhm):
    peer = read_table(f"{folder}/petpvc_means.tsv")
    truth = peer.numbers(peer.find("true"))[1:]
    for method in ("gtm", "sgtm", "rbv", "yang"):
        ours = petseg.correct(f"{folder}/pet.nii.gz", f"{folder}/labels.nii.gz", fwhm, method=method).curves.values[0]
        yield (
            method,
            *(100 * float(abs(means / truth - 1).max()) for means in (peer.numbers(peer.find(method))[1:], ours)),
        )


def nema(folder, fwhm):
    """The six spheres hold one solution. Each is drawn at its known diameter around its centre of activity."""
    scan = petseg.io.load_scan(folder)
    image, voxel = next(scan.frames()), scan.grid.voxel_mm
    smooth = ndimage.gaussian_filter(image, 2 / voxel)
    axes = np.ogrid[tuple(map(slice, image.shape))]
    labels, free = np.zeros(image.shape, np.uint32), np.ones(image.shape, bool)

    def within(centre, radius):
        return sum(((axis - at) * mm) ** 2 for axis, at, mm in zip(axes, centre, voxel, strict=True)) <= radius**2

    for diameter in (37, 28, 22, 17, 13, 10):
        response = ndimage.gaussian_filter(image, diameter / 4 / voxel)
        centre = np.unravel_index((response * free).argmax(), image.shape)
        for _ in range(3):
            near = smooth * within(centre, diameter / 2 + 5)
            centre = ndimage.center_of_mass(np.maximum(near - near.max() / 2, 0))
        labels[within(centre, diameter / 2)] = diameter
        free &= ~within(centre, diameter / 2 + 20)

    correction = petseg.correct(scan, labels, fwhm)
    for name, curves in {
        "uncorrected": correction.uncorrected,
        f"gtm, {correction.options}": correction.curves,
    }.items():
        means = curves.values[0] / curves.values[0, -1]
        yield name, *map(float, means), 100 * float(means.std(ddof=1) / means.mean())


TABLES = {
    "speed": (speed, ["method", "SciPy GTM s", "petseg s", "ratio"]),
    "memory": (memory, ["labels", "whole process s", "peak GiB"]),
    "accuracy": (accuracy, ["method", "median AUC error %, uncorrected", "corrected"]),
    "reference": (reference, ["method", "PETPVC's worst error %", "petseg's"]),
    "nema": (nema, ["means", "10 mm", "13", "17", "22", "28", "37", "variation %"]),
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("table", choices=TABLES)
    parser.add_argument("inputs", nargs="+", metavar="PATH:FWHM")
    options = vars(parser.parse_args())
    measure, header = TABLES[options.pop("table")]
    inputs = [given.rsplit(":", 1) for given in options.pop("inputs")]
    warnings.simplefilter("ignore", UserWarning)
    table(["input", *header], ((Path(p).name, *row) for p, fwhm in inputs for row in measure(p, fwhm, **options)))
