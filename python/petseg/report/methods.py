"""The paragraph on methods, to paste into a paper."""

from typing import Any

from petseg._base.units import SUV_UNITS
from petseg._base.wording import counted, listed
from petseg._core import __version__
from petseg.report.findings import Findings
from petseg.report.fragments import FRAGMENTS
from petseg.report.listing import RegionRows
from petseg.report.text import duration, figure, product, shortened, tracer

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
_TOLD |= {"suv", "organs", "with_anatomy", "fwhm_measured", "model", "t_star"}


def methods_paragraph(result: Findings) -> str:
    """How the result was made, to paste into a paper. It states only what the result records."""
    segmentation, curves = result.segmentation, result.curves
    grid, settings, frames = segmentation.grid, segmentation.settings, len(curves.values)
    kind = f"{tracer(curves.metadata) or ''} PET image".strip()
    scan = f"The static {kind} (" if frames == 1 else f"The dynamic {kind} ({frames} frames{_span(result)}; "
    method = settings.get("method")
    how = f" by {_METHODS.get(method, f'the {method} method')}" if method and method != "lesions" else ""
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
    sentences += _anatomy(result)
    if kinds := [edit.kind for edit in segmentation.edits]:
        sentences.append(
            f"The result includes {counted(len(kinds), 'manual edit')} ({', '.join(dict.fromkeys(kinds))})."
        )
    measured = (
        "activity was the mean of its voxels" if frames == 1 else "time-activity curve was the mean of its voxels"
    )
    sentences.append(f"Each region's {measured} in the unfiltered image{_units(result)}.")
    sentences.append(_correction(result))
    return " ".join(sentences + [sentence for fragment in FRAGMENTS for sentence in fragment.sentences(result)])


def _anatomy(result: Findings) -> list[str]:
    segmentation, entries = result.segmentation, RegionRows(result).entries
    found = [e for e in entries if e.evidence in ("seen", "inferred", "cut_off") and not e.is_part]
    zoned = segmentation.hierarchy is not None and segmentation.hierarchy.zones.any()
    # Before petseg found organs, only an anatomy made zones, and the settings did not record it.
    if segmentation.settings.get("with_anatomy") or (zoned and "organs" not in segmentation.settings and not found):
        return ["Regions were kept within the borders of an anatomical label image."]
    sentences = []
    if found:
        names = list(dict.fromkeys(shortened(entry.title).replace("_", " ") for entry in found))
        subjects = len({entry.subject for entry in found})
        sentences.append(
            f"Organs were found and named in the PET image{f' of {subjects} subjects' * (subjects > 1)}, by "
            f"fitting a deformable anatomical prior ({listed(names, 20)})."
        )
    if spots := sum(entry.kind == "spot" for entry in entries):
        sentences.append(f"The regions include {counted(spots, 'hot spot')} that stood out from the tissue around.")
    return sentences


def _units(result: Findings) -> str:
    units = result.curves.units
    if units != SUV_UNITS:
        return f" ({units})" if units else ""
    by_weight = " by body weight" if result.segmentation.settings.get("suv") else ""
    return f", expressed as the standardised uptake value (SUV){by_weight}"


def _correction(result: Findings) -> str:
    if not result.correction:
        return "No partial-volume correction was applied."
    options = result.correction.options
    widths = options.fwhm[:1] if len(set(options.fwhm)) == 1 else options.fwhm
    inner = f", measured in the innermost {options.inner_percent:g}% of each region" * (options.inner_percent < 100)
    return (
        f"Partial-volume effects were corrected by {_CORRECTIONS[options.method]}{inner}, assuming a Gaussian "
        f"point-spread function of {product(widths)} mm full width at half maximum"
        f"{', measured from the image' * options.measured} "
        f"(condition number {figure(result.correction.condition_number)})."
    )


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
