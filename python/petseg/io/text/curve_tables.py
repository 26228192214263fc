"""Curves as kinetic-modelling programs read them: PMOD's .tac and Turku PET Centre's .dft."""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from petseg._base.units import becquerels_per_ml
from petseg._core import PetsegError
from petseg.io.text.tables import write_tsv
from petseg.model.curves import Curves


def write_tac(path: Path, curves: Curves) -> None:
    """PMOD has the unit of activity in the title of the end-time column."""
    times, values, converted = _columns(curves)
    unit = "kBq/cc" if converted else {"g/mL": "g/ml{SUVbw}", None: "1/1"}.get(curves.units, curves.units)
    rows = [[value if value == value else "NaN" for value in row] for row in np.hstack([times, values]).tolist()]
    write_tsv(path, ["start[seconds]", f"end[{unit}]", *_words(curves)], rows)


def write_dft(path: Path, curves: Curves) -> None:
    """Four title lines: names; study and side; unit and plane; time unit and volumes in mm3. A dot is missing."""
    times, values, converted = _columns(curves)
    dots = ["."] * len(curves.names)
    unit = "kBq/mL" if converted else "_".join((curves.units or "unknown").split())
    rows = [["petseg", *dots], [unit, *dots], ["Times (min)", *curves.volumes_mm3.tolist()]]
    rows += np.hstack([times / 60, values]).tolist()
    write_tsv(path, ["DFT", *_words(curves)], ([cell if cell == cell else "." for cell in row] for row in rows))


def _columns(curves: Curves) -> tuple[NDArray[np.float64], NDArray[np.float64], bool]:
    """Starts and ends; the values; and whether those are now the kBq/mL that both programs expect."""
    if curves.timing is None:
        raise PetsegError("These curves have no frame times. Make them again with --frames, like 30x10,15x60,4x300.")
    per_ml = becquerels_per_ml(curves.units)
    times = np.column_stack([curves.timing.start, curves.timing.end])
    return times, curves.values * per_ml / 1000 if per_ml else curves.values, bool(per_ml)


def _words(curves: Curves) -> list[str]:
    """The names without the spaces and quotes that would split a column, and still distinct."""
    words = ["_".join(name.replace('"', "'").split()) for name in curves.names]
    return [word if words.count(word) == 1 else f"{word}_{n}" for word, n in zip(words, curves.labels, strict=True)]
