"""From stored pixels to activity, each slice by its own scale."""

from collections.abc import Iterator
from functools import lru_cache
from itertools import groupby
from math import isnan, prod
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from petseg._base.arrays import Box, spans
from petseg._core import PetsegError
from petseg.io.images import raw
from petseg.io.images.dicom.files import parsing
from petseg.io.images.dicom.slices import Range, Slice, number
from petseg.model.scan import Selective, Volume

_BEST_COMPRESSION = 10_000


@lru_cache
def _plain_type(allocated: str, stored: str, signed: str) -> np.dtype[Any] | None:
    """The type of pixels that need no unpacking."""
    if allocated not in ("8", "16", "32") or stored not in ("", allocated):
        return None
    return np.dtype(f"<{'i' if signed == '1' else 'u'}{int(allocated) // 8}")


def check_pixels(images: list[Slice], count: int) -> None:
    """Refuse a file that holds fewer pixels than its header promises, or whose scale is lost."""
    scaled = any(image.tags.RescaleSlope for image in images)
    for path, tags, pixels, index, ranges in images:
        bits = number(tags.BitsAllocated) * count * ((index or 0) + 1)
        if not (pixels[1] if pixels else Path(path).stat().st_size * _BEST_COMPRESSION) * 8 >= bits:
            raise PetsegError(f"{Path(path).name} is truncated: it lacks pixels. Copy or export the series again.")
        if scaled and not ranges and isnan(number(tags.RescaleSlope) + number(tags.RescaleIntercept or 0)):
            raise PetsegError(f"{Path(path).name} has no valid RescaleSlope and RescaleIntercept. Export it again.")
    if len(units := {image.ranges[0].units if image.ranges else image.tags.Units for image in images}) > 1:
        raise PetsegError(f"The slices of the series differ in their units, {sorted(units)}. Export it again.")


def reader(frames: list[list[Slice]], shape: tuple[int, int, int], factor: str) -> Selective:
    """What starts a pass. `factor` names a tag whose value multiplies each slice, or is empty."""

    def parts(chosen: range, box: Box) -> Iterator[Volume]:
        return _read_parts(frames[chosen.start : chosen.stop], shape, factor, box)

    return Selective.of(parts, len(frames))


def _read_parts(frames: list[list[Slice]], shape: tuple[int, int, int], factor: str, box: Box) -> Iterator[Volume]:
    decoder = Decoder()
    columns, rows, planes = spans(box, shape)
    for every_image in frames:
        frame, images = np.empty((len(planes), len(rows), len(columns)), np.float32), every_image[box[2]]
        for out, image, plane in zip(frame, images, decoder.planes(images, shape[1::-1], box[1]), strict=True):
            stored = plane[:, box[0]]
            if image.ranges:
                _map(stored, image.ranges, out)
                continue
            extra = number(getattr(image.tags, factor)) if factor else 1.0
            if not extra > 0:
                raise PetsegError(f"{Path(image.path).name} lacks the {factor} of the other slices. Export it again.")
            slope, intercept = number(image.tags.RescaleSlope or 1), number(image.tags.RescaleIntercept or 0)
            raw.rescale(stored, slope * extra, intercept * extra, out)
        yield frame.T
        del frame, out


def _map(stored: NDArray[Any], ranges: tuple[Range, ...], out: NDArray[np.float32]) -> None:
    if len(ranges) == 1 and not ranges[0].table:
        raw.rescale(stored, ranges[0].slope, ranges[0].intercept, out)
        return
    out[...] = np.nan
    for first, last, slope, intercept, table, _ in ranges:
        inside = (stored >= first) & (stored <= last)
        values = stored[inside].astype(np.float64)
        out[inside] = np.take(table, (values - first).astype(int), mode="clip") if table else values * slope + intercept


class Decoder:
    """Reads plain pixels from their place in the file, and has pydicom decode the others."""

    def __init__(self) -> None:
        self._path = ""
        self._dataset: Any = None

    def planes(self, images: list[Slice], shape: tuple[int, ...], rows: slice = slice(None)) -> Iterator[NDArray[Any]]:
        """These `rows` of each image."""
        chosen = range(shape[0])[rows]
        for path, group in groupby(images, lambda image: image.path):
            with open(path, "rb", buffering=0) as file:  # noqa: PTH123 - a Path for each of 40,000 files is slow
                for _, tags, pixels, index, _ in group:
                    dtype = _plain_type(tags.BitsAllocated, tags.BitsStored, tags.PixelRepresentation)
                    if pixels and dtype is not None:
                        plane = np.empty((len(chosen), shape[1]), dtype)
                        file.seek(pixels[0] + ((index or 0) * shape[0] + chosen.start) * plane[0].nbytes)
                        yield raw.fill(file, plane, path)
                    elif pixels and tags.BitsAllocated == "1":  # pydicom fails where a frame ends inside a byte
                        count = prod(shape)
                        byte, bit = divmod((index or 0) * count, 8)
                        file.seek(pixels[0] + byte)
                        packed = raw.fill(file, np.empty(-(-(bit + count) // 8), np.uint8), path)
                        yield np.unpackbits(packed, bitorder="little")[bit : bit + count].reshape(shape)[rows]
                    else:
                        yield self._decode(path, index or 0, shape)[rows]

    def _decode(self, path: str, index: int, shape: tuple[int, ...]) -> NDArray[Any]:
        from pydicom import dcmread, pixels, uid

        with parsing(path):
            if path != self._path:
                self._path, self._dataset = path, dcmread(path, force=True)
                self._dataset.file_meta.setdefault("TransferSyntaxUID", uid.ImplicitVRLittleEndian)
            syntax = self._dataset.file_meta.TransferSyntaxUID
            if not pixels.get_decoder(syntax).is_available:
                raise PetsegError(
                    f"The DICOM pixels are compressed as {syntax.name}. "
                    "Install a decoder with: pip install python-gdcm pylibjpeg[all]"
                )
            return pixels.pixel_array(self._dataset, index=index, raw=True).reshape(shape)
