"""The constants of the method.

Lengths are in grains: 4 mm in people, or the voxel where that is larger, and about a voxel in animals. Levels are
relative to the body's mean activity, which is an SUV of 1.
"""

from dataclasses import dataclass

__all__ = ["PARAMETERS", "READING", "LesionRules", "Parameters"]


@dataclass(frozen=True)
class Parameters:
    """Those of the border were chosen on 26 real sarcomas and on simulated small tumours: see benchmarks/lesions.py.

    Attributes:
        animal_grain: The grain in an animal, in voxels.
        animal_level: The unit of levels in an animal, whose muscle has less of the body's mean than a person's.
        smoothing: The Gaussian's standard deviation before peaks and levels are sought.
        size_weight: An outline scores its steepness times its volume to this power, so a mass beats a nodule in it.
        full_size: A larger volume scores no more than this one.
        shape_weight: The score is also multiplied by the outline's compactness to this power.
        compact: A higher compactness scores no more than this one.
        tissue_level: Outlines near or below this level score less, because they are the skin's.
        plateau: Above this level, an outline that is not steep may lie inside a mass, and the search goes on.
        least_steepness: The search ends where the steepness falls below this share of its highest.
        mass_size: An outline of more than this volume is a mass.
        mass_steepness: The search also ends at a mass that is less steep than this, per grain.
        mass_contrast: A mass scores less unless its median is this many times the 85th percentile around it.
        hotter: A peak this many times the spot's own belongs to something else.
        enclosing_rays: A cold voxel is inside if this many of its 26 rays meet the spot.
        neck: Two lobes are two spots if the neck between them is thinner than this share of the smaller.
        solid_neck: The same for a spot that is not hollow.
        hollow: A spot is hollow if filling its deep hollows adds this share of its volume.
        hollow_rays: A hollow is deep where this many rays meet the spot.
        edge_share: The border lies at this share of the way from the background to the highest uptake nearby.
        point_share: The same for a spot that is no wider than the blur.
        point_size: The diameter at which the share is halfway between the two.
        reach: How far "nearby" is.
        nodule: The uptake nearby counts at most as this many times the spot's upper quartile.
        least_significance: A focus rises above its surroundings by this many standard deviations of the local noise.
        clear_significance: The same for a small hot spot of `segment`.
        wide_height: From this level on, a wide peak needs no significance; from `broad_contrast` if it stands alone.
        wide_contrast: Its spot's median must then be this many times its background.
        soft_tissue: The least background that counts for that.
        least_contrast: Any focus also rises by this share of their activity.
        speck_size: A focus has more than this volume.
        broad_size: A focus of more than this volume also needs `broad_contrast`.
        broad_contrast: Its peak over its background, or over the body's mean if that is higher.
        shoulder: The search tries a mass only around a peak that has this level on some side of it.
        organ_tissue: A peak in the liver or spleen is their own tissue below this many times their median, or
            within three standard deviations of it.
        organ_focus: A peak this many times that level is no texture of these even organs.
        organ_gain: Its significance counts this many times.
        perfusion_s: A dynamic scan that ends within this many seconds of the injection shows perfusion.
        arterial_window: The first pass of such a scan, from and to these shares of all its counts.
        tissue_window: The same for the time after that, until the tracer has evened out.
    """

    animal_grain: float = 1.1
    animal_level: float = 0.6
    smoothing: float = 0.6
    size_weight: float = 0.2
    full_size: float = 10_000
    shape_weight: float = 1.5
    compact: float = 0.8
    tissue_level: float = 0.5
    plateau: float = 2.6
    least_steepness: float = 0.4
    mass_size: float = 1000
    mass_steepness: float = 0.08
    mass_contrast: float = 1.7
    hotter: float = 1.1
    enclosing_rays: int = 15
    neck: float = 0.6
    solid_neck: float = 0.8
    hollow: float = 0.01
    hollow_rays: int = 21
    edge_share: float = 0.29
    point_share: float = 0.62
    point_size: float = 4.3
    reach: float = 2.5
    nodule: float = 1.4
    least_significance: float = 8.0
    clear_significance: float = 10.0
    wide_height: float = 3.5
    wide_contrast: float = 2.5
    soft_tissue: float = 0.7
    least_contrast: float = 0.25
    speck_size: float = 2.5
    broad_size: float = 120
    broad_contrast: float = 1.8
    shoulder: float = 1.4
    organ_tissue: float = 1.25
    organ_focus: float = 1.2
    organ_gain: float = 1.6
    perfusion_s: float = 600
    arterial_window: tuple[float, float] = (0.03, 0.27)
    tissue_window: tuple[float, float] = (0.3, 0.65)


PARAMETERS = Parameters()


@dataclass(frozen=True)
class LesionRules:
    """What tells a lesion from other foci. Uptake is the smoothed peak over the liver's level.

    Attributes:
        liver_levels: The lowest, typical and highest level of a healthy liver.
        small_ml: Up to this volume, a focus is dimmed by partial volume, and is judged by its significance.
        significance: That of a small lesion.
        significance_in_organ: The same in the liver, spleen or lungs, which have no foci of their own. A larger
            lesion that is not `hot` needs it too, wherever it lies.
        significance_in_abdomen: The same among the bowel.
        doubtful_significance: From this on, a small focus is listed as doubtful however faint it is.
        least_uptake: That of a small lesion.
        small_contrast: Below this peak over its background it is pale, unless it lies in the liver, spleen or lungs.
        significance_if_pale: The significance that it then needs.
        warm: The least uptake of a larger lesion.
        contrast: Its least peak over its background.
        contrast_in_organ: The same in the liver, spleen or lungs.
        hot: From this uptake on, with `hot_contrast`, a focus of any shape is convincing.
        spike_ml: Unless it has at most this volume, as a spike of noise has.
        intense: From this uptake on, it is taken for no testis, and a ball in the abdomen for no bowel.
        isolated: The image falls by this share of a small lesion's contrast before it rises to anything hotter.
        isolated_in_abdomen: The same among the bowel.
        solid: The least median of a mass among the bowel, as a share of its peak.
        extreme: From this uptake on, such a mass, if it is distinct, may have a cold core.
        joined: Below this isolation, an indistinct focus in the abdomen is part of a loop of bowel.
        even: The least median of a node there, which need not be intense.
        round: Up to this ratio of its two longest diameters, a focus is a ball.
        elongated: Above this ratio it is a tube.
        rim: A focus belongs to an organ that it touches at this share of its peak.
        alike: The other side mirrors a focus if the lesser contrast is this share of the greater.
        very_alike: The same for an intense focus.
        mirror_mm: How far from the mirror image of a point-like focus its like may lie.
        ureter_mm: The greatest width of a ureter, as the scanner shows it.
        arm_mm: From this distance to the midline on, a focus is in an arm.
    """

    liver_levels: tuple[float, float, float] = (1.8, 2.2, 3.2)
    small_ml: float = 8.0
    significance: float = 12.5
    significance_in_organ: float = 10.0
    significance_in_abdomen: float = 15.0
    doubtful_significance: float = 10.0
    least_uptake: float = 0.45
    small_contrast: float = 2.1
    significance_if_pale: float = 15.0
    warm: float = 1.4
    contrast: float = 2.5
    contrast_in_organ: float = 1.5
    hot: float = 2.0
    hot_contrast: float = 3.0
    spike_ml: float = 0.6
    intense: float = 3.0
    isolated: float = 0.6
    isolated_in_abdomen: float = 0.75
    solid: float = 0.55
    extreme: float = 6.0
    joined: float = 0.4
    even: float = 0.6
    round: float = 1.5
    elongated: float = 1.8
    rim: float = 0.75
    alike: float = 0.6
    very_alike: float = 0.8
    mirror_mm: float = 14.0
    ureter_mm: float = 16.0
    arm_mm: float = 195.0


READING = LesionRules()
