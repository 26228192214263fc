"""A segmentation with its curves, and their files."""

import warnings
from dataclasses import dataclass, field, replace
from pathlib import Path

from petseg import pvc, regions
from petseg._base import notes
from petseg._base.runtime import stage
from petseg._core import PetsegError
from petseg.api.measuring import Measured
from petseg.io import outputs
from petseg.io.images.nifti import write_frames
from petseg.model.curves import Curves
from petseg.model.editing.methods import Editable
from petseg.model.edits import Edit
from petseg.model.scan import Scan, Volume
from petseg.model.segmentation import Labels, Segmentation
from petseg.model.settings import Settings
from petseg.qc.overview import Overview
from petseg.store import corrections, derivatives, overviews
from petseg.store.hierarchy import write_hierarchy
from petseg.store.history import Saved, write_history
from petseg.store.manual_work import clear_away, protect


@dataclass(frozen=True, eq=False, repr=False)
class Result(Editable):
    """What `segment` found. Its edits, such as `cut`, `merge` and `rename`, return a copy whose curves follow.

    Attributes:
        segmentation: The labels with their grid, names and settings.
        curves: Each region's mean in the scan as it is.
        name: What the files are named after.
        scan: None in a result that was loaded without it.
        images: Further images that the method made, by the end of their file name.
        other_curves: Further curves that it made, by their file name's `desc` entity.
        correction: The curves corrected for partial volume, and how far to trust them; None without a FWHM.
        overview: What the report shows of the scan; None in a result that was made without a report.
        measured: The sums that the curves of edited regions are pooled from; None until an edit needs them.
        seg: The word after seg- in the files' names; None for the method's name.
        warnings: What was amiss in reading the scan and in making the regions.
    """

    segmentation: Segmentation
    curves: Curves
    name: str
    scan: Scan | None = None
    images: dict[str, Volume] = field(default_factory=dict)
    other_curves: dict[str, Curves] = field(default_factory=dict)
    correction: pvc.Correction | None = None
    overview: Overview | None = None
    measured: Measured | None = None
    seg: str | None = None
    warnings: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        heard = notes.joined(getattr(self.scan, "warnings", ()), self.warnings, getattr(self.overview, "warnings", ()))
        object.__setattr__(self, "warnings", heard)
        object.__setattr__(self, "curves", replace(self.curves, organs=self.segmentation.organs))

    @property
    def edits(self) -> tuple[Edit, ...]:
        """What has been done to the labels that the method made, in order."""
        return self.segmentation.edits

    @property
    def organ_curves(self) -> Curves:
        """The curve of each organ as a whole."""
        return self.curves.of_organs()

    @property
    def labels(self) -> Labels:
        """Region numbers on the scan's grid, shape (x, y, z). 0 is background."""
        return self.segmentation.labels

    @property
    def prefix(self) -> str:
        """What the names of the files begin with."""
        return derivatives.prefix(self.name, self.seg or self.segmentation.settings.get("method", "labels"))

    def __repr__(self) -> str:
        return f"<Result {self.prefix}: {len(self.curves.labels)} segments, {len(self.curves.values)} frames>"

    def _repr_png_(self) -> bytes:
        from petseg.report.poster import png

        return png(self)

    def corrected(self, options: pvc.Options | None = None) -> "Result":
        """With the curves of the present labels corrected for partial volume, by default with the earlier options.

        Without options, and without an earlier correction, it is this result. The scan is read once more.

        Example:
            >>> result.corrected(petseg.pvc.Options(fwhm=1.9)).correction.curves["segment_7"]
        """
        if not (options := options or self.correction_options):
            return self
        if self.scan is None:
            raise PetsegError("Correcting the curves for partial volume needs the scan. Give it with --scan.")
        correction = pvc.correct(self.scan, self.segmentation, options)
        segmentation = replace(self.segmentation, settings=self.segmentation.settings | options.as_settings())
        return replace(self, segmentation=segmentation, curves=correction.uncorrected, correction=correction)

    @property
    def correction_options(self) -> pvc.Options | None:
        """How the curves are corrected, or were until an edit without the scan."""
        earlier = {name: value for name, value in self.segmentation.settings.items() if name in pvc.SETTINGS}
        return self.correction.options if self.correction else pvc.Options.from_settings(Settings(**earlier))

    @property
    def _present(self) -> Segmentation:
        return self.segmentation

    def _with(self, labels: Segmentation) -> "Result":
        return with_labels(self, labels)

    def completed(self) -> "Result":
        """With the correction that edits have put out of date made again, or else with a warning that it is gone."""
        if self.correction or not self.correction_options:
            return self
        if self.scan is None:
            warnings.warn(
                "There are no corrected curves now, because the regions changed and correcting needs the scan. "
                "To make them again, run petseg edit DIR --scan SCAN, or petseg.load(folder, scan).corrected().",
                stacklevel=2,
            )
            return self
        return self.corrected()

    @property
    def _measured(self) -> Measured:
        return self.measured or Measured.of(self.segmentation, self.curves)

    def save(self, folder: str | Path, *, force: bool = False, report: bool | None = None) -> list[Path]:
        """Write all the files of docs/outputs.md or none, and return their paths.

        `force` overwrites an earlier result, but never one with manual work that this result lacks. What petseg had
        made from the earlier labels is removed. `report` is whether to write the HTML report; by default, unless
        the result was made without one.
        """
        base = Path(folder).expanduser() / self.prefix
        outputs.check_free(base.parent, self.prefix, force=force)
        with stage("Writing"), outputs.staged(base.parent, force=force) as scratch:
            self._write(scratch / self.prefix)
            if report or (report is None and self.overview):
                self._write_report(scratch / self.prefix)
            written = sorted(base.parent / file.name for file in scratch.iterdir())
            earlier = protect(base, self.segmentation)
        others = [file for file in outputs.named(base.parent, self.prefix) if file not in written]
        if self.correction and earlier and earlier.runs == self.segmentation.runs:
            # A corrected image is not read back, and new names leave it true.
            others = [file for file in others if f"_pvc-{self.correction.options.method}_pet." not in file.name]
        clear_away(base, others, earlier, self.segmentation)
        return written

    def _write(self, base: Path) -> None:
        settings, tree = self.segmentation.settings, self.segmentation.hierarchy
        derivatives.write_segmentation(base, self.segmentation, self.curves.units)
        derivatives.write_volumes(base, self.curves)
        derivatives.write_curves(base, self.curves, settings)
        if tree:
            write_hierarchy(derivatives.file(base, "hierarchy.npz"), tree)
        measured = None if tree and self._measured.totals is tree.totals else self._measured
        write_history(base, Saved(self.segmentation, self.curves, measured))
        if self.correction:
            corrections.write_correction(base, self.correction, settings)
        for description, curves in self.other_curves.items():
            derivatives.write_curves(base, curves, settings, f"desc-{derivatives.entity(description)}_tacs")
        for ending, image in self.images.items():
            write_frames(derivatives.file(base, f"{ending}.nii.gz"), [image], self.segmentation.grid, None)

    def _write_report(self, base: Path) -> None:
        from petseg.report import findings, page

        shown = replace(self, overview=findings.overview_of(self)) if self.scan else self
        if shown.overview:
            overviews.write_overview(base, shown.overview)
        derivatives.file(base, "report.html").write_text(page.html(shown), "utf-8", newline="\n")


def with_labels(result: Result, labels: Segmentation, *, correct: bool = True) -> Result:
    """A copy of `result` with edited labels and their curves. `correct=False` leaves the correction to `completed`."""
    before = result.curves
    if labels.runs == result.segmentation.runs:
        correction = result.correction and result.correction.renamed(result.segmentation, labels)
        curves, measured = before.renamed(labels.name), result.measured
        if correction or labels.edits == result.edits:
            return replace(result, segmentation=labels, curves=curves, correction=correction)
    else:
        totals, measured = result._measured.totals_of(labels, result.scan)
        curves = replace(regions.mean_curves(totals, labels, before.timing, before.units), metadata=before.metadata)
    edited = replace(result, segmentation=labels, curves=curves, correction=None, measured=measured)
    return edited.completed() if correct else edited
