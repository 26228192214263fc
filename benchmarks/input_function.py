"""The input function beside the truth: python benchmarks/input_function.py CASE_STEM:FWHM ...

A case is a simulated STEM_pet.nii with STEM_tissues.nii.gz and STEM_true_tacs.tsv, which hold a blood_left.
"""

import sys
import warnings
from pathlib import Path

import numpy as np
from harness import table

import petseg
from petseg.io.text.tables import read_table


def score(stem, fwhm):
    found = petseg.blood(f"{stem}_pet.nii", fwhm)
    tissues, curves = petseg.io.load_labels(f"{stem}_tissues.nii.gz"), read_table(f"{stem}_true_tacs.tsv")
    truth, duration = curves.numbers(curves.find("blood_left")), found.timing.duration
    arterial = [label for label, name in tissues.names.items() if name in ("blood_left", "vessels")]
    return (
        Path(stem).name,
        *(100 * float(duration @ curve / (duration @ truth) - 1) for curve in (found.uncorrected, found.values)),
        100 * float(found.values.max() / truth.max() - 1),
        found.values.argmax() - truth.argmax(),
        100 * float(np.isin(tissues.labels[found.voxels.labels > 0], arterial).mean()),
        "yes" if found.shows_bolus else "no",
    )


if __name__ == "__main__":
    warnings.simplefilter("ignore", UserWarning)
    header = ["case", "area error %, uncorrected", "corrected", "peak error %", "frames off", "arterial %", "bolus"]
    table(header, (score(*given.rsplit(":", 1)) for given in sys.argv[1:]))
