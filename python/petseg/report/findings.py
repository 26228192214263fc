"""What a report is made from."""

from typing import TYPE_CHECKING, Protocol

from petseg.kinetics.fits import Fits
from petseg.model.curves import Curves
from petseg.model.scan import Scan
from petseg.model.segmentation import Segmentation
from petseg.qc.overview import Overview, Watcher, painted

if TYPE_CHECKING:
    from petseg.kinetics.input_function.curve import InputFunction
    from petseg.pvc import Correction
    from petseg.spots.findings import Lesions


class Findings(Protocol):
    """The part of a `petseg.Result` that is shown."""

    @property
    def name(self) -> str: ...
    @property
    def segmentation(self) -> Segmentation: ...
    @property
    def curves(self) -> Curves: ...
    @property
    def correction(self) -> "Correction | None": ...
    @property
    def input_functions(self) -> "tuple[InputFunction, ...]": ...
    @property
    def overview(self) -> Overview | None: ...
    @property
    def warnings(self) -> tuple[str, ...]: ...
    @property
    def scan(self) -> Scan | None: ...
    @property
    def fits(self) -> dict[str, Fits]: ...
    @property
    def lesions(self) -> "Lesions | None": ...


def overview_of(result: Findings) -> Overview:
    """The result's own, or else one from a pass over its scan, or else one painted from its curves."""
    if result.overview:
        return result.overview
    if result.scan:
        return Watcher(result.scan).overview(result.segmentation.narrow_labels)
    return painted(result.segmentation, result.curves)
