from collections.abc import Callable, Sequence
from typing import TypeAlias, final

import numpy as np
from numpy.typing import NDArray

from petseg._base.errors import PetsegError as PetsegError

# dicom.rs

def dicom_headers(
    paths: list[str], tags: list[int], is_short: list[bool]
) -> list[tuple[str, tuple[int, int] | None] | None]: ...

# features.rs

@final
class Selection:
    def __new__(cls, mask: NDArray[np.bool_]) -> Selection: ...
    @property
    def count(self) -> int: ...
    def gather(self, frame: NDArray[np.float32], values: NDArray[np.float32]) -> bool: ...

def accumulate(total: NDArray[np.float32], frame: NDArray[np.float32], weight: float) -> None: ...
def copy_finite(source: NDArray[np.float32], target: NDArray[np.float32]) -> None: ...
def moments(curves: NDArray[np.float32]) -> tuple[list[float], list[float]]: ...
def rescale(
    curves: NDArray[np.float32], centre: NDArray[np.float32], factor: NDArray[np.float32], out: NDArray[np.float32]
) -> None: ...
def scatter(curves: NDArray[np.float32], centre: NDArray[np.float32]) -> NDArray[np.float64]: ...
def project(
    curves: NDArray[np.float32], centre: NDArray[np.float32], axes: NDArray[np.float32], out: NDArray[np.float32]
) -> None: ...

# nnls.rs

MAX_NNLS_CURVES: int

def nnls(basis: NDArray[np.float64], voxels: NDArray) -> tuple[NDArray[np.float64], NDArray[np.float64]]: ...

# pvc.rs

def surround(
    labels: NDArray[np.uint32], regions: list[int], thickness: list[float], layers: int, out: NDArray[np.uint32]
) -> None: ...
def spread(
    domains: NDArray[np.uint32], samples: NDArray[np.uint32], count: int, taps: list[list[float]]
) -> NDArray[np.float64]: ...
def keep_inner(
    domains: NDArray[np.uint32],
    samples: NDArray[np.uint32],
    count: int,
    regions: int,
    fraction: float,
    taps: list[list[float]],
) -> None: ...
def paint(
    domains: NDArray[np.uint32], levels: list[float], frame: NDArray[np.float32], model: NDArray[np.float32]
) -> None: ...
def sharpen(
    domains: NDArray[np.uint32], frame: NDArray[np.float32], model: NDArray[np.float32], blurred: NDArray[np.float32]
) -> None: ...

# lma.rs

LMA_PHASES: int

_Graph = tuple[NDArray[np.float32], NDArray[np.uint32], NDArray[np.float32], NDArray[np.float32]]

def lma_survey(
    frame: NDArray[np.float32], blocks: list[list[int]], mean: NDArray[np.float32], weight: float
) -> NDArray[np.float32]: ...
def lma_edges(image: NDArray[np.float32], body: NDArray[np.bool_], axis: int, floor: float) -> NDArray[np.float32]: ...

@final
class LmaDraft:
    def __new__(
        cls,
        body: NDArray[np.bool_],
        curves: NDArray[np.float32],
        cells: list[list[int]],
        sigma: list[float],
        voxelwise: dict[str, float],
        parcels: tuple[int, dict[str, float]],
        organs: tuple[int, dict[str, float]],
    ) -> LmaDraft: ...
    def split(self, zones: NDArray[np.uint32]) -> tuple[NDArray[np.uint32], NDArray[np.uint32], _Graph]: ...

def lma_fuse(
    graph: _Graph, merges: NDArray[np.uint32], homes: NDArray[np.uint32], cost: dict[str, float]
) -> NDArray[np.uint32]: ...

# regions.rs

@final
class Regions:
    def __new__(cls, image: NDArray[np.uint32]) -> Regions: ...
    @property
    def labels(self) -> list[int]: ...
    @property
    def sizes(self) -> list[int]: ...
    def sums(self, frame: NDArray[np.float32]) -> tuple[NDArray[np.float64], NDArray[np.uint64]]: ...

def connected_components(
    image: NDArray[np.bool_] | NDArray[np.uint32], connectivity: int, pieces: NDArray[np.uint32]
) -> None: ...
def neighbours(image: NDArray[np.uint32]) -> list[tuple[int, int, int]]: ...

# job.rs

__version__: str

def configure(threads: int, on_progress: Callable[[float], None] | None) -> None: ...

# filters.rs

def gaussian(
    volume: NDArray[np.float32], sigma: list[float], mode: str, mask: NDArray[np.bool_] | None, out: NDArray[np.float32]
) -> None: ...
def gaussian_taps(sigma: float) -> list[float]: ...
def blend(terms: list[tuple[float, NDArray[np.float32]]], out: NDArray[np.float32]) -> None: ...
def median(volume: NDArray[np.float32], size: list[int], out: NDArray[np.float32]) -> None: ...
def maximum(volume: NDArray[np.float32], reach: Sequence[int]) -> None: ...
def depths(mask: NDArray[np.bool_], spacing: Sequence[float], out: NDArray[np.float64]) -> None: ...
def nonlocal_means(
    volume: NDArray[np.float32], patch: int, distance: int, h: float, sigma: float, out: NDArray[np.float32]
) -> None: ...
def total_variation(volume: NDArray[np.float32], weight: float, iterations: int, out: NDArray[np.float32]) -> None: ...
def simd_level() -> str: ...

# cluster.rs

_Partition: TypeAlias = tuple[NDArray[np.float32], NDArray[np.int32], float, int, bool]
_Mixture: TypeAlias = tuple[NDArray[np.float64], NDArray[np.float64], NDArray[np.float64]]
_Stop: TypeAlias = tuple[int, float]

@final
class Points:
    def __new__(cls, x: NDArray[np.float32], scale: list[float], weights: NDArray[np.float32] | None) -> Points: ...
    def variance(self) -> list[float]: ...
    def kmeans_plus_plus(self, clusters: int, seed: int) -> NDArray[np.float32]: ...
    def random_points(self, clusters: int, seed: int) -> NDArray[np.float32]: ...
    def assign(self, centres: NDArray[np.float32]) -> _Partition: ...
    def kmeans(self, start: NDArray[np.float32], stop: _Stop, accelerated: bool) -> _Partition: ...
    def minibatch(
        self, start: NDArray[np.float32], batch_size: int, patience: int, stop: _Stop, seed: int
    ) -> _Partition: ...
    def fuzzy(self, start: NDArray[np.float32], m: float, stop: _Stop) -> _Partition: ...
    def mixture_around(self, centres: NDArray[np.float32], ridge: list[float]) -> _Mixture: ...
    def fit_mixture(self, start: _Mixture, ridge: list[float], stop: _Stop) -> tuple[_Mixture, float, int, bool]: ...
    def predict_mixture(self, mixture: _Mixture) -> tuple[NDArray[np.int32], NDArray[np.float32]]: ...

# pictures.rs

def block_means(image: NDArray[np.float32], step: Sequence[int], means: NDArray[np.float32]) -> None: ...
def thickness(labels: NDArray[np.uint32], wanted: Sequence[int], counts: NDArray[np.uint16]) -> None: ...
def enlarge_labels(labels: NDArray[np.uint32], large: NDArray[np.uint32]) -> None: ...

# spots.rs

def spot_basins(
    image: NDArray[np.float32], mask: NDArray[np.bool_], labels: NDArray[np.uint32]
) -> tuple[NDArray[np.uint32], NDArray[np.float32], NDArray[np.uint32]]: ...
def spot_enclosure(shape: NDArray[np.bool_]) -> NDArray[np.uint8]: ...
def spot_flood(
    image: NDArray[np.float32],
    voxel_mm: Sequence[float],
    basins: NDArray[np.uint32],
    open: NDArray[np.bool_],
    seed: int,
    levels: Sequence[float],
    offset: float,
    plateau: float,
    least_steepness: float,
    mass: tuple[int, float],
    most_voxels: int,
) -> tuple[NDArray[np.uint32], list[tuple[float, int, float]]]: ...

# kinetics.rs

def responses(
    knots: NDArray[np.float64],
    inputs: list[NDArray[np.float64]],
    terms: list[tuple[int, float]],
    delays: NDArray[np.float64],
    frames: NDArray[np.float64],
) -> NDArray[np.float64]: ...
def fit_basis(
    curves: NDArray[np.float32], functions: NDArray[np.float64], scales: list[float], search: object
) -> NDArray[np.float32]: ...
def fit_graphical(
    curves: NDArray[np.float32],
    input_area: list[float],
    weights: tuple[list[float], list[float]],
    first: int,
    multilinear: bool,
) -> NDArray[np.float32]: ...

# organs.rs

_Axes: TypeAlias = Sequence[tuple[float, float, int]]

def organs_resample(volumes: NDArray[np.float32], axes: _Axes) -> NDArray[np.float32]: ...
def organs_resample_body(
    subjects: NDArray[np.uint8], curves: NDArray[np.float32], row_starts: NDArray[np.uint64], subject: int, axes: _Axes
) -> NDArray[np.float32]: ...
def organs_place(
    points: NDArray[np.float32], landmarks: list[float], placement: list[float]
) -> NDArray[np.float32]: ...
def organs_votes(
    values: NDArray[np.float32],
    soft: NDArray[np.float32],
    sigma: list[float],
    typical: tuple[list[float], float],
    variance: tuple[list[float], float, float],
) -> NDArray[np.float32]: ...

@final
class Atlas:
    def __new__(
        cls, shares: NDArray[np.float32], spacing: float, blur: list[float], floor: list[float], leak: list[float]
    ) -> Atlas: ...
    def climb(
        self,
        sample: tuple[NDArray[np.float32], list[int], NDArray[np.float32]],
        landmarks: list[float],
        penalty: list[list[float]],
        starts: NDArray[np.float32],
        moves: NDArray[np.float32],
    ) -> tuple[NDArray[np.float32], list[float]]: ...
    def deform(
        self,
        voxels: tuple[NDArray[np.float32], NDArray[np.uint8], float],
        likelihoods: NDArray[np.float32],
        displacements: NDArray[np.float32],
        spacing: float,
        stiffness: float,
    ) -> tuple[NDArray[np.float32], NDArray[np.float32]]: ...
    def priors(
        self, points: NDArray[np.float32], displacements: NDArray[np.float32], spacing: float
    ) -> tuple[NDArray[np.float32], NDArray[np.float32]]: ...
