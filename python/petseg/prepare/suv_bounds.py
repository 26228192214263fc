"""What an image says of the weight and the dose: enough to catch a wrong unit, and never the values themselves."""

from dataclasses import dataclass

import numpy as np

from petseg._core import PetsegError
from petseg.model.grid import Grid
from petseg.model.scan import Volume

_MOST_SAMPLES = 4_000_000


@dataclass(frozen=True)
class Bounds:
    """They hold for part of a body, for a phantom, and for several animals on one bed.

    Attributes:
        excess: How far calibration, scatter and noise can raise the activity or the volume in view.
        animals: The most that share a bed, each with the stated weight and dose.
        animal_kg: The heaviest that shares a bed.
        least_suv, most_suv: Of the mean over the tissue in view. It is 1 for a whole body that has kept its dose.
        least_suv_in_air: `least_suv` is waived where the background in the air passes for more tissue than there can
            be, if the mean SUV weighted by activity, which air hardly affects, is above this.
        narrow_mm: No person fits into an image that is narrower than this along two axes.
        most_suv_if_narrow: `most_suv` in such an image, for a weight above `animal_kg`.
    """

    excess: float = 1.5
    animals: int = 8
    animal_kg: float = 2.0
    least_suv: float = 0.01
    most_suv: float = 100.0
    least_suv_in_air: float = 0.5
    narrow_mm: float = 170.0
    most_suv_if_narrow: float = 20.0


BOUNDS = Bounds()


def check_suv(suv: Volume, grid: Grid, weight_kg: float, dose_mbq: float, *, distributed: bool) -> None:
    """Refuse a weight or dose that one frame of SUV contradicts.

    With voxels of volume v and values x, the image holds the share v sum(x) / weight of the dose. The tissue's
    volume needs no mask: by Hölder's inequality it is at least v sum(x)^2 / sum(x^2), which air hardly affects, and
    at least v sum(sqrt x)^2 / sum(x), which a hot bladder hardly affects.

    Args:
        suv: The frame. Voxels that hold NaN are left out.
        grid: Its grid.
        weight_kg, dose_mbq: What it was scaled with.
        distributed: Whether the tracer has had time to spread. A bolus in a vein may have any SUV.
    """
    step = int(np.ceil(np.cbrt(suv.size / _MOST_SAMPLES)))
    sample = suv[::step, ::step, ::step]
    values = sample[np.isfinite(sample)].astype(np.float64)
    voxel_ml = grid.voxel_mm3 / 1000 * suv.size / sample.size
    total = values.sum()
    roots = np.copysign(np.sqrt(np.abs(values)), values).sum()  # signed, so that noise around zero cancels
    if total <= 0 or roots <= 0:
        return
    grams = 1000 * weight_kg
    is_small = weight_kg <= BOUNDS.animal_kg
    most = BOUNDS.excess * (BOUNDS.animals if is_small else 1)
    share = voxel_ml * total / grams
    least_ml = voxel_ml * total**2 / (values @ values)
    tissue_ml = voxel_ml * roots**2 / total
    mean = voxel_ml * total / tissue_ml
    is_narrow = np.sort(grid.voxel_mm * grid.shape)[1] < BOUNDS.narrow_mm
    highest = BOUNDS.most_suv_if_narrow if is_narrow and not is_small else BOUNDS.most_suv
    is_mostly_air = tissue_ml > most * grams and voxel_ml * total / least_ml > BOUNDS.least_suv_in_air
    lowest = 0 if is_mostly_air else BOUNDS.least_suv

    if share > most:
        problem = f"the image holds {share * dose_mbq:.3g} MBq, which is {share:.3g} times the dose"
    elif least_ml > most * grams:
        problem = f"the tissue in the image weighs at least {least_ml / 1000:.3g} kg"
    elif distributed and not lowest <= mean <= highest:
        problem = (
            f"the tissue's mean SUV would be {mean:.2g}, as the image holds about {tissue_ml:.0f} mL with "
            f"{share * dose_mbq:.3g} MBq"
        )
    else:
        return
    raise PetsegError(
        f"A weight of {weight_kg:g} kg and a dose of {dose_mbq:g} MBq cannot both be true: {problem}. Give --weight "
        "in kg (a 25 g mouse is 0.025) and --dose in MBq, and check the scan's Units and voxel size. If all are "
        "right, add --suv-check none."
    )
