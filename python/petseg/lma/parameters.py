"""The fitted constants of Local Means Analysis. docs/lma.md gives the formulas that they enter.

benchmarks/fit_lma.py searches for the merge costs. Lengths and volumes are in cells of the working grid.
"""

from dataclasses import dataclass, field, replace


@dataclass(frozen=True)
class Voxelwise:
    """The noise model, the local means and the refinement of borders.

    Attributes:
        floor: The share of the body's mean curve that is added to a curve before dividing by it.
        noise_reach: How far the local noise is averaged.
        noise_median: The curves are scaled so that the median variance per unit of activity is this.
        noise_power: Below 1, it draws the local noise towards the usual one, since corners leak into it.
        iterations: Of the gradient descent.
        step: Its step size.
        momentum: Its momentum.
        pull: How strongly neighbours are drawn together, in standard deviations of the noise.
        release: Neighbours that differ by more standard deviations than this let go of each other.
        refinements: How many voxels far a border may move.
        company: What each neighbour in a region multiplies a voxel's squared distance to it by. It smooths borders.
    """

    floor: float = 0.3
    noise_reach: float = 2.5
    noise_median: float = 0.55
    noise_power: float = 0.7
    iterations: int = 24
    step: float = 1.4
    momentum: float = 0.72
    pull: float = 3.0
    release: float = 1.77
    refinements: int = 3
    company: float = 0.74


@dataclass(frozen=True)
class Cost:
    """What it costs to merge a small region into a large neighbour: a product of powers.

    Attributes:
        distance: The power of the distance between their mean curves.
        steepness: Of the relative fall across their border.
        contact: Of the share of the small one's surface that is this border.
        small_volume: Of the small one's volume.
        small_surface: Of its surface. Thin shells, such as blur leaves, go first.
        large_volume: Of the large one's volume.
        large_surface: Of its surface.
        activity: Of the small one's activity.
        peak: Of e to the share of the small one's surface that descends. Hot spots go last.
        twin_peaks: Of e to the product of both such shares. Hot spots that touch are beads of one vessel or tumour.
        speck: Of the small one's volume over `speck_volume`, where that is under 1.
        speck_volume: About that of a resolution element.
        bulk: Of the large one's share of the body over `bulk_share`, where that is over 1.
        bulk_share: From here on, a region finds it ever harder to swallow its neighbours.
        least_distance: Means whose squared distance is less are alike.
        least_steepness: The same for the squared fall.
        doubt: The activity, times the root of the volume, at which a difference counts once.
        local_noise: The power of the small one's noise that this is multiplied by.
        unevenness: How much a difference in level may be mere unevenness, against one in shape.
        clear_fall: The relative fall at which a border counts as half descending, without noise.
        noisy_fall: What each unit of relative noise adds to that.
    """

    distance: float
    steepness: float
    contact: float = 0
    small_volume: float = 0
    small_surface: float = 0
    large_volume: float = 0
    large_surface: float = 0
    activity: float = 0
    peak: float = 0
    twin_peaks: float = 0
    speck: float = 0
    speck_volume: float = 8.5
    bulk: float = 0
    bulk_share: float = 0.02
    least_distance: float = 0.0014
    least_steepness: float = 0.0008
    doubt: float = 220
    local_noise: float = 0
    unevenness: float = 0.057
    clear_fall: float = 0.15
    noisy_fall: float = 0


_PARCELS = Cost(distance=0.8, steepness=0.2, small_volume=0.3, activity=-0.2)
_DIVIDING = replace(_PARCELS, small_volume=0.7, least_distance=0.02, least_steepness=0.01)
_DYNAMIC = Cost(
    distance=0.65,
    steepness=0.3,
    contact=-0.175,
    small_volume=0.46,
    small_surface=-0.44,
    large_volume=0.37,
    large_surface=-0.54,
    activity=-0.2,
    peak=0.9,
    twin_peaks=-1.0,
    speck=1.15,
    bulk=0.1,
    least_distance=0.0057,
    local_noise=0.7,
    clear_fall=0.1,
    noisy_fall=1.0,
)
_STATIC = replace(
    _DYNAMIC,
    distance=0.6,
    steepness=0.35,
    contact=-0.7,
    peak=1.2,
    twin_peaks=-2.0,
    bulk=0.5,
    bulk_share=0.005,
    least_distance=0.05,
)
_BESIDE_ZONES = {"small_volume": 0.66, "peak": 1.5, "bulk": 0.5, "bulk_share": 0.02}


@dataclass(frozen=True)
class Parameters:
    """All the constants of one analysis.

    Attributes:
        voxelwise: Those of the stages that work on voxels.
        parcels: Close to Ward's criterion, so that parcels stay small wherever there is something to see.
        dividing: Makes the tree inside each default region. It weighs volume more, so that siblings are of like size.
        dynamic: The cost that makes the default regions, and the tree above them.
        static: Takes its place for one or two frames, where unrelated regions often have the same mean.
        beside_zones: What changes in those two where the organs are zones, so that the rest is not left in specks.
        cells_per_parcel: The parcels' mean size.
        least_parcels: A small body gets smaller parcels.
        unnamed_share: With zones, the rest of the body gets this share of the regions that the whole would get.
        least_island: What the zones cut off from the rest joins the nearest region, below this share of the body.
    """

    voxelwise: Voxelwise = field(default_factory=Voxelwise)
    parcels: Cost = _PARCELS
    dividing: Cost = _DIVIDING
    dynamic: Cost = _DYNAMIC
    static: Cost = _STATIC
    beside_zones: dict[str, float] = field(default_factory=_BESIDE_ZONES.copy)
    cells_per_parcel: int = 80
    least_parcels: int = 2000
    unnamed_share: float = 1 / 3
    least_island: float = 0.002

    def organs(self, phases: int) -> Cost:
        """The cost that suits a scan with this many phases."""
        return self.dynamic if phases > 2 else self.static


FITTED = Parameters()
