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
    """What it costs to merge a small region into a large neighbour. Those down to `speck` are powers."""

    distance: float
    steepness: float
    contact: float = 0
    small_volume: float = 0
    small_surface: float = 0
    small_activity: float = 0
    small_outline: float = 0
    large_volume: float = 0
    large_surface: float = 0
    large_activity: float = 0
    large_outline: float = 0
    peak: float = 0
    twin_peaks: float = 0
    speck: float = 0
    speck_volume: float = 8.5
    least_distance: float = 0.0014
    least_steepness: float = 0.0008
    unevenness: float = 0.057
    doubt: float = 220
    clear_fall: float = 0.15
    noisy_fall: float = 0
    local_noise: float = 0


_BALANCED = Cost(distance=0.8, steepness=0.2, small_volume=0.3, small_activity=-0.1, large_activity=-0.1)
_DYNAMIC = Cost(
    0.65, 0.35, -0.175, 0.46, -0.44, -0.29, -0.12, 0.37, -0.54, -0.07, -0.21, 0.9, -1.0, 1.15, least_distance=0.0057
)
_STATIC = replace(
    _DYNAMIC, distance=0.55, steepness=0.45, contact=-0.65, peak=1.1, twin_peaks=-2.0, least_distance=0.03
)


@dataclass(frozen=True)
class Parameters:
    """All the constants of one analysis.

    Attributes:
        voxelwise: Those of the stages that work on voxels.
        balanced: Close to Ward's criterion. It makes the parcels, and the tree inside each default region.
        dynamic: The cost that makes the default regions, and the tree above them.
        static: Takes its place for one or two frames, where unrelated regions often have the same mean.
        cells_per_parcel: The parcels' mean size.
        least_parcels: A small body gets smaller parcels.
        unnamed_share: With zones, the rest of the body gets this share of the regions that the whole would get.
        least_island: What the zones cut off from the rest joins the nearest region, below this share of the body.
    """

    voxelwise: Voxelwise = field(default_factory=Voxelwise)
    balanced: Cost = _BALANCED
    dynamic: Cost = _DYNAMIC
    static: Cost = _STATIC
    cells_per_parcel: int = 80
    least_parcels: int = 2000
    unnamed_share: float = 1 / 3
    least_island: float = 0.002

    def organs(self, phases: int) -> Cost:
        """The cost that suits a scan with this many phases."""
        return self.dynamic if phases > 2 else self.static


FITTED = Parameters()
