"""The steps from a scan to its input function. The result is blood, or it is refused."""

import warnings
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from petseg import pvc
from petseg._base import runtime
from petseg._base.arrays import Doubles
from petseg._core import PetsegError
from petseg.features import around, bounding_box
from petseg.filters import gaussian
from petseg.kinetics.acquisition import Acquisition
from petseg.kinetics.blood import Blood
from petseg.kinetics.input_function import bolus, chambers, first_pass
from petseg.kinetics.input_function.curve import InputFunction, Options
from petseg.kinetics.input_function.excerpt import Excerpt
from petseg.kinetics.input_function.landmarks import BloodSites, subjects
from petseg.kinetics.input_function.pools import MOST_SPILL, PoolCurves, read_pool, scatter_share
from petseg.kinetics.input_function.rescue import rescued
from petseg.model.scan import Scan
from petseg.model.segmentation import Segmentation
from petseg.model.timing import Timing

__all__ = ["derive", "derive_each", "from_region"]

_USUAL = Options()
PURPOSE = "The input function"
OWN_BLOOD = "give the models your own blood file with --blood"
UNORDERED = (
    "The frames are too long to show which side of the heart fills first, so the pool was chosen by its place "
    "and may hold blood of both sides."
)


class NoBloodError(PetsegError):
    """No pool of blood can be found in the scan."""


class _Pool(NamedTuple):
    excerpt: Excerpt
    reading: PoolCurves
    right_ventricle: Doubles | None = None


def derive(scan: Scan, segmentation: Segmentation, resolution: pvc.Options, options: Options = _USUAL) -> InputFunction:
    """Find the arterial blood of one subject, and give its curve corrected for partial volume.

    The left heart is outlined from the bolus's first pass. If its curve is spoilt, the aorta is tried. If no heart is
    found, regions named aorta and blood_pool are tried only when the scan starts late and a population curve is given.
    It takes one pass over the first minutes, and one over all frames for each pool that is tried.

    Args:
        scan: With frame times.
        segmentation: On the scan's grid, and covering the body. Its organs and subjects guide the search.
        resolution: Its FWHM alone is used, and measured if it is "auto".
        options: Whose blood to take, and what completes it.

    Raises:
        PetsegError: If no blood is found, or spill, motion or a failed frame has spoilt it. It names the cure.
    """
    timing, landmarks = scan.since_injection(PURPOSE), BloodSites.of(segmentation, options.subject)
    correction = _correction(scan, resolution, options)
    pool: _Pool | None = None
    try:
        with runtime.stage("Finding the arterial blood"):
            pool = _left_heart(scan, timing, landmarks, correction)
    except NoBloodError:
        if options.population is None:
            raise
        # Without a first pass only the names tell blood, and without times from the injection nothing does.
        named = landmarks.pools if timing.start[0] > bolus.BOLUS_FRAME else []
        pool = _first_sound(scan, segmentation, named, correction)
        if pool is None and options.samples is None:
            raise
    else:
        if pool.reading.fault:
            aorta = [label for label in landmarks.pools if segmentation.organ(label) == "aorta"]
            pool = _first_sound(scan, segmentation, aorta, correction) or pool
    return _finished(scan, pool, options, "found")


def derive_each(
    scan: Scan, segmentation: Segmentation, resolution: pvc.Options, options: Options = _USUAL
) -> tuple[InputFunction, ...]:
    """`derive` for every subject, unless `options` choose one. Those that are refused are named in a warning."""
    numbers = subjects(segmentation)
    if len(numbers) == 1 or options.subject is not None or options.samples is not None:
        return (derive(scan, segmentation, resolution, options),)
    resolution, found, refusals = resolution.settled(scan), [], []
    for number in numbers:
        try:
            found.append(derive(scan, segmentation, resolution, replace(options, subject=number)))
        except PetsegError as error:
            refusals.append(f"Subject {number} has no input function. {error}")
    if not found:
        raise PetsegError(refusals[0])
    for refusal in refusals:
        warnings.warn(refusal, stacklevel=2)
    return tuple(found)


def from_region(
    scan: Scan, regions: Segmentation, label: int, resolution: pvc.Options, options: Options = _USUAL
) -> InputFunction:
    """As `derive`, for a pool that the user has outlined as `label`. The other `regions` help its correction."""
    scan.require_timing(PURPOSE)
    return _finished(scan, _outlined(scan, regions, label, _correction(scan, resolution, options)), options, "given")


def _correction(scan: Scan, resolution: pvc.Options, options: Options) -> pvc.Options:
    settled = resolution.settled(scan)
    return pvc.Options(settled.fwhm, "gtm", options.inner_percent, settled.measured)


def _left_heart(scan: Scan, timing: Timing, landmarks: BloodSites, correction: pvc.Options) -> _Pool:
    refusal = _no_blood(timing, "nowhere does the activity rise and fall")
    for heart in first_pass.find_hearts(scan, timing, correction.fwhm_voxels(scan.grid), landmarks):
        try:
            return _pool_at(heart, scan, timing, landmarks, correction)
        except NoBloodError as error:
            refusal = error
    raise refusal


def _pool_at(
    heart: first_pass.Heart, scan: Scan, timing: Timing, landmarks: BloodSites, correction: pvc.Options
) -> _Pool:
    fwhm = correction.fwhm_voxels(scan.grid)
    centre, trunk = tuple(slice(at, at + 1) for at in heart.centre), heart.trunk_mm / scan.grid.voxel_mm
    box, wide = (around(centre, reach * trunk, scan.grid.shape) for reach in (first_pass.HEART, 2 * first_pass.HEART))
    excerpt = Excerpt.read(scan, box, wide, fwhm)
    inside = landmarks.body(box)
    # The names' borders are uncertain by about the resolution.
    organ = inside & (gaussian(landmarks.heart(box), fwhm / 2) > 0.1) if heart.named else inside
    if not (found := chambers.outline(excerpt.bridged(), excerpt.scan.grid, timing, heart, fwhm, inside, organ)):
        raise _no_blood(timing, "nowhere does the activity rise and fall")

    body, arterial = excerpt.shrunk(landmarks.body(wide)), np.zeros(scan.grid.shape, bool, order="F")
    arterial[box] = found.labels == chambers.ARTERIAL
    anyone = excerpt.shrunk(landmarks.labels[wide] > 0)
    scatter = scatter_share(excerpt, anyone, excerpt.shrunk(arterial[wide]), np.array(correction.fwhm))
    pools = Segmentation(found.labels, excerpt.scan.grid, {chambers.ARTERIAL: "blood"})
    reading = read_pool(excerpt, pools, chambers.ARTERIAL, correction, scatter)

    sound = ~excerpt.failed
    curve = np.interp(timing.middle, timing.middle[sound], reading.correction.curves[chambers.ARTERIAL][sound]).clip(0)
    if cause := bolus.not_blood(curve, excerpt.thumbnails[:, body].mean(axis=1), timing, found, named=heart.named):
        raise _no_blood(timing, cause)
    if bolus.misses_rise(curve, timing):
        raise _no_blood(timing, "its rise is missing")
    if chambers.RIGHT not in pools.sizes:
        return _Pool(excerpt, replace(reading, notes=(UNORDERED, *reading.notes)))
    return _Pool(excerpt, reading, _right_ventricle(reading, timing))


def _right_ventricle(left: PoolCurves, timing: Timing) -> Doubles | None:
    """Its first pass, and NaN from when both sides hold the same blood. None unless its area is like the left's."""
    quality = left.correction.quality[chambers.RIGHT]
    if quality.spill is None or quality.spill > MOST_SPILL or quality.status not in ("ok", "unreliable"):
        return None
    passing = left.sound & (timing.start < timing.middle[np.nanargmax(left.values)] + first_pass.PASS)
    right = left.correction.curves[chambers.RIGHT]
    ratio = (timing.duration * right)[passing].sum() / (timing.duration * left.values)[passing].sum()
    return np.where(passing, right, np.nan) if 0.75 < ratio < 1.35 else None


def _outlined(scan: Scan, regions: Segmentation, label: int, correction: pvc.Options) -> _Pool:
    fwhm, tight = correction.fwhm_voxels(scan.grid), bounding_box(regions.labels == label)
    box, wide = (around(tight, reach * np.maximum(fwhm, 1), scan.grid.shape) for reach in (4, 15))
    excerpt = Excerpt.read(scan, box, wide, fwhm)
    pools = Segmentation(regions.labels[box], excerpt.scan.grid, {label: "blood"})
    return _Pool(excerpt, read_pool(excerpt, pools, label, correction))


def _first_sound(scan: Scan, regions: Segmentation, labels: list[int], correction: pvc.Options) -> _Pool | None:
    pools = (_outlined(scan, regions, label, correction) for label in labels)
    return next((pool for pool in pools if not pool.reading.fault), None)


def _no_blood(timing: Timing, cause: str) -> NoBloodError:
    rescue = f"outline a vessel with --region, give a --population curve with blood --samples, or {OWN_BLOOD}"
    if timing.start[0] > bolus.BOLUS_FRAME:
        return NoBloodError(
            f"The frames show no bolus, so the blood cannot be found: they start {timing.start[0]:g} s after the "
            "injection. Supply its beginning with a --population curve, which is scaled to the named blood pool, to "
            f"your --region or to blood --samples; or {OWN_BLOOD}."
        )
    if not first_pass.windows(timing):
        return NoBloodError(
            f"The frames cannot show the bolus, so the blood cannot be found: the first of {len(timing)} lasts "
            f"{timing.duration[0]:g} s. It takes frames of at most {first_pass.LONGEST_FRAME} s in the first "
            f"{first_pass.SEARCH} s, and more after them. Instead, {rescue}."
        )
    return NoBloodError(
        f"The frames show no bolus in a heart: {cause}. The heart may be out of view, or the scan may have started "
        f"after the injection. Instead, {rescue}."
    )


def _finished(scan: Scan, pool: _Pool | None, options: Options, region: str) -> InputFunction:
    """Complete the pool's curve or refuse it, and put the voxels back on the scan's grid."""
    if pool and scan.slice_times is not None:
        # With several bed positions, the blood was seen at the times of its own slices.
        voxels_per_slice = pool.reading.inner.sum(axis=(0, 1))
        start, duration = np.average(scan.slice_times[..., pool.excerpt.box[2]], axis=2, weights=voxels_per_slice)
        scan = replace(scan, timing=Timing(start, duration))
    timing, reading = scan.require_timing(PURPOSE), pool.reading if pool else None
    notes, acquisition = list(reading.notes) if reading else [], Acquisition.of(scan.metadata)
    if options.samples or options.population:
        blood, how = rescued(scan, reading, options.samples, options.population)
        notes += [f"{reading.fault}. {how}" if reading and reading.fault else how]
    elif reading and not reading.fault:
        decay = {"decay_corrected": acquisition.decay_corrected, "decay_time": acquisition.decay_time}
        blood = Blood.from_frames(timing, reading.values, units=scan.units, **decay)
    else:
        raise PetsegError(
            f"{reading and reading.fault}, so the curve would be wrong. Complete it with late blood --samples or a "
            f"--population curve, outline a better pool with --region, or {OWN_BLOOD}."
        )

    labels = np.zeros(scan.grid.shape, np.uint32, order="F")
    if pool:
        labels[pool.excerpt.box] = pool.reading.inner
    voxels = Segmentation(labels, scan.grid, {1: "blood"}, settings={"region": region})
    blood, unmeasured = replace(blood, time_zero=acquisition.time_zero), np.full(len(timing), np.nan)
    facts = {} if acquisition.injection is None else {"InjectionStart": acquisition.injection}
    found = InputFunction(blood, unmeasured, timing, voxels, None, False, (), scan.name, options.subject, facts=facts)
    if pool:
        problem = bolus.blunted(pool.reading.values, scan.since_injection(PURPOSE))
        notes += [problem] if problem and not options.population else []
        found = replace(_with_pool(found, pool), shows_bolus=problem is None)
    for note in notes:
        warnings.warn(note, stacklevel=3)
    return replace(found, notes=tuple(notes))


def _with_pool(found: InputFunction, pool: _Pool) -> InputFunction:
    reading, blood = pool.reading, found.blood
    if pool.right_ventricle is not None:
        right = np.array(blood.whole_blood)
        right[found.rows] = np.where(np.isfinite(pool.right_ventricle), pool.right_ventricle, found.values)
        blood = replace(blood, right_ventricle=right)
    # One short frame is noisy, so the picture takes all in which the blood is near its peak.
    bright = reading.sound & (np.nan_to_num(reading.values) >= 0.5 * np.nanmax(reading.values[reading.sound]))
    return replace(
        found,
        blood=blood,
        uncorrected=np.where(pool.excerpt.failed, np.nan, reading.correction.uncorrected[reading.label]),
        correction=replace(reading.correction, quality={reading.label: reading.quality}),
        backdrop=np.nan_to_num(pool.excerpt.frames[..., bright].mean(axis=-1), posinf=0, neginf=0),
        box=pool.excerpt.box,
    )
