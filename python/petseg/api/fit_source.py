"""What a kinetic model is fitted to: the curves, whose they are, and the blood or the reference region."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from petseg import pvc
from petseg._base.arrays import Doubles
from petseg._base.wording import listed
from petseg._core import PetsegError
from petseg.api.input_function import blood as find_blood
from petseg.io.text.blood import load_blood
from petseg.kinetics.blood import Blood, joined
from petseg.kinetics.input_function import InputFunction, derive_each
from petseg.kinetics.input_function import Options as BloodOptions
from petseg.kinetics.options import Options
from petseg.model.curves import Curves
from petseg.model.scan import Scan
from petseg.model.segmentation import Segmentation
from petseg.model.settings import SettingsError
from petseg.model.timing import Timing
from petseg.store import fits as stored
from petseg.store.contents import Contents

GivenBlood = Blood | Mapping[str, Blood] | None
"""One curve, or one for each subject."""


@dataclass(frozen=True, eq=False)
class Source:
    """Curves to be fitted, with whatever else is known of their scan.

    Attributes:
        curves: Corrected for partial volume, if they have been.
        uncorrected: The same as measured; None if `curves` are.
        unreliable: Why each label's curve should not be used, as a clause.
        subjects: The animal that each label belongs to, where there are several. A single one is "".
        reference: The curve of supervised clustering.
        resolution: The options of the correction, whose FWHM the input function uses.
        blood_files: The input functions that petseg input-function saved beside the curves, by subject.
        input_functions: Those from the image, if they have been found.
    """

    curves: Curves
    uncorrected: Curves | None = None
    unreliable: Mapping[int, str] = field(default_factory=dict)
    subjects: Mapping[int, str] = field(default_factory=dict)
    reference: Curves | None = None
    resolution: pvc.Options | None = None
    blood_files: Mapping[str, Path] = field(default_factory=dict)
    segmentation: Segmentation | None = None
    scan: Scan | None = None
    slice_times: Doubles | None = None
    input_functions: tuple[InputFunction, ...] = ()

    @classmethod
    def of(cls, contents: Contents) -> "Source":
        correction, labels = contents.correction, contents.segmentation
        if not correction and any(entity.startswith("pvc-") for entity in contents.outdated):
            raise PetsegError(str(contents.notice))
        return cls(
            correction.curves if correction else contents.curves,
            contents.curves if correction else None,
            correction.unreliable if correction else {},
            labels.columns.get("subject", {}),
            contents.other_curves.get("reference"),
            correction.options if correction else None,
            stored.input_functions_beside(contents.source) if contents.source else {},
            labels,
            contents.scan,
            contents.slice_times,
            contents.input_functions,
        )

    def chosen_subjects(self, options: Options, blood: GivenBlood) -> list[str]:
        """Those that are to be fitted."""
        present = sorted({*self.subjects.values()} - {""})
        if options.subject is not None and options.subject not in (present or ["1"]):
            raise SettingsError(f"There is no subject {options.subject}. Choose from {listed(present or ['1'])}.")
        if len(present) < 2:
            return [""]
        if options.subject is not None:
            return [options.subject]
        if not options.needs_blood or (isinstance(blood, Blood) and blood.has_activity):
            raise SettingsError(
                f"The scan holds {len(present)} animals, and one input belongs to one. Say which with --subject."
            )
        return present

    def labels_of(self, subject: str) -> list[int]:
        return [label for label in self.curves.labels if not subject or self.subjects.get(label) == subject]

    def with_input_functions(self, options: Options, blood: GivenBlood) -> "Source":
        """With the blood found in the scan, if the model needs blood and there is none yet."""
        subjects = self.chosen_subjects(options, blood)
        if not options.needs_blood or any(self.blood_of(subject, blood) for subject in subjects):
            return self
        if self.scan is None:
            raise SettingsError(
                "This model needs blood. Give a file with --blood, or the scan with --scan to find it in the image."
            )
        resolution = self.resolution or pvc.Options("auto")
        subject = int(options.subject) if options.subject and subjects != [""] else None
        if self.segmentation and (self.segmentation.organs or subjects != [""]):
            found = derive_each(self.scan, self.segmentation, resolution, BloodOptions(subject))
        else:  # the search names the organs itself
            found = (find_blood(self.scan, resolution.fwhm or "auto"),)
        return replace(self, input_functions=(*self.input_functions, *found))

    def blood_of(self, subject: str, given: GivenBlood) -> Blood | None:
        """The blood given; or else the image's, with any fractions given. A file made on purpose comes first."""
        own = given.get(subject) if isinstance(given, Mapping) else given
        if own and own.has_activity:
            return own
        found = {str(each.subject or ""): each.blood for each in self.input_functions}.get(subject)
        if subject in self.blood_files:
            found = load_blood(self.blood_files[subject])
        return joined([found, own]) if found and own else found

    def reference_curve(self, curves: Curves, options: Options) -> Curves:
        """One curve: that of a region by its name or number, of an organ, or of supervised clustering."""
        if options.reference is None:
            if self.reference is None:
                raise SettingsError(f"The model {options.model} needs a reference region. Name it with --reference.")
            return self.reference
        names = {name.casefold(): name for name in (*curves.organs, *curves.names)}
        numbers = dict(zip(map(str, curves.labels), curves.names, strict=True))
        name = options.reference
        name = name if name in curves else names.get(name.casefold()) or numbers.get(name, name)
        values = curves[name]
        labels = (curves.labels[curves.names.index(name)],) if name in curves.names else curves.organs[name]
        for label in labels:
            if reason := self.unreliable.get(label):
                raise PetsegError(f"The reference {name} is unreliable: {reason}. Choose another.")
        return replace(curves.select(labels[:1]), names=(name,), values=values[:, None])

    def own_timings(self) -> dict[int, Timing]:
        """Where slices have their own times, each region's are the mean over its voxels."""
        if self.slice_times is None or self.segmentation is None:
            return {}
        labels = np.array(self.curves.labels)
        slices = self.segmentation.labels.T
        counts = np.array([np.bincount(plane.ravel(), minlength=labels.max() + 1)[labels] for plane in slices])
        starts, durations = self.slice_times @ (counts / np.maximum(counts.sum(axis=0), 1))
        present = np.flatnonzero(counts.sum(axis=0))
        return {int(labels[at]): Timing(starts[:, at], durations[:, at]) for at in present}
