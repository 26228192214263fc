"""The command line: one module per command, imported only when it runs."""

import atexit
import gc
import sys
import warnings
from collections.abc import Sequence

from cyclopts import App, CycloptsError

from petseg._base.errors import on_command_line
from petseg._core import PetsegError, __version__
from petseg.model.settings import SettingsError

COMMANDS = {
    "demo": "Simulate a rat's FDG scan, and take it to named organs and Ki.",
    "segment": "Find and name the organs in a scan, and write their curves.",
    "fit": "Fit a kinetic model to the curves, or to each voxel.",
    "lesions": "Find lesions, and measure SUVmax, SUVpeak, volume and TLG.",
    "edit": "Name and correct regions, or list them.",
    "view": "Browse, name and correct regions in napari.",
    "tacs": "Write the curves of any label image.",
    "info": "Show what a scan's headers say, and the memory it needs.",
    "convert": "Write any scan as NIfTI with a BIDS sidecar.",
    "export": "Write results for PMOD, Turku tools, ITK-SNAP, Slicer or a PACS.",
    "pvc": "Correct the curves of any label image for partial volume.",
    "input-function": "Find the arterial blood pool, and write its curve.",
    "classes": "Make class curves for supervised clustering.",
    "batch": "Segment a cohort with one protocol.",
    "evaluate": "Score labels against reference organs.",
    "compare": "Score a grid of methods and preprocessing against reference organs.",
    "recluster": "Segment some regions again, and keep the others.",
    "combine": "Make one segmentation of several.",
}


def application() -> App:
    app = App(
        name="petseg",
        help="Organs and their time-activity curves from dynamic total-body PET.",
        help_format="plaintext",  # importing a Markdown parser would take a quarter of the time of --help
        version=__version__,
        result_action="return_value",
        suppress_keyboard_interrupt=False,
    )
    for name, summary in COMMANDS.items():
        app.command(f"petseg.cli.{name.replace('-', '_')}:run", name=name, help=summary, help_format="markdown")
    return app


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command. The status is 0 for success, 2 for wrong usage, 130 for Ctrl-C and 1 for anything else."""
    if arguments is None:
        atexit.register(gc.freeze)  # spares a last search for garbage, which is a fifth of a short command
        if sys.platform == "win32":  # where a table sent to a file would get a code page that lacks most letters
            sys.stdout.reconfigure(encoding="utf-8")  # type: ignore[union-attr]
    with on_command_line():
        return _status(arguments)


def _status(arguments: Sequence[str] | None) -> int:
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: print(f"petseg: warning: {message}", file=sys.stderr)
            return application()(arguments, exit_on_error=False) or 0
    except CycloptsError:
        return 2
    except KeyboardInterrupt:
        return 130
    except MemoryError:
        print("petseg: There is not enough memory. petseg info SCAN says how much it needs.", file=sys.stderr)
        return 1
    except (PetsegError, OSError) as error:
        print(f"petseg: {error}", file=sys.stderr)
        return 2 if isinstance(error, SettingsError) else 1
