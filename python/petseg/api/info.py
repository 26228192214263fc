"""What a scan's headers say."""

from typing import Any

from petseg.io.images.scans import ScanSource, load_scan
from petseg.model.scan import Scan

_PROGRAM_BYTES = 150 * 2**20
_LABEL_BYTES = 4
# The default method bins a finer grid, so its work stops growing there.
_WORKING_BYTES, _MOST_WORKING_VOXELS = 26, 20_000_000


def info(scan: ScanSource) -> dict[str, Any]:
    """What was found, where each value came from and the memory needed, as plain JSON values."""
    opened = load_scan(scan)
    grid, timing = opened.grid, opened.timing
    found = {
        "format": opened.origins.get("format", "array"),
        "shape": list(grid.shape),
        "frames": opened.n_frames,
        "voxel_mm": grid.voxel_mm.round(6).tolist(),
        "axes": grid.axes if grid.oriented else None,
        "affine": (grid.affine + 0.0).tolist(),
        "frame_start": timing and timing.start.tolist(),
        "frame_duration": timing and timing.duration.tolist(),
        "units": opened.units,
        "weight_kg": opened.subject.weight_kg,
        "metadata": opened.metadata,
        "doubts": opened.doubts,
    }
    absent = {"format", *["units"] * (opened.units is None), *["weight"] * (opened.subject.weight_kg is None)}
    known = {*opened.metadata, "grid", "values", "timing", "units", "weight"} - absent
    return found | {
        "sources": {key: origin for key, origin in opened.origins.items() if key in known},
        "memory_bytes": {
            "frame": 4 * grid.n_voxels,
            "all_frames": 4 * grid.n_voxels * opened.n_frames,
            "segment": memory_needed(opened),
        },
    }


def memory_needed(scan: Scan) -> int:
    """An estimate of the peak bytes of `segment` with its defaults. It grows with the grid, hardly with the frames."""
    voxels = scan.grid.n_voxels
    working = _WORKING_BYTES * min(voxels, _MOST_WORKING_VOXELS)
    return _PROGRAM_BYTES + scan.reading_bytes + _LABEL_BYTES * voxels + working
