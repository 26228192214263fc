"""Finding glands with two lobes, by a matched filter near the place where they are expected."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from petseg import filters, regions
from petseg._base.arrays import Box
from petseg.features import Mask
from petseg.model.scan import Volume
from petseg.organs.parts import first_pass
from petseg.organs.parts.parameters import Gland, Parameters
from petseg.organs.parts.subject import NamedSubject, Part, Point


class _Pair(NamedTuple):
    """Two lobes: how well they fit, their centres as indices into the box, and each voxel's contrast."""

    merit: float
    centres: NDArray[np.int64]
    contrast: Volume


def thyroid(subject: NamedSubject, parameters: Parameters) -> Iterator[Part]:
    """A person's thyroid is sought above the lungs, since many scans cut the brain off. A rodent's is below it."""
    if subject.pose.species == "rodent":
        yield from _near_brain(subject, "thyroid_gland", parameters.rodent_thyroid, parameters)
    elif len(lungs := subject.points("lung_left", "lung_right", "lung")):
        heights = lungs @ subject.pose.head
        top = lungs[heights >= np.quantile(heights, 0.97)]
        # One lung is often the higher, so the midline is taken from their upper halves.
        sideways = lungs[heights >= np.median(heights)] @ subject.pose.left
        midline = np.quantile(sideways, (0.02, 0.98)).mean()
        landmark = top.mean(axis=0) + (midline - top.mean(axis=0) @ subject.pose.left) * np.array(subject.pose.left)
        yield from _find(subject, "thyroid_gland", parameters.human_thyroid, landmark, subject.pose.scale, parameters)


def harderian(subject: NamedSubject, parameters: Parameters) -> Iterator[Part]:
    """The glands behind a rodent's eyes."""
    if subject.pose.species == "rodent":
        yield from _near_brain(subject, "harderian_glands", parameters.harderian, parameters)


def _near_brain(subject: NamedSubject, name: str, gland: Gland, parameters: Parameters) -> Iterator[Part]:
    for label in subject.labels_of("brain"):
        if subject.organs.found[label].evidence != "cut_off":
            size_mm = np.cbrt(subject.outline(label, 0)[1].sum() * subject.bodies.grid.voxel_mm3)
            yield from _find(subject, name, gland, subject.points("brain").mean(axis=0), size_mm, parameters)


def _find(
    subject: NamedSubject, name: str, gland: Gland, landmark: Point, unit_mm: float, parameters: Parameters
) -> Iterator[Part]:
    if not {"head", "back"} <= subject.pose.settled:
        return
    spread, radii = np.multiply(gland.spread, unit_mm), np.multiply(gland.lobe, unit_mm)
    expected = landmark + np.multiply(gland.centre, unit_mm) @ subject.axes
    widest = np.array([max(gland.half_gaps) * unit_mm, 0, 0])
    if (box := subject.box_around(expected, 2.5 * spread + widest + 2 * radii)) is None:
        return
    free = subject.inside(box) & (subject.smooth(subject.organs.labels[box] > 0, parameters.spill_mm) < 0.1)
    distance = np.square(subject.offsets(box, expected).T / spread).sum(axis=3).T
    lobe_voxels = radii @ abs(subject.axes) / subject.voxel_mm
    steps = [np.rint(gap * unit_mm * subject.axes[0] / subject.voxel_mm).astype(int) for gap in gland.half_gaps]

    # The first image that shows the gland is taken, since vessels mislead less the later it is.
    for span in _late_to_early(subject, parameters):
        counts = subject.bodies.counts(box, span)
        if (pair := _best_pair(counts, free, distance, lobe_voxels, steps, gland, parameters)) is None:
            continue
        if not _ends(subject, pair, radii):
            continue
        lobes = [_lobe(subject, box, counts * free, centre, radii) for centre in pair.centres]
        yield Part(name, "seen", box, free & (lobes[0] | lobes[1]))
        return


def _late_to_early(subject: NamedSubject, parameters: Parameters) -> list[slice]:
    """The late phases, those that follow the first pass, and a person's first pass, as far as the scan has them."""
    count, early = len(subject.bodies.scales), first_pass.phases(subject, parameters)
    middle = early.stop if early else 0
    late = (middle + count) // 2
    spans = [slice(late, count), slice(middle, late), early if subject.pose.species == "human" else None]
    return [span for span in spans if span and span.stop > span.start]


def _best_pair(
    counts: Volume,
    free: Mask,
    distance: Volume,
    lobe_voxels: NDArray[np.float64],
    steps: list[NDArray[np.int64]],
    gland: Gland,
    parameters: Parameters,
) -> _Pair | None:
    """The midpoint and gap at which the fainter lobe stands out most, weighed against the distance from the prior."""
    sigma = 0.45 * lobe_voxels
    local = _mean_within(counts, free, sigma)
    if not free.any() or (typical := np.median(local[free])) <= 0:
        return None
    # A geometric mean, on which a bright neighbour has little effect.
    logarithm = np.log(np.maximum(local, typical / 2))
    contrast = np.exp(logarithm - _mean_within(logarithm, free, 3.5 * sigma.mean()))
    contrast[~free] = 0
    best = None
    for step in steps:
        padded = np.pad(contrast, [(n, n) for n in abs(step)])
        corners = abs(step) + step, abs(step) - step
        left, right = (padded[tuple(map(slice, corner, corner + contrast.shape))] for corner in corners)
        fainter = np.minimum(left, right)
        merits = (fainter - 1) * np.exp(-distance / 4)
        middle = np.unravel_index(np.argmax(merits), merits.shape)
        if fainter[middle] >= gland.least_contrast and (best is None or merits[middle] > best.merit):
            best = _Pair(float(merits[middle]), np.add(middle, (step, -step)), contrast)
    if best is None:
        return None
    around = contrast[free]
    noise = 1.48 * np.median(abs(around - np.median(around)))
    return best if contrast[tuple(best.centres.T)].min() - 1 > parameters.least_z * noise else None


def _ends(subject: NamedSubject, pair: _Pair, radii: NDArray[np.float64]) -> bool:
    """Whether the lobes end towards the head, unlike the carotids, and sideways, unlike the salivary glands."""
    left, back, head = subject.axes / subject.voxel_mm
    beside, above = 1.5 * radii[0] * np.array([left, -left]), 1.8 * radii[2] * head

    def excess(offsets: NDArray[np.float64] | float) -> float:
        at = np.clip(np.rint(pair.centres + offsets), 0, np.subtract(pair.contrast.shape, 1)).astype(int)
        return float(pair.contrast[tuple(at.T)].mean() - 1)

    # A vessel seldom runs straight, so look to each side of the place above.
    around = radii[0] * np.array([0 * left, left, -left, back, -back])
    beyond = [beside, *(above + aside * np.array([[1], [sign]]) for aside in around for sign in (1, -1))]
    return max(map(excess, beyond)) < excess(0) / 2


def _mean_within(image: Volume, mask: Mask, sigma: NDArray[np.float64] | float) -> Volume:
    means = filters.gaussian(image * mask, sigma)
    means /= np.maximum(filters.gaussian(mask, sigma), 1e-6)
    return means


def _lobe(
    subject: NamedSubject, box: Box, counts: Volume, centre: NDArray[np.int64], radii: NDArray[np.float64]
) -> Mask:
    """The voxels around `centre` that lie above half of the lobe's height over its background."""
    origin = (centre + [span.start for span in box]) * subject.voxel_mm
    reach = np.linalg.norm(subject.offsets(box, origin).T / radii, axis=3).T
    smooth = filters.gaussian(counts, 0.25 * radii.min() / subject.voxel_mm)
    near = reach < 1.4
    peak, floor = np.quantile(smooth[reach < 0.6], 0.75), np.median(smooth[(reach > 1.3) & (reach < 2.2)])
    pieces = regions.components(near & (smooth > (peak + floor) / 2))
    return pieces == np.bincount(pieces[(reach < 0.6) & (pieces > 0)], minlength=2)[1:].argmax() + 1
