"""From a simulated scan to kinetic parameters in one call, beside the same fit of the true curves.

    python benchmarks/end_to_end.py CASE_STEM ...

FDG is fitted by Patlak from 20 minutes, and water by one tissue compartment. A case is a simulated STEM_pet.nii with
STEM_tissues.nii.gz and STEM_true_tacs.tsv; those of other tracers are skipped.
"""

import argparse
import warnings
from dataclasses import replace
from pathlib import Path

import harness
import numpy as np

import petseg

# For each tracer: the model, its parameter, and each region that is scored with its true tissue.
FDG = {"brain": "grey", "myocardium": "myocardium"}
WATER = FDG | {"spleen": "spleen"} | {f"kidney_{side}_cortex": "kidney_cortex" for side in ("left", "right")}
TRACERS = {"fdg": ({"model": "patlak", "t_star": 20}, "Ki", FDG), "water": ({"model": "1tcm"}, "K1", WATER)}


def true_fits(stem, scan, options):
    """Of the true curves, in which "grey" stands for the whole brain."""
    curves = replace(petseg.io.read_curves(f"{stem}_true_tacs.tsv"), metadata=scan.metadata, units=scan.units)
    tissues = petseg.io.load_labels(f"{stem}_tissues.nii.gz")
    sizes = {tissues.name(label): size for label, size in tissues.sizes.items()}
    values = curves.values.copy()
    brain = np.average([curves["grey"], curves["white"]], axis=0, weights=[sizes["grey"], sizes.get("white", 0)])
    values[:, curves.names.index("grey")] = brain
    blood = petseg.Blood.from_frames(
        curves.timing, curves["blood_left"], right_ventricle=curves["blood_right"], units=scan.units
    )
    return petseg.fit(replace(curves, values=values), blood=blood, **options)


def rows(stems):
    errors = {tracer: [] for tracer in TRACERS}
    for stem in stems:
        scan = petseg.io.load_scan(f"{stem}_pet.nii")
        if (tracer := scan.metadata["TracerName"]) not in TRACERS:
            continue
        options, parameter, regions = TRACERS[tracer]
        try:
            fits = petseg.segment(scan, fwhm="auto", report=False, **options).fits[options["model"]]
        except petseg.PetsegError as error:
            yield [stem.name, parameter, f"refused: {error}"]
            continue
        true, fitted = true_fits(stem, scan, options), {fit.name for fit in fits.fitted}
        found = {name: fits[name][parameter] / true[regions[name]][parameter] - 1 for name in regions if name in fitted}
        errors[tracer] += map(abs, found.values())
        cells = (f"{name} {found[name]:+.0%}" if name in found else f"{name} not reported" for name in regions)
        yield [stem.name, parameter, ", ".join(cells)]
    for tracer, sizes in errors.items():
        if sizes:
            summary = f"median {np.median(sizes):.0%}, worst {max(sizes):.0%}, of {len(sizes)}"
            yield [f"**{tracer}**", TRACERS[tracer][1], summary]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("stems", type=Path, nargs="+")
    warnings.simplefilter("ignore", UserWarning)
    harness.table(["case", "parameter", "error"], rows(parser.parse_args().stems))
