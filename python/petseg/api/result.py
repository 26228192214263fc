"""A segmentation with its curves and all that follows from them."""

import warnings
from collections.abc import Sequence
from dataclasses import replace
from functools import reduce
from pathlib import Path
from typing import Any

import numpy as np

from petseg import pvc, regions
from petseg._base.extras import require
from petseg._base.runtime import stage
from petseg._base.wording import counted
from petseg._core import PetsegError
from petseg.api import fitting
from petseg.api.measuring import first_measured, totals_of
from petseg.model.curves import Curves, Measured
from petseg.model.editing.methods import Editable
from petseg.model.edits import Edit
from petseg.model.segmentation import Labels, Segmentation
from petseg.model.settings import Settings
from petseg.store import folder as store
from petseg.store.contents import Contents, without_corrections


class Result(Contents, Editable):
    """What `segment` found. Its edits, such as `cut`, `merge` and `rename`, return a copy whose curves follow.

    Attributes:
        segmentation: The labels with their grid, names and settings.
        curves: Each region's mean in the scan as it is. An organ's word gives the whole organ's.
        name: What the files are named after.
        scan: None in a result that was loaded without it.
        images: Further images that the method made, by the end of their file name.
        other_curves: Further curves that it made, by their file name's `desc` entity.
        correction: The curves corrected for partial volume, and how far to trust them; None without a FWHM.
        input_functions: The arterial blood from the image, one for each subject, where a model needed it.
        overview: What the report shows of the scan; None in a result that was made without a report.
        fits: The kinetic models that were fitted, by their names.
        seg: The word after seg- in the files' names; None for the method's name.
        warnings: What was amiss in reading the scan and in making the regions.
        lesions: The figures of the lesions, in a result of `petseg.lesions`. They follow edits too.
        outdated: The settings of what edits have put out of date, such as "pvc-gtm". `completed` makes it again.
    """

    @property
    def labels(self) -> Labels:
        """Region numbers on the scan's grid, shape (x, y, z), read-only. 0 is background."""
        return self.segmentation.labels

    @property
    def edits(self) -> tuple[Edit, ...]:
        """What has been done to the labels that the method made, in order."""
        return self.segmentation.edits

    @property
    def organ_curves(self) -> Curves:
        """The curve of each organ as a whole. For the corrected ones, call `correction.curves.of_organs()`."""
        return self.curves.of_organs()

    @property
    def correction_options(self) -> pvc.Options | None:
        """How the curves are corrected, or were until an edit without the scan."""
        return self.correction.options if self.correction else _options(self.segmentation.settings)

    def __repr__(self) -> str:
        organs = f", {counted(len(self.segmentation.organs), 'organ')}" if self.segmentation.organs else ""
        regions = counted(len(self.curves), "segment")
        return f"<Result {self.prefix}: {regions}{organs}, {counted(len(self.curves.values), 'frame')}>"

    def _repr_png_(self) -> bytes:
        from petseg.report.poster import png

        return png(self)

    def corrected(
        self, options: pvc.Options | None = None, *, fwhm: float | Sequence[float] | str | None = None, **others: Any
    ) -> "Result":
        """A copy whose curves are corrected for partial volume. The scan is read once more.

        Give `fwhm` in mm or as "auto", and perhaps `method` or `inner_percent`; or all as `options`. What is not given
        is as in the earlier correction. With neither, it is this result.

        Example:
            >>> result.corrected(fwhm=1.9).correction.curves["liver"]
        """
        options = options or self.correction_options
        if fwhm is not None or others:
            options = _changed(options, others if fwhm is None else others | {"fwhm": fwhm})
        is_just_made = self.correction and self.source is None and options == self.correction.options
        if options is None or is_just_made:
            return self
        if self.scan is None:
            raise PetsegError(
                "Correcting the curves for partial volume needs the scan. Give it with --scan, or to petseg.load."
            )
        correction = pvc.correct(self.scan, self.segmentation, options)
        settings, entity = correction.options.as_settings(), f"pvc-{options.method}"
        result = replace(
            self,
            segmentation=replace(self.segmentation, settings=self.segmentation.settings | settings),
            curves=correction.uncorrected,
            correction=correction,
            other_corrections=tuple(other for other in self.corrections if other.options.method != options.method),
            outdated={key: value for key, value in self.outdated.items() if key != entity},
        )
        return fitting.refitted(fitting.lapsed(result))

    def completed(self) -> "Result":
        """A copy in which all that edits have put out of date is made again. Without the scan, it warns instead."""
        main = self.correction_options
        lapsed = [_options(settings) for entity, settings in self.outdated.items() if entity.startswith("pvc-")]
        others = [options for options in lapsed if options and not (main and options.method == main.method)]
        if not (others or (main and not self.correction)):
            return fitting.refitted(self)
        if self.scan is None:
            if self.notice:
                warnings.warn(self.notice, stacklevel=2)
            return self
        return reduce(Result.corrected, (*others, main), self)

    def save(self, folder: str | Path, *, force: bool = False, report: bool | None = None) -> list[Path]:
        """Write all the files of docs/outputs.md or none, and return their paths.

        `force` overwrites an earlier result, but never one with manual work that this result lacks. What petseg had
        made from the earlier labels is removed. `report` is whether to write the HTML report; by default, unless
        the result was made without one.
        """
        result, page = replace(self, measured=self._measured), None
        with stage("Writing"):
            if report or (report is None and self.overview):
                from petseg.report import findings
                from petseg.report.page import html

                result = replace(result, overview=findings.overview_of(self)) if self.scan else result
                page = html(result)
            return store.save(result, Path(folder).expanduser(), force=force, page=page)

    def to_pandas(self) -> Any:
        """A DataFrame of the regions by their index: name, colour, further columns, volume in mL and mean activity."""
        labels, curves = self.segmentation, self.curves
        rows = [{"name": labels.name(n), "color": labels.color(n), **labels.row(n)} for n in curves.labels]
        pandas = require("pandas", "notebook")
        table = pandas.DataFrame(rows, pandas.Index(curves.labels, name="index"))
        return table.assign(volume_ml=curves.volumes_mm3 / 1000, mean=curves.means)

    def to_nifti(self) -> Any:
        """The labels as a nibabel image."""
        import nibabel

        labels = self.labels.astype(np.min_scalar_type(max(self.segmentation.sizes, default=0)))
        image = nibabel.Nifti1Image(labels, self.segmentation.grid.affine)
        image.header.set_xyzt_units("mm")
        return image

    def plot(self, *regions: int | str, ax: Any = None) -> Any:
        """Draw some curves, corrected where they are, as `Curves.plot` does. Default: the organs."""
        axes = (self.correction.curves if self.correction else self.curves).plot(*regions, ax=ax)
        axes.set_title("Corrected for partial volume" if self.correction else "")
        return axes

    @property
    def _present(self) -> Segmentation:
        return self.segmentation

    def _with(self, labels: Segmentation) -> "Result":
        return with_labels(self, labels)

    @property
    def _measured(self) -> Measured:
        return self.measured or first_measured(self.segmentation, self.curves)


def with_labels(result: Result, labels: Segmentation, *, correct: bool = True) -> Result:
    """A copy of `result` with edited labels and their curves. `correct=False` leaves the correction to `completed`."""
    before, curves = result.segmentation, result.curves
    result = replace(result, lesions=result.lesions and result.lesions.following(labels, result.scan))
    if labels.runs == before.runs:
        renamed = [correction.renamed(before, labels) for correction in result.corrections]
        edited = replace(
            result,
            segmentation=labels,
            curves=curves.renamed(labels.name),
            correction=renamed[0] if renamed else None,
            other_corrections=tuple(renamed[1:]),
        )
        edited = fitting.followed(edited, curves)
        return edited.completed() if correct and labels.edits != before.edits else edited
    totals, measured = totals_of(labels, result._measured, result.scan)
    curves = replace(regions.mean_curves(totals, labels, curves.timing, curves.units), metadata=curves.metadata)
    edited = replace(without_corrections(result), segmentation=labels, curves=curves, measured=measured)
    edited = fitting.lapsed(fitting.followed(edited, result.curves))
    return edited.completed() if correct else edited


def _options(settings: dict[str, Any]) -> pvc.Options | None:
    return pvc.Options.from_settings(Settings(**{key: value for key, value in settings.items() if key in pvc.SETTINGS}))


def _changed(options: pvc.Options | None, given: dict[str, Any]) -> pvc.Options:
    known = ("fwhm", "method", "inner_percent")
    if unknown := given.keys() - set(known):
        raise PetsegError(f"corrected() takes no {min(unknown)!r}. Choose from {', '.join(known)}.")
    if options is None and "fwhm" not in given:
        raise PetsegError('Correction needs the resolution of the image. Give fwhm in mm, or fwhm="auto".')
    earlier = {key: getattr(options, key) for key in known} if options else {}
    if options and "fwhm" not in given:
        earlier |= {"fwhm": options.fwhm or "auto", "measured": options.measured}
    return pvc.Options(**earlier | given)
