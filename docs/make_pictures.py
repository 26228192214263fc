"""Draw the manual's pictures: python docs/make_pictures.py [SCAN]

The rat is the demo's. SCAN is the DICOM folder of the PET of STS_001, from the Soft-tissue-Sarcoma collection of The
Cancer Imaging Archive (https://doi.org/10.7937/K9/TCIA.2015.7GO2GSKS). Without it, only the rat is drawn.
"""

import sys
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

import petseg

FOLDER = Path(__file__).with_name("pictures")
JPEG = {"quality": 85, "optimize": True}
TUMOUR = petseg.mm(17, -9, 34)


def rodent() -> None:
    scan = petseg.phantom.rodent().scan
    result = petseg.segment(scan, suv=True, fwhm="auto", model="patlak", t_star=20).rename(TUMOUR, "tumour")
    petseg.report.picture(result).save(FOLDER / "rodent.jpg", **JPEG)
    patlak_plots(result.fits["patlak"]).savefig(FOLDER / "patlak.png")
    clusters = petseg.segment(scan, suv=True, preset="jaakkola", segments=26)
    petseg.report.picture(clusters).save(FOLDER / "clusters.jpg", **JPEG)


def patlak_plots(fits: petseg.Fits) -> Figure:
    figure = Figure((9, 2.8), 100, layout="constrained")
    for ax, name in zip(figure.subplots(1, 3, sharey=True), ("brain", "myocardium", "tumour"), strict=True):
        x, y, used, slope, intercept = fits[name].line
        ax.plot(x[~used], y[~used], "o", color="0.6", fillstyle="none", markersize=4)
        ax.plot(x[used], y[used], "o", color="C0")
        ax.axline((0, intercept), slope=slope, color="C0", linewidth=1)
        ax.set(title=f"{name}: Ki {slope:.3f} per minute", xlabel="∫ blood / blood (min)")
        ax.spines[["top", "right"]].set_visible(False)
    figure.axes[0].set_ylabel("tissue / blood")
    return figure


def person(scan: str) -> None:
    petseg.report.picture(petseg.segment(scan, suv=True)).save(FOLDER / "person.jpg", **JPEG)
    lesion_slices(petseg.to_suv(scan), petseg.lesions(scan)).savefig(FOLDER / "lesion.jpg", pil_kwargs=JPEG)


def lesion_slices(scan: petseg.Scan, result: petseg.Result, reach_mm: float = 130) -> Figure:
    """Three planes through the middle of the first lesion, with its outline. The scan's axes must be LPS."""
    lesion, voxel_mm = result.labels == 1, scan.grid.voxel_mm
    suv, centre = next(scan.frames()), np.argwhere(lesion).mean(axis=0).round().astype(int)
    figure = Figure((9, 3), 100, layout="constrained")
    for ax, (axis, title) in zip(figure.subplots(1, 3), {1: "coronal", 0: "sagittal", 2: "axial"}.items(), strict=True):
        offsets = [(np.arange(length) - at) * mm for length, at, mm in zip(suv.shape, centre, voxel_mm, strict=True)]
        across, up = (offsets[other] for other in range(3) if other != axis)
        up = -up if axis == 2 else up  # the front is at the top
        image = ax.pcolormesh(
            across, up, suv.take(centre[axis], axis).T, cmap="gray_r", vmin=0, vmax=6, shading="gouraud"
        )
        ax.contour(across, up, lesion.take(centre[axis], axis).T, [0.5], colors="red", linewidths=1)
        ax.set(title=title, aspect=1, xlim=(-reach_mm, reach_mm), ylim=(-reach_mm, reach_mm), xticks=[], yticks=[])
    figure.colorbar(image, label="SUV", shrink=0.8)
    return figure


if __name__ == "__main__":
    rodent()
    if len(sys.argv) > 1:
        person(sys.argv[1])
