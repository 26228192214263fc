import os
import sys
from dataclasses import asdict
from pathlib import Path

from petseg._core import PetsegError
from petseg.cli.inputs import ScanAgain


def run(results: Path, /, *, reading: ScanAgain = ScanAgain()) -> None:
    """Browse the hierarchy in napari, click a region for its curve, name it and save.

    Args:
        results: A folder of results, or one _dseg.nii.gz in it.
    """
    from petseg._base.extras import require
    from petseg.viewer.session import Session

    session = Session(results, **asdict(reading))
    require("napari", "view", load=False)
    if sys.platform == "linux" and not any(map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY", "QT_QPA_PLATFORM"))):
        raise PetsegError("There is no display to open a window on. Log in with ssh -X, or use petseg edit.")
    from petseg.viewer.window import open_window

    window = open_window(session)
    require("napari", "view").run()
    del window  # held until here, or Qt would close it
