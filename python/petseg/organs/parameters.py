"""The constants of the search for organs."""

from dataclasses import dataclass

__all__ = ["PARAMETERS", "Parameters"]


@dataclass(frozen=True)
class Parameters:
    """One set serves every tracer and both species.

    Lengths are a person's: a rodent or a child is enlarged to match. Activities are relative to the body's median,
    and contrasts are differences of `log(activity + offset)`.
    """

    # Reading
    rodent_girths_mm: tuple[float, float] = (10, 80)
    """A subject of this girth, the square root of the trunk's cross-section, is a rodent; a wider one is a person."""
    least_adult_girth_mm: float = 200
    usual_girth_mm: float = 260
    """Smaller subjects are enlarged to this girth."""
    coarse_mm: float = 8
    """The voxels to which the prior is fitted."""
    fine_mm: float = 4
    """The voxels on which borders are drawn, unless the scan's own are nearly as large."""
    offset: float = 0.3
    person_favour: float = 1.2
    """Hot voxels are sampled up to `exp(favour)` times as often, so small organs count but a hot gut does not rule."""
    rodent_favour: float = 2.5
    """Higher, since a rodent's outline says little about its pose."""

    # Placing
    first_blur_mm: float = 11
    """The prior's blur until the seeking."""
    leak: float = 0.35
    """The odds of tissue where the prior has air: limbs and fat may be anywhere."""
    person_size_spreads: tuple[float, float, float] = (0.06, 0.06, 0.05)
    """The standard deviations of the logarithms of width, depth and length."""
    rodent_size_spreads: tuple[float, float, float] = (0.15, 0.15, 0.12)
    link_spreads_mm: tuple[float, float, float] = (12, 20, 35)
    """How far each link of the chain from bladder to brain leans sideways, leans back and stretches."""
    strain: float = 0.002
    """What a departure of one such spread costs, in log likelihood per voxel."""
    rival_margin: float = 0.06
    """Other poses that score within this of the best are fitted too."""
    pose_merit: float = 0.5
    """A fitted pose beats another if its organs' contrasts sum to this much more."""
    header_merit: float = 1.0
    """Added to that sum for a pose with the header's handedness."""
    score_merit: float = 25
    """The weight in that sum of the placement's score."""
    implausible: float = 0.05
    """The factor on the likelihood of a cold liver, of hot air and the like."""

    # Seeking
    kidney_spread_mm: tuple[float, float, float] = (20, 25, 40)
    """The standard deviation of an organ's place once its neighbours are fitted."""
    heart_spread_mm: tuple[float, float, float] = (10, 10, 20)
    spleen_spread_mm: tuple[float, float, float] = (15, 15, 20)
    bladder_spread_mm: tuple[float, float, float] = (20, 40, 50)
    seeking_ceiling: float = 0.1
    """Kidneys and spleen gain nothing from activity that is more than this above the liver's, as the gut's may be."""
    least_sought_contrast: float = 0.08

    # Deforming
    last_blur_mm: float = 5
    rounds: tuple[int, int] = (6, 8)
    """Before the seeking and after it."""
    node_mm: float = 24
    stiffness: float = 3
    lung_odds: float = 0.8
    """The factor on the lungs' likelihood. Without it they spread into a chest wall that is as faint as they are."""
    least_spread: float = 0.06
    """The least standard deviation of a class's features."""
    trust: float = 0.8
    """The power of the likelihood in the last labelling."""

    # Borders
    border_blur_mm: float = 6
    border_reach_mm: float = 11
    """The standard deviation of the window for the mean curves on both sides."""
    border_prior: float = 4.0
    """The weight of the fitted shape and of smoothness, and the most that a voxel's own vote counts."""
    border_rounds: int = 3
    unevenness: float = 0.15
    """The relative standard deviation within a tissue."""
    evenness: float = 0.5
    """In the brain and the liver, the whole organ's share of the mean curve inside."""
    rodent_brain_evenness: float = 1.0
    """The same for a rodent's brain, which has no white matter to speak of and must not run on into the spine."""
    person_kidney_ceiling: float = 55
    """The percentile at which a kidney's values are capped, so that urine does not pull its border in."""
    rodent_kidney_ceiling: float = 65
    """Higher, since a rodent's cortex and pelvis blur into each other."""
    urine_level: float = 0.44
    """A hot bladder ends at this share of its peak."""

    # Evidence
    seen_contrast: float = 0.4
    """An organ is seen if it exceeds its surroundings by this much in some phase."""
    cold_contrast: float = 0.15
    """Lungs, or a brain, are also seen if they are this much colder."""
    least_contrast: float = 0.2
    """Below this a spleen or a kidney is not named, since it may have been removed."""
    clear_contrast: float = 0.75
    """What a bladder needs instead, and a brain that no trunk vouches for."""
    most_above_brain: float = 0.2
    """How much body there may be above such a brain, relative to a brain's volume."""
    sizes: tuple[float, float] = (0.6, 3.0)
    """The volumes, relative to the prior's, at which an organ vouches for the fit."""
    least_cut_size: float = 0.25
    """The same lower bound for a person's organ that the view cuts."""


PARAMETERS = Parameters()
