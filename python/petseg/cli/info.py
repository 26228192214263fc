from json import dumps
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from petseg.cli.inputs import ScanOptions


def run(
    scan: Path, /, *, json: Annotated[bool, Parameter(negative=())] = False, reading: ScanOptions = ScanOptions()
) -> None:
    """Show what a scan's headers say, where each value came from, and the memory it needs.

    Args:
        scan: A file, or a folder of DICOM files or of frames.
        json: Print JSON rather than a table.
    """
    from petseg.api.info import info

    opened = reading.load(scan)
    found = info(opened)
    if json:
        print(dumps(found, indent=2))
        return
    source, memory = found["sources"].get, {key: _size(size) for key, size in found["memory_bytes"].items()}
    rows = [
        ("Format", found["format"], None),
        ("Shape", " x ".join(map(str, found["shape"])), None),
        ("Frames", found["frames"], None),
        ("Voxel", " x ".join(f"{size:g}" for size in found["voxel_mm"]) + " mm", None),
        ("Axes", found["axes"] or "left and right are not recorded", source("grid")),
        ("Values", source("values"), None),
        ("Units", found["units"] or "not stated", source("units")),
        ("Timing", f"{opened.timing} s" if opened.timing else "give it with --frames", source("timing")),
        ("Weight", f"{found['weight_kg']:g} kg" if found["weight_kg"] else "not stated", source("weight")),
        *((key, value, source(key)) for key, value in found["metadata"].items()),
        *((key, f"unknown. {doubt}", None) for key, doubt in found["doubts"].items()),
        ("Memory", f"about {memory['segment']} to segment; all frames as float32 are {memory['all_frames']}", None),
    ]
    width = max(len(title) for title, _, _ in rows)
    for title, value, origin in rows:
        printable = "".join(letter if letter.isprintable() else " " for letter in str(value))
        print(f"{title:<{width}}  {printable}" + (f"  [{origin}]" if origin else ""))


def _size(count: int) -> str:
    return f"{count / 2**30:.1f} GiB" if count >= 2**30 else f"{count / 2**20:.1f} MiB"
