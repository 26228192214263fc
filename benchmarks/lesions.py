"""How well and how fast lesions are outlined: python benchmarks/lesions.py [TUMOURS] [--scan SCAN]

TUMOURS is a folder of pairs NAME_pet.nii.gz, in SUV, and NAME_mask.nii.gz. Each tumour is outlined from its hottest
voxel. Small, bright tumours are simulated. SCAN is a whole-body scan, on which the command is timed.
"""

import subprocess
import sys
import tempfile
import time
from argparse import ArgumentParser
from collections.abc import Iterator
from pathlib import Path

import nibabel
import numpy as np
from scipy import ndimage

import petseg

RULES = ("auto", "41%", "suv2.5", "suv4")

Tumour = tuple[petseg.Scan, np.ndarray, np.ndarray]
"""A scan, its image, and the true outline."""


def real_tumours(folder: Path) -> Iterator[Tumour]:
    for path in sorted(folder.glob("*_pet.nii.gz")):
        image = nibabel.load(path)
        mask = nibabel.load(path.with_name(path.name.replace("_pet", "_mask"))).get_fdata() > 0
        yield petseg.Scan.from_array(image.get_fdata(), image.affine, units="g/mL"), image.get_fdata(), mask


def small_tumours(count: int = 16) -> Iterator[Tumour]:
    """Irregular, uneven tumours of 2 to 30 mL in a neck of uneven tissue, blurred by 6.5 to 9 mm, in 4 mm voxels."""
    rng = np.random.default_rng(0)
    places = (np.indices((64, 64, 64)) - 31.5) * 2

    def field(sigma: float, shape: tuple[int, ...] = (64, 64, 64)) -> np.ndarray:
        values = ndimage.gaussian_filter(rng.normal(size=shape), sigma, mode="wrap")
        return values / values.std()

    def voxels(fine: np.ndarray) -> np.ndarray:
        return fine.reshape(32, 2, 32, 2, 32, 2).mean(axis=(1, 3, 5))

    for _ in range(count):
        radii = rng.uniform(8, 19) * np.exp(rng.normal(0, 0.2, (3, 1, 1, 1)))
        pieces = ndimage.label(np.linalg.norm(places / radii, axis=0) + 0.16 * field(3.5) < 1)[0]
        tumour = pieces == pieces[32, 32, 32]
        neck = 1.2 * np.exp(0.4 * field(4)) * (np.hypot(places[0], places[1]) < 58)
        activity = np.where(tumour, rng.uniform(6, 16) * np.exp(0.25 * field(3)), neck)
        image = voxels(ndimage.gaussian_filter(activity, rng.uniform(6.5, 9) / 2.355 / 2))
        image += 0.12 * np.sqrt(image) * field(0.7, image.shape)
        yield petseg.Scan.from_array(image, np.diag([4, 4, 4, 1]), units="g/mL"), image, voxels(tumour) >= 0.5


def dice(tumour: Tumour, rule: str) -> float:
    scan, image, truth = tumour
    hottest = np.unravel_index(np.argmax(np.where(truth, image, -np.inf)), image.shape)
    try:
        found = petseg.lesions(scan, at=petseg.voxel(*hottest), threshold=rule, report=False).labels > 0
    except petseg.PetsegError:  # it is below a fixed SUV
        return 0
    return 2 * np.count_nonzero(found & truth) / (np.count_nonzero(found) + np.count_nonzero(truth))


def seconds(scan: Path) -> float:
    with tempfile.TemporaryDirectory() as folder:
        start = time.perf_counter()
        subprocess.run([sys.executable, "-m", "petseg", "lesions", scan, "-o", folder, "--quiet"], check=True)
        return time.perf_counter() - start


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("tumours", nargs="?", type=Path)
    parser.add_argument("--scan", type=Path)
    asked = parser.parse_args()
    sets = {"small and bright (simulated)": list(small_tumours())}
    if asked.tumours:
        sets["real"] = list(real_tumours(asked.tumours))
    print("| mean Dice | tumours |", " | ".join(RULES), "|")
    for name, tumours in sets.items():
        means = (np.mean([dice(tumour, rule) for tumour in tumours]) for rule in RULES)
        print(f"| {name} | {len(tumours)} |", " | ".join(f"{mean:.3f}" for mean in means), "|")
    if asked.scan:
        print(f"petseg lesions, with its report: {min(seconds(asked.scan) for _ in range(3)):.2f} s")


if __name__ == "__main__":
    main()
