"""What a report says in words."""

from typing import Any

import numpy as np

from petseg._base.wording import counted, listed
from petseg._core import __version__
from petseg.report.findings import Findings

ILL_CONDITIONED = 100
"""From this condition number, an error of 1% in the measured means can become one of 100% in the corrected."""

_METHODS = {
    "lma": "local means analysis (an independent implementation of the approach of Maroy et al., IEEE Trans Med "
    "Imaging 2008)",
    "kmeans": "k-means clustering",
    "minibatch": "mini-batch k-means clustering",
    "fuzzy": "fuzzy c-means clustering",
    "gmm": "a Gaussian mixture model",
    "hierarchical": "agglomerative hierarchical clustering",
    "meanshift": "mean-shift clustering",
    "spectral": "spectral clustering",
    "affinity": "affinity propagation",
    "morph-acwe": "morphological active contours without edges",
    "morph-gac": "morphological geodesic active contours",
    **{name: name.upper() for name in ("hdbscan", "dbscan", "optics", "birch", "slic")},
    "recluster": "clustering some regions of an earlier segmentation again",
    "combined": "combining several segmentations",
    "supervised": "supervised clustering against class curves",
    "custom": "a clustering method supplied by the user",
}
_STEPS = {
    ("denoise", "gaussian"): "smoothed with a Gaussian filter (standard deviation {sigma:g} voxels{in_time})",
    ("denoise", "median"): "median-filtered",
    ("denoise", "wavelet"): "denoised by wavelet shrinkage",
    ("denoise", "tv"): "denoised by total variation",
    ("denoise", "nlmeans"): "denoised by non-local means",
    ("scale", "log"): "log-transformed (inverse hyperbolic sine) and standardised frame by frame",
    ("scale", "zscore"): "standardised frame by frame",
    ("scale", "duration"): "weighted by frame duration",
    ("reduce", "pca"): "reduced to at most {components} principal components",
}
_CORRECTIONS = {
    "gtm": "the geometric transfer matrix (GTM) method",
    "sgtm": "the symmetric geometric transfer matrix (sGTM) method",
    "rbv": "the region-based voxel-wise (RBV) method",
    "yang": "the iterative Yang method",
}
_TOLD = {"method", "parcels", "segments", "preset", "denoise", "scale", "reduce", "fwhm", "pvc", "inner_percent"}


def warnings_of(result: Findings) -> list[str]:
    """What to know before trusting a result: empty frames, motion, gaps, and the limits of its correction."""
    curves, correction = result.curves, result.correction
    found = list(result.warnings)
    if gappy := [curves.names[column] for column in np.flatnonzero(np.isnan(curves.values).any(axis=0))]:
        found.append(f"Gaps in the curves, where the scan holds only NaN: {listed(gappy)}.")
    if correction:
        if not correction.condition_number < ILL_CONDITIONED:
            found.append(
                f"The partial-volume correction is ill-conditioned (condition number "
                f"{figure(correction.condition_number)}): it magnifies noise and misplaced borders. "
                "Merge the regions with the highest noise gain, or use fewer."
            )
        found += correction.warnings
    if not result.segmentation.grid.oriented:
        found.append("The scan does not record its orientation, so left and right in the pictures may be swapped.")
    if curves.timing is None and len(curves.values) > 1:
        found.append("The scan has no frame times, so curves are drawn against frame numbers. Give them with --frames.")
    return found


def methods_paragraph(result: Findings) -> str:
    """How the result was made, to paste into a paper. It states only what the result records."""
    segmentation, curves = result.segmentation, result.curves
    grid, settings, frames = segmentation.grid, segmentation.settings, len(curves.values)
    scan = "The static PET image (" if frames == 1 else f"The dynamic PET image ({frames} frames{_span(result)}; "
    method = settings.get("method")
    how = f" by {_METHODS.get(method, f'the {method} method')}" if method else ""
    sentences = [
        f"{scan}{product(grid.shape)} voxels of {product(grid.voxel_mm)} mm) was segmented{how} in petseg "
        f"{__version__}{_parameters(settings)}, giving {counted(len(curves.labels), 'region')}."
    ]
    if steps := _preprocessing(settings):
        sentences.append(f"For the segmentation only, the voxels' values were {steps}.")
    if parcels := settings.get("parcels"):
        sentences.append(
            f"The method was applied to {parcels} parcels from local means analysis, not to single voxels."
        )
    if settings.get("preset") == "jaakkola":
        sentences.append("The settings followed Jaakkola et al. (2025).")
    if segmentation.hierarchy and segmentation.hierarchy.zones.any():
        sentences.append("Regions were kept within the borders of an anatomical label image.")
    if kinds := [edit.kind for edit in segmentation.edits]:
        sentences.append(
            f"The result includes {counted(len(kinds), 'manual edit')} ({', '.join(dict.fromkeys(kinds))})."
        )
    measured = (
        "activity was the mean of its voxels" if frames == 1 else "time-activity curve was the mean of its voxels"
    )
    sentences.append(f"Each region's {measured} in the unfiltered image{f' ({curves.units})' if curves.units else ''}.")
    if result.correction:
        options = result.correction.options
        widths = options.fwhm[:1] if len(set(options.fwhm)) == 1 else options.fwhm
        inner = f", measured in the innermost {options.inner_percent:g}% of each region" * (options.inner_percent < 100)
        sentences.append(
            f"Partial-volume effects were corrected by {_CORRECTIONS[options.method]}{inner}, assuming a Gaussian "
            f"point-spread function of {product(widths)} mm full width at half maximum "
            f"(condition number {figure(result.correction.condition_number)})."
        )
    else:
        sentences.append("No partial-volume correction was applied.")
    return " ".join(sentences)


def _span(result: Findings) -> str:
    timing = result.curves.timing
    return f" over {duration(timing.end[-1] - timing.start[0])}" if timing else ""


def _preprocessing(settings: dict[str, Any]) -> str:
    in_time = f" and {settings['time_sigma']:g} frames" if settings.get("time_sigma") else ""
    values = {"sigma": 0, "components": 0} | settings | {"in_time": in_time}
    steps = [
        _STEPS.get((step, choice), f"{verb} ({{{step}}})").format_map(values).replace(" 1 voxels", " 1 voxel")
        for step, verb in (("denoise", "denoised"), ("scale", "scaled"), ("reduce", "reduced"))
        if (choice := settings.get(step, "none")) != "none"
    ]
    text = " and ".join(filter(None, [", ".join(steps[:-1]), *steps[-1:]]))
    return text.replace(" 1 frames", " 1 frame")


def _parameters(settings: dict[str, Any]) -> str:
    """Whatever the sentences do not tell, so that no setting goes unreported."""
    told = _TOLD | ({"sigma", "time_sigma"} if settings.get("denoise") == "gaussian" else set())
    told |= {"components"} if settings.get("reduce") == "pca" else set()
    told |= {"seed"} if settings.get("method") == "lma" else set()
    rest = [
        f"{name.replace('_', ' ')} {value}"
        for name, value in settings.items()
        if name not in told and isinstance(value, str | int | float)
    ]
    return f" ({', '.join(rest)})" if rest else ""


def figure(value: float | None) -> str:
    """Three significant digits, with an exponent only for the extreme; a dash for no value."""
    if value is None or np.isnan(value):
        return "\u2013"
    rounded = float(f"{value:.3g}")
    return f"{rounded:,.0f}" if 100 <= abs(rounded) < 1e9 else f"{rounded:.3g}"


def product(values: Any) -> str:
    return " \u00d7 ".join(f"{value:.3g}" if isinstance(value, float) else str(value) for value in values)


def duration(seconds: float) -> str:
    return f"{figure(seconds / 60)} min" if seconds >= 120 else f"{figure(seconds)} s"
