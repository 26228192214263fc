"""Write simulated cases. From the folder benchmarks: python -m simulator DATA FOLDER rat-fdg clinic-1 rodent-7

A case is one of the named ones, or clinic, human or rodent with any number. Each takes about a minute.
DATA holds public data that may not be redistributed. Each path is followed by its source on GitHub:

  anatomy/icrp110_female.nii.gz, icrp110_male.nii.gz    ICRP 110 (DOnghiaGroup/ICRP110_HumanPhantoms_GCR)
  anatomy/patient.nii.gz                                a person's 212 labels from CT (YixinChen-AI/MPUM)
  anatomy/digimouse.nii.gz                              the Digimouse atlas at 0.2 mm (fangq/mcx)
  curves/hedypet_frames.json                            FrameTimesStart and FrameDuration (DEPICT-RH/hedyPET)
  curves/hedypet_fdg.csv.gz                             its FDG curves: subject, region, erosion, frame, mean
"""

import argparse
from pathlib import Path

from .cases import CASES, simulate
from .population import KINDS, draw

parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
parser.add_argument("data", type=Path)
parser.add_argument("folder", type=Path)
parser.add_argument("cases", nargs="+")
given = parser.parse_args()
for name in given.cases:
    kind, _, number = name.partition("-")
    if name not in CASES and not (kind in KINDS and number.isdigit()):
        parser.error(f"There is no case {name}. Choose one of {', '.join(CASES)}, or one like clinic-1.")
    simulate(name, CASES[name] if name in CASES else draw(kind, int(number)), given.data, given.folder)
