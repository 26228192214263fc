"""The report's section on lesions: where they and the references lie, their figures, and the response."""

from typing import Any

import numpy as np
from markupsafe import Markup
from PIL import Image

from petseg.model.grid import Grid
from petseg.qc.overview import Overview
from petseg.report import markup
from petseg.report.findings import Findings, overview_of
from petseg.spots.findings import NOTICE, Lesion
from petseg.spots.references import Reference, measurable_level

__all__ = ["section", "sentences"]

_TITLES = {
    "suv_max": "SUVmax",
    "suv_peak": "SUVpeak",
    "suv_mean": "SUVmean",
    "activity_max": "Maximum",
    "activity_peak": "Peak",
    "activity_mean": "Mean",
    "sul_peak": "SULpeak",
    "volume_ml": "Volume (mL)",
    "tlg": "TLG (g)",
}
_MOST_MARKED, _MOST_ROWS = 60, 200
_PIXELS_ACROSS = 420


def section(result: Findings) -> Markup | None:
    """A `<section>` of HTML in which all text is escaped; None for a result without lesions' figures."""
    if (figures := result.lesions) is None:
        return None
    lesions = [(str(label), lesion) for label, lesion in figures.found.items()]
    doubtful = [(focus.name.replace("focus_", "?"), focus) for focus in figures.doubtful]
    rows = [
        [figures.row(one) | {"mark": mark, "doubt": one.doubt} for mark, one in kind] for kind in (lesions, doubtful)
    ]
    known = next((kind[0] for kind in rows if kind), {})
    view = _View(result.segmentation.grid, overview_of(result))
    marks = [view.mark(*pair, "doubtful") for pair in doubtful[:_MOST_MARKED]]
    marks += [view.mark(*pair, "lesion") for pair in lesions[:_MOST_MARKED]]
    references = {name: view.reference(name, one) for name, one in figures.references.items()}
    marks += references.values()
    pictures = [view.picture("From the front", 1, marks), view.picture("From the side", 2, marks)]
    pictures += [view.picture(f"The {name} reference", 0, [mark], mark["slice"]) for name, mark in references.items()]
    page = markup.render(
        "lesions.html",
        figures=figures,
        notice=NOTICE,
        pictures=pictures,
        titles={key: title for key, title in _TITLES.items() if known.get(key) is not None},
        lesions=rows[0][:_MOST_ROWS],
        doubtful=rows[1][:_MOST_ROWS],
        measurable=measurable_level(figures.references),
        unit="SUV " if figures.is_suv else "",
    )
    return Markup(page)


def sentences(result: Findings) -> list[str]:
    """How the lesions were found and measured, for the report's paragraph on methods."""
    figures, settings = result.lesions, result.segmentation.settings
    if figures is None:
        return []
    rule = str(settings.get("threshold", "auto"))
    border = {
        "auto": "at the steepest compact outline, with cold cores included",
        "percist": "at the PERCIST threshold of the reference region",
    }.get(rule) or (f"at {rule} of their maximum" if rule.endswith("%") else f"at an SUV of {rule[3:]}")
    window = f" in the mean image of {settings['minutes']} min after injection" if "minutes" in settings else ""
    lean = "; lean mass followed Janmahasatian's formula" if figures.conditions.lean_share else ""
    found = "detected automatically" if figures.conditions.searched else "chosen by points"
    return [
        f"Lesions were {found}{window} and outlined {border}.",
        f"The peak was the highest mean of a 1 mL sphere with its centre in the lesion{lean}.",
    ]


class _View:
    """The overview turned upright, with axes that run to the feet, the back and the left, and places in millimetres."""

    def __init__(self, grid: Grid, overview: Overview) -> None:
        self._order, self._flips = grid.upright
        self._oriented, self._affine, self._box = grid.oriented, grid.affine, overview.box
        self._grey = overview.image.transpose(self._order)[self._flips]
        self._voxel_mm = np.take(grid.voxel_mm, self._order)
        self._block_mm = self._voxel_mm * np.take(overview.step, self._order)
        self._size = self._block_mm * self._grey.shape

    def mark(self, text: str, lesion: Lesion, kind: str) -> dict[str, Any]:
        radius = lesion.measures.radius_mm + 2 * self._voxel_mm.max()
        centre = np.linalg.solve(self._affine, (*lesion.measures.centre_mm, 1))[:3]
        return {"text": text, "kind": kind, "at": self._place(centre), "radii": np.full(3, radius)}

    def reference(self, name: str, reference: Reference) -> dict[str, Any]:
        place = self._place(reference.voxel)
        index = int(np.clip(place[0] // self._block_mm[0], 0, len(self._grey) - 1))
        radii = np.take(reference.size_mm, self._order) / 2
        return {"text": name, "kind": "reference", "at": place, "radii": radii, "slice": index}

    def picture(
        self, caption: str, depth: int, marks: list[dict[str, Any]], index: int | None = None
    ) -> dict[str, Any]:
        """The maximum along the axis `depth`, or one slice across it."""
        down, across = (axis for axis in range(3) if axis != depth)
        grey = self._grey.max(axis=depth) if index is None else self._grey.take(index, depth)
        width, height = self._size[across], self._size[down]
        scale = min(_PIXELS_ACROSS / width, 3 * _PIXELS_ACROSS / height)
        size = max(round(width * scale), 1), max(round(height * scale), 1)
        image = Image.fromarray(np.ascontiguousarray(grey)).resize(size, Image.Resampling.BICUBIC)
        shapes = [
            mark | {"ellipse": np.round([*mark["at"][[across, down]], *mark["radii"][[across, down]]], 1).tolist()}
            for mark in marks
        ]
        sides = [side if self._oriented else f"{side}?" for side in ("AP" if across == 1 else "RL")]
        return {
            "caption": caption,
            "source": markup.jpeg(image),
            "size": (width, height),
            "marks": shapes,
            "sides": sides,
        }

    def _place(self, voxel: tuple[int, ...] | np.ndarray) -> np.ndarray:
        inside = [voxel[axis] + 0.5 - self._box[axis].start for axis in self._order] * self._voxel_mm
        return np.where([flip.step == -1 for flip in self._flips], self._size - inside, inside)
