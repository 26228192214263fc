"""Whether corrected curves and the input function can be trusted, with a measured FWHM.

    python benchmarks/trust.py quality CASE_STEM ...     the true tissues as labels: errors, and what is marked
    python benchmarks/trust.py found CASE_STEM ...       the same for the organs that petseg finds
    python benchmarks/trust.py blood CASE_STEM ...       the input function, and its rescue by three late samples

A case is a simulated STEM_pet.nii with STEM_tissues.nii.gz and STEM_true_tacs.tsv. A curve is off by the larger
error of its area and of its last quarter's.
"""

import argparse
import re
import warnings
from pathlib import Path

import numpy as np
from harness import table

import petseg
from petseg.io.text.tables import read_table
from petseg.kinetics.blood import Blood

TISSUES = {
    "brain": ["grey", "white"],
    "heart": ["myocardium", "blood_left", "blood_right"],
    "myocardium": ["myocardium"],
    "blood_pool": ["blood_left", "blood_right"],
    "aorta": ["vessels"],
    "lung": ["lungs"],
    "liver": ["liver"],
    "spleen": ["spleen"],
    "kidney": ["kidney_cortex", "kidney_pelvis"],
    "kidney_cortex": ["kidney_cortex"],
    "kidney_pelvis": ["kidney_pelvis"],
    "urinary_bladder": ["bladder"],
    "thyroid_gland": ["thyroid"],
    "harderian_glands": ["harderian"],
}
"""The simulated tissues that each of petseg's names stands for."""


def true_curves(stem):
    truth = read_table(f"{stem}_true_tacs.tsv")
    return dict(zip(truth.header, truth.matrix().T, strict=True))


def errors(curve, true, timing):
    """Of the area, and of the last quarter's."""
    late = np.maximum(timing.end - np.maximum(timing.start, 0.25 * timing.start[0] + 0.75 * timing.end[-1]), 0)
    return [abs(weights @ curve / (weights @ true) - 1) for weights in (timing.duration, late)]


def with_true_tissues(stem):
    """The correction, and the true curve of each label that belongs to a named organ or is any tissue."""
    tissues, truth = petseg.io.load_labels(f"{stem}_tissues.nii.gz"), true_curves(stem)
    named = {tissue for tissues in TISSUES.values() for tissue in tissues}
    curves = {label: (truth[tissues.name(label)], tissues.name(label) in named) for label in tissues.sizes}
    return petseg.correct(f"{stem}_pet.nii", tissues, "auto"), curves


def with_found_organs(stem):
    tissues, truth = petseg.io.load_labels(f"{stem}_tissues.nii.gz"), true_curves(stem)
    sizes = {tissues.name(label): size for label, size in tissues.sizes.items()}
    result, curves = petseg.segment(f"{stem}_pet.nii", fwhm="auto", report=False), {}
    for label, name in result.segmentation.names.items():
        if parts := [part for part in TISSUES.get(re.sub("_left|_right", "", name), []) if part in sizes]:
            curves[label] = np.average([truth[part] for part in parts], 0, [sizes[part] for part in parts]), True
    return result.correction, curves


def judged(stems, corrected):
    """A row for each case, and one for all."""

    def row(name, fwhm, scores):
        area, late, named, marked = np.array(scores).T
        off = np.maximum(area, late)
        bad, good = (named > 0) & (off > 0.25), (named > 0) & (off < 0.1)
        return name, fwhm, 100 * float(np.median(area)), *(f"{marked[g].sum():.0f} of {g.sum()}" for g in (bad, good))

    pooled = []
    for stem in stems:
        correction, truth = corrected(stem)
        curves, unreliable = correction.curves, correction.unreliable
        scores = [
            (*errors(curves[n], true, curves.timing), named, n in unreliable) for n, (true, named) in truth.items()
        ]
        pooled += scores
        yield row(Path(stem).name, str(correction.options), scores)
    yield row("all", "", pooled)


def blood(stems):
    for stem in stems:
        scan, true = petseg.io.load_scan(f"{stem}_pet.nii"), true_curves(stem)["blood_left"]
        try:
            found, how = petseg.blood(scan, "auto"), "image"
        except petseg.PetsegError:
            seconds = scan.timing.middle[-1] * np.array([0.2, 0.6, 1])
            samples = Blood(seconds, np.interp(seconds, scan.timing.middle, true), units=scan.units)
            found, how = petseg.blood(scan, "auto", samples=samples), "refused; with samples"
        area = scan.timing.duration @ found.values / (scan.timing.duration @ true)
        ratios = area, found.values.max() / true.max(), found.values[-1] / true[-1]
        yield Path(stem).name, how, *(100 * float(ratio - 1) for ratio in ratios)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("table", choices=["quality", "found", "blood"])
    parser.add_argument("stems", nargs="+")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", UserWarning)
    if arguments.table == "blood":
        table(["case", "from", "area error %", "peak", "last frame"], blood(arguments.stems))
    else:
        header = ["case", "resolution", "median area error %", "marked, of those off by 25%", "of those within 10%"]
        table(header, judged(arguments.stems, with_true_tissues if arguments.table == "quality" else with_found_organs))
