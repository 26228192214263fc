"""Putting a series' images in order by position and time. File names and instance numbers play no part."""

import warnings
from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from petseg._base.limits import check_size
from petseg._core import PetsegError
from petseg.io.images.dicom.pixels import check_pixels
from petseg.io.images.dicom.slices import Slice, acquired, number, numbers
from petseg.io.images.stored import DAY, gated
from petseg.model.grid import LPS_TO_RAS, Grid


def geometry(images: list[Slice], keyword: str, count: int) -> NDArray[np.float64]:
    values = np.array([numbers(getattr(image.tags, keyword), count) for image in images])
    if (absent := np.isnan(values[:, 0])).any():
        name = Path(images[absent.argmax()].path).name
        raise PetsegError(f"{name} has no valid {keyword}, so its slice cannot be placed. Export the series again.")
    return values


def plane(images: list[Slice]) -> tuple[tuple[int, int], NDArray[np.float64], NDArray[np.float64]]:
    """What all images share: their size (x, y), the steps along x and y in LPS millimetres, and the unit normal."""
    shared = []
    for keyword, count in (("Columns", 1), ("Rows", 1), ("PixelSpacing", 2), ("ImageOrientationPatient", 6)):
        distinct = list({getattr(image.tags, keyword): image for image in images}.values())
        values = geometry(distinct, keyword, count)
        if np.ptp(values, axis=0).max() > 1e-3:
            raise PetsegError(f"The slices of the series differ in {keyword}. Export one reconstruction on its own.")
        shared.append(values[0])
    (columns,), (rows,), spacing, cosines = shared
    normal = np.cross(cosines[:3], cosines[3:])
    if abs(np.linalg.norm(normal) - 1) > 0.01 or spacing.min() <= 0:
        raise PetsegError("The series has an impossible ImageOrientationPatient or PixelSpacing. Export it again.")
    return (int(columns), int(rows)), cosines.reshape(2, 3) * spacing[::-1, None], normal / np.linalg.norm(normal)


def to_grid(shape: tuple[int, int, int], columns: Sequence[NDArray], attributes: dict[str, str]) -> Grid:
    """`columns` are the steps along x, y and z and the first voxel's position, in LPS."""
    affine = LPS_TO_RAS @ np.vstack([np.column_stack(columns), (0, 0, 0, 1)])
    return Grid(shape, affine, world=attributes.get("FrameOfReferenceUID"))


def arrange(images: list[Slice], attributes: dict[str, str]) -> tuple[list[list[Slice]], Grid]:
    """The images by frame and then by slice, and the grid that they fill."""
    (columns, rows), steps, normal = plane(images)
    positions = geometry(images, "ImagePositionPatient", 3)
    depths = positions @ normal
    order = np.argsort(depths, kind="stable")
    pixel_mm = np.linalg.norm(steps, axis=1).min()
    places = np.split(order, np.flatnonzero(np.diff(depths[order]) > 0.02 * pixel_mm) + 1)
    shape = (columns, rows, len(places))
    n_frames = max(map(len, places))
    check_size(shape, n_frames, "The DICOM series")
    check_pixels(images, columns * rows)
    kind = attributes.get("SeriesType", "") + attributes.get("ImageType", "")
    if n_frames > 1 and "GATED" in kind:
        raise gated("The DICOM series")
    levels = depths[[place[0] for place in places]]
    _check_complete(places, levels)
    table = _in_time_order(np.array(places), images)
    first, last = positions[table[0, 0]], positions[table[-1, 0]]
    slice_step = (last - first) / (len(places) - 1) if len(places) > 1 else normal * thickness(attributes)
    astray = np.linalg.norm(positions[table] - first - np.arange(len(places))[:, None, None] * slice_step, axis=2).max()
    if astray > 0.3 * max(np.linalg.norm(slice_step), pixel_mm):
        raise PetsegError(
            f"The slices are unevenly spaced, up to {astray:.3g} mm off a regular grid: slices are missing, or bed "
            "positions overlap. Copy the series again, or export it merged into one volume."
        )
    counts = {"NumberOfSlices": len(places)} | ({"NumberOfTimeSlices": n_frames} if "DYNAMIC" in kind else {})
    for keyword, count in counts.items():
        if number(attributes.get(keyword)) > count:
            what = "slices at an end" if keyword == "NumberOfSlices" else "frames"
            warnings.warn(f"{keyword} is {attributes[keyword]} but {count} are there: missing {what}.", stacklevel=2)
    frames = [[images[index] for index in frame] for frame in table.T]
    return frames, to_grid(shape, [*steps, slice_step, first], attributes)


def thickness(attributes: dict[str, str]) -> float:
    for keyword in ("SpacingBetweenSlices", "SliceThickness"):
        if (value := abs(number(attributes.get(keyword)))) > 0:
            return value
    raise PetsegError("The DICOM image is one slice with no SliceThickness. Export it again.")


def _check_complete(places: list[NDArray], levels: NDArray[np.float64]) -> None:
    counts = [len(place) for place in places]
    usual = max(Counter(counts).items(), key=lambda item: item[::-1])[0]
    for index, count in enumerate(counts):
        if count != usual:
            problem = "a slice is missing" if count < usual else "a slice is there twice, or others are missing"
            raise PetsegError(
                f"The DICOM series is incomplete: {problem}. Slice {index + 1}, at {levels[index]:.2f} mm, has "
                f"{count} images where the others have {usual}. Copy or export the series again."
            )
    gaps = np.diff(levels)
    if len(gaps) > 1 and gaps.max() > 1.5 * np.quantile(gaps, 0.5, method="lower"):
        at = gaps.argmax()
        raise PetsegError(
            f"The DICOM series is incomplete: a slice is missing between {levels[at]:.2f} and {levels[at + 1]:.2f} mm. "
            "Copy or export the series again."
        )


def start_times(images: list[Slice]) -> NDArray[np.float64]:
    """When each acquisition began. Where one date stands for both sides of midnight, the morning is the next day."""
    times = np.array([acquired(image) for image in images])
    if np.ptp(times // DAY) == 0 and np.ptp(times) > DAY / 2:
        times[times % DAY < DAY / 2] += DAY
    return times


def _in_time_order(table: NDArray, images: list[Slice]) -> NDArray:
    """Sort each row of image numbers by time, or by ImageIndex where no time tells its images apart."""
    if table.shape[1] == 1:
        return table
    keys: dict[str, Callable[[], object]] = {
        "AcquisitionTime": lambda: start_times(images),
        "FrameReferenceTime": lambda: [number(image.tags.FrameReferenceTime) for image in images],
        "ImageIndex": lambda: [number(image.tags.ImageIndex) for image in images],
    }
    orders: dict[str, Any] = {}
    for name, key in keys.items():
        values = np.array(key())[table]
        if (np.diff(np.sort(values, axis=1)) > 0).all():
            orders[name] = np.take_along_axis(table, values.argsort(axis=1), axis=1)
    if not orders:
        raise PetsegError(
            f"Each slice position has {table.shape[1]} images, and no time or index tells them apart: the series is "
            "gated, was copied twice or has lost its times. Export it again."
        )
    # Where the two times disagree, the index has the casting vote.
    index = orders.pop("ImageIndex", None)
    timed = list(orders.values())
    if len(timed) == 2 and not np.array_equal(*timed):
        timed = [order for order in timed if np.array_equal(order, index)]
        if not timed:
            raise PetsegError(
                "AcquisitionTime and FrameReferenceTime put the frames in different orders. Export the series again."
            )
    return timed[0] if timed else index
