"""The steps of a correction, and its result."""

import re
import warnings
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from petseg import _core, regions
from petseg._base import runtime
from petseg._base.arrays import Doubles
from petseg._base.wording import listed
from petseg._core import PetsegError
from petseg.filters import gaussian
from petseg.model.curves import Curves
from petseg.model.scan import Scan
from petseg.model.segmentation import Labels, Segmentation
from petseg.pvc.domains import Domains
from petseg.pvc.images import Sharpener
from petseg.pvc.options import Options
from petseg.pvc.quality import BUDGET, FWHM_STEP, PROBLEMS, Quality, Status, contradicts_name, doubts, outline_doubt
from petseg.pvc.unmixing import unmix

MAX_REGIONS = 2000
_NUMBERED = re.compile(r"(segment|hot_spot)(_\d+)+")
"""The names of regions that are no organ, and that nobody has named."""


@dataclass(frozen=True, eq=False)
class Correction:
    """Curves before and after partial-volume correction. `correct(scan, other_labels, this.options)` does it again.

    Attributes:
        curves: Corrected, and always finite: a region whose status is "empty" or "gaps" has no column.
        uncorrected: Each region's plain mean.
        options: What was asked for, with the FWHM that was measured if that was.
        quality: By label, for every region that has voxels or a name.
        condition_number: Of the regions' transfer matrix. 1 is no mixing at all.
        image: For rbv and yang the corrected scan, whose frames are made as they are read.
    """

    curves: Curves
    uncorrected: Curves
    options: Options
    quality: dict[int, Quality]
    condition_number: float
    image: Scan | None = None

    @property
    def warnings(self) -> list[str]:
        """One sentence for each kind of problem, with the named regions that have it.

        Where no region has a name, it speaks of all but the specks. `quality` has every region.
        """
        concerned = [q for q in self.quality.values() if not _NUMBERED.fullmatch(q.name)]
        if not concerned:
            specks = np.array(self.uncorrected.labels)[self.uncorrected.volumes_mm3 < self.options.resolution_mm3]
            concerned = [self.quality[label] for label in sorted(self.quality.keys() - set(specks))]
        named = {status: [q.name for q in concerned if q.status == status] for status in PROBLEMS}
        return [PROBLEMS[status].format(listed(names)) for status, names in named.items() if names]

    @property
    def unreliable(self) -> dict[int, str]:
        """The labels whose curves should not be used, each with the reason."""
        return {label: reason for label, quality in self.quality.items() if (reason := quality.reason)}

    def renamed(self, before: Segmentation, after: Segmentation) -> "Correction":
        """The same correction for the same regions under other names."""
        names = {before.name(label): after.name(label) for label in self.quality}
        quality = {
            label: replace(
                q, name=after.name(label), inseparable_from=names.get(q.inseparable_from or "", q.inseparable_from)
            )
            for label, q in self.quality.items()
        }
        curves, uncorrected = (c.renamed(after.name) for c in (self.curves, self.uncorrected))
        return replace(self, curves=curves, uncorrected=uncorrected, quality=quality)


def correct(scan: Scan, segmentation: Segmentation, options: Options) -> Correction:
    """Correct every frame in one pass over the scan; rbv and yang take a second. Problems are named in warnings.

    Args:
        scan: Not smoothed beyond what `options.fwhm` includes.
        segmentation: On the scan's grid. It need not cover the body: each region's surroundings are solved with it.
        options: The resolution and the method.
    """
    _check(scan, segmentation)
    options = options.settled(scan)
    symmetric = options.method == "sgtm"
    with runtime.stage("Measuring the regions and their surroundings"):
        domains = Domains.around(segmentation, options.fwhm_voxels(scan.grid))
        samples = domains.inner(options.inner_percent / 100)
        totals, means, samples = _measure(scan, segmentation, domains, samples, symmetric)
        uncorrected = regions.curves(scan, segmentation, totals)

    with runtime.stage("Correcting for partial volume"):
        # Only the domains that were measured can be solved for. The regions come first among them.
        known = np.flatnonzero(np.isfinite(means).any(axis=0))
        solved = known[known < domains.n_regions]
        complete = np.isfinite((means[:, solved] + uncorrected.values[:, solved]).sum(axis=0))
        _require_activity(uncorrected, solved[complete])
        spread = domains.spread(samples, twice=symmetric)
        transfer, sizes = domains.transfer(spread, known + 1)
        unmixing = unmix(transfer, sizes, len(solved), symmetric=symmetric)
        solution = _bridge_gaps(means[:, known], transfer) @ unmixing.weights.T
        whole = domains.spread(domains.image) if symmetric or options.inner_percent < 100 else spread

    with runtime.stage("Judging the corrected curves"):
        mixing = domains.transfer(whole, known + 1)[0] if symmetric else transfer
        own = solution * mixing.diagonal()
        # To first order, a change in the transfer matrix acts like the opposite change in the measured means.
        wider = domains.transfer(domains.spread(samples, twice=symmetric, scale=1 + FWHM_STEP), known + 1)[0]
        change = solution @ (transfer - wider).T @ unmixing.weights.T
        surroundings = solution @ domains.surroundings(known + 1).T
        doubt = doubts(solution, own, solution @ mixing.T - own, change, surroundings, scan.timing)

    levels = np.zeros_like(means)
    levels[:, known] = solution
    values, image = levels[:, : domains.n_regions], None
    if options.makes_image:
        free = np.isin(np.arange(domains.n_regions), solved[unmixing.partners[: len(solved)] < 0])
        with runtime.stage("Correcting the image"):
            sharpener = Sharpener(domains, whole[1:, 1:] / np.maximum(whole[1:].sum(axis=1, keepdims=True), 1))
            values, image = sharpener.correct(scan, levels, free if options.method == "yang" else None)

    since_injection = scan.timing and scan.since_injection("A correction")
    quality = {label: Quality(label, segmentation.name(label), "empty") for label in _all_labels(segmentation)}
    for place, region in enumerate(solved):
        label, name, partner = uncorrected.labels[region], uncorrected.names[region], unmixing.partners[place]
        if not complete[place]:
            quality[label] = Quality(label, name, "gaps")
            continue
        figures = {figure: float(column[place]) for figure, column in doubt._asdict().items()}
        recovery = float(whole[region + 1, region + 1] / whole[region + 1].sum())
        figures["uncertainty"] += outline_doubt(segmentation.columns.get("evidence", {}).get(label), recovery)
        found: dict[Status, bool] = {
            "inseparable": partner >= 0,
            "negative": values[:, region].sum() < -0.1 * uncorrected.values[:, region].sum() < 0,
            "tiny": uncorrected.volumes_mm3[region] < options.resolution_mm3,
            "misnamed": contradicts_name(name, values[:, region], since_injection),
            "unreliable": figures["uncertainty"] > BUDGET.limit,
            "ok": True,
        }
        quality[label] = Quality(
            label,
            name,
            status=next(status for status, holds in found.items() if holds),
            recovery=recovery,
            noise_gain=float(np.sqrt(unmixing.variance[place] * totals.counts[:, region].max())),
            inseparable_from=None if partner < 0 else _domain_name(known[partner], uncorrected),
            **figures,
        )

    condition = min(np.linalg.cond(transfer[: len(solved), : len(solved)]), 1 / np.finfo(float).eps)
    curves = replace(uncorrected, values=values, counts=None).select(uncorrected.labels[i] for i in solved[complete])
    correction = Correction(curves, uncorrected, options, quality, float(condition), image)
    for text in correction.warnings:
        warnings.warn(text, stacklevel=2)
    return correction


def inner_labels(segmentation: Segmentation, options: Options) -> Labels:
    """The labels of only those voxels that `correct` averages with these options."""
    labels = segmentation.labels.copy("F")
    if segmentation.sizes:
        domains = Domains.around(segmentation, options.fwhm_voxels(segmentation.grid))
        labels[domains.box] *= domains.inner(options.inner_percent / 100) > 0
    return labels


def _check(scan: Scan, segmentation: Segmentation) -> None:
    if not scan.grid.matches(segmentation.grid):
        raise PetsegError("The labels are not on the scan's grid. Use petseg.correct, which resamples them.")
    if not segmentation.sizes:
        raise PetsegError("The labels hold no region inside the scan. Check that they belong to this scan.")
    if len(segmentation.sizes) > MAX_REGIONS:
        raise PetsegError(
            f"Cannot correct {len(segmentation.sizes)} regions at once; the limit is {MAX_REGIONS}. "
            "Merge some, or set those that you do not need to 0."
        )


def _measure(
    scan: Scan, segmentation: Segmentation, domains: Domains, samples: Labels, blur: bool
) -> tuple[regions.Sums, Doubles, Labels]:
    """The regions' plain sums, each domain's mean over `samples`, and `samples` less the voxels that are always NaN."""
    sampled, flat = _core.Regions(samples.ravel("F")), samples.ravel("F")
    columns = np.array(sampled.labels) - 1
    # In plain GTM the samples are the whole domains already.
    whole = _core.Regions(domains.image.ravel("F")) if blur or samples is not domains.image else None
    means, plain = np.full((scan.n_frames, domains.count - 1), np.nan), []
    blind = np.empty(0, np.intp)
    for index, frame in enumerate(map(np.asfortranarray, scan.parts(domains.box))):
        values = (gaussian(frame, domains.sigma) if blur else frame).ravel("F")
        sums, counts = map(np.array, sampled.sums(values))
        means[index, columns[counts > 0]] = sums[counts > 0] / counts[counts > 0]
        of_domains = whole.sums(frame.ravel("F")) if whole else (sums, counts)
        plain.append([column[: domains.n_regions] for column in of_domains])
        if index == 0 and (counts < sampled.sizes).any():
            blind = np.flatnonzero(~np.isfinite(values) & (flat > 0))
        blind = blind[~np.isfinite(values[blind])]

    sizes = np.array(list(segmentation.sizes.values()))
    totals = regions.Sums(tuple(segmentation.sizes), sizes, *map(np.array, zip(*plain, strict=True)))
    if len(blind):
        samples = samples.copy("F")
        samples.ravel("F")[blind] = 0
    return totals, means, samples


def _require_activity(uncorrected: Curves, usable: NDArray[np.intp]) -> None:
    if not len(usable):
        frame = np.isnan(uncorrected.values).sum(axis=1).argmax() + 1
        raise PetsegError(
            f"No region has values in every frame; frame {frame} has most NaN. "
            "Check that the labels belong to this scan, and leave out the frames that hold only NaN."
        )
    if not uncorrected.values[:, usable].any():
        raise PetsegError("The scan is zero in every region. Check that the labels belong to this scan.")


def _bridge_gaps(means: Doubles, transfer: Doubles) -> Doubles:
    """Let a domain be like its neighbours in the frames where it has no value, so that they can still be solved."""
    seen = np.isfinite(means)
    values = np.where(seen, means, 0)
    return np.where(seen, means, values @ transfer.T / np.maximum(seen @ transfer.T, 1e-12))


def _all_labels(segmentation: Segmentation) -> list[int]:
    return sorted((segmentation.sizes.keys() | segmentation.names.keys()) - {0})


def _domain_name(domain: int, curves: Curves) -> str:
    return curves.names[domain] if domain < len(curves.names) else "unlabelled"
