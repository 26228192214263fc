"""The constants of the search for parts. Lengths are in a person's millimetres unless they say otherwise."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Gland:
    """Where a gland's two lobes are expected. Each triple is to the left, to the back and towards the head.

    Attributes:
        centre: The midpoint of the lobes, from a landmark.
        spread: The standard deviation of that midpoint among subjects.
        half_gaps: The distances from the midpoint to a lobe's centre that are tried.
        lobe: A lobe's radii.
        least_contrast: The fainter lobe is at least this many times as bright as its surroundings.
    """

    centre: tuple[float, float, float]
    spread: tuple[float, float, float]
    half_gaps: tuple[float, ...]
    lobe: tuple[float, float, float]
    least_contrast: float


@dataclass(frozen=True, kw_only=True)
class Parameters:
    """The constants.

    Attributes:
        first_pass_s: How long the first pass lasts in a person, and in a rodent.
        longest_first_frame_s: If the tracer arrives in a phase longer than this, the scan shows no first pass.
        smoothing_mm: The Gaussian that is applied before a border is drawn.
        blood_clearance: From the first pass to the late frames, blood falls this many times as far as the wall.
        wall_contrast: Without a first pass, the wall must be this many times as bright as the cavity.
        wall_purity: A person's myocardium is the wall that reaches this share of its full signal.
        least_share: The heart's blood and wall each fill more than this share of it; a kidney's pelvis, half as much.
        urine_excess: A pelvis with urine exceeds the cortex by this share of the cortex's activity.
        urine_contrast: It is also this many times as bright as the kidney's median.
        cold_pelvis: A pelvis without urine lacks this share of the cortex's activity.
        aorta_radius_mm: Of the descending aorta.
        aorta_contrast: In the first pass the aorta is this many times as bright as its surroundings.
        aorta_recovery: It also shows at least this share of the activity of the blood in the heart.
        least_z: A gland stands out by this many standard deviations of the noise.
        spill_mm: No gland is sought within about this distance of an organ, whose spill would pass for one.
        human_thyroid: In millimetres from the top of the lungs.
        rodent_thyroid: From the brain's centre, in cube roots of the brain's volume.
        harderian: In the same unit.
    """

    first_pass_s: tuple[float, float] = (45, 25)
    longest_first_frame_s: float = 150
    smoothing_mm: float = 2.5
    blood_clearance: float = 1.5
    wall_contrast: float = 2.0
    wall_purity: float = 0.68
    least_share: float = 0.06
    urine_excess: float = 0.8
    urine_contrast: float = 1.55
    cold_pelvis: float = 0.25
    aorta_radius_mm: float = 11
    aorta_contrast: float = 1.6
    aorta_recovery: float = 0.4
    least_z: float = 2.5
    spill_mm: float = 5
    human_thyroid: Gland = Gland((0, -45, 8), (10, 16, 20), (11, 15, 19), (9, 11, 22), 1.35)
    rodent_thyroid: Gland = Gland((0, -0.72, -1.45), (0.1, 0.15, 0.25), (0.12, 0.17, 0.22), (0.09, 0.09, 0.13), 2.0)
    harderian: Gland = Gland((0, -0.45, 0.9), (0.1, 0.15, 0.2), (0.3, 0.38, 0.46), (0.2, 0.2, 0.28), 1.3)


PARAMETERS = Parameters()
