"""The region adjacency graph of the parcels, and its fusion."""

from dataclasses import asdict, dataclass, replace

import numpy as np
from numpy.typing import NDArray

from petseg import _core
from petseg.lma.parameters import Cost
from petseg.model.hierarchy import Merges, owners_after

NO_MERGES: Merges = np.zeros((0, 2), np.uint32)

_MOST_LANDINGS = 1000
"""How many parcels of a home are tried as the far end of a bridge."""


@dataclass(frozen=True, eq=False)
class Graph:
    """The parcels and their borders. Volumes and areas are in cells of the working grid.

    Attributes:
        regions: For each parcel its volume, then its noise and its curve, both summed over that volume.
        pairs: The parcels that touch.
        borders: For each pair its area, then the relative fall in activity across it, summed over that area.
        floor: What counts as faint in each phase.
        places: A point in each parcel, in mm.
    """

    regions: NDArray[np.float32]
    pairs: NDArray[np.uint32]
    borders: NDArray[np.float32]
    floor: NDArray[np.float32]
    places: NDArray[np.float64]

    def __len__(self) -> int:
        return len(self.regions)

    @property
    def volumes(self) -> NDArray[np.float32]:
        return self.regions[:, 0]

    def fuse(self, homes: NDArray[np.integer], cost: Cost, merges: Merges = NO_MERGES) -> Merges:
        """Go on from `merges`, cheapest first, until no two neighbours have the same home. Home 0 merges with none."""
        arrays = (self.regions, self.pairs, self.borders, self.floor)
        return _core.lma_fuse(arrays, merges.ravel(), homes.astype(np.uint32), asdict(cost))

    def bridged(self, homes: NDArray[np.integer], merges: Merges) -> "Graph":
        """With a border from each piece that `merges` leave of a home to the nearest larger one."""
        owners = owners_after(merges, len(self))
        sizes = np.bincount(owners, self.volumes, len(self))
        ranks = np.argsort(-sizes, kind="stable").argsort()[owners]
        pieces = np.flatnonzero((owners == np.arange(len(self))) & (homes > 0))
        divided, counts = np.unique(homes[pieces], return_counts=True)
        bridges = [self.pairs]
        for home in divided[counts > 1]:
            members = np.flatnonzero(homes == home)
            members = members[np.argsort(ranks[members], kind="stable")]
            landings = members[:: 1 + len(members) // _MOST_LANDINGS]
            starts = pieces[(homes[pieces] == home) & (ranks[pieces] > ranks[members[0]])]
            bridges.append(np.column_stack([starts, self.nearest(starts, landings, ranks)]))
        pairs = np.concatenate(bridges).astype(np.uint32)
        borders = np.zeros((len(pairs) - len(self.pairs), self.borders.shape[1]), np.float32)
        borders[:, 0] = 1
        return replace(self, pairs=pairs, borders=np.concatenate([self.borders, borders]))

    def nearest(
        self, starts: NDArray[np.intp], landings: NDArray[np.intp], ranks: NDArray[np.integer]
    ) -> NDArray[np.intp]:
        """For each of the parcels `starts`, the nearest of the `landings` that has a lower rank."""
        found = []
        for some in np.array_split(starts, 1 + len(starts) * len(landings) // 1_000_000):
            squares = sum(np.subtract.outer(axis[some], axis[landings]) ** 2 for axis in self.places.T)
            lower = np.greater.outer(ranks[some], ranks[landings])
            found.append(landings[np.where(lower, squares, np.inf).argmin(axis=1)])
        return np.concatenate(found)
