"""Writing DICOM SEG with highdicom. It is the one output that carries the source's patient and study."""

import warnings
from pathlib import Path
from typing import Any

import numpy as np

from petseg._core import PetsegError, __version__
from petseg.io.images.dicom import read_folder, series_files, slices, stack
from petseg.io.images.dicom.files import read_header
from petseg.io.labels.label_tables import rgb_color
from petseg.io.labels.read_seg import OWN_NUMBER
from petseg.io.reading import Reading
from petseg.model.resample import onto
from petseg.model.segmentation import Segmentation

# Required, though they may be empty; anonymisers remove them all the same.
_MAY_BE_EMPTY = (
    "PatientID", "PatientName", "PatientBirthDate", "PatientSex", "AccessionNumber", "StudyID", "StudyDate",
    "StudyTime", "ReferringPhysicianName", "PositionReferenceIndicator",
)  # fmt: skip
_SERIES_NUMBER = 9000


def write(path: Path, segmentation: Segmentation, source: Path, series: str | None = None) -> None:
    """Write binary segments that refer to the images of the last time frame of `source`."""
    try:
        import highdicom
    except ImportError:
        raise PetsegError('DICOM SEG needs highdicom. Install it with: pip install "petseg[dicom-seg]"') from None
    groups = series_files(source, series)
    if not groups:
        raise PetsegError(f"{source} holds no DICOM. Give --scan the DICOM series that was segmented.")
    parts = [slices.of_files(group) for group in groups]
    if len(parts) > 1:
        read_folder(source, Reading(series=series))  # refuses series that are not the frames of one scan
    images = max(parts, key=lambda part: slices.acquired(part[0]))
    frames, grid = stack.arrange(images, slices.attributes(images[0]))
    placed = onto(segmentation, grid)
    if not 0 < len(placed.sizes) < 2**16:
        raise PetsegError(f"DICOM SEG holds 1 to 65535 segments, not {len(placed.sizes)}.")
    numbers = np.zeros(max(placed.sizes) + 1, np.min_scalar_type(len(placed.sizes)))
    numbers[list(placed.sizes)] = range(1, len(placed.sizes) + 1)
    sources = [read_header(file) for file in dict.fromkeys(image.path for image in frames[-1])]
    for keyword in _MAY_BE_EMPTY:
        sources[0].setdefault(keyword, "")
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", module="pydicom|highdicom")
            highdicom.seg.Segmentation(
                source_images=sources,
                pixel_array=numbers[placed.labels.T],
                segmentation_type="BINARY",
                segment_descriptions=[_describe(placed, label, int(numbers[label])) for label in placed.sizes],
                series_instance_uid=highdicom.UID(),
                series_number=_SERIES_NUMBER,
                sop_instance_uid=highdicom.UID(),
                instance_number=1,
                manufacturer="petseg",
                manufacturer_model_name="petseg",
                software_versions=__version__,
                device_serial_number="0",
                series_description="petseg regions",
                specific_character_set="ISO_IR 192",
                **_positions(frames[-1]),
            ).save_as(path)
    except (AttributeError, ValueError, TypeError) as error:
        raise PetsegError(
            f"The DICOM source lacks what a SEG must refer to ({error}). Use the NIfTI labels."
        ) from error


def _positions(images: list[slices.Slice]) -> dict[str, Any]:
    """A multi-frame source may hold other time frames too, so the segments' slices are then stated."""
    from highdicom import PlanePositionSequence

    if images[0].index is None:
        return {}
    positions = stack.geometry(images, "ImagePositionPatient", 3)
    return {"plane_positions": [PlanePositionSequence("PATIENT", position.tolist()) for position in positions]}


def _describe(segmentation: Segmentation, label: int, number: int) -> Any:
    import highdicom
    from pydicom.sr.coding import Code

    tissue = Code("85756007", "SCT", "Tissue")
    description = highdicom.seg.SegmentDescription(
        segment_number=number,
        segment_label=" ".join(segmentation.name(label).replace("\\", "/").split())[:64],
        segmented_property_category=tissue,
        segmented_property_type=tissue,
        algorithm_type="AUTOMATIC",
        algorithm_identification=highdicom.AlgorithmIdentificationSequence(
            "petseg", Code("123110", "DCM", "Artificial Intelligence"), __version__
        ),
        display_color=highdicom.color.CIELabColor.from_rgb(*rgb_color(segmentation.color(label))),
    )
    description.SegmentDescription = OWN_NUMBER.format(label)
    return description
