"""The input function: the voxels that were averaged, and their curve."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from markupsafe import Markup
from PIL import Image

from petseg._base.arrays import Doubles
from petseg.kinetics.input_function.curve import InputFunction
from petseg.report import markup
from petseg.report.charts import activity_title
from petseg.report.findings import Findings
from petseg.report.scales import Scale

__all__ = ["page", "section", "sentences"]

_WIDTH, _HEIGHT = 420, 200
_PICTURE = 240
_MOST_DRAWN = 8
_CHOSEN = (255, 60, 70)
_PLANES = ("Transverse", "Coronal", "Sagittal")


def section(result: Findings) -> Markup | None:
    """The part of a result's page for its input functions, if it has any."""
    return _section(result.input_functions) if result.input_functions else None


def sentences(result: Findings) -> list[str]:
    """For the paragraph on methods."""
    if not any(found.backdrop is not None for found in result.input_functions):
        return []
    return [
        "The whole-blood input function was derived from the image: the inner voxels of the arterial blood pool were "
        "averaged, and corrected for partial volume with a geometric transfer matrix."
    ]


def page(found: InputFunction) -> str:
    """A report of the input function alone."""
    facts = {"Frames": len(found.timing)} | ({"Resolution": found.correction.options} if found.correction else {})
    return markup.render(
        "section.html", name=found.name, facts=facts, warnings=found.notes, section=_section([found]), data={}
    )


def _section(curves: Sequence[InputFunction]) -> Markup:
    """HTML with its own style, in which every value is escaped."""
    return Markup(
        markup.render("blood.html", panels=list(map(_panel, curves[:_MOST_DRAWN])), width=_WIDTH, height=_HEIGHT)
    )


def _panel(found: InputFunction) -> dict[str, Any]:
    blood, minutes = found.blood, found.blood.times / 60
    lines = {
        "plain": ("uncorrected", found.timing.middle / 60, found.uncorrected),
        "right": ("right ventricle", minutes, blood.right_ventricle),
        "arterial": ("arterial blood", minutes, blood.whole_blood),
    }
    drawn = {kind: line for kind, line in lines.items() if line[2] is not None and np.isfinite(line[2]).any()}
    across = Scale(minutes, is_root=True)
    up = Scale(np.nan_to_num(np.concatenate([np.asarray(line[2]) for line in drawn.values()])), is_root=False)

    def points(x: Doubles, y: Doubles) -> str:
        placed = np.column_stack([_WIDTH * across.share(x), _HEIGHT * (1 - up.share(y))])[np.isfinite(y)]
        placed = placed[np.unique(placed[:, 0].round(), return_index=True)[1]] if len(placed) > _WIDTH else placed
        return " ".join(f"{left:.1f},{top:.1f}" for left, top in placed)

    return {
        "found": found,
        "quality": next(iter(found.correction.quality.values())) if found.correction else None,
        "pictures": _pictures(found),
        "lines": [(kind, title, points(x, np.asarray(y))) for kind, (title, x, y) in drawn.items()],
        "x_ticks": [(round(_WIDTH * share, 1), value) for share, value in across.ticks()],
        "y_ticks": [(round(_HEIGHT * (1 - share), 1), value) for share, value in up.ticks()],
        "title": activity_title(blood.units),
    }


def _pictures(found: InputFunction) -> list[dict[str, Any]]:
    """The three planes that hold most of the chosen voxels, which are tinted."""
    if found.backdrop is None:
        return []
    grid = found.voxels.grid
    order, flips = grid.upright
    image = found.backdrop.transpose(order)[flips]
    chosen = found.voxels.labels[found.box].transpose(order)[flips] > 0
    extent_mm = image.shape * grid.voxel_mm[list(order)]
    white = max(1.3 * float(image[chosen].mean()), 1e-30)
    pictures = []
    for axis, plane in enumerate(_PLANES):
        others = tuple(np.delete(range(3), axis))
        index = chosen.sum(axis=others).argmax()
        colours = np.repeat(255 * np.clip(image.take(index, axis) / white, 0, 1)[..., None], 3, axis=2)
        inside = chosen.take(index, axis)
        colours[inside] = 0.45 * colours[inside] + 0.55 * np.array(_CHOSEN)
        height, width = np.ceil(extent_mm[list(others)] * _PICTURE / extent_mm.max()).astype(int).tolist()
        picture = Image.fromarray(colours.astype(np.uint8)).resize((width, height), Image.Resampling.NEAREST)
        pictures.append({"plane": plane, "source": markup.png(picture)})
    return pictures
