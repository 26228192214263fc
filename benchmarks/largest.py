"""Time and peak memory of `petseg segment` on a simulated 440x440x645x69 scan: 17 GB on disk, 34.5 GB as float32."""

import argparse
from pathlib import Path
from tempfile import TemporaryDirectory

import harness
import numpy as np

import petseg
from petseg.io.images.nifti import write_frames

SHAPE, FRAMES = (440, 440, 645), 69


def write(path):
    """A body of some 60 litres. Its frames are in steps of 20 Bq/mL, so that they fit in 16 bits."""
    scan = petseg.phantom.make(SHAPE, FRAMES, voxel_mm=1.65, fill=0.45, fwhm_mm=4.5).scan
    frames = (np.clip(frame / 20, -32000, 32000).astype(np.int16) for frame in scan.frames())
    write_frames(path, frames, scan.grid, FRAMES, np.int16)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scan", type=Path, help="a .nii file, which is written unless it exists")
    scan = parser.parse_args().scan
    if not scan.exists():
        write(scan)
    with TemporaryDirectory() as folder:
        run = harness.process(*harness.PETSEG, "segment", scan, "-o", folder, "--quiet")
        litres = petseg.load(folder).curves.volumes_mm3.sum() / 1e6
    harness.table(["body, litres", "seconds", "peak GiB"], [[float(litres), run.seconds, run.peak_gib]])
