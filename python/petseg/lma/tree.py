"""The order in which parcels merge: up to the default regions, and from those to whole subjects.

The cost that finds organs lets a large region swallow small ones, one by one. So it only chooses the default regions.
The tree inside each is built anew with a balanced cost, which makes each step down a true division.
"""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from petseg.lma.parameters import Cost, Parameters
from petseg.lma.parcels import Parcels
from petseg.model.hierarchy import Merges, owners_after

Numbers = NDArray[np.uint32]
"""One number for each parcel."""


def grow(
    parcels: Parcels, subjects: Numbers, zones: Numbers, wholes: Numbers, cost: Cost, parameters: Parameters
) -> tuple[Merges, int]:
    """All the merges, and the number of regions at the default level.

    Args:
        parcels: What merges.
        subjects: Each parcel's subject. No merge joins two.
        zones: Each parcel's zone, or 0. At the default level a zone is one region.
        wholes: Equal for the zones that are parts of one organ, and 0 for all else.
        cost: That of the default regions, and of the merges above them.
        parameters: The other constants.
    """
    graph, rest = parcels.graph, subjects * (zones == 0)
    if zones.any():
        cost = replace(cost, **parameters.beside_zones)
        regions, pieces = _beside_zones(parcels, rest, zones, cost, parameters)
    else:
        regions, pieces = _without_zones(parcels, subjects, cost)
    merges = graph.bridged(regions, pieces).fuse(regions, parameters.dividing)
    default = len(graph) - len(merges)
    for homes in (rest, wholes, subjects) if zones.any() else (subjects,):
        if homes.any():
            merges = graph.fuse(homes, cost, merges)
            if len(np.unique(owners_after(merges, len(graph))[homes > 0])) > len(np.unique(homes[homes > 0])):
                merges = graph.bridged(homes, merges).fuse(homes, cost, merges)
    return merges, default


def _without_zones(parcels: Parcels, subjects: Numbers, cost: Cost) -> tuple[Numbers, Merges]:
    """Each parcel's region at the default level, from 1, and merges that make the regions' connected pieces."""
    graph = parcels.graph
    refined = graph.fuse(_numbered(subjects, parcels.organs), cost)
    merges = graph.fuse(subjects, cost, refined)[: max(len(graph) - parcels.suitable, len(refined))]
    return owners_after(merges, len(graph)) + 1, merges


def _beside_zones(
    parcels: Parcels, rest: Numbers, zones: Numbers, cost: Cost, parameters: Parameters
) -> tuple[Numbers, Merges]:
    """As `_without_zones`. Each zone is a region, and the `rest` of the body is divided into fewer."""
    graph = parcels.graph
    first = graph.fuse(zones, parameters.dividing)
    merges = graph.fuse(rest, cost, first)

    # The zones may enclose crumbs of the rest, which would each be a region.
    islands = owners_after(merges, len(graph))
    is_crumb = np.bincount(islands, graph.volumes)[islands] < parameters.least_island * graph.volumes.sum()
    of_mainland = ~is_crumb[merges[:, 0]] & (np.arange(len(merges)) >= len(first))
    surplus = round(parameters.unnamed_share * parcels.suitable) - len(np.unique(islands[(rest > 0) & ~is_crumb]))
    merges = np.delete(merges, np.flatnonzero(of_mainland)[::-1][: max(surplus, 0)], axis=0)
    owners = owners_after(merges, len(graph))
    for subject in np.unique(rest[is_crumb & (rest > 0)]):
        crumbs, mainland = (np.flatnonzero((rest == subject) & part) for part in (is_crumb, ~is_crumb))
        founders, member = np.unique(owners[crumbs], return_inverse=True)
        hosts = (
            graph.nearest(founders.astype(np.intp), mainland, is_crumb.astype(int)) if len(mainland) else founders[:1]
        )
        owners[crumbs] = np.broadcast_to(owners[hosts], founders.shape)[member]
    return _numbered(zones, owners * (zones == 0)), merges


def _numbered(first: Numbers, second: Numbers) -> Numbers:
    """A number from 1 for each distinct pair."""
    pairs = first.astype(np.uint64) << np.uint64(32) | second
    return np.unique(pairs, return_inverse=True)[1].astype(np.uint32) + 1
