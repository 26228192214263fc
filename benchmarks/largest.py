"""Time and peak memory of `petseg segment` with organs, correction and a Patlak image at 440x440x645x69.

The scan is a simulated person, such as human-fdg-full, stretched to 645 slices and interpolated to 69 frames. It is
stored as scaled 16-bit integers: 17 GB on disk, and 34.5 GB as float32.
"""

import argparse
import json
from pathlib import Path
from tempfile import TemporaryDirectory

import harness
import nibabel
import numpy as np

import petseg
from petseg.io.images.nifti import write_frames
from petseg.model.grid import Grid

SLICES, FRAMES = 645, 69
OPTIONS = "--fwhm", "auto", "--model", "patlak", "--t-star", "10", "--maps"


def write(source, path):
    scan = petseg.io.load_scan(source)
    frames, (x, y, z) = list(scan.frames()), scan.grid.shape
    slope = max(frame.max() for frame in frames) / 32_000
    nearest = np.arange(SLICES) * z // SLICES
    # Each of the source's frames is divided into about as many new ones.
    borders = np.append(scan.timing.start, scan.timing.end[-1])
    edges = np.interp(np.linspace(0, len(frames), FRAMES + 1), np.arange(len(borders)), borders)

    frames, times = [np.zeros_like(frames[0]), *frames], [0, *scan.timing.middle]

    def frame_at(time):
        before, share = divmod(np.interp(time, times, np.arange(len(frames))), 1)
        first, second = frames[int(before)], frames[min(int(before) + 1, len(frames) - 1)]
        mixed = first * np.float32((1 - share) / slope) + second * np.float32(share / slope)
        return np.rint(mixed).astype(np.int16).T[nearest].T

    grid = Grid((x, y, SLICES), scan.grid.affine @ np.diag([1, 1, z / SLICES, 1]))
    write_frames(path, map(frame_at, (edges[:-1] + edges[1:]) / 2), grid, FRAMES, np.int16)
    with path.open("r+b") as file:
        header = nibabel.Nifti1Header.from_fileobj(file)
        header.set_slope_inter(slope, 0)
        file.seek(0)
        file.write(header.binaryblock)
    timing = {"FrameTimesStart": edges[:-1].tolist(), "FrameDuration": np.diff(edges).tolist()}
    path.with_suffix(".json").write_text(json.dumps(scan.metadata | timing | {"Units": scan.units}))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", type=Path, help="a dynamic FDG scan of 440 x 440 voxels a slice")
    parser.add_argument("scan", type=Path, help="a .nii file, which is written unless it exists")
    given = parser.parse_args()
    if not given.scan.exists():
        write(given.source, given.scan)
    with TemporaryDirectory() as folder:
        run = harness.process(*harness.PETSEG, "segment", given.scan, *OPTIONS, "-o", folder, "--quiet")
        result = petseg.load(folder)
    row = [float(result.curves.volumes_mm3.sum() / 1e6), len(result.segmentation.organs), run.seconds, run.peak_gib]
    harness.table(["body, litres", "organs", "seconds", "peak GiB"], [row])
